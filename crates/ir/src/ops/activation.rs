//! Activations and their backwards, each on a kernel of its own where the device has one with PyTorch's numbers.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::pointwise::{Promotion, direct, pointwise};
use super::precision::{computed_in, fits_attribute, is_exact_in, is_half};
use crate::ascend::prelude::{PaddingRule, VendorOp, alike};
use crate::facts::Autocast;
use crate::{Builder, Call, DType, OpDef, Result, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    [forwards(), backwards(), mish()].into_iter().flatten().collect()
}

/// `docs/adding-an-op.md` walks through this op.
fn mish() -> Vec<OpDef> {
    vec![
        direct("aten.mish(Tensor self)", Promotion::Float, "Mish").gradient_by("aten.mish_backward"),
        VendorOp::agnostic("Mish", PaddingRule::Clamps).sample("aten.mish(%map)").define(),
        backward("aten.mish_backward(Tensor grad_output, Tensor self)", |b, _, [dy, x], ty| {
            b.ascend("MishGrad", args![dy, x], ty)
        }),
        VendorOp::new("MishGrad", alike).sample("aten.mish_backward(%map, %map2)").define(),
    ]
}

fn forwards() -> Vec<OpDef> {
    use Promotion::{Common, Float};
    vec![
        direct("aten.relu(Tensor self)", Common, "Relu")
            .gradients(|s| s.backward("aten.threshold_backward", args![s.grad(), s.y(), 0]))
            .rounds_once(),
        direct("aten.sigmoid(Tensor self)", Float, "Sigmoid")
            .gradients(|s| s.backward("aten.sigmoid_backward", args![s.grad(), s.y()])),
        direct("aten.tanh(Tensor self)", Float, "Tanh")
            .gradients(|s| s.backward("aten.tanh_backward", args![s.grad(), s.y()])),
        direct("aten.hardswish(Tensor self)", Float, "HardSwish").gradient_by("aten.hardswish_backward"),
        direct("aten.hardsigmoid(Tensor self)", Float, "HardSigmoid").gradient_by("aten.hardsigmoid_backward"),
        direct("aten.log_sigmoid(Tensor self)", Float, "LogSigmoid").gradient_by("prim.log_sigmoid_backward"),
        // The second result is scratch that only PyTorch's own backward reads.
        OpDef::composite("aten.log_sigmoid_forward(Tensor self)", |b, call| {
            Ok(Values::from([b.op("aten.log_sigmoid", args![call.operand()])?, call.operand()]))
        }),
        pointwise("aten.silu(Tensor self)", Float, |b, call, ty| {
            b.ascend("Swish", args![call.operand(); scale = 1.0], ty)
        })
        .gradient_by("aten.silu_backward"),
        pointwise("aten.gelu(Tensor self, str approximate=\"none\")", Float, lower_gelu)
            .gradient_by("aten.gelu_backward")
            .rounds_once_if(asks_for_tanh),
        pointwise("aten.hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)", Common, |b, call, ty| {
            if is_relu6(call) {
                return b.ascend("Relu6", args![call.operand()], ty);
            }
            b.ascend("ClipByValueV2", args![call.operand(), call.arg("min_val"), call.arg("max_val")], ty)
        })
        .gradient_by("aten.hardtanh_backward"),
        pointwise("aten.leaky_relu(Tensor self, float negative_slope=0.01)", Float, |b, call, ty| {
            if loses_slope(call, ty) {
                return computed_in(b, call, DType::F32, ty.dtype);
            }
            b.ascend("LeakyRelu", args![call.operand(); negative_slope = call.arg("negative_slope")], ty)
        })
        .gradients(|s| s.backward("aten.leaky_relu_backward", args![s.grad(); self_is_result = false])),
        pointwise("aten.elu(Tensor self, float alpha=1, float scale=1, float input_scale=1)", Float, |b, call, ty| {
            let [alpha, scale, input_scale] = ["alpha", "scale", "input_scale"].map(|name| call.arg(name));
            b.ascend("Elu", args![call.operand(); alpha = alpha, scale = scale, input_scale = input_scale], ty)
        })
        .gradients(|s| s.backward("aten.elu_backward", args![s.grad(); is_result = false, self_or_result = s.x()])),
        pointwise("aten.softplus(Tensor self, float beta=1, float threshold=20)", Float, |b, call, ty| {
            let [beta, threshold] = ["beta", "threshold"].map(|name| call.arg(name));
            b.ascend("SoftplusV2", args![call.operand(); beta = beta, threshold = threshold], ty)
        })
        .gradient_by("aten.softplus_backward")
        .autocast(Autocast::AsStated),
    ]
}

/// A backward whose operands are the gradient and one forward value. `lower` gets both in the result's shape, since
/// these kernels do not broadcast.
fn backward(
    signature: &'static str,
    lower: impl Fn(&mut Builder, &Call, [Value; 2], &TensorType) -> Result<Value> + Send + Sync + 'static,
) -> OpDef {
    pointwise(signature, Promotion::Float, move |b, call, ty| {
        let operands = call.operands().map(|operand| b.expand(operand, &ty.shape)).collect::<Result<Values>>()?;
        lower(b, call, [operands[0], operands[1]], ty)
    })
    .backward()
}

fn backwards() -> Vec<OpDef> {
    let of_input =
        |signature, op_type| backward(signature, move |b, _, [dy, x], ty| b.ascend(op_type, args![dy, x], ty));
    let of_output =
        |signature, op_type| backward(signature, move |b, _, [dy, y], ty| b.ascend(op_type, args![y, dy], ty));
    vec![
        of_output("aten.sigmoid_backward(Tensor grad_output, Tensor output)", "SigmoidGrad"),
        of_output("aten.tanh_backward(Tensor grad_output, Tensor output)", "TanhGrad"),
        of_input("aten.silu_backward(Tensor grad_output, Tensor self)", "SiluGrad"),
        backward("aten.hardswish_backward(Tensor grad_output, Tensor self)", |b, _, [dy, x], ty| {
            // At -3 and 3 the kernel takes the inner slope and PyTorch the outer. One last digit moves just those two
            // outside, which in 16 bits would be too coarse a step.
            let x = if ty.dtype == DType::F32 { b.mul(x, 1.0 + f64::from(f32::EPSILON))? } else { x };
            b.ascend("HardSwishGrad", args![dy, x], ty)
        }),
        of_input("aten.hardsigmoid_backward(Tensor grad_output, Tensor self)", "HardSigmoidGrad"),
        of_input("prim.log_sigmoid_backward(Tensor grad_output, Tensor self)", "LogSigmoidGrad"),
        OpDef::composite("aten.log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer)", |b, call| {
            b.op("prim.log_sigmoid_backward", args![call.arg("grad_output"), call.arg("self")])
        })
        .backward(),
        backward("aten.gelu_backward(Tensor grad_output, Tensor self, str approximate=\"none\")", lower_gelu_backward)
            .rounds_once_if(asks_for_tanh),
        backward(
            "aten.threshold_backward(Tensor grad_output, Tensor self, float threshold)",
            |b, call, [dy, x], ty| match call.float("threshold") {
                0.0 => b.ascend("ReluGrad", args![dy, x], ty),
                threshold if is_half(ty.dtype) && !is_exact_in(threshold, ty.dtype) => {
                    computed_in(b, call, DType::F32, ty.dtype)
                }
                threshold => b.ascend("ThresholdGradV2D", args![dy, x; threshold = threshold], ty),
            },
        )
        .masks("grad_output", |b, call| b.op("aten.le", args![call.arg("self"), call.arg("threshold")])),
        backward(
            "aten.hardtanh_backward(Tensor grad_output, Tensor self, float min_val, float max_val)",
            |b, call, [dy, x], ty| {
                if is_relu6(call) {
                    return b.ascend("Relu6Grad", args![dy, x], ty);
                }
                b.ascend("HardtanhGrad", args![x, dy; min_val = call.arg("min_val"), max_val = call.arg("max_val")], ty)
            },
        )
        .masks("grad_output", outside_bounds),
        backward(
            "aten.leaky_relu_backward(Tensor grad_output, Tensor self, float negative_slope, bool self_is_result)",
            |b, call, [dy, x], ty| {
                if loses_slope(call, ty) {
                    return computed_in(b, call, DType::F32, ty.dtype);
                }
                b.ascend("LeakyReluGrad", args![dy, x; negative_slope = call.arg("negative_slope")], ty)
            },
        ),
        backward(
            "aten.elu_backward(Tensor grad_output, float alpha, float scale, float input_scale, bool is_result, \
             Tensor self_or_result)",
            |b, call, [dy, x], ty| {
                let [alpha, scale, input, is_result] =
                    ["alpha", "scale", "input_scale", "is_result"].map(|n| call.arg(n));
                let args = args![dy, x; alpha = alpha, scale = scale, input_scale = input, is_result = is_result];
                b.ascend("EluGradV2", args, ty)
            },
        ),
        backward(
            "aten.softplus_backward(Tensor grad_output, Tensor self, float beta, float threshold)",
            |b, call, [dy, x], ty| {
                b.ascend("SoftplusV2Grad", args![dy, x; beta = call.arg("beta"), threshold = call.arg("threshold")], ty)
            },
        ),
    ]
}

fn outside_bounds(b: &mut Builder, call: &Call) -> Result<Value> {
    let below = b.op("aten.le", args![call.arg("self"), call.arg("min_val")])?;
    let above = b.op("aten.ge", args![call.arg("self"), call.arg("max_val")])?;
    b.op("aten.bitwise_or", args![below, above])
}

fn loses_slope(call: &Call, ty: &TensorType) -> bool {
    ty.dtype == DType::F16 && !fits_attribute(call.float("negative_slope"), ty.dtype)
}

fn is_relu6(call: &Call) -> bool {
    (call.float("min_val"), call.float("max_val")) == (0.0, 6.0)
}

fn asks_for_tanh(call: &Call) -> bool {
    call.str("approximate") == "tanh"
}

/// Whether a GELU runs on `Gelu` and `GeluGrad`, which compute only the tanh approximation. In 16 bits the exact one
/// does too, as in the vendor's client: the two differ by under 5e-4, and their slopes by under 1e-3.
fn is_approximate(call: &Call, ty: &TensorType) -> Result<bool> {
    let name = call.str("approximate");
    check!(name == "none" || name == "tanh", "approximate", "must be \"none\" or \"tanh\", not {name:?}");
    Ok(name == "tanh" || ty.dtype != DType::F32)
}

/// Twice the normal distribution function. Unlike `1 + erf`, it keeps its digits below zero.
fn twice_normal_cdf(b: &mut Builder, x: Value) -> Result<Value> {
    let scaled = b.mul(x, -FRAC_1_SQRT_2)?;
    b.op("aten.erfc", args![scaled])
}

fn lower_gelu(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let x = call.operand();
    if is_approximate(call, ty)? {
        return b.ascend("Gelu", args![x], ty);
    }
    let (twice_cdf, half) = (twice_normal_cdf(b, x)?, b.mul(x, 0.5)?);
    b.mul(half, twice_cdf)
}

fn lower_gelu_backward(b: &mut Builder, call: &Call, [dy, x]: [Value; 2], ty: &TensorType) -> Result<Value> {
    if is_approximate(call, ty)? {
        // The kernel ignores its third input, and the vendor's client passes the gradient there too.
        return b.ascend("GeluGrad", args![dy, x, dy], ty);
    }
    let square = b.op("aten.pow", args![x, 2])?;
    let density = b.ascend("Exp", args![square; scale = -0.5, shift = -0.5 * TAU.ln()], ty)?;
    let (moment, twice_cdf) = (b.mul(x, density)?, twice_normal_cdf(b, x)?);
    let slope = b.op("aten.add", args![moment, twice_cdf, 0.5])?;
    b.mul(dy, slope)
}
