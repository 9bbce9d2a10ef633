//! A number that the client passes by value.

use std::fmt;

use super::types::promote;
use crate::recipe::Value;
use crate::tensor::{DType, Overflow, Tensor};

#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    pub dtype: DType,
    pub float: f64,
    /// Truncated, if it is a float.
    pub int: i64,
}

impl Scalar {
    pub(super) fn from_bytes(dtype: DType, bytes: &[u8]) -> Self {
        let tensor = Tensor::from_bytes(dtype, &[], bytes);
        let scalar = match bytes.try_into() {
            Ok(bytes) if dtype == DType::Float64 => f64::from_le_bytes(bytes).into(),
            _ if dtype.is_float() => f64::from(tensor.floats()[0]).into(),
            _ => Self::from(tensor.ints()[0]),
        };
        Self { dtype, ..scalar }
    }

    /// As a constant input of a kernel, rounded to `dtype`.
    pub fn to(self, dtype: DType) -> Value {
        let exact = match dtype.is_float() || dtype == DType::Bool {
            true => Tensor::from_floats(&[], vec![self.float as f32]),
            false => Tensor::from_ints(&[], vec![self.int]),
        };
        Value::host(exact.cast(dtype, Overflow::Infinity))
    }

    /// As a constant for a kernel that computes in float32 whatever the width of its floats.
    pub fn unrounded(self, dtype: DType) -> Value {
        self.to(if dtype.is_float() { DType::Float32 } else { dtype })
    }

    pub fn negated(self) -> Self {
        Self { float: -self.float, int: self.int.wrapping_neg(), ..self }
    }

    /// The dtype in which it meets a tensor: the tensor's, unless it is of a higher kind itself.
    pub fn meeting(self, tensor: DType) -> DType {
        match tensor {
            _ if tensor.is_float() => tensor,
            _ if self.dtype.is_float() => DType::Float32,
            DType::Bool => promote(tensor, self.dtype),
            _ => tensor,
        }
    }
}

impl From<f64> for Scalar {
    fn from(float: f64) -> Self {
        Self { dtype: DType::Float64, float, int: float as i64 }
    }
}

impl From<i64> for Scalar {
    fn from(int: i64) -> Self {
        Self { dtype: DType::Int64, float: int as f64, int }
    }
}

/// A number as a constant input of a kernel, rounded to `dtype`.
pub fn constant(number: f64, dtype: DType) -> Value {
    Scalar::from(number).to(dtype)
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number: &dyn fmt::Debug = if self.dtype.is_float() { &self.float } else { &self.int };
        write!(f, "{}({number:?})", self.dtype)
    }
}
