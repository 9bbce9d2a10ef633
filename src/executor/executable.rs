//! A program on a device.

use std::fmt;
use std::ops::Range;

use jumar_acl::{Address, BoundStream, Memory, Stream};
use jumar_ir::Stage;
use jumar_passes::{Command, Program, Region};

use super::command::blame;
use super::launcher::{self, Launchers};
use super::loaded::Loaded;
use super::overflow::{Goal, OverflowFlag, Watch};
use super::replay::{self, Replays};
use super::{Bindings, Device, quiet};
use crate::Result;

/// A loaded program. Threads may share it, each with a stream and memory of its own.
pub struct Executable {
    /// Before `loaded`, so that the captures are dropped before what they use.
    replays: Option<Replays>,
    loaded: Loaded,
    /// Only on a chip that saturates.
    flag: Option<OverflowFlag>,
    /// For each stage, the spans of commands that must leave the flag as it is.
    quiet: Vec<Vec<Range<usize>>>,
    /// The position of the output in which the forward stage marks an overflow.
    marked_output: Option<usize>,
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
            executable.quiet[Stage::Load as usize] = vec![executable.all_of(Stage::Load)];
            executable.quiet[Stage::Backward as usize] = quiet::of_backward(executable.program());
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
        Self::prepare_with(program, device, launcher::all(), progress)
    }

    pub(super) fn prepare_with(
        program: Program,
        device: &Device,
        launchers: Launchers,
        progress: impl FnMut(usize, usize),
    ) -> Result<Self> {
        let loaded = Loaded::new(program, device, launchers, progress)?;
        Ok(Self { replays: None, loaded, flag: None, quiet: vec![Vec::new(); Stage::ALL.len()], marked_output: None })
    }

    /// On a chip that saturates, has each launch of the forward stage make the first eight floats of an output huge if
    /// a command that `is_watched` saturates. The stage then clears the overflow flag first.
    pub(crate) fn mark_overflow_in(&mut self, output: usize, is_watched: impl Fn(&Command) -> bool) {
        let graph = self.program().graph();
        assert!(graph.ty(graph.outputs()[output].value).numel() >= 8, "the output has room for the mark");
        let spans = quiet::spans(self.commands(Stage::Forward), |command| !is_watched(command));
        (self.quiet[Stage::Forward as usize], self.marked_output) = (spans, Some(output));
    }

    /// Has a stage, from its second launch on, be captured and then replayed with one call.
    ///
    /// Each launch may still bring other memory. New addresses cost a new capture, and a buffer that keeps moving is
    /// copied to or from a fixed place. A stage that has an [obstacle](Self::replay_obstacle) is launched as before.
    #[must_use]
    pub fn with_replay(self) -> Self {
        Self { replays: Some(Replays::new(&self.loaded)), ..self }
    }

    /// Why a stage cannot be [replayed](Self::with_replay), if so.
    pub fn replay_obstacle(&self, stage: Stage) -> Option<String> {
        replay::obstacle(&self.loaded, stage)
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.loaded.program
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.loaded.device
    }

    /// Queues a stage on `stream` and returns without waiting. No byte outside the tensors changes, unless the
    /// bindings come [with slack](Bindings::with_slack). Only the first launch on a stream may allocate.
    ///
    /// # Safety
    /// Each buffer must hold its tensor in the declared format. Kernels read up to a multiple of 32 bytes and 32 more,
    /// which is safe anywhere in memory from `aclrtMalloc`. The buffers and `self` must live until the stream is
    /// synchronized, even after an error, and nothing else may use what the stage writes.
    pub unsafe fn launch(&self, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        let _turn = self.device().turns().take();
        // SAFETY: the caller's promise.
        unsafe { self.launch_in_turn(stage, stream, bindings) }
    }

    /// Like [`launch`](Self::launch), for some of a stage's commands. If `is_quiet`, they all leave the overflow flag
    /// as they find it.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    #[doc(hidden)]
    pub unsafe fn launch_range(
        &self,
        stage: Stage,
        range: Range<usize>,
        is_quiet: bool,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        let (_turn, whole) = (self.device().turns().take(), [self.all_of(stage)]);
        let watch = if is_quiet { Watch { goal: Goal::Keep, quiet: &whole } } else { self.watch(stage, bindings) };
        // SAFETY: the caller's promise.
        unsafe { self.launch_under(watch, stage, range, stream, bindings) }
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
        let _turn = self.device().turns().take();
        // SAFETY: the caller's promise.
        unsafe { self.run_under(self.watch(stage, bindings), stage, range, stream, bindings) }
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
        let _turn = self.device().turns().take();
        let watch = Watch { goal: Goal::Report, quiet: &self.quiet[stage as usize] };
        // SAFETY: the caller's promise.
        unsafe { self.run_under(watch, stage, range, stream, bindings) }?;
        self.flag.as_ref().map_or(Ok(false), OverflowFlag::status_is_set)
    }

    /// Like [`launch`](Self::launch), for a caller that sees to the device's turns itself.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_in_turn(&self, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_under(self.watch(stage, bindings), stage, self.all_of(stage), stream, bindings) }
    }

    /// Like [`synchronize`](Self::synchronize), for a caller that knows better which commands are queued.
    pub(crate) fn wait(&self, stream: &BoundStream<'_>) -> jumar_acl::Result<()> {
        self.loaded.synchronize(stream)
    }

    pub(crate) fn commands(&self, stage: Stage) -> &[Command] {
        &self.program().stage(stage).commands
    }

    pub(crate) fn all_of(&self, stage: Stage) -> Range<usize> {
        0..self.commands(stage).len()
    }

    /// The memory of [`Region::Constants`].
    #[doc(hidden)]
    pub fn constants(&self) -> &Memory {
        &self.loaded.constants
    }

    /// What the launchers need for each stream beyond the workspace that the program plans.
    #[doc(hidden)]
    pub fn workspace_bytes(&self) -> u64 {
        self.loaded.workspace_bytes()
    }

    pub(crate) fn allocate_scratch(&self, stage: Stage) -> Result<Memory> {
        let bytes = self.program().stage(stage).scratch_bytes;
        self.device().allocate(bytes, format_args!("the {} stage's intermediate values", stage.name()))
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn launch_under(
        &self,
        watch: Watch<'_>,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, which covers the flag as a part of `self`.
        unsafe {
            let launch = |commands| self.loaded.launch(stage, commands, stream, bindings);
            match (&self.flag, &self.replays) {
                (Some(flag), _) => flag.around(watch, range, stream, launch),
                (None, Some(replays)) if range == self.all_of(stage) => {
                    replays.launch(&self.loaded, stage, stream, bindings)
                }
                (None, _) => launch(range),
            }
        }
    }

    /// # Safety
    /// As for [`launch_and_wait`](Self::launch_and_wait).
    unsafe fn run_under(
        &self,
        watch: Watch<'_>,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise; the wait below happens after a failed launch too.
        let launched = unsafe { self.launch_under(watch, stage, range.clone(), stream, bindings) };
        launched.and(self.wait_for(stage, range, stream))
    }

    /// What a stage does with the overflow flag, unless the caller asks for something else.
    fn watch(&self, stage: Stage, bindings: &Bindings<'_>) -> Watch<'_> {
        let marked = self.marked_output.filter(|_| stage == Stage::Forward);
        let goal = marked.map_or(Goal::Keep, |output| Goal::Mark(bindings.address(Region::Output(output))));
        Watch { goal, quiet: &self.quiet[stage as usize] }
    }

    fn wait_for(&self, stage: Stage, range: Range<usize>, stream: &Stream) -> Result<()> {
        stream.bind().and_then(|stream| self.wait(&stream)).map_err(|cause| blame(&self.commands(stage)[range], cause))
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("device", &self.device().to_string()).finish_non_exhaustive()
    }
}
