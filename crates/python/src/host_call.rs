//! One run of a stage on tensors that lie in the host's memory.

use std::ops::Range;
use std::{ptr, slice};

use jumar::passes::{Command, Operand, Place, Region};
use jumar::{Address, Bindings, Executable, Memory, Stage, Stream};
use pyo3::prelude::*;

use crate::buffers::Buffers;
use crate::error;
use crate::foreign::{self, Exchange};

/// The emulator takes some hundredths of a second to write this much.
const BYTES_BETWEEN_SIGNALS: u64 = 4 << 20;

/// The device's copies of a stage's tensors.
pub(crate) struct HostCall<'a> {
    executable: &'a Executable,
    stage: Stage,
    buffers: &'a Buffers,
    inputs: Vec<Memory>,
    outputs: Vec<Memory>,
    scratch: Memory,
}

impl<'a> HostCall<'a> {
    /// # Safety
    /// Each address must hold the input that `buffers` has in its place.
    pub unsafe fn upload(
        executable: &'a Executable,
        stage: Stage,
        buffers: &'a Buffers,
        sources: &[usize],
    ) -> jumar::Result<Self> {
        let (device, program) = (executable.device(), executable.program());
        let graph = program.graph();
        let allocate = |value| device.allocate(graph.ty(value).bytes(), format_args!("a {}", graph.ty(value)));
        let inputs = buffers.inputs.iter().map(|&position| allocate(graph.inputs()[position]));
        let outputs = buffers.outputs.iter().map(|&position| allocate(graph.outputs()[position].value));
        let call = Self {
            executable,
            stage,
            buffers,
            inputs: inputs.collect::<jumar::Result<_>>()?,
            outputs: outputs.collect::<jumar::Result<_>>()?,
            scratch: device.allocate(program.stage(stage).scratch_bytes, "intermediate values")?,
        };
        for (memory, &host) in call.inputs.iter().zip(sources) {
            // SAFETY: the caller's promise. A buffer that a command touches is not empty, so `host` is not null.
            memory.write(0, unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(host), memory.size()) })?;
        }
        Ok(call)
    }

    /// Runs the stage, and with `watch` says whether a gradient saturated.
    pub fn run(&self, saved: Option<&Memory>, watch: bool, host: Option<&Py<PyAny>>) -> PyResult<bool> {
        let (program, stream) = (self.executable.program(), self.executable.device().stream().map_err(error)?);
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|held| held.iter().map(|memory| memory.address().0));
        let (inputs, outputs) = self.buffers.scattered(program, inputs, outputs);
        let saved_at = saved.map_or(Address(0), Memory::address);
        let bindings = Bindings::new(&inputs, &outputs, saved_at, self.scratch.address()).with_slack();
        let mut run = Run { call: self, saved, stream, bindings, watch, overflowed: false };
        foreign::run(program, self.stage, host, &mut run)?;
        Ok(run.overflowed)
    }

    /// Copies the outputs to `targets`, and each input whose index is in `updated` to the address beside it.
    ///
    /// # Safety
    /// Each address must have room for its tensor.
    pub unsafe fn download(
        &self,
        targets: &[usize],
        updated: impl Iterator<Item = (usize, usize)>,
    ) -> jumar::Result<()> {
        let changed = updated.map(|(index, host)| (&self.inputs[index], host));
        for (memory, host) in self.outputs.iter().zip(targets.iter().copied()).chain(changed) {
            // SAFETY: the caller's promise.
            let bytes = unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(host), memory.size()) };
            memory.read(0, bytes)?;
        }
        Ok(())
    }
}

/// A [`HostCall`] under way.
struct Run<'a> {
    call: &'a HostCall<'a>,
    saved: Option<&'a Memory>,
    stream: Stream,
    bindings: Bindings<'a>,
    watch: bool,
    overflowed: bool,
}

impl Run<'_> {
    fn memory(&self, region: Region) -> PyResult<&Memory> {
        let HostCall { executable, buffers, inputs, outputs, scratch, .. } = self.call;
        let memory = match region {
            Region::Input(position) => buffers.inputs.binary_search(&position).ok().map(|index| &inputs[index]),
            Region::Output(position) => buffers.outputs.binary_search(&position).ok().map(|index| &outputs[index]),
            Region::Constants => Some(executable.constants()),
            Region::Saved => self.saved,
            _ => Some(scratch),
        };
        memory.ok_or_else(|| error(format_args!("the stage has no {region:?} memory")))
    }
}

impl Exchange for Run<'_> {
    /// An emulated stage can take minutes, so it runs in pieces, and Python handles its signals between them.
    fn launch(&mut self, commands: Range<usize>) -> PyResult<()> {
        let HostCall { executable, stage, .. } = *self.call;
        let piece_bytes = if executable.device().is_emulated() { BYTES_BETWEEN_SIGNALS } else { u64::MAX };
        for piece in pieces(&executable.program().stage(stage).commands, commands, piece_bytes) {
            if piece.start > 0 {
                Python::attach(|py| py.check_signals())?;
            }
            // SAFETY: every buffer is an allocation of the declared size that outlives the call.
            let saturated = unsafe {
                if self.watch {
                    executable.launch_and_watch(stage, piece, &self.stream, &self.bindings)
                } else {
                    executable.launch_and_wait(stage, piece, &self.stream, &self.bindings).map(|()| false)
                }
            };
            self.overflowed |= saturated.map_err(error)?;
        }
        Ok(())
    }

    unsafe fn export(&self, place: Place, address: usize, bytes: usize) -> PyResult<()> {
        // SAFETY: the caller's promise.
        let target = unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), bytes) };
        self.memory(place.region)?.read(place.offset as usize, target).map_err(error)
    }

    unsafe fn import(&self, place: Place, address: usize, bytes: usize) -> PyResult<()> {
        // SAFETY: the caller's promise.
        let source = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), bytes) };
        self.memory(place.region)?.write(place.offset as usize, source).map_err(error)
    }
}

/// Runs of the commands in `range`, each of which ends once it has written `bytes`.
fn pieces(commands: &[Command], range: Range<usize>, bytes: u64) -> Vec<Range<usize>> {
    let size = |result: &Operand| if let Operand::Device(ty, _) = result { ty.bytes() } else { 0 };
    let (mut pieces, mut start, mut written) = (Vec::new(), range.start, 0);
    for index in range.clone() {
        written += commands[index].outputs.iter().map(size).sum::<u64>();
        if written >= bytes || index + 1 == range.end {
            pieces.push(start..index + 1);
            (start, written) = (index + 1, 0);
        }
    }
    pieces
}
