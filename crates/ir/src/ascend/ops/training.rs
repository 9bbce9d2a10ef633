//! What a training step needs beyond its model: the updates of optimisers, and the overflow flag.

use super::prelude::*;

const SGD: &str = "%rate = aten.mul(%positive_number, 0.2); \
    %new, %velocity = prim.sgd_update(%weights, %state, %gradient, %rate, %rate, %rate)";
const ADAM: &str = "%rate = aten.mul(%positive_number, 0.2); %new, %mean, %square = \
    prim.adam_update(%weights, %state, %positive_state, %gradient, %rate, %rate, %rate, %rate, %rate, %rate)";

pub(super) fn definitions() -> Vec<VendorOp> {
    const ADAM_NUMBERS: &[&str] = &["beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"];
    vec![
        VendorOp::new("ApplyAdamD", |c| update(c, &["var", "m", "v", "grad"], ADAM_NUMBERS)).sample(ADAM),
        VendorOp::new("ApplyMomentumD", |c| update(c, &["var", "accum", "grad"], &["lr", "momentum"])).sample(SGD),
        VendorOp::new("FusedMulAddN", |c| update(c, &["x1", "x2"], &["x3"])).sample(SGD),
        VendorOp::broadcasting("MulNoNan", PaddingRule::Dirties).sample("prim.mul_no_nan(%weights, %positive_number)"),
        VendorOp::new("NPUGetFloatStatus", status).property(Property::HasEffect),
        VendorOp::new("NPUClearFloatStatus", status).property(Property::HasEffect),
    ]
}

/// The `tensors` and all results have one shape, and each of the `numbers` has one element.
fn update(c: &Command, tensors: &[&str], numbers: &[&str]) -> Result<Shapes> {
    let shape = c.shape(tensors[0])?;
    c.require(&tensors[1..], shape)?;
    c.require_elements(numbers, 1)?;
    Ok(Shapes::from_elem(shape.into(), c.results.len()))
}

fn status(c: &Command) -> Result<Shapes> {
    c.require(&["addr"], &[8])?;
    gives([&[8]])
}
