//! Ops that cut a tensor into pieces, or join them.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let pieces =
        |op_type, shapes: ShapeRule| VendorOp::new(op_type, shapes).formats(FormatRule::Pieces, PaddingRule::Moves);
    vec![
        pieces("ConcatD", concat).family(Family::Concat).sample_any("aten.cat([%blocks, %blocks], 1)"),
        pieces("Slice", slice)
            .family(Family::Slice)
            .property(Property::ReadsWhatItWrites)
            .sample_any("aten.slice(%blocks, 1, 16, 32)"),
        pieces("SplitD", split_evenly).sample_any("%first, %second = aten.split_with_sizes(%blocks, [16, 16], 1)"),
        VendorOp::new("SplitVD", split).sample_any("%first, %second = aten.split_with_sizes(%blocks, [1, 3], 2)"),
        VendorOp::new("StridedSlice", strided_slice)
            .property(Property::ReadsWhatItWrites)
            .sample_any("aten.slice(%blocks, 1, 16, 32, 3)"),
        VendorOp::new("StridedSliceGrad", strided_slice_grad)
            .on_core_if(has_whole_steps)
            .sample_any("aten.slice_backward(%map, [2, 18, 6, 12], 3, 0, 12, 2)"),
        VendorOp::new("AsStrided", as_strided).sample_any("aten.as_strided(%matrix, [4, 5], [3, 2], 1)"),
    ]
}

fn concat(c: &Command) -> Result<Shapes> {
    let count = c.operands().count() as i64;
    check!(c.int_or("N", count) == count, "N", "must be the number of inputs, {count}, not {}", c.int("N"));
    let first = c.inputs().next().map_or(&[][..], |ty| &ty.shape);
    check!(!first.is_empty(), "x", "must be one or more tensors with axes");
    let (axis, mut total) = (shape::wrap_axis("concat_dim", c.int("concat_dim"), first.len())?, 0i64);
    for part in c.inputs().map(|ty| &ty.shape) {
        let fits = resized(part, axis, first[axis])[..] == *first;
        check!(fits, "x", "has the shapes {first:?} and {part:?}, which may differ only along axis {axis}");
        total = total.saturating_add(part[axis]);
    }
    gives([&resized(first, axis, total)])
}

/// A size of -1 takes the rest of its axis.
fn slice(c: &Command) -> Result<Shapes> {
    let x = c.shape("x")?;
    let (Some(offsets), Some(sizes)) = (c.list_of("offsets", x.len())?, c.list_of("size", x.len())?) else {
        return as_stated(c);
    };
    let along = |axis: usize| {
        check!((0..=x[axis]).contains(&offsets[axis]), "offsets", "are {offsets:?}, which lie outside {x:?}");
        let rest = x[axis] - offsets[axis];
        check!(
            (-1..=rest).contains(&sizes[axis]),
            "size",
            "is {sizes:?}, which from {offsets:?} does not fit in {x:?}"
        );
        Ok(if sizes[axis] == -1 { rest } else { sizes[axis] })
    };
    gives([&(0..x.len()).map(along).collect::<Result<Shape>>()?])
}

/// The shape to split, the axis, and the number of parts.
fn to_split<'c>(c: &Command<'c>) -> Result<(&'c [i64], usize, usize)> {
    let (x, count, stated) = (c.at_least("x", 1)?, c.results.len(), c.int("num_split"));
    check!(stated == count as i64, "num_split", "must be the number of results, {count}, not {stated}");
    Ok((x, shape::wrap_axis("split_dim", c.int("split_dim"), x.len())?, count))
}

fn split_evenly(c: &Command) -> Result<Shapes> {
    let (x, axis, count) = to_split(c)?;
    check!(x[axis] % count as i64 == 0, "num_split", "must divide {}, but is {count}", x[axis]);
    Ok(Shapes::from_elem(resized(x, axis, x[axis] / count as i64), count))
}

/// One size may be -1, for what the others leave.
fn split(c: &Command) -> Result<Shapes> {
    let (x, axis, count) = to_split(c)?;
    let mut sizes = c.list_of("size_splits", count)?.unwrap_or_default();
    let total = |sizes: &[i64]| sizes.iter().map(|&size| i128::from(size)).sum::<i128>();
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        sizes[open] = saturated(i128::from(x[axis]) - total(&sizes) - 1);
    }
    let fits = sizes.iter().all(|&size| size >= 0) && total(&sizes) == x[axis].into();
    check!(fits, "size_splits", "must add up to {}, but are {:?}", x[axis], c.ints("size_splits"));
    Ok(sizes.into_iter().map(|size| resized(x, axis, size)).collect())
}

fn strided_slice(c: &Command) -> Result<Shapes> {
    strided(c, c.shape("x")?)?.map_or_else(|| as_stated(c), |part| gives([&part]))
}

fn strided_slice_grad(c: &Command) -> Result<Shapes> {
    let whole = c.sizes("shape")?;
    if let Some(part) = strided(c, &whole)? {
        c.require(&["dy"], &part)?;
    }
    gives([&whole])
}

/// The part of `whole` that a strided slice takes, if its bounds are on the host. Each entry of the bounds is one index
/// expression of NumPy's, and has a bit in each mask.
fn strided(c: &Command, whole: &[i64]) -> Result<Option<Shape>> {
    let count = c.input("begin")?.numel() as usize;
    check!(count < 64, "begin", "has {count} entries, more than a mask has bits");
    let (Some(begins), Some(ends), Some(steps)) =
        (c.list("begin"), c.list_of("end", count)?, c.list_of("strides", count)?)
    else {
        return Ok(None);
    };
    let is_set = |mask: &str, entry: usize| (c.int_or(mask, 0) >> entry) & 1 == 1;
    let takes_an_axis = |entry: &usize| !is_set("ellipsis_mask", *entry) && !is_set("new_axis_mask", *entry);
    let taken = (0..count).filter(takes_an_axis).count();
    check!(taken <= whole.len(), "begin", "indexes {taken} axes, more than {whole:?} has");
    let (mut sizes, mut untouched, mut part) = (whole.iter().copied(), whole.len() - taken, Shape::new());
    for entry in 0..count {
        if is_set("ellipsis_mask", entry) {
            part.extend(sizes.by_ref().take(std::mem::take(&mut untouched)));
        } else if is_set("new_axis_mask", entry) {
            part.push(1);
        } else if is_set("shrink_axis_mask", entry) {
            let size = sizes.next().unwrap_or_default();
            check!((-size..size).contains(&begins[entry]), "begin", "is {begins:?}, which lies outside {whole:?}");
        } else {
            check!(steps[entry] != 0, "strides", "must not be zero, but are {steps:?}");
            let bound = |bounds: &[i64], mask| (!is_set(mask, entry)).then_some(bounds[entry]);
            let (begin, end) = (bound(&begins, "begin_mask"), bound(&ends, "end_mask"));
            part.push(steps_between(begin, end, steps[entry], sizes.next().unwrap_or_default()));
        }
    }
    part.extend(sizes);
    Ok(Some(part))
}

/// The length of Python's `begin:end:step` along an axis of `size`.
fn steps_between(begin: Option<i64>, end: Option<i64>, step: i64, size: i64) -> i64 {
    let (lowest, highest) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let position = |bound: i64| if bound < 0 { bound + size } else { bound }.clamp(lowest, highest);
    let (low, high) = if step > 0 { (begin, end) } else { (end, begin) };
    let distance = high.map_or(highest, position) - low.map_or(lowest, position);
    (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as i64
}

fn has_whole_steps(c: &Candidate) -> Option<bool> {
    let (sizes, steps) = (c.list("shape")?, c.list("strides")?);
    Some(sizes.iter().zip(steps).all(|(size, step)| step > 0 && size % step == 0))
}

fn as_strided(c: &Command) -> Result<Shapes> {
    let (held, sizes) = (c.input("x")?.numel(), c.sizes("size")?);
    if let (Some(strides), Some(offset)) = (c.list_of("stride", sizes.len())?, c.number("storage_offset")?) {
        let reaches = sizes.iter().zip(&strides).map(|(size, stride)| (size - 1).saturating_mul(*stride));
        let last = reaches.fold(offset, i64::saturating_add);
        let is_inside = offset >= 0 && strides.iter().all(|&stride| stride >= 0) && last < held;
        check!(is_inside || sizes.contains(&0), "x", "has {held} elements, and the view reaches outside them");
    }
    gives([&sizes])
}
