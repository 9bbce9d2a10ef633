//! The passes that turn a Jumar graph into a program for one Ascend chip. `docs/passes.md` describes each.
//!
//! A graph goes through `optimize`, `lower`, `layout`, `stages`, `group` and `memory`, in that order, with `cleanup`
//! between them.
//!
//! Those six and `autodiff` never use one another. What they share lies below them, where each module uses only those
//! after it: `cleanup`, `cost`, `toolbox`, `program`, `error`. Above them all are `pipeline` and `frozen`.

// Tests name ops by string, as users do.
#![cfg_attr(test, allow(clippy::disallowed_methods, clippy::disallowed_macros))]

mod autodiff;
mod cleanup;
mod cost;
mod error;
mod frozen;
mod group;
mod layout;
mod lower;
mod memory;
mod optimize;
mod pipeline;
mod program;
mod stages;
#[cfg(test)]
mod tests;
mod toolbox;

pub use autodiff::differentiate;
#[doc(hidden)]
pub use cost::{Cost, HiddenConversion};
pub use error::{Error, Result};
#[doc(hidden)]
pub use memory::Planning;
pub use pipeline::{Pass, Pipeline};
pub use program::{Command, Operand, Place, Program, Region, StagePlan};
#[doc(hidden)]
pub use program::{Strides, Workspace};

use cleanup::{common_subexpressions, dead_code, infer_shapes};
use jumar_ir::Phase;
use layout::{formats, merge_moves, permute_weights};
use optimize::{fold_transposes, fuse, save_less, simplify, sink_reshapes};
use pipeline::{Promise, WhenOff};
use stages::{cut_stages, hoist_constants};

fn standard_passes() -> Vec<Pass> {
    let keeping = |pass: Pass| pass.promising(Promise::Keeps);
    let dead_code = keeping(Pass::new("dead-code", dead_code::run));
    let cse = keeping(Pass::new("cse", common_subexpressions::run));
    let simplify = Pass::new("simplify", simplify::run);
    let fuse_attention = Pass::new("fuse-attention", fuse::attention::run);
    let fold_transposes = Pass::new("fold-transposes", fold_transposes::run);
    vec![
        Pass::new("infer-shapes", infer_shapes::run),
        dead_code.clone(),
        fuse_attention.clone(),
        cse.clone(),
        simplify.clone(),
        fold_transposes.clone(),
        cse.clone(),
        Pass::new("fuse-patterns", fuse::patterns::run),
        cse.clone(),
        fuse_attention,
        cse.clone(),
        Pass::new("fuse-norms", fuse::norms::run),
        simplify,
        fold_transposes,
        Pass::new("sink-reshapes", sink_reshapes::run),
        cse.clone(),
        Pass::new("fuse-epilogues", fuse::epilogues::run),
        Pass::new("save-less", save_less::run),
        dead_code.clone(),
        Pass::new("lower", lower::run).when_off(WhenOff::Refuse).promising(Promise::Reaches(Phase::Lowered)),
        cse,
        dead_code,
        Pass::new("propagate-formats", formats::run)
            .when_off(WhenOff::Run(formats::run_naively))
            .promising(Promise::Reaches(Phase::Formatted)),
        keeping(Pass::new("permute-weights", permute_weights::run)),
        keeping(Pass::new("merge-moves", merge_moves::run)),
        keeping(Pass::new("hoist-constants", hoist_constants::run)),
        keeping(Pass::new("cut-stages", cut_stages::run)),
        keeping(Pass::new("recompute-activations", group::activations::run)),
        keeping(Pass::new("group-kernels", group::run)),
        keeping(Pass::new("batch-kernels", group::batch::run)),
        keeping(Pass::new("plan-memory", memory::schedule::run)),
    ]
}
