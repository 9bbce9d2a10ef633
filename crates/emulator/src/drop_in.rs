//! What the drop-in `libascendcl.so` exports: one machine, set up from the environment.

use std::ffi::c_char;
use std::sync::{Arc, LazyLock};

pub use crate::abi::*;
use crate::environment::create_devices;
pub use crate::generated::*;
use crate::runtime::{self, Device};
use crate::trace::{Record, Writer};

static DEVICES: LazyLock<Option<Vec<Arc<Device>>>> = LazyLock::new(|| create_devices().map_err(refuse_to_start).ok());

/// Creates the devices, once. Every export calls this first.
pub fn start() {
    LazyLock::force(&DEVICES);
}

/// Ends a section of each trace and, unless `label` is null or empty, starts the next. Returns whether that worked.
///
/// # Safety
/// `label` is null or a C string.
pub unsafe fn mark(label: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let label = unsafe { text(label) }.unwrap_or_default();
    let current = runtime::try_current().map(|context| context.device.index);
    let mark = |device: &Arc<Device>| match &mut device.state().trace {
        Some(trace) if current == Some(device.index) => trace.write(&Record::Mark(label.clone())).is_ok(),
        Some(trace) => trace.mark_if_used(&label).is_ok(),
        None => true,
    };
    DEVICES.as_ref().is_some_and(|devices| devices.iter().all(mark))
}

/// Sends the current device's trace to a new file from now on. Returns whether there is a device.
///
/// # Safety
/// `path` is null or a C string.
pub unsafe fn trace_to(path: *const c_char) -> bool {
    start();
    // SAFETY: the caller's promise.
    let (Ok(path), Ok(device)) = (unsafe { text(path) }, runtime::current_or_first()) else { return false };
    device.state().trace = Some(Writer::new(path.into(), &device.chip));
    true
}
