//! Activations and their backwards, each on a kernel of its own where the device has one with PyTorch's numbers.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::pointwise::{Promotion, direct, pointwise};
use super::precision::{computed_in, fits_attribute, is_exact_in, is_half};
use crate::ascend::prelude::{PaddingRule, VendorOp, alike};
use crate::facts::{Autocast, Preference};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    [forwards(), backwards(), mish()].into_iter().flatten().collect()
}

/// `docs/adding-an-op.md` walks through this op.
fn mish() -> Vec<OpDef> {
    vec![
        direct("aten.mish(Tensor self)", Promotion::Float, ["Mish", "aclnnMish"]).gradient_by("aten.mish_backward"),
        VendorOp::agnostic("Mish", PaddingRule::Clamps).sample("aten.mish(%map)").define(),
        VendorOp::function("aclnnMish", alike).family(Family::Elementwise).define(),
        backward("aten.mish_backward(Tensor grad_output, Tensor self)", |b, _, [dy, x], ty| {
            b.either(["MishGrad", "aclnnMishBackward"], args![dy, x], ty)
        }),
        VendorOp::new("MishGrad", alike).sample("aten.mish_backward(%map, %map2)").define(),
        VendorOp::function("aclnnMishBackward", alike).family(Family::Elementwise).define(),
    ]
}

fn forwards() -> Vec<OpDef> {
    use Promotion::{Common, Float};
    vec![
        direct("aten.relu(Tensor self)", Common, ["Relu", "aclnnRelu"])
            .gradients(|s| s.backward("aten.threshold_backward", args![s.grad(), s.y(), 0]))
            .rounds_once(),
        direct("aten.sigmoid(Tensor self)", Float, ["Sigmoid", "aclnnSigmoid"])
            .gradients(|s| s.backward("aten.sigmoid_backward", args![s.grad(), s.y()])),
        direct("aten.tanh(Tensor self)", Float, ["Tanh", "aclnnTanh"])
            .gradients(|s| s.backward("aten.tanh_backward", args![s.grad(), s.y()])),
        direct("aten.hardswish(Tensor self)", Float, ["HardSwish", "aclnnHardswish"])
            .gradient_by("aten.hardswish_backward"),
        direct("aten.hardsigmoid(Tensor self)", Float, ["HardSigmoid", "aclnnHardsigmoid"])
            .gradient_by("aten.hardsigmoid_backward"),
        direct("aten.log_sigmoid(Tensor self)", Float, ["LogSigmoid", "aclnnLogSigmoid"])
            .gradient_by("prim.log_sigmoid_backward"),
        // The second result is scratch that only PyTorch's own backward reads.
        OpDef::composite("aten.log_sigmoid_forward(Tensor self)", |b, call| {
            Ok(Values::from([b.op("aten.log_sigmoid", args![call.operand()])?, call.operand()]))
        }),
        pointwise("aten.silu(Tensor self)", Float, |b, call, ty| {
            if b.uses_aclnn() {
                return b.ascend("aclnnSilu", args![call.operand()], ty);
            }
            b.ascend("Swish", args![call.operand(); scale = 1.0], ty)
        })
        .gradient_by("aten.silu_backward"),
        pointwise("aten.gelu(Tensor self, str approximate=\"none\")", Float, lower_gelu)
            .gradient_by("aten.gelu_backward")
            .rounds_once_if(asks_for_tanh)
            .prefers(gelu_preference),
        pointwise("aten.hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)", Common, |b, call, ty| {
            if is_relu6(call) && !b.uses_aclnn() {
                return b.ascend("Relu6", args![call.operand()], ty);
            }
            b.either(
                ["ClipByValueV2", "aclnnHardtanh"],
                args![call.operand(), call.arg("min_val"), call.arg("max_val")],
                ty,
            )
        })
        .gradient_by("aten.hardtanh_backward"),
        pointwise("aten.leaky_relu(Tensor self, float negative_slope=0.01)", Float, |b, call, ty| {
            if loses_slope(call, ty) {
                return computed_in(b, call, DType::F32, ty.dtype);
            }
            b.either(["LeakyRelu", "aclnnLeakyRelu"], args![call.operand(), call.arg("negative_slope")], ty)
        })
        .gradients(|s| s.backward("aten.leaky_relu_backward", args![s.grad(); self_is_result = false])),
        pointwise("aten.elu(Tensor self, float alpha=1, float scale=1, float input_scale=1)", Float, |b, call, ty| {
            let [alpha, scale, input_scale] = ["alpha", "scale", "input_scale"].map(|name| call.arg(name));
            b.either(["Elu", "aclnnElu"], args![call.operand(), alpha, scale, input_scale], ty)
        })
        .gradients(|s| s.backward("aten.elu_backward", args![s.grad(); is_result = false, self_or_result = s.x()])),
        pointwise("aten.softplus(Tensor self, float beta=1, float threshold=20)", Float, lower_softplus)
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
    let of_input = |signature, twins| backward(signature, move |b, _, [dy, x], ty| b.either(twins, args![dy, x], ty));
    let of_output = |signature, twins| {
        backward(signature, move |b, _, [dy, y], ty| {
            b.either(twins, if b.uses_aclnn() { args![dy, y] } else { args![y, dy] }, ty)
        })
    };
    vec![
        of_output("aten.sigmoid_backward(Tensor grad_output, Tensor output)", ["SigmoidGrad", "aclnnSigmoidBackward"]),
        of_output("aten.tanh_backward(Tensor grad_output, Tensor output)", ["TanhGrad", "aclnnTanhBackward"]),
        of_input("aten.silu_backward(Tensor grad_output, Tensor self)", ["SiluGrad", "aclnnSiluBackward"]),
        backward("aten.hardswish_backward(Tensor grad_output, Tensor self)", |b, _, [dy, x], ty| {
            // At -3 and 3 the kernel takes the inner slope and PyTorch the outer. One last digit moves just those two
            // outside, which in 16 bits would be too coarse a step.
            let x = if ty.dtype == DType::F32 { b.mul(x, 1.0 + f64::from(f32::EPSILON))? } else { x };
            b.either(["HardSwishGrad", "aclnnHardswishBackward"], args![dy, x], ty)
        }),
        of_input(
            "aten.hardsigmoid_backward(Tensor grad_output, Tensor self)",
            ["HardSigmoidGrad", "aclnnHardsigmoidBackward"],
        ),
        backward("prim.log_sigmoid_backward(Tensor grad_output, Tensor self)", |b, _, [dy, x], ty| {
            // aclnn also takes ATen's scratch, and ignores it.
            let args = if b.uses_aclnn() { args![dy, x, x] } else { args![dy, x] };
            b.either(["LogSigmoidGrad", "aclnnLogSigmoidBackward"], args, ty)
        }),
        OpDef::composite("aten.log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer)", |b, call| {
            b.op("prim.log_sigmoid_backward", args![call.arg("grad_output"), call.arg("self")])
        })
        .backward(),
        backward("aten.gelu_backward(Tensor grad_output, Tensor self, str approximate=\"none\")", lower_gelu_backward)
            .rounds_once_if(asks_for_tanh)
            .prefers(gelu_preference),
        backward(
            "aten.threshold_backward(Tensor grad_output, Tensor self, float threshold)",
            |b, call, [dy, x], ty| match call.float("threshold") {
                0.0 if b.uses_aclnn() => b.ascend("aclnnThresholdBackward", args![dy, x, 0], ty),
                0.0 => b.ascend("ReluGrad", args![dy, x], ty),
                threshold if is_half(ty.dtype) && !is_exact_in(threshold, ty.dtype) => {
                    computed_in(b, call, DType::F32, ty.dtype)
                }
                // The 950's function takes no other threshold.
                threshold if b.uses_aclnn() => {
                    let is_low = b.op("aten.le", args![x, threshold])?;
                    b.op("aten.masked_fill", args![dy, is_low, 0])
                }
                threshold => b.ascend("ThresholdGradV2D", args![dy, x; threshold = threshold], ty),
            },
        )
        .masks("grad_output", |b, call| b.op("aten.le", args![call.arg("self"), call.arg("threshold")])),
        backward(
            "aten.hardtanh_backward(Tensor grad_output, Tensor self, float min_val, float max_val)",
            |b, call, [dy, x], ty| {
                if is_relu6(call) && !b.uses_aclnn() {
                    return b.ascend("Relu6Grad", args![dy, x], ty);
                }
                let [first, second] = if b.uses_aclnn() { [dy, x] } else { [x, dy] };
                let args = args![first, second, call.arg("min_val"), call.arg("max_val")];
                b.either(["HardtanhGrad", "aclnnHardtanhBackward"], args, ty)
            },
        )
        .masks("grad_output", outside_bounds),
        backward(
            "aten.leaky_relu_backward(Tensor grad_output, Tensor self, float negative_slope, bool self_is_result)",
            |b, call, [dy, x], ty| {
                if loses_slope(call, ty) {
                    return computed_in(b, call, DType::F32, ty.dtype);
                }
                if b.uses_aclnn() {
                    return b.ascend("aclnnLeakyReluBackward", args![dy, x, call.arg("negative_slope"), false], ty);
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
                b.either(["EluGradV2", "aclnnEluBackward"], args![dy, x, alpha, scale, input, is_result], ty)
            },
        ),
        backward(
            "aten.softplus_backward(Tensor grad_output, Tensor self, float beta, float threshold)",
            |b, call, [dy, x], ty| {
                let args = args![dy, x, call.arg("beta"), call.arg("threshold")];
                b.either(["SoftplusV2Grad", "aclnnSoftplusBackward"], args, ty)
            },
        ),
    ]
}

fn lower_softplus(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let (x, beta, threshold) = (call.operand(), call.float("beta"), call.float("threshold"));
    if !b.uses_aclnn() || b.has("aclnnSoftplus") {
        return b.either(["SoftplusV2", "aclnnSoftplus"], args![x, beta, threshold], ty);
    }
    if ty.dtype != DType::F32 {
        return computed_in(b, call, DType::F32, ty.dtype);
    }
    let scaled = b.mul(x, beta)?;
    let (is_linear, grown) = (b.op("aten.gt", args![scaled, threshold])?, b.op("aten.exp", args![scaled])?);
    let curved = b.op("aten.log1p", args![grown])?;
    let curved = b.div(curved, beta)?;
    b.op("aten.where", args![is_linear, x, curved])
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

/// Only aclnn has a kernel for the exact GELU.
fn gelu_preference(_: &Graph, call: &Call) -> Preference {
    if asks_for_tanh(call) { Preference::Neighbours } else { Preference::Aclnn }
}

/// Whether a GELU is computed by the tanh approximation. aclop has no other kernel, so there the exact one is too in 16
/// bits, as in the vendor's client: the two differ by under 5e-4, and their slopes by under 1e-3.
fn is_approximate(b: &Builder, call: &Call, ty: &TensorType) -> Result<bool> {
    let name = call.str("approximate");
    check!(name == "none" || name == "tanh", "approximate", "must be \"none\" or \"tanh\", not {name:?}");
    Ok(name == "tanh" || (ty.dtype != DType::F32 && !b.uses_aclnn()))
}

/// Twice the normal distribution function. Unlike `1 + erf`, it keeps its digits below zero.
fn twice_normal_cdf(b: &mut Builder, x: Value) -> Result<Value> {
    let scaled = b.mul(x, -FRAC_1_SQRT_2)?;
    b.op("aten.erfc", args![scaled])
}

fn lower_gelu(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let x = call.operand();
    if is_approximate(b, call, ty)? {
        return b.either(["Gelu", "aclnnGelu"], args![x], ty);
    }
    if b.uses_aclnn() {
        return b.ascend("aclnnGeluV2", args![x; approximate = 0], ty);
    }
    let (twice_cdf, half) = (twice_normal_cdf(b, x)?, b.mul(x, 0.5)?);
    b.mul(half, twice_cdf)
}

fn lower_gelu_backward(b: &mut Builder, call: &Call, [dy, x]: [Value; 2], ty: &TensorType) -> Result<Value> {
    let is_approximate = is_approximate(b, call, ty)?;
    if b.uses_aclnn() {
        return b.ascend("aclnnGeluBackwardV2", args![dy, x, call.arg("approximate")], ty);
    }
    if is_approximate {
        // The kernel ignores its third input, and the vendor's client passes the gradient there too.
        return b.ascend("GeluGrad", args![dy, x, dy], ty);
    }
    let square = b.op("aten.pow", args![x, 2])?;
    let density = b.ascend("Exp", args![square; scale = -0.5, shift = -0.5 * TAU.ln()], ty)?;
    let (moment, twice_cdf) = (b.mul(x, density)?, twice_normal_cdf(b, x)?);
    let slope = b.op("aten.add", args![moment, twice_cdf, 0.5])?;
    b.mul(dy, slope)
}
