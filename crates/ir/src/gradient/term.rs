//! The terms in which a gradient rule writes its arithmetic.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use super::Site;
use crate::{Arg, DType, Scalar, Shape, Value, args};

#[derive(Clone, Copy)]
enum Leaf {
    None,
    Tensor(Value),
    Number(Scalar),
}

/// A tensor, a number or nothing, with operators that add ops to the graph.
#[derive(Clone, Copy)]
pub(crate) struct Term<'s> {
    site: &'s Site<'s>,
    arg: Leaf,
}

impl From<Term<'_>> for Arg {
    fn from(term: Term<'_>) -> Self {
        match term.arg {
            Leaf::None => Self::None,
            Leaf::Tensor(value) => value.into(),
            Leaf::Number(number) => number.into(),
        }
    }
}

impl<'s> Term<'s> {
    pub(super) fn new(site: &'s Site<'s>, arg: Arg) -> Self {
        let arg = match arg {
            Arg::Value(value) => Leaf::Tensor(value),
            Arg::Scalar(number) => Leaf::Number(number),
            _ => Leaf::None,
        };
        Self { site, arg }
    }

    pub fn value(self) -> Option<Value> {
        if let Leaf::Tensor(value) = self.arg { Some(value) } else { None }
    }

    pub fn shape(self) -> Shape {
        self.value().map(|value| self.site.builder.borrow().shape(value)).unwrap_or_default()
    }

    pub fn dtype(self) -> DType {
        self.value().map_or(DType::F32, |value| self.site.builder.borrow().dtype(value))
    }

    pub fn number(self) -> Option<f64> {
        if let Leaf::Number(number) = self.arg { Some(number.as_f64()) } else { None }
    }

    /// An ATen op of this term alone: `x.apply("cos")`.
    pub fn apply(self, op: &str) -> Self {
        self.site.call(&format!("aten.{op}"), args![self])
    }

    /// An ATen op of this term and one more argument: `x.with("ge", 0)`.
    pub fn with(self, op: &str, other: impl Into<Arg>) -> Self {
        self.site.call(&format!("aten.{op}"), args![self, other.into()])
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn zeros(self) -> Self {
        self.apply("zeros_like")
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.with("_to_copy", dtype)
    }

    pub fn sum(self, axes: &[i64]) -> Self {
        self.site.call("aten.sum.dim_IntList", args![self, axes, true])
    }

    /// `chosen` where this holds, and `other` elsewhere.
    pub fn select(self, chosen: impl Into<Arg>, other: impl Into<Arg>) -> Self {
        self.site.call("aten.where.Scalar", args![self, chosen.into(), other.into()])
    }

    /// Like a product with a number, but adds no op for 1.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:literal),*) => {
        $(impl<T: Into<Arg>> $operator<T> for Term<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with($op, other)
            }
        })*
    };
}

operators!(Add add "add", Sub sub "sub", Mul mul "mul", Div div "div", BitAnd bitand "bitwise_and", BitOr bitor "bitwise_or");

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply("neg")
    }
}
