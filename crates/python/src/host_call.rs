//! One run of a stage on tensors that lie in the host's memory.

use std::ops::Range;
use std::{ptr, slice};

use jumar::passes::{Command, Operand};
use jumar::{Address, Bindings, Executable, Memory, Stage};
use pyo3::prelude::*;

use crate::compiler::Buffers;
use crate::error;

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

    /// Runs the stage, and with `watch` says whether a gradient saturated. An emulated stage can take minutes, so it
    /// runs in pieces, and Python handles its signals between them.
    pub fn run(&self, saved: Address, watch: bool) -> PyResult<bool> {
        let Self { executable, stage, .. } = *self;
        let [inputs, outputs] = [&self.inputs, &self.outputs].map(|held| held.iter().map(|memory| memory.address().0));
        let (inputs, outputs) = self.buffers.scattered(executable.program(), inputs, outputs);
        let bindings = Bindings::new(&inputs, &outputs, saved, self.scratch.address()).with_slack();
        let (stream, mut overflowed) = (executable.device().stream().map_err(error)?, false);
        let piece_bytes = if executable.device().is_emulated() { BYTES_BETWEEN_SIGNALS } else { u64::MAX };
        for piece in pieces(&executable.program().stage(stage).commands, piece_bytes) {
            if piece.start > 0 {
                Python::attach(|py| py.check_signals())?;
            }
            // SAFETY: every buffer is an allocation of the declared size that outlives the call.
            let saturated = unsafe {
                if watch {
                    executable.launch_and_watch(stage, piece, &stream, &bindings)
                } else {
                    executable.launch_and_wait(stage, piece, &stream, &bindings).map(|()| false)
                }
            };
            overflowed |= saturated.map_err(error)?;
        }
        Ok(overflowed)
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

/// Runs of commands, each of which ends once it has written `bytes`.
fn pieces(commands: &[Command], bytes: u64) -> Vec<Range<usize>> {
    let size = |result: &Operand| if let Operand::Device(ty, _) = result { ty.bytes() } else { 0 };
    let (mut pieces, mut start, mut written) = (Vec::new(), 0, 0);
    for (index, command) in commands.iter().enumerate() {
        written += command.outputs.iter().map(size).sum::<u64>();
        if written >= bytes || index + 1 == commands.len() {
            pieces.push(start..index + 1);
            (start, written) = (index + 1, 0);
        }
    }
    pieces
}
