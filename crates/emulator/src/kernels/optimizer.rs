//! Fused steps of optimisers.

use super::compute::{larger, map, scaled};
use super::shape::expect;
use super::{Call, Kernel, Outputs, Result};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::lanewise("ApplyMomentumD", momentum),
    Kernel::lanewise("ApplyAdamD", adam),
    Kernel::lanewise("ApplyAdamW", adam_w),
    Kernel::lanewise("ApplyAdamV2", bert_adam),
];

/// An input that must have the shape of the first.
fn like_var<'a>(call: &'a Call, index: usize) -> Result<&'a Tensor> {
    expect(call.op.inputs[index].name, call.input(index)?, call.input(0)?.shape())?;
    call.input(index)
}

fn scalars<const N: usize>(call: &Call, first: usize) -> Result<[f32; N]> {
    let values = (first..first + N).map(|index| call.float_input(index)).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| values[index]))
}

/// `a * x + b * y`.
fn mix(a: f32, x: &Tensor, b: f32, y: &Tensor) -> Result<Tensor> {
    map([x, y], |[x, y]| a * x + b * y)
}

fn descend(call: &Call, direction: &Tensor, rate: f32) -> Result<Tensor> {
    mix(1.0, call.input(0)?, -rate, direction)
}

fn momentum(call: &Call) -> Outputs {
    let (grad, momentum) = (like_var(call, 3)?, call.float_input(4)?);
    let velocity = mix(momentum, like_var(call, 1)?, 1.0, grad)?;
    let direction = if call.flag("use_nesterov")? { mix(1.0, grad, momentum, &velocity)? } else { velocity.clone() };
    Ok(vec![descend(call, &direction, call.float_input(2)?)?, velocity])
}

/// The running means in inputs 1 and 2, of the gradient and of its square, after this step.
fn moments(call: &Call, grad: &Tensor, beta1: f32, beta2: f32) -> Result<[Tensor; 2]> {
    let second = map([like_var(call, 2)?, grad], |[v, grad]| beta2 * v + (1.0 - beta2) * grad * grad)?;
    Ok([mix(beta1, like_var(call, 1)?, 1.0 - beta1, grad)?, second])
}

/// TensorFlow's Adam: the powers are this step's, and epsilon is added before the bias is corrected.
fn adam(call: &Call) -> Outputs {
    let ([power1, power2, rate, beta1, beta2, epsilon], grad) = (scalars(call, 3)?, like_var(call, 9)?);
    let [m, v] = moments(call, grad, beta1, beta2)?;
    let ahead = if call.flag("use_nesterov")? { mix(beta1, &m, 1.0 - beta1, grad)? } else { m.clone() };
    let direction = map([&ahead, &v], |[m, v]| m / (v.sqrt() + epsilon))?;
    Ok(vec![descend(call, &direction, rate * (1.0 - power2).sqrt() / (1.0 - power1))?, m, v])
}

/// PyTorch's AdamW. The powers are the previous step's.
fn adam_w(call: &Call) -> Outputs {
    let [power1, power2, rate, decay, beta1, beta2, epsilon] = scalars(call, 3)?;
    let grad = like_var(call, 10)?;
    let [m, v] = moments(call, &if call.flag("maximize")? { scaled(grad, -1.0)? } else { grad.clone() }, beta1, beta2)?;
    let peak = if call.flag("amsgrad")? { map([&v, like_var(call, 11)?], |[a, b]| larger(a, b))? } else { v.clone() };
    let (step, correction) = (rate / (1.0 - power1 * beta1), 1.0 - power2 * beta2);
    let update = |[var, m, v]: [f32; 3]| var * (1.0 - rate * decay) - step * (m / ((v / correction).sqrt() + epsilon));
    Ok(vec![map([call.input(0)?, &m, &peak], update)?, m, v])
}

/// Adam with no correction of its bias. Gradients are divided by their global norm if that is over 1.
fn bert_adam(call: &Call) -> Outputs {
    let ([rate, beta1, beta2, epsilon], [max_norm, norm, decay]) = (scalars(call, 3)?, scalars(call, 8)?);
    let is_mbart = call.choice("adam_mode", &[("adam", false), ("mbart_adam", true)])?;
    let clips = !is_mbart && max_norm > 0.0 && norm > 1.0;
    let [m, v] = moments(call, &scaled(like_var(call, 7)?, if clips { norm.recip() } else { 1.0 })?, beta1, beta2)?;
    // In this mode the vendor's kernel overwrites the decay with the rate, where it should multiply them.
    let (step, shrink) = match is_mbart {
        true => (call.float_input(11)?, rate * f32::from(decay > 0.0)),
        false => (rate, rate * decay.max(0.0)),
    };
    let var = map([call.input(0)?, &m, &v], |[var, m, v]| var - (step * m / (v.sqrt() + epsilon) + shrink * var))?;
    Ok(vec![var, m, v])
}
