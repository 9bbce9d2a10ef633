//! Primitives for the device's fused kernels. ATen has no such ops: passes put them in place of what users wrote.

mod attention;
mod elementwise;
mod norm;
mod rotary;

use crate::OpDef;

pub(super) fn definitions() -> Vec<OpDef> {
    let kinds = [attention::definitions(), elementwise::definitions(), norm::definitions(), rotary::definitions()];
    kinds.into_iter().flatten().collect()
}
