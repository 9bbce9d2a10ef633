//! HCCL's collectives, each described by what this rank swaps with every rank.

use jumar_acl::sys::*;

use super::list;
use super::stream::on_stream;
use crate::fault::{Result, ensure};
use crate::runtime::hccl::{Call, Communicator, Exchange, Operation, Span};
use crate::runtime::{self, Step};

const NOTHING: Span = Span { address: 0, size: 0 };

pub(super) fn call(name: &'static str, comm: HcclComm, dtype: HcclDataType) -> Result<Call> {
    Call::new(name, Communicator::find(comm.addr())?, &runtime::current()?.device, dtype)
}

pub(super) fn submit(operation: Operation, stream: aclrtStream) -> Result {
    on_stream(stream, |state, stream| state.submit(stream, Step::Exchange(Exchange::new(operation))))
}

/// Issues a collective whose `count` is the same on all ranks. As in HCCL, an empty one does nothing.
fn uniform(call: &Call, count: u64, stream: aclrtStream, swap: impl Fn(usize) -> Result<(Span, Span)>) -> Result {
    if count == 0 { Ok(()) } else { submit(call.collective(Some(count), swap)?, stream) }
}

/// The parts of a buffer, given one count and one offset for each rank.
///
/// # Safety
/// The arrays have a `u64` for each rank.
unsafe fn parts(
    call: &Call,
    buffer: *const c_void,
    counts: *const c_void,
    offsets: *const c_void,
) -> Result<Vec<Span>> {
    // SAFETY: the caller's promise.
    let (counts, offsets) = unsafe { (list(counts.cast(), call.size())?, list(offsets.cast(), call.size())?) };
    offsets.iter().zip(counts).map(|(offset, count)| call.span(buffer.addr(), *offset, *count)).collect()
}

pub(super) fn HcclBarrier(comm: HcclComm, stream: aclrtStream) -> Result {
    submit(call("HcclBarrier", comm, HcclDataType::INT8)?.collective(None, |_| Ok((NOTHING, NOTHING)))?, stream)
}

pub(super) fn HcclAllReduce(
    input: *mut c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    op: HcclReduceOp,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclAllReduce", comm, dtype)?.reducing(op)?;
    uniform(&call, count, stream, |_| Ok((call.block(input.addr(), 0, count)?, call.block(output.addr(), 0, count)?)))
}

pub(super) fn HcclReduce(
    input: *mut c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    op: HcclReduceOp,
    root: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclReduce", comm, dtype)?.reducing(op)?.rooted(root)?;
    let target = if call.is_root() { call.block(output.addr(), 0, count)? } else { NOTHING };
    let source = call.block(input.addr(), 0, count)?;
    uniform(&call, count, stream, |peer| Ok((if peer == root as usize { source } else { NOTHING }, target)))
}

pub(super) fn HcclReduceScatter(
    input: *mut c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    op: HcclReduceOp,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclReduceScatter", comm, dtype)?.reducing(op)?;
    let target = call.block(output.addr(), 0, count)?;
    uniform(&call, count, stream, |peer| Ok((call.block(input.addr(), peer, count)?, target)))
}

pub(super) unsafe fn HcclReduceScatterV(
    input: *mut c_void,
    counts: *const c_void,
    offsets: *const c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    op: HcclReduceOp,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclReduceScatterV", comm, dtype)?.reducing(op)?;
    // SAFETY: HCCL's contract.
    let (sources, target) = (unsafe { parts(&call, input, counts, offsets) }?, call.block(output.addr(), 0, count)?);
    submit(call.collective(None, |peer| Ok((sources[peer], target)))?, stream)
}

pub(super) fn HcclBroadcast(
    buffer: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    root: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclBroadcast", comm, dtype)?.rooted(root)?;
    let whole = call.block(buffer.addr(), 0, count)?;
    uniform(&call, count, stream, |peer| match (call.is_root(), peer == root as usize) {
        (true, false) => Ok((whole, NOTHING)),
        (false, true) => Ok((NOTHING, whole)),
        _ => Ok((NOTHING, NOTHING)),
    })
}

pub(super) fn HcclScatter(
    input: *mut c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    root: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclScatter", comm, dtype)?.rooted(root)?;
    uniform(&call, count, stream, |peer| {
        let source = if call.is_root() { call.block(input.addr(), peer, count)? } else { NOTHING };
        Ok((source, if peer == root as usize { call.block(output.addr(), 0, count)? } else { NOTHING }))
    })
}

pub(super) fn HcclAllGather(
    input: *mut c_void,
    output: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclAllGather", comm, dtype)?;
    let source = call.block(input.addr(), 0, count)?;
    uniform(&call, count, stream, |peer| Ok((source, call.block(output.addr(), peer, count)?)))
}

pub(super) unsafe fn HcclAllGatherV(
    input: *mut c_void,
    count: u64,
    output: *mut c_void,
    counts: *const c_void,
    offsets: *const c_void,
    dtype: HcclDataType,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = call("HcclAllGatherV", comm, dtype)?;
    // SAFETY: HCCL's contract.
    let (source, targets) = (call.block(input.addr(), 0, count)?, unsafe { parts(&call, output, counts, offsets) }?);
    submit(call.collective(None, |peer| Ok((source, targets[peer])))?, stream)
}

fn all_to_all(name: &'static str, comm: HcclComm, input: HcclDataType, output: HcclDataType) -> Result<Call> {
    ensure!(input == output, INVALID_PARAM, "{name} cannot send {input:?} and receive {output:?}");
    call(name, comm, input)
}

pub(super) fn HcclAlltoAll(
    input: *const c_void,
    count: u64,
    input_dtype: HcclDataType,
    output: *const c_void,
    output_count: u64,
    output_dtype: HcclDataType,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = all_to_all("HcclAlltoAll", comm, input_dtype, output_dtype)?;
    ensure!(count == output_count, INVALID_PARAM, "HcclAlltoAll cannot send {count} and receive {output_count}");
    let swap = |peer| Ok((call.block(input.addr(), peer, count)?, call.block(output.addr(), peer, count)?));
    uniform(&call, count, stream, swap)
}

pub(super) unsafe fn HcclAlltoAllV(
    input: *const c_void,
    input_counts: *const c_void,
    input_offsets: *const c_void,
    input_dtype: HcclDataType,
    output: *const c_void,
    output_counts: *const c_void,
    output_offsets: *const c_void,
    output_dtype: HcclDataType,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = all_to_all("HcclAlltoAllV", comm, input_dtype, output_dtype)?;
    // SAFETY: HCCL's contract.
    let (sources, targets) = unsafe {
        (parts(&call, input, input_counts, input_offsets)?, parts(&call, output, output_counts, output_offsets)?)
    };
    submit(call.collective(None, |peer| Ok((sources[peer], targets[peer])))?, stream)
}

/// `counts` has a row for each sender, and the parts of each buffer lie end to end.
pub(super) unsafe fn HcclAlltoAllVC(
    input: *const c_void,
    counts: *const c_void,
    input_dtype: HcclDataType,
    output: *const c_void,
    output_dtype: HcclDataType,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let call = all_to_all("HcclAlltoAllVC", comm, input_dtype, output_dtype)?;
    let (rank, size) = (call.rank(), call.size());
    // SAFETY: HCCL's contract.
    let counts: &[u64] = unsafe { list(counts.cast(), size * size) }?;
    let part = |buffer: *const c_void, peer, count_of: &dyn Fn(usize) -> u64| {
        call.span(buffer.addr(), (0..peer).map(count_of).fold(0, u64::saturating_add), count_of(peer))
    };
    let (sent, received) = (|to| counts[rank * size + to], |from| counts[from * size + rank]);
    submit(call.collective(None, |peer| Ok((part(input, peer, &sent)?, part(output, peer, &received)?)))?, stream)
}
