//! Checks and conventions that the layers share.

use std::ops::RangeInclusive;

use crate::{Builder, Call, DType, Graph, Literal, Result, Shape, TensorType, Value, Values, check};

/// The largest size, stride or padding that an attribute may have. Products of two such numbers cannot overflow.
pub const LARGEST_ATTRIBUTE: i64 = i32::MAX as i64;

/// The tensor `name`, which must be of a floating-point dtype.
pub fn floating(g: &Graph, call: &Call, name: &str) -> Result<Value> {
    let x = call.tensor(name);
    check!(g.dtype(x).is_float(), name, "must be floating point, not {}", g.dtype(x));
    Ok(x)
}

/// The tensor `name`, which must have one of `ranks`.
pub fn ranked(g: &Graph, call: &Call, name: &str, ranks: RangeInclusive<usize>) -> Result<Value> {
    let (x, (least, most)) = (call.tensor(name), ranks.into_inner());
    check!(least != most || g.rank(x) == least, name, "must have {least} axes, but is {}", g.ty(x));
    check!((least..=most).contains(&g.rank(x)), name, "must have {least} to {most} axes, but is {}", g.ty(x));
    Ok(x)
}

/// The tensor `name`, which must be of type `ty`.
pub fn typed(g: &Graph, call: &Call, name: &str, ty: &TensorType) -> Result<Value> {
    let x = call.tensor(name);
    check!(g.dtype(x) == ty.dtype && g.shape(x) == ty.shape, name, "must be {ty}, not {}", g.ty(x));
    Ok(x)
}

/// The optional parameter or statistic `name`, which must have `shape`, in float32.
pub fn parameter(b: &mut Builder, call: &Call, name: &str, shape: &[i64]) -> Result<Option<Value>> {
    let Some(given) = call.optional(name, Call::tensor) else { return Ok(None) };
    check!(b.shape(given)[..] == *shape, name, "must have shape {shape:?}, but is {}", b.ty(given));
    b.cast(floating(b, call, name)?, DType::F32).map(Some)
}

/// Like [`parameter`], with `default` everywhere if it is not given.
pub fn parameter_or(b: &mut Builder, call: &Call, name: &str, shape: &[i64], default: f64) -> Result<Value> {
    parameter(b, call, name, shape)?.map_or_else(|| b.full(shape, default, DType::F32), Ok)
}

/// The list `name` with an entry for each of `axes`, none below `least`. One entry stands for all.
pub fn per_axis(call: &Call, name: &str, axes: usize, least: i64) -> Result<Shape> {
    let given = call.ints(name);
    check!(given.len() == 1 || given.len() == axes, name, "must have one entry or {axes}, not {given:?}");
    check!(given.iter().all(|&entry| entry >= least), name, "must be at least {least}, not {given:?}");
    check!(given.iter().all(|&entry| entry <= LARGEST_ATTRIBUTE), name, "must be below 2^31, not {given:?}");
    Ok(given.iter().copied().cycle().take(axes).collect())
}

/// `head`, then `tail`.
pub fn joined(head: &[i64], tail: &[i64]) -> Shape {
    head.iter().chain(tail).copied().collect()
}

/// The shape `[N, C, ..]` of a tensor whose last `axes` are spatial, which must come batched or as one sample.
pub fn batched_shape(name: &str, shape: &[i64], axes: usize) -> Result<Shape> {
    let (single, batch) = (axes + 1, axes + 2);
    check!((single..=batch).contains(&shape.len()), name, "must have {single} or {batch} axes, not shape {shape:?}");
    let batched = crate::shape::with_rank(shape, batch);
    check!(!batched[1..].contains(&0), name, "may be empty only along the batch, but has shape {shape:?}");
    Ok(batched)
}

/// The tensor `name` as `[N, C, ..]`. See [`batched_shape`].
pub fn batched(b: &mut Builder, call: &Call, name: &str, axes: usize) -> Result<Value> {
    let x = call.tensor(name);
    b.reshape(x, batched_shape(name, &b.shape(x), axes)?)
}

/// Drops the batch axis of `y` again if the input `like` came without one.
pub fn unbatched(b: &mut Builder, y: Value, like: Value) -> Result<Value> {
    let shape = b.shape(y);
    b.reshape(y, &shape[shape.len() - b.rank(like)..])
}

/// A vector `[C]` in the shape that broadcasts along the channels of a tensor of `rank` axes.
pub fn along_channels(b: &mut Builder, vector: Value, rank: usize) -> Result<Value> {
    let size = |axis| if axis == 1 { b.ty(vector).numel() } else { 1 };
    b.reshape(vector, (0..rank).map(size).collect::<Shape>())
}

/// What stands for a result that ATen leaves undefined.
pub fn undefined(b: &mut Builder) -> Result<Value> {
    b.constant(Literal::from_bytes(DType::F32, [0], [])?)
}

/// The results that the list `name` asks for, each made by `result` from its position. The others are undefined.
pub fn masked(
    b: &mut Builder,
    call: &Call,
    name: &str,
    count: usize,
    mut result: impl FnMut(&mut Builder, usize) -> Result<Value>,
) -> Result<Values> {
    let mask = call.flags(name);
    check!(mask.len() == count, name, "must have {count} entries, not {}", mask.len());
    mask.into_iter().enumerate().map(|(at, wanted)| if wanted { result(b, at) } else { undefined(b) }).collect()
}

/// Zeros of type `ty`.
pub fn zeros(b: &mut Builder, ty: &TensorType) -> Result<Value> {
    b.full(&ty.shape, 0, ty.dtype)
}
