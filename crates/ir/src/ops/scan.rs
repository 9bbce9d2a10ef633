//! Running sums, products and extremes along one axis.

use super::arrange::same_type;
use super::order::{along_axis, normalize, reversing_op, sent_back, values_and_positions, with_positions};
use super::reduce::accumulated_dtype;
use crate::builder::Twins;
use crate::gradient::{Gradients, Site, Term};
use crate::{Args, Builder, Call, DType, OpDef, Result, Types, Value, Values, args};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        scan("aten.cumsum(Tensor self, int dim, ScalarType? dtype)", ["Cumsum", "aclnnCumsum"])
            .gradients(|s| vec![sum_of_later(s, s.grad())]),
        scan("aten.cumprod(Tensor self, int dim, ScalarType? dtype)", ["Cumprod", "aclnnCumprod"])
            .gradients(cumprod_gradients),
        running_extreme("aten.cummax(Tensor self, int dim)", ["Cummax", "aclnnCummax"], |x, axis| args![x; dim = axis]),
        running_extreme(
            "aten.cummin(Tensor self, int dim)",
            ["Cummin", "aclnnCummin"],
            |x, axis| args![x; axis = axis],
        ),
    ]
}

fn scan(signature: &'static str, twins: Twins) -> OpDef {
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        // PyTorch carries the running total in float32.
        let ty = if types[0].dtype.is_float() { types[0].with_dtype(DType::F32) } else { types[0].clone() };
        let x = b.cast(call.operand(), ty.dtype)?;
        let axis = call.int("dim");
        let totals = match b.uses_aclnn() {
            true if twins[1] == "aclnnCumprod" && !b.has(twins[1]) => products_by_doubling(b, x, axis as usize)?,
            true => b.ascend(twins[1], args![x, axis], &ty)?,
            false => b.ascend(twins[0], args![x, [axis]], &ty)?,
        };
        Ok(b.cast(totals, types[0].dtype)?.into())
    };
    along_axis(signature, |g, call| Ok(same_type(g, call)?.into()), lower).normalized(|b, call| {
        let dtype = accumulated_dtype(b, call);
        call.set("self", b.cast(call.operand(), dtype)?)?;
        call.set("dtype", (!dtype.is_float()).then_some(dtype))?;
        normalize(b, call)
    })
}

fn running_extreme(signature: &'static str, twins: Twins, args: fn(Value, i64) -> Args) -> OpDef {
    along_axis(
        signature,
        |g, call| Ok(with_positions(same_type(g, call)?)),
        move |b, call, types| {
            let (x, axis) = (call.operand(), call.int("dim"));
            match b.uses_aclnn() {
                true if twins[1] == "aclnnCummax" && !b.has(twins[1]) => running_maximum_by_minimum(b, x, axis),
                true => b.ascend_many(twins[1], args![x, axis], types),
                false => values_and_positions(b, twins[0], args(x, axis), &types[0]),
            }
        },
    )
    .gradients(|s| sent_back(s, "aten.scatter_add"))
}

/// Running products without a kernel: each step multiplies by the products that end twice as far back.
fn products_by_doubling(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let size = b.shape(x)[axis];
    let mut distances = std::iter::successors(Some(1), |distance| Some(distance * 2)).take_while(|&it| it < size);
    distances.try_fold(x, |products, distance| {
        let mut pad = vec![0; 2 * (b.rank(x) - 1 - axis)];
        pad.extend([distance, -distance]);
        let earlier = b.op("aten.constant_pad_nd", args![products, pad, 1])?;
        b.mul(products, earlier)
    })
}

fn running_maximum_by_minimum(b: &mut Builder, x: Value, axis: i64) -> Result<Values> {
    let reverse = reversing_op(b.dtype(x));
    let reversed = b.op(reverse, args![x])?;
    let minima = b.call("aten.cummin", args![reversed, axis])?;
    Ok([b.op(reverse, args![minima[0]])?, minima[1]].into())
}

/// For each position along the axis, the sum of the terms from there on.
fn sum_of_later<'s>(s: &'s Site<'s>, terms: Term<'s>) -> Term<'s> {
    let dim = &s.arg("dim");
    terms.with("flip", dim).with("cumsum", dim).with("flip", dim)
}

fn cumprod_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, y, grad), dim) = (s.usual(), &s.arg("dim"));
    let is_zero = x.with("eq", 0);
    let is_first_zero = is_zero & is_zero.cast(DType::F32).with("cumsum", dim).with("eq", 1);
    let at_first_zero = sum_of_later(s, grad * is_first_zero.select(1, x).with("cumprod", dim));
    vec![is_zero.select(is_first_zero.select(at_first_zero, 0), sum_of_later(s, grad * y) / x)]
}
