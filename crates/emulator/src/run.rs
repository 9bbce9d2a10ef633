//! Computes a planned command from the tensors as they are stored, padding and all.

use crate::catalog::{Family, Layout};
use crate::fault::{Result, fault};
use crate::kernels::{Call, Declared, Lanes};
use crate::layout::{Blocking, Padding};
use crate::plan::{Plan, Port, Role};
use crate::tensor::{DType, Overflow, Tensor};

/// From here on, a value rounds to infinity in float16.
const FLOAT16_LIMIT: f32 = 65520.0;

/// What the padding of one axis of one input holds.
struct Lane<'a> {
    port: &'a Port,
    axis: usize,
    holds: Padding,
}

/// Takes one tensor for each input port and gives one for each written port, all in their stored shapes.
///
/// Sets `saturated` if a value was too large for its dtype on a chip that saturates.
pub(crate) fn run(plan: &Plan, stored: Vec<Tensor>, overflow: Overflow, saturated: &mut bool) -> Result<Vec<Tensor>> {
    let operands = if overflow == Overflow::Saturate { stored.clone() } else { Vec::new() };
    let mut watch = |port: &Port, tensor: &Tensor, blocks: Option<Blocking>| {
        let overflows = |tensor: &Tensor| match [port.kernel_dtype, port.operand.dtype] {
            dtypes if dtypes.contains(&DType::Float16) => reaches(tensor, FLOAT16_LIMIT),
            // An infinity that was passed in is kept, and is no overflow of this kernel.
            [DType::Float32, _] => {
                reaches(tensor, f32::INFINITY) && !operands.iter().any(|it| reaches(it, f32::INFINITY))
            }
            _ => false,
        };
        *saturated = *saturated
            || (overflow == Overflow::Saturate
                && overflows(tensor)
                && blocks.is_none_or(|it| overflows(&it.unpack(tensor))));
    };
    let on_blocks = runs_on_blocks(plan);
    let blocks = |port: &Port| (on_blocks && !port.is_mask).then(|| port.blocking(port.kernel_layout)).flatten();
    let mut lanes = Vec::new();
    let mut inputs = vec![None; plan.command.inputs.len()];
    for (port, mut tensor) in plan.inputs().zip(stored) {
        if !(on_blocks && port.stays_blocked()) {
            if let Some(blocking) = &port.stored {
                // A conversion on the way to the kernel drops the padding.
                if port.stays_blocked() && plan.role != Role::Conversion {
                    lanes.extend(blocking.padding(&tensor).into_iter().map(|(axis, holds)| Lane { port, axis, holds }));
                }
                tensor = blocking.unpack(&tensor);
            }
            if let Some(blocking) = blocks(port) {
                tensor = blocking.pack(&tensor, Padding::Zero);
            }
        }
        if port.kernel_dtype != port.operand.dtype {
            watch(port, &tensor, blocks(port));
            tensor = tensor.cast(port.kernel_dtype, overflow);
        }
        if tensor.dtype() == DType::Int32 && plan.rounds_integers() {
            tensor = tensor.with_dtype(DType::Float32);
        }
        inputs[port.position] =
            Some(if plan.hf32 && port.kernel_dtype == DType::Float32 { hf32(&tensor) } else { tensor });
    }
    if overflow == Overflow::Saturate && !plan.command.is_strict() {
        // Such a chip would not have produced Inf or NaN there.
        lanes.iter_mut().for_each(|lane| lane.holds = lane.holds.min(Padding::Finite));
    }

    let mut outputs = vec![None; plan.command.outputs.len()];
    for port in plan.outputs() {
        let shape = match blocks(port) {
            _ if port.is_mask => port.stored_shape().to_vec(),
            Some(blocking) => blocking.storage_shape,
            None => port.operand.shape.clone(),
        };
        outputs[port.position - inputs.len()] = Some(Declared { dtype: port.kernel_dtype, shape });
    }
    let (attrs, strict) = (&plan.command.attrs, plan.command.is_strict());
    let call = Call { op: plan.op, family: plan.family, attrs, inputs: &inputs, outputs: &outputs, strict };
    let results = plan.kernel.run(&call).map_err(|refusal| match plan.on_ai_cpu {
        true => fault!(AI_CPU_EXCEPTION, "{refusal}"),
        false => fault!(AI_CORE_EXCEPTION, "{refusal}"),
    })?;
    if let Some(difference) = plan.kernel.difference.filter(|_| plan.family == Family::Ascend910 && !plan.on_ai_cpu)
        && let Some(port) = plan.inputs().find(|port| port.operand.dtype.is_float())
        && let Ok(difference) = difference(&call)
    {
        watch(port, &difference, plan.outputs().next().and_then(blocks));
    }

    let (poisoned, padding) = (is_poisoned(plan, &lanes), output_padding(plan, &lanes));
    let store = |port: &Port| {
        let updated = plan.kernel.updates.iter().position(|input| *input == port.position);
        let mut tensor = results[updated.map_or_else(|| port.position - inputs.len(), |n| outputs.len() + n)].clone();
        watch(port, &tensor, blocks(port));
        if poisoned {
            tensor = Tensor::full(tensor.dtype(), tensor.shape(), f32::NAN);
        }
        if port.kernel_dtype != port.operand.dtype {
            tensor = tensor.cast(port.kernel_dtype, overflow).with_dtype(port.operand.dtype);
        }
        if port.is_mask || (on_blocks && port.stays_blocked()) {
            return tensor;
        }
        if let Some(blocking) = blocks(port) {
            tensor = blocking.unpack(&tensor);
        }
        match &port.stored {
            Some(blocking) if plan.role == Role::MatMul && port.stays_blocked() => {
                let [of_rows, of_columns] = product_padding(plan, &lanes);
                blocking.pack_with_rows(&tensor, of_columns, of_rows)
            }
            Some(blocking) => blocking.pack(&tensor, if port.stays_blocked() { padding } else { Padding::Zero }),
            None => tensor,
        }
    };
    Ok(plan.written().map(store).collect())
}

/// Whether the kernel can be given storage shapes, so that it computes on the padding as the device's does.
fn runs_on_blocks(plan: &Plan) -> bool {
    let Some(result) = plan.outputs().next() else { return false };
    let layout = result.kernel_layout;
    // Filter formats merge axes, so they broadcast nothing.
    let broadcasts = !matches!(layout, Layout::FractalZ | Layout::FractalZ3d);
    let follows = |port: &Port| match port.kernel_layout {
        _ if port.is_mask => true,
        Layout::Plain => port.operand.len() == 1 && port.operand.shape.len() <= 4,
        _ => port.blocking(layout).is_some() && (broadcasts || port.operand.shape == result.operand.shape),
    };
    plan.role == Role::Elementwise && layout != Layout::Plain && plan.ports.iter().all(follows)
}

/// Whether dirty padding reaches real results. Any wrong value would do, so they become NaN, which shows.
fn is_poisoned(plan: &Plan, lanes: &[Lane]) -> bool {
    let Lanes::Summed(summed) = plan.kernel.lanes else { return false };
    let reduced =
        (plan.role == Role::Reduction || plan.op.name == "BiasAddGrad").then(|| plan.reduced_axes()).flatten();
    let is_summed = |lane: &&Lane| match plan.role {
        // The filter's gradient sums over the batch and the image, which are never padded.
        Role::Convolution { filter, .. } => filter.is_some(),
        Role::MatMul => lane.axis == plan.summed_axis(lane.port),
        _ => reduced.as_ref().is_none_or(|reduced| reduced.get(lane.axis) == Some(&true)),
    };
    let dirty = lanes.iter().filter(|lane| lane.holds != Padding::Zero && summed.contains(&lane.port.position));
    let dirty: Vec<_> = dirty.filter(is_summed).collect();
    // In a product, the other side's zeros cancel junk, but only while it is finite.
    let survives = |lane: &&Lane| lane.holds == Padding::NotFinite || lane.port.position != dirty[0].port.position;
    if plan.role.is_cube() { dirty.iter().any(survives) } else { !dirty.is_empty() }
}

/// What a kernel that is not run on blocks leaves in its outputs' padding: junk in, junk out.
fn output_padding(plan: &Plan, lanes: &[Lane]) -> Padding {
    let own = if plan.op.name == "SoftmaxV2" && plan.command.is_strict() { Padding::Finite } else { Padding::Zero };
    lanes.iter().map(|lane| lane.holds).fold(own, Padding::max)
}

/// What the padded rows and the padded columns of a product hold. A bias is added to every row of a fractal.
fn product_padding(plan: &Plan, lanes: &[Lane]) -> [Padding; 2] {
    let is_biased = plan.command.is_strict() && plan.inputs().any(|port| plan.slot_name(port) == "bias");
    [(0, if is_biased { Padding::Finite } else { Padding::Zero }), (1, Padding::Zero)].map(|(factor, own)| {
        let kept = lanes.iter().filter(|lane| lane.port.position == factor && lane.axis != plan.summed_axis(lane.port));
        kept.map(|lane| lane.holds).fold(own, Padding::max)
    })
}

/// Whether some value is at least this large.
fn reaches(tensor: &Tensor, limit: f32) -> bool {
    tensor.floats().iter().fold(false, |found, value| found | (value.abs() >= limit))
}

/// Rounds to ten bits of mantissa.
pub(crate) fn hf32(tensor: &Tensor) -> Tensor {
    let round = |value: &f32| match value.is_finite() {
        true => f32::from_bits((value.to_bits() + 0x1000) & !0x1fff),
        false => *value,
    };
    Tensor::from_floats(tensor.shape(), tensor.floats().iter().map(round).collect())
}
