//! What a dtype makes of a number.

use jumar_ir::{DType, Scalar};

pub(crate) const LARGEST_FLOAT16: f64 = 65504.0;

pub(crate) fn rounded(number: f64, dtype: DType) -> f64 {
    Scalar::Float(number).rounded_to(dtype).as_f64()
}

pub(crate) fn is_exact_in(number: f64, dtype: DType) -> bool {
    rounded(number, dtype) == number
}
