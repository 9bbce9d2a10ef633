//! Where each element of a tensor lies in a blocked format.

use std::ops::Range;

use rayon::prelude::*;

use crate::catalog::Layout;
use crate::tensor::{DType, Tensor};

/// The edge of a block that does not depend on the dtype.
const EDGE: usize = 16;
/// Fewer elements are moved sooner than other threads wake.
const WORTH_THREADS: usize = 1 << 17;

/// What padding holds, from harmless to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Padding {
    Zero,
    Finite,
    NotFinite,
}

impl Padding {
    fn of(value: f32) -> Self {
        match value {
            0.0 => Self::Zero,
            _ if value.is_finite() => Self::Finite,
            _ => Self::NotFinite,
        }
    }

    fn example(self) -> f32 {
        match self {
            Self::Zero => 0.0,
            Self::Finite => 1.0,
            Self::NotFinite => f32::NAN,
        }
    }
}

/// One tensor's geometry in one blocked format.
///
/// Every format sees the origin shape as `[batch, row, channel, depth, pixel]`. It cuts the channels into blocks of
/// `c0` lanes, may pad the rows, and orders the blocks in its own way.
#[derive(Clone, Debug)]
pub(crate) struct Blocking {
    origin: Vec<usize>,
    sizes: [usize; 5],
    c0: usize,
    padded_rows: usize,
    /// How many blocks apart neighbours lie along each of the five axes.
    strides: [usize; 5],
    /// The axis of the channels, in the origin shape at the format's rank. Padded rows are the axis before.
    channel_axis: usize,
    pub storage_shape: Vec<usize>,
}

/// The lanes in a block of this dtype.
pub(crate) fn lanes(dtype: DType) -> usize {
    if matches!(dtype, DType::Int8 | DType::UInt8) { 32 } else { 16 }
}

impl Blocking {
    /// `None` for a plain layout, or if a tensor of this rank cannot take the format.
    pub fn new(layout: Layout, origin: &[usize], c0: usize) -> Option<Self> {
        let blocking = |sizes, padded_rows, strides, channel_axis, storage_shape| {
            Some(Self { origin: origin.to_vec(), sizes, c0, padded_rows, strides, channel_axis, storage_shape })
        };
        let lifted = match layout {
            Layout::Nc1hwc0 | Layout::FractalZ => lift(origin, 4)?,
            Layout::Ndc1hwc0 | Layout::FractalZ3d => lift(origin, 5)?,
            Layout::FractalNz => {
                let (batch, &[m, n]) = origin.split_last_chunk()?;
                let (rows, n1) = (m.next_multiple_of(EDGE), n.div_ceil(c0));
                let (sizes, storage) = ([batch.iter().product(), m, n, 1, 1], [batch, &[n1, rows / EDGE, EDGE, c0]]);
                return blocking(sizes, rows, [n1 * rows, 1, rows, 0, 0], origin.len() - 1, storage.concat());
            }
            _ => return None,
        };
        let (&[n, c], space) = lifted.split_first_chunk()?;
        let (depth, &[h, w]) = space.split_last_chunk()?;
        let (c1, d, pixels) = (c.div_ceil(c0), depth.iter().product::<usize>(), h * w);
        if matches!(layout, Layout::Nc1hwc0 | Layout::Ndc1hwc0) {
            let strides = [d * c1 * pixels, 0, pixels, c1 * pixels, 1];
            return blocking([n, 1, c, d, pixels], 1, strides, 1, [&[n], depth, &[c1, h, w, c0]].concat());
        }
        let rows = n.next_multiple_of(EDGE);
        let strides = [0, 1, pixels * rows, c1 * pixels * rows, rows];
        blocking([1, n, c, d, pixels], rows, strides, 1, vec![d * c1 * pixels, rows / EDGE, EDGE, c0])
    }

    pub fn has_padding(&self) -> bool {
        self.pads_rows() || self.pads_channels()
    }

    fn pads_rows(&self) -> bool {
        self.padded_rows != self.sizes[1]
    }

    fn pads_channels(&self) -> bool {
        !self.sizes[2].is_multiple_of(self.c0)
    }

    /// The tensor in its origin shape.
    pub fn unpack(&self, stored: &Tensor) -> Tensor {
        let tensor = match stored.dtype().is_float() {
            true => Tensor::from_floats(&self.origin, self.gather(&stored.floats())),
            false => Tensor::from_ints(&self.origin, self.gather(&stored.ints())),
        };
        tensor.with_dtype(stored.dtype())
    }

    /// The tensor in its storage shape.
    pub fn pack(&self, tensor: &Tensor, padding: Padding) -> Tensor {
        let stored = match tensor.dtype().is_float() {
            true => Tensor::from_floats(&self.storage_shape, self.scatter(&tensor.floats(), padding.example())),
            false => Tensor::from_ints(&self.storage_shape, self.scatter(&tensor.ints(), padding.example() as i64)),
        };
        stored.with_dtype(tensor.dtype())
    }

    /// A floating-point tensor in its storage shape, whose padded rows differ from its padded channels.
    pub fn pack_with_rows(&self, tensor: &Tensor, of_channels: Padding, of_rows: Padding) -> Tensor {
        let ([batches, rows, channels, ..], mut values) =
            (self.sizes, self.scatter(&tensor.floats(), of_channels.example()));
        for (batch, row) in (0..batches).flat_map(|batch| (rows..self.padded_rows).map(move |row| (batch, row))) {
            self.blocks(batch, row, 0..channels, |block, _| values[block].fill(of_rows.example()));
        }
        Tensor::from_floats(&self.storage_shape, values).with_dtype(tensor.dtype())
    }

    /// What the padding of each padded axis holds.
    pub fn padding(&self, stored: &Tensor) -> Vec<(usize, Padding)> {
        let ([batches, rows, channels, ..], values) = (self.sizes, stored.floats());
        let worst = |rows: Range<usize>, channels: Range<usize>| {
            let mut worst = Padding::Zero;
            for (batch, row) in (0..batches).flat_map(|batch| rows.clone().map(move |row| (batch, row))) {
                self.blocks(batch, row, channels.clone(), |block, _| {
                    worst = values[block].iter().map(|value| Padding::of(*value)).fold(worst, Padding::max);
                });
            }
            worst
        };
        let padded_channels = channels.next_multiple_of(self.c0);
        let of_rows = self.pads_rows().then(|| (self.channel_axis - 1, worst(rows..self.padded_rows, 0..channels)));
        let of_channels = self.pads_channels().then(|| (self.channel_axis, worst(0..rows, channels..padded_channels)));
        of_rows.into_iter().chain(of_channels).collect()
    }

    /// Visits the lanes of `channels` in each block of one row, with the first lane's place in the dense row.
    fn blocks(&self, batch: usize, row: usize, channels: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        let ([.., depths, pixels], strides, c0) = (self.sizes, self.strides, self.c0);
        for c1 in channels.start / c0..channels.end.div_ceil(c0) {
            let (first, end) = (channels.start.max(c1 * c0), channels.end.min((c1 + 1) * c0));
            for depth in 0..depths {
                let run = batch * strides[0] + row * strides[1] + c1 * strides[2] + depth * strides[3];
                for pixel in 0..pixels {
                    let start = (run + pixel * strides[4]) * c0 + first - c1 * c0;
                    visit(start..start + end - first, (first * depths + depth) * pixels + pixel);
                }
            }
        }
    }

    fn gather<T: Copy + Default + Send + Sync>(&self, stored: &[T]) -> Vec<T> {
        let [batches, rows, channels, depths, pixels] = self.sizes;
        let (space, row_size) = (depths * pixels, channels * depths * pixels);
        let mut dense = vec![T::default(); batches * rows * row_size];
        let fill_row = |(index, row): (usize, &mut [T])| {
            self.blocks(index / rows, index % rows, 0..channels, |block, at| {
                let row = &mut row[at..];
                if space == 1 {
                    return row[..block.len()].copy_from_slice(&stored[block]);
                }
                stored[block].iter().enumerate().for_each(|(lane, value)| row[lane * space] = *value);
            });
        };
        if dense.len() >= WORTH_THREADS {
            dense.par_chunks_mut(row_size).enumerate().for_each(fill_row);
        } else {
            dense.chunks_mut(row_size.max(1)).enumerate().for_each(fill_row);
        }
        dense
    }

    fn scatter<T: Copy>(&self, dense: &[T], padding: T) -> Vec<T> {
        let [_, rows, channels, depths, pixels] = self.sizes;
        let space = depths * pixels;
        let mut stored = vec![padding; self.storage_shape.iter().product()];
        for (index, row) in dense.chunks((channels * space).max(1)).enumerate() {
            self.blocks(index / rows, index % rows, 0..channels, |block, at| {
                let row = &row[at..];
                if space == 1 {
                    return stored[block.clone()].copy_from_slice(&row[..block.len()]);
                }
                stored[block].iter_mut().enumerate().for_each(|(lane, value)| *value = row[lane * space]);
            });
        }
        stored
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
        assert_eq!(blocking.unpack(&stored).ints(), counted.ints());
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
    fn each_padded_axis_reports_what_it_holds() {
        let blocking = Blocking::new(Layout::FractalNz, &[16, 3], 16).unwrap();
        for padding in [Padding::Zero, Padding::Finite, Padding::NotFinite] {
            let stored = blocking.pack(&Tensor::full(DType::Float16, &[16, 3], 2.0), padding);
            assert_eq!(blocking.padding(&stored), [(1, padding)]);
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
