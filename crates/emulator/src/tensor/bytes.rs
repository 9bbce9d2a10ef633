//! Tensors from and to the little-endian bytes of device memory.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{DType, Overflow, Tensor};

/// Elements converted at once between float16 and float32, which the processor does eight at a time.
const BATCH: usize = 512;

fn decode<const N: usize, T>(bytes: &[u8], element: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks::<N>().0.iter().map(|chunk| element(*chunk)).collect()
}

fn encode<const N: usize, T: Copy>(values: &[T], bytes: &mut [u8], element: impl Fn(T) -> [u8; N]) {
    for (chunk, value) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(values) {
        *chunk = element(*value);
    }
}

impl Tensor {
    /// Reads a row-major tensor from the start of `bytes`.
    ///
    /// # Panics
    /// If `bytes` is shorter than the tensor.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        let bytes = &bytes[..shape.iter().product::<usize>() * dtype.size()];
        let floats = |values| Self::from_floats(shape, values);
        let ints = |values| Self::from_ints(shape, values);
        let tensor = match dtype {
            DType::Float32 => floats(decode(bytes, f32::from_le_bytes)),
            DType::Float16 => floats(decode(bytes, f16::from_le_bytes).to_f32_vec()),
            DType::BFloat16 => floats(decode(bytes, |b| bf16::from_le_bytes(b).to_f32())),
            DType::Float64 => floats(decode(bytes, |b| f64::from_le_bytes(b) as f32)),
            DType::Int8 => ints(decode(bytes, |b| i8::from_le_bytes(b).into())),
            DType::UInt8 => ints(decode(bytes, |[b]| b.into())),
            DType::Int16 => ints(decode(bytes, |b| i16::from_le_bytes(b).into())),
            DType::UInt16 => ints(decode(bytes, |b| u16::from_le_bytes(b).into())),
            DType::Int32 => ints(decode(bytes, |b| i32::from_le_bytes(b).into())),
            DType::UInt32 => ints(decode(bytes, |b| u32::from_le_bytes(b).into())),
            DType::Int64 | DType::UInt64 => ints(decode(bytes, i64::from_le_bytes)),
            DType::Bool => ints(decode(bytes, |[b]| (b != 0).into())),
        };
        Self { dtype, ..tensor }
    }

    /// Writes the tensor, rounded to its dtype, to the start of `bytes`.
    ///
    /// # Panics
    /// If `bytes` is shorter than the tensor.
    pub fn write_bytes(&self, bytes: &mut [u8], overflow: Overflow) {
        let bytes = &mut bytes[..self.len() * self.dtype.size()];
        match self.dtype {
            DType::Float32 => encode(&self.floats(), bytes, f32::to_le_bytes),
            DType::Float16 => encode_halves(&self.floats(), bytes, overflow),
            DType::BFloat16 => encode(&self.floats(), bytes, |v| bf16::from_f32(v).to_le_bytes()),
            DType::Float64 => encode(&self.floats(), bytes, |v| f64::from(v).to_le_bytes()),
            DType::Int8 | DType::UInt8 => encode(&self.ints(), bytes, |v| [v as u8]),
            DType::Int16 | DType::UInt16 => encode(&self.ints(), bytes, |v| (v as u16).to_le_bytes()),
            DType::Int32 | DType::UInt32 => encode(&self.ints(), bytes, |v| (v as u32).to_le_bytes()),
            DType::Int64 | DType::UInt64 => encode(&self.ints(), bytes, i64::to_le_bytes),
            DType::Bool => encode(&self.ints(), bytes, |v| [(v != 0).into()]),
        }
    }
}

pub(crate) fn round_to_halves(values: &mut [f32], overflow: Overflow) {
    let mut halves = [f16::ZERO; BATCH];
    for values in values.chunks_mut(BATCH) {
        values.iter_mut().for_each(|value| *value = overflow.limit(*value));
        halves[..values.len()].convert_from_f32_slice(values);
        halves[..values.len()].convert_to_f32_slice(values);
    }
}

fn encode_halves(values: &[f32], bytes: &mut [u8], overflow: Overflow) {
    let (mut limited, mut halves) = ([0.0; BATCH], [f16::ZERO; BATCH]);
    for (values, bytes) in values.chunks(BATCH).zip(bytes.chunks_mut(2 * BATCH)) {
        for (limited, value) in limited.iter_mut().zip(values) {
            *limited = overflow.limit(*value);
        }
        halves[..values.len()].convert_from_f32_slice(&limited[..values.len()]);
        encode(&halves, bytes, f16::to_le_bytes);
    }
}
