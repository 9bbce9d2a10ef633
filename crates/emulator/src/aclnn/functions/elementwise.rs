//! What elementwise functions share: operands that are tensors or scalars, and the dtype in which they meet.

use super::prelude::*;
use crate::kernels::arithmetic::function;
use crate::kernels::compute::floats;

/// An operand that is a tensor in one form of a function, and a scalar in another.
pub(super) trait Term {
    fn tensor(&self) -> Option<&Value>;
    fn scalar(&self) -> Option<Scalar>;
    fn cast(&self, b: &Builder, dtype: DType) -> Value;
}

impl Term for Value {
    fn tensor(&self) -> Option<&Value> {
        Some(self)
    }

    fn scalar(&self) -> Option<Scalar> {
        None
    }

    fn cast(&self, b: &Builder, dtype: DType) -> Value {
        b.cast(self, dtype)
    }
}

impl Term for Scalar {
    fn tensor(&self) -> Option<&Value> {
        None
    }

    fn scalar(&self) -> Option<Scalar> {
        Some(*self)
    }

    fn cast(&self, _: &Builder, dtype: DType) -> Value {
        self.to(dtype)
    }
}

/// The dtype in which the terms meet. A scalar counts only if it is of a higher kind than the tensors.
pub(super) fn common(terms: &[&dyn Term]) -> DType {
    let of_tensors = terms.iter().filter_map(|term| term.tensor()).map(|tensor| tensor.dtype).fold(Bool, promote);
    terms.iter().filter_map(|term| term.scalar()).fold(of_tensors, |dtype, scalar| scalar.meeting(dtype))
}

/// Starts a kernel on the terms, each cast to `dtype`.
pub(super) fn on_terms<'b>(b: &'b Builder, op: &'static str, terms: &[&dyn Term], dtype: DType) -> Step<'b> {
    terms.iter().fold(b.kernel(op, &[]), |step, term| step.input(&term.cast(b, dtype)))
}

/// A whole function that is one kernel in the terms' common dtype.
pub(super) fn promoted(b: &Builder, op: &'static str, terms: &[&dyn Term], out: &Value) -> Result {
    tuned(b, op, terms, &[], out)
}

/// [`promoted`] for a kernel with attributes.
pub(super) fn tuned(b: &Builder, op: &'static str, terms: &[&dyn Term], attrs: &[(&str, f64)], out: &Value) -> Result {
    in_dtype(b, op, terms, attrs, common(terms), out)
}

/// [`promoted`] for a kernel that takes integers as float32.
pub(super) fn floated(b: &Builder, op: &'static str, terms: &[&dyn Term], out: &Value) -> Result {
    in_dtype(b, op, terms, &[], floating(common(terms)), out)
}

pub(super) fn in_dtype(
    b: &Builder,
    op: &'static str,
    terms: &[&dyn Term],
    attrs: &[(&str, f64)],
    dtype: DType,
    out: &Value,
) -> Result {
    let step = attrs.iter().fold(on_terms(b, op, terms, dtype), |step, &(name, value)| step.attr(name, value));
    b.give_promoted(&step.elementwise(dtype)?, out)
}

/// A whole function that is one kernel of its own, which applies `f` and writes `dtype`.
pub(super) fn applied(
    b: &Builder,
    name: &'static str,
    x: &Value,
    f: fn(f32) -> f32,
    dtype: DType,
    out: &Value,
) -> Result {
    b.give_promoted(&b.own(name, &[x], move |call| function(call, f)).elementwise(dtype)?, out)
}

/// A kernel of its own that applies `f` to broadcast elements, and writes the dtype of its first input.
pub(super) fn formula<const N: usize>(
    b: &Builder,
    name: &'static str,
    inputs: [&Value; N],
    f: impl Fn([f32; N]) -> f32 + Send + Sync + 'static,
) -> Result<Value> {
    b.own(name, &inputs, move |call| floats(call, &f)).elementwise(inputs[0].dtype)
}
