//! Writing elements by index or by mask. A kernel is charged for the places that it touches.

use super::create::filled;
use super::gather::{check_fits, checked};
use super::prelude::*;
use crate::kernels::indexing::put_by_masks;

functions! {
    aclnnIndexPutImpl(x: InOut, indices: InList[INDICES | BOOL | U8], values: In, sums: bool, _is_unsafe: bool)
        |b| put(b, x, &checked(b, indices), values, sums, x);
    aclnnInplacePut(x: InOut, index: In[INDICES], values: In, sums: bool) |b| {
        check!(index.len() == values.len(), "there must be one value for each index");
        put(b, &b.flat(x)?, &[Some(&b.flat(index)?)], &b.flat(values)?, sums, x)
    };
    aclnnInplaceIndexCopy(x: InOut, dim: i64, index: In[INDICES], source: In)
        |b| put_slices(b, x, dim, index, source, x);
    aclnnIndexCopy(x: InOut, dim: i64, index: In[INDICES], source: In, out: InOut)
        |b| put_slices(b, x, dim, index, source, out);
    aclnnIndexFill(x: In, dim: i64, index: In[INDICES], value: Scalar, out: Out)
        |b| put_slices(b, x, dim, index, &value.to(x.dtype), out);
    aclnnInplaceIndexFill(x: InOut, dim: i64, index: In[INDICES], value: Scalar)
        |b| put_slices(b, x, dim, index, &value.to(x.dtype), x);
    aclnnIndexFillTensor(x: In, dim: i64, index: Ints, value: Scalar, out: Out)
        |b| put_slices(b, x, dim, &listed(index), &value.to(x.dtype), out);
    aclnnIndexAdd(x: In, dim: i64, index: In[INDICES], source: In, alpha: Scalar, out: Out) |b| {
        let ((x, axis), (source, _)) = (with_axis(x, dim)?, with_axis(source, 0)?);
        expect("source", &source, &resized(&x.shape, axis, index.len()))?;
        let (x, source) = (b.cast(&x, summing(x.dtype)), b.cast(&source, summing(x.dtype)));
        let step = b.kernel("InplaceIndexAdd", &[&x, &b.flat(index)?, &source]).attr("axis", axis);
        let step = step.input(Some(&alpha.unrounded(x.dtype)).filter(|_| alpha.float != 1.0));
        b.give_reshaped(&step.moving(index.bytes() + 3 * source.bytes()).like(&x)?, out)
    };

    aclnnScatter(x: In, dim: i64, index: In[INDICES], source: In, reduction: i64, out: Out)
        |b| scatter(b, x, dim, [index, source], reduction, out);
    aclnnInplaceScatter(x: InOut, dim: i64, index: In[INDICES], source: In, reduction: i64)
        |b| scatter(b, x, dim, [index, source], reduction, x);
    aclnnScatterAdd(x: In, dim: i64, index: In[INDICES], source: In, out: Out)
        |b| scatter(b, x, dim, [index, source], ADD, out);
    aclnnScatterValue(x: In, dim: i64, index: In[INDICES], value: Scalar, reduction: i64, out: Out)
        |b| scatter(b, x, dim, [index, &b.broadcast(&value.to(x.dtype), &index.shape)?], reduction, out);
    aclnnInplaceScatterValue(x: InOut, dim: i64, index: In[INDICES], value: Scalar, reduction: i64)
        |b| scatter(b, x, dim, [index, &b.broadcast(&value.to(x.dtype), &index.shape)?], reduction, x);
    aclnnScatterReduce(x: In, dim: i64, index: In[INDICES], source: In, reduction: i64, includes_self: bool, out: Out)
        on Only910B |b| scatter_reduce(b, x, dim, [index, source], reduction, includes_self, out);
    aclnnInplaceScatterReduce(x: InOut, dim: i64, index: In[INDICES], source: In, reduction: i64, includes_self: bool)
        on Only910B |b| scatter_reduce(b, x, dim, [index, source], reduction, includes_self, x);

    aclnnInplaceMaskedScatter(x: InOut, mask: In[BOOL | U8], source: In) |b| {
        check!(source.dtype == x.dtype, "the source must have the tensor's dtype");
        b.give(&b.kernel("MaskedScatter", &[x, &b.broadcast(mask, &x.shape)?, source]).like(x)?, x)
    };
}

/// The ways to combine, by their codes. Only `aclnnScatterReduce` has those after the third.
const REDUCTIONS: [&str; 6] = ["none", "add", "mul", "max", "min", "mean"];
const ADD: i64 = 1;

/// Sums into a 16-bit tensor take all of it through float32.
fn summing(dtype: DType) -> DType {
    if has(HALVES, dtype) { Float32 } else { dtype }
}

fn put(b: &Builder, x: &Value, indices: &[Option<&Value>], values: &Value, sums: bool, out: &Value) -> Result {
    if indices.iter().flatten().next().is_none() || values.is_empty() {
        return b.give_reshaped(x, out);
    }
    let dtype = if sums { summing(x.dtype) } else { x.dtype };
    let (x, values) = (b.cast(x, dtype), b.cast(values, dtype));
    let bytes =
        indices.iter().flatten().map(|index| index.bytes()).sum::<usize>() + (2 + usize::from(sums)) * values.bytes();
    let step = b.own("IndexPutV2", &[&x, &values], move |call| put_by_masks(call, sums)).moving(bytes);
    b.give_reshaped(&indices.iter().copied().fold(step, Step::input).like(&x)?, out)
}

fn listed(index: &[i64]) -> Value {
    Value::host(Tensor::from_ints(&[index.len()], index.to_vec()))
}

fn put_slices(b: &Builder, x: &Value, dim: i64, index: &Value, source: &Value, out: &Value) -> Result {
    check!(index.rank() <= 1, "the index must have at most one axis");
    let ((x, axis), index) = (with_axis(x, dim)?, b.flat(index)?);
    let indices: Vec<_> = (0..=axis).map(|it| present(Some(&index)).filter(|_| it == axis)).collect();
    put(b, &x, &indices, source, false, out)
}

fn scattered(b: &Builder, x: &Value, dim: i64, [index, source]: [&Value; 2], reduction: &str) -> Result<Value> {
    let ((x, axis), (index, _), (source, _)) = (with_axis(x, dim)?, with_axis(index, 0)?, with_axis(source, 0)?);
    if index.is_empty() {
        return Ok(x);
    }
    check_fits(&index, &x, axis)?;
    check_fits(&index, &source, usize::MAX)?;
    let dtype = if reduction == "none" { x.dtype } else { summing(x.dtype) };
    let (x, source) = (b.cast(&x, dtype), b.cast(&source, dtype));
    let bytes = index.bytes() + (2 + usize::from(reduction != "none")) * index.len() * dtype.size();
    let step = b.kernel("ScatterElements", &[&x, &index, &source]).attr("axis", axis).attr("reduction", reduction);
    step.moving(bytes).like(&x)
}

fn reduction_name(code: i64, known: &[&'static str]) -> Result<&'static str> {
    let found = usize::try_from(code).ok().and_then(|code| known.get(code).copied());
    found.ok_or_else(|| invalid!("reduce is {code}, but must be below {}", known.len()))
}

fn scatter(b: &Builder, x: &Value, dim: i64, updates: [&Value; 2], reduction: i64, out: &Value) -> Result {
    check!(updates[1].dtype == x.dtype, "the source must have the tensor's dtype");
    b.give_reshaped(&scattered(b, x, dim, updates, reduction_name(reduction, &REDUCTIONS[..3])?)?, out)
}

fn scatter_reduce(
    b: &Builder,
    x: &Value,
    dim: i64,
    [index, source]: [&Value; 2],
    reduction: i64,
    includes_self: bool,
    out: &Value,
) -> Result {
    let (reduction, (low, high)) = (reduction_name(reduction, &REDUCTIONS)?, x.dtype.finite_range());
    let everywhere = |number: f64| b.broadcast(&constant(number, x.dtype), &index.shape);
    let neutral = match reduction {
        "mul" => 1.0,
        "max" if x.dtype.is_float() => f64::NEG_INFINITY,
        "min" if x.dtype.is_float() => f64::INFINITY,
        "max" => low,
        "min" => high,
        _ => 0.0,
    };
    let start = if includes_self { x.clone() } else { scattered(b, x, dim, [index, &everywhere(neutral)?], "none")? };
    if reduction != "mean" {
        return b.give_reshaped(&scattered(b, &start, dim, [index, source], reduction)?, out);
    }
    let sums = scattered(b, &start, dim, [index, source], "add")?;
    let counts = filled(b, f64::from(u8::from(includes_self)), sums.dtype, &sums.shape)?;
    let counts = scattered(b, &counts, dim, [index, &everywhere(1.0)?], "add")?;
    let counts = b.map("Maximum", &[&counts, &constant(1.0, sums.dtype)])?;
    b.give_reshaped(&b.map(if x.dtype.is_float() { "RealDiv" } else { "FloorDiv" }, &[&sums, &counts])?, out)
}
