//! Work on memory: operators, copies and fills.

use std::sync::Arc;

use super::{PINNED, State, Submission, lock};
use crate::fault::{Result, contain};
use crate::generated;
use crate::plan::Plan;
use crate::trace::{Record, Work};

#[derive(Clone)]
pub(crate) enum Task {
    /// With one address for each port.
    Launch(Arc<Plan>, Vec<usize>),
    Aclnn(Arc<Submission>),
    Generated(Arc<generated::Launch>),
    Copy {
        target: usize,
        source: usize,
        count: usize,
    },
    Upload {
        target: usize,
        pinned: usize,
        count: usize,
    },
    Download {
        pinned: usize,
        source: usize,
        count: usize,
    },
    Fill {
        target: usize,
        value: u8,
        count: usize,
    },
}

impl Task {
    /// The op type or the aclnn function, unless it is a plain copy or fill.
    pub(super) fn operator(&self) -> Option<&'static str> {
        match self {
            Self::Launch(plan, _) => Some(plan.op.name),
            Self::Aclnn(call) => Some(call.recipe.function),
            Self::Generated(_) => Some("a generated kernel"),
            _ => None,
        }
    }

    /// Where its operands start.
    pub(super) fn addresses(&self) -> Vec<usize> {
        match *self {
            Self::Launch(_, ref addresses) => addresses.clone(),
            Self::Aclnn(ref call) => [&call.addresses[..], &[call.workspace]].concat(),
            Self::Generated(ref launch) => launch.addresses.clone(),
            Self::Copy { target, source, .. } => vec![target, source],
            Self::Upload { target: address, .. }
            | Self::Download { source: address, .. }
            | Self::Fill { target: address, .. } => vec![address],
        }
    }
}

impl State {
    /// Runs a task on this device's memory. Its fault may surface much later, so it names the command.
    pub(super) fn run_alone(&mut self, task: &Task) -> Result {
        contain(|| self.execute(task)).map_err(|fault| match task {
            Task::Launch(plan, _) => fault.within(&plan.command),
            Task::Aclnn(call) => fault.within(&call.recipe.call),
            Task::Generated(launch) => fault.within(launch),
            _ => fault,
        })
    }

    /// Checks, counts and traces a task, and returns its modelled time.
    pub(super) fn account(&mut self, task: &Task) -> Result<f64> {
        self.check_reach(task)?;
        let work = match *task {
            Task::Launch(ref plan, _) => return self.account_launch(plan),
            Task::Aclnn(ref call) => return self.account_call(call),
            Task::Generated(ref launch) => return launch.account(self),
            Task::Upload { target: address, count, .. } | Task::Download { source: address, count, .. } => {
                self.memory.check(address, count)?;
                return self.count_host_copy(count).map(|()| 0.0);
            }
            Task::Copy { target, source, count } => {
                self.memory.check(target, count).and(self.memory.check(source, count))?;
                self.counters.device_copies += 1;
                self.record(|| Record::DeviceCopy(count as u64))?;
                Work::copy(count as u64)
            }
            Task::Fill { target, count, .. } => {
                self.memory.check(target, count)?;
                self.record(|| Record::Fill(count as u64))?;
                Work::fill(count as u64)
            }
        };
        Ok(self.chip.seconds(&work))
    }

    fn execute(&mut self, task: &Task) -> Result {
        match *task {
            Task::Launch(ref plan, ref addresses) => self.compute(plan, addresses),
            Task::Aclnn(ref call) => self.run_call(call),
            Task::Generated(ref launch) => launch.run(self),
            Task::Copy { target, source, count } => {
                let bytes = self.memory.bytes(source, count)?.to_vec();
                self.memory.write(target, &bytes)
            }
            Task::Upload { target, pinned, count } => self.memory.write(target, lock(&PINNED).bytes(pinned, count)?),
            Task::Download { pinned, source, count } => self.memory.read(source, lock(&PINNED).bytes(pinned, count)?),
            Task::Fill { target, value, count } => {
                self.memory.bytes_mut(target, count, 0).map(|bytes| bytes.fill(value))
            }
        }
    }
}
