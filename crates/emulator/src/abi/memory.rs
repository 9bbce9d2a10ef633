//! Allocating, copying and filling.

use jumar_acl::sys::*;

use super::stream::on_stream;
use super::{answer, handle, list, null};
use crate::fault::{Fault, Result, ensure, fault};
use crate::runtime::{self, Locked, PINNED, Task, lock};

pub(super) unsafe fn aclrtMalloc(address: *mut *mut c_void, size: usize, _: aclrtMemMallocPolicy) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(address, || runtime::current()?.device.state().allocate(size).map(handle)) }
}

pub(super) use aclrtMalloc as aclrtMallocAlign32;

pub(super) fn aclrtFree(address: *mut c_void) -> Result {
    let owner = runtime::owner_of(address.addr());
    owner.map_or_else(runtime::current_or_first, runtime::device)?.state().free(address.addr())
}

pub(super) unsafe fn aclrtMallocHost(address: *mut *mut c_void, size: usize) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(address, || lock(&PINNED).allocate(size).map(handle)) }
}

pub(super) unsafe fn aclrtMallocHostWithCfg(address: *mut *mut c_void, size: u64, _: *mut aclrtMallocConfig) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclrtMallocHost(address, size as usize) }
}

pub(super) unsafe fn aclrtHostRegisterV2(address: *mut c_void, size: u64, _flags: u32) -> Result {
    ensure!(runtime::owner_of(address.addr()).is_none(), INVALID_PARAM, "{address:?} is device memory");
    // SAFETY: ACL's contract.
    unsafe { lock(&PINNED).register(address.expose_provenance(), size as usize) }
}

pub(super) fn aclrtHostUnregister(address: *mut c_void) -> Result {
    lock(&PINNED).unregister(address.addr())
}

pub(super) unsafe fn aclrtPointerGetAttributes(address: *const c_void, out: *mut aclrtPtrAttributes) -> Result {
    let (id, kind) = match runtime::owner_of(address.addr()) {
        Some(device) => (device.unsigned_abs(), aclrtMemLocationType::DEVICE),
        None if lock(&PINNED).holds(address.addr(), 1) => (0, aclrtMemLocationType::HOST),
        None => (0, aclrtMemLocationType::UNREGISTERED),
    };
    let attributes = aclrtPtrAttributes { location: aclrtMemLocation { id, kind }, page_size: 4096, reserved: [0; 4] };
    // SAFETY: ACL's contract.
    unsafe { answer(out, || Ok(attributes)) }
}

pub(super) fn aclrtFreeHost(address: *mut c_void) -> Result {
    lock(&PINNED).free(address.addr())
}

pub(super) unsafe fn aclrtGetMemInfo(_: aclrtMemAttr, free: *mut usize, total: *mut usize) -> Result {
    let device = runtime::current()?.device;
    let memory = &device.state().memory;
    // SAFETY: ACL's contract.
    unsafe { answer(free, || Ok(memory.available())).and(answer(total, || Ok(memory.capacity))) }
}

fn check_capacity(capacity: usize, count: usize) -> Result {
    ensure!(count <= capacity, INVALID_PARAM, "{count} bytes do not fit a destination of {capacity}");
    Ok(())
}

/// # Safety
/// Whichever side `kind` puts on the host has `count` bytes.
unsafe fn copy_now(
    state: &mut Locked,
    dst: *mut c_void,
    src: *const c_void,
    count: usize,
    kind: aclrtMemcpyKind,
) -> Result {
    if count == 0 {
        return Ok(());
    }
    if dst.is_null() || src.is_null() {
        return Err(null());
    }
    let on_host = match kind {
        aclrtMemcpyKind::HOST_TO_HOST => &[dst.addr(), src.addr()][..],
        aclrtMemcpyKind::HOST_TO_DEVICE => &[src.addr()],
        aclrtMemcpyKind::DEVICE_TO_HOST => &[dst.addr()],
        _ => &[],
    };
    if let Some(address) = on_host.iter().find(|&&address| runtime::owner_of(address).is_some()) {
        return Err(fault!(INVALID_PARAM, "{address:#x} is device memory, but {kind:?} takes it for the host's"));
    }
    match kind {
        aclrtMemcpyKind::DEVICE_TO_DEVICE => {
            return state.perform(&Task::Copy { target: dst.addr(), source: src.addr(), count });
        }
        aclrtMemcpyKind::HOST_TO_HOST => {
            // SAFETY: the caller's promise.
            unsafe { std::ptr::copy(src.cast::<u8>(), dst.cast(), count) };
            return Ok(());
        }
        // SAFETY: the caller's promise.
        aclrtMemcpyKind::HOST_TO_DEVICE => state.memory.write(dst.addr(), unsafe { list(src.cast(), count) }?)?,
        aclrtMemcpyKind::DEVICE_TO_HOST => {
            // SAFETY: the caller's promise.
            state.memory.read(src.addr(), unsafe { std::slice::from_raw_parts_mut(dst.cast(), count) })?;
        }
        _ => return Err(fault!(INVALID_PARAM, "the kind of copy {kind:?} is not modelled")),
    }
    state.count_host_copy(count)
}

pub(super) unsafe fn aclrtMemcpy(
    dst: *mut c_void,
    capacity: usize,
    src: *const c_void,
    count: usize,
    kind: aclrtMemcpyKind,
) -> Result {
    check_capacity(capacity, count)?;
    let context = runtime::current()?;
    let mut state = context.device.state();
    state.graphs.check_unsafe_call(context.token, "aclrtMemcpy")?;
    // SAFETY: ACL's contract.
    unsafe { copy_now(&mut state, dst, src, count, kind) }
}

pub(super) unsafe fn aclrtMemcpyAsync(
    dst: *mut c_void,
    capacity: usize,
    src: *const c_void,
    count: usize,
    kind: aclrtMemcpyKind,
    stream: aclrtStream,
) -> Result {
    check_capacity(capacity, count)?;
    ensure!(kind != aclrtMemcpyKind::HOST_TO_HOST, INVALID_PARAM, "a copy within the host cannot be queued");
    let (context, target, source) = (runtime::current()?.token, dst.addr(), src.addr());
    let is_pinned = |address| lock(&PINNED).holds(address, count);
    let task = match kind {
        aclrtMemcpyKind::DEVICE_TO_DEVICE => Some(Task::Copy { target, source, count }),
        aclrtMemcpyKind::HOST_TO_DEVICE if is_pinned(source) => Some(Task::Upload { target, pinned: source, count }),
        aclrtMemcpyKind::DEVICE_TO_HOST if is_pinned(target) => Some(Task::Download { pinned: target, source, count }),
        _ => None,
    };
    on_stream(stream, |state, stream| match task {
        Some(task) => state.issue(stream, task),
        // With pageable memory the call returns after the copy.
        None => {
            let is_capturing = state.graphs.is_capturing(stream);
            ensure!(!is_capturing, RUNTIME_PARAM_INVALID, "a captured copy needs pinned host memory, not pageable");
            let is_legal = state.graphs.check_unsafe_call(context, "a copy with pageable host memory");
            is_legal.map_err(|fault| Fault { status: aclError::CAPTURE_MODE_BLOCKS_ASYNC, ..fault })?;
            state.wait(state.streams.end(stream), None)?;
            // SAFETY: ACL's contract.
            unsafe { copy_now(state, dst, src, count, kind) }
        }
    })
}

pub(super) use aclrtMemcpyAsync as aclrtMemcpyAsyncWithCondition;

pub(super) fn aclrtMemset(dst: *mut c_void, capacity: usize, value: i32, count: usize) -> Result {
    check_capacity(capacity, count)?;
    let context = runtime::current()?;
    let mut state = context.device.state();
    state.graphs.check_unsafe_call(context.token, "aclrtMemset")?;
    state.perform(&Task::Fill { target: dst.addr(), value: value as u8, count })
}

pub(super) fn aclrtMemsetAsync(
    dst: *mut c_void,
    capacity: usize,
    value: i32,
    count: usize,
    stream: aclrtStream,
) -> Result {
    check_capacity(capacity, count)?;
    on_stream(stream, |state, stream| state.issue(stream, Task::Fill { target: dst.addr(), value: value as u8, count }))
}
