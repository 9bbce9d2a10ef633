//! Batch and instance normalisation, in the steps into which the vendor splits them.

use super::compute::{larger, map, mul, scaled, sum, sum_to};
use super::shape::{expand, expect, fit, resized};
use super::{Call, Kernel, Outputs, Result, require};
use crate::catalog::Family;
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::per_channel("BNTrainingReduce", sums),
    Kernel::per_channel("BN3DTrainingReduce", sums),
    Kernel::per_channel("BNTrainingUpdate", update),
    Kernel::per_channel("BN3DTrainingUpdate", update),
    Kernel::per_channel("BNTrainingUpdateV2", |c| Ok(normalise(c)?.into())),
    Kernel::per_channel("BNTrainingUpdateV3", update_with_reserves),
    Kernel::per_channel("BNTrainingUpdateGrad", parameter_grads),
    Kernel::per_channel("BN3DTrainingUpdateGrad", parameter_grads),
    Kernel::per_channel("BNTrainingReduceGrad", batch_input_grad),
    Kernel::per_channel("BN3DTrainingReduceGrad", batch_input_grad),
    Kernel::per_channel("BNInfer", infer),
    Kernel::per_channel("BNInferGrad", infer_grad),
    Kernel::per_channel("INTrainingReduceV2", sums),
    Kernel::per_channel("INTrainingUpdateV2", instance_update),
    Kernel::per_channel("INTrainingUpdateGrad", parameter_grads),
    Kernel::per_channel("INTrainingReduceGrad", instance_input_grad),
    Kernel::per_channel("INTrainingUpdateGradGammaBeta", |c| Ok(c.first::<2>()?.map(sum_over_samples).into())),
];

/// The gradients of instance norm have no epsilon attribute: they use this, whatever the forward op used.
pub const INSTANCE_EPSILON: f32 = 1e-6;

fn is_instance(call: &Call) -> bool {
    call.op.name.starts_with("IN")
}

/// The shape in which statistics broadcast against input 0: one for each channel, and for instance norm each sample.
fn statistics_shape(call: &Call) -> Result<Vec<usize>> {
    let x = call.input(0)?;
    require!(x.rank() >= 2 && !x.is_empty(), "x must have a batch and channels, not shape {:?}", x.shape());
    let mut shape = resized(&vec![1; x.rank()], 1, x.shape()[1]);
    if is_instance(call) {
        shape[0] = x.shape()[0];
    }
    Ok(shape)
}

/// `N` inputs from `first` on, as statistics.
fn statistics<const N: usize>(call: &Call, first: usize) -> Result<[Tensor; N]> {
    let shape = statistics_shape(call)?;
    let inputs = (first..first + N).map(|index| fit(call.op.inputs[index].name, call.input(index)?, &shape));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| inputs[index].clone()))
}

/// The elements that each statistic is over.
fn population(call: &Call) -> Result<f32> {
    Ok((call.input(0)?.len() / statistics_shape(call)?.iter().product::<usize>()) as f32)
}

pub fn inverse_deviation(variance: &Tensor, epsilon: f32) -> Result<Tensor> {
    map([variance], |[variance]| (variance + epsilon).sqrt().recip())
}

fn sums(call: &Call) -> Outputs {
    let (x, shape) = (call.input(0)?, statistics_shape(call)?);
    Ok(vec![sum_to(x, &shape), sum_to(&mul(x, x)?, &shape)])
}

fn affine(call: &Call, [scale, offset, mean, variance]: [&Tensor; 4]) -> Result<Tensor> {
    let factor = mul(scale, &inverse_deviation(variance, call.float("epsilon")?)?)?;
    let addend = map([offset, &factor, mean], |[offset, factor, mean]| offset - factor * mean)?;
    map([call.input(0)?, &factor, &addend], |[x, factor, addend]| x * factor + addend)
}

/// The mean and the biased variance from the sums in inputs 1 and 2. Only a 910B keeps the variance from going negative.
fn moments(call: &Call) -> Result<[Tensor; 2]> {
    let ([sum, squares], n) = (statistics(call, 1)?, population(call)?);
    let floor = if call.family == Family::Ascend910B { 0.0 } else { f32::NEG_INFINITY };
    let mean = map([&sum], |[sum]| sum / n)?;
    let variance = map([&squares, &mean], |[squares, mean]| larger(squares / n - mean * mean, floor))?;
    Ok([mean, variance])
}

fn normalise(call: &Call) -> Result<[Tensor; 3]> {
    let ([scale, offset], [mean, variance]) = (statistics(call, 3)?, moments(call)?);
    Ok([affine(call, [&scale, &offset, &mean, &variance])?, mean, variance])
}

fn unbiased(call: &Call, variance: &Tensor) -> Result<Tensor> {
    let n = population(call)?;
    scaled(variance, if n > 1.0 { n / (n - 1.0) } else { 0.0 })
}

fn blend(old: &Tensor, new: &Tensor, factor: f32) -> Result<Tensor> {
    map([old, new], |[old, new]| new * factor + old * (1.0 - factor))
}

fn update(call: &Call) -> Outputs {
    let ([y, mean, variance], [old_mean, old_variance]) = (normalise(call)?, statistics(call, 5)?);
    let factor = call.float("factor")?;
    let running_variance = blend(&old_variance, &unbiased(call, &variance)?, factor)?;
    Ok(vec![y, blend(&old_mean, &mean, factor)?, running_variance, mean, variance])
}

fn update_with_reserves(call: &Call) -> Outputs {
    let [y, mean, variance] = normalise(call)?;
    Ok(vec![y, mean.clone(), unbiased(call, &variance)?, mean, variance])
}

fn parameter_grads(call: &Call) -> Outputs {
    let ([dy, x], [first, second]) = (call.first()?, statistics(call, 2)?);
    let (mean, variance, epsilon) =
        if is_instance(call) { (second, first, INSTANCE_EPSILON) } else { (first, second, call.float("epsilon")?) };
    expect("x", x, dy.shape())?;
    let centred = sum_to(&map([dy, x, &mean], |[dy, x, mean]| dy * (x - mean))?, mean.shape());
    Ok(vec![mul(&centred, &inverse_deviation(&variance, epsilon)?)?, sum_to(dy, mean.shape())])
}

fn batch_input_grad(call: &Call) -> Outputs {
    input_grad(call, statistics(call, 2)?, call.float("epsilon")?)
}

fn input_grad(call: &Call, [scale_grad, offset_grad, scale, mean, variance]: [Tensor; 5], epsilon: f32) -> Outputs {
    let [dy, x] = call.first()?;
    expect("x", x, dy.shape())?;
    let (inverse, n) = (inverse_deviation(&variance, epsilon)?, population(call)?);
    let slope = map([&scale_grad, &inverse], |[grad, inverse]| -grad / n * inverse)?;
    let addend = map([&slope, &mean, &offset_grad], |[slope, mean, grad]| -slope * mean - grad / n)?;
    let terms = [dy, x, &slope, &addend, &mul(&scale, &inverse)?];
    Ok(vec![map(terms, |[dy, x, slope, addend, factor]| (dy + slope * x + addend) * factor)?])
}

fn infer(call: &Call) -> Outputs {
    Ok(vec![affine(call, statistics(call, 1)?.each_ref())?])
}

fn infer_grad(call: &Call) -> Outputs {
    let [scale, variance] = statistics(call, 1)?;
    Ok(vec![mul(call.input(0)?, &mul(&scale, &inverse_deviation(&variance, call.float("epsilon")?)?)?)?])
}

/// An optional parameter of instance norm, given for each channel or for each sample and channel.
fn instance_parameter(call: &Call, index: usize, absent: f32) -> Result<Tensor> {
    let (shape, given) = (statistics_shape(call)?, call.input_or(index, absent));
    expand(&if given.len() == shape[1] { given.reshaped(&resized(&shape, 0, 1)) } else { given }, &shape)
}

/// The variance that comes out is the unbiased one, and with running statistics both are blended into those.
fn instance_update(call: &Call) -> Outputs {
    let (gamma, beta) = (instance_parameter(call, 3, 1.0)?, instance_parameter(call, 4, 0.0)?);
    require!(call.optional(3).is_some() == call.optional(4).is_some(), "gamma and beta must be given together");
    let [mean, variance] = moments(call)?;
    let y = affine(call, [&gamma, &beta, &mean, &variance])?;
    let factor = if call.optional(5).and(call.optional(6)).is_some() { call.float("momentum")? } else { 1.0 };
    let running = |index, new: &Tensor| blend(&instance_parameter(call, index, 0.0)?, new, factor);
    Ok(vec![y, running(5, &mean)?, running(6, &unbiased(call, &variance)?)?])
}

fn instance_input_grad(call: &Call) -> Outputs {
    let [variance, mean, gamma_grad, beta_grad] = statistics(call, 2)?;
    input_grad(call, [gamma_grad, beta_grad, instance_parameter(call, 6, 1.0)?, mean, variance], INSTANCE_EPSILON)
}

fn sum_over_samples(x: &Tensor) -> Tensor {
    sum(x, &[0])
}
