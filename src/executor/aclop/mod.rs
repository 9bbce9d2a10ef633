//! The launcher for aclop: single operators that CANN compiles on the user's machine.

#![expect(clippy::disallowed_types, clippy::disallowed_methods, reason = "this is the one home of aclop")]

mod describe;
mod options;
mod precision;

use jumar_acl::{Address, BoundStream, Interface, Op};

use jumar_passes::{Command, Operand, Program};
pub(super) use options::Options;
pub use precision::precision_loss;

use super::Device;
use super::command::{device_operands, located, operands};
use super::launcher::Launcher;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Aclop {
    kernels: Vec<Kernel>,
}

struct Kernel {
    op: Op,
    /// Where each address of a launch goes.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
enum Slot {
    Input(usize),
    Output(usize),
}

impl Launcher for Aclop {
    fn takes(&self, command: &Command) -> bool {
        command.op.interface() == Some(jumar_ir::Interface::Aclop)
    }

    fn prepare(
        &mut self,
        program: &Program,
        device: &Device,
        commands: &[&Command],
        done: &mut dyn FnMut(),
    ) -> Result<()> {
        device.context().acl().require(Interface::Aclop)?;
        // Compiling can take minutes, so a refusal comes first.
        let has_strides = |command: &Command| operands(command).any(|operand| matches!(operand, Operand::Strided(..)));
        if let Some(command) = commands.iter().find(|command| has_strides(command)) {
            let limit = "aclop takes only a dense view that starts on a multiple of 64 bytes";
            return Err(Error::Misuse(format!("{}: {limit}", located(command))));
        }
        for command in commands {
            // The AI CPU's kernels take their shapes at launch, whatever the option says.
            let compile = |jit_is_on| describe::compile(device, command, jit_is_on && !program.is_on_ai_cpu(command));
            let op = device.aclop_options().with_jit(device.context(), compile)?;
            let slot = |at: usize| at.checked_sub(command.inputs.len()).map_or(Slot::Input(at), Slot::Output);
            self.kernels.push(Kernel { op, slots: device_operands(command).map(|(at, ..)| slot(at)).collect() });
            done();
        }
        Ok(())
    }

    /// CANN allocates a kernel's workspace itself, and does not say how much.
    fn workspace_bytes(&self, _kernel: usize) -> u64 {
        0
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        operands: &[Address],
        _workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        let Kernel { op, slots } = &mut self.kernels[kernel];
        for (&slot, &address) in slots.iter().zip(operands) {
            match slot {
                Slot::Input(index) => op.set_input(index, address)?,
                Slot::Output(index) => op.set_output(index, address)?,
            }
        }
        // SAFETY: the caller's promise.
        unsafe { op.launch(stream) }
    }
}
