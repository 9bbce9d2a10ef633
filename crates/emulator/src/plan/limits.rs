//! Limits on shapes, beyond which a command does not compile.

use super::{Plan, Role};
use crate::fault::{Result, ensure};
use crate::layout::lanes;

pub(super) fn check(plan: &Plan) -> Result {
    match plan.op.name {
        "ReluV2" | "ReluGradV2" => check_relu_mask(plan),
        _ if plan.role == Role::Attention => check_heads(plan),
        _ => Ok(()),
    }
}

fn check_relu_mask(plan: &Plan) -> Result {
    let (x, mask) = (&plan.ports[0].operand, plan.ports.iter().find(|port| port.is_mask));
    let packs = matches!(x.shape[..], [_, _, _, width] if width.is_multiple_of(8));
    ensure!(packs, GE_FAILURE, "{:?} must have four axes, the last a multiple of 8", x.shape);
    let lanes = lanes(x.dtype);
    let inferred = [x.shape[0], x.shape[1].div_ceil(lanes), x.shape[2], x.shape[3], lanes];
    ensure!(mask.is_some_and(|mask| mask.operand.shape == inferred), GE_FAILURE, "the mask must be {inferred:?}");
    Ok(())
}

fn check_heads(plan: &Plan) -> Result {
    let heads = plan.command.int("head_num").unwrap_or(1);
    ensure!((1..=256).contains(&heads), GE_FAILURE, "there are {heads} heads, and must be 1 to 256");
    if let (Some("BSND"), &[_, _, heads, features]) =
        (plan.command.text("input_layout"), &plan.ports[0].operand.shape[..])
    {
        let width = heads * features;
        ensure!(width <= 65535, GE_FAILURE, "the heads have {width} features in all, and BSND allows 65535");
    }
    Ok(())
}
