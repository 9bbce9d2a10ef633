//! A program on a device.

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::Stage;
use jumar_passes::{Command, Program, Region};

use super::command::blame;
use super::kernels::Kernels;
use super::overflow::OverflowFlag;
use super::staging::Staging;
use super::{Bindings, Device, quiet};
use crate::{Error, Result};

/// A loaded program. Threads may share it, each with a stream and memory of its own.
pub struct Executable {
    program: Program,
    device: Device,
    launching: Mutex<Launching>,
    /// What each stage touches.
    regions: Vec<Vec<Region>>,
    constants: Memory,
    /// Only on a chip that saturates.
    flag: Option<OverflowFlag>,
    /// For each stage, the spans of commands that must leave the flag as it is.
    quiet: [Vec<Range<usize>>; 3],
}

/// What a launch changes.
struct Launching {
    kernels: Kernels,
    staging: Vec<Staging>,
}

impl Executable {
    /// Compiles each distinct command, uploads the constants and runs the load stage.
    pub fn load(program: Program, device: &Device) -> Result<Self> {
        Self::load_with_progress(program, device, |_, _| {})
    }

    /// Like [`load`](Self::load), and tells `progress` how many kernels are compiled and how many there are.
    /// On a real device one can take seconds.
    pub fn load_with_progress(program: Program, device: &Device, progress: impl FnMut(usize, usize)) -> Result<Self> {
        let mut executable = Self::prepare(program, device, progress)?;
        executable.flag = OverflowFlag::new(device)?;
        if executable.flag.is_some() {
            executable.quiet =
                [vec![executable.all_of(Stage::Load)], Vec::new(), quiet::of_backward(&executable.program)];
        }
        let commands = executable.all_of(Stage::Load);
        if !commands.is_empty() {
            let scratch = executable.allocate_scratch(Stage::Load)?;
            let bindings = Bindings::new(&[], &[], Address(0), scratch.address());
            // SAFETY: the load stage touches only the constants and the scratch memory, which outlive the wait.
            unsafe { executable.launch_and_wait(Stage::Load, commands, &device.stream()?, &bindings) }?;
        }
        Ok(executable)
    }

    /// Loads without running the load stage, and takes no care of the overflow flag.
    pub(crate) fn prepare(program: Program, device: &Device, progress: impl FnMut(usize, usize)) -> Result<Self> {
        device.require(&program.chip())?;
        let constants = device.allocate(program.constant_bytes(), "the program's constants")?;
        for (offset, literal) in program.constants() {
            constants.write(*offset as usize, literal.bytes())?;
        }
        let kernels = Kernels::compile(&program, device, progress)?;
        let staging = Stage::ALL.iter().map(|&stage| Staging::of(&program, stage)).collect();
        Ok(Self {
            launching: Mutex::new(Launching { kernels, staging }),
            regions: Stage::ALL.iter().map(|&stage| program.stage(stage).regions().into_iter().collect()).collect(),
            program,
            device: device.clone(),
            constants,
            flag: None,
            quiet: Default::default(),
        })
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues a stage on `stream` and returns without waiting. No byte outside the tensors changes, unless the
    /// bindings come [with slack](Bindings::with_slack). Without it, the first launch on a stream may allocate.
    ///
    /// # Safety
    /// Each buffer must hold its tensor in the declared format. Kernels read up to a multiple of 32 bytes and 32 more,
    /// which is safe anywhere in memory from `aclrtMalloc`. The buffers and `self` must live until the stream is
    /// synchronized, even after an error, and nothing else may use what the stage writes.
    pub unsafe fn launch(&self, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        let _turn = self.device.turns().take();
        // SAFETY: the caller's promise.
        unsafe { self.launch_around(self.quiet_spans(stage), stage, self.all_of(stage), stream, bindings) }
    }

    /// Like [`launch`](Self::launch), but the whole stage leaves the overflow flag as it finds it.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    #[doc(hidden)]
    pub unsafe fn launch_quietly(&self, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        let _turn = self.device.turns().take();
        // SAFETY: the caller's promise.
        unsafe { self.launch_around(&[self.all_of(stage)], stage, self.all_of(stage), stream, bindings) }
    }

    /// Waits for `stream`. A kernel's fault surfaces here, and is put down to the commands of `stage`.
    pub fn synchronize(&self, stage: Stage, stream: &Stream) -> Result<()> {
        self.wait_for(stage, self.all_of(stage), stream)
    }

    /// Runs some commands of a stage.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), but nothing need outlive the call.
    #[doc(hidden)]
    pub unsafe fn launch_and_wait(
        &self,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        let _turn = self.device.turns().take();
        // SAFETY: the caller's promise; the wait below happens after a failed launch too.
        let launched = unsafe { self.launch_around(self.quiet_spans(stage), stage, range.clone(), stream, bindings) };
        launched.and(self.wait_for(stage, range, stream))
    }

    /// Like [`launch_and_wait`](Self::launch_and_wait), and says whether a gradient saturated.
    ///
    /// # Safety
    /// As for [`launch_and_wait`](Self::launch_and_wait).
    #[doc(hidden)]
    pub unsafe fn launch_and_watch(
        &self,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<bool> {
        let Some(flag) = &self.flag else {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_and_wait(stage, range, stream, bindings) }.map(|()| false);
        };
        let _turn = self.device.turns().take();
        // SAFETY: the caller's promise; the wait below happens after a failed launch too.
        let launched = unsafe {
            let launch = |commands| self.launch_range(stage, commands, stream, bindings);
            flag.watch(stream, range.clone(), self.quiet_spans(stage), launch)
        };
        launched.and(self.wait_for(stage, range, stream))?;
        flag.status_is_set()
    }

    pub(crate) fn commands(&self, stage: Stage) -> &[Command] {
        &self.program.stage(stage).commands
    }

    pub(crate) fn all_of(&self, stage: Stage) -> Range<usize> {
        0..self.commands(stage).len()
    }

    pub(crate) fn constants(&self) -> &Memory {
        &self.constants
    }

    pub(crate) fn overflow_flag(&self) -> Option<&OverflowFlag> {
        self.flag.as_ref()
    }

    pub(crate) fn allocate_scratch(&self, stage: Stage) -> Result<Memory> {
        let bytes = self.program.stage(stage).scratch_bytes;
        self.device.allocate(bytes, format_args!("the {} stage's intermediate values", stage.name()))
    }

    /// Queues some commands, with no care for the overflow flag.
    ///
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
        let given =
            |region| if region == Region::Constants { self.constants.address() } else { bindings.address(region) };
        if let Some(&region) = self.regions[stage as usize].iter().find(|&&region| given(region) == Address(0)) {
            return Err(self.unbound(stage, region));
        }
        // A panic under the lock leaves nothing half done: every launch sets all of its addresses.
        let Launching { kernels, staging } = &mut *self.launching.lock().unwrap_or_else(PoisonError::into_inner);
        let stand_ins = staging[stage as usize].on(&self.device, stream, bindings)?;
        let base = |region| stand_ins.as_ref().and_then(|it| it.address(region)).unwrap_or_else(|| given(region));
        let stream = stream.bind()?;
        // SAFETY: the caller's promise.
        unsafe {
            stand_ins.iter().try_for_each(|it| it.fill(&stream, bindings, range.start > 0))?;
            for index in range {
                let launched = kernels.launch(stage, index, &stream, base);
                launched.map_err(|cause| blame([&self.commands(stage)[index]], cause))?;
            }
            stand_ins.iter().try_for_each(|it| it.deliver(&stream, bindings))
        }
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn launch_around(
        &self,
        quiet: &[Range<usize>],
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, which covers the flag as a part of `self`.
        unsafe {
            let launch = |commands| self.launch_range(stage, commands, stream, bindings);
            match &self.flag {
                Some(flag) => flag.keep_over(stream, range, quiet, launch),
                None => launch(range),
            }
        }
    }

    fn quiet_spans(&self, stage: Stage) -> &[Range<usize>] {
        &self.quiet[stage as usize]
    }

    fn wait_for(&self, stage: Stage, range: Range<usize>, stream: &Stream) -> Result<()> {
        stream.synchronize().map_err(|cause| blame(&self.commands(stage)[range], cause))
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
