//! `as_strided` and its inverse. The storage that they address is the operand's elements in row-major order.

use super::axes::DEVICE_RANK;
use crate::gradient::{Gradients, Site};
use crate::shape::{self, Shape};
use crate::{Builder, Call, DType, OpDef, Result, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.as_strided(Tensor self, int[] size, int[] stride, int? storage_offset)",
            |g, call| Ok(g.ty(call.operand()).with_shape(call.ints("size"))),
            |b, call, types| lower(b, call, &types[0]),
        )
        .normalized(normalize)
        .gradients(gradients),
        OpDef::composite(
            "aten.as_strided_scatter(Tensor self, Tensor src, int[] size, int[] stride, int? storage_offset)",
            scatter,
        ),
    ]
}

/// The elements that a call addresses.
struct Window {
    size: Shape,
    stride: Shape,
    offset: i64,
}

impl Window {
    fn of(b: &Builder, call: &Call) -> Result<Self> {
        let (size, stride) = (call.ints("size"), call.ints("stride"));
        let offset = call.optional("storage_offset", Call::int).unwrap_or(0);
        let is_sound = size.len() == stride.len() && size.iter().chain(&stride).all(|&int| int >= 0);
        check!(is_sound, "stride", "must match `size`, and neither may be negative");
        check!(offset >= 0, "storage_offset", "reaches memory before the tensor's first element");
        let reach = |last: i64, (size, stride): (&i64, &i64)| last.saturating_add((size - 1).saturating_mul(*stride));
        let (last, stored) = (size.iter().zip(&stride).fold(offset, reach), b.ty(call.operand()).numel());
        check!(size.contains(&0) || last < stored, "stride", "reaches element {last} of only {stored}");
        Ok(Self { size, stride, offset })
    }

    /// The sizes without the axes that only repeat.
    fn distinct(&self) -> Shape {
        self.size.iter().zip(&self.stride).map(|(&size, &stride)| if stride == 0 { 1 } else { size }).collect()
    }

    /// The order of the axes in storage, if the distinct elements lie there without gaps or overlaps.
    fn dense_order(&self) -> Option<Shape> {
        let sizes = self.distinct();
        let mut order: Shape = (0..sizes.len() as i64).collect();
        let mut moving: Shape = order.iter().copied().filter(|&axis| sizes[axis as usize] != 1).collect();
        moving.sort_by_key(|&axis| std::cmp::Reverse(self.stride[axis as usize]));
        let follows = |inner: i64, &axis: &i64| {
            (self.stride[axis as usize] == inner).then(|| inner.saturating_mul(sizes[axis as usize]))
        };
        moving.iter().rev().try_fold(1, follows)?;
        order.iter_mut().filter(|axis| sizes[**axis as usize] != 1).zip(moving).for_each(|(place, axis)| *place = axis);
        Some(order)
    }
}

/// Most windows are a slice, a permutation and a broadcast, which passes understand and the device runs faster.
fn normalize(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let (x, window) = (call.operand(), Window::of(b, call)?);
    if window.size.contains(&0) {
        return Ok(Some(b.full(&window.size, 0, b.dtype(x))?.into()));
    }
    let Some(order) = window.dense_order() else {
        call.set("self", b.reshape(x, [-1])?)?;
        call.set("storage_offset", window.offset)?;
        return Ok(None);
    };
    let stored = shape::permuted(&window.distinct(), &order);
    let mut part = x;
    if shape::numel(&stored) < b.ty(x).numel() {
        part = b.reshape(x, [-1])?;
        part = b.slice(part, 0, window.offset, window.offset + shape::numel(&stored))?;
    }
    let part = b.reshape(part, stored)?;
    let part = b.permute(part, shape::inverse(&order))?;
    Ok(Some(b.expand(part, &window.size)?.into()))
}

fn lower(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    // Axes of size 1 would only count toward the device's limit on rank.
    let axes = call.ints("size").into_iter().zip(call.ints("stride"));
    let (size, stride): (Shape, Shape) = axes.filter(|&(size, _)| size != 1).unzip();
    let offset = call.int("storage_offset");
    let window = if size.len() > DEVICE_RANK {
        let positions = positions(b, &size, &stride, offset)?;
        b.op("aten.index_select", args![call.operand(), 0, positions])?
    } else if b.uses_aclnn() {
        b.copy_of_view(call.operand(), &size, &stride, offset)?
    } else {
        b.ascend("AsStrided", args![call.operand(), &size, stride, [offset]], &ty.with_shape(&size))?
    };
    b.reshape(window, &ty.shape)
}

/// The same window of the elements' own numbers says where each gradient belongs.
fn gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let (x, _, grad) = s.usual();
    let (flat, numbered) = (x.with("view", [-1]), s.call("aten.arange", args![shape::numel(&x.shape())]));
    let positions = s.backward_first("aten.as_strided", args![numbered]).with("view", [-1]);
    vec![s.call("aten.index_add", args![flat.zeros(), 0, positions, grad.with("view", [-1])]).with("view", x.shape())]
}

/// Where each element of a window lies in storage, as a vector.
fn positions(b: &mut Builder, size: &[i64], stride: &[i64], offset: i64) -> Result<Value> {
    let mut positions = b.full([1], offset, DType::I64)?;
    for (&size, &stride) in size.iter().zip(stride) {
        let (starts, steps) = (b.reshape(positions, [-1, 1])?, b.op("aten.arange", args![size])?);
        positions = b.op("aten.add", args![starts, steps, stride])?;
    }
    b.reshape(positions, [-1])
}

fn scatter(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, window) = (call.operand(), Window::of(b, call)?);
    let src = b.cast(call.tensor("src"), b.dtype(x))?;
    check!(b.shape(src) == window.size, "src", "must have shape {:?}, but is {}", window.size, b.ty(src));
    let (stored, count) = (b.ty(x).numel(), b.ty(src).numel());
    if count == 0 {
        return Ok(x);
    }
    let flat = b.reshape(x, [stored])?;
    let updated = if let Some(order) = window.dense_order().filter(|_| window.distinct() == window.size) {
        let src = b.permute(src, order)?;
        let src = b.reshape(src, [count])?;
        b.op("aten.slice_scatter", args![flat, src, 0, window.offset, window.offset + count])?
    } else {
        let (positions, src) = (positions(b, &window.size, &window.stride, window.offset)?, b.reshape(src, [count])?);
        b.op("aten.index_copy", args![flat, 0, positions, src])?
    };
    b.reshape(updated, b.shape(x))
}
