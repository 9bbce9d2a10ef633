//! Queues a program's commands, with no care for the overflow flag or for other threads' turns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jumar_acl::{Address, BoundStream, Interface, Memory, Stream};
use jumar_ir::Stage;
use jumar_passes::{Program, Region};

use super::command::{all_commands, blame};
use super::foreign::ForeignCommands;
use super::kernels::Kernels;
use super::launcher::Launchers;
use super::side_stream::SideStream;
use super::staging::Staging;
use super::{Bindings, Device};
use crate::{Error, Result};

/// A program with its kernels prepared and its constants uploaded.
pub(super) struct Loaded {
    pub program: Program,
    pub device: Device,
    launching: Mutex<Launching>,
    pub constants: Memory,
    has_side_stream: bool,
    /// For each stage.
    foreign: Vec<ForeignCommands>,
}

/// What a launch changes.
struct Launching {
    /// For each of the caller's streams, by its id, if the program needs any.
    extras: BTreeMap<usize, Extras>,
    kernels: Kernels,
    staging: Vec<Staging>,
}

/// What goes with one of the caller's streams. A stream runs its launches in order, so one set serves them all.
struct Extras {
    side: Option<SideStream>,
    /// The workspace that the program does not plan: for the main and for the side stream.
    workspaces: [Option<Memory>; 2],
}

impl Loaded {
    pub fn new(
        program: Program,
        device: &Device,
        launchers: Launchers,
        progress: impl FnMut(usize, usize),
    ) -> Result<Self> {
        device.require(&program.chip())?;
        let has_side_stream = all_commands(&program).any(|command| command.is_on_side_stream);
        if has_side_stream {
            device.context().acl().require(Interface::Events)?;
        }
        let constants = device.allocate(program.constant_bytes(), "the program's constants")?;
        for (offset, literal) in program.constants() {
            constants.write(*offset as usize, literal.bytes())?;
        }
        let kernels = Kernels::prepare(&program, device, launchers, progress)?;
        let staging = Stage::ALL.iter().map(|&stage| Staging::of(&program, stage)).collect();
        let launching = Mutex::new(Launching { extras: BTreeMap::new(), kernels, staging });
        let foreign = Stage::ALL.iter().map(|&stage| ForeignCommands::of(program.stage(stage))).collect();
        Ok(Self { program, device: device.clone(), launching, constants, has_side_stream, foreign })
    }

    /// The device memory that it allocates for each of the caller's streams, for workspace that the program does not plan.
    pub fn workspace_bytes(&self) -> u64 {
        self.launching().kernels.unplanned_workspace().iter().sum()
    }

    /// Queues a range of a stage's commands.
    ///
    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    pub unsafe fn launch(
        &self,
        stage: Stage,
        range: Range<usize>,
        stream: &Stream,
        bindings: &Bindings<'_>,
    ) -> Result<()> {
        self.device.require_own(stream)?;
        self.foreign[stage as usize].require_none_in(&range, &self.program.stage(stage).commands)?;
        let Launching { extras, kernels, staging } = &mut *self.launching();
        let stand_ins = staging[stage as usize].on(&self.device, stream, bindings)?;
        let base = |region| {
            let given = if region == Region::Constants { self.constants.address() } else { bindings.address(region) };
            (given != Address(0)).then(|| stand_ins.as_ref().and_then(|it| it.address(region)).unwrap_or(given))
        };
        kernels.bind(stage, base).map_err(|region| self.unbound(stage, region))?;
        let needed = kernels.unplanned_workspace();
        // For the main and for the side stream, as are `needed` and `workspaces`.
        let lent = bindings.workspace.map(|start| [start, start.offset(needed[0] as usize)]);
        let extras = self.extras_for(stream, extras, if lent.is_some() { [0; 2] } else { needed })?;
        let own = |lane: usize| extras.and_then(|it| it.workspaces[lane].as_ref()).map_or(Address(0), Memory::address);
        let workspaces = lent.unwrap_or([0, 1].map(own));
        let (commands, stream) = (&self.program.stage(stage).commands, stream.bind()?);
        let mut launch = |index: usize, workspace: Address, stream: &BoundStream<'_>| {
            // SAFETY: the caller's promise; the extras live as long as `self`.
            unsafe { kernels.launch(stage, index, workspace, stream) }.map_err(|cause| blame([&commands[index]], cause))
        };
        // SAFETY: the caller's promise.
        stand_ins.iter().try_for_each(|it| unsafe { it.fill(&stream, bindings, range.start > 0) })?;
        let is_forked = || commands[range.clone()].iter().any(|command| command.is_on_side_stream);
        match extras.and_then(|it| it.side.as_ref()).filter(|_| is_forked()) {
            Some(side) => side.run(commands, range, &stream, |index, own| {
                launch(index, workspaces[usize::from(commands[index].is_on_side_stream)], own)
            }),
            None => range.into_iter().try_for_each(|index| launch(index, workspaces[0], &stream)),
        }?;
        // SAFETY: the caller's promise.
        stand_ins.iter().try_for_each(|it| unsafe { it.deliver(&stream, bindings) })
    }

    /// Waits for `stream`, and gives the first fault on it or on the stream beside it.
    pub fn synchronize(&self, stream: &BoundStream<'_>) -> jumar_acl::Result<()> {
        let waited = stream.synchronize();
        if !self.has_side_stream {
            return waited;
        }
        // The side stream has been joined, so the lock is not held over a wait.
        let launching = self.launching();
        let side = launching.extras.get(&stream.id()).and_then(|it| it.side.as_ref());
        waited.and(side.map_or(Ok(()), SideStream::synchronize))
    }

    /// Only the first launch on a stream makes them.
    fn extras_for<'a>(
        &self,
        stream: &Stream,
        known: &'a mut BTreeMap<usize, Extras>,
        workspace_bytes: [u64; 2],
    ) -> Result<Option<&'a Extras>> {
        if !self.has_side_stream && workspace_bytes == [0; 2] {
            return Ok(None);
        }
        let extras = match known.entry(stream.id()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let side = self.has_side_stream.then(|| SideStream::new(&self.program, &self.device)).transpose()?;
                entry.insert(Extras { side, workspaces: [None, None] })
            }
        };
        for (workspace, bytes) in extras.workspaces.iter_mut().zip(workspace_bytes) {
            if workspace.is_none() && bytes > 0 {
                *workspace = Some(self.device.allocate(bytes, "the kernels' workspace")?);
            }
        }
        Ok(Some(extras))
    }

    /// A panic under the lock leaves nothing half done: every launch sets all of its addresses.
    fn launching(&self) -> MutexGuard<'_, Launching> {
        self.launching.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub fn unbound(&self, stage: Stage, region: Region) -> Error {
        let graph = self.program.graph();
        let what = match region {
            Region::Input(position) => format!("input `{}`", graph.producer(graph.inputs()[position]).origin.name()),
            Region::Output(position) => format!("output `{}`", graph.outputs()[position].name),
            other => format!("its {other:?} memory"),
        };
        Error::Misuse(format!("the {} stage has no address for {what}", stage.name()))
    }
}
