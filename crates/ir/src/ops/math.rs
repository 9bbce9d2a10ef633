//! Elementwise functions of one operand.

use super::pointwise::{Promotion, direct, pointwise};
use crate::{Builder, Call, OpDef, Result, TensorType, Value, args};

/// Functions that turn integers into float32.
const REAL: [(&str, &str); 23] = [
    ("aten.sqrt(Tensor self)", "Sqrt"),
    ("aten.rsqrt(Tensor self)", "Rsqrt"),
    ("aten.reciprocal(Tensor self)", "Reciprocal"),
    ("aten.exp(Tensor self)", "Exp"),
    ("aten.expm1(Tensor self)", "Expm1"),
    ("aten.log(Tensor self)", "Log"),
    ("aten.log1p(Tensor self)", "Log1p"),
    ("aten.sin(Tensor self)", "Sin"),
    ("aten.cos(Tensor self)", "Cos"),
    ("aten.tan(Tensor self)", "Tan"),
    ("aten.asin(Tensor self)", "Asin"),
    ("aten.acos(Tensor self)", "Acos"),
    ("aten.atan(Tensor self)", "Atan"),
    ("aten.sinh(Tensor self)", "Sinh"),
    ("aten.cosh(Tensor self)", "Cosh"),
    ("aten.asinh(Tensor self)", "Asinh"),
    ("aten.acosh(Tensor self)", "Acosh"),
    ("aten.atanh(Tensor self)", "Atanh"),
    ("aten.erf(Tensor self)", "Erf"),
    ("aten.erfc(Tensor self)", "Erfc"),
    ("aten.erfinv(Tensor self)", "Erfinv"),
    ("aten.lgamma(Tensor self)", "Lgamma"),
    ("aten.digamma(Tensor self)", "Digamma"),
];

/// Functions that leave integers as they are.
const ROUNDINGS: [(&str, &str); 4] = [
    ("aten.floor(Tensor self)", "Floor"),
    ("aten.ceil(Tensor self)", "Ceil"),
    ("aten.round(Tensor self)", "Round"),
    ("aten.trunc(Tensor self)", "Trunc"),
];

pub(super) fn definitions() -> Vec<OpDef> {
    let logarithm = |signature, base: f64| {
        pointwise(signature, Promotion::Float, move |b, call, ty| {
            b.ascend("Log", args![call.operand(); base = base], ty)
        })
    };
    let mut definitions = vec![
        direct("aten.neg(Tensor self)", Promotion::Common, "Neg"),
        direct("aten.abs(Tensor self)", Promotion::Common, "Abs"),
        pointwise("aten.sign(Tensor self)", Promotion::Common, lower_sign),
        OpDef::composite("aten.sgn(Tensor self)", |b, call| b.op("aten.sign", args![call.operand()])),
        logarithm("aten.log2(Tensor self)", 2.0),
        logarithm("aten.log10(Tensor self)", 10.0),
    ];
    definitions.extend(REAL.map(|(signature, op_type)| direct(signature, Promotion::Float, op_type)));
    definitions.extend(ROUNDINGS.map(|(signature, op_type)| {
        direct(signature, Promotion::Common, op_type)
            .normalized(|b, call| Ok((!b.dtype(call.operand()).is_float()).then(|| call.operand().into())))
    }));
    definitions
}

/// The sign of NaN is 0, which not every chip's kernel sees to.
fn lower_sign(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let sign = b.ascend("Sign", args![call.operand()], ty)?;
    if !ty.dtype.is_float() {
        return Ok(sign);
    }
    let is_nan = b.op("aten.isnan", args![call.operand()])?;
    b.op("aten.masked_fill", args![sign, is_nan, 0])
}
