//! Op types that only move elements.

use super::{Call, Kernel, Outputs};

pub(super) const KERNELS: &[Kernel] =
    &[Kernel::new("Identity", copy), Kernel::new("TransData", copy), Kernel::lanewise("Cast", copy)];

fn copy(call: &Call) -> Outputs {
    Ok(vec![call.input(0)?.clone()])
}
