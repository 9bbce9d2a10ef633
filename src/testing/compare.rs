//! How far one tensor is from another.

use std::fmt;

use jumar_ir::{DType, Graph, Literal, Scalar};

use crate::{Error, Result, Tensors};

/// How far a floating-point element may be from its reference: `absolute`, plus `relative` times the largest finite
/// magnitude in the reference tensor. Integers, truth values, NaNs and infinities must be equal.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Tolerance {
    /// The part that grows with the reference.
    pub relative: f64,
    /// The part that does not.
    pub absolute: f64,
}

impl Tolerance {
    /// What rounding a few times over explains in the least precise of `dtypes`: 1e-4 in float32, 1e-2 in float16
    /// and 5e-2 in bfloat16.
    pub fn of_dtypes(dtypes: impl IntoIterator<Item = DType>) -> Self {
        let of_dtype = |dtype| match dtype {
            DType::BF16 => 5e-2,
            DType::F16 => 1e-2,
            _ => 0.0,
        };
        Self { relative: dtypes.into_iter().map(of_dtype).fold(1e-4, f64::max), absolute: 0.0 }
    }

    /// That of the least precise dtype in `graph`.
    pub fn of_graph(graph: &Graph) -> Self {
        Self::of_dtypes(graph.nodes().flat_map(|(_, node)| &node.types).map(|ty| ty.dtype))
    }

    /// Also allows what rounding does to terms of size `scale` that cancel.
    pub fn with_terms_of(self, scale: f64) -> Self {
        Self { absolute: self.relative * scale, ..self }
    }

    /// Refuses, by name, the first of the `expected` tensors that is not among the `actual` ones within this tolerance.
    pub fn require(self, actual: &Tensors, expected: &Tensors) -> Result<()> {
        for (name, expected) in expected {
            let difference = Difference::named(name, actual, expected)?;
            if !difference.is_within(self) {
                return Err(Error::tensor(name, format_args!("differs: {difference}")));
            }
        }
        Ok(())
    }
}

/// The element at which two tensors differ most.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Difference {
    /// Its position in row-major order.
    position: usize,
    /// Its value.
    actual: f64,
    /// Its value in the reference.
    expected: f64,
    /// The distance between the two, which is infinite if only one is finite.
    absolute: f64,
    /// The largest finite magnitude in the reference.
    scale: f64,
    must_be_exact: bool,
}

impl Difference {
    /// Compares the elements of two tensors of one size.
    pub fn between(actual: &Literal, expected: &Literal) -> Self {
        let must_be_exact = !actual.ty().dtype.is_float();
        let mut worst = Self { position: 0, actual: 0.0, expected: 0.0, absolute: 0.0, scale: 0.0, must_be_exact };
        for (position, (actual, expected)) in actual.elements().zip(expected.elements()).enumerate() {
            let (absolute, actual, expected) = (distance(actual, expected), actual.as_f64(), expected.as_f64());
            if absolute > worst.absolute {
                worst = Self { position, actual, expected, absolute, ..worst };
            }
            if expected.is_finite() {
                worst.scale = worst.scale.max(expected.abs());
            }
        }
        worst
    }

    /// Compares the tensor called `name` with its reference, and refuses one that is missing or of another shape.
    pub fn named(name: &str, actual: &Tensors, expected: &Literal) -> Result<Self> {
        let actual = actual.get(name).ok_or_else(|| Error::tensor(name, "is not an output of the graph"))?;
        if actual.ty().shape != expected.ty().shape {
            return Err(Error::tensor(name, format_args!("is {}, but {} is expected", actual.ty(), expected.ty())));
        }
        Ok(Self::between(actual, expected))
    }

    /// The distance.
    pub fn absolute(&self) -> f64 {
        self.absolute
    }

    /// The distance as a part of the reference's largest magnitude.
    pub fn relative(&self) -> f64 {
        if self.absolute == 0.0 { 0.0 } else { self.absolute / self.scale }
    }

    /// Whether the tensors agree.
    pub fn is_within(&self, tolerance: Tolerance) -> bool {
        self.absolute == 0.0
            || !self.must_be_exact && self.absolute <= tolerance.absolute + tolerance.relative * self.scale
    }
}

fn distance(actual: Scalar, expected: Scalar) -> f64 {
    if let (Scalar::Int(actual), Scalar::Int(expected)) = (actual, expected) {
        return actual.abs_diff(expected) as f64;
    }
    match (actual.as_f64(), expected.as_f64()) {
        (actual, expected) if actual.is_finite() && expected.is_finite() => (actual - expected).abs(),
        (actual, expected) if actual == expected || actual.is_nan() && expected.is_nan() => 0.0,
        _ => f64::INFINITY,
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { position, actual, expected, .. } = *self;
        let (actual, expected) = (actual as f32, expected as f32);
        write!(f, "element {position} is {actual:?}, not {expected:?} (relative error {:.1e})", self.relative())
    }
}
