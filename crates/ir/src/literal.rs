//! Tensors whose values are part of the graph.

use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};

use crate::arg::Scalar;
use crate::error::{Error, Result};
use crate::types::{DType, TensorType};

/// A plain tensor known at compile time: the value of a `constant`, or a host input of an `ascend.*` op.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Literal(Arc<(TensorType, Box<[u8]>)>);

impl Literal {
    /// A literal from little-endian bytes in row-major order.
    pub fn from_bytes(dtype: DType, shape: impl AsRef<[i64]>, bytes: impl Into<Box<[u8]>>) -> Result<Self> {
        let (ty, bytes) = (TensorType::new(dtype, shape), bytes.into());
        ty.check_limits()?;
        let width = width(dtype);
        if bytes.len() as u64 != ty.numel() as u64 * width as u64 {
            return Err(Error::Invalid(format!("{ty} needs {} values, not {}", ty.numel(), bytes.len() / width)));
        }
        Ok(Self(Arc::new((ty, bytes))))
    }

    /// A literal from its elements in row-major order, each rounded to `dtype`.
    pub fn new(
        dtype: DType,
        shape: impl AsRef<[i64]>,
        elements: impl IntoIterator<Item = impl Into<Scalar>>,
    ) -> Result<Self> {
        Self::from_bytes(dtype, shape, encode(dtype, elements))
    }

    /// A literal of rank 0.
    pub fn scalar(dtype: DType, value: impl Into<Scalar>) -> Self {
        Self(Arc::new((TensorType::new(dtype, []), encode(dtype, [value]))))
    }

    /// A literal of rank 1.
    pub fn vector(dtype: DType, elements: impl IntoIterator<Item = impl Into<Scalar>>) -> Self {
        let bytes = encode(dtype, elements);
        Self(Arc::new((TensorType::new(dtype, [(bytes.len() / width(dtype)) as i64]), bytes)))
    }

    pub(crate) fn cast(&self, dtype: DType) -> Self {
        Self(Arc::new((self.ty().with_dtype(dtype), encode(dtype, self.elements()))))
    }

    /// Its type.
    pub fn ty(&self) -> &TensorType {
        &self.0.0
    }

    /// Its little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0.1
    }

    /// Its elements in row-major order.
    pub fn elements(&self) -> impl Iterator<Item = Scalar> {
        let dtype = self.ty().dtype;
        self.bytes().chunks_exact(width(dtype)).map(move |element| {
            let bits = element.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
            match dtype {
                DType::Bool => Scalar::Bool(bits != 0),
                DType::I32 => Scalar::Int((bits as i32).into()),
                DType::U1 | DType::U8 | DType::U16 | DType::U64 | DType::I64 => Scalar::Int(bits as i64),
                DType::F16 => Scalar::Float(f16::from_bits(bits as u16).into()),
                DType::BF16 => Scalar::Float(bf16::from_bits(bits as u16).into()),
                DType::F32 => Scalar::Float(f32::from_bits(bits as u32).into()),
            }
        })
    }
}

fn width(dtype: DType) -> usize {
    dtype.bits().div_ceil(8) as usize
}

fn encode(dtype: DType, elements: impl IntoIterator<Item = impl Into<Scalar>>) -> Box<[u8]> {
    let bits = |element: Scalar| match dtype {
        DType::Bool | DType::U1 => u64::from(element.as_f64() != 0.0),
        DType::U8 | DType::U16 | DType::U64 | DType::I32 | DType::I64 => element.as_i64() as u64,
        // Through float32, as PyTorch rounds.
        DType::F16 => f16::from_f32(element.as_f64() as f32).to_bits().into(),
        DType::BF16 => bf16::from_f32(element.as_f64() as f32).to_bits().into(),
        DType::F32 => (element.as_f64() as f32).to_bits().into(),
    };
    elements.into_iter().flat_map(|element| bits(element.into()).to_le_bytes().into_iter().take(width(dtype))).collect()
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The shortest digits that give the same float32 give the same narrower float too.
        let show = |element| match element {
            Scalar::Float(value) if value.is_finite() => format!("{:?}", value as f32),
            other => other.to_string(),
        };
        write!(f, "{}{{{}}}", self.ty(), self.elements().map(show).collect::<Vec<_>>().join(", "))
    }
}
