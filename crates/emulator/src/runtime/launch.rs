//! A command's buffers: checked when it is issued, and read and written when it runs.

use std::sync::Arc;

use super::memory::{BLOCK, JUNK};
use super::{State, Task, Token};
use crate::fault::{Fault, Result, ensure};
use crate::plan::{Plan, Port, Role};
use crate::run::run;
use crate::tensor::{DType, Tensor};
use crate::trace::{Purpose, Record, Work};

/// What an `aclDataBuffer` says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub address: usize,
    pub size: usize,
}

impl State {
    /// Queues a command, given one buffer for each of its inputs, then outputs.
    pub fn launch(&mut self, stream: Token, plan: Arc<Plan>, buffers: &[Buffer]) -> Result {
        if plan.is_empty() {
            return Ok(());
        }
        let addresses: Vec<_> = plan.ports.iter().map(|port| buffers[port.position].address).collect();
        let sizes = plan.ports.iter().try_for_each(|port| self.check_buffer(&plan, port, buffers[port.position]));
        sizes.and_then(|()| check_aliasing(&plan, &addresses)).map_err(|fault| fault.within(&plan.command))?;
        self.issue(stream, Task::Launch(plan, addresses))
    }

    fn check_buffer(&self, plan: &Plan, port: &Port, Buffer { address, size }: Buffer) -> Result {
        if !port.on_device() {
            return Ok(());
        }
        let (name, needed) = (plan.slot_name(port), port.stored_bytes());
        ensure!(size >= needed, GE_PARAM_INVALID, "{name}: the buffer has {size} bytes, but the tensor takes {needed}");
        self.memory.check(address, needed).map_err(|fault| fault.about(name))
    }

    /// Counts and traces a command, and returns its modelled time.
    pub(super) fn account_launch(&mut self, plan: &Plan) -> Result<f64> {
        let seconds = self.count_kernels(&plan.work, plan.on_ai_cpu);
        self.record(|| Record::Launch {
            op: plan.op.name.to_owned(),
            command: plan.command.to_string(),
            ai_cpu: plan.on_ai_cpu,
            kernels: plan.work.clone(),
            aclnn: None,
        })?;
        Ok(seconds)
    }

    /// Counts one launch of these kernels, and returns their modelled time.
    pub fn count_kernels(&mut self, kernels: &[Work], on_ai_cpu: bool) -> f64 {
        let count = |purpose| kernels.iter().filter(|work| work.purpose == purpose).count() as u64;
        self.counters.launches += 1;
        self.counters.ai_cpu_launches += u64::from(on_ai_cpu);
        self.counters.hidden_conversions += count(Purpose::HiddenConversion);
        self.counters.hidden_casts += count(Purpose::HiddenCast);
        kernels.iter().map(|work| self.chip.seconds(work)).sum()
    }

    pub(super) fn compute(&mut self, plan: &Plan, addresses: &[usize]) -> Result {
        let freed = |port: &Port, fault: Fault| Fault {
            status: jumar_acl::Status::AI_CORE_EXCEPTION,
            ..fault.about(plan.slot_name(port))
        };
        let read = |(port, &address): (&Port, &usize)| match &port.operand.host {
            Some(value) => Ok(value.clone()),
            None => {
                let bytes = self.memory.bytes(address, port.stored_bytes()).map_err(|fault| freed(port, fault))?;
                Ok(Tensor::from_bytes(port.operand.dtype, port.stored_shape(), bytes))
            }
        };
        let inputs: Vec<_> = plan.inputs().zip(addresses).map(read).collect::<Result<_>>()?;
        let mut results = run(plan, inputs, self.overflow, &mut self.saturated)?;
        match plan.op.name {
            "NPUGetFloatStatus" if self.saturated => results[1] = Tensor::full(DType::Float32, results[1].shape(), 1.0),
            "NPUClearFloatStatus" => self.saturated = false,
            _ => {}
        }
        if plan.kernel.finds_shape {
            self.found_shapes = results.iter().map(|result| result.shape().to_vec()).collect();
        }
        if self.broken_op.as_deref() == Some(plan.op.name) {
            results[0] = spoil(&results[0]);
        }
        for (port, result) in plan.written().zip(results) {
            let address = addresses[plan.ports.partition_point(|other| other.position < port.position)];
            // Kernels store whole blocks, which shows if Jumar leaves no slack after a tensor.
            let size = port.stored_bytes();
            let slack = if plan.command.is_strict() { size.next_multiple_of(BLOCK) - size } else { 0 };
            let bytes = self.memory.bytes_mut(address, size, slack).map_err(|fault| freed(port, fault))?;
            result.write_bytes(bytes, self.overflow);
            bytes[size..].fill(JUNK);
        }
        Ok(())
    }
}

/// An output may share memory only with an input that it replaces element for element. The emulator reads before it
/// writes, so it has to look for what would corrupt a real kernel.
fn check_aliasing(plan: &Plan, addresses: &[usize]) -> Result {
    if !plan.command.is_strict() {
        return Ok(());
    }
    let placed = || plan.ports.iter().zip(addresses).filter(|(port, _)| port.on_device() && port.stored_bytes() > 0);
    for (output, &start) in placed().filter(|(port, _)| port.is_output) {
        for (other, &other_start) in placed().filter(|(port, _)| port.position < output.position) {
            let overlaps = start < other_start + other.stored_bytes() && other_start < start + output.stored_bytes();
            let (name, other_name) = (plan.slot_name(output), plan.slot_name(other));
            let same_elements = start == other_start
                && output.stored_bytes() == other.stored_bytes()
                && output.operand.len() == other.operand.len()
                && output.operand.layout() == other.operand.layout();
            let in_place = !other.is_output && same_elements && (plan.role == Role::Elementwise || name == other_name);
            ensure!(!overlaps || in_place, INVALID_PARAM, "the output {name} overlaps {other_name}");
        }
    }
    Ok(())
}

/// A result that is plainly wrong, yet finite, with zeros in the padding kept if there are other values to spoil.
pub(crate) fn spoil(result: &Tensor) -> Tensor {
    let values = result.floats();
    let shift = if values.iter().all(|value| *value == 0.0) { 1.0 } else { 0.0 };
    let wrong = |value: &f32| if result.dtype().is_float() { shift - value / 2.0 } else { f32::from(*value == 0.0) };
    Tensor::from_floats(result.shape(), values.iter().map(wrong).collect()).with_dtype(result.dtype())
}
