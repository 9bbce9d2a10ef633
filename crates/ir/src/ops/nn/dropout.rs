//! Dropout, with one bit for each element. PyTorch's boolean mask is made only if something else reads it.

use super::arguments::{floating, typed, zeros};
use crate::facts::Autocast;
use crate::gradient::NoGradient;
use crate::handles::{aten, prim};
use crate::ops::random::with_generator;
use crate::{Builder, Call, DType, Literal, OpDef, Result, TensorType, Value, Values, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite("aten.native_dropout(Tensor input, float p, bool? train)", forward),
        OpDef::composite("aten.native_dropout_backward(Tensor grad_output, Tensor mask, float scale)", backward)
            .backward(),
        // A new mask for a tensor of this size. `self` only tells PyTorch the device.
        OpDef::composite("prim.dropout_bits(Tensor self, int[] size, float p)", |b, call| {
            let (seed, stream) = b.random_stream()?;
            b.op("prim.dropout_mask", args![seed, stream, call.arg("size"), call.arg("p")])
        }),
        OpDef::primitive(
            "prim.dropout_mask(Tensor seed, int stream, int[] size, float p)",
            |g, call| {
                typed(g, call, "seed", &TensorType::new(DType::I64, [1]))?;
                let stream = call.int("stream");
                check!((0..1 << 31).contains(&stream), "stream", "must be in [0, 2^31), not {stream}");
                TensorType::new(DType::Bool, call.ints("size")).check_limits()?;
                keep_probability(call).and(Ok(bits_for(&call.ints("size"))))
            },
            |b, call, types| {
                if b.uses_aclnn() {
                    let count = [shape::numel(&call.ints("size"))];
                    let args = args![; shape = count, prob = call.arg("p"), probDataType = DType::F32];
                    return b.ascend("aclnnDropoutGenMaskV2Tensor", with_generator(call, args), &types[0]);
                }
                let keep = Literal::scalar(DType::F32, keep_probability(call)?);
                let seed = b.reshape(call.operand(), [])?;
                // Streams start far apart in the generator's counter, so that their draws never overlap.
                let offset = Literal::vector(DType::I64, [0, call.int("stream") << 32]);
                let size = Literal::vector(DType::I64, [shape::numel(&call.ints("size"))]);
                b.ascend(
                    "StatelessDropOutGenMask",
                    args![size, keep, seed, Literal::scalar(DType::I64, 0), offset],
                    &types[0],
                )
            },
        )
        .without_gradient(NoGradient::GivesNoFloats),
        // Zeroes the elements whose bit is clear, and divides the others by 1 - p.
        OpDef::primitive(
            "prim.apply_dropout(Tensor self, Tensor mask, float p)",
            |g, call| {
                let ty = g.ty(floating(g, call, "self")?);
                typed(g, call, "mask", &bits_for(&ty.shape))?;
                keep_probability(call).and(Ok(ty.clone()))
            },
            |b, call, types| {
                // aclop takes the chance to keep, and aclnn the chance to drop.
                let chance = if b.uses_aclnn() { call.float("p") } else { keep_probability(call)? };
                let args = args![call.operand(), call.tensor("mask"), chance];
                b.either(["DropOutDoMask", "aclnnDropoutDoMask"], args, &types[0])
            },
        )
        .gradient_by("prim.apply_dropout")
        .autocast(Autocast::FollowFirst)
        .follows_neighbours(),
    ]
}

pub fn keep_probability(call: &Call) -> Result<f64> {
    let p = call.float("p");
    check!((0.0..=1.0).contains(&p), "p", "must be in [0, 1], not {p}");
    Ok(1.0 - p)
}

/// The type of the mask, which the device writes in blocks of 128 bits.
pub fn bits_for(size: &[i64]) -> TensorType {
    TensorType::new(DType::U8, [(shape::numel(size) + 127) / 128 * 16])
}

fn forward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (x, p, keep) = (floating(b, call, "input")?, call.float("p"), keep_probability(call)?);
    let ty = b.ty(x).clone();
    if p == 0.0 || call.optional("train", Call::flag) == Some(false) {
        return Ok([x, b.full(&ty.shape, true, DType::Bool)?].into());
    }
    if keep == 0.0 {
        return Ok([b.mul(x, 0.0)?, zeros(b, &ty.with_dtype(DType::Bool))?].into());
    }
    let (seed, stream) = b.random_stream()?;
    let bits = b.op("prim.dropout_mask", args![seed, stream, &ty.shape, p])?;
    let ones = b.full(&ty.shape, 1.0, DType::F32)?;
    let kept = b.op("prim.apply_dropout", args![ones, bits, p])?;
    Ok([b.op("prim.apply_dropout", args![x, bits, p])?, b.cast(kept, DType::Bool)?].into())
}

fn backward(b: &mut Builder, call: &Call) -> Result<Value> {
    let (grad, mask, scale) = (floating(b, call, "grad_output")?, call.tensor("mask"), call.float("scale"));
    let kept = b.producer(mask).view(aten::ToCopy).and_then(|cast| b.producer(cast.operand()).view(prim::ApplyDropout));
    let own = kept.filter(|kept| {
        let of_ones = b.producer(kept.operand()).view(aten::Full).is_some_and(|full| full.fill_value() == 1.0);
        let same_scale = (scale * (1.0 - kept.p()) - 1.0).abs() < 1e-6;
        of_ones && same_scale && b.dtype(mask) == DType::Bool && b.shape(mask) == b.shape(grad)
    });
    if let Some((bits, p)) = own.map(|kept| (kept.mask(), kept.p())) {
        return b.op("prim.apply_dropout", args![grad, bits, p]);
    }
    let survivors = b.mul(grad, mask)?;
    b.mul(survivors, scale)
}
