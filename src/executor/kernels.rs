//! A program's commands, prepared so that a step only launches.

use std::collections::HashMap;
use std::ops::Range;

use jumar_acl::{Address, BoundStream};
use jumar_ir::Stage;
use jumar_passes::{Command, Place, Program, Region, StagePlan};

use super::Device;
use super::command::{Signature, all_commands, device_operands, located};
use super::foreign::is_foreign;
use super::launcher::Launchers;
use crate::{Error, Result};

/// Lets the workspace of the side stream follow that of the main one.
const WORKSPACE_ALIGNMENT: u64 = 64;

pub(super) struct Kernels {
    launchers: Launchers,
    stages: Vec<PreparedStage>,
    /// The addresses of one launch, with room for those of any.
    addresses: Vec<Address>,
    /// The most workspace that a kernel needs where the program plans too little: on the main and on the side stream.
    unplanned_workspace: [u64; 2],
}

/// One for each distinct command. Launching points it at a command's memory.
#[derive(Clone, Copy)]
struct Kernel {
    launcher: usize,
    position: usize,
}

/// What launching needs of a stage, in flat arrays.
struct PreparedStage {
    /// What it touches, sorted, and where each is in the launch under way.
    regions: Vec<Region>,
    bases: Vec<Address>,
    launches: Vec<Launch>,
    operands: Vec<Location>,
}

struct Launch {
    /// None for a foreign command.
    kernel: Option<Kernel>,
    operands: Range<usize>,
    /// The planned workspace, if that is enough.
    workspace: Option<Location>,
}

/// A place, with its region by position among the stage's.
#[derive(Clone, Copy)]
struct Location {
    region: usize,
    offset: usize,
}

impl Kernels {
    /// Prepares each distinct command, and tells `progress` how many are done and how many there are.
    pub fn prepare(
        program: &Program,
        device: &Device,
        mut launchers: Launchers,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Self> {
        let (mut batches, mut distinct) = (vec![Vec::new(); launchers.len()], HashMap::new());
        let kernel_of = |command| {
            if is_foreign(command) {
                return Ok(None);
            }
            let launcher = launchers.iter().position(|launcher| launcher.takes(command));
            let launcher = launcher.ok_or_else(|| Error::Misuse(format!("nothing can launch {}", located(command))))?;
            Ok(Some(*distinct.entry(Signature::of(command)).or_insert_with(|| {
                batches[launcher].push(command);
                Kernel { launcher, position: batches[launcher].len() - 1 }
            })))
        };
        let mut of_commands = all_commands(program).map(kernel_of).collect::<Result<Vec<_>>>()?.into_iter();

        let (mut done, total) = (0, distinct.len());
        progress(done, total);
        for (launcher, batch) in launchers.iter_mut().zip(&batches).filter(|(_, batch)| !batch.is_empty()) {
            launcher.prepare(program, device, batch, &mut || {
                done += 1;
                progress(done, total);
            })?;
        }

        let most_operands = all_commands(program).map(|command| device_operands(command).count()).max();
        let addresses = Vec::with_capacity(most_operands.unwrap_or(0));
        let mut kernels = Self { launchers, stages: Vec::new(), addresses, unplanned_workspace: [0; 2] };
        Stage::ALL.iter().for_each(|&stage| kernels.add_stage(program.stage(stage), &mut of_commands));
        Ok(kernels)
    }

    pub fn unplanned_workspace(&self) -> [u64; 2] {
        self.unplanned_workspace
    }

    /// Says where the regions of a stage are for the launches to come, or names one for which `base` gives no address.
    pub fn bind(&mut self, stage: Stage, base: impl Fn(Region) -> Option<Address>) -> Result<(), Region> {
        let PreparedStage { regions, bases, .. } = &mut self.stages[stage as usize];
        regions.iter().zip(bases).try_for_each(|(&region, bound)| base(region).map(|at| *bound = at).ok_or(region))
    }

    /// Queues the command at `index` of a stage that is bound. `unplanned` is the extra workspace of `stream`.
    ///
    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    pub unsafe fn launch(
        &mut self,
        stage: Stage,
        index: usize,
        unplanned: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        let prepared = &self.stages[stage as usize];
        let Launch { kernel: Some(kernel), operands, workspace } = &prepared.launches[index] else { return Ok(()) };
        let address = |at: &Location| prepared.bases[at.region].offset(at.offset);
        self.addresses.clear();
        self.addresses.extend(prepared.operands[operands.clone()].iter().map(address));
        let workspace = workspace.as_ref().map_or(unplanned, address);
        // SAFETY: the caller vouches for the regions, and the memory plan keeps each operand inside its own.
        unsafe { self.launchers[kernel.launcher].launch(kernel.position, &self.addresses, workspace, stream) }
    }

    fn add_stage(&mut self, plan: &StagePlan, kernels: impl Iterator<Item = Option<Kernel>>) {
        let regions = Vec::from_iter(plan.regions());
        let locate = |place: Place| Location {
            region: regions.partition_point(|&region| region < place.region),
            offset: place.offset as usize,
        };
        let mut operands = Vec::new();
        let launch = |(command, kernel): (&Command, Option<Kernel>)| {
            let start = operands.len();
            operands.extend(device_operands(command).map(|(.., place)| locate(place)));
            let needed = kernel.map_or(0, |it| self.launchers[it.launcher].workspace_bytes(it.position));
            let planned = command.workspace.filter(|planned| planned.bytes >= needed);
            if planned.is_none() {
                let most = &mut self.unplanned_workspace[usize::from(command.is_on_side_stream)];
                *most = needed.next_multiple_of(WORKSPACE_ALIGNMENT).max(*most);
            }
            Launch { kernel, operands: start..operands.len(), workspace: planned.map(|planned| locate(planned.place)) }
        };
        let launches = plan.commands.iter().zip(kernels).map(launch).collect();
        self.stages.push(PreparedStage { bases: vec![Address(0); regions.len()], regions, launches, operands });
    }
}
