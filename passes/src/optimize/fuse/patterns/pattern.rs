//! Patterns over ATen nodes, written as the arithmetic that they match.

use std::ops::{Add, Div, Mul};

use jumar_ir::handles::aten;
use jumar_ir::{Arg, Op};

use super::found::Name;

#[derive(Clone)]
pub(super) enum Pattern {
    /// Anything, and the same thing wherever the name stands. The fused op may read it.
    Input(Name),
    /// An argument, or the number that a tensor is filled with.
    Is(Arg),
    /// The result at this position of an op whose leading arguments match.
    Op(Op, usize, Vec<Pattern>),
    /// A value that the fused op no longer needs, named so that it can be checked.
    Named(Name, Box<Pattern>),
    /// It, or a reshape of it that keeps its last two axes, as `matmul` puts around a batch of products.
    Rebatched(Box<Pattern>),
    Either(Box<[Pattern; 2]>),
    /// A value that matches the first, and of which some reader matches the second.
    ReadBy(Box<[Pattern; 2]>),
    /// A match in which no part binds this name, so that an optional step is left out everywhere or nowhere.
    Without(Name, Box<Pattern>),
}

pub(super) fn input(name: Name) -> Pattern {
    Pattern::Input(name)
}

pub(super) fn is(arg: impl Into<Arg>) -> Pattern {
    Pattern::Is(arg.into())
}

pub(super) fn op(op: impl Into<Op>, args: impl IntoIterator<Item = Pattern>) -> Pattern {
    result(0, op, args)
}

pub(super) fn result(position: usize, op: impl Into<Op>, args: impl IntoIterator<Item = Pattern>) -> Pattern {
    Pattern::Op(op.into(), position, args.into_iter().collect())
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        is(number)
    }
}

impl<T: Into<Pattern>> Add<T> for Pattern {
    type Output = Self;

    fn add(self, other: T) -> Self {
        op(aten::Add, [self, other.into(), is(1)])
    }
}

impl<T: Into<Pattern>> Mul<T> for Pattern {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        op(aten::Mul, [self, other.into()])
    }
}

impl<T: Into<Pattern>> Div<T> for Pattern {
    type Output = Self;

    fn div(self, other: T) -> Self {
        op(aten::Div, [self, other.into()])
    }
}

impl Pattern {
    pub(super) fn rebatched(self) -> Self {
        Self::Rebatched(Box::new(self))
    }

    pub(super) fn pow(self, exponent: f64) -> Self {
        op(aten::Pow, [self, exponent.into()])
    }

    pub(super) fn named(self, name: Name) -> Self {
        Self::Named(name, Box::new(self))
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self::Either(Box::new([self, other]))
    }

    /// This, with or without `step` after it.
    pub(super) fn perhaps(self, step: impl FnOnce(Self) -> Self) -> Self {
        step(self.clone()).or(self)
    }

    pub(super) fn without(self, names: &[Name]) -> Self {
        names.iter().fold(self, |pattern, &name| Self::Without(name, Box::new(pattern)))
    }

    pub(super) fn read_by(self, reader: Self) -> Self {
        Self::ReadBy(Box::new([self, reader]))
    }

    /// Whether a node of `op` could be the pattern's last.
    pub(super) fn could_end_in(&self, op: Op) -> bool {
        match self {
            Self::Op(own, ..) => *own == op,
            Self::Named(_, inner) => inner.could_end_in(op),
            Self::Either(both) => both.iter().any(|one| one.could_end_in(op)),
            _ => false,
        }
    }
}
