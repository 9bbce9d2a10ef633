//! Activations and their gradients.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::arithmetic::function;
use super::compute::{floats, larger, map, mul, numbers, smaller, sum_to};
use super::movement::{concat, split_evenly};
use super::random::{pack_bits, unpack_bits};
use super::shape::{axis, expect, resized};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::lanewise("Relu", |c| numbers(c, |[x]| larger(x, 0.0), |[x]| x.max(0))),
    Kernel::lanewise("ReluGrad", |c| floats(c, |[dy, x]| if x <= 0.0 { 0.0 } else { dy })),
    Kernel::lanewise("ReluV2", relu_with_mask).writing_mask(1),
    Kernel::lanewise("ReluGradV2", relu_grad_from_mask).reading_mask(1),
    Kernel::lanewise("Relu6", |c| floats(c, |[x]| x.clamp(0.0, 6.0))),
    Kernel::lanewise("Relu6Grad", |c| floats(c, |[dy, x]| if 0.0 < x && x < 6.0 { dy } else { 0.0 })),
    Kernel::lanewise("HardtanhGrad", |c| {
        let (low, high) = (c.float("min_val")?, c.float("max_val")?);
        floats(c, |[x, dy]| if x <= low || x >= high { 0.0 } else { dy })
    }),
    Kernel::lanewise("LeakyRelu", |c| tuned(c, "negative_slope", |x, slope| if x > 0.0 { x } else { x * slope })),
    Kernel::lanewise("LeakyReluGrad", |c| {
        tuned_grad(c, "negative_slope", |x, slope| if x > 0.0 { 1.0 } else { slope })
    }),
    Kernel::new("PRelu", |c| Ok(vec![map([c.input(0)?, &slopes(c, 0)?], |[x, a]| if x > 0.0 { x } else { x * a })?])),
    Kernel::new("PReluGrad", prelu_grad),
    Kernel::lanewise("ThresholdV2D", |c| {
        let (threshold, value) = (c.float("threshold")?, c.float("value")?);
        floats(c, |[x]| if x <= threshold { value } else { x })
    }),
    Kernel::lanewise("ThresholdGradV2D", |c| {
        let threshold = c.float("threshold")?;
        floats(c, |[dy, x]| if x <= threshold { 0.0 } else { dy })
    }),
    Kernel::lanewise("Sigmoid", |c| function(c, sigmoid)),
    Kernel::lanewise("SigmoidGrad", |c| floats(c, |[y, dy]| dy * y * (1.0 - y))),
    Kernel::lanewise("Tanh", |c| function(c, f32::tanh)),
    Kernel::lanewise("TanhGrad", |c| floats(c, |[y, dy]| dy * (1.0 - y * y))),
    // Despite its prototype's comment, the vendor's Gelu is the tanh approximation.
    Kernel::lanewise("Gelu", |c| function(c, gelu_tanh)),
    Kernel::lanewise("GeluGrad", |c| {
        expect("y", c.input(2)?, c.input(1)?.shape())?;
        grad(c, gelu_tanh_slope)
    }),
    Kernel::lanewise("FastGelu", |c| function(c, |x| x * sigmoid(1.702 * x))),
    Kernel::lanewise("FastGeluGrad", |c| grad(c, |x| silu_slope(1.702 * x))),
    Kernel::lanewise("Swish", |c| tuned(c, "scale", |x, scale| x * sigmoid(scale * x))),
    Kernel::lanewise("SwishGrad", |c| tuned_grad(c, "scale", |x, scale| silu_slope(scale * x))),
    Kernel::lanewise("SiluGrad", |c| grad(c, silu_slope)),
    Kernel::lanewise("Mish", |c| function(c, |x| x * softplus(x).tanh())),
    Kernel::lanewise("MishGrad", |c| grad(c, mish_slope)),
    Kernel::lanewise("LogSigmoid", |c| function(c, |x| -softplus(-x))),
    Kernel::lanewise("LogSigmoidGrad", |c| grad(c, |x| sigmoid(-x))),
    Kernel::lanewise("SoftplusV2", |c| {
        let (beta, threshold) = (c.float("beta")?, c.float("threshold")?);
        floats(c, |[x]| if x * beta > threshold { x } else { softplus(x * beta) / beta })
    }),
    Kernel::lanewise("SoftplusV2Grad", |c| {
        let (beta, threshold) = (c.float("beta")?, c.float("threshold")?);
        floats(c, |[dy, x]| if x * beta > threshold { dy } else { dy * sigmoid(x * beta) })
    }),
    Kernel::lanewise("Elu", |c| elu(c, c.float("alpha")?, c.float("scale")?, c.float("input_scale")?)),
    Kernel::lanewise("EluGradV2", elu_grad),
    Kernel::lanewise("CeluV2", |c| elu(c, c.float("alpha")?, 1.0, c.float("alpha")?.recip())),
    Kernel::lanewise("HardSigmoid", |c| {
        let (alpha, beta) = (c.float("alpha")?, c.float("beta")?);
        floats(c, |[x]| (alpha * x + beta).clamp(0.0, 1.0))
    }),
    Kernel::lanewise("HardSigmoidGrad", |c| tuned_grad(c, "alpha", |x, alpha| if x.abs() < 3.0 { alpha } else { 0.0 })),
    Kernel::lanewise("HardSwish", |c| function(c, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0)),
    Kernel::lanewise("HardSwishGrad", |c| grad(c, |x| if x.abs() > 3.0 { (x > 0.0).into() } else { x / 3.0 + 0.5 })),
    Kernel::lanewise("HardShrink", |c| tuned(c, "lambd", |x, lambd| if x.abs() <= lambd { 0.0 } else { x })),
    Kernel::lanewise("SoftShrink", |c| tuned(c, "lambd", |x, lambd| x - smaller(larger(x, -lambd), lambd))),
    Kernel::lanewise("HardShrinkGrad", shrink_grad),
    Kernel::lanewise("SoftShrinkGrad", shrink_grad),
    Kernel::new("GLU", |c| gated(c, |[value, gate]| value * sigmoid(gate))),
    Kernel::new("GLUGrad", |c| {
        gated_grad(c, |[_, gate]| sigmoid(gate), |[a, gate]| a * sigmoid(gate) * sigmoid(-gate))
    }),
];

const GELU_SCALE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f32 = 0.044_715;

pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

pub fn softplus(x: f32) -> f32 {
    larger(x, 0.0) + (-x.abs()).exp().ln_1p()
}

fn silu_slope(x: f32) -> f32 {
    let gate = sigmoid(x);
    gate * (1.0 + x * (1.0 - gate))
}

fn mish_slope(x: f32) -> f32 {
    let gate = softplus(x).tanh();
    gate + x * sigmoid(x) * (1.0 - gate * gate)
}

fn gelu_gate(x: f32) -> f32 {
    sigmoid(GELU_SCALE * x * (1.0 + GELU_CUBIC * x * x))
}

fn gelu_tanh(x: f32) -> f32 {
    x * gelu_gate(x)
}

fn gelu_tanh_slope(x: f32) -> f32 {
    let gate = gelu_gate(x);
    gate + gate * (1.0 - gate) * x * GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x)
}

/// The first input times the slope at the second.
fn grad(call: &Call, slope: fn(f32) -> f32) -> Outputs {
    floats(call, |[dy, x]| dy * slope(x))
}

/// An activation with one parameter.
fn tuned(call: &Call, name: &str, f: fn(f32, f32) -> f32) -> Outputs {
    let parameter = call.float(name)?;
    floats(call, |[x]| f(x, parameter))
}

fn tuned_grad(call: &Call, name: &str, slope: fn(f32, f32) -> f32) -> Outputs {
    let parameter = call.float(name)?;
    floats(call, |[dy, x]| dy * slope(x, parameter))
}

fn shrink_grad(call: &Call) -> Outputs {
    tuned_grad(call, "lambd", |x, lambd| (x.abs() > lambd).into())
}

fn elu(call: &Call, alpha: f32, scale: f32, input_scale: f32) -> Outputs {
    floats(call, |[x]| scale * if x > 0.0 { x } else { alpha * (x * input_scale).exp_m1() })
}

fn elu_grad(call: &Call) -> Outputs {
    let (alpha, scale, input_scale) = (call.float("alpha")?, call.float("scale")?, call.float("input_scale")?);
    let is_result = call.flag("is_result")?;
    floats(call, |[dy, x]| match x > 0.0 {
        true => dy * scale,
        false if is_result => dy * input_scale * (x + alpha * scale),
        false => dy * input_scale * alpha * scale * (x * input_scale).exp(),
    })
}

/// The mask has a bit for each element, in the order in which the elements are stored.
fn relu_with_mask(call: &Call) -> Outputs {
    let (x, mask) = (call.input(0)?, &call.declared(1)?.shape);
    let values = x.floats();
    Ok(vec![map([x], |[x]| larger(x, 0.0))?, pack_bits(mask, x.len(), &|index| values[index] > 0.0)?])
}

fn relu_grad_from_mask(call: &Call) -> Outputs {
    let [dy, mask] = call.first()?;
    Ok(vec![map([dy, &unpack_bits(mask, dy.shape())?], |[dy, kept]| if kept == 0.0 { 0.0 } else { dy })?])
}

/// The weights that follow input `x`: one in all, or one for each channel.
fn slopes(call: &Call, x: usize) -> Result<Tensor> {
    let (x, weights) = (call.input(x)?, call.input(x + 1)?);
    if weights.len() == 1 {
        return Ok(weights.reshaped(&[]));
    }
    let channel = usize::from(x.rank() > 1);
    let fits = x.shape().get(channel) == Some(&weights.len());
    require!(fits, "weights {:?} do not fit the channels of {:?}", weights.shape(), x.shape());
    Ok(weights.reshaped(&resized(&vec![1; x.rank()], channel, weights.len())))
}

fn prelu_grad(call: &Call) -> Outputs {
    let ([dy, x], slopes) = (call.first()?, slopes(call, 1)?);
    expect("grads", dy, x.shape())?;
    let dx = map([dy, x, &slopes], |[dy, x, slope]| if x > 0.0 { dy } else { dy * slope })?;
    Ok(vec![dx, sum_to(&map([dy, x], |[dy, x]| dy * smaller(x, 0.0))?, slopes.shape())])
}

type Gate = fn([f32; 2]) -> f32;

fn halves(call: &Call, index: usize) -> Result<(Vec<Tensor>, usize)> {
    let x = call.input(index)?;
    let axis = axis(call.int("dim")?, x.rank())?;
    Ok((split_evenly(x, axis, 2)?, axis))
}

fn gated(call: &Call, f: Gate) -> Outputs {
    let (halves, _) = halves(call, 0)?;
    Ok(vec![map([&halves[0], &halves[1]], f)?])
}

fn gated_grad(call: &Call, first_slope: Gate, second_slope: Gate) -> Outputs {
    let (dy, (halves, axis)) = (call.input(0)?, halves(call, 1)?);
    expect("y_grad", dy, halves[0].shape())?;
    let half = |slope: Gate| mul(dy, &map([&halves[0], &halves[1]], slope)?);
    Ok(vec![concat(&[&half(first_slope)?, &half(second_slope)?], axis)?])
}
