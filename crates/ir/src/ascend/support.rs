//! Which of an op's kernels can run a call, by the conditions in its definition.

use std::ops::Deref;

use super::command::Command;
use super::kernel::{Engine, Kernel, Tiling};
use crate::call::Call;
use crate::chip::{Capabilities, Chip};
use crate::graph::Graph;
use crate::types::{DType, TensorType};

/// Which of the kernels that take a call's dtypes can run it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Support {
    on_core: bool,
    tiling: Tiling,
}

impl Support {
    pub const UNLIMITED: Self = Self { on_core: true, tiling: Tiling::Any };

    /// `dtypes` are those that the call's inputs and results will have, which may be wider than they are now.
    pub fn of(graph: &Graph, call: &Call, types: &[TensorType], dtypes: &[Option<DType>], chip: &Chip) -> Self {
        let Some(facts) = call.op().vendor_facts() else { return Self::UNLIMITED };
        let candidate = Candidate { command: Command::new(graph, call, types), dtypes, chip: chip.capabilities() };
        // A call too malformed to judge is left for its shape rule to refuse.
        Self {
            on_core: facts.op.runs_on_core.and_then(|condition| condition(&candidate)).unwrap_or(true),
            tiling: facts.op.tiling.and_then(|tiling| tiling(&candidate)).unwrap_or(Tiling::Any),
        }
    }

    pub fn admits(self, kernel: &Kernel) -> bool {
        let fits = kernel.tiling == Tiling::Any || self.tiling == Tiling::Any || kernel.tiling == self.tiling;
        fits && (self.on_core || kernel.engine != Engine::AiCore)
    }
}

/// A command that a chip is asked to run in certain dtypes. It dereferences to the [`Command`].
pub(crate) struct Candidate<'c> {
    command: Command<'c>,
    dtypes: &'c [Option<DType>],
    pub chip: &'c Capabilities,
}

impl Candidate<'_> {
    /// The dtype of an input or a result, which are counted together.
    pub fn dtype_at(&self, slot: usize) -> Option<DType> {
        *self.dtypes.get(slot)?
    }
}

impl<'c> Deref for Candidate<'c> {
    type Target = Command<'c>;

    fn deref(&self) -> &Command<'c> {
        &self.command
    }
}
