//! HCCL's communicators.

use jumar_acl::sys::*;

use super::{Outcome, answer, handle, list, null, report};
use crate::fault::{Result, ensure, fault};
use crate::runtime;
use crate::runtime::hccl::{Communicator, Venue};

/// `HCCL_COMM_CONFIG_RESERVED`: every setting is accepted, though only the name has an effect.
const CAPABILITY: u32 = 12;

pub(super) unsafe fn HcclGetRootInfo(root: *mut HcclRootInfo) -> Result {
    let mut info = HcclRootInfo([b' '; size_of::<HcclRootInfo>()]);
    serde_json::to_writer(&mut info.0[..], &Venue::new()).map_err(|error| fault!(FAILURE, "{error}"))?;
    // SAFETY: HCCL's contract.
    unsafe { answer(root, || Ok(info)) }
}

/// # Safety
/// `config` is null or readable, and `comm` null or writable.
unsafe fn create(venue: Venue, size: u32, rank: u32, config: *const HcclCommConfig, comm: *mut HcclComm) -> Result {
    ensure!(rank < size, INVALID_PARAM, "there is no rank {rank} among {size}");
    // SAFETY: the caller's promise.
    let name = unsafe { config.as_ref() }.map(|config| {
        let letters = config.name[..config.name.len() - 1].iter().take_while(|letter| **letter != 0);
        letters.map(|letter| letter.to_ne_bytes()[0]).collect::<Vec<_>>()
    });
    let (name, device) = (name.filter(|name| !name.is_empty()), runtime::current()?.device);
    // SAFETY: the caller's promise.
    unsafe { answer(comm, || Communicator::create(&device, venue, rank as usize, size as usize, name).map(handle)) }
}

pub(super) unsafe fn HcclCommInitRootInfo(
    size: u32,
    root: *const HcclRootInfo,
    rank: u32,
    comm: *mut HcclComm,
) -> Result {
    // SAFETY: HCCL's contract.
    unsafe { HcclCommInitRootInfoConfig(size, root, rank, std::ptr::null(), comm) }
}

pub(super) unsafe fn HcclCommInitRootInfoConfig(
    size: u32,
    root: *const HcclRootInfo,
    rank: u32,
    config: *const HcclCommConfig,
    comm: *mut HcclComm,
) -> Result {
    // SAFETY: HCCL's contract.
    let venue = serde_json::from_slice(&unsafe { root.as_ref() }.ok_or_else(null)?.0);
    let venue = venue.map_err(|_| fault!(INVALID_PARAM, "the root information is not from HcclGetRootInfo"))?;
    // SAFETY: HCCL's contract.
    unsafe { create(venue, size, rank, config, comm) }
}

pub(super) unsafe fn HcclCreateSubCommConfig(
    parent: *mut HcclComm,
    size: u32,
    ranks: *mut u32,
    id: u64,
    rank: u32,
    config: *mut HcclCommConfig,
    comm: *mut HcclComm,
) -> Result {
    // SAFETY: HCCL's contract.
    let (parent, ranks) = unsafe { (parent.as_ref().ok_or_else(null)?, list(ranks, size)?) };
    let parent = Communicator::find(parent.addr())?;
    let is_member = ranks.get(rank as usize).is_some_and(|own| *own as usize == parent.rank);
    ensure!(is_member, INVALID_PARAM, "rank {} is not at place {rank} of {ranks:?}", parent.rank);
    // SAFETY: HCCL's contract.
    unsafe { create(parent.venue.branch(id, ranks), size, rank, config, comm) }
}

pub(super) fn HcclCommDestroy(comm: HcclComm) -> Result {
    Communicator::destroy(comm.addr())
}

pub(super) fn HcclGetCommConfigCapability() -> Result<u32> {
    Ok(CAPABILITY)
}

pub(super) unsafe fn HcclGetCommName(comm: HcclComm, name: *mut c_char) -> Result {
    let text = [&Communicator::find(comm.addr())?.name[..], b"\0"].concat();
    let name = std::ptr::NonNull::new(name).ok_or_else(null)?;
    // SAFETY: HCCL's contract gives room for 128 bytes, and no name is longer.
    unsafe { name.as_ptr().copy_from(text.as_ptr().cast(), text.len()) };
    Ok(())
}

pub(super) unsafe fn HcclGetRankSize(comm: HcclComm, size: *mut u32) -> Result {
    // SAFETY: HCCL's contract.
    unsafe { answer(size, || Ok(Communicator::find(comm.addr())?.size as u32)) }
}

pub(super) unsafe fn HcclGetRankId(comm: HcclComm, rank: *mut u32) -> Result {
    // SAFETY: HCCL's contract.
    unsafe { answer(rank, || Ok(Communicator::find(comm.addr())?.rank as u32)) }
}

/// A failure also leaves its message for `aclGetRecentErrMsg`.
pub(super) unsafe fn HcclGetCommAsyncError(comm: HcclComm, error: *mut HcclResult) -> Result {
    let failure = Communicator::find(comm.addr())?.failure();
    // SAFETY: HCCL's contract.
    unsafe { answer(error, || Ok(HcclResult::of(failure.map(report).map_or(Ok(()), Err)))) }
}
