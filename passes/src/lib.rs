//! The passes that turn a Jumar graph into a program for one Ascend chip. `docs/passes.md` describes each.

mod common_subexpressions;
mod cut_stages;
mod dead_code;
mod error;
mod formats;
mod hoist_constants;
mod infer_shapes;
mod lower;
mod memory;
mod merge_moves;
mod min_cut;
mod permute_weights;
mod pipeline;
mod program;
mod rearrangement;

pub use error::{Error, Result};
pub use pipeline::{Pass, Pipeline};
pub use program::{Command, Operand, Place, Program, Region, StagePlan};

use pipeline::WhenOff;

fn standard_passes() -> Vec<Pass> {
    let dead_code = Pass::new("dead-code", dead_code::run);
    let cse = Pass::new("cse", common_subexpressions::run);
    vec![
        Pass::new("infer-shapes", infer_shapes::run),
        dead_code.clone(),
        cse.clone(),
        Pass::new("lower", lower::run).when_off(WhenOff::Refuse),
        cse,
        dead_code,
        Pass::new("propagate-formats", formats::run).when_off(WhenOff::Run(formats::run_naively)),
        Pass::new("permute-weights", permute_weights::run),
        Pass::new("merge-moves", merge_moves::run),
        Pass::new("hoist-constants", hoist_constants::run),
        Pass::new("cut-stages", cut_stages::run),
        Pass::new("plan-memory", memory::schedule::run),
    ]
}
