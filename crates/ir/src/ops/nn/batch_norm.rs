//! Batch normalisation, which is also how instance normalisation arrives.

use super::arguments::{
    along_channels, floating, made_by, masked, parameter, parameter_or, ranked, typed, undefined, zeros,
};
use crate::facts::Autocast;
use crate::gradient::{Gradients, Site};
use crate::{
    Builder, Call, DType, Family, Graph, OpDef, Result, Shape, TensorType, Types, Value, Values, args, check, shape,
};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten._native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, \
             Tensor running_mean, Tensor running_var, bool training, float momentum, float eps)",
            |b, call| forward(b, call, call.flag("training")),
        ),
        OpDef::composite(
            "aten._native_batch_norm_legit{no_stats}(Tensor input, Tensor? weight, Tensor? bias, bool training, \
             float momentum, float eps)",
            |b, call| forward(b, call, call.flag("training")),
        ),
        OpDef::composite(
            "aten._native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, \
             Tensor running_mean, Tensor running_var, float momentum, float eps)",
            |b, call| Ok(Values::from(&forward(b, call, false)?[..3])),
        ),
        OpDef::composite(
            "aten.native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, \
             Tensor? running_var, bool training, float momentum, float eps)",
            |b, call| {
                let is_pure = !call.flag("training") || !(call.has("running_mean") || call.has("running_var"));
                check!(is_pure, "running_mean", "would be updated; use aten._native_batch_norm_legit_functional");
                Ok(Values::from(&forward(b, call, call.flag("training"))?[..3]))
            },
        ),
        OpDef::composite(
            "aten.native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, \
             Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[] output_mask)",
            backward,
        )
        .backward(),
        // Gives y, the batch's mean and biased variance, and the new running statistics if it has any.
        OpDef::primitive(
            "prim.batch_norm(Tensor input, Tensor weight, Tensor bias, Tensor? running_mean, Tensor? running_var, \
             float momentum, float eps)",
            |g, call| {
                check!(call.has("running_mean") == call.has("running_var"), "running_var", "goes with `running_mean`");
                infer(g, call, true, if call.has("running_mean") { 4 } else { 2 })
            },
            lower_training,
        )
        .gradients(training_gradients)
        .autocast(Autocast::FollowFirst),
        OpDef::primitive(
            "prim.batch_norm_infer(Tensor input, Tensor weight, Tensor bias, Tensor mean, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            |b, call, _| lower_on_planes(b, call, "BNInfer"),
        )
        .gradients(|s| {
            let ops = ["prim.batch_norm_infer_backward", "prim.batch_norm_parameter_grads"];
            ops.map(|op| s.backward(op, args![s.grad()])).concat()
        })
        .autocast(Autocast::FollowFirst),
        OpDef::primitive(
            "prim.batch_norm_infer_backward(Tensor input, Tensor weight, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            |b, call, _| lower_on_planes(b, call, "BNInferGrad"),
        )
        .backward(),
        // Gives the gradients of the weight and of the bias.
        OpDef::primitive(
            "prim.batch_norm_parameter_grads(Tensor grad_out, Tensor input, Tensor mean, Tensor var, float eps)",
            |g, call| infer(g, call, false, 2),
            |b, call, types| lower_as_is(b, call, ["BNTrainingUpdateGrad", "BN3DTrainingUpdateGrad"], types),
        )
        .backward(),
        OpDef::primitive(
            "prim.batch_norm_backward(Tensor grad_out, Tensor input, Tensor weight_grad, Tensor bias_grad, \
             Tensor weight, Tensor mean, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            |b, call, types| lower_as_is(b, call, ["BNTrainingReduceGrad", "BN3DTrainingReduceGrad"], types),
        )
        .backward(),
        // The float32 sum of each channel. Batch norm's reduction gives it straight from a blocked map.
        OpDef::primitive(
            "prim.channel_sum(Tensor input)",
            |g, call| infer(g, call, false, 1),
            |b, call, types| match b.ty(call.operand()).numel() {
                0 => zeros(b, &types[0]),
                _ => Ok(lower_sums(b, call.operand())?[0]),
            },
        )
        .derivative(|x, _, grad| {
            let channels: Shape =
                x.shape().iter().enumerate().map(|(axis, &n)| if axis == 1 { n } else { 1 }).collect();
            grad.with("view", channels).with("expand", x.shape())
        })
        .gives_accumulator(),
    ]
}

/// The primitives take maps of rank 4 or 5 and float32 vectors. They give a map if `gives_map`, then `vectors` vectors.
fn infer(g: &Graph, call: &Call, gives_map: bool, vectors: usize) -> Result<Types> {
    let map = g.ty(ranked(g, call, "input", 4..=5)?);
    let vector = TensorType::new(DType::F32, [map.shape[1]]);
    for param in call.op().params().iter().filter(|param| param.is_tensor() && call.has(param.name)) {
        typed(g, call, param.name, if matches!(param.name, "input" | "grad_out") { map } else { &vector })?;
    }
    Ok(gives_map.then(|| map.clone()).into_iter().chain(std::iter::repeat_n(vector, vectors)).collect())
}

/// The tensor `name` with the rank that the kernels take.
fn as_map(b: &mut Builder, call: &Call, name: &str) -> Result<Value> {
    let x = floating(b, call, name)?;
    match b.shape(x)[..] {
        [_, _, _, _] | [_, _, _, _, _] => Ok(x),
        [batch, channels, ref spatial @ ..] => b.reshape(x, [batch, channels, 1, shape::numel(spatial)]),
        _ => Err(crate::Error::argument(name, format_args!("must have at least 2 axes, but is {}", b.ty(x)))),
    }
}

/// The statistics `names`, which must be given.
fn statistics(b: &mut Builder, call: &Call, names: [&str; 2], channels: i64) -> Result<[Value; 2]> {
    let mut one = |name| {
        let given = if call.has(name) { parameter(b, call, name, &[channels])? } else { None };
        given.ok_or_else(|| crate::Error::argument(name, "is needed in this mode"))
    };
    Ok([one(names[0])?, one(names[1])?])
}

const RUNNING: [&str; 2] = ["running_mean", "running_var"];

/// Gives y, the saved mean and inverse deviation, and the new running statistics if there are any.
fn forward(b: &mut Builder, call: &Call, training: bool) -> Result<Values> {
    let (x, shape, eps) = (as_map(b, call, "input")?, b.shape(call.operand()), call.float("eps"));
    let weight = parameter_or(b, call, "weight", &shape[1..2], 1.0)?;
    let bias = parameter_or(b, call, "bias", &shape[1..2], 0.0)?;
    let tracks = !training || call.has("running_mean");
    let running = tracks.then(|| statistics(b, call, RUNNING, shape[1])).transpose()?;
    let [mean, var] = running.map_or([None; 2], |both| both.map(Some));
    let mut results = if training {
        check!(b.ty(x).numel() > 0, "input", "must not be empty in training, but has shape {shape:?}");
        let mut results = b.call("prim.batch_norm", args![x, weight, bias, mean, var, call.float("momentum"), eps])?;
        let shifted = b.add(results[2], eps)?;
        results[2] = b.op("aten.rsqrt", args![shifted])?;
        results
    } else {
        let y = b.op("prim.batch_norm_infer", args![x, weight, bias, mean, var, eps])?;
        [y, undefined(b)?, undefined(b)?].into_iter().chain(RUNNING.map(|name| call.tensor(name))).collect()
    };
    results[0] = b.reshape(results[0], shape)?;
    for (updated, name) in results[3..].iter_mut().zip(RUNNING) {
        *updated = b.cast(*updated, b.dtype(call.tensor(name)))?;
    }
    Ok(results)
}

/// The kernels want the variance where PyTorch saves `rsqrt(variance + eps)`. With the forward op in the same graph it
/// is at hand.
fn variance(b: &mut Builder, invstd: Value, eps: f64) -> Result<Value> {
    let sum = made_by(b, invstd, "aten.rsqrt").and_then(|rsqrt| made_by(b, rsqrt.operand(), "aten.add"));
    if let Some(sum) = sum.filter(|sum| sum.arg("other") == eps.into() && sum.float("alpha") == 1.0) {
        return Ok(sum.operand());
    }
    let deviation = b.op("aten.reciprocal", args![invstd])?;
    let shifted = b.mul(deviation, deviation)?;
    b.sub(shifted, eps)
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (ty, eps, train) = (b.ty(call.tensor("input")).clone(), call.float("eps"), call.flag("train"));
    let x = as_map(b, call, "input")?;
    typed(b, call, "grad_out", &ty)?;
    let (grad, weight) = (as_map(b, call, "grad_out")?, parameter_or(b, call, "weight", &ty.shape[1..2], 1.0)?);
    let [mean, spread] = statistics(b, call, if train { ["save_mean", "save_invstd"] } else { RUNNING }, ty.shape[1])?;
    let var = if train { variance(b, spread, eps)? } else { spread };
    let sums = b.call("prim.batch_norm_parameter_grads", args![grad, x, mean, var, eps])?;
    let parameter_dtype = call.optional("weight", Call::tensor).map_or(ty.dtype, |weight| b.dtype(weight));
    masked(b, call, "output_mask", 3, |b, position| {
        let input_grad = match position {
            0 if train => b.op("prim.batch_norm_backward", args![grad, x, sums[0], sums[1], weight, mean, var, eps])?,
            0 => b.op("prim.batch_norm_infer_backward", args![grad, weight, var, eps])?,
            _ => return b.cast(sums[position - 1], parameter_dtype),
        };
        b.reshape(input_grad, &ty.shape)
    })
}

fn training_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let (x, grad, mean, var) = (s.x(), s.grad(), s.result(1), s.result(2));
    let sums = s.backward("prim.batch_norm_parameter_grads", args![grad, x, mean, var]);
    let [of_weight, of_bias] = sums[..] else { return sums };
    let args = args![grad, x, of_weight, of_bias; mean = mean, var = var];
    vec![s.backward_first("prim.batch_norm_backward", args), of_weight, of_bias]
}

/// The sum of each channel, and the sum of its squares.
fn lower_sums(b: &mut Builder, x: Value) -> Result<Values> {
    let vector = TensorType::new(DType::F32, [b.shape(x)[1]]);
    let op_type = if b.rank(x) == 4 { "BNTrainingReduce" } else { "BN3DTrainingReduce" };
    b.ascend_many(op_type, args![x], &[vector.clone(), vector])
}

/// The kernels take the variance as E[x²] − E[x]² in float32, which loses its digits where the mean is large beside the
/// spread. So the input is centred first, at the cost of three more passes over it. A 16-bit map straight from a
/// convolution without a bias is spared that: nothing has given it an offset.
fn lower_training(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let x = call.operand();
    if b.dtype(x) != DType::F32 && is_unbiased_convolution(b, x) {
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

/// How many elements each channel has.
fn population(g: &Graph, x: Value) -> f64 {
    g.ty(x).numel().checked_div(g.shape(x)[1]).unwrap_or(1) as f64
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

/// Issues the kernel for 2-D or for 3-D maps, which takes the primitive's operands in their order.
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
