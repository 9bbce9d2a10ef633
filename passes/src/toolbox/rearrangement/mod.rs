//! Reshapes, transposes and format conversions as one kind of value, so that they compose.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use jumar_ir::{Format, Shape, StorageLoop, TensorType, shape};
use smallvec::SmallVec;

/// One loop of a copy: `size` steps through the source, `stride` elements apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Digit {
    size: i64,
    stride: i64,
}

type Digits = SmallVec<[Digit; 8]>;

/// A reordering of a dense array's elements: the loops, outermost first, that read them in their new order.
/// Neighbouring loops are merged where they can be, so equal reorderings are equal values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rearrangement(Digits);

impl Rearrangement {
    pub fn identity(elements: i64) -> Self {
        Self::merged([Digit { size: elements, stride: 1 }])
    }

    pub fn is_identity(&self) -> bool {
        self.0.len() <= 1
    }

    /// The rank of [`as_transpose`](Self::as_transpose).
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// This, then viewing the array in `shape` and permuting it by `order`. `None` if no single transpose does both.
    pub fn then(&self, shape: &[i64], order: &[i64]) -> Option<Self> {
        let (shape, order) = shape::coalesce(shape, order);
        if order.len() <= 1 {
            return Some(self.clone());
        }
        let mut rest = Digits::from_slice(&self.0);
        // The loops that make up each axis, innermost first.
        let mut parts = SmallVec::<[(i64, Digit); 16]>::new();
        for (axis, mut wanted) in shape.into_iter().enumerate().rev() {
            while wanted > 1 {
                let inner = rest.pop()?;
                let size = inner.size.min(wanted);
                if inner.size.max(wanted) % size != 0 {
                    return None;
                }
                if size < inner.size {
                    rest.push(Digit { size: inner.size / size, stride: inner.stride * size });
                }
                parts.push((axis as i64, Digit { size, ..inner }));
                wanted /= size;
            }
        }
        let digits_of = |axis| parts.iter().rev().filter(move |part| part.0 == axis).map(|part| part.1);
        Some(Self::merged(order.iter().copied().flat_map(digits_of)))
    }

    /// This, then converting a tensor from one format to another. Neither may have padding.
    pub fn then_convert(&self, from: &TensorType, to: &TensorType) -> Option<Self> {
        if from.is_padded() || to.is_padded() || from.numel() == 0 {
            return None;
        }
        let unblock = || {
            let (shape, order) = blocking(from);
            self.then(&shape::permuted(&shape, &order), &shape::inverse(&order))
        };
        let plain = if from.format == Format::Plain { self.clone() } else { unblock()? };
        if to.format == Format::Plain {
            return Some(plain);
        }
        let (shape, order) = blocking(to);
        plain.then(&shape, &order)
    }

    /// The shape to view the source in, and the permutation of that shape.
    pub fn as_transpose(&self) -> (Shape, Shape) {
        let order: Shape =
            self.0.iter().map(|d| self.0.iter().filter(|other| other.stride > d.stride).count() as i64).collect();
        let sizes: Shape = self.0.iter().map(|digit| digit.size).collect();
        (shape::permuted(&sizes, &shape::inverse(&order)), order)
    }

    fn merged(digits: impl IntoIterator<Item = Digit>) -> Self {
        let mut merged = Digits::new();
        for digit in digits.into_iter().filter(|digit| digit.size != 1) {
            match merged.last_mut() {
                Some(outer) if outer.stride == digit.size * digit.stride => {
                    *outer = Digit { size: outer.size * digit.size, ..digit };
                }
                _ => merged.push(digit),
            }
        }
        Self(merged)
    }
}

/// How a format stores a tensor once it is padded: the shape to view it in, and the permutation of that shape.
fn blocking(ty: &TensorType) -> (Shape, Shape) {
    let loops = ty.storage_loops();
    let order: Shape = loops
        .iter()
        .map(|each| loops.iter().filter(|other| plain_place(other) < plain_place(each)).count() as i64)
        .collect();
    let mut shape = Shape::from_elem(1, loops.len());
    order.iter().zip(&loops).for_each(|(&axis, each)| shape[axis as usize] = each.size);
    (shape, order)
}

/// Sorts loops as the plain format nests them: by axis, and the loop over blocks outside the one within a block.
fn plain_place(each: &StorageLoop) -> (usize, Reverse<i64>) {
    (each.axis, Reverse(each.step))
}

/// Whether a reshape or a conversion from one type to the other leaves every byte where it is.
pub(crate) fn same_bytes(from: &TensorType, to: &TensorType) -> bool {
    if (from.dtype, from.numel()) != (to.dtype, to.numel()) {
        return false;
    }
    if from.is_padded() || to.is_padded() {
        let stored = |ty: &TensorType| {
            let (shape, order) = blocking(ty);
            shape::coalesce(&shape, &order)
        };
        return from.format == to.format && around_blocks(from) == around_blocks(to) && stored(from) == stored(to);
    }
    if from.format.min(to.format) == Format::Plain {
        let loops = if from.format == Format::Plain { to } else { from }.storage_loops();
        return from.numel() == 0 || loops.iter().filter(|each| each.size != 1).is_sorted_by_key(plain_place);
    }
    from.numel() == 0 || Rearrangement::identity(from.numel()).then_convert(from, to).is_some_and(|r| r.is_identity())
}

/// The size of each blocked axis and of all that comes before it, which fix where the padding falls.
fn around_blocks(ty: &TensorType) -> Shape {
    let blocked = ty.format.blocked_axes(ty.rank(), ty.dtype);
    blocked.flat_map(|(axis, _)| [shape::numel(&ty.shape[..axis]), ty.shape[axis]]).collect()
}
