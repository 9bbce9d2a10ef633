//! Virtual memory, which PyTorch's expandable segments use.

use std::sync::Arc;

use jumar_acl::sys::*;

use super::{answer, handle, null};
use crate::fault::{Result, ensure, fault};
use crate::runtime::{self, Device};

fn holder(piece: aclrtDrvMemHandle) -> Result<Arc<Device>> {
    runtime::holder("physical memory", piece.addr(), |state, piece| state.memory.has_piece(piece))
}

pub(super) unsafe fn aclrtReserveMemAddress(
    address: *mut *mut c_void,
    size: usize,
    _alignment: usize,
    wanted: *mut c_void,
    _flags: u64,
) -> Result {
    ensure!(wanted.is_null(), API_NOT_SUPPORTED, "Jumar's emulator lacks reservations at a chosen address");
    // SAFETY: ACL's contract.
    unsafe { answer(address, || runtime::reserve_addresses(size).map(handle)) }
}

pub(super) fn aclrtReleaseMemAddress(address: *mut c_void) -> Result {
    runtime::release_addresses(address.addr())
}

pub(super) unsafe fn aclrtMallocPhysical(
    piece: *mut aclrtDrvMemHandle,
    size: usize,
    properties: *const aclrtPhysicalMemProp,
    _flags: u64,
) -> Result {
    // SAFETY: ACL's contract.
    let aclrtMemLocation { id, kind } = unsafe { properties.as_ref() }.ok_or_else(null)?.location;
    ensure!(kind == aclrtMemLocationType::DEVICE, API_NOT_SUPPORTED, "Jumar's emulator lacks virtual host memory");
    // SAFETY: ACL's contract.
    unsafe { answer(piece, || runtime::device(id.cast_signed())?.state().allocate_piece(size).map(handle)) }
}

pub(super) fn aclrtFreePhysical(piece: aclrtDrvMemHandle) -> Result {
    holder(piece)?.state().free_piece(piece.addr())
}

pub(super) fn aclrtMapMem(
    address: *mut c_void,
    size: usize,
    offset: usize,
    piece: aclrtDrvMemHandle,
    _flags: u64,
) -> Result {
    ensure!(offset == 0, INVALID_PARAM, "the offset must be 0, not {offset}");
    holder(piece)?.state().memory.map(address.addr(), size, piece.addr())
}

pub(super) fn aclrtUnmapMem(address: *mut c_void) -> Result {
    let owner = runtime::owner_of(address.addr());
    let owner = owner.ok_or_else(|| fault!(INVALID_PARAM, "no physical memory is mapped at {address:?}"))?;
    runtime::device(owner)?.state().memory.unmap(address.addr())
}
