//! Sorting, ranks, distinct values and counts.

use super::prelude::*;
use super::reduce::{reduce, reduction};
use crate::kernels::compute::map_as;

functions! {
    aclnnSort(x: In, _stable: bool, dim: i64, descending: bool, out: Out, indices: Out[INDICES])
        |b| give_ranked(b, &ranked(b, x, dim, None, descending)?, [out, indices]);
    aclnnTopk(x: In[NUMBERS], k: i64, dim: i64, largest: bool, _sorted: bool, out: Out, indices: Out[INDICES])
        |b| give_ranked(b, &ranked(b, x, dim, Some(sizes(&[k])?[0]), largest)?, [out, indices]);
    aclnnKthvalue(x: In[NUMBERS], k: i64, dim: i64, _keep: bool, out: Out, indices: Out[INDICES]) |b| {
        let (k, (_, axis)) = (sizes(&[k])?[0], with_axis(x, dim)?);
        check!(k > 0, "k counts from 1");
        give_ranked(b, &ranked(b, x, dim, Some(k), false)?.map(|it| it.narrowed(axis, k - 1, 1)), [out, indices])
    };
    aclnnMedian(x: In[NUMBERS], out: Out)
        |b| b.give_reshaped(&median(b, &b.flat(x)?, 0, false)?[0], out);
    aclnnNanMedian(x: In[NUMBERS], out: Out)
        |b| b.give_reshaped(&median(b, &b.flat(x)?, 0, true)?[0], out);
    aclnnMedianDim(x: In[NUMBERS], dim: i64, _keep: bool, out: Out, indices: Out[INDICES])
        |b| give_ranked(b, &median(b, x, dim, false)?, [out, indices]);
    aclnnNanMedianDim(x: In[NUMBERS], dim: i64, _keep: bool, out: Out, indices: Out[INDICES])
        |b| give_ranked(b, &median(b, x, dim, true)?, [out, indices]);

    aclnnUnique(x: In, _sorted: bool, inverts: bool, out: Out, inverse: Out[I64])
        |b| distinct(b, every_value(b, x), x, None, [Some(out), inverts.then_some(inverse), None]);
    aclnnUnique2(x: In, _sorted: bool, inverts: bool, counts: bool, out: Out, inverse: Out[I64], sizes: Out[I64]) |b| {
        distinct(
            b,
            every_value(b, x),
            x,
            None,
            [Some(out), (inverts || counts).then_some(inverse), counts.then_some(sizes)],
        )
    };
    aclnnUniqueDim(x: In, _sorted: bool, _inverts: bool, dim: i64, out: Out, inverse: Out[I64], sizes: Out[I64]) |b| {
        distinct(b, b.kernel("UniqueWithCountsExt2", &[x]).ints(&[dim]), x, Some(dim), [out, inverse, sizes].map(Some))
    };
    aclnnUniqueConsecutive(
        x: In, inverts: bool, counts: bool, dim: i64, out: Out, inverse: Out[INDICES], sizes: Out[INDICES],
    ) |b| {
        let outs = [Some(out), inverts.then_some(inverse), counts.then_some(sizes)];
        distinct(
            b,
            b.kernel("UniqueConsecutive", &[x]).attr("axis", dim),
            x,
            Some(dim).filter(|&dim| dim != NO_AXIS),
            outs,
        )
    };

    aclnnSearchSorted(
        sorted: In[NUMBERS], x: In[NUMBERS], _narrow: bool, right: bool, sorter: Option<In>[I64], out: Out[INDICES],
    ) |b| search(b, [sorted, x], right, sorter, out);
    aclnnSearchSorteds(
        sorted: In[NUMBERS], x: Scalar, _narrow: bool, right: bool, sorter: Option<In>[I64], out: Out[INDICES],
    ) on Only910B |b| search(b, [sorted, &x.to(x.meeting(sorted.dtype))], right, sorter, out);
    aclnnBucketize(x: In[NUMBERS], bounds: In[NUMBERS], _narrow: bool, right: bool, out: Out[INDICES])
        on Only950 |b| search(b, [bounds, x], right, None, out);
    aclnnHistc(x: In[NUMBERS], bins: i64, low: Scalar, high: Scalar, out: Out) |b| {
        check!(bins > 0 && low.float <= high.float, "there must be a bin, and min must not exceed max");
        let step = b.kernel("Histogram", &[x]).attr("bins", bins).attr("min", low).attr("max", high);
        b.give(&step.result(out.dtype, &sizes(&[bins])?)?, out)
    };
    aclnnBincount(x: In[INTEGERS], weights: Option<In>, _least: i64, out: Out) |b| {
        let weights =
            weights.map_or_else(|| Value::host(Tensor::full(out.dtype, &[0], 0.0)), |it| b.cast(it, out.dtype));
        b.give(&b.kernel("Bincount", &[x]).sizes(&dims::<1>("the output", out)?).input(&weights).like(out)?, out)
    };
}

/// The `dim` that stands for the flattened tensor.
const NO_AXIS: i64 = 1000;

/// The first `k` in order, or all, and their positions.
///
/// The kernels rank along the last axis and count in int32. A 910B sorts integers on its AI CPU.
fn ranked(b: &Builder, x: &Value, dim: i64, k: Option<usize>, descending: bool) -> Result<[Value; 2]> {
    let (x, axis) = with_axis(x, dim)?;
    let (last, len) = (x.rank() - 1, k.unwrap_or(x.shape[axis]));
    check!(len <= x.shape[axis], "k exceeds the axis");
    let rows = x.swapped(axis, last);
    let step = match k {
        Some(k) => b.kernel("TopKV2", &[&rows]).sizes(&[k]).attr("largest", descending),
        None => {
            b.kernel("Sort", &[&rows]).attr("descending", descending).on_ai_cpu(!b.on_950() && !has(FLOATS, x.dtype))
        }
    };
    let shape = resized(&rows.shape, last, len);
    Ok(step.results([(x.dtype, &shape), (Int32, &shape)])?.map(|result| result.swapped(axis, last)))
}

fn give_ranked(b: &Builder, results: &[Value; 2], outs: [&Value; 2]) -> Result {
    results.iter().zip(outs).try_for_each(|(result, out)| b.give_reshaped(result, out))
}

/// The lower of the two middle elements. NaNs sort last: they are left out, or the first of them is the result.
fn median(b: &Builder, x: &Value, dim: i64, skips_nans: bool) -> Result<[Value; 2]> {
    let ((x, axis), [values, positions]) = (with_axis(x, dim)?, ranked(b, x, dim, None, false)?);
    let ((_, shape), len) = (reduction(&x, &[dim], true)?, x.shape[axis] as i64);
    check!(len > 0, "an empty axis has no median");
    let is_number = b.kernel("Equal", &[&x, &x]).elementwise(Int32)?;
    let middle =
        move |[numbers]: [i64; 1]| if skips_nans || numbers == len { (numbers - 1).max(0) / 2 } else { numbers };
    let numbers = reduce(b, "ReduceSum", &is_number, &[dim], true)?;
    let ranks = b.own("Select", &[&numbers], move |call| Ok(vec![map_as(call.first()?, middle)?])).like(&numbers)?;
    let pick = |it: &Value| b.kernel("GatherElements", &[it, &ranks]).attr("dim", axis).result(it.dtype, &shape);
    Ok([pick(&values)?, pick(&positions)?])
}

fn every_value<'b>(b: &'b Builder, x: &Value) -> Step<'b> {
    b.kernel("UniqueWithCountsAndSorting", &[x]).attr("return_inverse", true).attr("return_counts", true)
}

/// `outs` takes the distinct slices, each slice's place among them, and how often each occurs.
fn distinct(b: &Builder, step: Step, x: &Value, dim: Option<i64>, outs: [Option<&Value>; 3]) -> Result {
    let slices = dim.map_or(Ok(x.len()), |dim| axis(dim, x.rank()).map(|axis| x.shape[axis]))?;
    let values = if dim.is_some() { x.shape.clone() } else { vec![slices] };
    let index_dtype = outs[1].or(outs[2]).map_or(Int64, |out| out.dtype);
    let results = step.on_ai_cpu(!b.on_950()).results([
        (x.dtype, &values),
        (index_dtype, &[slices]),
        (index_dtype, &[slices]),
    ])?;
    results.iter().zip(outs).try_for_each(|(result, out)| out.map_or(Ok(()), |out| b.give(result, out)))
}

fn search(b: &Builder, [sorted, x]: [&Value; 2], right: bool, sorter: Option<&Value>, out: &Value) -> Result {
    let dtype = promote(sorted.dtype, x.dtype);
    let step =
        b.kernel("SearchSorted", &[&b.cast(sorted, dtype), &b.cast(x, dtype)]).input(sorter).attr("right", right);
    b.give(&step.on_ai_cpu(!b.on_950()).result(out.dtype, &x.shape)?, out)
}
