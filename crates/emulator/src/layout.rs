//! Where each element of a tensor lies in a blocked format.
//!
//! Every format pads one or two axes to whole blocks, splits them, and reorders the pieces.

use crate::catalog::Layout;
use crate::tensor::walk::dense_strides;
use crate::tensor::{DType, Tensor};

/// The edge of a block that does not depend on the dtype.
const EDGE: usize = 16;

/// What padding holds, from harmless to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Padding {
    Zero,
    Finite,
    NotFinite,
}

impl Padding {
    fn example(self) -> f32 {
        match self {
            Self::Zero => 0.0,
            Self::Finite => 1.0,
            Self::NotFinite => f32::NAN,
        }
    }
}

/// One tensor's geometry in one blocked format.
#[derive(Clone, Debug)]
pub(crate) struct Blocking {
    origin: Vec<usize>,
    /// The origin shape at the format's rank.
    lifted: Vec<usize>,
    /// `lifted` with whole blocks.
    padded: Vec<usize>,
    /// `padded` with its blocked axes split and its free axes merged.
    split: Vec<usize>,
    /// The axes of `split` in storage order.
    order: &'static [usize],
    pub storage_shape: Vec<usize>,
}

/// The lanes in a block of this dtype.
pub(crate) fn lanes(dtype: DType) -> usize {
    if matches!(dtype, DType::Int8 | DType::UInt8) { 32 } else { 16 }
}

impl Blocking {
    /// `None` for a plain layout, or if a tensor of this rank cannot take the format.
    pub fn new(layout: Layout, origin: &[usize], c0: usize) -> Option<Self> {
        let lifted = match layout {
            Layout::Nc1hwc0 | Layout::FractalZ => lift(origin, 4)?,
            Layout::Ndc1hwc0 | Layout::FractalZ3d => lift(origin, 5)?,
            Layout::FractalNz if origin.len() >= 2 => origin.to_vec(),
            _ => return None,
        };
        let mut padded = lifted.clone();
        let (split, order, storage_shape): (_, &[usize], _) = if layout == Layout::FractalNz {
            let (batch, &[m, n]) = lifted.split_last_chunk()?;
            let (m1, n1) = (m.div_ceil(EDGE), n.div_ceil(c0));
            padded[batch.len()..].copy_from_slice(&[m1 * EDGE, n1 * c0]);
            (vec![batch.iter().product(), m1 * EDGE, n1, c0], &[0, 2, 1, 3], [batch, &[n1, m1, EDGE, c0]].concat())
        } else {
            let (&[n, c], space) = lifted.split_first_chunk()?;
            let (depth, &[h, w]) = space.split_last_chunk()?;
            let (c1, d) = (c.div_ceil(c0), depth.iter().product::<usize>());
            padded[1] = c1 * c0;
            if matches!(layout, Layout::Nc1hwc0 | Layout::Ndc1hwc0) {
                (vec![n, c1, c0, d, h * w], &[0, 3, 1, 4, 2], [&[n], depth, &[c1, h, w, c0]].concat())
            } else {
                let n1 = n.div_ceil(EDGE);
                padded[0] = n1 * EDGE;
                (vec![n1 * EDGE, c1, c0, d, h * w], &[3, 1, 4, 0, 2], vec![d * c1 * h * w, n1, EDGE, c0])
            }
        };
        Some(Self { origin: origin.to_vec(), lifted, padded, split, order, storage_shape })
    }

    /// Whether `axis`, of the shape at the format's rank, has padding.
    pub fn pads(&self, axis: usize) -> bool {
        self.padded[axis] != self.lifted[axis]
    }

    /// The tensor in its origin shape, and what the padding of each padded axis held.
    pub fn unpack(&self, stored: &Tensor) -> (Tensor, Vec<(usize, Padding)>) {
        let pieces: Vec<_> = self.order.iter().map(|&axis| self.split[axis]).collect();
        let mut back = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
        let padded = stored.reshaped(&pieces).permuted(&back);
        if self.padded == self.lifted {
            return (padded.reshaped(&self.origin), Vec::new());
        }
        let strides = dense_strides(&self.padded);
        let held = |axis: usize| {
            let mut slab = self.padded.clone();
            slab[axis] -= self.lifted[axis];
            let slab = padded.view(&slab, &strides, self.lifted[axis] * strides[axis] as usize);
            let (dirty, wild) = slab
                .floats()
                .iter()
                .fold((false, false), |(dirty, wild), value| (dirty | (*value != 0.0), wild | !value.is_finite()));
            (
                axis,
                if wild {
                    Padding::NotFinite
                } else if dirty {
                    Padding::Finite
                } else {
                    Padding::Zero
                },
            )
        };
        let padding = (0..self.padded.len()).filter(|&axis| self.pads(axis)).map(held).collect();
        (padded.view(&self.lifted, &strides, 0).reshaped(&self.origin), padding)
    }

    /// The tensor in its storage shape.
    pub fn pack(&self, tensor: &Tensor, padding: Padding) -> Tensor {
        let mut padded = tensor.reshaped(&self.lifted);
        if self.padded != self.lifted {
            let real = std::mem::replace(&mut padded, Tensor::full(tensor.dtype(), &self.padded, padding.example()));
            padded.write_view(&dense_strides(&self.padded), 0, &real);
        }
        padded.reshaped(&self.split).permuted(self.order).reshaped(&self.storage_shape)
    }
}

/// A shorter shape starts at the channel axis.
fn lift(shape: &[usize], rank: usize) -> Option<Vec<usize>> {
    if shape.len() >= rank {
        return (shape.len() == rank).then(|| shape.to_vec());
    }
    Some([1].iter().chain(shape).chain(std::iter::repeat(&1)).take(rank).copied().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each stored element, its row-major index in the origin shape, or -1.
    fn index_map(layout: Layout, shape: &[usize], c0: usize) -> (Vec<usize>, Vec<i64>) {
        let blocking = Blocking::new(layout, shape, c0).unwrap();
        let counted = Tensor::from_ints(shape, (1..=shape.iter().product::<usize>() as i64).collect());
        let stored = blocking.pack(&counted, Padding::Zero);
        assert_eq!(blocking.unpack(&stored).0.ints(), counted.ints());
        (blocking.storage_shape, stored.ints().iter().map(|index| index - 1).collect())
    }

    #[test]
    fn last_elements_lie_where_the_formulas_put_them() {
        let cases: [(Layout, &[usize], &[usize], usize); 5] = [
            (Layout::Nc1hwc0, &[2, 18, 2, 3], &[2, 2, 2, 3, 16], (3 * 6 + 5) * 16 + 1),
            (Layout::Ndc1hwc0, &[1, 18, 2, 1, 3], &[1, 2, 2, 1, 3, 16], (3 * 3 + 2) * 16 + 1),
            (Layout::FractalZ, &[17, 18, 2, 1], &[4, 2, 16, 16], 1793),
            (Layout::FractalZ3d, &[2, 18, 2, 1, 1], &[4, 1, 16, 16], (3 * 16 + 1) * 16 + 1),
            (Layout::FractalNz, &[17, 34], &[3, 2, 16, 16], 1281),
        ];
        for (layout, shape, storage_shape, offset) in cases {
            let (stored, map) = index_map(layout, shape, 16);
            assert_eq!(stored, storage_shape);
            assert_eq!(map[offset] + 1, shape.iter().product::<usize>() as i64, "{layout:?}");
        }
    }

    #[test]
    fn unpacking_reports_what_padding_held() {
        let blocking = Blocking::new(Layout::FractalNz, &[16, 3], 16).unwrap();
        for padding in [Padding::Zero, Padding::Finite, Padding::NotFinite] {
            let stored = blocking.pack(&Tensor::full(DType::Float16, &[16, 3], 2.0), padding);
            assert_eq!(blocking.unpack(&stored).1, [(1, padding)]);
        }
    }

    #[test]
    #[ignore = "needs a file of index maps from the vendor's code, named by JUMAR_LAYOUT_VECTORS"]
    fn layouts_equal_the_vendors() {
        #[derive(serde::Deserialize)]
        struct Vector {
            format: String,
            logical_shape: Vec<usize>,
            c0: usize,
            groups: usize,
            physical_shape: Vec<usize>,
            map: Vec<i64>,
        }
        let text = std::fs::read_to_string(std::env::var_os("JUMAR_LAYOUT_VECTORS").unwrap()).unwrap();
        let mut vectors: Vec<Vector> = serde_json::from_str(&text).unwrap();
        // ACL has no way to describe grouped filters or C1HWNCoC0, so no client can pass them.
        vectors.retain(|vector| vector.groups == 1 && vector.format != "C1HWNCoC0");
        assert!(!vectors.is_empty());
        for vector in vectors {
            let layout = crate::command::layout_of(jumar_acl::Format::from_name(&vector.format).unwrap());
            let ours = index_map(layout, &vector.logical_shape, vector.c0);
            assert_eq!(ours, (vector.physical_shape, vector.map), "{layout:?} {:?}", vector.logical_shape);
        }
    }
}
