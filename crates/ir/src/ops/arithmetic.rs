//! Elementwise arithmetic on two or more operands.

use super::pointwise::{Promotion, direct, operands, pointwise, promote};
use crate::{Arg, Builder, Call, DType, OpDef, Result, Scalar, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    use Promotion::{Common, Float};
    vec![
        pointwise("aten.add{Tensor,Scalar}(Operand self, Operand other, Scalar alpha=1)", Common, |b, call, ty| {
            lower_add(b, call, ty, false)
        })
        .normalized(|b, call| if call.float("alpha") == 1.0 { commute(b, call) } else { promote(b, call, Common) }),
        pointwise("aten.sub{Tensor,Scalar}(Operand self, Operand other, Scalar alpha=1)", Common, |b, call, ty| {
            check!(ty.dtype != DType::Bool, "self", "cannot be bool; use logical_xor or logical_not");
            lower_add(b, call, ty, true)
        }),
        OpDef::composite("aten.rsub{Tensor,Scalar}(Tensor self, Operand other, Scalar alpha=1)", |b, call| {
            b.op("aten.sub", args![call.arg("other"), call.arg("self"), call.arg("alpha")])
        }),
        pointwise("aten.mul{Tensor,Scalar}(Operand self, Operand other)", Common, lower_mul).normalized(commute),
        pointwise("aten.div{Tensor,Scalar}(Operand self, Operand other)", Float, lower_div),
        OpDef::composite("aten.div.Tensor_mode(Operand self, Operand other, str? rounding_mode)", divide_and_round),
        OpDef::composite("aten.div.Scalar_mode(Operand self, Operand other, str? rounding_mode)", divide_and_round),
        direct("aten.floor_divide{default,Scalar}(Operand self, Operand other)", Common, "FloorDiv"),
        direct("aten.remainder{Tensor,Scalar,Scalar_Tensor}(Operand self, Operand other)", Common, "FloorMod"),
        direct("aten.fmod{Tensor,Scalar}(Operand self, Operand other)", Common, "Mod"),
        direct("aten.maximum(Operand self, Operand other)", Common, "Maximum").normalized(commute),
        direct("aten.minimum(Operand self, Operand other)", Common, "Minimum").normalized(commute),
        direct("aten.atan2(Operand self, Operand other)", Float, "Atan2"),
        pointwise("aten.pow{Tensor_Tensor,Tensor_Scalar,Scalar}(Operand self, Operand exponent)", Common, lower_pow),
        pointwise("aten.clamp{default,Tensor}(Tensor self, Operand? min, Operand? max)", Common, |b, call, ty| {
            check!(call.has("min") || call.has("max"), "min", "or `max` must be given");
            let one_sided = if call.has("min") { "Maximum" } else { "Minimum" };
            b.ascend(if call.has("min") && call.has("max") { "ClipByValueV2" } else { one_sided }, operands(call), ty)
        }),
        OpDef::composite("aten.clamp_min{default,Tensor}(Tensor self, Operand min)", |b, call| {
            b.op("aten.clamp", args![call.operand(); min = call.arg("min")])
        }),
        OpDef::composite("aten.clamp_max{default,Tensor}(Tensor self, Operand max)", |b, call| {
            b.op("aten.clamp", args![call.operand(); max = call.arg("max")])
        }),
    ]
}

/// Promotes the operands of a commutative op, with any number second.
fn commute(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    if let Some(number) = call.arg("self").as_scalar() {
        call.set("self", call.arg("other").clone())?;
        call.set("other", number)?;
    }
    promote(b, call, Promotion::Common)
}

/// Whether `Adds` and `Muls`, which take any format, can hold this number in their float32 attribute.
fn fits_attribute(number: f64, ty: &TensorType) -> bool {
    ty.dtype.is_float() && (number as f32).is_finite()
}

fn lower_add(b: &mut Builder, call: &Call, ty: &TensorType, subtracts: bool) -> Result<Value> {
    let (x, alpha) = (call.tensor("self"), call.scalar("alpha"));
    let factor = if subtracts { -alpha.as_f64() } else { alpha.as_f64() };
    let other: Arg = match call.arg("other") {
        _ if ty.dtype == DType::Bool && factor == 0.0 => return Ok(x),
        _ if ty.dtype == DType::Bool => return b.ascend("LogicalOr", operands(call), ty),
        Arg::Scalar(Scalar::Float(number)) if fits_attribute(number * factor, ty) => {
            return b.ascend("Adds", args![x; value = number * factor], ty);
        }
        Arg::Scalar(Scalar::Float(number)) => (number * alpha.as_f64()).into(),
        Arg::Scalar(number) => number.as_i64().wrapping_mul(alpha.as_i64()).into(),
        ref other if alpha.as_f64() == 1.0 => other.clone(),
        ref other if fits_attribute(factor, ty) => return b.ascend("Axpy", args![x, other; alpha = factor], ty),
        _ => {
            let scaled = b.mul(call.tensor("other"), alpha)?;
            b.cast(scaled, ty.dtype)?.into()
        }
    };
    b.ascend(if subtracts { "Sub" } else { "Add" }, args![x, other], ty)
}

fn lower_mul(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    match call.arg("other").as_scalar().map(Scalar::as_f64) {
        Some(number) if fits_attribute(number, ty) => b.ascend("Muls", args![call.operand(); value = number], ty),
        _ => b.ascend(if ty.dtype == DType::Bool { "LogicalAnd" } else { "Mul" }, operands(call), ty),
    }
}

fn lower_div(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    // In float32 a rounded reciprocal would leave 49 / 49 below 1. A narrower dtype hides that error, and could not
    // hold the divisor itself.
    let is_harmless = |divisor: &f64| {
        let reciprocal = divisor.recip() as f32;
        reciprocal.is_normal() && (ty.dtype != DType::F32 || f64::from(reciprocal) * divisor == 1.0)
    };
    match call.arg("other").as_scalar().map(Scalar::as_f64).filter(is_harmless) {
        Some(divisor) => b.mul(call.operand(), divisor.recip()),
        None => b.ascend("RealDiv", operands(call), ty),
    }
}

fn divide_and_round(b: &mut Builder, call: &Call) -> Result<Value> {
    let mut call = call.clone();
    let Some(mode) = call.optional("rounding_mode", Call::str).map(str::to_owned) else {
        return b.op("aten.div", operands(&call));
    };
    check!(mode == "floor" || mode == "trunc", "rounding_mode", "must be \"floor\" or \"trunc\", not {mode:?}");
    promote(b, &mut call, Promotion::Common)?;
    if mode == "floor" {
        b.op("aten.floor_divide", operands(&call))
    } else if b.dtype(call.operand()).is_float() {
        let quotient = b.op("aten.div", operands(&call))?;
        b.op("aten.trunc", args![quotient])
    } else {
        let rest = b.op("aten.fmod", operands(&call))?;
        let multiple = b.sub(call.operand(), rest)?;
        b.op("aten.floor_divide", args![multiple, call.arg("other")])
    }
}

fn lower_pow(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let x = call.operand();
    let op_type = match call.arg("exponent").as_scalar().map(Scalar::as_f64) {
        Some(0.0) => return b.full(&ty.shape, 1, ty.dtype),
        Some(1.0) => return Ok(x),
        Some(2.0) => "Square",
        Some(0.5) => "Sqrt",
        Some(-0.5) => "Rsqrt",
        Some(-1.0) if ty.dtype.is_float() => "Reciprocal",
        _ => return b.ascend("Pow", operands(call), ty),
    };
    b.ascend(op_type, args![x], ty)
}
