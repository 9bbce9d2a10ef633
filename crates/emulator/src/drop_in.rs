//! What the drop-in `libascendcl.so` exports: one chip, set up from the environment.

use std::env;
use std::ffi::c_char;
use std::sync::LazyLock;

use crate::Emulator;
pub use crate::abi::*;

const DEFAULT_SOC: &str = "Ascend910B2";

static EMULATOR: LazyLock<Option<Emulator>> = LazyLock::new(|| from_environment().map_err(refuse_to_start).ok());

fn from_environment() -> Result<Emulator, String> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
    let soc = setting("JUMAR_EMULATOR_SOC").unwrap_or(DEFAULT_SOC.into());
    let create = match setting("JUMAR_EMULATOR_DRY") {
        Some(dry) if dry == "1" => Emulator::dry,
        Some(dry) if dry != "0" => return Err(format!("JUMAR_EMULATOR_DRY must be 0 or 1, not {dry:?}")),
        _ => Emulator::new,
    };
    let emulator = create(&soc.to_string_lossy()).map_err(|error| format!("JUMAR_EMULATOR_SOC: {error}"))?;
    if let Some(path) = setting("JUMAR_EMULATOR_TRACE") {
        emulator.trace_to(path);
    }
    emulator.break_kernel(env::var("JUMAR_EMULATOR_BREAK").ok().as_deref());
    Ok(emulator)
}

/// Creates the chip, once. Every export calls this first.
pub fn start() {
    LazyLock::force(&EMULATOR);
}

/// Ends a section of the trace and, unless `label` is null or empty, starts the next. Returns whether that worked.
///
/// # Safety
/// `label` is null or a C string.
pub unsafe fn mark(label: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let label = unsafe { text(label) }.unwrap_or_default();
    EMULATOR.as_ref().is_some_and(|emulator| emulator.mark(&label).is_ok())
}
