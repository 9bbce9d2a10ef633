//! The passes that turn a Jumar graph into a program for one Ascend chip. `docs/passes.md` describes each.

mod dead_code;
mod error;
mod pipeline;
mod program;

pub use error::{Error, Result};
pub use pipeline::{Pass, Pipeline};
pub use program::{Command, Operand, Place, Program, Region, StagePlan};

fn standard_passes() -> Vec<Pass> {
    vec![Pass::new("dead-code", dead_code::run)]
}

impl Program {
    /// Lays out a graph that every required pass has run on.
    pub fn new(graph: jumar_ir::Graph, chip: jumar_ir::Chip) -> Result<Self> {
        Ok(Self { chip, graph, constants: Vec::new(), constant_bytes: 0, saved_bytes: 0, stages: Default::default() })
    }
}
