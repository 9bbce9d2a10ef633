//! The arithmetic that formulas are written in.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::expr::{Binary, Expr, Exprs, Id, Test, Unary};

/// A float32 value at one element. A number may stand on either side of it.
#[derive(Clone, Copy)]
pub(crate) struct Term<'t> {
    pub exprs: &'t RefCell<Exprs>,
    pub id: Id,
}

pub(crate) trait Operand<'t> {
    fn beside(self, other: Term<'t>) -> Id;
}

impl<'t> Operand<'t> for Term<'t> {
    fn beside(self, _: Term<'t>) -> Id {
        self.id
    }
}

impl<'t> Operand<'t> for f64 {
    fn beside(self, other: Term<'t>) -> Id {
        other.number(self).id
    }
}

/// A comparison, which picks between two values.
#[derive(Clone, Copy)]
pub(crate) struct Condition<'t>(Test, Term<'t>, [Id; 2]);

impl<'t> Condition<'t> {
    pub fn pick(self, then: impl Operand<'t>, otherwise: impl Operand<'t>) -> Term<'t> {
        let Self(test, term, [left, right]) = self;
        term.with(Expr::Select(test, [left, right, then.beside(term), otherwise.beside(term)]))
    }

    pub fn truth(self) -> Term<'t> {
        self.pick(1.0, 0.0)
    }
}

impl<'t> Term<'t> {
    pub fn with(self, expr: Expr) -> Self {
        Self { id: self.exprs.borrow_mut().add(expr), ..self }
    }

    pub fn number(self, value: f64) -> Self {
        self.with(Expr::number(value))
    }

    pub fn apply(self, function: Unary) -> Self {
        self.with(Expr::Unary(function, self.id))
    }

    pub fn rounded_to(self, dtype: jumar_ir::DType) -> Self {
        self.with(Expr::Widen(self.with(Expr::Narrow(self.id, dtype)).id))
    }

    pub fn exp(self) -> Self {
        self.apply(Unary::Exp)
    }

    pub fn abs(self) -> Self {
        self.apply(Unary::Abs)
    }

    pub fn rsqrt(self) -> Self {
        1.0 / self.apply(Unary::Sqrt)
    }

    pub fn max(self, other: impl Operand<'t>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn min(self, other: impl Operand<'t>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn eq(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Eq, self, [self.id, other.beside(self)])
    }

    pub fn ne(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Ne, self, [self.id, other.beside(self)])
    }

    pub fn lt(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Lt, self, [self.id, other.beside(self)])
    }

    pub fn le(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Le, self, [self.id, other.beside(self)])
    }

    pub fn gt(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Lt, self, [other.beside(self), self.id])
    }

    pub fn ge(self, other: impl Operand<'t>) -> Condition<'t> {
        Condition(Test::Le, self, [other.beside(self), self.id])
    }

    /// The polynomial with these coefficients, the highest power's first.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        coefficients[2..].iter().fold(self * coefficients[0] + coefficients[1], |sum, &next| sum * self + next)
    }

    fn binary(self, op: Binary, other: impl Operand<'t>) -> Self {
        self.with(Expr::Binary(op, self.id, other.beside(self)))
    }
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'t, T: Operand<'t>> $name<T> for Term<'t> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$name, other)
            }
        }

        impl<'t> $name<Term<'t>> for f64 {
            type Output = Term<'t>;

            fn $method(self, other: Term<'t>) -> Term<'t> {
                other.number(self).binary(Binary::$name, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
