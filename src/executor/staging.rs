//! Keeps kernels, which store whole blocks, from writing past the end of a caller's tensor.

use std::collections::{BTreeMap, BTreeSet};

use jumar_acl::{Address, BoundStream, Memory, Stream};
use jumar_ir::Stage;
use jumar_passes::{Operand, Program, Region};

use super::{Bindings, Device};
use crate::Result;

/// Kernels store whole blocks of this size.
pub(crate) const BLOCK_BYTES: u64 = 32;
const ALIGNMENT: u64 = 64;

/// The caller's tensors that one stage writes and that end inside a block, each with a stand-in that has no neighbour.
#[derive(Default)]
pub(super) struct Staging {
    stand_ins: BTreeMap<Region, StandIn>,
    bytes: u64,
    /// The stand-ins of each stream that has needed any. A stream uses them in order, so one set serves all its launches.
    blocks: BTreeMap<usize, Memory>,
}

struct StandIn {
    offset: usize,
    bytes: usize,
}

impl Staging {
    pub fn of(program: &Program, stage: Stage) -> Self {
        let results = program.stage(stage).commands.iter().flat_map(|command| &command.outputs);
        let written: BTreeSet<_> = results
            .filter_map(|result| if let Operand::Device(_, at) = result { Some(at.region) } else { None })
            .collect();
        let (graph, mut staging) = (program.graph(), Self::default());
        for region in written {
            let bytes = match region {
                Region::Input(position) => graph.ty(graph.inputs()[position]).bytes(),
                Region::Output(position) => graph.ty(graph.outputs()[position].value).bytes(),
                _ => continue,
            };
            if !bytes.is_multiple_of(BLOCK_BYTES) {
                staging.stand_ins.insert(region, StandIn { offset: staging.bytes as usize, bytes: bytes as usize });
                staging.bytes += (bytes + BLOCK_BYTES).next_multiple_of(ALIGNMENT);
            }
        }
        staging
    }

    /// The stand-ins for a launch on `stream`, if it needs any. Only the first such launch allocates.
    pub fn on(&mut self, device: &Device, stream: &Stream, bindings: &Bindings<'_>) -> Result<Option<StandIns<'_>>> {
        if bindings.has_slack || self.stand_ins.is_empty() {
            return Ok(None);
        }
        if !self.blocks.contains_key(&stream.id()) {
            self.blocks.insert(stream.id(), device.allocate(self.bytes, "padded copies of the caller's tensors")?);
        }
        Ok(Some(StandIns { of: &self.stand_ins, block: self.blocks[&stream.id()].address() }))
    }
}

/// The stand-ins of one launch.
pub(super) struct StandIns<'a> {
    of: &'a BTreeMap<Region, StandIn>,
    block: Address,
}

impl StandIns<'_> {
    pub fn address(&self, region: Region) -> Option<Address> {
        self.of.get(&region).map(|stand_in| self.block.offset(stand_in.offset))
    }

    /// Queues filling those of the inputs, and if the stage is under way those of the outputs too.
    ///
    /// # Safety
    /// As for [`Executable::launch`](super::Executable::launch).
    pub unsafe fn fill(&self, stream: &BoundStream<'_>, bindings: &Bindings<'_>, is_under_way: bool) -> Result<()> {
        let has_contents = |region: &Region| is_under_way || matches!(region, Region::Input(_));
        for (&region, stand_in) in self.of.iter().filter(|(region, _)| has_contents(region)) {
            // SAFETY: the caller's promise; the block lives as long as the executable.
            unsafe { stream.copy(self.block.offset(stand_in.offset), bindings.address(region), stand_in.bytes) }?;
        }
        Ok(())
    }

    /// Queues copying exactly each tensor's bytes to the caller.
    ///
    /// # Safety
    /// As for [`fill`](Self::fill).
    pub unsafe fn deliver(&self, stream: &BoundStream<'_>, bindings: &Bindings<'_>) -> Result<()> {
        for (&region, stand_in) in self.of {
            // SAFETY: as above.
            unsafe { stream.copy(bindings.address(region), self.block.offset(stand_in.offset), stand_in.bytes) }?;
        }
        Ok(())
    }
}
