//! Arithmetic on shapes and axes, with PyTorch's rules.

use smallvec::SmallVec;

use crate::check;
use crate::error::Result;

/// The sizes of a tensor's axes, or any other short list of integers.
pub type Shape = SmallVec<[i64; 6]>;

/// The number of elements, saturating so that a wild shape reaches the check on sizes.
pub fn numel(shape: &[i64]) -> i64 {
    shape.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// Counts a negative axis from the end. A scalar accepts 0 and -1, as in PyTorch.
pub fn wrap_axis(argument: &str, axis: i64, rank: usize) -> Result<usize> {
    let rank = rank.max(1) as i64;
    check!((-rank..rank).contains(&axis), argument, "must be in [{}, {}], not {axis}", -rank, rank - 1);
    Ok(axis.rem_euclid(rank) as usize)
}

/// Wraps a list of axes, which must differ.
pub fn wrap_axes(argument: &str, axes: &[i64], rank: usize) -> Result<Shape> {
    let mut wrapped = Shape::new();
    for &axis in axes {
        let axis = wrap_axis(argument, axis, rank)? as i64;
        check!(!wrapped.contains(&axis), argument, "names axis {axis} twice");
        wrapped.push(axis);
    }
    Ok(wrapped)
}

/// The shape that `left` and `right` broadcast to. A mismatch blames `argument`, whose shape is `right`.
pub fn broadcast(argument: &str, left: &[i64], right: &[i64]) -> Result<Shape> {
    let rank = left.len().max(right.len());
    let sizes = with_rank(left, rank).into_iter().zip(with_rank(right, rank));
    sizes
        .map(|(a, b)| {
            check!(a == b || a == 1 || b == 1, argument, "has shape {right:?}, which does not broadcast with {left:?}");
            Ok(if a == 1 { b } else { a })
        })
        .collect()
}

/// Puts ones in front until the shape has `rank` axes.
pub fn with_rank(shape: &[i64], rank: usize) -> Shape {
    std::iter::repeat_n(1, rank.saturating_sub(shape.len())).chain(shape.iter().copied()).collect()
}

/// The shape whose axis `i` is axis `order[i]` of `shape`. On two permutations it gives `shape`, then `order`.
pub fn permuted(shape: &[i64], order: &[i64]) -> Shape {
    order.iter().map(|&axis| shape[axis as usize]).collect()
}

/// The step along each axis of a dense tensor, in elements.
#[doc(hidden)]
pub fn strides(shape: &[i64]) -> Shape {
    (1..=shape.len()).map(|inner| numel(&shape[inner..])).collect()
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[i64]) -> Shape {
    let mut inverse = Shape::from(order);
    for (position, &axis) in order.iter().enumerate() {
        inverse[axis as usize] = position as i64;
    }
    inverse
}

/// Whether permuting `shape` by `order` moves only axes of size 1, and so no element.
#[doc(hidden)]
pub fn keeps_element_order(shape: &[i64], order: &[i64]) -> bool {
    order.iter().filter(|&&axis| shape[axis as usize] != 1).is_sorted()
}

/// The same permutation on the fewest axes: those of size 1 are dropped, and neighbours that stay together are merged.
/// Returns the new shape and the new order.
#[doc(hidden)]
pub fn coalesce(shape: &[i64], order: &[i64]) -> (Shape, Shape) {
    let next_axis = |after: i64| (after + 1..shape.len() as i64).find(|&axis| shape[axis as usize] != 1);
    // Each run is its first axis, its last axis and its size, in the order of the result.
    let mut runs: SmallVec<[(i64, i64, i64); 6]> = SmallVec::new();
    for &axis in order.iter().filter(|&&axis| shape[axis as usize] != 1) {
        let size = shape[axis as usize];
        match runs.last_mut() {
            Some((_, last, merged)) if next_axis(*last) == Some(axis) => (*last, *merged) = (axis, *merged * size),
            _ => runs.push((axis, axis, size)),
        }
    }
    let order: Shape = runs.iter().map(|run| runs.iter().filter(|other| other.0 < run.0).count() as i64).collect();
    runs.sort_unstable();
    (runs.iter().map(|run| run.2).collect(), order)
}

/// The shape left by reducing over `axes`.
pub fn reduced(shape: &[i64], axes: &[i64], keep: bool) -> Shape {
    let size =
        |(axis, &size): (usize, &i64)| if axes.contains(&(axis as i64)) { keep.then_some(1) } else { Some(size) };
    shape.iter().enumerate().filter_map(size).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coalescing_merges_neighbours_across_unit_axes() {
        let (shape, order) = coalesce(&[2, 3, 1, 4, 5], &[0, 4, 2, 1, 3]);
        assert_eq!((&shape[..], &order[..]), (&[2, 12, 5][..], &[0, 2, 1][..]));
    }

    #[test]
    fn a_permutation_and_its_inverse_cancel() {
        let order = [2, 0, 3, 1];
        assert_eq!(&permuted(&order, &inverse(&order))[..], [0, 1, 2, 3]);
    }
}
