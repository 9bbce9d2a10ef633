//! Storage formats, and what their padding holds.

use std::fmt;

use smallvec::smallvec;

use super::DType;
use crate::shape::Shape;

/// The edge of a block along its outer axis, whatever the dtype.
const BLOCK_ROWS: i64 = 16;

/// The order of a tensor's bytes. All but `Plain` are *blocked*: they cut one or two axes into blocks and pad the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub enum Format {
    /// Dense and row-major: the vendor's ND, NCHW and NCDHW.
    #[default]
    Plain,
    /// 2-D feature maps, and the per-channel vectors that go with them.
    Nc1hwc0,
    /// 3-D feature maps, and the per-channel vectors that go with them.
    Ndc1hwc0,
    /// Ungrouped 2-D filters.
    FractalZ,
    /// Ungrouped 3-D filters.
    FractalZ3d,
    /// Matrices, and batches of them.
    FractalNz,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Plain, Self::Nc1hwc0, Self::Ndc1hwc0, Self::FractalZ, Self::FractalZ3d, Self::FractalNz];

    /// The vendor's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "ND",
            Self::Nc1hwc0 => "NC1HWC0",
            Self::Ndc1hwc0 => "NDC1HWC0",
            Self::FractalZ => "FRACTAL_Z",
            Self::FractalZ3d => "FRACTAL_Z_3D",
            Self::FractalNz => "FRACTAL_NZ",
        }
    }

    /// The format with this vendor's name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        let is_plain = ["NCHW", "NCDHW"].iter().any(|plain| plain.eq_ignore_ascii_case(name));
        Self::ALL.iter().copied().find(|format| is_plain || format.name().eq_ignore_ascii_case(name))
    }

    /// The vendor's name for the logical axes of a tensor of `rank` in this format: `NCHW`, `NCDHW` or `ND`.
    #[doc(hidden)]
    pub fn origin_name(self, rank: usize) -> &'static str {
        match (self, rank) {
            (Self::Nc1hwc0 | Self::FractalZ, _) | (Self::Plain, 4) => "NCHW",
            (Self::Ndc1hwc0 | Self::FractalZ3d, _) | (Self::Plain, 5) => "NCDHW",
            _ => "ND",
        }
    }

    /// Whether a tensor of `rank` can be stored so. A vector in a feature-map format lies along the channels.
    pub fn takes_rank(self, rank: usize) -> bool {
        match self {
            Self::Plain => true,
            Self::Nc1hwc0 => rank == 4 || rank == 1,
            Self::Ndc1hwc0 => rank == 5 || rank == 1,
            Self::FractalZ => rank == 4,
            Self::FractalZ3d => rank == 5,
            Self::FractalNz => rank >= 2,
        }
    }

    /// The edge of a block along its inner axis, the vendor's C0.
    #[doc(hidden)]
    pub fn lanes(dtype: DType) -> i64 {
        if dtype == DType::U8 { 32 } else { 16 }
    }

    /// The logical axes that are cut into blocks, each with the edge of a block, outer one first.
    #[doc(hidden)]
    pub fn blocked_axes(self, rank: usize, dtype: DType) -> impl Iterator<Item = (usize, i64)> {
        let (outer, inner) = match self {
            Self::Plain => (None, None),
            Self::Nc1hwc0 | Self::Ndc1hwc0 => (None, Some(usize::from(rank > 1))),
            Self::FractalZ | Self::FractalZ3d => (Some(0), Some(1)),
            Self::FractalNz => (Some(rank - 2), Some(rank - 1)),
        };
        outer.map(|axis| (axis, BLOCK_ROWS)).into_iter().chain(inner.map(|axis| (axis, Self::lanes(dtype))))
    }

    pub(super) fn storage_shape(self, shape: &[i64], dtype: DType) -> Shape {
        let lanes = Self::lanes(dtype);
        let blocks = |size: i64, edge: i64| (size + edge - 1) / edge;
        match (self, shape) {
            (Self::Nc1hwc0, &[c]) => smallvec![1, blocks(c, lanes), 1, 1, lanes],
            (Self::Nc1hwc0, &[n, c, h, w]) => smallvec![n, blocks(c, lanes), h, w, lanes],
            (Self::Ndc1hwc0, &[c]) => smallvec![1, 1, blocks(c, lanes), 1, 1, lanes],
            (Self::Ndc1hwc0, &[n, c, d, h, w]) => smallvec![n, d, blocks(c, lanes), h, w, lanes],
            (Self::FractalZ | Self::FractalZ3d, [o, i, kernel @ ..]) => {
                smallvec![blocks(*i, lanes) * kernel.iter().product::<i64>(), blocks(*o, BLOCK_ROWS), BLOCK_ROWS, lanes]
            }
            (Self::FractalNz, [batch @ .., m, n]) => {
                batch.iter().copied().chain([blocks(*n, lanes), blocks(*m, BLOCK_ROWS), BLOCK_ROWS, lanes]).collect()
            }
            _ => shape.into(),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What the padding lanes of a blocked value hold, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub enum Padding {
    /// Zeros, or there are no such lanes. Anything that sums over a padded axis needs this.
    #[default]
    Zero,
    /// Finite junk, which a multiplication by zero clears.
    Finite,
    /// Anything, Inf and NaN included.
    Junk,
}

impl Padding {
    pub(crate) const ALL: [Self; 3] = [Self::Zero, Self::Finite, Self::Junk];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Zero => "zero",
            Self::Finite => "finite",
            Self::Junk => "junk",
        }
    }
}
