//! Launches a stage with one call, by replaying a capture of its commands.
//!
//! A capture freezes addresses, and the caller may bring other memory each time. A caching allocator soon repeats
//! itself, so there is a capture for each set of addresses. If new ones keep coming, the buffers that move get
//! stand-ins at fixed addresses, and are copied. Either way results land in the caller's memory of that launch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Mutex, PoisonError};

use jumar_acl::{Address, Capture, Memory, Stream};
use jumar_ir::{Interface, Stage};
use jumar_passes::{Program, Region};

use super::Bindings;
use super::command::{blame, located};
use super::foreign::is_foreign;
use super::loaded::Loaded;
use crate::Result;

/// For one stage on one stream. Each holds one of the device's 1984 streams.
const MOST_CAPTURES: usize = 8;
/// How many replays make up for one capture.
const CAPTURE_COST: usize = 2;

/// Why a stage cannot be captured, if so.
pub(super) fn obstacle(loaded: &Loaded, stage: Stage) -> Option<String> {
    let commands = &loaded.program.stage(stage).commands;
    if let Some(command) = commands.iter().find(|command| is_foreign(command)) {
        return Some(format!("ops that run in PyTorch cannot be captured, and it has {}", located(command)));
    }
    if let Some(command) = commands.iter().find(|command| command.op.interface() == Some(Interface::Aclop)) {
        let advice = match loaded.device.target().offers(Interface::Aclnn) {
            true => "; the option `interface` can force aclnn",
            false => "",
        };
        return Some(format!("aclop commands cannot be captured, and it has {}{advice}", located(command)));
    }
    loaded.device.context().acl().require(jumar_acl::Interface::Capture).err().map(|lack| lack.to_string())
}

/// The captures of one program.
pub(super) struct Replays {
    is_capturable: Vec<bool>,
    /// By the caller's stream and the stage.
    known: Mutex<BTreeMap<(usize, Stage), StageReplays>>,
}

struct StageReplays {
    captures: Vec<(Key, Capture)>,
    /// The cost of the captures that replays have not yet made up for.
    debt: usize,
    buffers: Vec<Buffer>,
    /// Whether the caller's workspace has moved too often, so that the program's own is used.
    has_own_workspace: bool,
    /// The caller's may be the default stream, which cannot be captured.
    capturing_stream: Stream,
}

/// All that a capture freezes.
#[derive(PartialEq)]
struct Key {
    /// One for each buffer.
    addresses: Vec<Address>,
    workspace: Option<Address>,
    has_slack: bool,
}

/// Some of the caller's memory that the stage touches.
struct Buffer {
    region: Region,
    bytes: u64,
    is_given: bool,
    is_returned: bool,
    stand_in: Option<Memory>,
}

impl Buffer {
    fn of(program: &Program, stage: Stage, region: Region) -> Option<Self> {
        let (graph, plan) = (program.graph(), program.stage(stage));
        let mut results = plan.commands.iter().flat_map(|command| &command.outputs);
        let is_written = results.any(|result| result.on_device().is_some_and(|(_, at)| at.region == region));
        let (bytes, is_given, is_returned) = match region {
            Region::Input(position) => (graph.ty(graph.inputs()[position]).bytes(), true, is_written),
            Region::Output(position) => (graph.ty(graph.outputs()[position].value).bytes(), !is_written, is_written),
            Region::Saved => {
                let is_last = Stage::ALL.iter().all(|&it| it <= stage || program.stage(it).commands.is_empty());
                (program.saved_bytes(), stage != Stage::Forward, !is_last)
            }
            Region::Scratch => (plan.scratch_bytes, false, false),
            _ => return None,
        };
        Some(Self { region, bytes, is_given, is_returned, stand_in: None })
    }
}

impl Replays {
    pub fn new(loaded: &Loaded) -> Self {
        let is_capturable =
            |&stage: &Stage| !loaded.program.stage(stage).commands.is_empty() && obstacle(loaded, stage).is_none();
        Self { is_capturable: Stage::ALL.iter().map(is_capturable).collect(), known: Mutex::default() }
    }

    /// Queues a whole stage.
    ///
    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    pub unsafe fn launch(&self, loaded: &Loaded, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        loaded.device.require_own(stream)?;
        // SAFETY: the caller's promise.
        let directly = || unsafe { loaded.launch(stage, all_of(loaded, stage), stream, bindings) };
        // A replay cannot be part of the caller's own capture, but the commands can.
        if !self.is_capturable[stage as usize] || Capture::is_under_way(stream)? {
            return directly();
        }
        match self.known.lock().unwrap_or_else(PoisonError::into_inner).entry((stream.id(), stage)) {
            // SAFETY: the caller's promise.
            Entry::Occupied(known) => unsafe { known.into_mut().launch(loaded, stage, stream, bindings) },
            // The library loads kernels at their first launch.
            Entry::Vacant(place) => {
                place.insert(StageReplays::new(loaded, stage)?);
                directly()
            }
        }
    }
}

fn all_of(loaded: &Loaded, stage: Stage) -> std::ops::Range<usize> {
    0..loaded.program.stage(stage).commands.len()
}

impl StageReplays {
    fn new(loaded: &Loaded, stage: Stage) -> Result<Self> {
        let regions = loaded.program.stage(stage).regions().into_iter();
        Ok(Self {
            captures: Vec::new(),
            debt: 0,
            buffers: regions.filter_map(|region| Buffer::of(&loaded.program, stage, region)).collect(),
            has_own_workspace: false,
            capturing_stream: loaded.device.stream()?,
        })
    }

    fn key(&self, bindings: &Bindings<'_>) -> Key {
        let address = |it: &Buffer| it.stand_in.as_ref().map_or_else(|| bindings.address(it.region), Memory::address);
        Key {
            addresses: self.buffers.iter().map(address).collect(),
            workspace: bindings.workspace.filter(|_| !self.has_own_workspace),
            has_slack: bindings.has_slack,
        }
    }

    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    unsafe fn launch(&mut self, loaded: &Loaded, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<()> {
        if let Some(unbound) = self.buffers.iter().find(|it| bindings.address(it.region) == Address(0)) {
            return Err(loaded.unbound(stage, unbound.region));
        }
        let key = self.key(bindings);
        let position = match self.captures.iter().position(|(known, _)| *known == key) {
            Some(position) => {
                self.debt = self.debt.saturating_sub(1);
                position
            }
            None => self.capture(loaded, stage, stream, bindings)?,
        };
        let stream = stream.bind()?;
        let stand_ins = || self.buffers.iter().filter_map(|it| Some((it, it.stand_in.as_ref()?.address())));
        // SAFETY: the caller vouches for its memory, which is all of it that this capture uses, and for `self`.
        unsafe {
            for (buffer, stand_in) in stand_ins().filter(|(buffer, _)| buffer.is_given) {
                stream.copy(stand_in, bindings.address(buffer.region), buffer.bytes as usize)?;
            }
            self.captures[position].1.replay(&stream)?;
            for (buffer, stand_in) in stand_ins().filter(|(buffer, _)| buffer.is_returned) {
                stream.copy(bindings.address(buffer.region), stand_in, buffer.bytes as usize)?;
            }
        }
        Ok(())
    }

    /// Adds a capture for these bindings, and returns its position.
    fn capture(&mut self, loaded: &Loaded, stage: Stage, stream: &Stream, bindings: &Bindings<'_>) -> Result<usize> {
        if self.captures.len() == MOST_CAPTURES {
            // Queued work may still use the captures.
            stream.synchronize().map_err(|cause| blame(&loaded.program.stage(stage).commands, cause))?;
            // A loop that settles anew, as after an evaluation, only needs room.
            if self.debt < MOST_CAPTURES * CAPTURE_COST {
                self.captures.remove(0);
            } else {
                self.pin_what_moves(loaded, &self.key(bindings))?;
                self.debt = 0;
            }
        }
        self.debt += CAPTURE_COST;
        let (key, graph) = (self.key(bindings), loaded.program.graph());
        let (mut inputs, mut outputs) =
            (vec![Address(0); graph.inputs().len()], vec![Address(0); graph.outputs().len()]);
        let (mut saved, mut scratch) = (Address(0), Address(0));
        for (buffer, &address) in self.buffers.iter().zip(&key.addresses) {
            *match buffer.region {
                Region::Input(position) => &mut inputs[position],
                Region::Output(position) => &mut outputs[position],
                Region::Saved => &mut saved,
                _ => &mut scratch,
            } = address;
        }
        let mut frozen = Bindings::new(&inputs, &outputs, saved, scratch);
        (frozen.workspace, frozen.has_slack) = (key.workspace, key.has_slack);
        let own = &self.capturing_stream;
        // SAFETY: nothing runs during a capture.
        let capture = Capture::of(own, || unsafe { loaded.launch(stage, all_of(loaded, stage), own, &frozen) })?;
        self.captures.push((key, capture));
        Ok(self.captures.len() - 1)
    }

    /// Drops the captures, and gives a stand-in to each buffer that has moved lately. The earliest may have moved once.
    fn pin_what_moves(&mut self, loaded: &Loaded, now: &Key) -> Result<()> {
        let captures = std::mem::take(&mut self.captures);
        let lately = || captures[MOST_CAPTURES / 2..].iter().map(|(key, _)| key);
        self.has_own_workspace |= lately().any(|key| key.workspace != now.workspace);
        for (position, buffer) in self.buffers.iter_mut().enumerate() {
            if lately().any(|key| key.addresses[position] != now.addresses[position]) {
                buffer.stand_in = Some(loaded.device.allocate(buffer.bytes, "a replay's copy of a tensor")?);
            }
        }
        Ok(())
    }
}
