//! The properties of devices, and access from one to another.

use jumar_acl::sys::*;

use super::answer;
use crate::fault::{Result, ensure, fault};
use crate::runtime;

fn property_of(index: i32, property: aclrtDevAttr) -> Result<i64> {
    let device = runtime::device(index)?;
    let cores = device.chip.cores();
    match property {
        aclrtDevAttr::AI_CORES | aclrtDevAttr::CUBE_CORES => Ok(cores.cube.into()),
        aclrtDevAttr::VECTOR_CORES => Ok(cores.vector.into()),
        aclrtDevAttr::L2_BYTES => Ok(cores.l2_bytes.into()),
        aclrtDevAttr::MEMORY_BYTES => Ok(device.state().memory.capacity as i64),
        _ => Err(fault!(API_NOT_SUPPORTED, "Jumar's emulator lacks the device attribute {property:?}")),
    }
}

pub(super) unsafe fn aclrtGetDeviceInfo(index: u32, property: aclrtDevAttr, value: *mut i64) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(value, || property_of(index.cast_signed(), property)) }
}

pub(super) unsafe fn aclGetDeviceCapability(index: u32, property: aclDeviceInfo, value: *mut i64) -> Result {
    let property = match property {
        aclDeviceInfo::AI_CORES => aclrtDevAttr::AI_CORES,
        aclDeviceInfo::VECTOR_CORES => aclrtDevAttr::VECTOR_CORES,
        aclDeviceInfo::L2_BYTES => aclrtDevAttr::L2_BYTES,
        _ => return Err(fault!(INVALID_PARAM, "{property:?} is not a capability")),
    };
    // SAFETY: ACL's contract.
    unsafe { aclrtGetDeviceInfo(index, property, value) }
}

/// No limit can be set, so a client may use every core.
pub(super) unsafe fn aclrtGetDeviceResLimit(index: i32, kind: aclrtDevResLimitType, value: *mut u32) -> Result {
    let cores = runtime::device(index)?.chip.cores();
    let count = match kind {
        aclrtDevResLimitType::CUBE => cores.cube,
        aclrtDevResLimitType::VECTOR => cores.vector,
        _ => return Err(fault!(INVALID_PARAM, "{kind:?} is not a kind of core")),
    };
    // SAFETY: ACL's contract.
    unsafe { answer(value, || Ok(count)) }
}

pub(super) unsafe fn aclrtGetResInCurrentThread(kind: aclrtDevResLimitType, value: *mut u32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclrtGetDeviceResLimit(runtime::current()?.device.index, kind, value) }
}

pub(super) unsafe fn aclrtDeviceGetUuid(index: i32, uuid: *mut aclrtUuid) -> Result {
    let mut bytes = *b"Jumar NPU no\0\0\0\0";
    bytes[12..].copy_from_slice(&runtime::device(index)?.physical_id().to_be_bytes());
    // SAFETY: ACL's contract.
    unsafe { answer(uuid, || Ok(aclrtUuid(bytes))) }
}

pub(super) unsafe fn aclrtGetLogicDevIdByUserDevId(index: i32, physical: *mut i32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(physical, || Ok(runtime::device(index)?.physical_id())) }
}

fn check_pair(index: i32, peer: i32) -> Result {
    runtime::device(index).and(runtime::device(peer))?;
    ensure!(index != peer, INVALID_PARAM, "device {index} is not its own peer");
    Ok(())
}

pub(super) unsafe fn aclrtDeviceCanAccessPeer(can: *mut i32, index: i32, peer: i32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(can, || check_pair(index, peer).map(|()| 1)) }
}

pub(super) fn aclrtDeviceEnablePeerAccess(peer: i32, _flags: u32) -> Result {
    let device = runtime::current()?.device;
    check_pair(device.index, peer).map(|()| _ = device.state().memory.peers.insert(peer))
}

pub(super) fn aclrtDeviceDisablePeerAccess(peer: i32) -> Result {
    let device = runtime::current()?.device;
    check_pair(device.index, peer).map(|()| _ = device.state().memory.peers.remove(&peer))
}
