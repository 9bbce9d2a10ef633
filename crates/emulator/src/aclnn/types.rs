//! The sets of dtypes and formats that a parameter accepts, and how dtypes promote.

use jumar_acl::Format;

use crate::tensor::DType::{self, *};

/// A set of dtypes and blocked formats. Join them with `|`. Plain formats are always accepted.
pub type Accepted = u32;

const fn only(dtype: DType) -> Accepted {
    1 << dtype as u32
}

pub const F16: Accepted = only(Float16);
pub const BF16: Accepted = only(BFloat16);
pub const F32: Accepted = only(Float32);
pub const F64: Accepted = only(Float64);
pub const I8: Accepted = only(Int8);
pub const U8: Accepted = only(UInt8);
pub const I16: Accepted = only(Int16);
pub const I32: Accepted = only(Int32);
pub const I64: Accepted = only(Int64);
pub const BOOL: Accepted = only(Bool);

pub const HALVES: Accepted = F16 | BF16;
/// Without float64, which few kernels have.
pub const FLOATS: Accepted = HALVES | F32;
/// With float64.
pub const REALS: Accepted = FLOATS | F64;
pub const INDICES: Accepted = I32 | I64;
pub const INTEGERS: Accepted = I8 | U8 | I16 | INDICES;
pub const NUMBERS: Accepted = REALS | INTEGERS;
/// Every dtype, the wide unsigned ones included.
pub const ANY: Accepted = NUMBERS | BOOL | only(UInt16) | only(UInt32) | only(UInt64);

/// FRACTAL_NZ.
pub const NZ: Accepted = 1 << 30;
/// All five blocked formats.
pub const BLOCKED: Accepted = NZ | 1 << 31;

pub fn has(set: Accepted, dtype: DType) -> bool {
    set & only(dtype) != 0
}

pub(super) fn has_blocked_format(set: Accepted, format: Format) -> bool {
    let needed = if format == Format::FRACTAL_NZ { NZ } else { BLOCKED };
    set & needed == needed
}

/// The dtypes of a set, for a message.
pub(super) fn names(set: Accepted) -> String {
    let all = [Float16, BFloat16, Float32, Float64, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Bool];
    all.into_iter().filter(|dtype| has(set, *dtype)).map(DType::name).collect::<Vec<_>>().join(", ")
}

/// The dtype in which two tensors meet, as in PyTorch.
pub fn promote(a: DType, b: DType) -> DType {
    let rank = |dtype: DType| (dtype.is_float(), dtype != Bool, dtype.size());
    match (a, b) {
        (Float16, BFloat16) | (BFloat16, Float16) => Float32,
        (Int8, UInt8) | (UInt8, Int8) => Int16,
        _ if rank(a) >= rank(b) => a,
        _ => b,
    }
}

/// Whether a result may be cast to an output's dtype: never from a float to an integer, nor from a number to bool.
pub fn can_cast(from: DType, to: DType) -> bool {
    (to.is_float() || !from.is_float()) && (to != Bool || from == Bool)
}

/// The dtype itself if it is a float, and otherwise float32.
pub fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { Float32 }
}

/// The dtypes that `aclnnNpuFormatCast` takes.
pub const CONVERTED: Accepted = FLOATS | I8 | U8 | I32;

/// Whether `aclnnNpuFormatCast` goes from one format to the other.
pub fn is_conversion(from: Format, to: Format, rank: usize) -> bool {
    let blocks = |plain, blocked| match plain {
        Format::NCHW => rank == 4 && [Format::NC1HWC0, Format::FRACTAL_Z].contains(&blocked),
        Format::NCDHW => rank == 5 && [Format::NDC1HWC0, Format::FRACTAL_Z_3D].contains(&blocked),
        _ => false,
    };
    match (from, to) {
        (Format::ND | Format::NCL | Format::NCHW | Format::NCDHW, Format::FRACTAL_NZ) => rank >= 2,
        (Format::FRACTAL_NZ, _) => to == Format::ND,
        _ => blocks(from, to) || blocks(to, from),
    }
}
