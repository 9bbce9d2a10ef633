//! Kernels that do the work of several elementwise ops, or keep less for the backward stage.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{Builder, DType, Format, Literal, OpDef, Result, TensorType, Value, args, check};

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
            |b, call, types| {
                if b.uses_aclnn() {
                    return call.operands().skip(1).try_fold(call.operand(), |sum, addend| b.add(sum, addend));
                }
                b.ascend("AddN", args![call.tensors("tensors"); N = call.operands().count()], &types[0])
            },
        )
        .without_gradient(NoGradient::Fused)
        .follows_neighbours(),
        // The sum of a matrix's rows, in float32.
        OpDef::primitive(
            "prim.sum_rows(Tensor self)",
            |g, call| {
                let matrix = g.ty(ranked(g, call, "self", 2..=2).and(floating(g, call, "self"))?);
                check!(matrix.numel() > 0, "self", "must have elements, but is {matrix}");
                Ok(TensorType::new(DType::F32, [matrix.shape[1]]))
            },
            |b, call, types| {
                if b.uses_aclnn() {
                    return b.cast(call.operand(), DType::F32).and_then(|wide| b.sum(wide, [0], false));
                }
                b.ascend("BiasAddGrad", args![call.operand(); data_format = "NHWC"], &types[0])
            },
        )
        .without_gradient(NoGradient::Fused),
        // Gives the ReLU of a feature map, and a bit for each element that says whether it was positive. Only
        // stored graphs hold this and its gradient: the vendor's kernels for them refuse most widths.
        OpDef::primitive(
            "prim.relu_with_mask(Tensor self)",
            |g, call| {
                let map = g.ty(ranked(g, call, "self", 4..=4).and(floating(g, call, "self"))?);
                Ok(vec![map.clone(), relu_mask(map)])
            },
            |b, call, types| {
                Ok(vec![b.op("aten.relu", args![call.operand()])?, pack_signs(b, call.operand(), &types[1])?])
            },
        )
        .without_gradient(NoGradient::Fused),
        OpDef::primitive(
            "prim.relu_with_mask_backward(Tensor grad_output, Tensor mask)",
            |g, call| {
                let map = g.ty(ranked(g, call, "grad_output", 4..=4).and(floating(g, call, "grad_output"))?);
                typed(g, call, "mask", &relu_mask(map)).map(|_| map.clone())
            },
            |b, call, types| {
                let is_positive = unpack_signs(b, call.tensor("mask"), &types[0])?;
                let zeros = b.full(&types[0].shape, 0.0, types[0].dtype)?;
                b.op("aten.where", args![is_positive, call.operand(), zeros])
            },
        )
        .backward(),
    ]
}

/// The bits lie in the order of NC1HWC0, two bytes for each block of channels.
fn relu_mask(map: &TensorType) -> TensorType {
    let mut shape = map.with_format(Format::Nc1hwc0).storage_shape();
    shape[4] /= 8;
    TensorType::new(DType::U8, shape)
}

fn bit_values(b: &mut Builder) -> Result<Value> {
    b.constant(Literal::vector(DType::I32, (0..8).map(|bit| 1i64 << bit)))
}

fn pack_signs(b: &mut Builder, map: Value, mask: &TensorType) -> Result<Value> {
    let [batch, blocks, height, width] = [0, 1, 2, 3].map(|axis| mask.shape[axis]);
    let is_positive = b.op("aten.gt", args![map, 0.0])?;
    let bits = b.cast(is_positive, DType::F32)?;
    let bits = b.op("aten.constant_pad_nd", args![bits, [0, 0, 0, 0, 0, 16 * blocks - b.shape(map)[1]]])?;
    let bits = b.reshape(bits, [batch, blocks, 2, 8, height, width])?;
    let (bits, values) = (b.permute(bits, [0, 1, 4, 5, 2, 3])?, bit_values(b)?);
    let weighted = b.mul(bits, values)?;
    let bytes = b.sum(weighted, [5], false)?;
    let bytes = b.cast(bytes, DType::I32)?;
    b.cast(bytes, DType::U8)
}

fn unpack_signs(b: &mut Builder, mask: Value, map: &TensorType) -> Result<Value> {
    let [batch, blocks, height, width] = [0, 1, 2, 3].map(|axis| b.shape(mask)[axis]);
    let (bytes, values) = (b.reshape(mask, [batch, blocks, height, width, 2, 1])?, bit_values(b)?);
    let bits = b.op("aten.bitwise_and", args![bytes, values])?;
    let bits = b.permute(bits, [0, 1, 4, 5, 2, 3])?;
    let bits = b.reshape(bits, [batch, 16 * blocks, height, width])?;
    let bits = b.slice(bits, 1, 0, map.shape[1])?;
    b.cast(bits, DType::Bool)
}
