//! The checking mode: which node is wrong?

mod kernels;
mod not_finite;
mod optimizations;
mod walk;

use std::fmt;

use jumar_ir::{Graph, Origin, Target};
use jumar_passes::Pipeline;
use serde::Serialize;

pub(crate) use kernels::compare_with_emulator;

use crate::executor::{all_commands, with_seed};
use crate::testing::Tolerance;
use crate::{Device, Result, Tensors};

/// Runs a graph command by command, and names the first node that goes wrong, if any does.
///
/// Each command's results on `device` are compared with the emulator's for the same operands. Then a NaN among the
/// outputs is traced to where it arose. Last, the outputs are compared within `tolerance` with those of the
/// unoptimised graph. `progress` is told how many commands are checked and how many there are.
///
/// Every intermediate value is copied to the host, so this is far slower than a run.
pub fn check(
    graph: &Graph,
    target: &Target,
    pipeline: &Pipeline,
    device: &Device,
    inputs: &Tensors,
    tolerance: Tolerance,
    mut progress: impl FnMut(usize, usize),
) -> Result<Option<Finding>> {
    let program = pipeline.compile(graph, target)?;
    let inputs = with_seed(graph, inputs, None);
    let total = all_commands(&program).count();
    let (mut done, mut not_finite) = (0, not_finite::Tracker::new(&program.graph, &inputs));
    let mut first = None;
    compare_with_emulator(&program, device, &inputs, |command, results, finding| {
        not_finite.record(command, results);
        done += 1;
        progress(done, total);
        first = finding;
        first.is_none()
    })?;
    match first.or_else(|| not_finite.finding(&program)) {
        None => optimizations::compare_with_unoptimized(graph, target, pipeline, &inputs, tolerance),
        found => Ok(found),
    }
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
        Self { fault, node: origin.name().to_owned(), source: origin.source().map(str::to_owned), op, detail }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{} = {}", self.node, self.op)?;
        self.source.iter().try_for_each(|source| write!(f, " at {source}"))?;
        write!(f, ": {}", self.detail)
    }
}
