//! The chips that Jumar compiles for.

mod capabilities;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

pub use capabilities::{Capabilities, Generation};

use crate::error::Error;
use crate::types::DType;

const BRAND: &str = "Ascend";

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
    priced_as: Option<&'static str>,
    cores: u32,
    megahertz: u32,
}

impl Chip {
    /// Every chip whose rates are known. Core counts and clocks are those of CANN's `platform_config`.
    pub const ALL: &[Self] = &[
        Self::new("Ascend910A", Generation::Ascend910, 32, 1000),
        Self::new("Ascend910B1", Generation::Ascend910B, 24, 1850),
        Self::new("Ascend910B2", Generation::Ascend910B, 24, 1800),
        Self::new("Ascend910B3", Generation::Ascend910B, 20, 1800),
        Self::new("Ascend910B4", Generation::Ascend910B, 20, 1500),
        Self::new("Ascend910B2C", Generation::Ascend910B, 24, 1800),
        Self::new("Ascend910B4-1", Generation::Ascend910B, 20, 1500),
        Self::new("Ascend910_9362", Generation::Ascend910B, 20, 1500),
        Self::new("Ascend910_9372", Generation::Ascend910B, 20, 1800),
        Self::new("Ascend910_9381", Generation::Ascend910B, 24, 1800),
        Self::new("Ascend910_9382", Generation::Ascend910B, 24, 1800),
        Self::new("Ascend910_9391", Generation::Ascend910B, 24, 1850),
        Self::new("Ascend910_9392", Generation::Ascend910B, 24, 1850),
        Self::new("Ascend910B", Generation::Ascend910, 30, 900),
        Self::new("Ascend910ProA", Generation::Ascend910, 32, 1100),
        Self::new("Ascend910ProB", Generation::Ascend910, 30, 1150),
        Self::new("Ascend910PremiumA", Generation::Ascend910, 32, 1220),
        Self::new("Ascend950PR_9579", Generation::Ascend950, 28, 1650).with_bandwidth(1432e9),
        Self::new("Ascend950PR_9589", Generation::Ascend950, 32, 1650).with_bandwidth(1637e9),
        Self::new("Ascend950PR_9599", Generation::Ascend950, 36, 1800).with_bandwidth(2009e9),
        Self::new("Ascend950DT_9571", Generation::Ascend950, 28, 1650).with_bandwidth(3696e9),
        Self::new("Ascend950DT_9581", Generation::Ascend950, 32, 1650).with_bandwidth(4224e9),
        Self::new("Ascend950DT_9591", Generation::Ascend950, 36, 1800).with_bandwidth(5184e9),
    ];

    /// Each cycle a core multiplies two 16×16 matrices and moves 32 bytes.
    const fn new(name: &'static str, generation: Generation, cores: u32, megahertz: u32) -> Self {
        let core_cycles = (cores * megahertz) as f64 * 1e6;
        Self {
            name,
            generation,
            cube_flops: core_cycles * 8192.0,
            memory_bandwidth: core_cycles * 32.0,
            priced_as: None,
            cores,
            megahertz,
        }
    }

    /// For a chip whose cores move more or fewer bytes a cycle.
    const fn with_bandwidth(self, memory_bandwidth: f64) -> Self {
        Self { memory_bandwidth, ..self }
    }

    /// The chip whose rates it is given, if it is not among [`ALL`](Self::ALL).
    pub fn priced_as(&self) -> Option<&'static str> {
        self.priced_as
    }

    /// How many cores can run a generated kernel at once, if any.
    #[doc(hidden)]
    pub fn vector_cores(&self) -> u32 {
        self.cores * self.capabilities().vector_cores_per_cube
    }

    /// The cycles of a core in a second.
    #[doc(hidden)]
    pub fn clock(&self) -> f64 {
        f64::from(self.megahertz) * 1e6
    }

    /// Whether it computes in `dtype` at all.
    pub fn has_dtype(&self, dtype: DType) -> bool {
        !dtype.is_float() || self.capabilities().floats.contains(&dtype)
    }

    /// What it can do.
    #[doc(hidden)]
    pub fn capabilities(&self) -> &'static Capabilities {
        self.generation.capabilities()
    }

    /// Whether it runs the kernels that were built for `generation`.
    pub(crate) fn runs_kernels_of(&self, generation: Generation) -> bool {
        self.generation == generation
    }
}

impl Generation {
    /// Its chips whose rates are known.
    #[doc(hidden)]
    pub fn chips(self) -> impl Iterator<Item = &'static Chip> {
        Chip::ALL.iter().filter(move |chip| chip.generation == self)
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

    /// Accepts any letter case, with or without `Ascend`. A name of the 910B series, the A3 or the 950 with a suffix that
    /// is not listed gives a chip of that name, [priced as](Self::priced_as) a listed one.
    fn from_str(name: &str) -> Result<Self, Error> {
        let capitals = name.trim().to_ascii_uppercase();
        let model = capitals.strip_prefix("ASCEND").unwrap_or(&capitals);
        let listed = |model: &str| Self::ALL.iter().find(|chip| chip.name[BRAND.len()..].eq_ignore_ascii_case(model));
        let unlisted = || {
            let relative = listed(typical_of_family(model)?)?;
            Some(Self { name: intern(format!("{BRAND}{model}")), priced_as: Some(relative.name), ..*relative })
        };
        listed(model).copied().or_else(unlisted).ok_or_else(|| Error::UnknownChip(name.to_owned()))
    }
}

/// The listed model whose rates stand for those of the family that `model` belongs to.
fn typical_of_family(model: &str) -> Option<&'static str> {
    let is_suffix = |suffix: &str| {
        suffix.starts_with(|c: char| c.is_ascii_digit())
            && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let families = [("910B", "910B2"), ("910_93", "910_9382"), ("950PR_", "950PR_9599"), ("950DT_", "950DT_9591")];
    families
        .into_iter()
        .find(|(family, _)| model.strip_prefix(family).is_some_and(is_suffix))
        .map(|(_, typical)| typical)
}

/// Keeps each distinct name for the life of the process, since a [`Chip`] is `Copy`.
fn intern(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(kept);
    kept
}

impl fmt::Display for Chip {
    /// Its name. The alternate form, `{:#}`, adds what the name hides: borrowed rates, or a first-generation 910B.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        match self.priced_as {
            Some(relative) if f.alternate() => write!(f, " (modelled with the costs of the {relative})"),
            None if f.alternate() && self.name == "Ascend910B" => f.write_str(" (first generation)"),
            _ => Ok(()),
        }
    }
}
