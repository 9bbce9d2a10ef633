//! Whether a run fits in the host's memory. An allocation that fails would abort the process, so this asks first.

use jumar_passes::{Command, Program};

use crate::executor::{all_commands, device_operands};
use crate::{Error, Report, Result};

/// Refuses a run of `program` on host tensors, with `emulators` emulated devices holding it at once, that would not fit.
pub(crate) fn require_for_run(program: &Program, emulators: u64) -> Result<()> {
    let report = Report::new(program);
    // A tensor on its way to or from the device exists twice, and so does one that an emulated kernel works on.
    let working = all_commands(program).map(widened_bytes).max().filter(|_| emulators > 0).unwrap_or(0);
    let copied = report.caller_bytes.saturating_add(working).saturating_mul(2);
    require(copied.saturating_add(report.peak_bytes.saturating_mul(emulators)))
}

/// Fails unless the host would grant `needed` bytes more. They are never touched, so asking costs nothing.
pub(crate) fn require(needed: u64) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(needed.try_into().unwrap_or(usize::MAX));
    std::hint::black_box(trial);
    granted.map_err(|_| Error::OutOfHostMemory { needed })
}

/// The emulator computes on floats as float32 and on all else as int64.
fn widened_bytes(command: &Command) -> u64 {
    let widened = device_operands(command).map(|(_, ty, _)| {
        let elements = jumar_ir::shape::numel(&ty.storage_shape()) as u64;
        elements * if ty.dtype.is_float() { 4 } else { 8 }
    });
    widened.fold(0, u64::saturating_add)
}
