//! HCCL's sends and receives.

use std::cell::RefCell;

use jumar_acl::sys::*;

use super::collective::{call, submit};
use super::list;
use crate::fault::{Result, ensure, fault};
use crate::runtime::hccl::{Channel, Leg, Operation};

/// The sends and receives that this thread has issued since `HcclGroupStart`.
#[derive(Default)]
struct Group {
    depth: usize,
    batches: Vec<(aclrtStream, Vec<Leg>)>,
}

thread_local! {
    static GROUP: RefCell<Group> = RefCell::default();
}

fn submit_transfers(legs: Vec<Leg>, stream: aclrtStream) -> Result {
    let name = match &legs[..] {
        [] => return Ok(()),
        [Leg { channel: Channel::Send, .. }] => "HcclSend",
        [_] => "HcclRecv",
        _ => "HcclBatchSendRecv",
    };
    submit(Operation { name, legs, reduction: None }, stream)
}

/// Issues sends and receives, which proceed together, and with any others in the same group.
fn transfer(name: &'static str, items: &[HcclSendRecvItem], comm: HcclComm, stream: aclrtStream) -> Result {
    let legs = items.iter().filter(|item| item.count > 0).map(|item| call(name, comm, item.dtype)?.transfer(item));
    let legs = legs.collect::<Result<Vec<_>>>()?;
    if GROUP.with_borrow(|group| group.depth == 0) {
        let count =
            |channel| legs.iter().filter(|leg| leg.peer == leg.communicator.rank && leg.channel == channel).count();
        let is_paired = count(Channel::Send) == count(Channel::Receive);
        ensure!(is_paired, INVALID_PARAM, "a rank's send to itself must be in one batch with its receive");
        return submit_transfers(legs, stream);
    }
    GROUP.with_borrow_mut(|Group { batches, .. }| match batches.iter_mut().find(|batch| batch.0 == stream) {
        Some(batch) => batch.1.extend(legs),
        None => batches.push((stream, legs)),
    });
    Ok(())
}

pub(super) fn HcclSend(
    buffer: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    peer: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let direction = HcclSendRecvType::SEND;
    transfer("HcclSend", &[HcclSendRecvItem { direction, buffer, count, dtype, peer }], comm, stream)
}

pub(super) fn HcclRecv(
    buffer: *mut c_void,
    count: u64,
    dtype: HcclDataType,
    peer: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    let direction = HcclSendRecvType::RECEIVE;
    transfer("HcclRecv", &[HcclSendRecvItem { direction, buffer, count, dtype, peer }], comm, stream)
}

pub(super) unsafe fn HcclBatchSendRecv(
    items: *mut HcclSendRecvItem,
    count: u32,
    comm: HcclComm,
    stream: aclrtStream,
) -> Result {
    // SAFETY: HCCL's contract.
    transfer("HcclBatchSendRecv", unsafe { list(items, count) }?, comm, stream)
}

pub(super) fn HcclGroupStart() -> Result {
    GROUP.with_borrow_mut(|group| group.depth += 1);
    Ok(())
}

pub(super) fn HcclGroupEnd() -> Result {
    let batches = GROUP.with_borrow_mut(|group| {
        group.depth = group.depth.checked_sub(1).ok_or_else(|| fault!(INVALID_PARAM, "no group has started"))?;
        Result::Ok(if group.depth == 0 { std::mem::take(&mut group.batches) } else { Vec::new() })
    })?;
    batches.into_iter().try_for_each(|(stream, legs)| submit_transfers(legs, stream))
}
