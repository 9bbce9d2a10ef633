//! What is known of a tensor's padding lanes, and what an op may ask of them.

use jumar_ir::{DType, Format, Padding, TensorType};

use crate::toolbox::numbers::LARGEST_FLOAT16;

/// The magnitude up to which padding counts as small. Activations of zero, and short sums of those, stay below it.
pub(super) const SMALL: f64 = 8.0;

/// What padding lanes hold, more finely than a type's [`Padding`] says.
///
/// Any lane may also be NaN where the real lanes of its block are, since whatever sums over the block is NaN already.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) enum Lanes {
    #[default]
    Zero,
    /// Zeros times a factor that the real lanes met too. So a lane is NaN only where none of those is finite.
    ZeroIfFinite,
    /// What softmax and its gradient leave: fractions that add up to one at most, so a product with them cannot overflow.
    Fractions,
    /// Finite, and of this magnitude at most.
    Within(f64),
    Junk,
}

impl Lanes {
    /// Values of up to `magnitude`, as `dtype` holds them.
    pub fn up_to(magnitude: f64, dtype: DType) -> Self {
        match magnitude {
            0.0 => Self::Zero,
            _ if magnitude <= largest(dtype) => Self::Within(magnitude),
            _ => Self::Junk,
        }
    }

    pub fn any_finite(dtype: DType) -> Self {
        Self::Within(largest(dtype))
    }

    pub fn magnitude(self) -> f64 {
        match self {
            Self::Zero => 0.0,
            Self::Fractions => 1.0,
            Self::Within(magnitude) => magnitude,
            Self::ZeroIfFinite | Self::Junk => f64::INFINITY,
        }
    }

    pub fn is_zero_if_finite(self) -> bool {
        matches!(self, Self::Zero | Self::ZeroIfFinite)
    }

    /// What holds for lanes of which some are like `self` and some like `other`.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Zero, either) | (either, Self::Zero) => either,
            _ if self == other => self,
            _ => Self::up_to(self.magnitude().max(other.magnitude()), DType::F32),
        }
    }

    /// What a type in `format` says of them.
    pub fn padding(self, format: Format) -> Padding {
        match self {
            _ if Tolerance::of_output(format).admits(self) => Padding::Zero,
            Self::Fractions | Self::Within(_) => Padding::Finite,
            _ => Padding::Junk,
        }
    }

    /// These, unless the graph states worse in `ty`.
    pub fn or_as_stated(self, ty: &TensorType) -> Self {
        match ty.padding {
            stated if stated <= self.padding(ty.format) => self,
            Padding::Finite => Self::any_finite(ty.dtype),
            _ => Self::Junk,
        }
    }
}

fn largest(dtype: DType) -> f64 {
    if dtype == DType::F16 { LARGEST_FLOAT16 } else { 3.38e38 }
}

/// The worst padding that an op takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tolerance {
    Zero,
    ZeroIfFinite,
    Fractions,
    Small,
    SmallIfFinite,
    Anything,
}

impl Tolerance {
    /// What the caller may get. A filter's gradient that is not finite trains nothing, so its padding need not be cleared.
    pub fn of_output(format: Format) -> Self {
        if format.holds_filters() { Self::ZeroIfFinite } else { Self::Zero }
    }

    pub fn admits(self, lanes: Lanes) -> bool {
        match self {
            Self::Zero => lanes == Lanes::Zero,
            Self::ZeroIfFinite => lanes.is_zero_if_finite(),
            Self::Fractions => matches!(lanes, Lanes::Zero | Lanes::Fractions),
            Self::Small => lanes.magnitude() <= SMALL,
            Self::SmallIfFinite => lanes.magnitude() <= SMALL || lanes.is_zero_if_finite(),
            Self::Anything => true,
        }
    }
}
