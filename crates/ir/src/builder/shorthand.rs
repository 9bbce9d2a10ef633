//! Methods for the ops that definitions and passes use most. Any other is one [`Builder::op`] away.

use super::Builder;
use crate::arg::{Arg, Scalar};
use crate::call;
use crate::error::Result;
use crate::graph::Value;
use crate::types::DType;

impl Builder {
    /// `left + right`, where `right` is a tensor or a number.
    pub fn add(&mut self, left: Value, right: impl Into<Arg>) -> Result<Value> {
        self.make(call!(aten::Add(left, right.into())))
    }

    /// `left - right`, where `right` is a tensor or a number.
    pub fn sub(&mut self, left: Value, right: impl Into<Arg>) -> Result<Value> {
        self.make(call!(aten::Sub(left, right.into())))
    }

    /// `left * right`, where `right` is a tensor or a number.
    pub fn mul(&mut self, left: Value, right: impl Into<Arg>) -> Result<Value> {
        self.make(call!(aten::Mul(left, right.into())))
    }

    /// `left / right`, where `right` is a tensor or a number.
    pub fn div(&mut self, left: Value, right: impl Into<Arg>) -> Result<Value> {
        self.make(call!(aten::Div(left, right.into())))
    }

    /// `x` in another dtype.
    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.contains(x) && self.dtype(x) == dtype { Ok(x) } else { self.make(call!(aten::ToCopy(x, dtype))) }
    }

    /// `x` in another shape, in which one size may be -1.
    pub fn reshape(&mut self, x: Value, shape: impl AsRef<[i64]>) -> Result<Value> {
        self.make(call!(aten::View(x, shape.as_ref())))
    }

    /// `x` with its axes in `order`.
    pub fn permute(&mut self, x: Value, order: impl AsRef<[i64]>) -> Result<Value> {
        self.make(call!(aten::Permute(x, order.as_ref())))
    }

    /// `x` with two axes swapped.
    pub fn transpose(&mut self, x: Value, first: i64, second: i64) -> Result<Value> {
        self.make(call!(aten::Transpose(x, first, second)))
    }

    /// `x` broadcast to `shape`.
    pub fn expand(&mut self, x: Value, shape: impl AsRef<[i64]>) -> Result<Value> {
        self.make(call!(aten::Expand(x, shape.as_ref())))
    }

    /// The range `start..end` of `x` along `axis`.
    pub fn slice(&mut self, x: Value, axis: usize, start: i64, end: i64) -> Result<Value> {
        self.make(call!(aten::Slice(x, axis, start, end)))
    }

    /// `parts` joined along `axis`.
    pub fn cat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        self.make(call!(aten::Cat(parts, axis)))
    }

    /// A tensor that holds `value` everywhere.
    pub fn full(&mut self, shape: impl AsRef<[i64]>, value: impl Into<Scalar>, dtype: DType) -> Result<Value> {
        self.make(call!(aten::Full(shape.as_ref(), value.into(), dtype)))
    }

    /// The sum of `x` over `axes`. Unlike in ATen, no axes means no sum.
    pub fn sum(&mut self, x: Value, axes: impl AsRef<[i64]>, keep: bool) -> Result<Value> {
        if axes.as_ref().is_empty() { Ok(x) } else { self.make(call!(aten::SumDim(x, axes.as_ref(), keep))) }
    }

    /// The product of two matrices, or of two batches of them.
    pub fn matmul(&mut self, left: Value, right: Value) -> Result<Value> {
        self.make(call!(prim::Matmul(left, right)))
    }
}
