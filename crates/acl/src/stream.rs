//! Queues of work.

use std::ptr;

use crate::device::Current;
use crate::error::call;
use crate::sys::{aclrtMemcpyKind, aclrtStream};
use crate::{Address, Device, Result};

/// An ordered queue of work. It is not `Sync`, because ACL forbids two threads to issue on one stream at once.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    raw: aclrtStream,
    owned: bool,
}

// SAFETY: a stream belongs to its context, not to a thread, and every use makes that context current.
unsafe impl Send for Stream {}

impl Stream {
    /// Creates a stream. Dropping it waits for its work.
    pub fn new(device: &Device) -> Result<Self> {
        let _current = device.make_current()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(device.table(), aclrtCreateStream(&mut raw)) }?;
        Ok(Self { device: device.clone(), raw, owned: true })
    }

    /// Borrows another client's stream. Dropping it does nothing.
    ///
    /// # Safety
    /// `raw` must be a stream of `device` that outlives the result, and nobody else may issue on it while it is bound.
    pub unsafe fn borrow(device: &Device, raw: aclrtStream) -> Self {
        Self { device: device.clone(), raw, owned: false }
    }

    /// The device that runs the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Prepares this thread to issue work. Bind once for many launches.
    pub fn bind(&self) -> Result<BoundStream<'_>> {
        Ok(BoundStream { stream: self, _current: self.device.make_current()? })
    }

    /// Waits for all work issued so far. A kernel's fault surfaces here.
    pub fn synchronize(&self) -> Result<()> {
        self.bind()?.synchronize()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            let _current = self.device.make_current();
            let table = self.device.table();
            // SAFETY: the stream came from `aclrtCreateStream`, and is idle when it is destroyed, once.
            let _ = unsafe { ((table.aclrtSynchronizeStream)(self.raw), (table.aclrtDestroyStream)(self.raw)) };
        }
    }
}

/// A stream whose context is current on this thread.
pub struct BoundStream<'a> {
    stream: &'a Stream,
    _current: Current<'a>,
}

impl BoundStream<'_> {
    /// Queues a copy within the device. Both addresses should be multiples of 64.
    ///
    /// # Safety
    /// Both ranges must stay allocated until the stream is synchronized, and must not overlap.
    pub unsafe fn copy(&self, target: Address, source: Address, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (table, kind) = (self.stream.device.table(), aclrtMemcpyKind::DEVICE_TO_DEVICE);
        // SAFETY: the caller's promise.
        unsafe { call!(table, aclrtMemcpyAsync(target.pointer(), bytes, source.pointer(), bytes, kind, self.raw())) }
    }

    /// Queues setting `bytes` bytes to `value`.
    ///
    /// # Safety
    /// The range must stay allocated until the stream is synchronized.
    pub unsafe fn fill(&self, target: Address, value: u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let table = self.stream.device.table();
        // SAFETY: the caller's promise.
        unsafe { call!(table, aclrtMemsetAsync(target.pointer(), bytes, value.into(), bytes, self.raw())) }
    }

    /// Waits for all work issued so far. A kernel's fault surfaces here.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive and its context is current.
        unsafe { call!(self.stream.device.table(), aclrtSynchronizeStream(self.raw())) }
    }

    pub(crate) fn raw(&self) -> aclrtStream {
        self.stream.raw
    }
}
