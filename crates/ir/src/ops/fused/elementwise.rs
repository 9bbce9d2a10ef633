//! Kernels that do the work of several elementwise ops, or keep less for the backward stage.

use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{DType, Format, OpDef, TensorType, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "prim.add_all(Tensor[] tensors)",
            |g, call| {
                let first = call.operands().next().map(|first| g.ty(first));
                let alike = |first: &&TensorType| {
                    call.operands().map(|x| g.ty(x)).all(|ty| (ty.dtype, &ty.shape) == (first.dtype, &first.shape))
                };
                let common = first.filter(alike).cloned();
                check!(common.is_some(), "tensors", "must be one or more tensors of one type");
                Ok(common.into_iter().collect::<Vec<_>>())
            },
            |b, call, types| b.ascend("AddN", args![call.tensors("tensors"); N = call.operands().count()], &types[0]),
        ),
        // The sum of a matrix's rows, in float32.
        OpDef::primitive(
            "prim.sum_rows(Tensor self)",
            |g, call| {
                let matrix = g.ty(ranked(g, call, "self", 2..=2).and(floating(g, call, "self"))?);
                check!(matrix.numel() > 0, "self", "must have elements, but is {matrix}");
                Ok(TensorType::new(DType::F32, [matrix.shape[1]]))
            },
            |b, call, types| b.ascend("BiasAddGrad", args![call.operand(); data_format = "NHWC"], &types[0]),
        ),
        // Gives the ReLU of a feature map, and a bit for each element that says whether it was positive.
        OpDef::primitive(
            "prim.relu_with_mask(Tensor self)",
            |g, call| {
                let map = g.ty(ranked(g, call, "self", 4..=4).and(floating(g, call, "self"))?);
                Ok(vec![map.clone(), relu_mask(map)])
            },
            |b, call, types| b.ascend_many("ReluV2", args![call.operand()], types),
        ),
        OpDef::primitive(
            "prim.relu_with_mask_backward(Tensor grad_output, Tensor mask)",
            |g, call| {
                let map = g.ty(ranked(g, call, "grad_output", 4..=4).and(floating(g, call, "grad_output"))?);
                typed(g, call, "mask", &relu_mask(map)).map(|_| map.clone())
            },
            |b, call, types| b.ascend("ReluGradV2", args![call.operand(), call.tensor("mask")], &types[0]),
        ),
    ]
}

/// The bits lie in the order of NC1HWC0, two bytes for each block of channels.
fn relu_mask(map: &TensorType) -> TensorType {
    let mut shape = map.with_format(Format::Nc1hwc0).storage_shape();
    shape[4] /= 8;
    TensorType::new(DType::U8, shape)
}
