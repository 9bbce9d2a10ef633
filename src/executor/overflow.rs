//! The overflow flag of the chips whose arithmetic saturates.

use std::ops::Range;

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{Builder, Chip, DType, InputKind, Origin, Output, Stage, Target, TensorType, args};
use jumar_passes::Program;

use super::{Bindings, Device, Executable};
use crate::Result;

/// Far above the norm at which the trainer skips a step, even once it is averaged over many ranks.
const HUGE: f64 = 1e12;
const STATUS_BYTES: usize = 32;

/// The commands of the flag's program, in their order.
#[derive(Clone, Copy)]
enum Action {
    /// Makes the status ones if the flag is set, and otherwise leaves it as it is.
    Read,
    /// Clears the flag, and writes zeros.
    Clear,
    /// Writes zeros.
    Zero,
    /// Sets the flag if the status is set.
    Raise,
    /// Adds a huge number to eight floats if the status is set.
    Mark,
}

/// The flag's commands, and the status that they copy it to. The flag belongs to the device, not to a stream.
///
/// Each method that queues is safe if the stream is of this device and `self` lives until that is synchronized.
#[derive(Debug)]
pub(crate) struct OverflowFlag {
    actions: Box<Executable>,
    status: Memory,
    /// Takes the results that nobody reads.
    unread: Memory,
}

impl OverflowFlag {
    /// `None` on a chip that has infinities.
    pub(super) fn new(device: &Device) -> Result<Option<Self>> {
        if !device.chip().capabilities().saturates {
            return Ok(None);
        }
        let actions = Box::new(Executable::prepare(actions(device.chip())?, device, |_, _| {})?);
        let allocate = || device.allocate(STATUS_BYTES as u64, "the overflow flag");
        let (status, unread) = (allocate()?, allocate()?);
        status.write(0, &[0; STATUS_BYTES])?;
        Ok(Some(Self { actions, status, unread }))
    }

    /// Has `launch` queue some commands, so that those in the `quiet` spans leave the flag as they find it.
    pub(super) unsafe fn keep_over(
        &self,
        stream: &Stream,
        commands: Range<usize>,
        quiet: &[Range<usize>],
        launch: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if within(quiet, commands.clone()).next().is_none() {
            return launch(commands);
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.queue(Action::Zero, stream, self.status.address())?;
            self.pass_over(stream, commands, quiet, launch)?;
            self.queue(Action::Raise, stream, self.unread.address())
        }
    }

    /// Has `launch` queue some commands, after which the status says whether one outside the `quiet` spans saturated.
    pub(crate) unsafe fn watch(
        &self,
        stream: &Stream,
        commands: Range<usize>,
        quiet: &[Range<usize>],
        launch: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.queue(Action::Clear, stream, self.status.address())?;
            self.pass_over(stream, commands, quiet, launch)?;
            self.queue(Action::Read, stream, self.unread.address())
        }
    }

    /// Queues making the eight floats at `floats`, which must live as long, huge if the status is set.
    pub(crate) unsafe fn mark(&self, stream: &Stream, floats: Address) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue(Action::Mark, stream, floats) }
    }

    /// The stream must have been synchronized.
    pub(super) fn status_is_set(&self) -> Result<bool> {
        let mut first = [0; 4];
        self.status.read(0, &mut first)?;
        Ok(first != [0; 4])
    }

    /// Moves the flag into the status before each quiet span, and clears it after.
    unsafe fn pass_over(
        &self,
        stream: &Stream,
        commands: Range<usize>,
        quiet: &[Range<usize>],
        launch: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = commands.start;
        for span in within(quiet, commands.clone()) {
            launch(done..span.start)?;
            done = span.end;
            // SAFETY: the caller's promise.
            unsafe { self.queue(Action::Read, stream, self.unread.address()) }?;
            launch(span)?;
            // SAFETY: the caller's promise.
            unsafe { self.queue(Action::Clear, stream, self.unread.address()) }?;
        }
        launch(done..commands.end)
    }

    unsafe fn queue(&self, action: Action, stream: &Stream, result: Address) -> Result<()> {
        let other = match action {
            Action::Mark => result,
            // `Clear` takes an input that it ignores, and that may not be its output.
            _ if result == self.status.address() => self.unread.address(),
            _ => self.status.address(),
        };
        let (inputs, outputs) = ([self.status.address(), other], [result; Action::Mark as usize + 1]);
        let (bindings, index) = (Bindings::new(&inputs, &outputs, Address(0), Address(0)), action as usize);
        // SAFETY: the caller's promise; each result is one whole block.
        unsafe { self.actions.launch_range(Stage::Forward, index..index + 1, stream, &bindings) }
    }
}

fn within(spans: &[Range<usize>], commands: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let clipped = spans.iter().map(move |span| span.start.max(commands.start)..span.end.min(commands.end));
    clipped.filter(|span| !span.is_empty())
}

/// A program with one command for each [`Action`].
fn actions(chip: Chip) -> Result<Program> {
    let (floats, halves) = (TensorType::new(DType::F32, [8]), TensorType::new(DType::F16, [16]));
    let mut b = Builder::new();
    b.lower_for(Target::new(chip));
    b.set_origin(Origin::new("overflow_flag"));
    let status = b.input("status", InputKind::Data, floats.clone())?;
    let other = b.input("other", InputKind::Data, floats.clone())?;
    // The upper half of a float32 one is 1.875 in float16.
    let status_in_halves = b.reinterpret(status, 0, halves.clone())?;
    let results = [
        b.ascend("NPUGetFloatStatus", args![status], &floats)?,
        b.ascend("NPUClearFloatStatus", args![other], &floats)?,
        b.ascend("Muls", args![status; value = 0.0], &floats)?,
        b.ascend("Muls", args![status_in_halves; value = 60000.0], &halves)?,
        b.ascend("Axpy", args![other, status; alpha = HUGE], &floats)?,
    ];
    for (position, result) in results.into_iter().enumerate() {
        b.output(Output::new(position.to_string(), result))?;
    }
    Ok(Program::new(b.finish(), chip)?)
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
        let queue = |action| unsafe { flag.queue(action, stream, flag.unread.address()) };
        queue(Action::Read).and_then(|()| queue(Action::Clear)).and(stream.synchronize().map_err(Into::into))?;
        flag.status_is_set()
    }
}
