//! How each blocked format stores a tensor. Storage shapes, padding, rearrangements and the packing of host tensors
//! all follow from these descriptions.

use smallvec::SmallVec;

use self::Part::{Blocks, Inside, Whole};
use super::{DType, Format, TensorType};
use crate::shape::Shape;

/// The edge of a block along its outer axis, whatever the dtype.
const BLOCK_ROWS: i64 = 16;

/// What a format is for, which decides the ranks that it takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    /// Also the vectors that go with them, which lie along the channels.
    FeatureMaps,
    Filters,
    /// With any number of batch axes in front, which are stored first.
    Matrices,
}

/// What an axis of the storage counts of a logical axis.
#[derive(Clone, Copy)]
enum Part {
    Whole(usize),
    Blocks(usize),
    /// The places in one block.
    Inside(usize),
}

pub(super) struct Blocking {
    pub name: &'static str,
    /// The vendor's name for the logical axes.
    pub origin: &'static str,
    pub contents: Contents,
    /// The number of logical axes that the other fields count.
    pub rank: usize,
    /// The axis that is cut into blocks of [`BLOCK_ROWS`].
    row_axis: Option<usize>,
    /// The axis that is cut into blocks of [`Format::lanes`].
    lane_axis: usize,
    /// The axes of the storage, each as the parts that it merges.
    storage: &'static [&'static [Part]],
}

const NC1HWC0: Blocking = Blocking {
    name: "NC1HWC0",
    origin: "NCHW",
    contents: Contents::FeatureMaps,
    rank: 4,
    row_axis: None,
    lane_axis: 1,
    storage: &[&[Whole(0)], &[Blocks(1)], &[Whole(2)], &[Whole(3)], &[Inside(1)]],
};

const NDC1HWC0: Blocking = Blocking {
    name: "NDC1HWC0",
    origin: "NCDHW",
    rank: 5,
    storage: &[&[Whole(0)], &[Whole(2)], &[Blocks(1)], &[Whole(3)], &[Whole(4)], &[Inside(1)]],
    ..NC1HWC0
};

const FRACTAL_Z: Blocking = Blocking {
    name: "FRACTAL_Z",
    origin: "NCHW",
    contents: Contents::Filters,
    rank: 4,
    row_axis: Some(0),
    lane_axis: 1,
    storage: &[&[Blocks(1), Whole(2), Whole(3)], &[Blocks(0)], &[Inside(0)], &[Inside(1)]],
};

const FRACTAL_Z_3D: Blocking = Blocking {
    name: "FRACTAL_Z_3D",
    origin: "NCDHW",
    rank: 5,
    storage: &[&[Whole(2), Blocks(1), Whole(3), Whole(4)], &[Blocks(0)], &[Inside(0)], &[Inside(1)]],
    ..FRACTAL_Z
};

const FRACTAL_NZ: Blocking = Blocking {
    name: "FRACTAL_NZ",
    origin: "ND",
    contents: Contents::Matrices,
    rank: 2,
    row_axis: Some(0),
    lane_axis: 1,
    storage: &[&[Blocks(1)], &[Blocks(0)], &[Inside(0)], &[Inside(1)]],
};

/// One loop over a tensor's storage. An element stands at `index / step % size` in it, where `index` is its place along
/// the logical `axis`.
#[derive(Debug, Clone, Copy)]
pub struct StorageLoop {
    /// The logical axis that it runs along.
    pub axis: usize,
    /// How many turns it takes, those over padding included.
    pub size: i64,
    /// How far each turn goes along the axis.
    pub step: i64,
}

impl Format {
    /// `None` for the plain format.
    pub(super) fn blocking(self) -> Option<&'static Blocking> {
        match self {
            Self::Plain => None,
            Self::Nc1hwc0 => Some(&NC1HWC0),
            Self::Ndc1hwc0 => Some(&NDC1HWC0),
            Self::FractalZ => Some(&FRACTAL_Z),
            Self::FractalZ3d => Some(&FRACTAL_Z_3D),
            Self::FractalNz => Some(&FRACTAL_NZ),
        }
    }

    /// The logical axes that are cut into blocks, each with the edge of a block, outer one first.
    #[doc(hidden)]
    pub fn blocked_axes(self, rank: usize, dtype: DType) -> impl Iterator<Item = (usize, i64)> {
        let blocking = self.blocking().filter(|blocking| blocking.takes_rank(rank));
        let rows = blocking.and_then(|blocking| Some((blocking.logical_axis(blocking.row_axis?, rank)?, BLOCK_ROWS)));
        let lanes = blocking.and_then(|blocking| blocking.logical_axis(blocking.lane_axis, rank));
        rows.into_iter().chain(lanes.map(|axis| (axis, Self::lanes(dtype))))
    }
}

impl Blocking {
    pub fn takes_rank(&self, rank: usize) -> bool {
        match self.contents {
            Contents::FeatureMaps => rank == self.rank || rank == 1,
            Contents::Filters => rank == self.rank,
            Contents::Matrices => rank >= self.rank,
        }
    }

    /// Which axis of a tensor of `rank` the format's own axis is. A vector lacks all but one.
    fn logical_axis(&self, own: usize, rank: usize) -> Option<usize> {
        match rank.checked_sub(self.rank) {
            Some(batch_axes) => Some(batch_axes + own),
            None => (own == self.lane_axis).then_some(0),
        }
    }

    fn batch<'t>(&self, ty: &'t TensorType) -> &'t [i64] {
        &ty.shape[..ty.rank().saturating_sub(self.rank)]
    }

    fn loop_over(&self, part: Part, ty: &TensorType) -> Option<StorageLoop> {
        let (Whole(own) | Blocks(own) | Inside(own)) = part;
        let axis = self.logical_axis(own, ty.rank())?;
        let edge = if own == self.lane_axis { Format::lanes(ty.dtype) } else { BLOCK_ROWS };
        let (size, step) = match part {
            Whole(_) => (ty.shape[axis], 1),
            Blocks(_) => ((ty.shape[axis] + edge - 1) / edge, edge),
            Inside(_) => (edge, 1),
        };
        Some(StorageLoop { axis, size, step })
    }
}

impl TensorType {
    /// The shape of the dense array that holds the tensor.
    pub fn storage_shape(&self) -> Shape {
        let Some(blocking) = self.blocking() else { return Shape::from_slice(&self.shape) };
        let merged = |parts: &&[Part]| {
            parts.iter().filter_map(|&part| blocking.loop_over(part, self)).map(|each| each.size).product()
        };
        blocking.batch(self).iter().copied().chain(blocking.storage.iter().map(merged)).collect()
    }

    /// The loops that visit its storage in order, outermost first.
    #[doc(hidden)]
    pub fn storage_loops(&self) -> SmallVec<[StorageLoop; 8]> {
        let whole_axes = self.blocking().map_or(&self.shape[..], |blocking| blocking.batch(self));
        let mut loops: SmallVec<_> =
            whole_axes.iter().enumerate().map(|(axis, &size)| StorageLoop { axis, size, step: 1 }).collect();
        if let Some(blocking) = self.blocking() {
            loops.extend(blocking.storage.iter().copied().flatten().filter_map(|&part| blocking.loop_over(part, self)));
        }
        loops
    }

    /// Its shape with just the axes that `format` names: a vector becomes a feature map, and a batch gets one axis.
    #[doc(hidden)]
    pub fn shape_as_named_by(&self, format: Format) -> Shape {
        let Some(blocking) = format.blocking().filter(|blocking| blocking.takes_rank(self.rank())) else {
            return Shape::from_slice(&self.shape);
        };
        let batch = Some(blocking.batch(self)).filter(|batch| !batch.is_empty()).map(crate::shape::numel);
        let size = |own| blocking.logical_axis(own, self.rank()).map_or(1, |axis| self.shape[axis]);
        batch.into_iter().chain((0..blocking.rank).map(size)).collect()
    }

    /// The number of elements in its storage, padding included.
    pub(super) fn stored_numel(&self) -> i64 {
        if self.format == Format::Plain {
            return self.numel();
        }
        let mut padded = Shape::from_slice(&self.shape);
        for (axis, edge) in self.format.blocked_axes(self.rank(), self.dtype) {
            // Edges are powers of two. Passes ask every value for its size, and a division would show.
            padded[axis] = (padded[axis] + edge - 1) & -edge;
        }
        crate::shape::numel(&padded)
    }

    fn blocking(&self) -> Option<&'static Blocking> {
        self.format.blocking().filter(|blocking| blocking.takes_rank(self.rank()))
    }
}
