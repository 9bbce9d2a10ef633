//! One run of a stage on tensors that lie in the device's memory.

use std::ops::Range;

use jumar::passes::{Place, Region};
use jumar::{Address, Bindings, Executable, Stage, Stream};
use pyo3::prelude::*;

use crate::error;
use crate::foreign::Exchange;

/// The package has copied what lacks slack, and `torch_npu` reuses memory only in the stream's order.
pub(crate) struct DeviceCall<'a> {
    pub executable: &'a Executable,
    pub stage: Stage,
    pub is_quiet: bool,
    pub stream: Stream,
    pub bindings: Bindings<'a>,
}

impl DeviceCall<'_> {
    fn address(&self, place: Place) -> Address {
        let base = match place.region {
            Region::Constants => self.executable.constants().address(),
            region => self.bindings.address(region),
        };
        base.offset(place.offset as usize)
    }
}

impl Exchange for DeviceCall<'_> {
    fn launch(&mut self, commands: Range<usize>) -> PyResult<()> {
        let Self { executable, stage, is_quiet, stream, bindings } = self;
        // SAFETY: see the struct's comment.
        unsafe { executable.launch_range(*stage, commands, *is_quiet, stream, bindings) }.map_err(error)
    }

    unsafe fn export(&self, place: Place, address: usize, bytes: usize) -> PyResult<()> {
        // SAFETY: the caller's promise, and the struct's.
        unsafe { self.stream.bind().map_err(error)?.copy(Address(address), self.address(place), bytes) }.map_err(error)
    }

    unsafe fn import(&self, place: Place, address: usize, bytes: usize) -> PyResult<()> {
        // SAFETY: the caller's promise, and the struct's.
        unsafe { self.stream.bind().map_err(error)?.copy(self.address(place), Address(address), bytes) }.map_err(error)
    }
}
