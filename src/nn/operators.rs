//! Arithmetic between tensors and numbers, with PyTorch's broadcasting and type promotion.

use std::ops::{Add, Div, Mul, Neg, Sub};

use jumar_ir::{Arg, Error};

use super::{Network, Tensor};

/// A [`Tensor`] or a number.
pub trait Operand: sealed::Sealed {}

pub(super) mod sealed {
    pub trait Sealed {
        /// It as an argument of an op of `network`.
        fn argument(self, network: &super::Network) -> Result<super::Arg, super::Error>;
    }
}

impl Operand for Tensor<'_> {}

impl sealed::Sealed for Tensor<'_> {
    fn argument(self, network: &Network) -> Result<Arg, Error> {
        self.value_in(network).map(Arg::from)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Operand for $number {}

        impl sealed::Sealed for $number {
            fn argument(self, _: &Network) -> Result<Arg, Error> {
                Ok(self.into())
            }
        }
    )*};
}

numbers!(f32, f64, i32, i64);

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Operand> $operator<T> for Tensor<'_> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.binary(stringify!($method), other)
            }
        }

        impl<'n> $operator<Tensor<'n>> for f64 {
            type Output = Tensor<'n>;

            #[track_caller]
            fn $method(self, other: Tensor<'n>) -> Tensor<'n> {
                other.network().op(concat!("aten.", stringify!($method)), jumar_ir::args![self, other])
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Tensor<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.network().op("aten.neg", jumar_ir::args![self])
    }
}
