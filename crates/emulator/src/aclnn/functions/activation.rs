//! Activations and their gradients.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::binary::clamp;
use super::elementwise::{floated, formula, on_terms, promoted, tuned};
use super::prelude::*;
use crate::kernels::compute::{floats, numbers};
use crate::kernels::shape::resized;

const RECTIFIED: Accepted = FLOATS | I8 | U8 | INDICES;

functions! {
    aclnnRelu(x: In[RECTIFIED], out: Out) |b| promoted(b, "Relu", &[x], out);
    aclnnInplaceRelu(x: InOut[RECTIFIED]) |b| promoted(b, "Relu", &[x], x);
    aclnnThreshold(x: In[RECTIFIED | I16], limit: Scalar, value: Scalar, out: Out)
        |b| threshold(b, x, limit, value, out);
    aclnnInplaceThreshold(x: InOut[RECTIFIED | I16], limit: Scalar, value: Scalar) |b| threshold(b, x, limit, value, x);
    aclnnThresholdBackward(grad: In[RECTIFIED], x: In[RECTIFIED], limit: Scalar, out: Out)
        |b| tuned(b, "ThresholdGradV2D", &[grad, x], &[("threshold", limit.float)], out);
    aclnnLeakyRelu(x: In[REALS], slope: Scalar, out: Out)
        |b| tuned(b, "LeakyRelu", &[x], &[("negative_slope", slope.float)], out);
    aclnnInplaceLeakyRelu(x: InOut[REALS], slope: Scalar)
        |b| tuned(b, "LeakyRelu", &[x], &[("negative_slope", slope.float)], x);
    aclnnLeakyReluBackward(grad: In[REALS], x: In[REALS], slope: Scalar, is_result: bool, out: Out) |b| {
        check!(!is_result || slope.float >= 0.0, "with a negative slope, the result does not show the input's sign");
        tuned(b, "LeakyReluGrad", &[grad, x], &[("negative_slope", slope.float)], out)
    };
    aclnnPrelu(x: In[FLOATS], weight: In[FLOATS], out: Out) |b| {
        check_slopes(x, weight)?;
        b.give(&b.kernel("PRelu", &[x, weight]).like(x)?, out)
    };
    aclnnPreluBackward(grad: In[FLOATS], x: In[FLOATS], weight: In[FLOATS], grad_x: Out, grad_weight: Out)
        |b| prelu_backward(b, grad, x, weight, [grad_x, grad_weight]);

    aclnnSigmoid(x: In, out: Out) |b| floated(b, "Sigmoid", &[x], out);
    aclnnInplaceSigmoid(x: InOut) |b| floated(b, "Sigmoid", &[x], x);
    aclnnSigmoidBackward(grad: In[REALS], y: In[REALS], out: Out) |b| promoted(b, "SigmoidGrad", &[y, grad], out);
    aclnnTanhBackward(grad: In[REALS], y: In[REALS], out: Out) |b| promoted(b, "TanhGrad", &[y, grad], out);
    aclnnLogSigmoid(x: In[FLOATS], out: Out) |b| promoted(b, "LogSigmoid", &[x], out);
    aclnnLogSigmoidForward(x: In[FLOATS], out: Out, _buffer: Out) |b| promoted(b, "LogSigmoid", &[x], out);
    aclnnLogSigmoidBackward(grad: In[FLOATS], x: In[FLOATS], _buffer: Option<In>, out: Out)
        |b| promoted(b, "LogSigmoidGrad", &[grad, x], out);
    aclnnSoftplus(x: In[FLOATS], beta: Scalar, limit: Scalar, out: Out)
        on BothDespiteManual |b| tuned(b, "SoftplusV2", &[x], &[("beta", beta.float), ("threshold", limit.float)], out);
    aclnnSoftplusBackward(grad: In[REALS], x: In, beta: Scalar, limit: Scalar, out: Out)
        |b| tuned(b, "SoftplusV2Grad", &[grad, x], &[("beta", beta.float), ("threshold", limit.float)], out);

    // Whatever their names suggest, these two are the tanh approximation.
    aclnnGelu(x: In[FLOATS], out: Out) |b| gelu(b, x, 1, out);
    aclnnGeluBackward(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| gelu_backward(b, grad, x, None, out);
    aclnnGeluV2(x: In[FLOATS], approximate: i64, out: Out) |b| gelu(b, x, approximate, out);
    aclnnGeluBackwardV2(grad: In[FLOATS], x: In[FLOATS], approximate: Text, out: Out)
        |b| gelu_backward(b, grad, x, Some(approximate), out);
    aclnnFastGelu(x: In[FLOATS], out: Out) |b| promoted(b, "FastGelu", &[x], out);
    aclnnFastGeluBackward(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| promoted(b, "FastGeluGrad", &[grad, x], out);
    aclnnSilu(x: In[FLOATS], out: Out) |b| promoted(b, "Swish", &[x], out);
    aclnnSiluBackward(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| promoted(b, "SiluGrad", &[grad, x], out);
    aclnnMish(x: In[FLOATS], out: Out) |b| promoted(b, "Mish", &[x], out);
    aclnnInplaceMish(x: InOut[FLOATS]) |b| promoted(b, "Mish", &[x], x);
    aclnnMishBackward(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| promoted(b, "MishGrad", &[grad, x], out);

    aclnnElu(x: In[REALS], alpha: Scalar, scale: Scalar, input_scale: Scalar, out: Out)
        |b| b.give(&elu(b, "Elu", &[x], [alpha, scale, input_scale]).like(x)?, out);
    aclnnInplaceElu(x: InOut[REALS], alpha: Scalar, scale: Scalar, input_scale: Scalar)
        |b| b.give(&elu(b, "Elu", &[x], [alpha, scale, input_scale]).like(x)?, x);
    aclnnEluBackward(
        grad: In[FLOATS], alpha: Scalar, scale: Scalar, input_scale: Scalar, is_result: bool, x: In[FLOATS], out: Out,
    ) |b| {
        let step = elu(b, "EluGradV2", &[grad, x], [alpha, scale, input_scale]);
        b.give(&step.attr("is_result", is_result).elementwise(promote(grad.dtype, x.dtype))?, out)
    };
    aclnnCelu(x: In[FLOATS], alpha: Scalar, out: Out) |b| celu(b, x, alpha, out);
    aclnnInplaceCelu(x: InOut[FLOATS], alpha: Scalar) |b| celu(b, x, alpha, x);

    aclnnHardtanh(x: In[NUMBERS], low: Scalar, high: Scalar, out: Out) |b| hardtanh(b, x, [low, high], out);
    aclnnInplaceHardtanh(x: InOut[NUMBERS], low: Scalar, high: Scalar) |b| hardtanh(b, x, [low, high], x);
    aclnnHardtanhBackward(grad: In[FLOATS], x: In[FLOATS], low: Scalar, high: Scalar, out: Out)
        |b| tuned(b, "HardtanhGrad", &[x, grad], &[("min_val", low.float), ("max_val", high.float)], out);
    aclnnHardsigmoid(x: In[FLOATS | I32], out: Out) |b| promoted(b, "HardSigmoid", &[x], out);
    aclnnInplaceHardsigmoid(x: InOut[FLOATS | I32]) |b| promoted(b, "HardSigmoid", &[x], x);
    aclnnHardsigmoidBackward(grad: In[FLOATS], x: In[FLOATS], out: Out)
        |b| promoted(b, "HardSigmoidGrad", &[grad, x], out);
    aclnnHardswish(x: In[FLOATS], out: Out) |b| promoted(b, "HardSwish", &[x], out);
    aclnnInplaceHardswish(x: InOut[FLOATS]) |b| promoted(b, "HardSwish", &[x], x);
    aclnnHardswishBackward(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| promoted(b, "HardSwishGrad", &[grad, x], out);
    // It differs from the first only at -3 and 3, where it takes the slope from outside.
    aclnnHardswishBackwardV2(grad: In[FLOATS], x: In[FLOATS], out: Out) |b| {
        sloped(b, "HardSwishGradV2", grad, x, |x| if x.abs() >= 3.0 { (x > 0.0).into() } else { x / 3.0 + 0.5 }, out)
    };
    aclnnHardshrink(x: In[FLOATS], width: Scalar, out: Out)
        on BothDespiteManual |b| tuned(b, "HardShrink", &[x], &[("lambd", width.float)], out);
    aclnnHardshrinkBackward(grad: In[FLOATS], x: In[FLOATS], width: Scalar, out: Out)
        |b| tuned(b, "HardShrinkGrad", &[grad, x], &[("lambd", width.float)], out);
    aclnnSoftshrink(x: In[FLOATS], width: Scalar, out: Out) |b| {
        check!(width.float >= 0.0, "lambd cannot be negative");
        tuned(b, "SoftShrink", &[x], &[("lambd", width.float)], out)
    };
    aclnnSoftshrinkBackward(grad: In[FLOATS], x: In[FLOATS], width: Scalar, out: Out)
        |b| tuned(b, "SoftShrinkGrad", &[grad, x], &[("lambd", width.float)], out);

    aclnnGlu(x: In[REALS], dim: i64, out: Out) |b| glu(b, x, dim, out);
    aclnnGluBackward(grad: In[REALS], x: In[REALS], dim: i64, out: Out) |b| glu_backward(b, grad, x, dim, out);

    aclnnSoftmax(x: In[REALS], dim: i64, out: Out[REALS]) |b| along(b, "SoftmaxV2", &[x], dim, out);
    aclnnLogSoftmax(x: In[REALS], dim: i64, out: Out[REALS])
        |b| along(b, "LogSoftmaxV2", &[&b.cast(x, out.dtype)], dim, out);
    aclnnSoftmaxBackward(grad: In[FLOATS], y: In[FLOATS], dim: i64, out: Out[FLOATS])
        |b| along(b, "SoftmaxGrad", &[y, grad], dim, out);
    aclnnLogSoftmaxBackward(grad: In[FLOATS], y: In[FLOATS], dim: i64, out: Out[FLOATS])
        |b| along(b, "LogSoftmaxGrad", &[grad, y], dim, out);
}

fn threshold(b: &Builder, x: &Value, limit: Scalar, value: Scalar, out: &Value) -> Result {
    let replace = |call: &Call| {
        numbers(
            call,
            |[x, limit, value]| if x <= limit { value } else { x },
            |[x, limit, value]| if x <= limit { value } else { x },
        )
    };
    b.give_promoted(&b.own("Threshold", &[x, &limit.to(x.dtype), &value.to(x.dtype)], replace).like(x)?, out)
}

/// The bounds are converted to the tensor's dtype, even if that is an integer.
fn hardtanh(b: &Builder, x: &Value, bounds: [Scalar; 2], out: &Value) -> Result {
    let [low, high] = bounds.map(|bound| bound.to(x.dtype));
    clamp(b, x, [Some(&low), Some(&high)], out)
}

fn check_slopes(x: &Value, weight: &Value) -> Result {
    let channels = x.shape.get(1).copied().unwrap_or(1);
    check!(x.dtype == weight.dtype, "the weight must have the input's dtype");
    check!([1, channels].contains(&weight.len()), "the weight must have one element, or one for each channel");
    Ok(())
}

/// The vendor's first kernel writes a term of the weight's gradient for each element, and the second sums them.
fn prelu_backward(b: &Builder, grad: &Value, x: &Value, weight: &Value, outs: [&Value; 2]) -> Result {
    check_slopes(x, weight)?;
    let step = b.kernel("PReluGrad", &[&b.broadcast(grad, &x.shape)?, x, weight]).named("PReluGradUpdate");
    let bytes = x.len() * x.dtype.size();
    let results = step.moving(4 * bytes).results([(x.dtype, &x.shape), (x.dtype, &weight.shape)])?;
    b.charge("PReluGradReduce", Purpose::Compute, bytes);
    results.iter().zip(outs).try_for_each(|(result, out)| b.give(result, out))
}

fn normal_cdf(x: f32) -> f32 {
    0.5 * libm::erfcf(-x * FRAC_1_SQRT_2)
}

fn gelu(b: &Builder, x: &Value, approximate: i64, out: &Value) -> Result {
    b.give_promoted(&gelu_of(b, x, approximate)?, out)
}

pub(super) fn gelu_of(b: &Builder, x: &Value, approximate: i64) -> Result<Value> {
    match approximate {
        0 => formula(b, "GeluV2", [x], |[x]| x * normal_cdf(x)),
        1 => b.map("Gelu", &[x]),
        _ => Err(invalid!("approximate must be 0 for the exact form, or 1 for tanh")),
    }
}

pub(super) fn exact_gelu_slope(x: f32) -> f32 {
    const PEAK_DENSITY: f32 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    normal_cdf(x) + x * PEAK_DENSITY * (-0.5 * x * x).exp()
}

/// `approximate` is `None` for the first version, whose kernel has a third input and is given the gradient twice.
fn gelu_backward(b: &Builder, grad: &Value, x: &Value, approximate: Option<&str>, out: &Value) -> Result {
    if approximate == Some("none") {
        return sloped(b, "GeluGradV2", grad, x, exact_gelu_slope, out);
    }
    check!(approximate.is_none_or(|form| form == "tanh"), "approximate must be \"none\" or \"tanh\"");
    let (dtype, shape) = (promote(grad.dtype, x.dtype), broadcast(&[&grad.shape, &x.shape])?);
    let spread = |it| b.broadcast(&b.cast(it, dtype), &shape).map(|it| b.dense(&it));
    let (grad, x) = (spread(grad)?, spread(x)?);
    let operands = if approximate.is_some() { 3 } else { 4 };
    b.give_promoted(&b.kernel("GeluGrad", &[&grad, &x, &grad]).moving(operands * x.bytes()).like(&x)?, out)
}

/// The gradient times the slope at `x`, in a kernel of its own.
fn sloped(b: &Builder, name: &'static str, grad: &Value, x: &Value, slope: fn(f32) -> f32, out: &Value) -> Result {
    let dtype = promote(grad.dtype, x.dtype);
    let compute = move |call: &Call| floats(call, |[grad, x]| grad * slope(x));
    b.give_promoted(&b.own(name, &[&b.cast(grad, dtype), &b.cast(x, dtype)], compute).elementwise(dtype)?, out)
}

fn elu<'b>(b: &'b Builder, op: &'static str, inputs: &[&Value], [alpha, scale, input_scale]: [Scalar; 3]) -> Step<'b> {
    b.kernel(op, inputs).attr("alpha", alpha).attr("scale", scale).attr("input_scale", input_scale)
}

fn celu(b: &Builder, x: &Value, alpha: Scalar, out: &Value) -> Result {
    check!(alpha.float != 0.0, "alpha cannot be zero");
    tuned(b, "CeluV2", &[x], &[("alpha", alpha.float)], out)
}

/// The axis that GLU halves, and the shape of a half.
fn halving(x: &Value, dim: i64) -> Result<(usize, Vec<usize>)> {
    let axis = axis(dim, x.rank())?;
    check!(x.shape[axis].is_multiple_of(2), "the axis must have an even size");
    Ok((axis, resized(&x.shape, axis, x.shape[axis] / 2)))
}

/// The first half, and the sigmoid of the second. A 910B has no kernel for the whole of GLU.
fn value_and_gate(b: &Builder, x: &Value, axis: usize, half: &[usize]) -> Result<[Value; 2]> {
    let split = b.kernel("SplitD", &[x]).attr("split_dim", axis).attr("num_split", 2).rearranging();
    let [value, gate] = split.results([(x.dtype, half); 2])?;
    Ok([value, b.map("Sigmoid", &[&gate])?])
}

fn glu(b: &Builder, x: &Value, dim: i64, out: &Value) -> Result {
    let (axis, half) = halving(x, dim)?;
    if b.on_950() {
        return b.give(&b.kernel("GLU", &[x]).attr("dim", axis).result(x.dtype, &half)?, out);
    }
    let [value, gate] = value_and_gate(b, x, axis, &half)?;
    b.give(&b.map("Mul", &[&value, &gate])?, out)
}

fn glu_backward(b: &Builder, grad: &Value, x: &Value, dim: i64, out: &Value) -> Result {
    let (axis, half) = halving(x, dim)?;
    check!(grad.shape == half, "the gradient must have the shape {half:?}");
    if b.on_950() {
        return b.give(&on_terms(b, "GLUGrad", &[grad, x], x.dtype).attr("dim", axis).like(x)?, out);
    }
    let [value, gate] = value_and_gate(b, x, axis, &half)?;
    let of_value = b.map("Mul", &[&gate, grad])?;
    let gated = b.map("Mul", &[&of_value, &value])?;
    let of_gate = b.map("Sub", &[&gated, &b.map("Mul", &[&gated, &gate])?])?;
    b.give(&b.kernel("ConcatD", &[&of_value, &of_gate]).attr("concat_dim", axis).attr("N", 2).like(x)?, out)
}

/// A softmax or its gradient. Their prototypes differ in the name of the axis.
fn along(b: &Builder, op: &'static str, inputs: &[&Value], dim: i64, out: &Value) -> Result {
    axes(&[dim], inputs[0].rank())?;
    inputs.iter().try_for_each(|input| expect("each input", input, &out.shape))?;
    b.give(&b.kernel(op, inputs).attr("axes", &[dim][..]).attr("axis", &[dim][..]).like(inputs[0])?, out)
}
