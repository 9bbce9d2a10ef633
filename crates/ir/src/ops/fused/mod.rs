//! Primitives for the device's fused kernels. ATen has no such ops: passes put them in place of what users wrote.

mod attention;
mod cross_entropy;
mod elementwise;
mod norm;
mod rotary;
mod swiglu;

use crate::OpDef;

pub(super) fn definitions() -> Vec<OpDef> {
    let kinds = [
        attention::definitions(),
        cross_entropy::definitions(),
        elementwise::definitions(),
        norm::definitions(),
        rotary::definitions(),
        swiglu::definitions(),
    ];
    kinds.into_iter().flatten().collect()
}
