//! Ops that take a range along one axis, or put one back.

use super::axes::{self, DEVICE_RANK};
use crate::facts::Autocast;
use crate::handles::aten;
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, Family, OpDef, Result, TensorType, Types, Value, Values, args, check};

/// What the offset of a free view must be a multiple of, in bytes.
const VIEW_ALIGNMENT: u64 = 64;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.slice{Tensor}(Tensor self, int dim=0, int? start, int? end, int step=1)",
            |g, call| {
                let (ty, span) = (g.ty(call.operand()), Span::of(call, &g.shape(call.operand()))?);
                Ok(ty.with_shape(span.shape_in(&ty.shape)))
            },
            |b, call, types| lower_slice(b, call.operand(), Span::of(call, &b.shape(call.operand()))?, &types[0]),
        )
        .normalized(|b, call| {
            let whole = b.shape(call.operand());
            let span = Span::of(call, &whole)?.written_to(call)?;
            Ok((span.count == whole[span.axis]).then(|| call.operand().into()))
        })
        .family(Family::Slice)
        .gradients(|s| s.backward("aten.slice_backward", args![s.grad(), s.x().shape()]))
        .autocast(Autocast::Follow),
        OpDef::primitive(
            "aten.slice_backward(Tensor grad_output, int[] input_sizes, int dim, int start, int end, int step)",
            |g, call| Ok(g.ty(call.operand()).with_shape(call.ints("input_sizes"))),
            |b, call, types| lower_spread(b, call.operand(), Span::of(call, &types[0].shape)?, &types[0]),
        )
        .normalized(normalize_slice_backward)
        .backward()
        .gradient_by("aten.slice")
        .follows_neighbours(),
        OpDef::composite(
            "aten.slice_scatter(Tensor self, Tensor src, int dim=0, int? start, int? end, int step=1)",
            |b, call| replace(b, call.operand(), call.tensor("src"), Span::of(call, &b.shape(call.operand()))?),
        ),
        OpDef::composite("aten.select{int}(Tensor self, int dim, int index)", |b, call| {
            let whole = b.shape(call.operand());
            let span = Span::at_index(call, &whole)?;
            let row = b.slice(call.operand(), span.axis, span.start, span.end())?;
            b.reshape(row, shape::reduced(&whole, &[span.axis as i64], false))
        }),
        OpDef::composite(
            "aten.select_backward(Tensor grad_output, int[] input_sizes, int dim, int index)",
            |b, call| {
                let whole = call.ints("input_sizes");
                let span = Span::at_index(call, &whole)?;
                let row = b.reshape(call.operand(), span.shape_in(&whole))?;
                spread(b, row, &whole, span)
            },
        )
        .backward(),
        OpDef::composite("aten.select_scatter(Tensor self, Tensor src, int dim, int index)", |b, call| {
            let whole = b.shape(call.operand());
            let span = Span::at_index(call, &whole)?;
            let row = b.reshape(call.tensor("src"), span.shape_in(&whole))?;
            replace(b, call.operand(), row, span)
        }),
        OpDef::primitive(
            "aten.split_with_sizes(Tensor self, int[] split_sizes, int dim=0)",
            |g, call| {
                let (ty, axis) = (g.ty(call.operand()), call.int("dim") as usize);
                let part = |size| ty.with_shape(axes::resized(&ty.shape, axis, size));
                Ok(call.ints("split_sizes").into_iter().map(part).collect::<Types>())
            },
            lower_split,
        )
        .normalized(normalize_split)
        .family(Family::AlongAxis)
        .gradients(|s| {
            let parts: Vec<_> = (0..s.types.len()).filter_map(|part| s.gradient(part).value()).collect();
            s.backward("aten.cat", args![parts])
        })
        .autocast(Autocast::FollowFirst)
        .follows_neighbours(),
        OpDef::composite("aten.split{Tensor}(Tensor self, int split_size, int dim=0)", |b, call| {
            let (size, each) = (size_along(b, call)?, call.int("split_size"));
            check!(each > 0 || (each == 0 && size == 0), "split_size", "must be positive, not {each}");
            check_part_count(size / each.max(1))?;
            let starts = (0..size.max(1)).step_by(each.max(1) as usize);
            let sizes: Shape = starts.map(|start| each.min(size - start)).collect();
            b.call("aten.split_with_sizes", args![call.operand(), sizes, call.arg("dim")])
        }),
        OpDef::composite("aten.unbind{int}(Tensor self, int dim=0)", |b, call| {
            let (size, axis) = (size_along(b, call)?, axes::dim_of(b, call)?);
            check_part_count(size)?;
            let row = shape::reduced(&b.shape(call.operand()), &[axis as i64], false);
            let parts = b.call("aten.split_with_sizes", args![call.operand(), vec![1; size as usize], axis])?;
            parts.into_iter().map(|part| b.reshape(part, &row)).collect::<Result<Values>>()
        }),
    ]
}

/// Evenly spaced positions along one axis.
#[derive(Clone, Copy)]
struct Span {
    axis: usize,
    start: i64,
    count: i64,
    step: i64,
}

impl Span {
    /// From the `dim`, `start`, `end` and `step` of a call, clamped as Python clamps a slice.
    fn of(call: &Call, whole: &[i64]) -> Result<Self> {
        let (axis, size) = axis_in(call, whole)?;
        let step = call.int("step");
        check!(step > 0, "step", "must be positive, not {step}");
        let clamp = |bound: i64| if bound < 0 { (bound + size).max(0) } else { bound.min(size) };
        let start = call.optional("start", Call::int).map_or(0, clamp);
        let length = call.optional("end", Call::int).map_or(size, clamp) - start;
        let count = if length > 0 { (length - 1) / step + 1 } else { 0 };
        Ok(Self { axis, start, count, step: if count > 1 { step } else { 1 } })
    }

    /// From the `dim` and `index` of a call.
    fn at_index(call: &Call, whole: &[i64]) -> Result<Self> {
        let ((axis, size), index) = (axis_in(call, whole)?, call.int("index"));
        check!((-size..size).contains(&index), "index", "is {index}, but axis {axis} has size {size}");
        Ok(Self { axis, start: index.rem_euclid(size), count: 1, step: 1 })
    }

    /// One past the last position.
    fn end(self) -> i64 {
        self.start + (self.count - 1) * self.step + 1
    }

    fn shape_in(self, whole: &[i64]) -> Shape {
        axes::resized(whole, self.axis, self.count)
    }

    fn written_to(self, call: &mut Call) -> Result<Self> {
        let fields = [("dim", self.axis as i64), ("start", self.start), ("end", self.end()), ("step", self.step)];
        fields.into_iter().try_for_each(|(name, value)| call.set(name, value))?;
        Ok(self)
    }

    /// The starts, ends and steps along every axis.
    fn bounds_in(self, whole: &[i64]) -> [Shape; 3] {
        let only_here = |elsewhere, here| axes::resized(&vec![elsewhere; whole.len()], self.axis, here);
        [only_here(0, self.start), axes::resized(whole, self.axis, self.end()), only_here(1, self.step)]
    }
}

fn axis_in(call: &Call, whole: &[i64]) -> Result<(usize, i64)> {
    check!(!whole.is_empty(), "dim", "names an axis of a tensor that has none");
    let axis = shape::wrap_axis("dim", call.int("dim"), whole.len())?;
    check!((0..=TensorType::MAX_ELEMENTS).contains(&whole[axis]), "dim", "names an axis of size {}", whole[axis]);
    Ok((axis, whole[axis]))
}

fn size_along(b: &Builder, call: &Call) -> Result<i64> {
    Ok(axis_in(call, &b.shape(call.operand()))?.1)
}

fn check_part_count(count: i64) -> Result<()> {
    check!(count <= 1 << 20, "self", "would give {count} parts, past the limit of 2^20");
    Ok(())
}

/// The byte at which a range along `axis` starts, if the range is a view that costs nothing.
fn view_offset(ty: &TensorType, axis: usize, start: i64) -> Option<u64> {
    let [outer, _, inner] = axes::around(&ty.shape, axis);
    let offset = (start * inner) as u64 * ty.dtype.bits() / 8;
    (outer == 1 && offset.is_multiple_of(VIEW_ALIGNMENT)).then_some(offset)
}

fn lower_slice(b: &mut Builder, x: Value, span: Span, ty: &TensorType) -> Result<Value> {
    let whole = b.shape(x);
    if let Some(offset) = view_offset(ty, span.axis, span.start).filter(|_| span.step == 1) {
        return b.reinterpret(x, offset, ty.clone());
    }
    if whole.len() > DEVICE_RANK {
        let x = b.reshape(x, axes::around(&whole, span.axis))?;
        let part = b.op("aten.slice", args![x, 1, span.start, span.end(), span.step])?;
        return b.reshape(part, &ty.shape);
    }
    if b.uses_aclnn() {
        let mut strides = shape::strides(&whole);
        let offset = span.start * strides[span.axis];
        strides[span.axis] *= span.step;
        return b.copy_of_view(x, &ty.shape, &strides, offset);
    }
    let [starts, ends, steps] = span.bounds_in(&whole);
    if span.step == 1 {
        b.ascend("Slice", args![x, starts, &ty.shape], ty)
    } else {
        b.ascend("StridedSlice", args![x, starts, ends, steps], ty)
    }
}

/// `part` at `span` in a tensor of zeros.
fn spread(b: &mut Builder, part: Value, whole: &[i64], span: Span) -> Result<Value> {
    b.op("aten.slice_backward", args![part, whole, span.axis, span.start, span.end(), span.step])
}

fn normalize_slice_backward(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (part, whole) = (call.operand(), call.ints("input_sizes"));
    let span = Span::of(call, &whole)?.written_to(call)?;
    let expected = span.shape_in(&whole);
    check!(b.shape(part) == expected, "grad_output", "must have shape {expected:?}, but is {}", b.ty(part));
    if span.count == 0 {
        return Ok(Some(b.full(whole, 0, b.dtype(part))?.into()));
    }
    Ok((expected == whole).then(|| part.into()))
}

fn lower_spread(b: &mut Builder, part: Value, span: Span, ty: &TensorType) -> Result<Value> {
    if ty.rank() > DEVICE_RANK {
        let part = b.reshape(part, axes::around(&b.shape(part), span.axis))?;
        let whole = spread(b, part, &axes::around(&ty.shape, span.axis), Span { axis: 1, ..span })?;
        return b.reshape(whole, &ty.shape);
    }
    let [starts, ends, steps] = span.bounds_in(&ty.shape);
    if span.step > 1 && b.uses_aclnn() {
        // Each element is padded to a whole step, and then the axis to its ends.
        let [outer, count, inner] = axes::around(&b.shape(part), span.axis);
        let single = b.reshape(part, [outer, count, 1, inner])?;
        let steps = b.op("aten.constant_pad_nd", args![single, [0, 0, 0, span.step - 1]])?;
        let (steps, length) = (b.reshape(steps, [outer, count * span.step, inner])?, ty.shape[span.axis]);
        let pad = [0, 0, span.start, length - span.start - count * span.step];
        let whole = b.op("aten.constant_pad_nd", args![steps, pad])?;
        return b.reshape(whole, &ty.shape);
    }
    if span.step > 1 {
        // The AI Core takes only an axis of whole steps.
        let size = ty.shape[span.axis];
        let whole_steps = (size + span.step - 1) / span.step * span.step;
        let longer = ty.with_shape(axes::resized(&ty.shape, span.axis, whole_steps));
        let spread = b.ascend("StridedSliceGrad", args![&longer.shape, starts, ends, steps, part], &longer)?;
        return b.slice(spread, span.axis, 0, size);
    }
    let pads: Shape = (0..ty.rank()).flat_map(|axis| [starts[axis], ty.shape[axis] - ends[axis]]).collect();
    b.op("prim.pad", args![part, pads])
}

/// Whether `x` is known to hold only zeros.
fn is_zeros(b: &Builder, x: Value) -> bool {
    b.producer(x).view(aten::Full).is_some_and(|full| full.fill_value() == 0.0)
}

/// `x` with `part` in place of what it holds at `span`.
fn replace(b: &mut Builder, x: Value, part: Value, span: Span) -> Result<Value> {
    let whole = b.shape(x);
    let part = b.cast(part, b.dtype(x))?;
    let part = b.expand(part, span.shape_in(&whole))?;
    if is_zeros(b, x) {
        return spread(b, part, &whole, span);
    }
    if span.step == 1 {
        let (before, after) = (b.slice(x, span.axis, 0, span.start)?, b.slice(x, span.axis, span.end(), i64::MAX)?);
        return b.cat(&[before, part, after], span.axis);
    }
    let line = axes::resized(&vec![1; whole.len()], span.axis, whole[span.axis]);
    let taken = b.full(span.shape_in(&line), true, DType::Bool)?;
    let (mask, placed) = (spread(b, taken, &line, span)?, spread(b, part, &whole, span)?);
    b.op("aten.where", args![mask, placed, x])
}

fn normalize_split(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (size, sizes) = (size_along(b, call)?, call.ints("split_sizes"));
    let total = sizes.iter().fold(0i64, |total, &part| total.saturating_add(part));
    check!(sizes.iter().all(|&part| part >= 0) && total == size, "split_sizes", "must add up to {size}, not {sizes:?}");
    axes::wrap_dim(b, call)?;
    (sizes.len() < 2 || sizes.contains(&0)).then(|| split_by_slices(b, call)).transpose()
}

fn starts_of(sizes: &[i64]) -> impl Iterator<Item = i64> {
    sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size)))
}

fn split_by_slices(b: &mut Builder, call: &Call) -> Result<Values> {
    let (sizes, axis) = (call.ints("split_sizes"), call.int("dim") as usize);
    starts_of(&sizes).zip(&sizes).map(|(start, size)| b.slice(call.operand(), axis, start, start + size)).collect()
}

fn lower_split(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let (x, sizes, axis) = (call.operand(), call.ints("split_sizes"), call.int("dim") as usize);
    let is_free = |start| view_offset(b.ty(x), axis, start).is_some();
    let copies = starts_of(&sizes).enumerate().filter(|&(part, start)| b.is_read(part) && !is_free(start)).count();
    if copies < 2 || b.uses_aclnn() || b.rank(x) > DEVICE_RANK {
        split_by_slices(b, call)
    } else if sizes.iter().all(|&size| size == sizes[0]) {
        b.ascend_many("SplitD", args![x; split_dim = axis, num_split = sizes.len()], types)
    } else {
        b.ascend_many("SplitVD", args![x; size_splits = &sizes, split_dim = axis, num_split = sizes.len()], types)
    }
}
