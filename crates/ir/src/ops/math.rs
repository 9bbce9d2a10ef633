//! Elementwise functions of one operand.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use super::pointwise::{Promotion, direct, pointwise};
use crate::builder::Twins;
use crate::facts::{Autocast, OnInfinity};
use crate::gradient::{Derivative, Term};
use crate::{Builder, Call, OpDef, Result, TensorType, Value, args};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        direct("aten.neg(Tensor self)", Promotion::Common, ["Neg", "aclnnNeg"])
            .derivative(|_, _, grad| -grad)
            .rounds_once()
            .on_infinity(OnInfinity::Picks),
        direct("aten.abs(Tensor self)", Promotion::Common, ["Abs", "aclnnAbs"])
            .derivative(|x, _, grad| grad * x.apply("sign"))
            .on_infinity(OnInfinity::Picks),
        pointwise("aten.sign(Tensor self)", Promotion::Common, lower_sign).derivative(|_, _, grad| grad.zeros()),
        OpDef::composite("aten.sgn(Tensor self)", |b, call| b.op("aten.sign", args![call.operand()])),
        rounding("aten.floor(Tensor self)", ["Floor", "aclnnFloor"]),
        rounding("aten.ceil(Tensor self)", ["Ceil", "aclnnCeil"]),
        rounding("aten.round(Tensor self)", ["Round", "aclnnRound"]),
        rounding("aten.trunc(Tensor self)", ["Trunc", "aclnnTrunc"]),
        real("aten.sqrt(Tensor self)", ["Sqrt", "aclnnSqrt"], |_, y, grad| grad / (y * 2)).pole("self", 1.0),
        steep("aten.rsqrt(Tensor self)", ["Rsqrt", "aclnnRsqrt"], |_, y, grad| grad * -0.5 * y.with("pow", 3))
            .pole("self", 1.0),
        steep("aten.reciprocal(Tensor self)", ["Reciprocal", "aclnnReciprocal"], |_, y, grad| -grad * y.square())
            .pole("self", 1.0),
        steep("aten.exp(Tensor self)", ["Exp", "aclnnExp"], |_, y, grad| grad * y)
            .pole("self", 0.0)
            .on_infinity(OnInfinity::Reads),
        steep("aten.expm1(Tensor self)", ["Expm1", "aclnnExpm1"], |_, y, grad| grad * (y + 1)).pole("self", 0.0),
        steep("aten.log(Tensor self)", ["Log", "aclnnLog"], |x, _, grad| grad / x).pole("self", 1.0),
        steep("aten.log1p(Tensor self)", ["Log1p", "aclnnLog1p"], |x, _, grad| grad / (x + 1)).pole("self", 0.0),
        logarithm("aten.log2(Tensor self)", 2.0, "aclnnLog2").derivative(|x, _, grad| grad / (x * LN_2)),
        logarithm("aten.log10(Tensor self)", 10.0, "aclnnLog10").derivative(|x, _, grad| grad / (x * LN_10)),
        real("aten.sin(Tensor self)", ["Sin", "aclnnSin"], |x, _, grad| grad * x.apply("cos")),
        real("aten.cos(Tensor self)", ["Cos", "aclnnCos"], |x, _, grad| grad * -x.apply("sin")),
        steep("aten.tan(Tensor self)", ["Tan", "aclnnTan"], |_, y, grad| grad * (y.square() + 1)),
        steep("aten.asin(Tensor self)", ["Asin", "aclnnAsin"], |x, _, grad| grad * one_minus_square(x).apply("rsqrt")),
        steep("aten.acos(Tensor self)", ["Acos", "aclnnAcos"], |x, _, grad| grad * -one_minus_square(x).apply("rsqrt")),
        real("aten.atan(Tensor self)", ["Atan", "aclnnAtan"], |x, _, grad| grad / (x.square() + 1)),
        steep("aten.sinh(Tensor self)", ["Sinh", "aclnnSinh"], |x, _, grad| grad * x.apply("cosh")),
        steep("aten.cosh(Tensor self)", ["Cosh", "aclnnCosh"], |x, _, grad| grad * x.apply("sinh")),
        real("aten.asinh(Tensor self)", ["Asinh", "aclnnAsinh"], |x, _, grad| grad * (x.square() + 1).apply("rsqrt")),
        real("aten.acosh(Tensor self)", ["Acosh", "aclnnAcosh"], |x, _, grad| grad * (x.square() - 1).apply("rsqrt")),
        real("aten.atanh(Tensor self)", ["Atanh", "aclnnAtanh"], |x, _, grad| grad / one_minus_square(x))
            .pole("self", 0.0),
        real("aten.erf(Tensor self)", ["Erf", "aclnnErf"], |x, _, grad| grad * bell(x)),
        real("aten.erfc(Tensor self)", ["Erfc", "aclnnErfc"], |x, _, grad| -grad * bell(x)),
        steep("aten.erfinv(Tensor self)", ["Erfinv", "aclnnErfinv"], |_, y, grad| {
            grad * y.square().apply("exp") / FRAC_2_SQRT_PI
        })
        .pole("self", 0.0),
        real("aten.lgamma(Tensor self)", ["Lgamma", "aclnnLgamma"], |x, _, grad| grad * x.apply("digamma"))
            .pole("self", 1.0),
        real("aten.digamma(Tensor self)", ["Digamma", "aclnnDigamma"], |x, _, grad| grad * trigamma(x))
            .pole("self", 1.0),
    ]
}

/// A function that turns integers into float32.
fn real(signature: &'static str, twins: Twins, derivative: Derivative) -> OpDef {
    let lower = move |b: &mut Builder, call: &Call, ty: &TensorType| {
        if b.uses_aclnn() && !b.has(twins[1]) {
            return super::math_substitutes::lower(b, twins[1], call.operand(), ty);
        }
        b.either(twins, args![call.operand()], ty)
    };
    pointwise(signature, Promotion::Float, lower).derivative(derivative)
}

/// A [`real`] function whose range or slope is too great for 16 bits.
fn steep(signature: &'static str, twins: Twins, derivative: Derivative) -> OpDef {
    real(signature, twins, derivative).autocast(Autocast::AsStated)
}

fn logarithm(signature: &'static str, base: f64, function: &'static str) -> OpDef {
    pointwise(signature, Promotion::Float, move |b, call, ty| {
        b.either(
            ["Log", function],
            if b.uses_aclnn() { args![call.operand()] } else { args![call.operand(); base = base] },
            ty,
        )
    })
    .autocast(Autocast::AsStated)
    .pole("self", 1.0)
}

/// A function that leaves integers as they are.
fn rounding(signature: &'static str, twins: Twins) -> OpDef {
    direct(signature, Promotion::Common, twins)
        .normalized(|b, call| Ok((!b.dtype(call.operand()).is_float()).then(|| call.operand().into())))
        .derivative(|_, _, grad| grad.zeros())
}

/// The sign of NaN is 0, which not every chip's kernel sees to.
fn lower_sign(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let sign = b.either(["Sign", "aclnnSign"], args![call.operand()], ty)?;
    if !ty.dtype.is_float() {
        return Ok(sign);
    }
    let is_nan = b.op("aten.isnan", args![call.operand()])?;
    b.op("aten.masked_fill", args![sign, is_nan, 0])
}

fn one_minus_square(x: Term<'_>) -> Term<'_> {
    x.square().with("rsub", 1)
}

/// The slope of the error function.
fn bell(x: Term<'_>) -> Term<'_> {
    (-x.square()).apply("exp") * FRAC_2_SQRT_PI
}

/// No kernel gives it: reflect to above one half, step up by the recurrence, and end with the asymptotic series.
fn trigamma(x: Term<'_>) -> Term<'_> {
    const STEPS: i64 = 6;
    let is_reflected = x.with("lt", 0.5);
    let near = is_reflected.select(x.with("rsub", 1), x);
    let inverse = (near + STEPS).apply("reciprocal");
    let series = (((inverse.square() / 42 - 1.0 / 30.0) * inverse.square() + 1.0 / 6.0) * inverse + 0.5) * inverse + 1;
    let total = (0..STEPS).fold(series * inverse, |total, step| total + (near + step).square().apply("reciprocal"));
    // Taking the whole part away first keeps the digits that matter near a pole.
    let angle = (x - x.apply("round")) * PI;
    is_reflected.select(angle.apply("sin").square().apply("reciprocal") * (PI * PI) - total, total)
}
