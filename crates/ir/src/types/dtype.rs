//! Element types.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    /// `uint8`.
    U8,
    /// `int32`.
    I32,
    /// `int64`.
    I64,
    /// `float16`.
    F16,
    /// `bfloat16`.
    BF16,
    /// `float32`.
    F32,
    /// `uint16`, which only the vendor's pooling masks use.
    U16,
    /// One bit, which only the vendor's masks use.
    U1,
    /// `uint64`, which only the keys of the vendor's random generators use.
    U64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] =
        &[Self::Bool, Self::U8, Self::I32, Self::I64, Self::F16, Self::BF16, Self::F32, Self::U16, Self::U1, Self::U64];

    /// The short name, the full name, the bits of one element and the `aclDataType`.
    fn facts(self) -> (&'static str, &'static str, u64, i32) {
        match self {
            Self::Bool => ("bool", "bool", 8, 12),
            Self::U8 => ("u8", "uint8", 8, 4),
            Self::I32 => ("i32", "int32", 32, 3),
            Self::I64 => ("i64", "int64", 64, 9),
            Self::F16 => ("f16", "float16", 16, 1),
            Self::BF16 => ("bf16", "bfloat16", 16, 27),
            Self::F32 => ("f32", "float32", 32, 0),
            Self::U16 => ("u16", "uint16", 16, 7),
            Self::U1 => ("u1", "uint1", 1, 30),
            Self::U64 => ("u64", "uint64", 64, 10),
        }
    }

    /// The dtype called `f16` or `float16`, and so on.
    pub fn from_name(name: &str) -> Option<Self> {
        let is_named =
            |dtype: &Self| [dtype.short_name(), dtype.name()].iter().any(|own| own.eq_ignore_ascii_case(name));
        Self::ALL.iter().copied().find(is_named)
    }

    /// Its name in `.jir` text: `f16`.
    pub fn short_name(self) -> &'static str {
        self.facts().0
    }

    /// Its name in PyTorch: `float16`.
    pub fn name(self) -> &'static str {
        self.facts().1
    }

    /// The bits of one element.
    pub fn bits(self) -> u64 {
        self.facts().2
    }

    /// The vendor's number for it, in descriptors and in attributes such as `dst_type`.
    pub fn acl_code(self) -> i32 {
        self.facts().3
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32)
    }

    /// PyTorch's `promote_types`. That refuses to mix `uint16`, `uint1` or `uint64` with another integer type; here they
    /// prevail over the other integers.
    pub fn promote(self, other: Self) -> Self {
        match (self, other) {
            (Self::F16, Self::BF16) | (Self::BF16, Self::F16) => Self::F32,
            _ => std::cmp::max_by_key(self, other, |dtype| dtype.promotion_rank()),
        }
    }

    /// Of two dtypes, the one of higher rank is what they promote to.
    fn promotion_rank(self) -> u8 {
        match self {
            Self::Bool => 0,
            Self::U8 => 1,
            Self::I32 => 2,
            Self::I64 => 3,
            Self::U16 => 4,
            Self::U1 => 5,
            Self::U64 => 6,
            Self::F16 | Self::BF16 => 7,
            Self::F32 => 8,
        }
    }

    /// Whether every value of `other` is also a value of this dtype.
    pub fn holds(self, other: Self) -> bool {
        match other {
            _ if self == other => true,
            Self::Bool | Self::U8 => matches!(self, Self::U8 | Self::I32 | Self::I64) || self.is_float(),
            Self::I32 => self == Self::I64,
            Self::F16 | Self::BF16 => self == Self::F32,
            _ => false,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::DType::{self, BF16, Bool, F16, F32, I32, I64, U1, U8, U16, U64};

    #[test]
    fn promotion_is_pytorchs() {
        // `torch.promote_types` of each dtype in the first column with each in the first row.
        let table: [[DType; 7]; 7] = [
            [Bool, U8, I32, I64, F16, BF16, F32],
            [U8, U8, I32, I64, F16, BF16, F32],
            [I32, I32, I32, I64, F16, BF16, F32],
            [I64, I64, I64, I64, F16, BF16, F32],
            [F16, F16, F16, F16, F16, F32, F32],
            [BF16, BF16, BF16, BF16, F32, BF16, F32],
            [F32, F32, F32, F32, F32, F32, F32],
        ];
        for row in table {
            assert_eq!(table[0].map(|other| row[0].promote(other)), row);
        }
        for unsigned in [U16, U1, U64] {
            for other in [unsigned, F16, BF16, F32] {
                assert_eq!([unsigned.promote(other), other.promote(unsigned)], [other; 2]);
            }
        }
    }

    #[test]
    fn a_dtype_holds_only_what_it_loses_nothing_of() {
        let holders = |held| DType::ALL.iter().copied().filter(|dtype| dtype.holds(held)).collect::<Vec<_>>();
        assert_eq!(holders(Bool), [Bool, U8, I32, I64, F16, BF16, F32]);
        assert_eq!(holders(U8), [U8, I32, I64, F16, BF16, F32]);
        assert_eq!(holders(I32), [I32, I64]);
        assert_eq!(holders(BF16), [BF16, F32]);
        assert_eq!(holders(I64), [I64]);
    }
}
