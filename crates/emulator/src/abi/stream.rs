//! Streams and events.

use jumar_acl::sys::*;

use super::{answer, handle};
use crate::fault::{Result, ensure, fault};
use crate::runtime::{self, State, Task, Token};

/// Does `work` on a stream of the current context.
pub(super) fn on_stream<T>(stream: aclrtStream, work: impl FnOnce(&mut State, Token) -> Result<T>) -> Result<T> {
    let context = runtime::current()?;
    let mut state = context.device.state();
    let stream = state.streams.resolve(context.token, stream.addr())?;
    work(&mut state, stream)
}

fn on_device<T>(work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    work(&mut runtime::current()?.device.state())
}

pub(super) unsafe fn aclrtCreateStream(stream: *mut aclrtStream) -> Result {
    let context = runtime::current()?;
    // SAFETY: ACL's contract.
    unsafe { answer(stream, || Ok(handle(context.device.state().streams.create(context.token)))) }
}

pub(super) unsafe fn aclrtCreateStreamWithConfig(stream: *mut aclrtStream, _priority: u32, _flag: u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclrtCreateStream(stream) }
}

pub(super) fn aclrtDestroyStream(stream: aclrtStream) -> Result {
    let found = runtime::devices().any(|device| device.state().streams.destroy(stream.addr()));
    ensure!(found, INVALID_PARAM, "the stream {stream:?} does not exist");
    Ok(())
}

pub(super) use aclrtDestroyStream as aclrtDestroyStreamForce;

pub(super) fn aclrtSynchronizeStream(stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| {
        state.counters.synchronizes += 1;
        state.synchronize(state.streams.end(stream))
    })
}

pub(super) fn aclrtSynchronizeStreamWithTimeout(stream: aclrtStream, _timeout: i32) -> Result {
    aclrtSynchronizeStream(stream)
}

pub(super) fn aclrtSynchronizeDevice() -> Result {
    on_device(|state| {
        state.counters.synchronizes += 1;
        state.synchronize_all()
    })
}

pub(super) fn aclrtSynchronizeDeviceWithTimeout(_timeout: i32) -> Result {
    aclrtSynchronizeDevice()
}

/// Asking runs the work, or a client that polls would wait for ever.
pub(super) unsafe fn aclrtStreamQuery(stream: aclrtStream, status: *mut aclrtStreamStatus) -> Result {
    on_stream(stream, |state, stream| {
        state.advance(state.streams.end(stream));
        // SAFETY: ACL's contract.
        unsafe { answer(status, || Ok(aclrtStreamStatus::COMPLETE)) }
    })
}

pub(super) unsafe fn aclrtCreateEvent(event: *mut aclrtEvent) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(event, || on_device(|state| Ok(handle(state.streams.create_event())))) }
}

pub(super) unsafe fn aclrtCreateEventWithFlag(event: *mut aclrtEvent, _flag: u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclrtCreateEvent(event) }
}

pub(super) use aclrtCreateEventWithFlag as aclrtCreateEventExWithFlag;

pub(super) fn aclrtDestroyEvent(event: aclrtEvent) -> Result {
    let found = runtime::devices().any(|device| device.state().streams.destroy_event(event.addr()));
    ensure!(found, INVALID_PARAM, "the event {event:?} does not exist");
    Ok(())
}

pub(super) fn aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| {
        let point = state.streams.end(stream);
        state.streams.event(event.addr()).map(|event| *event = Some(point))
    })
}

pub(super) fn aclrtResetEvent(event: aclrtEvent, stream: aclrtStream) -> Result {
    on_stream(stream, |state, _| state.streams.event(event.addr()).map(|event| *event = None))
}

pub(super) fn aclrtStreamWaitEvent(stream: aclrtStream, event: aclrtEvent) -> Result {
    on_stream(stream, |state, stream| match *state.streams.event(event.addr())? {
        Some(point) => state.issue(stream, Task::Wait(point)),
        None => Ok(()),
    })
}

pub(super) fn aclrtSynchronizeEvent(event: aclrtEvent) -> Result {
    on_device(|state| (*state.streams.event(event.addr())?).map_or(Ok(()), |point| state.synchronize(point)))
}

/// Asking runs the work, or a client that polls would wait for ever.
pub(super) unsafe fn aclrtQueryEventStatus(event: aclrtEvent, status: *mut aclrtEventRecordedStatus) -> Result {
    let device = runtime::current_or_first()?;
    let mut state = device.state();
    if let Some(point) = *state.streams.event(event.addr())? {
        state.advance(point);
    }
    // SAFETY: ACL's contract.
    unsafe { answer(status, || Ok(aclrtEventRecordedStatus::COMPLETE)) }
}

/// The answer is modelled time.
pub(super) unsafe fn aclrtEventElapsedTime(milliseconds: *mut f32, start: aclrtEvent, end: aclrtEvent) -> Result {
    let seconds = |event: aclrtEvent| {
        let point = on_device(|state| state.streams.event(event.addr()).copied())?;
        point.map(|point| point.seconds).ok_or_else(|| fault!(INVALID_PARAM, "the event {event:?} was never recorded"))
    };
    // SAFETY: ACL's contract.
    unsafe { answer(milliseconds, || Ok((1e3 * (seconds(end)? - seconds(start)?)) as f32)) }
}
