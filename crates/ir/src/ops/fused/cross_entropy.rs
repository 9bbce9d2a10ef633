//! The gradient of a log-softmax and of the likelihood after it, in one pass over the classes. Only aclnn has it.

use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{DType, OpDef, TensorType, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // `self` holds the log-probabilities. `grad_output` is that of each row's loss, or of their sum.
        OpDef::primitive(
            "prim.cross_entropy_backward(Tensor self, Tensor grad_output, Tensor target, Tensor weight, \
             int ignore_index)",
            |g, call| {
                let x = g.ty(ranked(g, call, "self", 2..=2).and(floating(g, call, "self"))?);
                check!(x.numel() > 0, "self", "must have elements, but is {x}");
                let grad_rank = g.rank(ranked(g, call, "grad_output", 0..=1)?);
                typed(g, call, "grad_output", &x.with_shape(&x.shape[..grad_rank]))?;
                typed(g, call, "target", &TensorType::new(DType::I64, &x.shape[..1]))?;
                typed(g, call, "weight", &TensorType::new(DType::F32, &x.shape[1..]))?;
                Ok(x.clone())
            },
            |b, call, types| {
                let [x, grad, target, weight] = ["self", "grad_output", "target", "weight"].map(|name| call.tensor(name));
                let reduction = if b.rank(grad) == 0 { "sum" } else { "none" };
                let args = args![grad, x, target, weight; reductionOptional = reduction, ignoreIndex = call.int("ignore_index")];
                b.ascend("aclnnCrossEntropyLossGrad", args, &types[0])
            },
        )
        .backward(),
    ]
}
