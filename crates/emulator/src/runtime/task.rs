//! Work that needs only its own device, and so runs to its end at once.

use std::sync::Arc;

use super::{PINNED, State, Submission, lock};
use crate::fault::{Result, contain};
use crate::plan::Plan;
use crate::trace::{Record, Work};

#[derive(Clone)]
pub(crate) enum Task {
    /// With one address for each port.
    Launch(Arc<Plan>, Vec<usize>),
    Aclnn(Arc<Submission>),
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
    pub(super) fn is_operator(&self) -> bool {
        !matches!(self, Self::Copy { .. } | Self::Upload { .. } | Self::Download { .. } | Self::Fill { .. })
    }
}

impl State {
    /// Counts a task and runs it now, ahead of everything queued.
    pub fn perform(&mut self, task: &Task) -> Result {
        self.account(task)?;
        self.execute(task)
    }

    /// Runs a task that was queued. Its fault surfaces later, so it names the command.
    pub(super) fn run_queued(&mut self, task: &Task) -> Result {
        contain(|| self.execute(task)).map_err(|fault| match task {
            Task::Launch(plan, _) => fault.within(&plan.command),
            Task::Aclnn(call) => fault.within(&call.recipe.call),
            _ => fault,
        })
    }

    /// Checks, counts and traces a task, and returns its modelled time.
    pub(super) fn account(&mut self, task: &Task) -> Result<f64> {
        let work = match *task {
            Task::Launch(ref plan, _) => return self.account_launch(plan),
            Task::Aclnn(ref call) => return self.account_call(call),
            Task::Upload { target: address, count, .. } | Task::Download { source: address, count, .. } => {
                self.memory.check(address, count)?;
                return self.count_host_copy(count).map(|()| 0.0);
            }
            Task::Copy { target, source, count } => {
                self.memory.check(target, count).and(self.memory.check(source, count))?;
                return self.count_device_copy(count);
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
