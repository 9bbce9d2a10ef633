//! Capturing and replaying graphs.

use std::sync::Arc;

use jumar_acl::sys::*;

use super::stream::{device_of, on_stream};
use super::{answer, handle, null};
use crate::catalog::Family;
use crate::fault::{Result, ensure, fault};
use crate::runtime::{self, Device, Locked, Mode, Token};

const MODES: [(aclmdlRICaptureMode, Mode); 3] = [
    (aclmdlRICaptureMode::GLOBAL, Mode::Global),
    (aclmdlRICaptureMode::THREAD_LOCAL, Mode::ThreadLocal),
    (aclmdlRICaptureMode::RELAXED, Mode::Relaxed),
];

fn parse_mode(mode: aclmdlRICaptureMode) -> Result<Mode> {
    let found = MODES.iter().find(|row| row.0 == mode);
    found.map(|row| row.1).ok_or_else(|| fault!(RUNTIME_PARAM_INVALID, "{mode:?} is not a mode of capture"))
}

/// Does `work` on a stream that may capture.
fn on_capturable<T>(stream: aclrtStream, work: impl FnOnce(&mut Locked, Token) -> Result<T>) -> Result<T> {
    on_stream(stream, |state, resolved| {
        let can_capture = state.chip.family != Family::Ascend910;
        ensure!(can_capture, FEATURE_NOT_SUPPORTED, "the {} cannot capture graphs", state.chip.name());
        ensure!(!stream.is_null(), RUNTIME_PARAM_INVALID, "the default stream cannot capture a graph");
        work(state, resolved)
    })
}

fn holder(graph: aclmdlRI) -> Result<Arc<Device>> {
    runtime::holder("graph", graph.addr(), |state, graph| state.graphs.exists(graph))
}

pub(super) fn aclmdlRICaptureBegin(stream: aclrtStream, mode: aclmdlRICaptureMode) -> Result {
    let (context, mode) = (runtime::current()?.token, parse_mode(mode)?);
    on_capturable(stream, |state, stream| state.begin_capture(context, stream, mode))
}

/// Either answer may be left out, and the stream may be of any device.
pub(super) unsafe fn aclmdlRICaptureGetInfo(
    stream: aclrtStream,
    status: *mut aclmdlRICaptureStatus,
    graph: *mut aclmdlRI,
) -> Result {
    ensure!(!stream.is_null(), RUNTIME_PARAM_INVALID, "the default stream cannot capture a graph");
    let (found, token) = device_of(stream)?.state().graphs.capture_info(stream.addr());
    // SAFETY: ACL's contract.
    unsafe { answer(status, || Ok(found)).or(answer(graph, || Ok(handle(token)))) }
}

pub(super) unsafe fn aclmdlRICaptureEnd(stream: aclrtStream, graph: *mut aclmdlRI) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(graph, || on_capturable(stream, |state, stream| state.end_capture(stream)).map(handle)) }
}

pub(super) unsafe fn aclmdlRICaptureThreadExchangeMode(mode: *mut aclmdlRICaptureMode) -> Result {
    // SAFETY: ACL's contract.
    let mode = unsafe { mode.as_mut() }.ok_or_else(null)?;
    *mode = MODES[parse_mode(*mode)?.exchange() as usize].0;
    Ok(())
}

pub(super) fn aclmdlRICaptureTaskGrpBegin(stream: aclrtStream) -> Result {
    on_capturable(stream, |state, stream| state.graphs.begin_group(stream))
}

pub(super) unsafe fn aclmdlRICaptureTaskGrpEnd(stream: aclrtStream, group: *mut aclrtTaskGrp) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(group, || on_capturable(stream, |state, stream| state.graphs.end_group(stream)).map(handle)) }
}

pub(super) fn aclmdlRICaptureTaskUpdateBegin(stream: aclrtStream, group: aclrtTaskGrp) -> Result {
    on_capturable(stream, |state, stream| state.graphs.begin_update(stream, group.addr()))
}

pub(super) fn aclmdlRICaptureTaskUpdateEnd(stream: aclrtStream) -> Result {
    on_capturable(stream, |state, stream| state.graphs.end_update(stream))
}

pub(super) unsafe fn aclmdlRIGetId(graph: aclmdlRI, id: *mut u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(id, || holder(graph).map(|_| runtime::short_id(graph.addr()))) }
}

pub(super) fn aclmdlRIExecuteAsync(graph: aclmdlRI, stream: aclrtStream) -> Result {
    let device = runtime::current()?.device;
    ensure!(holder(graph)?.index == device.index, MODEL_CONTEXT, "the graph is of another device");
    on_stream(stream, |state, stream| state.replay(stream, graph.addr()))?;
    runtime::serve_callbacks(&device)
}

pub(super) fn aclmdlRIDestroy(graph: aclmdlRI) -> Result {
    holder(graph)?.state().destroy_graph(graph.addr())
}
