//! Batch normalisation, in the steps into which the vendor splits it.

use super::compute::{larger, map, mul, scaled, sum_to};
use super::shape::{expect, fit, resized};
use super::{Call, Kernel, Outputs, Result, require};
use crate::catalog::Family;
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("BNTrainingReduce", sums),
    Kernel::new("BN3DTrainingReduce", sums),
    Kernel::new("BNTrainingUpdate", update),
    Kernel::new("BN3DTrainingUpdate", update),
    Kernel::new("BNTrainingUpdateV2", |c| Ok(normalise(c)?.into())),
    Kernel::new("BNTrainingUpdateGrad", parameter_grads),
    Kernel::new("BN3DTrainingUpdateGrad", parameter_grads),
    Kernel::new("BNTrainingReduceGrad", input_grad),
    Kernel::new("BN3DTrainingReduceGrad", input_grad),
    Kernel::new("BNInfer", infer),
    Kernel::new("BNInferGrad", infer_grad),
];

/// The shape in which statistics broadcast against input 0: one for each channel.
fn statistics_shape(call: &Call) -> Result<Vec<usize>> {
    let x = call.input(0)?;
    require!(x.rank() >= 2 && !x.is_empty(), "x must have a batch and channels, not shape {:?}", x.shape());
    Ok(resized(&vec![1; x.rank()], 1, x.shape()[1]))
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
    let floor = if call.family != Family::Ascend910 { 0.0 } else { f32::NEG_INFINITY };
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

pub fn blend(old: &Tensor, new: &Tensor, factor: f32) -> Result<Tensor> {
    map([old, new], |[old, new]| new * factor + old * (1.0 - factor))
}

fn update(call: &Call) -> Outputs {
    let ([y, mean, variance], [old_mean, old_variance]) = (normalise(call)?, statistics(call, 5)?);
    let factor = call.float("factor")?;
    let running_variance = blend(&old_variance, &unbiased(call, &variance)?, factor)?;
    Ok(vec![y, blend(&old_mean, &mean, factor)?, running_variance, mean, variance])
}

fn parameter_grads(call: &Call) -> Outputs {
    let ([dy, x], [mean, variance]) = (call.first()?, statistics(call, 2)?);
    let epsilon = call.float("epsilon")?;
    expect("x", x, dy.shape())?;
    let centred = sum_to(&map([dy, x, &mean], |[dy, x, mean]| dy * (x - mean))?, mean.shape());
    Ok(vec![mul(&centred, &inverse_deviation(&variance, epsilon)?)?, sum_to(dy, mean.shape())])
}

fn input_grad(call: &Call) -> Outputs {
    let ([dy, x], [scale_grad, offset_grad, scale, mean, variance]) = (call.first()?, statistics(call, 2)?);
    let epsilon = call.float("epsilon")?;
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
