//! A device against the emulator, one command at a time.

use jumar_ir::{Literal, Property, Stage};
use jumar_passes::{Command, Program};

use super::walk::meaningful_results;
use super::{Fault, Finding};
use crate::executor::{device_operands, listing, unblock};
use crate::testing::{Difference, Tolerance};
use crate::{Device, Executable, Result, Saved, Tensors};

/// Shows `observe` each command, its results on `device` by position, and how they differ from the emulator's, for as
/// long as it returns true. The emulator then takes over the device's results, so one fault is not seen twice.
/// Before that, `compiling` is told how many of the device's kernels are compiled.
pub(crate) fn compare_with_emulator(
    program: &Program,
    device: &Device,
    inputs: &Tensors,
    compiling: impl FnMut(usize, usize),
    mut observe: impl FnMut(&Command, &[(usize, Literal)], Option<Finding>) -> bool,
) -> Result<()> {
    let on_device = Executable::prepare(program.clone(), device, compiling)?;
    let on_emulator = Executable::prepare(program.clone(), &Device::emulator(program.chip())?, |_, _| {})?;
    let mut calls = [Saved::new(&on_device)?, Saved::new(&on_emulator)?];
    for &stage in Stage::ALL {
        calls.iter_mut().try_for_each(|call| call.enter(stage, inputs))?;
        let [tested, reference] = &calls;
        for (index, command) in program.stage(stage).commands.iter().enumerate() {
            calls.iter().try_for_each(|call| call.execute(stage, index..index + 1))?;
            let (mut results, mut finding) = (Vec::new(), None);
            for result in meaningful_results(program, command) {
                let (stored, expected) = (result.stored(tested)?, result.read(reference)?);
                reference.memory(result.place.region).write(result.place.offset as usize, &stored)?;
                let actual = unblock(stored, result.ty)?;
                finding = finding.or_else(|| disagreement(command, result.position, &actual, &expected));
                results.push((result.position, actual));
            }
            if !observe(command, &results, finding) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn disagreement(command: &Command, position: usize, actual: &Literal, expected: &Literal) -> Option<Finding> {
    // The emulator's random bits have the vendor's distribution, but need not be the vendor's bits.
    let is_random = command.op.has_property(Property::DrawsRandomly);
    let tolerance = Tolerance::of_dtypes(device_operands(command).map(|(_, ty, _)| ty.dtype));
    let difference = Difference::between(actual, expected);
    (!is_random && !difference.is_within(tolerance)).then(|| {
        let detail = format!("result {position} differs from the emulator's: {difference}");
        Finding::new(Fault::Kernel, &command.origin, listing(command), detail)
    })
}
