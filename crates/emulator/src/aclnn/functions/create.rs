//! Fills, and tensors made from a few numbers.

use super::prelude::*;

const COUNTED: Accepted = FLOATS | F64 | INDICES;
const HOT: Accepted = F16 | F32 | INDICES;

functions! {
    aclnnInplaceFillScalar(out: InOut, value: Scalar) |b| fill(b, &value.to(out.dtype), out);
    aclnnInplaceFillTensor(out: InOut, value: In) |b| {
        check!(value.len() == 1 && value.rank() <= 1, "the value must be one number");
        fill(b, &b.cast(value, out.dtype), out)
    };
    aclnnInplaceZero(out: InOut) |b| fill_like(b, "ZerosLike", 0.0, out);
    aclnnInplaceOne(out: InOut) |b| fill_like(b, "OnesLike", 1.0, out);
    aclnnInplaceFillDiagonal(out: InOut, value: Scalar, wrap: bool) |b| fill_diagonal(b, out, value, wrap);

    aclnnArange(start: Scalar, end: Scalar, step: Scalar, out: Out[COUNTED])
        |b| count(b, [start, end, step], false, out);
    aclnnRange(start: Scalar, end: Scalar, step: Scalar, out: Out[COUNTED]) |b| count(b, [start, end, step], true, out);
    aclnnLinspace(start: Scalar, end: Scalar, steps: i64, out: Out[NUMBERS])
        |b| b.give(&spaced(b, start, end, steps, floating(out.dtype))?, out);
    aclnnLogSpace(start: Scalar, end: Scalar, steps: i64, base: f64, out: Out[FLOATS])
        |b| b.give(&b.map("Pow", &[&constant(base, Float32), &spaced(b, start, end, steps, Float32)?])?, out);
    aclnnEye(rows: i64, columns: i64, out: Out[FLOATS | INTEGERS | BOOL]) |b| {
        let step = b.kernel("Eye", &[]).attr("num_rows", rows).attr("num_columns", columns);
        b.give(&step.result(out.dtype, &sizes(&[rows, columns])?)?, out)
    };
    aclnnOneHot(x: In[INDICES], classes: i32, on: In[HOT], off: In[HOT], dim: i64, out: Out[HOT])
        |b| one_hot(b, x, classes.into(), [on, off], dim, out);
}

/// Sets every element of `out` to a value of one element.
pub(super) fn fill(b: &Builder, value: &Value, out: &Value) -> Result {
    b.give(&b.kernel("Fill", &[]).sizes(&out.shape).input(value).like(out)?, out)
}

/// A temporary with one number in every element.
pub(super) fn filled(b: &Builder, number: f64, dtype: DType, shape: &[usize]) -> Result<Value> {
    b.kernel("Fill", &[]).sizes(shape).input(&constant(number, dtype)).result(dtype, shape)
}

/// The kernel takes only its input's shape, and yet a strided one is made dense for it.
fn fill_like(b: &Builder, name: &'static str, value: f64, out: &Value) -> Result {
    b.dense(out);
    b.give(&b.kernel("Fill", &[]).named(name).sizes(&out.shape).input(&constant(value, out.dtype)).like(out)?, out)
}

/// With `wrap`, a tall matrix starts a new diagonal one row below the end of the last.
fn fill_diagonal(b: &Builder, out: &Value, value: Scalar, wrap: bool) -> Result {
    check!(out.rank() >= 2, "the tensor must have at least two axes");
    check!(out.rank() == 2 || out.shape.iter().all(|size| *size == out.shape[0]), "all axes must have one size");
    let (rows, columns) = (out.shape[0], out.shape[1]);
    let mut first_rows = (0..if wrap { rows } else { 1 }).step_by(columns + 1);
    first_rows.try_for_each(|row| fill(b, &value.to(out.dtype), &out.narrowed(0, row, rows - row).diagonal()))
}

/// From `start` in steps, up to `end`, which is reached only if `is_closed`.
fn count(b: &Builder, bounds: [Scalar; 3], is_closed: bool, out: &Value) -> Result {
    let [start, end, step] = bounds;
    let steps = (end.float - start.float) / step.float;
    check!(steps >= 0.0 && steps.is_finite(), "the step must lead from the start to the end");
    // The client counts in the output's dtype or in float64, so the two may differ by the last element.
    let len = if is_closed { steps.floor() + 1.0 } else { steps.ceil() };
    let are_integers = bounds.iter().all(|bound| !bound.dtype.is_float());
    let slack = if are_integers && end.float.abs().max(start.float.abs()) < 2e15 { 0.0 } else { 1.0 };
    check!(out.rank() == 1 && (out.len() as f64 - len).abs() <= slack, "the output must have {len} elements");
    let (len, is_integral) = (out.len(), !out.dtype.is_float());
    let compute = move |_: &Call| {
        let at = 0..len as i64;
        Ok(vec![match is_integral {
            true => Tensor::from_ints(&[len], at.map(|at| start.int.wrapping_add(at.wrapping_mul(step.int))).collect()),
            false => Tensor::from_floats(&[len], at.map(|at| (start.float + at as f64 * step.float) as f32).collect()),
        }])
    };
    b.give(&b.own("Range", &[], compute).like(out)?, out)
}

fn spaced(b: &Builder, start: Scalar, end: Scalar, steps: i64, dtype: DType) -> Result<Value> {
    b.kernel("LinSpace", &[&start.to(Float32), &end.to(Float32)]).ints(&[steps]).result(dtype, &sizes(&[steps])?)
}

fn one_hot(b: &Builder, x: &Value, classes: i64, [on, off]: [&Value; 2], dim: i64, out: &Value) -> Result {
    check!(on.len() == 1 && off.len() == 1, "the values for on and off must have one element each");
    check!(on.dtype == out.dtype && off.dtype == out.dtype, "the values must have the output's dtype");
    let (axis, mut shape) = (axis(dim, x.rank() + 1)?, x.shape.clone());
    shape.insert(axis, sizes(&[classes])?[0]);
    let step = b.kernel("OneHot", &[x]).ints(&[classes]).input(on).input(off).attr("axis", axis);
    b.give(&step.result(out.dtype, &shape)?, out)
}
