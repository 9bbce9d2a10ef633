//! Device memory.

use std::ffi::c_void;
use std::ptr;

use crate::error::call;
use crate::sys::{aclrtMemMallocPolicy, aclrtMemcpyKind};
use crate::{Device, Error, Result};

/// An address on the device. The host never reads through it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub usize);

impl Address {
    /// The address `bytes` further on.
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub(crate) fn pointer(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// An allocation on the device. It starts on a multiple of 64 and is not zeroed.
///
/// Nothing here waits for a stream: synchronize before reading, overwriting or dropping what queued work uses.
#[derive(Debug)]
pub struct Memory {
    device: Device,
    address: Address,
    size: usize,
}

impl Memory {
    /// Allocates `size` bytes, which may be none.
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        let _current = device.make_current()?;
        let mut pointer = ptr::null_mut();
        // SAFETY: the pointer is to a local. ACL refuses a size of zero.
        unsafe { call!(device.table(), aclrtMalloc(&mut pointer, size.max(1), aclrtMemMallocPolicy::HUGE_FIRST)) }?;
        Ok(Self { device: device.clone(), address: Address(pointer.expose_provenance()), size })
    }

    /// The first byte.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Copies `bytes` from the host to `offset`.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let target = self.range(offset, bytes.len())?;
        // SAFETY: the source is the slice, and `range` has checked the target.
        unsafe { self.copy(target, bytes.as_ptr().cast(), bytes.len(), aclrtMemcpyKind::HOST_TO_DEVICE) }
    }

    /// Fills `bytes` on the host from `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let source = self.range(offset, bytes.len())?;
        // SAFETY: the target is the slice, and `range` has checked the source.
        unsafe { self.copy(bytes.as_mut_ptr().cast(), source, bytes.len(), aclrtMemcpyKind::DEVICE_TO_HOST) }
    }

    fn range(&self, offset: usize, count: usize) -> Result<*mut c_void> {
        if offset.checked_add(count).is_none_or(|end| end > self.size) {
            let message = format!("{count} bytes at offset {offset} do not fit an allocation of {}", self.size);
            return Err(Error::invalid("aclrtMemcpy", message));
        }
        Ok(self.address.offset(offset).pointer())
    }

    /// # Safety
    /// Both sides must have `count` bytes, where `kind` says that they are.
    unsafe fn copy(
        &self,
        target: *mut c_void,
        source: *const c_void,
        count: usize,
        kind: aclrtMemcpyKind,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let _current = self.device.make_current()?;
        // SAFETY: the caller's promise.
        unsafe { call!(self.device.table(), aclrtMemcpy(target, count, source, count, kind)) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let _current = self.device.make_current();
        // SAFETY: the address came from `aclrtMalloc`, and is freed once.
        let _ = unsafe { (self.device.table().aclrtFree)(self.address.pointer()) };
    }
}
