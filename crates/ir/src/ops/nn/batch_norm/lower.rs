//! Batch normalisation on the vendor's kernels, with the steps that keep its variance exact.

use super::super::arguments::{along_channels, parameter_or, zeros};
use super::{RUNNING, aclnn, population, steps};
use crate::{Builder, Call, DType, Family, Graph, Result, Shape, TensorType, Types, Value, Values, args, shape};

/// The sum of each channel, and the sum of its squares.
fn lower_sums(b: &mut Builder, x: Value) -> Result<Values> {
    if b.uses_aclnn() {
        let wide = b.cast(x, DType::F32)?;
        let squares = b.op("aten.pow", args![wide, 2])?;
        return [x, squares].into_iter().map(|terms| aclnn::channel_sum(b, terms)).collect();
    }
    let vector = TensorType::new(DType::F32, [b.shape(x)[1]]);
    let op_type = if b.rank(x) == 4 { "BNTrainingReduce" } else { "BN3DTrainingReduce" };
    b.ascend_many(op_type, args![x], &[vector.clone(), vector])
}

pub(super) fn lower_sum(b: &mut Builder, x: Value) -> Result<Value> {
    if steps::are_wanted(b) {
        return steps::channel_sum(b, x);
    }
    if b.uses_aclnn() { aclnn::channel_sum(b, x) } else { Ok(lower_sums(b, x)?[0]) }
}

/// Most kernels take the variance as E[x²] − E[x]² in float32, which loses its digits where the mean is large beside the
/// spread. So the input is centred first, at the cost of three more passes over it. A 16-bit map straight from a
/// convolution without a bias is spared that: nothing has given it an offset.
pub(super) fn lower_training(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let x = call.operand();
    let has_no_offset = b.dtype(x) != DType::F32 && is_unbiased_convolution(b, x);
    if steps::are_wanted(b) {
        return steps::train(b, call, has_no_offset);
    }
    let is_exact = b.uses_aclnn() && b.shape(x)[1] >= b.target().chip.capabilities().channels_for_exact_variance;
    if is_exact || has_no_offset {
        return lower_update(b, call, x, types);
    }
    let shift = centres(b, x)?;
    let (centre, shift) = (b.cast(shift, DType::F32)?, along_channels(b, shift, b.rank(x))?);
    let centred = b.sub(x, shift)?;
    let mut results = lower_update(b, call, centred, types)?;
    results[1] = b.add(results[1], centre)?;
    if let Some(running_mean) = results.get_mut(3) {
        *running_mean = b.op("aten.add", args![*running_mean, centre, call.float("momentum")])?;
    }
    Ok(results)
}

/// Looks through the reshapes around a 1-D convolution, which keep the batch and the channels.
fn is_unbiased_convolution(g: &Graph, x: Value) -> bool {
    let keeps_channels = |&source: &Value| g.shape(source).starts_with(&g.shape(x)[..2]);
    let unreshaped = |&y: &Value| {
        g.producer(y).operands().next().filter(|_| g.producer(y).family() == Family::Reshape).filter(keeps_channels)
    };
    let source = g.producer(std::iter::successors(Some(x), unreshaped).last().unwrap_or(x));
    source.family() == Family::Convolution && !source.has("bias")
}

/// What to take from each channel, in the dtype of `x`. A 16-bit difference is exact only between near numbers, so
/// there a channel is left alone unless its mean is ten deviations from zero.
fn centres(b: &mut Builder, x: Value) -> Result<Value> {
    let sums = lower_sums(b, x)?;
    let mean = b.div(sums[0], population(b, x))?;
    if b.dtype(x) == DType::F32 {
        return Ok(mean);
    }
    let of_mean = b.mul(sums[0], mean)?;
    let excess = b.op("aten.sub", args![of_mean, sums[1], 0.99])?;
    let centre = b.op("aten.threshold_backward", args![mean, excess, 0])?;
    b.cast(centre, b.dtype(x))
}

/// The sums, with that of the squares raised where rounding would make the variance negative.
fn floored(b: &mut Builder, x: Value, sums: &[Value]) -> Result<Values> {
    // Covers the ten roundings between here and the kernel's difference.
    const MARGIN: f64 = 1.0 + 8.0 * f32::EPSILON as f64;
    let mean = b.mul(sums[0], MARGIN / population(b, x))?;
    let least = b.mul(sums[0], mean)?;
    Ok([sums[0], b.op("aten.maximum", args![sums[1], least])?].into())
}

/// The sums of a centred map, with zero where one is NaN or too large to square. The centre has that mean
/// already, and the kernel would make NaN of a variance that is only infinite.
fn without_overflow(b: &mut Builder, x: Value, sums: Value) -> Result<Value> {
    let magnitudes = b.op("aten.abs", args![sums])?;
    let is_small = b.op("aten.lt", args![magnitudes, (f64::from(f32::MAX) * population(b, x)).sqrt()])?;
    b.op("aten.where.Scalar", args![is_small, sums, 0.0])
}

fn lower_update(b: &mut Builder, call: &Call, x: Value, types: &Types) -> Result<Values> {
    if b.uses_aclnn() {
        return aclnn::train(b, call, x, types);
    }
    let (mut sums, eps) = (lower_sums(b, x)?, call.float("eps"));
    // The 3-D kernel has no form without running statistics.
    let tracks = b.rank(x) != 4 || call.has("running_mean");
    let kernel_floors = tracks && b.target().chip.capabilities().floors_batch_variance;
    let is_centred = x != call.operand();
    if is_centred {
        sums[0] = without_overflow(b, x, sums[0])?;
    }
    // In 16 bits centring leaves a mean of at most ten deviations, or zeros.
    let cannot_cancel = b.dtype(x) != DType::F32 && is_centred;
    if !kernel_floors && !cannot_cancel {
        sums = floored(b, x, &sums)?;
    }
    let mut args = args![x, sums[0], sums[1], call.tensor("weight"), call.tensor("bias"); epsilon = eps];
    if !tracks {
        return b.ascend_many("BNTrainingUpdateV2", args, types);
    }
    for (name, start) in RUNNING.into_iter().zip([0.0, 1.0]) {
        args.positional.push(parameter_or(b, call, name, &types[1].shape, start)?.into());
    }
    args.named.push(("factor".into(), call.arg("momentum").clone()));
    let op_type = if b.rank(x) == 4 { "BNTrainingUpdate" } else { "BN3DTrainingUpdate" };
    let results = b.ascend_many(op_type, args, &[0, 1, 1, 1, 1].map(|at| types[at].clone()))?;
    Ok([0, 3, 4, 1, 2][..types.len()].iter().map(|&at| results[at]).collect())
}

pub(super) fn lower_inference(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    if b.uses_aclnn() { aclnn::infer(b, call, &types[0]) } else { lower_on_planes(b, call, "BNInfer") }
}

pub(super) fn lower_inference_backward(b: &mut Builder, call: &Call, _: &Types) -> Result<Value> {
    if b.uses_aclnn() { aclnn::infer_backward(b, call) } else { lower_on_planes(b, call, "BNInferGrad") }
}

pub(super) fn lower_parameter_grads(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    if b.uses_aclnn() && b.ty(call.operand()).numel() > 0 {
        return if steps::are_wanted(b) {
            steps::parameter_grads(b, call)
        } else {
            aclnn::parameter_grads(b, call, types)
        };
    }
    let mut unweighted = call.clone();
    unweighted.set("weight", None::<Value>)?;
    lower_as_is(b, &unweighted, ["BNTrainingUpdateGrad", "BN3DTrainingUpdateGrad"], types)
}

pub(super) fn lower_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    if b.uses_aclnn() {
        return aclnn::input_grad(b, call).map(Into::into);
    }
    lower_as_is(b, call, ["BNTrainingReduceGrad", "BN3DTrainingReduceGrad"], types)
}

/// Issues aclop's kernel for 2-D or for 3-D maps, which takes the primitive's operands in their order.
fn lower_as_is(b: &mut Builder, call: &Call, op_types: [&str; 2], types: &Types) -> Result<Values> {
    if b.ty(call.operand()).numel() == 0 {
        return types.iter().map(|ty| zeros(b, ty)).collect();
    }
    let mut args = args![; epsilon = call.float("eps")];
    args.positional.extend(call.operands().map(Into::into));
    b.ascend_many(op_types[b.rank(call.operand()) - 4], args, types)
}

/// The same for a kernel that exists only for 2-D maps.
fn lower_on_planes(b: &mut Builder, call: &Call, op_type: &str) -> Result<Value> {
    let shape = b.shape(call.operand());
    let planes =
        Shape::from(&[shape[0], shape[1], shape::numel(&shape[2..shape.len() - 1]), shape[shape.len() - 1]][..]);
    let (mut call, x) = (call.clone(), b.reshape(call.operand(), planes)?);
    call.set("input", x)?;
    let y = lower_as_is(b, &call, [op_type; 2], &b.ty(x).clone().into())?[0];
    b.reshape(y, shape)
}
