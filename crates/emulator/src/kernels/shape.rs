//! Checks and arithmetic on shapes.

use super::{Refusal, Result, require};
use crate::tensor::Tensor;
use crate::tensor::walk::broadcast_strides;

/// The elements in a tensor of this shape.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// `values` as sizes, which are not negative and fit an int32.
pub fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    require!(values.iter().all(|value| (0..=i32::MAX.into()).contains(value)), "{values:?} are not all valid sizes");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// `value` as a position among `size`, counted from the end if it is negative and `wraps`.
pub fn position(value: i64, size: usize, wraps: bool) -> Result<usize> {
    let position = if value < 0 && wraps { value + size as i64 } else { value };
    require!((0..size as i64).contains(&position), "index {value} is out of range for size {size}");
    Ok(position as usize)
}

/// `value` as one of `rank` axes.
pub fn axis(value: i64, rank: usize) -> Result<usize> {
    position(value, rank, true).map_err(|_| Refusal(format!("axis {value} is out of range for rank {rank}")))
}

/// `values` as distinct axes, in rising order. A scalar counts as having one axis, which is left out.
pub fn axes(values: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = values.iter().map(|&value| axis(value, rank.max(1))).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    axes.truncate(rank);
    Ok(axes)
}

/// The elements before an axis, along it and after it.
pub fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (count(&shape[..axis]), shape[axis], count(&shape[axis + 1..]))
}

/// `shape` with one axis resized.
pub fn resized(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

/// `shape` with `axes` reduced to one element, or dropped.
pub fn reduced(shape: &[usize], axes: &[usize], keep: bool) -> Vec<usize> {
    let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
    shape.iter().enumerate().filter_map(size).collect()
}

/// The shape to which all of `shapes` broadcast.
pub fn broadcast(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    let mut result = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (joint, &size) in result.iter_mut().rev().zip(shape.iter().rev()) {
            require!(*joint == size || *joint == 1 || size == 1, "shapes {shapes:?} do not broadcast");
            *joint = if size == 1 { *joint } else { size };
        }
    }
    Ok(result)
}

/// `x` broadcast to `shape`.
pub fn expand(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    require!(broadcast(&[x.shape(), shape])? == shape, "shape {:?} does not broadcast to {shape:?}", x.shape());
    if x.len() == count(shape) {
        return Ok(x.reshaped(shape));
    }
    Ok(x.view(shape, &broadcast_strides(x.shape(), shape.len()), 0))
}

/// Refuses the operand called `name` unless it has this shape.
pub fn expect(name: &str, x: &Tensor, shape: &[usize]) -> Result<()> {
    require!(x.shape() == shape, "{name} must have shape {shape:?}, not {:?}", x.shape());
    Ok(())
}

/// The operand called `name` in `shape`, from which its own may differ only by axes of one element.
pub fn fit(name: &str, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    require!(alike(x.shape(), shape), "{name} must have shape {shape:?}, not {:?}", x.shape());
    Ok(x.reshaped(shape))
}

/// Whether two shapes differ only by axes of one element.
pub fn alike(a: &[usize], b: &[usize]) -> bool {
    a.iter().filter(|size| **size != 1).eq(b.iter().filter(|size| **size != 1))
}

/// The shape of the operand called `name`, which must have `N` axes.
pub fn dims<const N: usize>(name: &str, x: &Tensor) -> Result<[usize; N]> {
    x.shape().try_into().map_err(|_| Refusal(format!("{name} must have {N} axes, not shape {:?}", x.shape())))
}

/// A tensor's lines along some axes, made contiguous by moving those axes last.
pub struct Lines {
    order: Vec<usize>,
    /// The tensor with its lines contiguous.
    pub tensor: Tensor,
    /// The elements in a line.
    pub len: usize,
}

impl Lines {
    pub fn new(x: &Tensor, axes: &[usize]) -> Self {
        let order: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
        Self { tensor: x.permuted(&order), len: axes.iter().map(|&axis| x.shape()[axis]).product(), order }
    }

    /// Moves the axes of `lines` back to where they came from.
    pub fn restore(&self, lines: &Tensor) -> Tensor {
        let mut inverse = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
        lines.permuted(&inverse)
    }
}
