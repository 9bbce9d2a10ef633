//! Ways to fit an op's axes to a kernel that takes fewer, more or other ones.

use std::ops::Range;

use crate::shape::{self, Shape};
use crate::{Builder, Call, Result, Value, Values};

pub(super) use crate::builder::DEVICE_RANK;

/// Groups neighbouring axes of one `class`. An axis of size 1 joins any group.
pub(super) fn runs<C: PartialEq>(shape: &[i64], class: impl Fn(usize) -> C) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for axis in (0..shape.len()).filter(|&axis| shape[axis] != 1) {
        match runs.last_mut() {
            Some(run) if class(run.start) == class(axis) => run.end = axis + 1,
            _ => runs.push(axis..axis + 1),
        }
    }
    runs
}

/// The shape with one axis for each run.
pub(super) fn merged(shape: &[i64], runs: &[Range<usize>]) -> Shape {
    runs.iter().map(|run| shape::numel(&shape[run.clone()])).collect()
}

/// The sizes before, of and after `axis`.
pub(super) fn around(shape: &[i64], axis: usize) -> [i64; 3] {
    [shape::numel(&shape[..axis]), shape[axis], shape::numel(&shape[axis + 1..])]
}

/// `shape` with another size at `axis`.
pub(super) fn resized(shape: &[i64], axis: usize, size: i64) -> Shape {
    let mut resized = Shape::from(shape);
    resized[axis] = size;
    resized
}

/// The `dim` of a call on its first operand, counted from the front.
pub(super) fn dim_of(b: &Builder, call: &Call) -> Result<usize> {
    shape::wrap_axis("dim", call.int("dim"), b.rank(call.operand()))
}

/// Makes a call's `dim` non-negative, and returns it.
pub(super) fn wrap_dim(b: &Builder, call: &mut Call) -> Result<usize> {
    let axis = dim_of(b, call)?;
    call.set("dim", axis)?;
    Ok(axis)
}

/// `x` with one axis if it has none, which is how PyTorch works along the axis of a scalar.
pub(super) fn at_least_1d(b: &mut Builder, x: Value) -> Result<Value> {
    b.reshape(x, shape::with_rank(&b.shape(x), 1))
}

/// If a call has operands without axes, runs it with vectors in their place, and gives its results the shape `result`.
pub(super) fn without_scalars(b: &mut Builder, call: &Call, result: &[i64]) -> Result<Option<Values>> {
    if call.operands().all(|operand| b.rank(operand) > 0) {
        return Ok(None);
    }
    let mut call = call.clone();
    for operand in call.operands_mut() {
        *operand = at_least_1d(b, *operand)?;
    }
    b.apply(call)?.into_iter().map(|y| b.reshape(y, result)).collect::<Result<_>>().map(Some)
}
