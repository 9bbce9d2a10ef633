//! A program on a device, with everything prepared so that a step only launches.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use jumar_acl::{Address, BoundStream, Memory, Op, Stream};
use jumar_ir::Stage;
use jumar_passes::{Command, Place, Program, Region};

use super::Device;
use super::command::{self, Signature, blame, device_operands};
use crate::{Error, Result};

/// The device memory of one launch. What the stage does not touch may be `Address(0)`; see
/// [`StagePlan::regions`](jumar_passes::StagePlan::regions).
#[derive(Debug, Clone, Copy)]
pub struct Bindings<'a> {
    inputs: &'a [Address],
    outputs: &'a [Address],
    saved: Address,
    scratch: Address,
}

impl<'a> Bindings<'a> {
    /// Inputs and outputs go in the graph's order. An output that updates an input needs no address of its own.
    /// `saved` has [`Program::saved_bytes`], and `scratch` the stage's `scratch_bytes`.
    pub fn new(inputs: &'a [Address], outputs: &'a [Address], saved: Address, scratch: Address) -> Self {
        Self { inputs, outputs, saved, scratch }
    }
}

/// A loaded program. Threads may share it, each with a stream and memory of its own.
pub struct Executable {
    program: Program,
    device: Device,
    /// One for each distinct command. Launching points it at that command's memory, hence the lock.
    kernels: Mutex<Vec<Op>>,
    stages: Vec<PreparedStage>,
    constants: Memory,
}

/// What launching needs of a stage, in flat arrays.
#[derive(Default)]
struct PreparedStage {
    launches: Vec<Launch>,
    slots: Vec<(Slot, Place)>,
    regions: Vec<Region>,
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

impl Executable {
    /// Compiles each distinct command, uploads the constants and runs the load stage.
    pub fn load(program: Program, device: &Device) -> Result<Self> {
        Self::load_with_progress(program, device, |_, _| {})
    }

    /// Like [`load`](Self::load), and tells `progress` how many kernels are compiled and how many there are.
    /// On a real device one can take seconds.
    pub fn load_with_progress(program: Program, device: &Device, progress: impl FnMut(usize, usize)) -> Result<Self> {
        let executable = Self::prepare(program, device, progress)?;
        let commands = 0..executable.commands(Stage::Load).len();
        if !commands.is_empty() {
            let scratch = executable.allocate_scratch(Stage::Load)?;
            let bindings = Bindings::new(&[], &[], Address(0), scratch.address());
            // SAFETY: the load stage touches only the constants and the scratch memory, which outlive the wait.
            unsafe { executable.launch_and_wait(Stage::Load, commands, &device.stream()?, &bindings) }?;
        }
        Ok(executable)
    }

    /// Loads without running the load stage.
    pub(crate) fn prepare(program: Program, device: &Device, mut progress: impl FnMut(usize, usize)) -> Result<Self> {
        device.require(&program.chip())?;
        let constants = device.allocate(program.constant_bytes(), "the program's constants")?;
        for (offset, literal) in program.constants() {
            constants.write(*offset as usize, literal.bytes())?;
        }

        let (mut distinct, mut positions) = (Vec::new(), HashMap::new());
        let mut stages = Vec::new();
        for &stage in Stage::ALL {
            let plan = program.stage(stage);
            let mut prepared = PreparedStage { regions: plan.regions().into_iter().collect(), ..Default::default() };
            for command in &plan.commands {
                let kernel = positions.entry(Signature::of(command)).or_insert_with(|| {
                    distinct.push(command);
                    distinct.len() - 1
                });
                prepared.push(command, *kernel);
            }
            stages.push(prepared);
        }
        drop(positions);

        let mut kernels = Vec::with_capacity(distinct.len());
        progress(0, distinct.len());
        for command in &distinct {
            kernels.push(command::prepare(device, command)?);
            progress(kernels.len(), distinct.len());
        }
        Ok(Self { program, device: device.clone(), kernels: Mutex::new(kernels), stages, constants })
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues a stage on `stream` and returns without waiting. It allocates nothing.
    ///
    /// # Safety
    /// Each buffer must hold its tensor in the declared format, and be followed by the slack that `aclrtMalloc` leaves:
    /// up to a multiple of 32 bytes, and 32 more. The buffers and `self` must live until the stream is synchronized,
    /// even after an error, and nothing else may use what the stage writes.
    pub unsafe fn launch(&self, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_range(stage, 0..self.commands(stage).len(), stream, bindings) }
    }

    /// Waits for `stream`. A kernel's fault surfaces here, and is put down to the commands of `stage`.
    pub fn synchronize(&self, stage: Stage, stream: &Stream) -> Result<()> {
        stream.synchronize().map_err(|cause| blame(self.commands(stage), cause))
    }

    /// # Safety
    /// As for [`launch`](Self::launch), but nothing need outlive the call.
    pub(crate) unsafe fn launch_and_wait(
        &self,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise; the wait below happens after a failed launch too.
        let launched = unsafe { self.launch_range(stage, range.clone(), stream, bindings) };
        let waited = stream.synchronize().map_err(|cause| blame(&self.commands(stage)[range], cause));
        launched.and(waited)
    }

    pub(crate) fn commands(&self, stage: Stage) -> &[Command] {
        &self.program.stage(stage).commands
    }

    pub(crate) fn constants(&self) -> &Memory {
        &self.constants
    }

    pub(crate) fn allocate_scratch(&self, stage: Stage) -> Result<Memory> {
        let bytes = self.program.stage(stage).scratch_bytes;
        self.device.allocate(bytes, format_args!("the {} stage's intermediate values", stage.name()))
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_range(
        &self,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        self.device.require_own(stream)?;
        let prepared = &self.stages[stage as usize];
        if let Some(&region) = prepared.regions.iter().find(|&&region| self.base(region, bindings) == Address(0)) {
            return Err(self.unbound(stage, region));
        }
        // A panic under the lock leaves nothing half done: every launch sets all of its addresses.
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = stream.bind()?;
        for index in range {
            let Launch { kernel, slots } = &prepared.launches[index];
            // SAFETY: the caller's promise.
            unsafe { self.issue(&mut kernels[*kernel], &prepared.slots[slots.clone()], &stream, bindings) }
                .map_err(|cause| blame([&self.commands(stage)[index]], cause))?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn issue(
        &self,
        kernel: &mut Op,
        slots: &[(Slot, Place)],
        stream: &BoundStream<'_>,
        bindings: &Bindings<'_>,
    ) -> jumar_acl::Result<()> {
        for &(slot, place) in slots {
            let address = self.base(place.region, bindings).offset(place.offset as usize);
            match slot {
                Slot::Input(index) => kernel.set_input(index, address)?,
                Slot::Output(index) => kernel.set_output(index, address)?,
            }
        }
        // SAFETY: the caller vouches for the regions, and the memory plan keeps each operand inside its own.
        unsafe { kernel.launch(stream) }
    }

    fn base(&self, region: Region, bindings: &Bindings<'_>) -> Address {
        match region {
            Region::Input(position) => bindings.inputs.get(position).copied().unwrap_or_default(),
            Region::Output(position) => bindings.outputs.get(position).copied().unwrap_or_default(),
            Region::Constants => self.constants.address(),
            Region::Saved => bindings.saved,
            Region::Scratch => bindings.scratch,
            _ => Address(0),
        }
    }

    #[cold]
    fn unbound(&self, stage: Stage, region: Region) -> Error {
        let graph = self.program.graph();
        let what = match region {
            Region::Input(position) => format!("input `{}`", graph.producer(graph.inputs()[position]).origin.name()),
            Region::Output(position) => format!("output `{}`", graph.outputs()[position].name),
            other => format!("its {other:?} memory"),
        };
        Error::Misuse(format!("the {} stage has no address for {what}", stage.name()))
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("device", &self.device.to_string()).finish_non_exhaustive()
    }
}
