//! Values in fewer bits.

use super::compute::map;
use super::random::{pack_bits, unpack_bits};
use super::shape::{axis, resized};
use super::{Call, Kernel, Outputs, Result};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Quantize", quantize),
    Kernel::new("SignBitsPack", pack_signs),
    Kernel::new("SignBitsUnpack", |c| {
        let bits = unpack_bits(c.input(0)?, &[8 * c.input(0)?.len()])?;
        Ok(vec![map([&bits], |[bit]| 2.0 * bit - 1.0)?])
    }),
];

fn quantize(call: &Call) -> Outputs {
    let (x, (low, high)) = (call.input(0)?, call.declared(0)?.dtype.finite_range());
    let along_axis = |values: &Tensor| -> Result<Tensor> {
        Ok(match *values.shape() {
            [len] if len > 1 => values.reshaped(&resized(&vec![1; x.rank()], axis(call.int("axis")?, x.rank())?, len)),
            _ => values.clone(),
        })
    };
    let inputs = [x, &along_axis(call.input(1)?)?, &along_axis(&call.input_or(2, 0.0))?];
    Ok(vec![map(inputs, |[x, scale, zero]| (x / scale + zero).round_ties_even().clamp(low as f32, high as f32))?])
}

/// A bit is set unless its element is negative.
fn pack_signs(call: &Call) -> Outputs {
    let values = call.input(0)?.floats();
    Ok(vec![pack_bits(&[values.len().div_ceil(8)], values.len(), &|at| values[at] >= 0.0)?])
}
