//! SwiGLU on the two halves of one tensor: `silu(first) * second`. Only aclnn has it.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, typed};
use crate::{Call, Graph, OpDef, Result, TensorType, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive("prim.swiglu(Tensor self)", halved, |b, call, types| {
            b.ascend("aclnnSwiGlu", args![call.operand(); dim = -1], &types[0])
        })
        .without_gradient(NoGradient::Fused),
        OpDef::primitive(
            "prim.swiglu_backward(Tensor self, Tensor grad_output)",
            |g, call| typed(g, call, "grad_output", &halved(g, call)?).map(|_| g.ty(call.operand()).clone()),
            |b, call, types| {
                b.ascend("aclnnSwiGluGrad", args![call.tensor("grad_output"), call.operand(); dim = -1], &types[0])
            },
        )
        .backward(),
    ]
}

fn halved(g: &Graph, call: &Call) -> Result<TensorType> {
    let x = g.ty(floating(g, call, "self")?);
    let mut shape = x.shape.clone();
    check!(shape.last().is_some_and(|size| size % 2 == 0), "self", "must have a last axis of even size, but is {x}");
    shape[x.rank() - 1] /= 2;
    Ok(x.with_shape(shape))
}
