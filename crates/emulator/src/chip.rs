//! The chips that can be emulated.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use crate::catalog::Family;
use crate::runtime::lock;
use crate::trace::{CoreWork, CubeMode, Work};

/// The name is not that of a chip that can be emulated.
#[derive(Debug, thiserror::Error)]
#[error("cannot emulate {0:?}: the chips are {names}", names = CHIPS.map(|chip| chip.name()).join(", "))]
pub struct UnknownChip(String);

/// One chip. The rates are computed from the clocks and widths in CANN's `platform_config`, not measured.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chip {
    pub c_name: &'static CStr,
    /// The member of its family whose rates it borrows, if its own are not known.
    pub priced_as: Option<&'static str>,
    pub family: Family,
    pub memory_bytes: usize,
    cube_tflops: f64,
    memory_gb_per_s: f64,
}

const fn chip(c_name: &'static CStr, family: Family, gib: usize, cube_tflops: f64, memory_gb_per_s: f64) -> Chip {
    Chip { c_name, priced_as: None, family, memory_bytes: gib << 30, cube_tflops, memory_gb_per_s }
}

const CHIPS: [Chip; 23] = [
    chip(c"Ascend910A", Family::Ascend910, 32, 262.1, 1024.0),
    // Without a digit, this is a chip of the first generation.
    chip(c"Ascend910B", Family::Ascend910, 32, 221.2, 864.0),
    chip(c"Ascend910ProA", Family::Ascend910, 32, 288.4, 1126.0),
    chip(c"Ascend910ProB", Family::Ascend910, 32, 282.6, 1104.0),
    chip(c"Ascend910PremiumA", Family::Ascend910, 32, 319.8, 1249.0),
    chip(c"Ascend910B1", Family::Ascend910B, 64, 363.7, 1421.0),
    chip(c"Ascend910B2", Family::Ascend910B, 64, 353.9, 1382.0),
    chip(c"Ascend910B2C", Family::Ascend910B, 64, 353.9, 1382.0),
    chip(c"Ascend910B3", Family::Ascend910B, 64, 294.9, 1152.0),
    chip(c"Ascend910B4", Family::Ascend910B, 32, 245.8, 960.0),
    chip(c"Ascend910B4-1", Family::Ascend910B, 32, 245.8, 960.0),
    chip(c"Ascend910_9362", Family::Ascend910B, 32, 245.8, 960.0),
    chip(c"Ascend910_9372", Family::Ascend910B, 64, 294.9, 1152.0),
    chip(c"Ascend910_9381", Family::Ascend910B, 64, 353.9, 1382.0),
    chip(c"Ascend910_9382", Family::Ascend910B, 64, 353.9, 1382.0),
    chip(c"Ascend910_9391", Family::Ascend910B, 64, 363.7, 1421.0),
    chip(c"Ascend910_9392", Family::Ascend910B, 64, 363.7, 1421.0),
    chip(c"Ascend950PR_9579", Family::Ascend950, 128, 378.5, 1432.0),
    chip(c"Ascend950PR_9589", Family::Ascend950, 128, 432.5, 1637.0),
    chip(c"Ascend950PR_9599", Family::Ascend950, 128, 530.8, 2009.0),
    chip(c"Ascend950DT_9571", Family::Ascend950, 144, 378.5, 3696.0),
    chip(c"Ascend950DT_9581", Family::Ascend950, 144, 432.5, 4224.0),
    chip(c"Ascend950DT_9591", Family::Ascend950, 144, 530.8, 5184.0),
];

/// AI cores and MiB of L2 cache, where they are not the usual ones of the family.
const SMALLER: [(&str, u32, u32); 11] = [
    ("Ascend910B", 30, 32),
    ("Ascend910ProB", 30, 32),
    ("Ascend910B3", 20, 192),
    ("Ascend910B4", 20, 96),
    ("Ascend910B4-1", 20, 168),
    ("Ascend910_9362", 20, 168),
    ("Ascend910_9372", 20, 192),
    ("Ascend950PR_9579", 28, 128),
    ("Ascend950PR_9589", 32, 128),
    ("Ascend950DT_9571", 28, 128),
    ("Ascend950DT_9581", 32, 128),
];

pub(crate) struct Cores {
    pub cube: u32,
    /// Zero where each core has its own vector unit.
    pub vector: u32,
    pub l2_bytes: u32,
}

/// How the names of a series begin, before a digit, and the member that stands in for those that are not listed.
const SERIES: [(&str, &str); 4] = [
    ("Ascend910B", "Ascend910B2"),
    ("Ascend910_93", "Ascend910_9382"),
    ("Ascend950PR_", "Ascend950PR_9599"),
    ("Ascend950DT_", "Ascend950DT_9591"),
];

/// The assumed cost of starting any kernel.
const LAUNCH_SECONDS: f64 = 2e-6;

impl Chip {
    pub fn named(name: &str) -> Result<Self, UnknownChip> {
        Self::listed(name.trim()).or_else(|| Self::unlisted(name.trim())).ok_or_else(|| UnknownChip(name.to_owned()))
    }

    fn listed(name: &str) -> Option<Self> {
        CHIPS.into_iter().find(|chip| chip.name().eq_ignore_ascii_case(name))
    }

    fn unlisted(name: &str) -> Option<Self> {
        SERIES.into_iter().find_map(|(series, member)| {
            let (start, suffix) = name.split_at_checked(series.len())?;
            let is_model = suffix.starts_with(|first: char| first.is_ascii_digit())
                && suffix.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
            if !(start.eq_ignore_ascii_case(series) && is_model) {
                return None;
            }
            let c_name = intern(CString::new(series.to_owned() + &suffix.to_ascii_uppercase()).ok()?);
            Some(Self { c_name, priced_as: Some(member), ..Self::listed(member)? })
        })
    }

    pub fn name(&self) -> &'static str {
        self.c_name.to_str().unwrap_or_default()
    }

    pub fn cores(&self) -> Cores {
        let (usual, vectors_per_cube) = match self.family {
            Family::Ascend910 => ((32, 32), 0),
            Family::Ascend910B => ((24, 192), 2),
            Family::Ascend950 => ((36, 128), 2),
        };
        let listed = SMALLER.iter().find(|row| row.0 == self.name());
        let (cube, l2_mib) = listed.map_or(usual, |row| (row.1, row.2));
        Cores { cube, vector: cube * vectors_per_cube, l2_bytes: l2_mib << 20 }
    }

    /// Each vector core has an equal share of the memory's bandwidth, and the cube's clock.
    pub fn core_seconds(&self, work: &CoreWork) -> f64 {
        const FLOPS_PER_CYCLE: f64 = 2.0 * 16.0 * 16.0 * 16.0;
        let cores = self.cores();
        let hertz = self.cube_tflops * 1e12 / (f64::from(cores.cube) * FLOPS_PER_CYCLE);
        (work.bytes as f64 * f64::from(cores.vector) / (self.memory_gb_per_s * 1e9)).max(work.cycles as f64 / hertz)
    }

    /// The roofline time of one kernel.
    pub fn seconds(&self, work: &Work) -> f64 {
        if let Some(core) = &work.busiest {
            return LAUNCH_SECONDS + self.core_seconds(core);
        }
        let share_of_peak = match work.cube {
            CubeMode::Half => 1.0,
            CubeMode::Hf32 => 0.5,
            CubeMode::Float32 => 0.25,
        };
        let moving = work.bytes as f64 / (self.memory_gb_per_s * 1e9);
        LAUNCH_SECONDS + moving.max(work.flops as f64 / (share_of_peak * self.cube_tflops * 1e12))
    }
}

/// A client may keep what `aclrtGetSocName` returns for ever.
fn intern(name: CString) -> &'static CStr {
    static NAMES: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let interned = names.get(name.as_c_str()).copied().unwrap_or_else(|| Box::leak(name.into_boxed_c_str()));
    names.insert(interned);
    interned
}
