//! The first generation's overflow register. These give the results while it is clear; the device keeps the register.

use super::{Call, Kernel, Outputs};
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("NPUAllocFloatStatus", |_| Ok(vec![clear()])),
    Kernel::new("NPUClearFloatStatus", |_| Ok(vec![clear()])),
    Kernel::new("NPUGetFloatStatus", get).updating(&[0]),
];

fn clear() -> Tensor {
    Tensor::full(DType::Float32, &[8], 0.0)
}

/// The status goes into the input, not the output.
fn get(call: &Call) -> Outputs {
    Ok(vec![clear(), call.input(0)?.clone()])
}
