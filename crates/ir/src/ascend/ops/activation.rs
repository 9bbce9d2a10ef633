//! Activations, softmax, and their gradients.

use PaddingRule::{Clamps, Gradient, KeepsZero, Shifts};
use Property::{AbsorbsInfinity, AbsorbsSecondInfinity, TakesGradientSecond};

use super::prelude::*;
use crate::Format;

pub(super) fn definitions() -> Vec<VendorOp> {
    [activations(), gradients(), softmaxes(), with_masks()].into_iter().flatten().collect()
}

fn activations() -> Vec<VendorOp> {
    let agnostic = VendorOp::agnostic;
    vec![
        agnostic("Elu", Clamps).sample("aten.elu(%map)"),
        agnostic("Gelu", Clamps).sample(r#"aten.gelu(%map, "{none,tanh}")"#),
        agnostic("HardSigmoid", Shifts).sample("aten.hardsigmoid(%map)"),
        agnostic("HardSwish", Clamps).sample("aten.hardswish(%map)"),
        agnostic("LeakyRelu", Clamps).sample("aten.leaky_relu(%map)"),
        agnostic("Relu", Clamps).sample("aten.relu(%map)"),
        agnostic("Relu6", Clamps).sample("aten.hardtanh(%map, 0, 6)"),
        agnostic("Sigmoid", Shifts).property(AbsorbsInfinity).sample("aten.sigmoid(%map)"),
        agnostic("Swish", Clamps).sample("aten.silu(%map)"),
        agnostic("Tanh", Clamps).property(AbsorbsInfinity).sample("aten.tanh(%map)"),
        VendorOp::new("LogSigmoid", alike).sample("aten.log_sigmoid(%map)"),
        VendorOp::new("SoftplusV2", alike).sample("aten.softplus(%map)"),
    ]
}

fn gradients() -> Vec<VendorOp> {
    let listed = |op_type, shapes: ShapeRule, padding| {
        VendorOp::new(op_type, shapes).family(Family::Elementwise).formats(FormatRule::Listed, padding)
    };
    vec![
        VendorOp::broadcasting("ReluGrad", Gradient)
            .property(AbsorbsSecondInfinity)
            .sample("aten.threshold_backward(%map, %map2, 0)"),
        VendorOp::broadcasting("LeakyReluGrad", Gradient).sample("aten.leaky_relu_backward(%map, %map2, 0.1, false)"),
        listed("GeluGrad", alike, Gradient).sample(r#"aten.gelu_backward(%map, %map2, "{none,tanh}")"#),
        listed("Relu6Grad", broadcast, Gradient).sample("aten.hardtanh_backward(%map, %map2, 0, 6)"),
        listed("SigmoidGrad", alike, Gradient)
            .property(TakesGradientSecond)
            .sample("aten.sigmoid_backward(%map, %map2)"),
        listed("SiluGrad", alike, Gradient).sample("aten.silu_backward(%map, %map2)"),
        listed("TanhGrad", broadcast, Gradient).property(TakesGradientSecond).sample("aten.tanh_backward(%map, %map2)"),
        listed("HardSigmoidGrad", alike, KeepsZero).sample("aten.hardsigmoid_backward(%map, %map2)"),
        listed("HardSwishGrad", alike, KeepsZero).sample("aten.hardswish_backward(%map, %map2)"),
        listed("HardtanhGrad", alike, KeepsZero).sample("aten.hardtanh_backward(%map, %map2, 0, 0.5)"),
        VendorOp::new("EluGradV2", alike).sample("aten.elu_backward(%map, 1, 1, 1, false, %map2)"),
        VendorOp::new("LogSigmoidGrad", alike).sample("prim.log_sigmoid_backward(%map, %map2)"),
        VendorOp::new("SoftplusV2Grad", broadcast).sample("aten.softplus_backward(%map, %map2, 1, 20)"),
        VendorOp::new("ThresholdGradV2D", broadcast).sample("aten.threshold_backward(%map, %map2, 0.5)"),
    ]
}

fn softmaxes() -> Vec<VendorOp> {
    vec![
        VendorOp::new("SoftmaxV2", |c| along(c, "axes"))
            .family(Family::AlongAxis)
            .formats(FormatRule::Softmax, PaddingRule::Masks)
            .property(AbsorbsInfinity)
            .sample("aten._softmax({%matrix,%batch}, -1)"),
        VendorOp::new("SoftmaxGrad", |c| along(c, "axes"))
            .family(Family::AlongAxis)
            .formats(FormatRule::Softmax, PaddingRule::MatMul)
            .sample("aten._softmax_backward_data(%matrix, %matrix2, 1)"),
        VendorOp::new("LogSoftmaxV2", |c| along(c, "axes")).sample("aten._log_softmax({%matrix,%batch}, -1)"),
        VendorOp::new("LogSoftmaxGrad", |c| along(c, "axis"))
            .sample("aten._log_softmax_backward_data(%matrix, %matrix2, 1)"),
    ]
}

/// All tensors have one shape, of which the attribute `axes` names some axes.
fn along(c: &Command, axes: &str) -> Result<Shapes> {
    let shapes = alike(c)?;
    shape::wrap_axes(axes, &c.list(axes).unwrap_or_default(), shapes[0].len())?;
    Ok(shapes)
}

/// The vendor's kernels for these refuse most widths.
fn with_masks() -> Vec<VendorOp> {
    let retired = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).formats(FormatRule::Blocked, KeepsZero).property(Property::Retired)
    };
    vec![
        retired("ReluV2", |c| gives([c.shape("x")?, &sign_mask(c, "x", c.results[1].dtype)?]))
            .property(Property::GivesBitMask),
        retired("ReluGradV2", |c| {
            c.require(&["mask"], &sign_mask(c, "gradients", c.input("mask")?.dtype)?)?;
            gives([c.shape("gradients")?])
        }),
    ]
}

/// The shape of a mask of `dtype` that has a bit for each element of a feature map in NC1HWC0.
fn sign_mask(c: &Command, map: &str, dtype: DType) -> Result<Shape> {
    c.ranked(map, 4)?;
    let mut mask = c.input(map)?.with_format(Format::Nc1hwc0).storage_shape();
    mask[4] /= dtype.bits() as i64;
    Ok(mask)
}
