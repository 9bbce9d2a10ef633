//! The commands that the host framework runs, which a launch must step around.

use std::ops::Range;

use jumar_ir::Dialect;
use jumar_passes::{Command, StagePlan};

use super::command::located;
use crate::{Error, Result};

/// The positions of a stage's foreign commands.
pub(super) struct ForeignCommands(Vec<usize>);

impl ForeignCommands {
    pub fn of(plan: &StagePlan) -> Self {
        Self((0..plan.commands.len()).filter(|&position| is_foreign(&plan.commands[position])).collect())
    }

    pub fn require_none_in(&self, range: &Range<usize>, commands: &[Command]) -> Result<()> {
        let next = self.0.get(self.0.partition_point(|&position| position < range.start));
        match next.filter(|position| range.contains(position)) {
            Some(&position) => {
                let command = located(&commands[position]);
                Err(Error::Misuse(format!("{command} calls PyTorch, so only `torch.compile` can run this graph")))
            }
            None => Ok(()),
        }
    }
}

pub(super) fn is_foreign(command: &Command) -> bool {
    command.op.dialect() == Dialect::Foreign
}
