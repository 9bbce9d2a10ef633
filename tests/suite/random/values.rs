//! The inputs of a random graph, and what its results are held to.

use std::hash::{DefaultHasher, Hash, Hasher};

use jumar::ir::{Literal, Scalar};
use jumar::testing::Tolerance;
use jumar::{DType, Error, Result, Tensors};

/// What is strewn among inputs whose magnitudes are otherwise near 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Values {
    Tame,
    /// Of either sign, up to whole tensors of them.
    Zeros,
    Infinities,
    NaNs,
    /// The largest and the smallest magnitudes of the dtype, and those whose squares just fit.
    Extremes,
}

impl Values {
    pub const WILD: [Self; 4] = [Self::Zeros, Self::Infinities, Self::NaNs, Self::Extremes];

    /// Changes about half of the floating-point inputs. Each draws by its name, so it fares alike in a reduced graph.
    pub fn strewn_over(self, mut inputs: Tensors, seed: u64) -> Result<Tensors> {
        for (name, tensor) in inputs.iter_mut().filter(|(_, tensor)| tensor.ty().dtype.is_float()) {
            let mut hasher = DefaultHasher::new();
            (seed, name).hash(&mut hasher);
            let mut random = fastrand::Rng::with_seed(hasher.finish());
            if random.bool() {
                *tensor = self.strewn_in(tensor, &mut random)?;
            }
        }
        Ok(inputs)
    }

    fn strewn_in(self, tensor: &Literal, random: &mut fastrand::Rng) -> Result<Literal> {
        let ty = tensor.ty();
        // A few leave most results finite, which shows how far they spread.
        let few = 2.0 / ty.numel() as f64;
        let (largest, smallest): (f64, f64) = if ty.dtype == DType::F16 { (6e4, 1e-7) } else { (3e38, 1e-39) };
        let (magnitudes, shares) = match self {
            Self::Tame => return Ok(tensor.clone()),
            Self::Zeros => (vec![0.0], [0.3, 0.9, 1.0]),
            Self::Infinities => (vec![f64::INFINITY], [few, few, 0.1]),
            Self::NaNs => (vec![f64::NAN], [few, few, few]),
            Self::Extremes => (vec![largest, largest.sqrt(), smallest, smallest.sqrt()], [few, 0.1, 1.0]),
        };
        let (magnitude, share) = (magnitudes[random.usize(..magnitudes.len())], shares[random.usize(..shares.len())]);
        let strew = |tame: Scalar| {
            if random.f64() < share { Scalar::Float(magnitude * tame.as_f64()) } else { tame }
        };
        Ok(Literal::new(ty.dtype, &ty.shape, tensor.elements().map(strew).collect::<Vec<_>>())?)
    }

    /// Refuses an Inf or a NaN that is not where the unoptimised graph has it.
    ///
    /// A fusion may keep an intermediate result wider, so it may escape an overflow. It may never cause one.
    pub fn require_same_specials(self, actual: &Tensors, expected: &Tensors) -> Result<()> {
        let is_alike = |actual: f64, expected: f64| match expected.is_finite() {
            true => actual.is_finite(),
            false => self == Self::Extremes || actual == expected || actual.is_nan() && expected.is_nan(),
        };
        for (name, expected) in expected {
            let pairs = actual[name].elements().zip(expected.elements()).map(|(a, b)| (a.as_f64(), b.as_f64()));
            if let Some((position, (actual, expected))) = pairs.enumerate().find(|(_, (a, b))| !is_alike(*a, *b)) {
                let place = format!("element {position} of `{name}`");
                return Err(Error::Misuse(format!("Special values differ: {place} is {actual}, not {expected}")));
            }
        }
        Ok(())
    }

    /// Refuses what differs by more than rounding. Among extremes any digit may cancel, so no number is compared.
    pub fn require_same(self, actual: &Tensors, expected: &Tensors, tolerance: Tolerance) -> Result<()> {
        self.require_same_specials(actual, expected)?;
        if self == Self::Extremes { Ok(()) } else { tolerance.require(actual, expected) }
    }
}
