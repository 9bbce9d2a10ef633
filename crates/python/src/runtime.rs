//! Devices, and running a program on memory that Python names by address.
//!
//! Only the `jumar` package calls this. It passes the addresses of live tensors that have the declared types, and that
//! is what every `unsafe` block here rests on.

use std::ptr;
use std::slice;

use jumar::{Address, Bindings, Stage};
use pyo3::prelude::*;

use crate::compiler::{Buffers, Program, chip, stage};
use crate::error;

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

/// An allocation on a device.
#[pyclass(frozen)]
pub struct Memory(jumar::Memory);

/// A program loaded on a device.
#[pyclass(frozen)]
pub struct Executable {
    loaded: jumar::Executable,
    /// Of the forward and of the backward stage.
    buffers: [Buffers; 2],
}

#[pymethods]
impl Executable {
    #[new]
    fn new(py: Python<'_>, program: &Program, device: &Device) -> PyResult<Self> {
        let buffers = [Stage::Forward, Stage::Backward].map(|stage| Buffers::of(&program.program, stage));
        let loaded = py.detach(|| jumar::Executable::load(program.program.clone(), &device.0)).map_err(error)?;
        Ok(Self { loaded, buffers })
    }

    /// Uploads the inputs from these host addresses, runs a stage, and downloads the outputs and the `updated` inputs.
    fn run_from_host(
        &self,
        py: Python<'_>,
        backward: bool,
        inputs: Vec<usize>,
        outputs: Vec<usize>,
        updated: Vec<usize>,
        saved: Option<&Memory>,
    ) -> PyResult<()> {
        let saved = saved.map_or(Address(0), |memory| memory.0.address());
        py.detach(|| self.run_through_copies(backward, &inputs, &outputs, &updated, saved)).map_err(error)
    }
}

impl Executable {
    fn run_through_copies(
        &self,
        backward: bool,
        inputs: &[usize],
        outputs: &[usize],
        updated: &[usize],
        saved: Address,
    ) -> jumar::Result<()> {
        let (device, program) = (self.loaded.device(), self.loaded.program());
        let (graph, stage, buffers) = (&program.graph, stage(backward), &self.buffers[usize::from(backward)]);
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
        let [input_addresses, output_addresses] =
            [&held_inputs, &held_outputs].map(|held| held.iter().map(|memory| memory.address().0).collect::<Vec<_>>());
        // SAFETY: every buffer is an allocation of the declared size that outlives the wait.
        let launched =
            unsafe { self.launch_on(backward, &stream, &input_addresses, &output_addresses, saved, scratch.address()) };
        launched.and(self.loaded.synchronize(stage, &stream))?;

        let changed = updated.iter().map(|&index| (&held_inputs[index], &inputs[index]));
        for (memory, &host) in held_outputs.iter().zip(outputs).chain(changed) {
            // SAFETY: as for the upload.
            memory
                .read(0, unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(host), memory.size()) })?;
        }
        Ok(())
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
        let (graph, buffers) = (&self.loaded.program().graph, &self.buffers[usize::from(backward)]);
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
