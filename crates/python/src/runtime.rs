//! Devices, and running a program on memory that Python names by address.
//!
//! Only the `jumar` package calls this. It passes the addresses of live tensors that have the declared types, and that
//! is what every `unsafe` block here rests on.

use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, ptr};

use jumar::cli::kernel_progress;
use jumar::{Address, Bindings, Interface, Stage, Target};
use pyo3::prelude::*;

use crate::buffers::Buffers;
use crate::compiler::{Program, chip, stage};
use crate::device_call::DeviceCall;
use crate::host_call::HostCall;
use crate::{error, foreign};

static HOST_IS_GOING: AtomicBool = AtomicBool::new(false);

/// Says that the host framework is about to finalise ACL. What is dropped from now on is left to the process's exit.
#[pyfunction]
pub fn forget_borrowed_devices() {
    HOST_IS_GOING.store(true, Ordering::Relaxed);
}

/// Whether a chip has single-operator commands, and with them the blocked formats.
#[pyfunction]
pub fn has_aclop(soc: &str) -> PyResult<bool> {
    Ok(Target::new(chip(Some(soc))?.unwrap_or_default()).offers(Interface::Aclop))
}

/// An Ascend device or its emulation.
#[pyclass(frozen)]
pub struct Device(pub(crate) jumar::Device);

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

    /// What has made programs slower since the last call.
    fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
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

    /// The handle of a stream that nothing else will be given. It lasts as long as the process.
    fn reserve_stream(&self) -> PyResult<usize> {
        Ok(ManuallyDrop::new(self.0.stream().map_err(error)?).id())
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
    workspace_bytes: u64,
}

#[pymethods]
impl Executable {
    /// `host_jit` is whether torch_npu has JIT compilation on, or none if it has not started.
    #[new]
    fn new(py: Python<'_>, program: &Program, device: &Device, host_jit: Option<bool>, replay: bool) -> PyResult<Self> {
        let device = host_jit.map_or_else(|| device.0.clone(), |is_on| device.0.with_host_jit(is_on));
        let buffers = [Stage::Forward, Stage::Backward].map(|stage| Buffers::of(&program.program, stage));
        let load = || jumar::Executable::load_with_progress(program.program.clone(), &device, kernel_progress());
        let loaded = py.detach(load).map_err(error)?;
        let loaded = if replay { loaded.with_replay() } else { loaded };
        Ok(Self {
            workspace_bytes: loaded.workspace_bytes(),
            loaded: Arc::new(loaded),
            streams: Mutex::default(),
            buffers,
        })
    }

    /// What a launch needs at the start of its scratch memory, before the stage's own.
    #[getter]
    fn workspace_bytes(&self) -> u64 {
        self.workspace_bytes
    }

    fn replay_obstacle(&self, backward: bool) -> Option<String> {
        self.loaded.replay_obstacle(stage(backward))
    }

    /// The first command that these settings make less precise. The package words the cause in Python's terms.
    fn imprecise_command(&self, precision_mode: Option<&str>, allow_hf32: &str) -> Option<String> {
        let loss = jumar::precision_loss(self.loaded.program(), precision_mode, Some(allow_hf32))?;
        loss.split_once(" such as ").map(|(_, command)| command.to_owned())
    }

    /// Queues a stage on the host framework's stream, with device addresses from its allocator. A `quiet` one leaves
    /// the overflow flag as it finds it.
    #[expect(clippy::too_many_arguments, reason = "a class for them would cost an allocation on every step")]
    fn launch(
        &self,
        py: Python<'_>,
        backward: bool,
        quiet: bool,
        stream: usize,
        inputs: Vec<usize>,
        outputs: Vec<usize>,
        saved: usize,
        scratch: usize,
        foreign: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner).insert(stream);
        py.detach(|| {
            let (executable, stage) = (&*self.loaded, stage(backward));
            let (inputs, outputs) =
                self.buffers[usize::from(backward)].scattered(executable.program(), inputs, outputs);
            let (workspace, scratch) = (Address(scratch), Address(scratch).offset(self.workspace_bytes as usize));
            let bindings =
                Bindings::new(&inputs, &outputs, Address(saved), scratch).with_slack().with_workspace(workspace);
            let mut call = DeviceCall { executable, stage, is_quiet: quiet, stream: self.borrowed(stream), bindings };
            foreign::run(executable.program(), stage, foreign.as_ref(), &mut call)
        })
    }

    /// Uploads the inputs from these host addresses, runs a stage, and downloads the outputs and the `updated` inputs.
    /// With `watch`, returns whether a gradient overflowed on a chip that has no Inf to show it.
    #[expect(clippy::too_many_arguments, reason = "a class for them would cost an allocation on every step")]
    fn run_from_host(
        &self,
        py: Python<'_>,
        backward: bool,
        watch: bool,
        inputs: Vec<usize>,
        outputs: Vec<usize>,
        updated: Vec<usize>,
        saved: Option<&Memory>,
        foreign: Option<Py<PyAny>>,
    ) -> PyResult<bool> {
        let (saved, buffers) = (saved.map(|memory| &memory.0), &self.buffers[usize::from(backward)]);
        py.detach(|| {
            // SAFETY: see the module's comment.
            let call = unsafe { HostCall::upload(&self.loaded, stage(backward), buffers, &inputs) }.map_err(error)?;
            let overflowed = call.run(saved, watch, foreign.as_ref())?;
            // SAFETY: see the module's comment.
            unsafe { call.download(&outputs, updated.iter().map(|&index| (index, inputs[index]))) }.map_err(error)?;
            Ok(overflowed)
        })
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
}
