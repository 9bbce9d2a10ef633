//! The checking mode: which node is wrong?

mod kernels;
mod not_finite;
mod optimizations;
mod walk;

use std::cell::RefCell;
use std::fmt;

use jumar_ir::{Graph, Origin, Target};
use jumar_passes::{Pipeline, Program};
use serde::Serialize;

pub(crate) use kernels::compare_with_emulator;

use crate::executor::{all_commands, fused_into, fused_remark, with_seed};
use crate::testing::Tolerance;
use crate::{Device, Result, Tensors, host_memory};

/// Runs a graph command by command, and names the first node that goes wrong, if any does.
///
/// Each command's results on `device` are compared with the emulator's for the same operands. Then a NaN among the
/// outputs is traced to where it arose. Last, the outputs are compared within `tolerance` with those of the
/// unoptimised graph, allowing for what rounding the inputs does to each. `progress` is told what is being done, how
/// many parts of that are done, and how many there are.
///
/// Every intermediate value is copied to the host, so this is far slower than a run.
pub fn check(
    graph: &Graph,
    target: &Target,
    pipeline: &Pipeline,
    device: &Device,
    inputs: &Tensors,
    tolerance: Tolerance,
    progress: impl FnMut(&str, usize, usize),
) -> Result<Option<Finding>> {
    let program = pipeline.compile(graph, target)?;
    host_memory::require_for_run(&program, 1 + u64::from(device.is_emulated()))?;
    let inputs = with_seed(graph, inputs, None);
    let progress = RefCell::new(progress);
    let progress = |activity: &str, done, total| progress.borrow_mut()(activity, done, total);
    match walk_commands(&program, device, &inputs, &progress)? {
        None => optimizations::compare_with_unoptimized(graph, target, pipeline, &inputs, tolerance, progress),
        // A group's kernel writes none of the values inside it, so only its commands can say where a NaN starts.
        Some(finding) if finding.fault == Fault::Nan && has_groups(&program) => {
            let commands = pipeline.compile(graph, &without_groups(target))?;
            Ok(walk_commands(&commands, device, &inputs, &progress)?.or(Some(finding)))
        }
        found => Ok(found),
    }
}

/// The first command that differs from the emulator's, or else the one that starts a NaN.
fn walk_commands(
    program: &Program,
    device: &Device,
    inputs: &Tensors,
    progress: &dyn Fn(&str, usize, usize),
) -> Result<Option<Finding>> {
    let total = all_commands(program).count();
    let (mut done, mut not_finite) = (0, not_finite::Tracker::new(program.graph(), inputs));
    let mut first = None;
    let compiling = |done, total| progress("compiling kernels", done, total);
    compare_with_emulator(program, device, inputs, compiling, |command, results, finding| {
        not_finite.record(command, results);
        done += 1;
        progress("checking commands", done, total);
        first = finding;
        first.is_none()
    })?;
    Ok(first.or_else(|| not_finite.finding(program)))
}

fn has_groups(program: &Program) -> bool {
    program.graph().nodes().any(|(_, node)| node.body().is_some())
}

fn without_groups(target: &Target) -> Target {
    let mut target = *target;
    target.generate_kernels = false;
    target
}

/// The first node that goes wrong. `Display` gives the whole story.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of fault it is.
    pub fault: Fault,
    /// The node's name.
    pub node: String,
    /// Its place in the user's program.
    pub source: Option<String>,
    /// Its op: the vendor's, with its operands, unless the fault is in an optimisation.
    pub op: String,
    /// What was seen.
    pub detail: String,
    /// The other nodes that were fused into it, each with its place and the pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fused: Vec<String>,
}

/// The kinds of [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// The device's kernel and the emulator's disagree.
    Kernel,
    /// A NaN arises here, and reaches an output.
    Nan,
    /// The optimised graph and the unoptimised one disagree.
    Optimization,
}

impl Finding {
    fn new(fault: Fault, origin: &Origin, op: String, detail: String) -> Self {
        let (node, source) = (origin.name().to_owned(), origin.source().map(str::to_owned));
        Self { fault, node, source, op, detail, fused: fused_into(origin) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{} = {}", self.node, self.op)?;
        self.source.iter().try_for_each(|source| write!(f, " at {source}"))?;
        write!(f, ": {}{}", self.detail, fused_remark(&self.fused))
    }
}
