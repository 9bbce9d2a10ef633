//! Sums, products, extremes and scans along axes.

use super::prelude::*;
use crate::kernels::compute::floats;

const RANKED: Accepted = FLOATS | INDICES | BOOL;

functions! {
    aclnnReduceSum(x: In, dims: Ints, keep: bool, dtype: DType, out: Out)
        |b| b.give(&sum(b, x, dims, keep, dtype)?, out);
    aclnnReduceNansum(x: In[FLOATS | INTEGERS | BOOL], dims: Ints, keep: bool, dtype: DType, out: Out)
        |b| nansum(b, x, dims, keep, dtype, out);
    aclnnMean(x: In[NUMBERS], dims: Ints, keep: bool, dtype: DType, out: Out)
        |b| b.give(&reduce(b, "ReduceMean", &b.cast(x, dtype), dims, keep)?, out);
    aclnnProd(x: In, dtype: DType, out: Out) |b| b.give(&reduce(b, "ReduceProd", &b.cast(x, dtype), &[], false)?, out);
    aclnnProdDim(x: In, dim: i64, keep: bool, dtype: DType, out: Out)
        |b| b.give(&reduce(b, "ReduceProd", &b.cast(x, dtype), &[dim], keep)?, out);
    aclnnTrace(x: In, out: Out) |b| {
        check!(x.rank() == 2, "the input must be a matrix");
        let diagonal = x.diagonal();
        let step = b.kernel("ReduceSum", &[&diagonal]).named("Trace").ints(&[0]).following_strides(x.is_dense());
        b.give(&step.result(out.dtype, &[])?, out)
    };
    aclnnAll(x: In, dims: Ints, keep: bool, out: Out[BOOL | U8])
        |b| b.give(&reduce(b, "ReduceAll", &b.cast(x, Bool), dims, keep)?, out);
    aclnnAny(x: In, dims: Ints, keep: bool, out: Out[BOOL | U8])
        |b| b.give(&reduce(b, "ReduceAny", &b.cast(x, Bool), dims, keep)?, out);

    aclnnMax(x: In, out: Out) |b| extreme(b, "ReduceMax", x, &[], false, out);
    aclnnMin(x: In, out: Out) |b| extreme(b, "ReduceMin", x, &[], false, out);
    aclnnAmax(x: In, dims: Ints, keep: bool, out: Out) |b| extreme(b, "ReduceMax", x, dims, keep, out);
    aclnnAmin(x: In, dims: Ints, keep: bool, out: Out) |b| extreme(b, "ReduceMin", x, dims, keep, out);
    aclnnAminmax(x: In, dims: Ints, keep: bool, least: InOut, most: Out) |b| extremes(b, x, dims, keep, [least, most]);
    aclnnAminmaxAll(x: In, least: Out, most: Out) |b| extremes(b, x, &[], false, [least, most]);
    aclnnAminmaxDim(x: In, dim: i64, keep: bool, least: Out, most: Out) |b| extremes(b, x, &[dim], keep, [least, most]);
    aclnnMaxDim(x: In[RANKED], dim: i64, keep: bool, out: Out, indices: Out[INDICES])
        |b| locate(b, "ArgMaxWithValue", x, dim, keep, &[indices, out]);
    aclnnMinDim(x: In[RANKED], dim: i64, keep: bool, out: Out, indices: Out[INDICES])
        |b| locate(b, "ArgMinWithValue", x, dim, keep, &[indices, out]);
    aclnnArgMax(x: In[NUMBERS], dim: i64, keep: bool, out: Out[INDICES])
        |b| locate(b, "ArgMaxWithValue", x, dim, keep, &[out]);
    aclnnArgMin(x: In[NUMBERS], dim: i64, keep: bool, out: Out[INDICES])
        |b| locate(b, "ArgMinWithValue", x, dim, keep, &[out]);

    aclnnCumsum(x: In, dim: i64, dtype: DType, out: Out[NUMBERS]) |b| scan(b, "Cumsum", &b.cast(x, dtype), dim, out);
    aclnnCumprod(x: In[NUMBERS], dim: Scalar, dtype: DType, out: Out[NUMBERS])
        on BothDespiteManual |b| scan(b, "Cumprod", &b.cast(x, dtype), dim.int, out);
    aclnnInplaceCumprod(x: InOut[NUMBERS], dim: Scalar) on BothDespiteManual |b| scan(b, "Cumprod", x, dim.int, x);
    aclnnCummax(x: In, dim: i64, out: Out, indices: Out[INDICES])
        on BothDespiteManual |b| running(b, b.kernel("Cummax", &[x]).attr("dim", dim), x, dim, [out, indices]);
    aclnnCummin(x: In, dim: i64, out: Out, indices: Out[INDICES])
        |b| running(b, b.kernel("Cummin", &[x]).attr("axis", dim), x, dim, [out, indices]);
}

/// The axes that `dims` names, where none stands for all, and the shape that is left.
pub(super) fn reduction(x: &Value, dims: &[i64], keep: bool) -> Result<(Vec<usize>, Vec<usize>)> {
    let named = axes(dims, x.rank())?;
    check!(named.len() == dims.len() || x.rank() == 0, "an axis is named twice");
    let axes = if dims.is_empty() { (0..x.rank()).collect() } else { named };
    let shape = reduced(&x.shape, &axes, keep);
    Ok((axes, shape))
}

/// One kernel whose axes are its second input. A 950 sums float32 through its strides.
pub(super) fn reduce(b: &Builder, op: &'static str, x: &Value, dims: &[i64], keep: bool) -> Result<Value> {
    let (axes, shape) = reduction(x, dims, keep)?;
    let follows_strides = b.on_950() && x.dtype == Float32 && matches!(op, "ReduceSum" | "ReduceMean");
    b.kernel(op, &[x]).sizes(&axes).attr("keep_dims", keep).following_strides(follows_strides).result(x.dtype, &shape)
}

fn sum(b: &Builder, x: &Value, dims: &[i64], keep: bool, dtype: DType) -> Result<Value> {
    // Float32 counts exactly this far.
    let counts_in_floats = x.dtype == Bool && dtype == Int64 && x.len() < 1 << 24;
    let x = b.cast(x, if counts_in_floats { Float32 } else { dtype });
    reduce(b, if dtype == Bool { "ReduceAny" } else { "ReduceSum" }, &x, dims, keep)
}

fn nansum(b: &Builder, x: &Value, dims: &[i64], keep: bool, dtype: DType, out: &Value) -> Result {
    if !x.dtype.is_float() {
        return b.give(&sum(b, x, dims, keep, dtype)?, out);
    }
    let x = b.dense(x);
    let total = b.fused_one("ReduceNansum", || {
        let numbers = b.own("", &[&x], |call| floats(call, |[x]| if x.is_nan() { 0.0 } else { x })).like(&x)?;
        sum(b, &numbers, dims, keep, dtype)
    });
    b.give(&total?, out)
}

fn check_has_elements(x: &Value, axes: &[usize]) -> Result {
    check!(axes.iter().all(|&axis| x.shape[axis] > 0), "an empty axis has no extreme");
    Ok(())
}

fn extreme(b: &Builder, op: &'static str, x: &Value, dims: &[i64], keep: bool, out: &Value) -> Result {
    check_has_elements(x, &reduction(x, dims, keep)?.0)?;
    b.give(&reduce(b, op, x, dims, keep)?, out)
}

fn extremes(b: &Builder, x: &Value, dims: &[i64], keep: bool, [least, most]: [&Value; 2]) -> Result {
    let x = b.dense(x);
    extreme(b, "ReduceMin", &x, dims, keep, least)?;
    extreme(b, "ReduceMax", &x, dims, keep, most)
}

/// `outs` takes the positions of the extremes, and then, if wanted, their values. A 910B's kernel counts in int32.
fn locate(b: &Builder, op: &'static str, x: &Value, dim: i64, keep: bool, outs: &[&Value]) -> Result {
    let (axes, shape) = reduction(x, &[dim], keep)?;
    check_has_elements(x, &axes)?;
    let outputs = [(if b.on_950() { outs[0].dtype } else { Int32 }, &shape[..]), (x.dtype, &shape[..])];
    let results = b.kernel(op, &[x]).attr("dimension", dim).result_list(&outputs[..outs.len()])?;
    b.give_all(&results, outs)
}

fn scan(b: &Builder, op: &'static str, x: &Value, dim: i64, out: &Value) -> Result {
    axes(&[dim], x.rank())?;
    let on_ai_cpu = !b.on_950() && (op == "Cumprod" || !has(FLOATS | I32, x.dtype));
    b.give(&b.kernel(op, &[x]).ints(&[dim]).on_ai_cpu(on_ai_cpu).like(x)?, out)
}

fn running(b: &Builder, step: Step, x: &Value, dim: i64, outs: [&Value; 2]) -> Result {
    axes(&[dim], x.rank())?;
    let results = step.results([(x.dtype, &x.shape), (outs[1].dtype, &x.shape)])?;
    b.give_all(&results, &outs)
}

/// The sums of `x` over the axes along which `shape` broadcasts to it.
pub(super) fn sum_to(b: &Builder, x: &Value, shape: &[usize]) -> Result<Value> {
    check!(broadcast(&[&x.shape, shape])? == x.shape, "{shape:?} does not broadcast to {x}");
    let aligned = left_padded(shape, x.rank(), 1);
    let summed: Vec<_> = (0..x.rank()).filter(|&axis| aligned[axis] != x.shape[axis]).map(|axis| axis as i64).collect();
    b.reshape(&if summed.is_empty() { x.clone() } else { reduce(b, "ReduceSum", x, &summed, true)? }, shape)
}
