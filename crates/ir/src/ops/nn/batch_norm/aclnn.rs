//! Batch normalisation on aclnn. By the chip, its functions keep the variance or the inverse deviation between them.

use super::super::arguments::{along_channels, parameter_or};
use super::{RUNNING, population, steps};
use crate::handles::ascend;
use crate::{Builder, Call, DType, Result, TensorType, Types, Value, Values, args, shape};

/// The float32 sum of each channel. aclnn's sum would first copy a 16-bit map in float32, and a product does not.
pub(super) fn channel_sum(b: &mut Builder, x: Value) -> Result<Value> {
    let (size, dtype) = (b.shape(x), b.dtype(x));
    let plane = shape::numel(&size[2..]);
    if !matches!(dtype, DType::F16 | DType::BF16) || plane == 1 {
        return steps::channel_sum(b, x);
    }
    let (planes, ones) = (b.reshape(x, [-1, plane])?, b.full([plane, 1], 1.0, dtype)?);
    let sums = b.op("prim.matmul", args![planes, ones; dtype = DType::F32])?;
    let sums = b.reshape(sums, &size[..2])?;
    b.sum(sums, [0], false)
}

/// The results of `prim.batch_norm` for the map `x`.
pub(super) fn train(b: &mut Builder, call: &Call, x: Value, types: &Types) -> Result<Values> {
    let (mean, var) = (
        parameter_or(b, call, RUNNING[0], &types[1].shape, 0.0)?,
        parameter_or(b, call, RUNNING[1], &types[1].shape, 1.0)?,
    );
    let eps = call.float("eps");
    let args = args![x, call.arg("weight"), call.arg("bias"), mean, var, true, call.arg("momentum"), eps];
    let mut results = b.ascend_many("aclnnBatchNorm", args, &[1, 1, 0, 1, 1].map(|at| types[at].clone()))?;
    if b.target().chip.capabilities().saves_inverse_deviation {
        let shifted = b.ascend("aclnnPowTensorScalar", args![results[4], -2.0], &types[1])?;
        results[4] = b.ascend("aclnnAdds", args![shifted, -eps], &types[1])?;
    }
    Ok([2, 3, 4, 0, 1][..types.len()].iter().map(|&at| results[at]).collect())
}

pub(super) fn infer(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let [x, weight, bias, mean, var] = ["input", "weight", "bias", "mean", "var"].map(|name| call.tensor(name));
    let (vector, unsaved) = (TensorType::new(DType::F32, [ty.shape[1]]), TensorType::new(DType::F32, [0]));
    let args = args![x, weight, bias, mean, var, false, 0.0, call.arg("eps")];
    Ok(b.ascend_many("aclnnBatchNorm", args, &[vector.clone(), vector, ty.clone(), unsaved.clone(), unsaved])?[2])
}

pub(super) fn infer_backward(b: &mut Builder, call: &Call) -> Result<Value> {
    let (grad, invstd) = (call.operand(), inverse_deviation(b, call)?);
    let factors = b.mul(call.tensor("weight"), invstd)?;
    let factors = along_channels(b, factors, b.rank(grad))?;
    let scaled = b.mul(grad, factors)?;
    b.cast(scaled, b.dtype(grad))
}

/// With a weight, the function gives the input's gradient too, where [`input_grad`] finds it.
pub(super) fn parameter_grads(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let (grad, wants_input) = (call.operand(), call.has("weight"));
    let saves_inverse = b.target().chip.capabilities().saves_inverse_deviation;
    let spread = if saves_inverse { inverse_deviation(b, call)? } else { call.tensor("var") };
    let weight = parameter_or(b, call, "weight", &types[0].shape, 1.0)?;
    let args = args![grad, call.arg("input"), weight;
        saveMean = call.arg("mean"), saveInvstd = spread, training = true, eps = call.arg("eps"),
        outputMask = &[wants_input, true, true][..],
    ];
    let of_input = b.ty(grad).with_shape(if wants_input { b.shape(grad) } else { [0][..].into() });
    Ok(b.ascend_many("aclnnBatchNormBackward", args, &[of_input, types[0].clone(), types[1].clone()])?[1..].into())
}

pub(super) fn input_grad(b: &mut Builder, call: &Call) -> Result<Value> {
    let [grad, x, weight_grad, bias_grad, weight, mean] =
        ["grad_out", "input", "weight_grad", "bias_grad", "weight", "mean"].map(|name| call.tensor(name));
    let (whole, invstd) = (weight_grad.node(), inverse_deviation(b, call)?);
    let source = b.node(whole);
    let reads_the_same = source.operands().take(4).eq([grad, x, weight, mean]);
    let gives_both = [weight_grad, bias_grad] == [1, 2].map(|position| whole.result(position));
    if source.is(ascend::AclnnBatchNormBackward) && reads_the_same && gives_both && source.types[0].numel() > 0 {
        return Ok(whole.result(0));
    }
    let (rank, count) = (b.rank(x), population(b, x));
    let (slope, offset, factor) = (b.mul(weight_grad, invstd)?, b.div(bias_grad, count)?, b.mul(weight, invstd)?);
    let slope = b.div(slope, count)?;
    let [mean, slope, offset, factor] = [mean, slope, offset, factor].map(|vector| along_channels(b, vector, rank));
    let (centred, shifted) = (b.sub(x, mean?)?, b.sub(grad, offset?)?);
    let along = b.mul(centred, slope?)?;
    let across = b.sub(shifted, along)?;
    let scaled = b.mul(across, factor?)?;
    b.cast(scaled, b.dtype(x))
}

/// `rsqrt(var + eps)`, which is at hand if [`train`] made the variance from it.
pub(super) fn inverse_deviation(b: &mut Builder, call: &Call) -> Result<Value> {
    let (var, eps) = (call.tensor("var"), call.float("eps"));
    let shift = b.producer(var).view(ascend::AclnnAdds).filter(|shift| shift.other() == -eps);
    let power = shift.and_then(|shift| b.producer(shift.operand()).view(ascend::AclnnPowTensorScalar));
    if let Some(power) = power.filter(|power| power.exponent() == -2.0) {
        return Ok(power.operand());
    }
    let shifted = b.add(var, eps)?;
    b.op("aten.rsqrt", args![shifted])
}
