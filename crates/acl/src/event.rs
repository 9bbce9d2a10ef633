//! Waits between streams.

use std::ptr;

use crate::error::call;
use crate::sys::aclrtEvent;
use crate::{BoundStream, Device, Result};

/// `ACL_EVENT_SYNC`: an event for streams to wait on, which keeps no time.
const FOR_STREAMS: u32 = 1;

/// A point in one stream that another can wait for. It may be recorded again with no reset.
#[derive(Debug)]
pub struct Event {
    device: Device,
    raw: aclrtEvent,
}

// SAFETY: an event belongs to its context, not to a thread.
unsafe impl Send for Event {}

impl Event {
    /// An event that has not been recorded.
    pub fn new(device: &Device) -> Result<Self> {
        let _current = device.make_current()?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(device.table(), aclrtCreateEventExWithFlag(&mut raw, FOR_STREAMS)) }?;
        Ok(Self { device: device.clone(), raw })
    }

    /// Moves it to the end of what `stream` holds now. Waits that are already queued keep their point.
    pub fn record(&self, stream: &BoundStream<'_>) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(self.device.table(), aclrtRecordEvent(self.raw, stream.raw())) }
    }

    /// Keeps the later work of `stream` from starting before its point. The host does not wait.
    pub fn hold_back(&self, stream: &BoundStream<'_>) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(self.device.table(), aclrtStreamWaitEvent(stream.raw(), self.raw)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _current = self.device.make_current();
        // SAFETY: the event came from `new`, and is destroyed once.
        let _ = unsafe { (self.device.table().aclrtDestroyEvent)(self.raw) };
    }
}
