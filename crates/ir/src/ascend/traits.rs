//! What passes may assume about each vendor op. An op that is named nowhere here gets the cautious defaults.

use crate::op::Family;

/// How the formats of a vendor op are decided. All but `Listed` stand for a pattern or a selector of the vendor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatRule {
    /// As its kernels list them.
    Listed,
    /// Plain only, whatever its kernels list for some shapes.
    Plain,
    /// As listed, but the plain kernels serve too few shapes to count on.
    Blocked,
    /// As listed, but a grouped filter and all of float32 stay plain: their blocked forms have no name in ACL.
    Convolution,
    /// A convolution whose filter is always grouped.
    Depthwise,
    /// As listed; the first generation's cube unit takes only blocked matrices.
    MatMul,
    /// Any one format for all tensors whose blocked axes agree. Beside a scalar, only without padding.
    Broadcast,
    /// Like `Broadcast`, but never for two filters. A scalar needs no alignment, and aligned matrices may meet plain vectors.
    /// The operands commute.
    Arithmetic,
    /// Like `Arithmetic`, but the divisor may have no padding, nor may a matrix.
    Division,
    /// Any one format for tensors of one shape.
    SameShape,
    /// NC1HWC0 or a filter's format, without padding.
    Unpadded,
    /// Feature maps stay blocked if the channels are kept.
    Reduce,
    /// Feature maps stay blocked if the channels are cut or joined between blocks.
    Pieces,
    /// As listed; a matrix format only along the last axis.
    Softmax,
    /// As listed; a matrix format only along the last axis and without padding.
    LayerNorm,
    /// Plain only, but its mask is random bits, which serve any order of the elements that all their users share.
    RandomMask,
    /// Like `SameShape`, but not in the formats of volumes.
    Planar,
}

/// What a vendor op needs and leaves in padding lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PaddingRule {
    /// Needs zeros, and may leave anything.
    Unknown,
    /// Sums over padded axes: needs zeros, and leaves them multiplied by real elements.
    Sums,
    /// Like `Sums`, but what a softmax leaves may be on the left, where it meets the zeros on the right.
    MatMul,
    /// Leaves the padding out of its sums, and writes fractions there.
    Masks,
    /// Copies lanes, so leaves what it finds.
    Moves,
    /// Keeps each lane to itself, and gives zero for zeros.
    KeepsZero,
    /// Like `KeepsZero`, and gives little more than its largest operand times its attributes.
    Clamps,
    /// Multiplies its operands.
    Product,
    /// Divides its first operand by its second.
    Quotient,
    /// Gives at most one more than its operand and its attributes add up to.
    Shifts,
    /// Keeps each lane to itself, and may leave anything.
    Dirties,
    /// Adds its operands, each perhaps negated or times an attribute.
    Linear,
    /// Multiplies a gradient by a slope. If it picks instead, it picks zero at zero.
    Gradient,
    /// Gives the exponential of its operand.
    Exponential,
    /// Takes, or applies, the statistics of each channel of a batch.
    Normalizes,
    /// Scales and shifts each channel by statistics that it is given.
    Rescales,
}

const CONVOLUTIONS: &str = "Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv2DTranspose \
    Conv3D Conv3DBackpropInput Conv3DBackpropFilter Conv3DTranspose";
const LAYER_NORMS: &str = "LayerNorm LayerNormV3 LayerNormXBackpropV3 LayerNormBetaGammaBackpropV2";
const LINEAR: &str = "Abs Add AddN Axpy Cast Muls Neg Sub TensorMove";
const CLAMP: &str = "Ceil ClipByValueV2 Elu Erf Floor Gelu HardSwish LeakyRelu Maximum Minimum Mish Relu Relu6 \
    Round Sign Sin Swish Tanh Trunc";
const KEEP_ZERO: &str = "Sqrt Square HardtanhGrad HardSwishGrad HardSigmoidGrad";
const GRADIENTS: &str = "ReluGrad Relu6Grad LeakyReluGrad GeluGrad SigmoidGrad TanhGrad SiluGrad";
const SHIFT: &str = "Adds Cos Sigmoid HardSigmoid";
/// Ops on feature maps that treat each channel alone.
const PER_CHANNEL: &str = "MaxPool AvgPool ResizeNearestNeighbor ResizeBilinear ReluV2 ReluGradV2";

pub(super) fn classify(op_type: &str, pattern: &str) -> (Family, FormatRule, PaddingRule) {
    use {FormatRule as F, PaddingRule as P};
    let among = |names: &str| names.split_whitespace().any(|name| name == op_type);
    let starts_with = |prefixes: &str| prefixes.split_whitespace().any(|prefix| op_type.starts_with(prefix));
    let lanes = match op_type {
        "Mul" => P::Product,
        "RealDiv" => P::Quotient,
        "Exp" => P::Exponential,
        _ if among(LINEAR) => P::Linear,
        _ if among(CLAMP) => P::Clamps,
        _ if among(KEEP_ZERO) => P::KeepsZero,
        _ if among(GRADIENTS) => P::Gradient,
        _ if among(SHIFT) => P::Shifts,
        _ => P::Dirties,
    };
    match op_type {
        "TransData" => (Family::Conversion, F::Listed, P::Moves),
        "Transpose" => (Family::Permute, F::Plain, P::Moves),
        "Cast" => (Family::Cast, F::SameShape, lanes),
        "Fill" => (Family::Fill, F::Plain, P::Unknown),
        "BroadcastTo" => (Family::Broadcast, F::Plain, P::Unknown),
        "Add" | "Mul" => (Family::Elementwise, F::Arithmetic, lanes),
        "RealDiv" => (Family::Elementwise, F::Division, lanes),
        "Axpy" | "Select" => (Family::Elementwise, F::Planar, lanes),
        "Reciprocal" => (Family::Elementwise, F::Unpadded, lanes),
        "DropOutDoMask" => (Family::Other, F::RandomMask, P::Unknown),
        "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" => (Family::Reduce, F::Reduce, P::KeepsZero),
        "ConcatD" => (Family::Concat, F::Pieces, P::Moves),
        "Slice" => (Family::Slice, F::Pieces, P::Moves),
        "SplitD" => (Family::Other, F::Pieces, P::Moves),
        "SoftmaxV2" => (Family::AlongAxis, F::Softmax, P::Masks),
        "SoftmaxGrad" => (Family::AlongAxis, F::Softmax, P::MatMul),
        "BiasAddGrad" => (Family::Other, F::Listed, P::Sums),
        "PadV3" | "GridSampler2D" => (Family::Other, F::Plain, P::Unknown),
        _ if among(CONVOLUTIONS) => (Family::Convolution, F::Convolution, P::Sums),
        _ if starts_with("DepthwiseConv2D") => (Family::Convolution, F::Depthwise, P::Sums),
        _ if starts_with("MatMul BatchMatMul") => (Family::MatMul, F::MatMul, P::MatMul),
        _ if starts_with("BNTraining BN3DTraining") => (Family::Other, F::Blocked, P::Normalizes),
        _ if starts_with("BNInfer") => (Family::Other, F::Blocked, P::Rescales),
        _ if starts_with(PER_CHANNEL) => (Family::Other, F::Blocked, P::KeepsZero),
        _ if among(LAYER_NORMS) => (Family::Other, F::LayerNorm, P::Unknown),
        _ if pattern == "formatAgnostic" => (Family::Elementwise, F::SameShape, lanes),
        _ if pattern == "broadcast" => (Family::Elementwise, F::Broadcast, lanes),
        _ if lanes != P::Dirties => (Family::Elementwise, F::Listed, lanes),
        _ => (Family::Other, F::Listed, P::Unknown),
    }
}
