//! The chips that can be emulated.

use std::ffi::CStr;

use crate::catalog::Family;

/// The name is not that of a chip that can be emulated.
#[derive(Debug, thiserror::Error)]
#[error("cannot emulate {0:?}: the chips are {names}", names = CHIPS.map(|chip| chip.name()).join(", "))]
pub struct UnknownChip(String);

/// One chip. The rates are computed from its published clocks and widths, not measured.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chip {
    pub c_name: &'static CStr,
    pub family: Family,
    pub memory_bytes: usize,
    cube_tflops: f64,
    memory_gb_per_s: f64,
}

const fn chip(c_name: &'static CStr, family: Family, gib: usize, cube_tflops: f64, memory_gb_per_s: f64) -> Chip {
    Chip { c_name, family, memory_bytes: gib << 30, cube_tflops, memory_gb_per_s }
}

const CHIPS: [Chip; 5] = [
    chip(c"Ascend910A", Family::Ascend910, 32, 262.1, 1024.0),
    chip(c"Ascend910B1", Family::Ascend910B, 64, 363.7, 1421.0),
    chip(c"Ascend910B2", Family::Ascend910B, 64, 353.9, 1382.0),
    chip(c"Ascend910B3", Family::Ascend910B, 64, 294.9, 1152.0),
    chip(c"Ascend910B4", Family::Ascend910B, 32, 245.8, 960.0),
];

/// The assumed cost of starting any kernel.
const LAUNCH_SECONDS: f64 = 2e-6;

impl Chip {
    pub fn named(name: &str) -> Result<Self, UnknownChip> {
        let found = CHIPS.into_iter().find(|chip| chip.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| UnknownChip(name.to_owned()))
    }

    pub fn name(&self) -> &'static str {
        self.c_name.to_str().unwrap_or_default()
    }

    /// The roofline time of one kernel.
    pub fn seconds(&self, bytes: u64, flops: u64) -> f64 {
        LAUNCH_SECONDS + f64::max(bytes as f64 / (self.memory_gb_per_s * 1e9), flops as f64 / (self.cube_tflops * 1e12))
    }
}
