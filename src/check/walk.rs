//! Reading what each command writes.

use jumar_ir::{Literal, Property, TensorType};
use jumar_passes::{Command, Place, Program};

use crate::executor::{device_operands, unblock};
use crate::{Result, Saved};

/// A result of a command, as it lies in memory.
pub(super) struct Written<'a> {
    /// Which of the command's results it is.
    pub position: usize,
    pub ty: &'a TensorType,
    pub place: Place,
}

impl Written<'_> {
    pub fn stored(&self, call: &Saved<'_>) -> Result<Vec<u8>> {
        let mut stored = vec![0; self.ty.bytes() as usize];
        call.memory(self.place.region).read(self.place.offset as usize, &mut stored)?;
        Ok(stored)
    }

    pub fn read(&self, call: &Saved<'_>) -> Result<Literal> {
        unblock(self.stored(call)?, self.ty)
    }
}

/// The results that mean the same on every device. A kernel need not write one that nothing reads, and the layout of
/// a bit mask is between the kernels that write and read it.
pub(super) fn meaningful_results<'a>(program: &'a Program, command: &'a Command) -> impl Iterator<Item = Written<'a>> {
    let graph = program.graph();
    let is_read = move |position: usize| {
        let result = command.node.result(position);
        command.is_copy
            || graph.users(result).next().is_some()
            || graph.outputs().iter().any(|output| output.value == result)
    };
    let results = device_operands(command).filter_map(|(position, ty, place)| {
        Some(Written { position: position.checked_sub(command.inputs.len())?, ty, place })
    });
    results.filter(move |Written { position, .. }| {
        let is_mask = *position == 1 && command.op.has_property(Property::GivesBitMask);
        !is_mask && is_read(*position)
    })
}
