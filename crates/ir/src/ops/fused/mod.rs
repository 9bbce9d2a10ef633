//! Primitives for the device's fused kernels. ATen has no such ops: passes put them in place of what users wrote.

mod attention;
mod cross_entropy;
mod norm;
mod relu_mask;
mod rotary;
mod sums;
mod swiglu;

use crate::OpDef;

pub(super) fn definitions() -> Vec<OpDef> {
    let kinds = [
        attention::definitions(),
        cross_entropy::definitions(),
        norm::definitions(),
        relu_mask::definitions(),
        rotary::definitions(),
        sums::definitions(),
        swiglu::definitions(),
    ];
    kinds.into_iter().flatten().collect()
}
