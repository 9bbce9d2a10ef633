//! Batch normalisation, which is also how instance normalisation arrives.

mod aclnn;
mod lower;
mod steps;

use lower::{
    lower_backward, lower_inference, lower_inference_backward, lower_parameter_grads, lower_sum, lower_training,
};

use super::arguments::{floating, masked, parameter, parameter_or, ranked, typed, undefined, zeros};
use crate::facts::Autocast;
use crate::gradient::{Gradients, Site};
use crate::handles::aten;
use crate::{Builder, Call, DType, Graph, OpDef, Result, Shape, TensorType, Types, Value, Values, args, check, shape};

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
        .autocast(Autocast::FollowFirst)
        .prefers_aclop(),
        OpDef::primitive(
            "prim.batch_norm_infer(Tensor input, Tensor weight, Tensor bias, Tensor mean, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            lower_inference,
        )
        .gradients(|s| {
            let of_input = s.backward("prim.batch_norm_infer_backward", args![s.grad()]);
            [of_input, s.backward("prim.batch_norm_parameter_grads", args![s.grad(); weight = None::<Value>])].concat()
        })
        .autocast(Autocast::FollowFirst)
        .prefers_aclop(),
        OpDef::primitive(
            "prim.batch_norm_infer_backward(Tensor input, Tensor weight, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            lower_inference_backward,
        )
        .backward()
        .prefers_aclop(),
        // Gives the gradients of the weight and of the bias. They do not depend on `weight`. It is given where the
        // input's gradient in training follows, so that one kernel can give all three.
        OpDef::primitive(
            "prim.batch_norm_parameter_grads(Tensor grad_out, Tensor input, Tensor mean, Tensor var, float eps, \
             Tensor? weight)",
            |g, call| infer(g, call, false, 2),
            lower_parameter_grads,
        )
        .backward()
        .prefers_aclop(),
        OpDef::primitive(
            "prim.batch_norm_backward(Tensor grad_out, Tensor input, Tensor weight_grad, Tensor bias_grad, \
             Tensor weight, Tensor mean, Tensor var, float eps)",
            |g, call| infer(g, call, true, 0),
            lower_backward,
        )
        .backward()
        .prefers_aclop(),
        // The float32 sum of each channel. Batch norm's reduction gives it straight from a blocked map.
        OpDef::primitive(
            "prim.channel_sum(Tensor input)",
            |g, call| infer(g, call, false, 1),
            |b, call, types| match b.ty(call.operand()).numel() {
                0 => zeros(b, &types[0]),
                _ => lower_sum(b, call.operand()),
            },
        )
        .derivative(|x, _, grad| {
            let channels: Shape =
                x.shape().iter().enumerate().map(|(axis, &n)| if axis == 1 { n } else { 1 }).collect();
            grad.with("view", channels).with("expand", x.shape())
        })
        .gives_accumulator()
        .follows_neighbours(),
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

/// How many elements each channel has.
fn population(g: &Graph, x: Value) -> f64 {
    g.ty(x).numel().checked_div(g.shape(x)[1]).unwrap_or(1) as f64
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
    let sum = b.producer(invstd).view(aten::Rsqrt).and_then(|rsqrt| b.producer(rsqrt.operand()).view(aten::Add));
    if let Some(sum) = sum.filter(|sum| sum.other() == eps.into() && sum.alpha() == 1.0) {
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
    let sums = b.call("prim.batch_norm_parameter_grads", args![grad, x, mean, var, eps, train.then_some(weight)])?;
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
