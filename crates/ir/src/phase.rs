//! What a graph may contain at each point of the pipeline, beyond the invariants that always hold.

use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Graph, Node, Stage};
use crate::op::{Dialect, Family};
use crate::types::Format;

/// How far a graph has come. What holds in one phase holds in the later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// Any graph that verifies. It may mix the dialects, since a compiled graph can be compiled again.
    Source,
    /// No ATen op is left.
    Lowered,
    /// Each output has the format that it declares, and each conversion names the formats of its tensors.
    Formatted,
    /// A program can be laid out: the load stage, which runs before any call, has no input.
    Ready,
}

impl Phase {
    /// The phase after it.
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Source => Some(Self::Lowered),
            Self::Lowered => Some(Self::Formatted),
            Self::Formatted => Some(Self::Ready),
            Self::Ready => None,
        }
    }

    /// Why a graph of this phase may not contain `node`.
    fn objection(self, graph: &Graph, node: &Node) -> Option<&'static str> {
        match (node.op().dialect(), node.family()) {
            (Dialect::Aten, _) if self >= Self::Lowered => Some("has not been lowered"),
            (_, Family::Conversion) if self >= Self::Formatted && !names_its_formats(graph, node) => {
                Some("names other formats than its tensors have")
            }
            (_, Family::Input) if self >= Self::Ready && node.stage == Stage::Load => {
                Some("the load stage has no inputs")
            }
            _ => None,
        }
    }
}

fn names_its_formats(graph: &Graph, conversion: &Node) -> bool {
    let from = conversion.operands().next().map_or(Format::Plain, |operand| graph.ty(operand).format);
    let named = |name| conversion.optional(name, Call::str).and_then(Format::from_name);
    named("src_format") == Some(from) && named("dst_format") == Some(conversion.types[0].format)
}

impl Graph {
    /// Names the first node or output that a graph of `phase` may not contain.
    #[doc(hidden)]
    pub fn check_phase(&self, phase: Phase) -> Result<()> {
        for (_, node) in self.nodes() {
            if let Some(objection) = phase.objection(self, node) {
                return Err(node.blame(Error::Invalid(objection.into())));
            }
        }
        match self.outputs().iter().find(|output| self.ty(output.value).format != output.format) {
            Some(output) if phase >= Phase::Formatted => {
                Err(Error::Invalid(format!("output `{}` has not been converted to {}", output.name, output.format)))
            }
            _ => Ok(()),
        }
    }

    /// The latest phase whose conditions it meets.
    #[doc(hidden)]
    pub fn phase(&self) -> Phase {
        let phases = std::iter::successors(Some(Phase::Lowered), |phase| phase.next());
        phases.take_while(|&phase| self.check_phase(phase).is_ok()).last().unwrap_or(Phase::Source)
    }
}
