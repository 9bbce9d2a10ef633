//! A program's commands, prepared so that a step only launches.

use std::collections::HashMap;
use std::ops::Range;

use jumar_acl::{Address, BoundStream, Op};
use jumar_ir::Stage;
use jumar_passes::{Command, Place, Program, Region};

use super::Device;
use super::command::{self, Signature, device_operands};
use crate::Result;

pub(super) struct Kernels {
    /// One for each distinct command. Launching points it at that command's memory.
    distinct: Vec<Op>,
    stages: Vec<PreparedStage>,
}

/// What launching needs of a stage, in flat arrays.
#[derive(Default)]
struct PreparedStage {
    launches: Vec<Launch>,
    slots: Vec<(Slot, Place)>,
}

struct Launch {
    kernel: usize,
    slots: Range<usize>,
}

#[derive(Clone, Copy)]
enum Slot {
    Input(usize),
    Output(usize),
}

impl PreparedStage {
    fn push(&mut self, command: &Command, kernel: usize) {
        let start = self.slots.len();
        let slot =
            |position: usize| position.checked_sub(command.inputs.len()).map_or(Slot::Input(position), Slot::Output);
        self.slots.extend(device_operands(command).map(|(position, _, place)| (slot(position), place)));
        self.launches.push(Launch { kernel, slots: start..self.slots.len() });
    }
}

impl Kernels {
    /// Compiles each distinct command, and tells `progress` how many are done and how many there are.
    pub fn compile(program: &Program, device: &Device, mut progress: impl FnMut(usize, usize)) -> Result<Self> {
        let (mut commands, mut positions) = (Vec::new(), HashMap::new());
        let mut stages = Vec::new();
        for &stage in Stage::ALL {
            let mut prepared = PreparedStage::default();
            for command in &program.stage(stage).commands {
                let kernel = positions.entry(Signature::of(command)).or_insert_with(|| {
                    commands.push(command);
                    commands.len() - 1
                });
                prepared.push(command, *kernel);
            }
            stages.push(prepared);
        }
        drop(positions);

        let mut distinct = Vec::with_capacity(commands.len());
        progress(0, commands.len());
        for command in &commands {
            // The AI CPU's kernels take their shapes at launch, whatever the option says.
            let prepare = |jit_is_on| command::prepare(device, command, jit_is_on && !program.is_on_ai_cpu(command));
            distinct.push(device.jit().around(device.context(), prepare)?);
            progress(distinct.len(), commands.len());
        }
        Ok(Self { distinct, stages })
    }

    /// Queues the command at `index` of a stage, with each region at the address that `base` gives.
    ///
    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    pub unsafe fn launch(
        &mut self,
        stage: Stage,
        index: usize,
        stream: &BoundStream<'_>,
        base: impl Fn(Region) -> Address,
    ) -> jumar_acl::Result<()> {
        let prepared = &self.stages[stage as usize];
        let Launch { kernel, slots } = &prepared.launches[index];
        let kernel = &mut self.distinct[*kernel];
        for &(slot, place) in &prepared.slots[slots.clone()] {
            let address = base(place.region).offset(place.offset as usize);
            match slot {
                Slot::Input(index) => kernel.set_input(index, address)?,
                Slot::Output(index) => kernel.set_output(index, address)?,
            }
        }
        // SAFETY: the caller vouches for the regions, and the memory plan keeps each operand inside its own.
        unsafe { kernel.launch(stream) }
    }
}
