//! Work that is captured once and replayed many times.

use std::ptr;

use crate::error::call;
use crate::sys::{aclmdlRI, aclmdlRICaptureMode, aclmdlRICaptureStatus};
use crate::{BoundStream, Device, Error, Result, Stream};

/// What was issued to a stream, with its addresses and scalars frozen.
#[derive(Debug)]
pub struct Capture {
    device: Device,
    raw: aclmdlRI,
}

// SAFETY: a capture belongs to its context, not to a thread.
unsafe impl Send for Capture {}

impl Capture {
    /// Stores the work that `issue` gives to `stream`, and runs none of it. Other threads may do anything meanwhile.
    pub fn of<E: From<Error>>(
        stream: &Stream,
        issue: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<Self, E> {
        let (device, bound) = (stream.device(), stream.bind()?);
        // SAFETY: the stream is alive and its context is current.
        unsafe { call!(device.table(), aclmdlRICaptureBegin(bound.raw(), aclmdlRICaptureMode::RELAXED)) }?;
        let (issued, mut capture) = (issue(), Self { device: device.clone(), raw: ptr::null_mut() });
        // SAFETY: as above, and the pointer is to a local. This follows a failure too, to leave the stream usable.
        let ended = unsafe { call!(device.table(), aclmdlRICaptureEnd(bound.raw(), &mut capture.raw)) };
        if ended.is_err() {
            // The failure is reported below. This only keeps the stream, which is used again, from capturing for ever.
            // SAFETY: as above.
            let _ = unsafe { call!(device.table(), aclmdlRICaptureEnd(bound.raw(), &mut capture.raw)) };
        }
        issued.and(ended.map_err(E::from)).map(|()| capture)
    }

    /// Queues all of the work with one call.
    ///
    /// # Safety
    /// `self`, and all that the work uses, must live until the stream is synchronized.
    pub unsafe fn replay(&self, stream: &BoundStream<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.device.table(), aclmdlRIExecuteAsync(self.raw, stream.raw())) }
    }

    /// Whether anyone is capturing `stream`.
    pub fn is_under_way(stream: &Stream) -> Result<bool> {
        let (bound, mut status, mut graph) = (stream.bind()?, aclmdlRICaptureStatus::NONE, ptr::null_mut());
        // SAFETY: the stream is alive, and the pointers are to locals.
        unsafe { call!(stream.device().table(), aclmdlRICaptureGetInfo(bound.raw(), &mut status, &mut graph)) }?;
        Ok(status != aclmdlRICaptureStatus::NONE)
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            let _current = self.device.make_current();
            // SAFETY: it came from `aclmdlRICaptureEnd`, and is destroyed once.
            let _ = unsafe { (self.device.table().aclmdlRIDestroy)(self.raw) };
        }
    }
}
