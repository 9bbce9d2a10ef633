//! Stepping around a stage's foreign commands, and handing their tensors to Python and back.

use std::ops::Range;

use jumar::ir::Dialect;
use jumar::passes::{Command, Operand, Place};
use jumar::{Program, Stage};
use pyo3::prelude::*;

/// Where the tensors of foreign commands lie, and how the other commands are launched.
pub(crate) trait Exchange {
    fn launch(&mut self, commands: Range<usize>) -> PyResult<()>;

    /// # Safety
    /// The address must have room for `bytes`.
    unsafe fn export(&self, place: Place, address: usize, bytes: usize) -> PyResult<()>;

    /// # Safety
    /// The address must hold `bytes`.
    unsafe fn import(&self, place: Place, address: usize, bytes: usize) -> PyResult<()>;
}

/// Runs a stage. `host` is the package's `ForeignAddresses`, if the stage has foreign commands.
pub(crate) fn run(program: &Program, stage: Stage, host: Option<&Py<PyAny>>, on: &mut impl Exchange) -> PyResult<()> {
    let commands = &program.stage(stage).commands;
    let Some(host) = host else { return on.launch(0..commands.len()) };
    let mut start = 0;
    for (position, command) in commands.iter().enumerate().filter(|(_, it)| it.op.dialect() == Dialect::Foreign) {
        on.launch(start..position)?;
        call(program, command, host, on)?;
        start = position + 1;
    }
    on.launch(start..commands.len())
}

/// Python has no tensor for the token, which comes last on both sides.
fn call(program: &Program, command: &Command, host: &Py<PyAny>, on: &impl Exchange) -> PyResult<()> {
    let number = program.graph().node(command.node).int("call");
    let ask = |what: &str| Python::attach(|py| host.call_method1(py, what, (number,))?.extract::<Vec<usize>>(py));
    let extent = |operand: &Operand| operand.on_device().map(|(ty, place)| (place, ty.bytes() as usize));
    for ((place, bytes), address) in command.inputs.iter().filter_map(|(_, it)| extent(it)).zip(ask("operands")?) {
        // SAFETY: the package allocates each tensor by the type that it gave this operand.
        unsafe { on.export(place, address, bytes) }?;
    }
    for ((place, bytes), address) in command.outputs.iter().filter_map(extent).zip(ask("results")?) {
        // SAFETY: the package has checked each tensor against the type that it gave this result.
        unsafe { on.import(place, address, bytes) }?;
    }
    Ok(())
}
