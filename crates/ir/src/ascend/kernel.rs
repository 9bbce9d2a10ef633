//! The ways in which a chip runs a vendor op.

use crate::chip::Generation;
use crate::types::{DType, DTypeSet, Format};

/// The processor that runs a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The cube and vector units.
    AiCore,
    /// The general-purpose cores, which are far slower.
    AiCpu,
}

/// The shapes for which a selector of the vendor's offers a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tiling {
    Any,
    /// Those of [`is_tiled_layer_norm`](super::is_tiled_layer_norm).
    Tiled,
    Untiled,
}

/// Dtypes and formats that an op runs in. Each list has a slot for each input of the prototype, then for each output.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    /// The chips that have it.
    pub generation: Generation,
    /// Where it runs.
    pub engine: Engine,
    /// The formats, or none where the op's [`FormatRule`](super::FormatRule) decides.
    pub formats: Vec<Format>,
    pub(super) tiling: Tiling,
    pub(super) dtypes: Vec<DTypeSet>,
}

impl Kernel {
    /// Whether the first of its slots that takes floats takes this one. A slot that takes any dtype is not counted.
    pub fn computes_in(&self, float: DType) -> bool {
        let takes_floats = |set: &&DTypeSet| **set != DTypeSet::ANY && set.iter().any(DType::is_float);
        self.dtypes.iter().find(takes_floats).is_some_and(|set| set.contains(float))
    }

    /// Whether it takes these dtypes, where `None` is an input left out. The last slot also serves further results.
    pub(crate) fn takes(&self, dtypes: &[Option<DType>]) -> bool {
        let allowed = self.dtypes.iter().chain(self.dtypes.last().into_iter().cycle());
        dtypes.iter().zip(allowed).all(|(dtype, set)| dtype.is_none_or(|dtype| set.contains(dtype)))
    }
}
