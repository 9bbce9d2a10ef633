//! Running some of a stage's commands beside the caller's stream.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jumar_acl::{BoundStream, Event, Stream};
use jumar_passes::{Command, Program};

use super::Device;
use super::command::all_commands;
use crate::Result;

/// The stream beside one of the caller's, and the events between the two.
pub(super) struct SideStream {
    stream: Stream,
    fork: Event,
    join: Event,
    /// For each position in a stage whose command another waits for.
    done: BTreeMap<usize, Event>,
}

impl SideStream {
    pub fn new(program: &Program, device: &Device) -> Result<Self> {
        let event = || Event::new(device.context());
        let awaited: BTreeSet<_> = all_commands(program).filter_map(|command| command.waits_for).collect();
        let done = awaited.into_iter().map(|index| Ok((index, event()?))).collect::<Result<_>>()?;
        Ok(Self { stream: device.stream()?, fork: event()?, join: event()?, done })
    }

    /// Has `launch` queue a range of a stage's commands, each on its stream. They start after all that `main` holds,
    /// and what it gets later starts after them, even if this fails.
    pub fn run(
        &self,
        commands: &[Command],
        range: Range<usize>,
        main: &BoundStream<'_>,
        mut launch: impl FnMut(usize, &BoundStream<'_>) -> Result<()>,
    ) -> Result<()> {
        let side = self.stream.bind()?;
        self.fork.record(main).and_then(|()| self.fork.hold_back(&side))?;
        let launched = range.clone().try_for_each(|index| {
            let stream = if commands[index].is_on_side_stream { &side } else { main };
            // The commands before the range were joined when theirs ended.
            if let Some(awaited) = commands[index].waits_for.filter(|awaited| range.contains(awaited)) {
                self.done[&awaited].hold_back(stream)?;
            }
            launch(index, stream)?;
            Ok(self.done.get(&index).map_or(Ok(()), |done| done.record(stream))?)
        });
        let joined = self.join.record(&side).and_then(|()| self.join.hold_back(main));
        // Without the join, a wait for `main` would not keep the caller from freeing memory that is still in use.
        launched.and(joined.inspect_err(|_| _ = side.synchronize()).map_err(Into::into))
    }

    /// A kernel's fault surfaces only on its own stream.
    pub fn synchronize(&self) -> jumar_acl::Result<()> {
        self.stream.synchronize()
    }
}
