//! Element types, and how a value is rounded to each.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum DType {
    Float32,
    Float16,
    BFloat16,
    /// Stored in full, but computed as float32.
    Float64,
    Int8,
    UInt8,
    Int16,
    UInt16,
    Int32,
    UInt32,
    Int64,
    UInt64,
    Bool,
}

/// Each type with its `aclDataType` value, its name, its name in the catalog and its bytes, in declaration order.
const DTYPES: [(DType, i64, &str, &str, usize); 13] = [
    (DType::Float32, 0, "float32", "f32", 4),
    (DType::Float16, 1, "float16", "f16", 2),
    (DType::BFloat16, 27, "bfloat16", "bf16", 2),
    (DType::Float64, 11, "float64", "f64", 8),
    (DType::Int8, 2, "int8", "i8", 1),
    (DType::UInt8, 4, "uint8", "u8", 1),
    (DType::Int16, 6, "int16", "i16", 2),
    (DType::UInt16, 7, "uint16", "u16", 2),
    (DType::Int32, 3, "int32", "i32", 4),
    (DType::UInt32, 8, "uint32", "u32", 4),
    (DType::Int64, 9, "int64", "i64", 8),
    (DType::UInt64, 10, "uint64", "u64", 8),
    (DType::Bool, 12, "bool", "b8", 1),
];

/// What becomes of a value that is too large for float16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// It becomes infinite, as on a 910B.
    Infinity,
    /// It becomes the largest finite value, as on a 910A.
    Saturate,
}

impl DType {
    /// The type with this `aclDataType` value.
    pub fn from_code(code: i64) -> Option<Self> {
        DTYPES.iter().find(|row| row.1 == code).map(|row| row.0)
    }

    /// The type called `float16`, or `f16` for short, and so on.
    pub fn from_name(name: &str) -> Option<Self> {
        DTYPES.iter().find(|row| row.2 == name || row.3 == name).map(|row| row.0)
    }

    /// Its name, such as `float16`.
    pub fn name(self) -> &'static str {
        DTYPES[self as usize].2
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        DTYPES[self as usize].4
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float16 | Self::BFloat16 | Self::Float64)
    }

    /// The lowest and the highest finite value that a tensor of this type holds.
    pub(crate) fn finite_range(self) -> (f64, f64) {
        let values = 256_f64.powi(self.size() as i32);
        match self {
            Self::Float16 => (f16::MIN.into(), f16::MAX.into()),
            Self::BFloat16 => (bf16::MIN.into(), bf16::MAX.into()),
            Self::Float32 | Self::Float64 => (f32::MIN.into(), f32::MAX.into()),
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => (-values / 2.0, values / 2.0 - 1.0),
            Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64 => (0.0, values - 1.0),
            Self::Bool => (0.0, 1.0),
        }
    }

    /// The nearest value of this floating-point type.
    pub(crate) fn round(self, value: f32, overflow: Overflow) -> f32 {
        match self {
            Self::Float16 => f16::from_f32(overflow.limit(value)).to_f32(),
            Self::BFloat16 => bf16::from_f32(value).to_f32(),
            _ => value,
        }
    }

    /// The value that this integer type keeps of `value`.
    pub(crate) fn wrap(self, value: i64) -> i64 {
        match self {
            Self::Int8 => (value as i8).into(),
            Self::UInt8 => (value as u8).into(),
            Self::Int16 => (value as i16).into(),
            Self::UInt16 => (value as u16).into(),
            Self::Int32 => (value as i32).into(),
            Self::UInt32 => (value as u32).into(),
            Self::Bool => (value != 0).into(),
            _ => value,
        }
    }
}

impl Overflow {
    /// `value` as it goes into rounding to float16. NaN stays NaN, so that reading fresh memory still shows.
    pub(super) fn limit(self, value: f32) -> f32 {
        match self {
            Self::Infinity => value,
            Self::Saturate => value.clamp(f16::MIN.to_f32_const(), f16::MAX.to_f32_const()),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
