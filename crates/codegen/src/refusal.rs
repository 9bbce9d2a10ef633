//! Why some commands cannot be one kernel.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

/// Why some commands cannot be one kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The chip has no vector cores of its own.
    Chip,
    /// An op has no formula, or none for these arguments.
    Op,
    /// A tensor is empty, or holds integers.
    Type,
    /// No one nest of loops visits all the tensors.
    Shapes,
    /// Padding lanes would mix with real elements.
    Padding,
    /// The reductions run along axes that one kernel cannot combine.
    Reductions,
    /// A tile of some tensor has no contiguous rows.
    Layout,
    /// There are too many commands or tensors.
    Size,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chip => "the chip runs no generated kernels",
            Self::Op => "an op has no formula",
            Self::Type => "a tensor is empty, or holds integers",
            Self::Shapes => "no one nest of loops visits all the tensors",
            Self::Padding => "padding would mix with real elements",
            Self::Reductions => "the reductions run along axes that one kernel cannot combine",
            Self::Layout => "a tile of some tensor has no contiguous rows",
            Self::Size => "there are too many commands or tensors",
        })
    }
}

impl std::error::Error for Refusal {}
