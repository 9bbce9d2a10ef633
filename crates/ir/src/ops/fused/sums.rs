//! Sums that one kernel makes: of several tensors, or of a matrix's rows into float32.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked};
use crate::{DType, OpDef, TensorType, args, check};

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
    ]
}
