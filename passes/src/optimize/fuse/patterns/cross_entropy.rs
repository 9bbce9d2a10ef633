//! The gradient of cross entropy, without the likelihood's own gradient, which is as large as the logits.
//!
//! The forward kernel would gain nothing: the likelihood reads one number of each row.

use jumar_ir::handles::{ascend, aten, prim};
use jumar_ir::{Arg, Builder, DType, Result, Target, TensorType, Value, call};

use self::name::*;
use super::found::{Match, REMOVED, names};
use super::pattern::{input, is, op};
use super::{Fusion, promoted};

names!(DY, IGNORED, LOGS, REDUCTION, TARGET, TOTAL, WEIGHT);

const MEAN: f64 = 1.0;

pub(super) fn fusions() -> Vec<Fusion> {
    let arguments = [LOGS, DY, TARGET, WEIGHT, TOTAL, REDUCTION, IGNORED].map(input);
    let of_likelihood = op(prim::NllLossBackward, arguments).named(REMOVED);
    vec![Fusion {
        pattern: op(aten::LogSoftmaxBackwardData, [of_likelihood, input(LOGS), is(1)]),
        accepts: |_, _, _, target| target.has(ascend::AclnnCrossEntropyLossGrad),
        build,
    }]
}

fn build(b: &mut Builder, found: &Match, ty: &TensorType, _: &Target) -> Result<Value> {
    let [logs] = promoted(b, found, [LOGS], ty)?;
    let [dy, total, weight] = [DY, TOTAL, WEIGHT].map(|name| b.cast(found.accepted(name), DType::F32));
    let (mut dy, total, weight) = (dy?, total?, weight?);
    if found.number(REDUCTION) == Some(MEAN) {
        // If every target is ignored, the gradient is zero.
        let (share, is_empty) = (b.div(dy, total)?, b.make(call!(aten::Eq(total, 0.0)))?);
        dy = b.make(call!(aten::MaskedFill(share, is_empty, 0.0)))?;
    }
    let (dy, ignored) = (b.cast(dy, b.dtype(logs))?, found.get(IGNORED).cloned().unwrap_or(Arg::None));
    b.make(call!(prim::CrossEntropyBackward(logs, dy, found.accepted(TARGET), weight, ignored)))
}
