//! A ReLU that saves only a bit for each element. Only stored graphs hold it: the vendor's kernels refuse most widths.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{Builder, DType, Format, Literal, OpDef, Result, TensorType, Value, args};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // Gives the ReLU of a feature map, and a bit for each element that says whether it was positive.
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
