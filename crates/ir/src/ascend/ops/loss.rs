//! Losses and their gradients.

use super::prelude::*;

const LIKELIHOOD: &str = "%loss, %total = aten.nll_loss_forward(%matrix, %index, none); \
    aten.nll_loss_backward(%loss, %matrix, %index, none, 1, -100, %total)";

pub(super) fn definitions() -> Vec<VendorOp> {
    vec![
        VendorOp::new("MseLoss", elementwise).sample("aten.mse_loss(%map, %map2, 0)"),
        VendorOp::new("MseLossGrad", broadcast).sample("aten.mse_loss_backward(%positive, %map, %map2, 0)"),
        VendorOp::new("SmoothL1LossV2", elementwise).sample("aten.smooth_l1_loss(%map, %map2, 0)"),
        VendorOp::new("SmoothL1LossGradV2", broadcast)
            .sample("aten.smooth_l1_loss_backward(%positive, %map, %map2, 0, 0.5)"),
        VendorOp::new("SigmoidCrossEntropyWithLogitsV2", elementwise)
            .sample("aten.binary_cross_entropy_with_logits(%map, %map2, none, none)"),
        VendorOp::new("NLLLoss", |c| gives([&likelihood(c)?, &[]])).sample(LIKELIHOOD),
        VendorOp::new("NLLLossGrad", likelihood_grad).sample(LIKELIHOOD),
    ]
}

/// The shape of a loss whose terms have the shape `terms`.
fn reduced(c: &Command, terms: &[i64]) -> Result<Shape> {
    Ok(if c.choice("reduction", &["mean", "sum", "none"])? == "none" { terms.into() } else { Shape::new() })
}

fn elementwise(c: &Command) -> Result<Shapes> {
    gives([&reduced(c, &broadcast(c)?[0])?])
}

/// The classes lie along the second axis, or along the only one.
fn likelihood(c: &Command) -> Result<Shape> {
    let x = c.shape("x")?;
    check!(matches!(x.len(), 1 | 2 | 4), "x", "must have 1, 2 or 4 axes, but has shape {x:?}");
    let axis = usize::from(x.len() > 1);
    let terms = shape::reduced(x, &[axis as i64], false);
    c.require(&["target"], &terms)?;
    c.require(&["weight"], &[x[axis]])?;
    reduced(c, &terms)
}

fn likelihood_grad(c: &Command) -> Result<Shapes> {
    c.require(&["y_grad"], &likelihood(c)?)?;
    c.require_elements(&["total_weight"], 1)?;
    gives([c.shape("x")?])
}
