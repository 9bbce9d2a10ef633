//! A residual sum with the norm that follows it. The 910A lacks these.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{Args, DType, OpDef, TensorType, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // Gives what `prim.rms_norm` gives for `self + other` along the last axis, then that sum.
        OpDef::primitive(
            "prim.add_rms_norm(Tensor self, Tensor other, Tensor weight, float eps)",
            |g, call| {
                let x = g.ty(ranked(g, call, "self", 2..=8).and(floating(g, call, "self"))?);
                let last = x.rank() - 1;
                typed(g, call, "other", x).and(typed(g, call, "weight", &x.with_shape([x.shape[last]])))?;
                check!(x.numel() > 0, "self", "must have elements, but is {x}");
                let statistic = TensorType::new(DType::F32, shape::reduced(&x.shape, &[last as i64], true));
                Ok(vec![x.clone(), statistic, x.clone()])
            },
            |b, call, types| b.ascend_many("aclnnAddRmsNorm", Args::of(call), types),
        )
        .without_gradient(NoGradient::Fused),
        // Likewise for `prim.layer_norm`.
        OpDef::primitive(
            "prim.add_layer_norm(Tensor self, Tensor other, Tensor weight, Tensor bias, float eps)",
            |g, call| {
                let x = g.ty(ranked(g, call, "self", 2..=8).and(floating(g, call, "self"))?);
                let (other, last) = (g.ty(floating(g, call, "other")?), x.rank() - 1);
                check!(x.numel() > 0, "self", "must have elements, but is {x}");
                check!(
                    other.shape == x.shape && x.dtype.holds(other.dtype),
                    "other",
                    "is {other}, which does not fit {x}"
                );
                for name in ["weight", "bias"] {
                    typed(g, call, name, &TensorType::new(DType::F32, [x.shape[last]]))?;
                }
                let statistic = TensorType::new(DType::F32, shape::reduced(&x.shape, &[last as i64], true));
                Ok(vec![x.clone(), statistic.clone(), statistic, x.clone()])
            },
            |b, call, types| {
                let [x, other, weight, bias] = ["self", "other", "weight", "bias"].map(|name| call.tensor(name));
                if b.uses_aclnn() {
                    let args =
                        args![x, other, weight, bias; epsilon = call.float("eps"), additionalOutput = b.is_read(3)];
                    return b.ascend_many("aclnnAddLayerNorm", args, types);
                }
                let args = args![x, other, weight, bias; epsilon = call.float("eps"), additional_output = b.is_read(3)];
                b.ascend_many("AddLayerNorm", args, types)
            },
        )
        .without_gradient(NoGradient::Fused),
    ]
}
