//! The passes that turn a Jumar graph into a program for one Ascend chip. `docs/passes.md` describes each.

mod autodiff;
mod common_subexpressions;
mod cost;
mod cut_stages;
mod dead_code;
mod error;
mod fold_transposes;
mod formats;
mod fuse;
mod fuse_epilogues;
mod fuse_norms;
mod hoist_constants;
mod infer_shapes;
mod infinite_masks;
mod lower;
mod masked_poles;
mod memory;
mod merge_moves;
mod min_cut;
mod peephole;
mod permute_weights;
mod pipeline;
mod program;
mod readers;
mod rearrangement;
mod restage;
mod retired;
mod save_less;
mod simplify;
mod sink_reshapes;
mod value_map;

pub use autodiff::differentiate;
#[doc(hidden)]
pub use cost::{Cost, HiddenConversion};
pub use error::{Error, Result};
pub use pipeline::{Pass, Pipeline};
pub use program::{Command, Operand, Place, Program, Region, StagePlan};

use pipeline::WhenOff;

fn standard_passes() -> Vec<Pass> {
    let dead_code = Pass::new("dead-code", dead_code::run);
    let cse = Pass::new("cse", common_subexpressions::run);
    let simplify = Pass::new("simplify", simplify::run);
    let fold_transposes = Pass::new("fold-transposes", fold_transposes::run);
    vec![
        Pass::new("infer-shapes", infer_shapes::run),
        dead_code.clone(),
        cse.clone(),
        simplify.clone(),
        fold_transposes.clone(),
        cse.clone(),
        Pass::new("fuse-patterns", fuse::run),
        cse.clone(),
        Pass::new("fuse-norms", fuse_norms::run),
        simplify,
        fold_transposes,
        Pass::new("sink-reshapes", sink_reshapes::run),
        cse.clone(),
        Pass::new("fuse-epilogues", fuse_epilogues::run),
        Pass::new("save-less", save_less::run),
        dead_code.clone(),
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
