//! Storage formats, and what their padding holds.

use std::fmt;

use super::DType;
use super::blocking::Contents;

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
        self.blocking().map_or("ND", |blocking| blocking.name)
    }

    /// The format with this vendor's name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        let is_plain = ["NCHW", "NCDHW"].iter().any(|plain| plain.eq_ignore_ascii_case(name));
        Self::ALL.iter().copied().find(|format| is_plain || format.name().eq_ignore_ascii_case(name))
    }

    /// The vendor's name for the logical axes of a tensor of `rank` in this format: `NCHW`, `NCDHW` or `ND`.
    #[doc(hidden)]
    pub fn origin_name(self, rank: usize) -> &'static str {
        match (self.blocking(), rank) {
            (Some(blocking), _) => blocking.origin,
            (None, 4) => "NCHW",
            (None, 5) => "NCDHW",
            _ => "ND",
        }
    }

    /// Whether a tensor of `rank` can be stored so. A vector in a feature-map format lies along the channels.
    pub fn takes_rank(self, rank: usize) -> bool {
        self.blocking().is_none_or(|blocking| blocking.takes_rank(rank))
    }

    /// Whether it is for feature maps.
    #[doc(hidden)]
    pub fn holds_maps(self) -> bool {
        self.blocking().is_some_and(|blocking| blocking.contents == Contents::FeatureMaps)
    }

    /// Whether it is for a convolution's filters.
    #[doc(hidden)]
    pub fn holds_filters(self) -> bool {
        self.blocking().is_some_and(|blocking| blocking.contents == Contents::Filters)
    }

    /// The edge of a block along its inner axis, the vendor's C0.
    #[doc(hidden)]
    pub fn lanes(dtype: DType) -> i64 {
        if dtype == DType::U8 { 32 } else { 16 }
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
