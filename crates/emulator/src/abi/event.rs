//! Events, and waiting for a value in memory.

use std::sync::Arc;

use jumar_acl::sys::*;

use super::stream::on_stream;
use super::{answer, handle};
use crate::fault::{Result, ensure, fault};
use crate::runtime::{self, Cell, Condition, Device, EventKind, Point, Step};

/// `ACL_EVENT_EXTERNAL`.
const EXTERNAL: u32 = 0x20;
/// `ACL_EVENT_IPC`.
const SHARED: u32 = 0x40;

fn holder(event: aclrtEvent) -> Result<Arc<Device>> {
    runtime::holder("event", event.addr(), |state, event| state.events.exists(event))
}

/// The event's device, and where it was last recorded.
fn locate(event: aclrtEvent) -> Result<(Arc<Device>, Option<Point>)> {
    let device = holder(event)?;
    let point = device.state().events.point(event.addr())?;
    Ok((device, point))
}

/// # Safety
/// `event` is null or writable.
unsafe fn create(event: *mut aclrtEvent, flags: u32, usual: EventKind) -> Result {
    ensure!(flags & SHARED == 0, API_NOT_SUPPORTED, "Jumar's emulator lacks events that processes share");
    let kind = if flags & EXTERNAL == 0 { usual } else { EventKind::External };
    // SAFETY: the caller's promise.
    unsafe { answer(event, || Ok(handle(runtime::current()?.device.state().events.create(kind)))) }
}

pub(super) unsafe fn aclrtCreateEvent(event: *mut aclrtEvent) -> Result {
    // SAFETY: ACL's contract.
    unsafe { create(event, 0, EventKind::Plain) }
}

pub(super) unsafe fn aclrtCreateEventWithFlag(event: *mut aclrtEvent, flags: u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { create(event, flags, EventKind::Plain) }
}

pub(super) unsafe fn aclrtCreateEventExWithFlag(event: *mut aclrtEvent, flags: u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { create(event, flags, EventKind::Capturable) }
}

pub(super) fn aclrtDestroyEvent(event: aclrtEvent) -> Result {
    holder(event).map(|device| device.state().events.destroy(event.addr()))
}

pub(super) fn aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.record_event(stream, event.addr()))
}

pub(super) fn aclrtResetEvent(event: aclrtEvent, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.reset_event(stream, event.addr()))
}

pub(super) fn aclrtStreamWaitEvent(stream: aclrtStream, event: aclrtEvent) -> Result {
    if holder(event)?.index == runtime::current()?.device.index {
        return on_stream(stream, |state, stream| state.wait_for_event(stream, event.addr()));
    }
    let (peer, point) = locate(event)?;
    let step = point.map(|point| Step::WaitForPeer(Arc::downgrade(&peer), point));
    on_stream(stream, |state, stream| step.map_or(Ok(()), |step| state.submit(stream, step)))
}

pub(super) fn aclrtSynchronizeEvent(event: aclrtEvent) -> Result {
    let (device, point) = locate(event)?;
    point.map_or(Ok(()), |point| device.state().synchronize(point))
}

/// Asking runs the work, or a client that polls would wait for ever.
pub(super) unsafe fn aclrtQueryEventStatus(event: aclrtEvent, status: *mut aclrtEventRecordedStatus) -> Result {
    let (device, point) = locate(event)?;
    let is_reached = point.is_none_or(|point| device.state().advance(point));
    let found = if is_reached { aclrtEventRecordedStatus::COMPLETE } else { aclrtEventRecordedStatus::NOT_READY };
    // SAFETY: ACL's contract.
    unsafe { answer(status, || Ok(found)) }
}

fn modelled_seconds(event: aclrtEvent) -> Result<f64> {
    let point = locate(event)?.1;
    point.map(|point| point.seconds).ok_or_else(|| fault!(INVALID_PARAM, "the event {event:?} was never recorded"))
}

pub(super) unsafe fn aclrtEventElapsedTime(milliseconds: *mut f32, start: aclrtEvent, end: aclrtEvent) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(milliseconds, || Ok((1e3 * (modelled_seconds(end)? - modelled_seconds(start)?)) as f32)) }
}

pub(super) unsafe fn aclrtEventGetTimestamp(event: aclrtEvent, microseconds: *mut u64) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(microseconds, || Ok((1e6 * modelled_seconds(event)?) as u64)) }
}

pub(super) fn aclrtValueWrite(address: *mut c_void, value: u64, _flags: u32, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.submit(stream, Step::Write(Cell::Word(address.addr()), value)))
}

pub(super) fn aclrtValueWait(address: *mut c_void, value: u64, test: u32, stream: aclrtStream) -> Result {
    // ACL_STREAM_WAIT_VALUE_GEQ, _EQ, _AND and _NOR.
    let tests: [fn(u64, u64) -> bool; 4] = [|a, b| a >= b, |a, b| a == b, |a, b| a & b != 0, |a, b| !(a | b) != 0];
    let test = *tests.get(test as usize).ok_or_else(|| fault!(INVALID_PARAM, "{test} is not a test of a value"))?;
    let step = Step::Until(Cell::Word(address.addr()), Condition(test, value));
    on_stream(stream, |state, stream| state.submit(stream, step))
}
