//! Queues of work.

use std::ffi::c_void;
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
    /// A stream that nobody else has. Dropping it waits for its work, and leaves it to the device for the next caller.
    pub fn new(device: &Device) -> Result<Self> {
        if let Some(raw) = device.idle_streams().pop() {
            return Ok(Self { device: device.clone(), raw, owned: true });
        }
        let _current = device.make_current()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(device.table(), aclrtCreateStream(&mut raw)) }?;
        Ok(Self { device: device.clone(), raw, owned: true })
    }

    /// Borrows another client's stream. Dropping it does nothing.
    ///
    /// # Safety
    /// `raw` must be an `aclrtStream` of `device`, and nobody else may issue on it while it is bound. It must outlive
    /// the result, and the last launch on any stream of each op that is launched on it.
    pub unsafe fn borrow(device: &Device, raw: *mut c_void) -> Self {
        Self { device: device.clone(), raw, owned: false }
    }

    /// The device that runs the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The same for every owner of the stream, and for no other that is alive.
    #[doc(hidden)]
    pub fn id(&self) -> usize {
        self.raw.addr()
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
            // The wait matters even if the context cannot be made current.
            let _current = self.device.make_current();
            // SAFETY: the stream came from `aclrtCreateStream`, and lives as long as the device.
            let _ = unsafe { (self.device.table().aclrtSynchronizeStream)(self.raw) };
            self.device.idle_streams().push(self.raw);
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

    /// Waits for all work issued so far. A kernel's fault surfaces here.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive and its context is current.
        unsafe { call!(self.stream.device.table(), aclrtSynchronizeStream(self.raw())) }
    }

    /// That of [`Stream::id`].
    #[doc(hidden)]
    pub fn id(&self) -> usize {
        self.stream.id()
    }

    pub(crate) fn raw(&self) -> aclrtStream {
        self.stream.raw
    }
}
