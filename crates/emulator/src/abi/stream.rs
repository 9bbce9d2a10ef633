//! Streams, and the host functions that they run.

use std::sync::Arc;
use std::time::Duration;

use jumar_acl::sys::*;

use super::{answer, handle, null};
use crate::fault::Result;
use crate::runtime::{self, Callback, Device, Locked, Step, Token};

/// Does `work` on a stream of the current context.
pub(crate) fn on_stream<T>(stream: aclrtStream, work: impl FnOnce(&mut Locked, Token) -> Result<T>) -> Result<T> {
    let context = runtime::current()?;
    let mut state = context.device.state();
    let stream = state.streams.resolve(context.token, stream.addr())?;
    work(&mut state, stream)
}

/// The device that has a stream, which need not be the current one.
pub(super) fn device_of(stream: aclrtStream) -> Result<Arc<Device>> {
    runtime::holder("stream", stream.addr(), |state, stream| state.streams.exists(stream))
}

/// A negative number of milliseconds means no limit.
fn time_limit(milliseconds: i32) -> Option<Duration> {
    milliseconds.try_into().ok().map(Duration::from_millis)
}

pub(super) unsafe fn aclrtCreateStream(stream: *mut aclrtStream) -> Result {
    let context = runtime::current()?;
    // SAFETY: ACL's contract.
    unsafe { answer(stream, || context.device.state().create_stream(context.token).map(handle)) }
}

pub(super) unsafe fn aclrtCreateStreamWithConfig(stream: *mut aclrtStream, _priority: u32, _flag: u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclrtCreateStream(stream) }
}

pub(super) fn aclrtDestroyStream(stream: aclrtStream) -> Result {
    device_of(stream)?.state().destroy_stream(stream.addr())
}

pub(super) use aclrtDestroyStream as aclrtDestroyStreamForce;

pub(super) unsafe fn aclrtStreamGetId(stream: aclrtStream, id: *mut i32) -> Result {
    let stream = if stream.is_null() { runtime::current()?.token } else { device_of(stream).map(|_| stream.addr())? };
    // SAFETY: ACL's contract.
    unsafe { answer(id, || Ok(runtime::short_id(stream).cast_signed())) }
}

pub(super) fn aclrtSynchronizeStream(stream: aclrtStream) -> Result {
    aclrtSynchronizeStreamWithTimeout(stream, -1)
}

pub(super) fn aclrtSynchronizeStreamWithTimeout(stream: aclrtStream, timeout: i32) -> Result {
    on_stream(stream, |state, stream| {
        state.graphs.refuse_capturing(stream, "synchronize a stream")?;
        state.counters.synchronizes += 1;
        state.synchronize_within(state.streams.end(stream), time_limit(timeout))
    })
}

pub(super) fn aclrtSynchronizeDevice() -> Result {
    aclrtSynchronizeDeviceWithTimeout(-1)
}

pub(super) fn aclrtSynchronizeDeviceWithTimeout(timeout: i32) -> Result {
    let context = runtime::current()?;
    let mut state = context.device.state();
    state.counters.synchronizes += 1;
    state.synchronize_all(context.token, time_limit(timeout))
}

/// Asking runs the work, or a client that polls would wait for ever.
pub(super) unsafe fn aclrtStreamQuery(stream: aclrtStream, status: *mut aclrtStreamStatus) -> Result {
    on_stream(stream, |state, stream| {
        state.graphs.refuse_capturing(stream, "query a stream")?;
        let end = state.streams.end(stream);
        let found = if state.advance(end) { aclrtStreamStatus::COMPLETE } else { aclrtStreamStatus::NOT_READY };
        // SAFETY: ACL's contract.
        unsafe { answer(status, || Ok(found)) }
    })
}

pub(super) fn aclrtSubscribeReport(thread: u64, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.callbacks.subscribe(stream, thread))
}

pub(super) fn aclrtUnSubscribeReport(thread: u64, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.callbacks.unsubscribe(stream, thread))
}

pub(super) fn aclrtProcessReport(timeout: i32) -> Result {
    runtime::process_report(time_limit(timeout))
}

/// # Safety
/// Any thread may call `function` with `data`, whenever its turn comes.
unsafe fn bind(function: aclrtCallback, data: *mut c_void) -> Result<impl Fn() + Send + Sync + 'static> {
    let (function, data) = (function.ok_or_else(null)?, data.expose_provenance());
    // SAFETY: the caller's promise.
    Ok(move || unsafe { function(handle(data)) })
}

pub(super) unsafe fn aclrtLaunchCallback(
    function: aclrtCallback,
    data: *mut c_void,
    blocking: aclrtCallbackBlockType,
    stream: aclrtStream,
) -> Result {
    // SAFETY: ACL's contract.
    let function = unsafe { bind(function, data) }?;
    on_stream(stream, |state, stream| {
        let (subscriber, blocks) = (state.callbacks.subscriber(stream)?, blocking == aclrtCallbackBlockType::BLOCK);
        state.submit(stream, Step::Host(Callback::new(function, Some(subscriber), blocks)))
    })
}

pub(super) unsafe fn aclrtLaunchHostFunc(stream: aclrtStream, function: aclrtCallback, data: *mut c_void) -> Result {
    // SAFETY: ACL's contract.
    let function = unsafe { bind(function, data) }?;
    on_stream(stream, |state, stream| state.submit(stream, Step::Host(Callback::new(function, None, true))))?;
    runtime::serve_callbacks(&runtime::current()?.device)
}
