//! The overflow flag of the chips whose arithmetic saturates.

use std::ops::Range;

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{Builder, Chip, DType, InputKind, Origin, Output, Stage, Target, TensorType, Value, call};
use jumar_passes::Program;

use super::loaded::Loaded;
use super::{Bindings, Device, launcher};
use crate::Result;

/// Far above the norm at which the trainer skips a step, even once it is averaged over many ranks.
const HUGE: f64 = 1e12;
const STATUS_BYTES: usize = 32;

/// What a launch does with the flag.
#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    pub goal: Goal,
    /// The spans of commands whose saturating does not count.
    pub quiet: &'a [Range<usize>],
}

/// Where it shows that a command has saturated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// In the flag, which also stays set if it was.
    Keep,
    /// In the status.
    Report,
    /// In the eight floats at this address, which become huge.
    Mark(Address),
}

/// The commands of the flag's program.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Action {
    /// Makes the status ones if the flag is set, and otherwise leaves it as it is.
    Read,
    /// Clears the flag.
    Clear,
    /// Clears the status.
    Forget,
    /// Clears both.
    Reset,
    /// Sets the flag if the status is set.
    Raise,
    /// Adds a huge number to the marked floats if the status is set.
    Mark,
}

impl Action {
    /// In the order of the program's outputs.
    const ALL: [Self; 6] = [Self::Read, Self::Clear, Self::Forget, Self::Reset, Self::Raise, Self::Mark];

    /// Adds its command, given the program's inputs.
    fn add(self, b: &mut Builder, [status, unread, marked]: [Value; 3]) -> jumar_ir::Result<Value> {
        let (floats, halves) = (b.ty(status).clone(), TensorType::new(DType::F16, [16]));
        match self {
            Self::Read => b.issue(call!(ascend::NPUGetFloatStatus(status)), &floats),
            // This op writes zeros. It ignores its input, which may not be its output.
            Self::Clear => b.issue(call!(ascend::NPUClearFloatStatus(status)), &floats),
            Self::Reset => b.issue(call!(ascend::NPUClearFloatStatus(unread)), &floats),
            Self::Forget => b.issue(call!(ascend::Muls(status; value = 0.0)), &floats),
            Self::Raise => {
                // The upper half of a float32 one is 1.875 in float16.
                let status = b.reinterpret(status, 0, halves.clone())?;
                b.issue(call!(ascend::Muls(status; value = 60000.0)), &halves)
            }
            Self::Mark => b.issue(call!(ascend::Axpy(marked, status; alpha = HUGE)), &floats),
        }
    }

    /// Which input its result goes to.
    fn target(self, [status, unread, marked]: [Address; 3]) -> Address {
        match self {
            Self::Forget | Self::Reset => status,
            Self::Read | Self::Clear | Self::Raise => unread,
            Self::Mark => marked,
        }
    }
}

/// A program with a command and an output for each [`Action`].
fn program(chip: Chip) -> Result<Program> {
    let mut b = Builder::new();
    b.lower_for(Target::new(chip));
    b.set_origin(Origin::new("overflow_flag"));
    let mut input = |name| b.input(name, InputKind::Data, TensorType::new(DType::F32, [8]));
    let inputs = [input("status")?, input("unread")?, input("marked")?];
    for action in Action::ALL {
        let result = action.add(&mut b, inputs)?;
        b.output(Output::new(format!("{action:?}"), result))?;
    }
    Ok(Program::new(b.finish(), chip)?)
}

/// The flag's commands, and the status that they copy it to. The flag belongs to the device, not to a stream.
pub(super) struct OverflowFlag {
    actions: Loaded,
    status: Memory,
    /// Takes the results that nobody reads.
    unread: Memory,
}

impl OverflowFlag {
    /// `None` on a chip that has infinities.
    pub fn new(device: &Device) -> Result<Option<Self>> {
        if !device.chip().capabilities().saturates {
            return Ok(None);
        }
        let actions = Loaded::new(program(device.chip())?, device, launcher::all(), |_, _| {})?;
        let allocate = || device.allocate(STATUS_BYTES as u64, "the overflow flag");
        let (status, unread) = (allocate()?, allocate()?);
        status.write(0, &[0; STATUS_BYTES])?;
        Ok(Some(Self { actions, status, unread }))
    }

    /// Has `launch` queue some commands under a watch. The flag moves into the status before each quiet span, and is
    /// cleared after it.
    ///
    /// # Safety
    /// `self`, and any floats to mark, must live until the stream is synchronized.
    pub unsafe fn around(
        &self,
        Watch { goal, quiet }: Watch<'_>,
        commands: Range<usize>,
        stream: &Stream,
        launch: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut quiet = within(quiet, commands.clone()).peekable();
        let (first, last, marked): (_, &[Action], _) = match goal {
            Goal::Keep if quiet.peek().is_none() => return launch(commands),
            Goal::Keep => (Action::Forget, &[Action::Raise], None),
            Goal::Report => (Action::Reset, &[Action::Read], None),
            Goal::Mark(floats) => (Action::Reset, &[Action::Read, Action::Mark], Some(floats)),
        };
        // SAFETY: the caller's promise.
        let queue = |action| unsafe { self.queue(action, marked, stream) };
        queue(first)?;
        let mut done = commands.start;
        for span in quiet {
            launch(done..span.start)?;
            done = span.end;
            queue(Action::Read)?;
            launch(span)?;
            queue(Action::Clear)?;
        }
        launch(done..commands.end)?;
        last.iter().copied().try_for_each(queue)
    }

    /// The stream must have been synchronized.
    pub fn status_is_set(&self) -> Result<bool> {
        let mut first = [0; 4];
        self.status.read(0, &mut first)?;
        Ok(first != [0; 4])
    }

    /// # Safety
    /// As for [`around`](Self::around).
    unsafe fn queue(&self, action: Action, marked: Option<Address>, stream: &Stream) -> Result<()> {
        let inputs = [self.status.address(), self.unread.address(), marked.unwrap_or(self.unread.address())];
        let outputs = Action::ALL.map(|action| action.target(inputs));
        let bindings = Bindings::new(&inputs, &outputs, Address(0), Address(0));
        let index = self.position_of(action);
        // SAFETY: the caller's promise; each result is one whole block.
        unsafe { self.actions.launch(Stage::Forward, index..index + 1, stream, &bindings) }
    }

    /// Finds the command that gives an action's output.
    fn position_of(&self, action: Action) -> usize {
        let program = &self.actions.program;
        let output = Action::ALL.iter().zip(program.graph().outputs()).find(|(own, _)| **own == action);
        let node = output.map(|(_, output)| output.value.node());
        let position = program.stage(Stage::Forward).commands.iter().position(|command| Some(command.node) == node);
        position.expect("each action has a command")
    }
}

fn within(spans: &[Range<usize>], commands: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let clipped = spans.iter().map(move |span| span.start.max(commands.start)..span.end.min(commands.end));
    clipped.filter(|span| !span.is_empty())
}

impl Device {
    /// Waits for `stream`, and says whether any result has saturated since the last call.
    ///
    /// A 910A gives the largest finite value for an infinity, so loss scaling has only this to go by. On a chip that
    /// has infinities it is false at once. The flag belongs to the device, and so is shared by all its clients.
    ///
    /// A backward stage sets it only for a gradient, not for forward work that it repeats.
    pub fn take_overflow(&self, stream: &Stream) -> Result<bool> {
        self.require_own(stream)?;
        let Some(flag) = OverflowFlag::new(self)? else { return Ok(false) };
        let _turn = self.turns().take();
        // SAFETY: the flag outlives the wait, which happens after a failed launch too.
        let queue = |action| unsafe { flag.queue(action, None, stream) };
        queue(Action::Read).and_then(|()| queue(Action::Clear)).and(stream.synchronize().map_err(Into::into))?;
        flag.status_is_set()
    }
}
