//! The structures of ACL and HCCL.

#![allow(missing_docs, reason = "the fields are the vendor's")]

use std::ffi::{c_char, c_int, c_void};

use super::{HcclDataType, HcclSendRecvType, aclrtMemAttr, aclrtMemLocationType};

/// A device, or the host.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct aclrtMemLocation {
    pub id: u32,
    pub kind: aclrtMemLocationType,
}

/// What physical memory is wanted.
#[repr(C)]
pub struct aclrtPhysicalMemProp {
    pub handle_type: c_int,
    pub allocation_type: c_int,
    pub attribute: aclrtMemAttr,
    pub location: aclrtMemLocation,
    pub reserved: u64,
}

/// What an address points to.
#[repr(C)]
pub struct aclrtPtrAttributes {
    pub location: aclrtMemLocation,
    pub page_size: u32,
    pub reserved: [u32; 4],
}

/// A device's unique name.
#[repr(C)]
pub struct aclrtUuid(pub [u8; 16]);

/// What one rank makes and gives to the others, so that they find each other.
#[derive(Clone)]
#[repr(C)]
pub struct HcclRootInfo(pub [u8; 4108]);

/// The start of a communicator's settings. Releases add fields after these.
#[repr(C)]
pub struct HcclCommConfig {
    pub reserved: [u8; 24],
    pub buffer_size: u32,
    pub deterministic: u32,
    pub name: [c_char; 128],
}

/// One transfer in a batch.
#[repr(C)]
pub struct HcclSendRecvItem {
    pub direction: HcclSendRecvType,
    pub buffer: *mut c_void,
    pub count: u64,
    pub dtype: HcclDataType,
    pub peer: u32,
}
