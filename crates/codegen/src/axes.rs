//! Axes that are found to be the same, or to be made of others, as tensors meet in ops.

use smallvec::SmallVec;

use crate::refusal::{Refusal, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Axis(u32);

/// Axes from the outermost to the innermost.
pub(crate) type AxisList = SmallVec<[Axis; 8]>;

#[derive(Clone, Copy)]
enum Link {
    Leaf,
    Same(Axis),
    Split(Axis, Axis),
}

#[derive(Default)]
pub(crate) struct Axes(Vec<(i64, Link)>);

impl Axes {
    pub fn add(&mut self, size: i64) -> Axis {
        self.0.push((size, Link::Leaf));
        Axis(self.0.len() as u32 - 1)
    }

    pub fn size(&self, axis: Axis) -> i64 {
        self.0[axis.0 as usize].0
    }

    pub fn volume(&self, axes: &[Axis]) -> i64 {
        axes.iter().fold(1, |volume, &axis| volume.saturating_mul(self.size(axis)))
    }

    /// The undivided axes that `axes` are made of, without those of size 1.
    pub fn leaves(&self, axes: &[Axis]) -> AxisList {
        let (mut pending, mut leaves) = (AxisList::from_slice(axes), AxisList::new());
        leaves.extend(std::iter::from_fn(|| self.pop_leaf(&mut pending)));
        leaves.reverse();
        leaves
    }

    /// Records that both lists count the same elements in the same order, dividing axes where that takes it.
    pub fn unify(&mut self, left: &[Axis], right: &[Axis]) -> Result<()> {
        let mut sides = [left, right].map(AxisList::from_slice);
        loop {
            let (left, right) = match sides.each_mut().map(|side| self.pop_leaf(side)) {
                [None, None] => return Ok(()),
                [Some(left), Some(right)] => (left, right),
                _ => return Err(Refusal::Shapes),
            };
            let (side, long, short) =
                if self.size(left) > self.size(right) { (0, left, right) } else { (1, right, left) };
            if self.size(long) % self.size(short) != 0 {
                return Err(Refusal::Shapes);
            } else if self.size(long) > self.size(short) {
                let outer = self.add(self.size(long) / self.size(short));
                self.0[long.0 as usize].1 = Link::Split(outer, short);
                sides[side].push(outer);
            } else if long != short {
                self.0[long.0 as usize].1 = Link::Same(short);
            }
        }
    }

    fn pop_leaf(&self, axes: &mut AxisList) -> Option<Axis> {
        loop {
            let axis = axes.pop()?;
            match self.0[axis.0 as usize] {
                (1, _) => {}
                (_, Link::Leaf) => return Some(axis),
                (_, Link::Same(other)) => axes.push(other),
                (_, Link::Split(outer, inner)) => axes.extend([outer, inner]),
            }
        }
    }
}
