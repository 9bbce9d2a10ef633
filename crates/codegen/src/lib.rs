//! Writes fused vector kernels, as MLIR for the vendor's `bishengir-compile`. `docs/kernels.md` describes them.
//!
//! `trace` follows a group's commands through their `formulas`. `nest` finds the loops that visit all their tensors,
//! `tiling` and `schedule` share those out among the cores, `price` says what that costs, and `mlir` writes it down.
//!
//! This crate serves Jumar's others, and may change in any release.

mod axes;
mod expr;
mod formulas;
mod mlir;
mod nest;
mod price;
mod refusal;
mod schedule;
mod site;
mod term;
mod tiling;
mod trace;

use jumar_ir::handles::core;
use jumar_ir::{Body, Chip, Family, Graph, Node};
pub use mlir::{Argument, Kernel};
pub use nest::Buffer;
pub use price::Work;
pub use refusal::Refusal;
pub use trace::Region;

use crate::nest::Nest;
use crate::schedule::Schedule;
use crate::trace::Trace;

/// The assumed fixed cost of a kernel.
pub const LAUNCH_SECONDS: f64 = 2e-6;

/// Whether a command may be part of a group, for some arguments.
pub fn has_formula(node: &Node) -> bool {
    formulas::of(node.op()).is_some()
}

/// Whether a node only gives another shape or order to a tensor, in a way that a kernel can follow at no cost.
pub fn is_alias(graph: &Graph, node: &Node) -> bool {
    let is_whole = || {
        let (from, to) = (graph.ty(node.operand()), &node.types[0]);
        (from.dtype, from.bytes()) == (to.dtype, to.bytes())
    };
    node.is(core::Strided) || (node.is(core::Reinterpret) && is_whole())
}

/// The cheapest way found to run some commands as generated kernels.
#[derive(Debug, Clone)]
pub struct Plan {
    schedules: Vec<Schedule>,
    numbers: Vec<f32>,
    work: Work,
    chip: Chip,
}

impl Plan {
    /// Plans some commands where they stand.
    pub fn new(region: Region<'_>, chip: &Chip) -> Result<Self, Refusal> {
        if chip.vector_cores() == 0 {
            return Err(Refusal::Chip);
        }
        let (mut trace, exprs) = Trace::of(region)?;
        let candidates = schedule::candidates(&Nest::new(&mut trace, exprs)?, chip);
        let refusal = candidates.iter().find_map(|candidate| candidate.as_ref().err().copied());
        let priced = candidates.into_iter().flatten().map(|schedules| (Work::of(&schedules, chip), schedules));
        let (work, schedules) = priced
            .min_by(|left, right| left.0.total_seconds().total_cmp(&right.0.total_seconds()))
            .ok_or(refusal.unwrap_or(Refusal::Reductions))?;
        Ok(Self { schedules, numbers: trace.arguments, work, chip: *chip })
    }

    /// Plans a group.
    pub fn of_body(body: &Body, chip: &Chip) -> Result<Self, Refusal> {
        let graph = body.graph();
        let nodes = Vec::from_iter(graph.nodes().filter(|(_, node)| node.family() != Family::Input).map(|(id, _)| id));
        let results = Vec::from_iter(graph.outputs().iter().map(|output| output.value));
        Self::new(Region { graph, nodes: &nodes, operands: graph.inputs(), results: &results }, chip)
    }

    /// Its modelled work.
    pub fn work(&self) -> Work {
        self.work
    }

    /// Whether it reads the operand at this position.
    pub fn reads(&self, operand: usize) -> bool {
        self.schedules.iter().any(|schedule| schedule.reads(operand))
    }

    /// Whether it has a reduction.
    pub fn reduces(&self) -> bool {
        !self.schedules[0].nest.reductions.is_empty()
    }

    /// Whether it compares floats with one another, so that their last digits may decide.
    pub fn compares_tensors(&self) -> bool {
        self.schedules.iter().any(Schedule::compares_tensors)
    }

    /// Whether a result may take the memory of an operand of its type.
    pub fn may_overwrite(&self, operand: usize, result: usize) -> bool {
        let writes = |it: &&Schedule| it.results().any(|(access, _)| access.buffer == Buffer::Result(result));
        let mut from_the_store = self.schedules.iter().skip_while(|schedule| !writes(schedule));
        from_the_store.next().is_some_and(|it| it.may_overwrite(operand, result))
            && !from_the_store.any(|it| it.reads(operand))
    }

    /// The memory that its kernels need for partial results.
    pub fn workspace_bytes(&self) -> u64 {
        let first = &self.schedules[0];
        let end = |access: &nest::Access| match access.buffer {
            Buffer::Workspace(start) => start + 4 * (first.shares * first.nest.volume(access.loops())) as u64,
            _ => 0,
        };
        first.nest.accesses().map(end).max().unwrap_or(0)
    }

    /// Writes its kernels, in the order of their launches.
    pub fn kernels(&self) -> Vec<Kernel> {
        let names = ["fused", "combine"].into_iter().zip(&self.schedules);
        names.map(|(name, schedule)| mlir::write(name, schedule, &self.numbers, &self.chip)).collect()
    }
}
