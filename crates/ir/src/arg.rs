//! The arguments of an op.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::graph::Value;
use crate::literal::Literal;
use crate::shape::Shape;
use crate::types::DType;

/// A number as Python has it. Two are equal when their kinds and bits are.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f64),
}

impl Scalar {
    /// As a real number.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            whole => whole.as_i64() as f64,
        }
    }

    /// As an integer, rounded toward zero.
    pub fn as_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    /// The dtype that PyTorch gives a tensor made from it.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
        }
    }

    /// As a tensor of `dtype` holds it.
    #[doc(hidden)]
    pub fn rounded_to(self, dtype: DType) -> Self {
        Literal::scalar(dtype, self).elements().next().unwrap_or(self)
    }

    fn key(self) -> (DType, i64) {
        (self.dtype(), if let Self::Float(value) = self { value.to_bits() as i64 } else { self.as_i64() })
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// One argument of an op.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arg {
    /// An optional argument that is left out.
    None,
    /// A tensor that another node gives.
    Value(Value),
    /// A list of tensors. Only an index list has gaps.
    Values(Vec<Option<Value>>),
    /// A tensor whose elements are known.
    Literal(Literal),
    /// A number or a truth value.
    Scalar(Scalar),
    /// A list of integers.
    Ints(Shape),
    /// A list of real numbers or of truth values.
    Scalars(Vec<Scalar>),
    /// A string.
    Str(Arc<str>),
    /// A dtype.
    DType(DType),
    /// The commands of a group.
    #[doc(hidden)]
    Body(crate::Body),
}

impl Arg {
    /// The tensors that it refers to.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let (one, many) = match self {
            Self::Value(value) => (Some(*value), &[][..]),
            Self::Values(values) => (None, &values[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(many.iter().flatten().copied())
    }

    /// The tensor, if it is one.
    pub fn as_value(&self) -> Option<Value> {
        if let Self::Value(value) = self { Some(*value) } else { None }
    }

    /// The number, if it is one.
    pub fn as_scalar(&self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The integers of a list, or of a host input.
    pub(crate) fn as_ints(&self) -> Option<Shape> {
        match self {
            Self::Ints(ints) => Some(Shape::from_slice(ints)),
            Self::Literal(literal) => Some(literal.elements().map(Scalar::as_i64).collect()),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($target:ty: $($source:ty => $convert:expr),* $(,)?) => {
        $(impl From<$source> for $target {
            fn from(source: $source) -> Self {
                let convert: fn($source) -> Self = $convert;
                convert(source)
            }
        })*
    };
}

conversions! { Scalar:
    bool => Self::Bool,
    i64 => Self::Int,
    i32 => |value| Self::Int(value.into()),
    usize => |value| Self::Int(value as i64),
    f64 => Self::Float,
    f32 => |value| Self::Float(value.into()),
}

conversions! { Arg:
    Value => Self::Value,
    &[Value] => |values| Self::Values(values.iter().copied().map(Some).collect()),
    Vec<Value> => |values| values[..].into(),
    Vec<Option<Value>> => Self::Values,
    Literal => Self::Literal,
    Shape => Self::Ints,
    &Shape => |ints| ints[..].into(),
    &[i64] => |ints| Self::Ints(ints.into()),
    Vec<i64> => |ints| Self::Ints(ints.into()),
    &[f64] => |floats| Self::Scalars(floats.iter().map(|&value| value.into()).collect()),
    Vec<f64> => |floats| floats[..].into(),
    &[bool] => |flags| Self::Scalars(flags.iter().map(|&flag| flag.into()).collect()),
    &str => |text| Self::Str(text.into()),
    DType => Self::DType,
    &Arg => Self::clone,
}

impl<T: Into<Scalar>> From<T> for Arg {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}

impl<const N: usize> From<[i64; N]> for Arg {
    fn from(ints: [i64; N]) -> Self {
        ints[..].into()
    }
}

impl<T: Into<Arg>> From<Option<T>> for Arg {
    fn from(optional: Option<T>) -> Self {
        optional.map_or(Self::None, Into::into)
    }
}

/// Arguments as a caller gives them: some by position, then some by name. [`args!`](crate::args) makes them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Args {
    /// The leading arguments.
    pub positional: Vec<Arg>,
    /// The others.
    pub named: Vec<(Cow<'static, str>, Arg)>,
}

impl Args {
    /// Arguments by position and by name.
    pub fn new(positional: Vec<Arg>, named: Vec<(Cow<'static, str>, Arg)>) -> Self {
        Self { positional, named }
    }

    /// Those of `call`, by position, for an op that takes them in the same order.
    pub(crate) fn of(call: &crate::Call) -> Self {
        Self::new(call.args().collect(), Vec::new())
    }
}

/// Makes [`Args`] from anything that converts to an [`Arg`]: `args![x, [0, 2]; keepdim = true]`.
#[macro_export]
macro_rules! args {
    ($($positional:expr),* $(,)? $(; $($name:ident = $named:expr),* $(,)?)?) => {
        $crate::Args::new(
            vec![$($crate::Arg::from($positional)),*],
            vec![$($((stringify!($name).into(), $crate::Arg::from($named))),*)?],
        )
    };
}
