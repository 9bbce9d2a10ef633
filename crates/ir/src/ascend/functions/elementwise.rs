//! Functions that work element by element, random ones among them.

use super::each;
use super::prelude::*;

const UNARY: &str = "aclnnAbs aclnnAcos aclnnAcosh aclnnAdds aclnnAsin aclnnAsinh aclnnAtan aclnnAtanh aclnnCeil \
    aclnnClamp aclnnCos aclnnCosh aclnnDigamma aclnnErf aclnnErfc aclnnErfinv aclnnExp aclnnExpm1 aclnnFloor aclnnLgamma \
    aclnnLog aclnnLog1p aclnnLogicalNot aclnnMuls aclnnNeg aclnnPowTensorScalar aclnnReciprocal aclnnRound aclnnRsqrt \
    aclnnSign aclnnSin aclnnSinh aclnnSqrt aclnnTan aclnnTrunc";
const ACTIVATIONS: &str = "aclnnElu aclnnGelu aclnnGeluV2 aclnnHardsigmoid aclnnHardswish aclnnHardtanh aclnnLeakyRelu \
    aclnnLogSigmoid aclnnRelu aclnnSigmoid aclnnSilu aclnnSoftplus aclnnTanh";
const GRADIENTS: &str = "aclnnEluBackward aclnnGeluBackwardV2 aclnnHardsigmoidBackward aclnnHardswishBackward \
    aclnnHardtanhBackward aclnnLeakyReluBackward aclnnLogSigmoidBackward aclnnSigmoidBackward aclnnSiluBackward \
    aclnnSoftplusBackward aclnnTanhBackward aclnnThresholdBackward";
const BROADCASTING: &str = "aclnnAdd aclnnAddcmul aclnnAtan2 aclnnBitwiseAndTensor aclnnBitwiseOrTensor \
    aclnnBitwiseXorTensor aclnnDiv aclnnEqTensor aclnnFloorDivide aclnnFmodTensor aclnnGeTensor aclnnGtTensor \
    aclnnLeTensor aclnnLeftShift aclnnLogicalAnd aclnnLogicalOr aclnnLtTensor aclnnMaximum aclnnMinimum aclnnMul \
    aclnnNeTensor aclnnPowTensorTensor aclnnRemainderTensorTensor aclnnRightShift aclnnSWhere aclnnSub";
/// These stand in for functions that the 950's manual lacks.
const ON_LISTS: &str = "aclnnForeachAcos aclnnForeachCos aclnnForeachCosh aclnnForeachSinh aclnnForeachTan";

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    let sampled = [
        function("aclnnClampTensor", broadcast).sample_any("aten.clamp(%map, %map2, %positive)"),
        function("aclnnLog2", alike).sample("aten.log2(%positive)"),
        function("aclnnLog10", alike).sample("aten.log10(%positive)"),
    ];
    let of_one_shape = [UNARY, ACTIVATIONS, GRADIENTS].into_iter().flat_map(|names| each(names, alike));
    let in_step = of_one_shape.chain(each(BROADCASTING, broadcast)).chain(sampled);
    let others = [
        function("aclnnCast", alike).family(Family::Cast),
        function("aclnnDropoutDoMask", |c| {
            c.require_elements(&["mask"], mask_bytes(c.input("self")?.numel()))?;
            gives([c.shape("self")?])
        }),
        function("aclnnApplyAdamW", |c| {
            let numbers = ["beta1Power", "beta2Power", "lr", "weightDecay", "beta1", "beta2", "eps"];
            c.require(&["mRef", "vRef", "grad", "maxGradNormOptional"], c.shape("varRef")?)?;
            c.require_elements(&numbers, 1)?;
            gives([c.shape("varRef")?; 3])
        }),
    ];
    in_step.map(|op| op.family(Family::Elementwise)).chain(each(ON_LISTS, alike)).chain(others).chain(draws()).collect()
}

/// Their seeds are on the device, so that one plan serves every step.
fn draws() -> impl Iterator<Item = VendorOp> {
    let mask = VendorOp::function("aclnnDropoutGenMaskV2Tensor", |c| {
        c.require_elements(&["seedTensor", "offsetTensor"], 1)?;
        gives([&[mask_bytes(shape::numel(&c.ints("shape")))]])
    });
    let numbers = each("aclnnInplaceUniformTensor aclnnInplaceNormalTensor", |c| {
        c.require_elements(&["seedTensor", "offsetTensor"], 1).and(as_stated(c))
    });
    numbers.chain([mask]).map(|op| op.property(Property::DrawsRandomly))
}
