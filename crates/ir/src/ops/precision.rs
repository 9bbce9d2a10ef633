//! Keeps numbers from losing digits on their way into a kernel, or inside one.

use crate::{Arg, Builder, Call, DType, Result, Scalar, Value};

/// The magnitudes that float16 holds with all its digits.
const NORMAL_FLOAT16: std::ops::RangeInclusive<f64> = 6.103515625e-5..=65504.0;

pub(super) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

pub(super) fn is_exact_in(number: f64, dtype: DType) -> bool {
    Scalar::Float(number).rounded_to(dtype).as_f64() == number
}

/// Whether a factor can be an attribute of `Muls` and its kin. The attribute is float32, and so is the arithmetic of
/// the bfloat16 kernels, but the float16 ones round it to float16. Within its normal range that costs one rounding.
pub(super) fn fits_attribute(number: f64, dtype: DType) -> bool {
    let survives = dtype != DType::F16 || NORMAL_FLOAT16.contains(&number.abs()) || is_exact_in(number, dtype);
    dtype.is_float() && (number as f32).is_finite() && survives
}

/// Whether the chip has no int32 instructions for comparisons, powers and narrowing, and so takes them through floats.
pub(super) fn lacks_integer_instructions(b: &Builder) -> bool {
    !b.target().chip.capabilities().has_integer_instructions
}

/// An elementwise call on operands widened to `wide`, with a result of the dtype `result`.
pub(super) fn computed_in(b: &mut Builder, call: &Call, wide: DType, result: DType) -> Result<Value> {
    let (mut widened, own) = (call.clone(), b.dtype(call.operand()));
    for operand in widened.operands_mut() {
        *operand = b.cast(*operand, wide)?;
    }
    // An integer wraps to the dtype of the tensor that it meets.
    widened.replace_known(|param, arg| match *arg {
        Arg::Scalar(number) if param.is_tensor() && !own.is_float() => Some(number.rounded_to(own).into()),
        _ => None,
    });
    let y = b.apply(widened)?[0];
    b.cast(y, result)
}
