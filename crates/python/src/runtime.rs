//! Devices, and running a program on memory that Python names by address.
//!
//! Only the `jumar` package calls this. It passes the addresses of live tensors that have the declared types, and that
//! is what every `unsafe` block here rests on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, ptr, slice};

use jumar::cli::kernel_progress;
use jumar::{Address, Bindings, Stage};
use pyo3::prelude::*;

use crate::compiler::{Buffers, Program, chip, stage};
use crate::error;

static HOST_IS_GOING: AtomicBool = AtomicBool::new(false);

/// Says that the host framework is about to finalise ACL. What is dropped from now on is left to the process's exit.
#[pyfunction]
pub fn forget_borrowed_devices() {
    HOST_IS_GOING.store(true, Ordering::Relaxed);
}

/// An Ascend device or its emulation.
#[pyclass(frozen)]
pub struct Device(jumar::Device);

#[pymethods]
impl Device {
    /// CANN's device `index` if CANN is installed, and otherwise an emulator of `soc` or of the default chip.
    #[staticmethod]
    fn open(py: Python<'_>, soc: Option<&str>, index: i32) -> PyResult<Self> {
        let chip = chip(soc)?.unwrap_or_default();
        py.detach(|| jumar::Device::find(index)?.map_or_else(|| jumar::Device::emulator(chip), Ok))
            .map(Self)
            .map_err(error)
    }

    /// The device that `torch_npu` has made current on this thread.
    #[staticmethod]
    fn borrow_current() -> PyResult<Self> {
        // SAFETY: torch_npu keeps its contexts until it finalises ACL, which `forget_borrowed_devices` precedes.
        unsafe { jumar::Device::borrow_current() }.map(Self).map_err(error)
    }

    #[getter]
    fn chip(&self) -> &'static str {
        self.0.chip().name
    }

    #[getter]
    fn is_emulated(&self) -> bool {
        self.0.is_emulated()
    }

    fn allocate(&self, size: u64, purpose: &str) -> PyResult<Memory> {
        self.0.allocate(size, purpose).map(Memory).map_err(error)
    }

    /// A second allocation with the same content.
    fn copy(&self, py: Python<'_>, memory: &Memory) -> PyResult<Memory> {
        let copied = py.detach(|| {
            let mut bytes = vec![0; memory.0.size()];
            let copy = self.0.allocate(bytes.len() as u64, "a copy of the values saved for backward")?;
            memory.0.read(0, &mut bytes)?;
            copy.write(0, &bytes)?;
            Ok::<_, jumar::Error>(Memory(copy))
        });
        copied.map_err(error)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // The last owner destroys the device's pooled streams, which would call ACL.
        if HOST_IS_GOING.load(Ordering::Relaxed) {
            mem::forget(self.0.clone());
        }
    }
}

/// An allocation on a device.
#[pyclass(frozen)]
pub struct Memory(jumar::Memory);

/// A program loaded on a device.
#[pyclass(frozen)]
pub struct Executable {
    loaded: Arc<jumar::Executable>,
    /// The host framework's streams that may still hold its commands.
    streams: Mutex<BTreeSet<usize>>,
    /// Of the forward and of the backward stage.
    buffers: [Buffers; 2],
}

#[pymethods]
impl Executable {
    #[new]
    fn new(py: Python<'_>, program: &Program, device: &Device) -> PyResult<Self> {
        let buffers = [Stage::Forward, Stage::Backward].map(|stage| Buffers::of(&program.program, stage));
        let load = || jumar::Executable::load_with_progress(program.program.clone(), &device.0, kernel_progress());
        let loaded = py.detach(load).map_err(error)?;
        Ok(Self { loaded: Arc::new(loaded), streams: Mutex::default(), buffers })
    }

    fn precision_loss(&self, precision_mode: Option<&str>, allow_hf32: &str) -> Option<String> {
        jumar::precision_loss(self.loaded.program(), precision_mode, Some(allow_hf32))
    }

    /// Queues a stage on the host framework's stream, with device addresses from its allocator.
    #[expect(clippy::too_many_arguments, reason = "a class for them would cost an allocation on every step")]
    fn launch(
        &self,
        py: Python<'_>,
        backward: bool,
        stream: usize,
        inputs: Vec<usize>,
        outputs: Vec<usize>,
        saved: usize,
        scratch: usize,
    ) -> PyResult<()> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner).insert(stream);
        let (saved, scratch) = (Address(saved), Address(scratch));
        // SAFETY: torch_npu's allocator leaves the slack, and reuses memory only in the order of the stream.
        py.detach(|| unsafe { self.launch_on(backward, &self.borrowed(stream), &inputs, &outputs, saved, scratch) })
            .map_err(error)
    }

    /// Uploads the inputs from these host addresses, runs a stage, and downloads the outputs and the `updated` inputs.
    /// Returns whether a backward stage overflowed on a chip that has no Inf to show it.
    fn run_from_host(
        &self,
        py: Python<'_>,
        backward: bool,
        inputs: Vec<usize>,
        outputs: Vec<usize>,
        updated: Vec<usize>,
        saved: Option<&Memory>,
    ) -> PyResult<bool> {
        let saved = saved.map_or(Address(0), |memory| memory.0.address());
        py.detach(|| self.run_through_copies(backward, &inputs, &outputs, &updated, saved)).map_err(error)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if HOST_IS_GOING.load(Ordering::Relaxed) {
            return mem::forget(Arc::clone(&self.loaded));
        }
        // Queued commands may still read the constants. A fault among them is for the stream's owner to report.
        for stream in mem::take(self.streams.get_mut().unwrap_or_else(PoisonError::into_inner)) {
            let _ = self.borrowed(stream).synchronize();
        }
    }
}

impl Executable {
    fn borrowed(&self, stream: usize) -> jumar::Stream {
        // SAFETY: torch_npu's streams come from a pool that lives until it finalises ACL.
        unsafe { self.loaded.device().borrow_stream(ptr::with_exposed_provenance_mut(stream)) }
    }

    fn run_through_copies(
        &self,
        backward: bool,
        inputs: &[usize],
        outputs: &[usize],
        updated: &[usize],
        saved: Address,
    ) -> jumar::Result<bool> {
        let (device, program) = (self.loaded.device(), self.loaded.program());
        let (graph, stage, buffers) = (program.graph(), stage(backward), &self.buffers[usize::from(backward)]);
        let allocate = |value| device.allocate(graph.ty(value).bytes(), format_args!("a {}", graph.ty(value)));
        let held_inputs = buffers.inputs.iter().map(|&position| allocate(graph.inputs()[position]));
        let held_inputs = held_inputs.collect::<jumar::Result<Vec<_>>>()?;
        let held_outputs = buffers.outputs.iter().map(|&position| allocate(graph.outputs()[position].value));
        let held_outputs = held_outputs.collect::<jumar::Result<Vec<_>>>()?;
        let scratch = device.allocate(program.stage(stage).scratch_bytes, "intermediate values")?;
        for (memory, &host) in held_inputs.iter().zip(inputs) {
            // SAFETY: see the module's comment. A buffer that a command touches is not empty, so `host` is not null.
            memory.write(0, unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(host), memory.size()) })?;
        }

        let stream = device.stream()?;
        if backward {
            // Forward may saturate on purpose, as an attention mask does.
            device.take_overflow(&stream)?;
        }
        let [input_addresses, output_addresses] =
            [&held_inputs, &held_outputs].map(|held| held.iter().map(|memory| memory.address().0).collect::<Vec<_>>());
        // SAFETY: every buffer is an allocation of the declared size that outlives the wait.
        let launched =
            unsafe { self.launch_on(backward, &stream, &input_addresses, &output_addresses, saved, scratch.address()) };
        launched.and(self.loaded.synchronize(stage, &stream))?;

        let changed = updated.iter().map(|&index| (&held_inputs[index], &inputs[index]));
        for (memory, &host) in held_outputs.iter().zip(outputs).chain(changed) {
            // SAFETY: as for the upload.
            let bytes = unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(host), memory.size()) };
            memory.read(0, bytes)?;
        }
        Ok(backward && device.take_overflow(&stream)?)
    }

    /// # Safety
    /// As for [`jumar::Executable::launch`]. The addresses are in the order of the stage's [`Buffers`].
    unsafe fn launch_on(
        &self,
        backward: bool,
        stream: &jumar::Stream,
        inputs: &[usize],
        outputs: &[usize],
        saved: Address,
        scratch: Address,
    ) -> jumar::Result<()> {
        let (graph, buffers) = (self.loaded.program().graph(), &self.buffers[usize::from(backward)]);
        let inputs = scattered(inputs, &buffers.inputs, graph.inputs().len());
        let outputs = scattered(outputs, &buffers.outputs, graph.outputs().len());
        // SAFETY: the caller's promise.
        unsafe { self.loaded.launch(stage(backward), stream, &Bindings::new(&inputs, &outputs, saved, scratch)) }
    }
}

fn scattered(addresses: &[usize], positions: &[usize], count: usize) -> Vec<Address> {
    let mut all = vec![Address(0); count];
    for (&address, &position) in addresses.iter().zip(positions) {
        all[position] = Address(address);
    }
    all
}
