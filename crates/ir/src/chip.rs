//! The chips that Jumar compiles for.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::types::DType;

/// Chips of one generation share their kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// The 910A: a float16 cube unit that needs blocked formats, and arithmetic that saturates.
    Ascend910,
    /// The 910B series: float32 and bfloat16 on the cube unit too, plain matrices, and Inf and NaN.
    Ascend910B,
}

/// One chip. Its rates follow from core counts and clocks, and are not measured.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Chip {
    /// The name that `aclrtGetSocName` gives.
    pub name: &'static str,
    /// Which kernels it has.
    pub generation: Generation,
    /// The peak of its cube units in float16, in operations a second.
    pub cube_flops: f64,
    /// The bandwidth of its memory, in bytes a second.
    pub memory_bandwidth: f64,
}

impl Chip {
    /// Every supported chip.
    pub const ALL: &[Self] = &[
        Self::new("Ascend910A", Generation::Ascend910, 32, 1000),
        Self::new("Ascend910B1", Generation::Ascend910B, 24, 1850),
        Self::new("Ascend910B2", Generation::Ascend910B, 24, 1800),
        Self::new("Ascend910B3", Generation::Ascend910B, 20, 1800),
        Self::new("Ascend910B4", Generation::Ascend910B, 20, 1500),
    ];

    /// Each cycle a core multiplies two 16×16 matrices and moves 32 bytes.
    const fn new(name: &'static str, generation: Generation, cores: u32, megahertz: u32) -> Self {
        let core_cycles = (cores * megahertz) as f64 * 1e6;
        Self { name, generation, cube_flops: core_cycles * 8192.0, memory_bandwidth: core_cycles * 32.0 }
    }

    /// Whether it computes in `dtype` at all.
    pub fn has_dtype(&self, dtype: DType) -> bool {
        dtype != DType::BF16 || self.generation != Generation::Ascend910
    }
}

impl Default for Chip {
    /// The Ascend910B2.
    fn default() -> Self {
        Self::ALL[2]
    }
}

impl FromStr for Chip {
    type Err = Error;

    /// Accepts any letter case, with or without `Ascend`. A bare `Ascend910B` is a first-generation chip, so no prefix matches.
    fn from_str(name: &str) -> Result<Self, Error> {
        let is_named = |chip: &&Self| {
            [chip.name, chip.name.trim_start_matches("Ascend")].iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
        };
        Self::ALL.iter().find(is_named).copied().ok_or_else(|| Error::UnknownChip(name.to_owned()))
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
