//! Elementwise arithmetic on two or more operands, apart from division.

use super::pointwise::{Promotion, direct, operands, pointwise, promote, promote_scaling, unwidened_operands};
use super::precision::{computed_in, fits_attribute, is_half, lacks_integer_instructions};
use crate::facts::{Autocast, OnInfinity};
use crate::gradient::{Gradients, Site, Term};
use crate::{Arg, Builder, Call, DType, OpDef, Result, Scalar, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    use Promotion::{Common, Float};
    vec![
        pointwise("aten.add{Tensor,Scalar}(Operand self, Operand other, Scalar alpha=1)", Common, |b, call, ty| {
            lower_add(b, call, ty, false)
        })
        .normalized(|b, call| if call.float("alpha") == 1.0 { commute(b, call) } else { promote(b, call, Common) })
        .gradients(|s| vec![s.grad(), s.grad().scaled(s.float("alpha"))])
        .commutes_if(|call| call.float("alpha") == 1.0)
        .rounds_once_if(is_unscaled)
        .prefers_number()
        .on_infinity(OnInfinity::Computes),
        pointwise("aten.sub{Tensor,Scalar}(Operand self, Operand other, Scalar alpha=1)", Common, |b, call, ty| {
            check!(ty.dtype != DType::Bool, "self", "cannot be bool; use logical_xor or logical_not");
            lower_add(b, call, ty, true)
        })
        .gradients(|s| vec![s.grad(), (-s.grad()).scaled(s.float("alpha"))])
        .rounds_once_if(is_unscaled)
        .prefers_number()
        .on_infinity(OnInfinity::Computes),
        OpDef::composite("aten.rsub{Tensor,Scalar}(Tensor self, Operand other, Scalar alpha=1)", |b, call| {
            b.op("aten.sub", args![call.arg("other"), call.arg("self"), call.arg("alpha")])
        }),
        pointwise("aten.mul{Tensor,Scalar}(Operand self, Operand other)", Common, lower_mul)
            .normalized(|b, call| {
                put_number_second(call)?;
                promote_scaling(b, call, Common)
            })
            .gradients(|s| vec![s.grad() * s.term("other"), s.grad() * s.x()])
            .commutes()
            .rounds_once()
            .prefers_number()
            .scales()
            .on_infinity(OnInfinity::Computes),
        direct("aten.maximum(Operand self, Operand other)", Common, ["Maximum", "aclnnMaximum"])
            .normalized(commute)
            .gradients(|s| vec![shared_on_ties(s, "lt"), shared_on_ties(s, "gt")])
            .commutes()
            .on_infinity(OnInfinity::Picks),
        direct("aten.minimum(Operand self, Operand other)", Common, ["Minimum", "aclnnMinimum"])
            .normalized(commute)
            .gradients(|s| vec![shared_on_ties(s, "gt"), shared_on_ties(s, "lt")])
            .commutes()
            .on_infinity(OnInfinity::Picks),
        direct("aten.atan2(Operand self, Operand other)", Float, ["Atan2", "aclnnAtan2"]).gradients(atan2_gradients),
        pointwise("aten.pow{Tensor_Tensor,Tensor_Scalar,Scalar}(Operand self, Operand exponent)", Common, lower_pow)
            .gradients(pow_gradients)
            .autocast(Autocast::AsStated)
            .pole_if("self", 1.0, |call| !is_polynomial(call)),
        pointwise("aten.clamp{default,Tensor}(Tensor self, Operand? min, Operand? max)", Common, lower_clamp)
            .gradients(clamp_gradients)
            .on_infinity(OnInfinity::Computes),
        OpDef::composite("aten.clamp_min{default,Tensor}(Tensor self, Operand min)", |b, call| {
            b.op("aten.clamp", args![call.operand(); min = call.arg("min")])
        }),
        OpDef::composite("aten.clamp_max{default,Tensor}(Tensor self, Operand max)", |b, call| {
            b.op("aten.clamp", args![call.operand(); max = call.arg("max")])
        }),
    ]
}

/// Promotes the operands of a commutative op.
fn commute(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    put_number_second(call)?;
    promote(b, call, Promotion::Common)
}

fn put_number_second(call: &mut Call) -> Result<()> {
    let Some(number) = call.arg("self").as_scalar() else { return Ok(()) };
    call.set("self", call.arg("other").clone())?;
    call.set("other", number)
}

/// With a factor the kernel is `Axpy`, which rounds the product before the sum, and can overflow there.
fn is_unscaled(call: &Call) -> bool {
    call.float("alpha").abs() == 1.0
}

fn is_polynomial(call: &Call) -> bool {
    let exponent = call.arg("exponent").as_scalar().map(Scalar::as_f64);
    exponent.is_some_and(|exponent| exponent >= 0.0 && exponent.fract() == 0.0)
}

fn lower_add(b: &mut Builder, call: &Call, ty: &TensorType, subtracts: bool) -> Result<Value> {
    let (x, alpha) = (call.tensor("self"), call.scalar("alpha"));
    let factor = if subtracts { -alpha.as_f64() } else { alpha.as_f64() };
    let other: Arg = match call.arg("other") {
        _ if ty.dtype == DType::Bool && factor == 0.0 => return Ok(x),
        _ if ty.dtype == DType::Bool => return b.either(["LogicalOr", "aclnnLogicalOr"], operands(call), ty),
        Arg::Scalar(Scalar::Float(number)) => {
            // PyTorch rounds an addend, unlike a factor, to the tensor's dtype.
            let number = if is_half(ty.dtype) { Scalar::Float(number).rounded_to(ty.dtype).as_f64() } else { number };
            if fits_attribute(number * factor, ty.dtype) {
                return b.either(["Adds", "aclnnAdds"], args![x, number * factor], ty);
            }
            (number * alpha.as_f64()).into()
        }
        Arg::Scalar(number) => number.as_i64().wrapping_mul(alpha.as_i64()).into(),
        _ if factor == 1.0 && b.uses_aclnn() => return b.ascend("aclnnAdd", unwidened_operands(b, call), ty),
        ref other if alpha.as_f64() == 1.0 => other.clone(),
        ref other if fits_attribute(factor, ty.dtype) => {
            return b.either(["Axpy", "aclnnAdd"], args![x, other, factor], ty);
        }
        _ => {
            let scaled = b.mul(call.tensor("other"), alpha)?;
            b.cast(scaled, ty.dtype)?.into()
        }
    };
    b.either(if subtracts { ["Sub", "aclnnSub"] } else { ["Add", "aclnnAdd"] }, args![x, other], ty)
}

fn lower_mul(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    match call.arg("other").as_scalar().map(Scalar::as_f64) {
        Some(number) if fits_attribute(number, ty.dtype) => {
            b.either(["Muls", "aclnnMuls"], args![call.operand(), number], ty)
        }
        Some(number) if ty.dtype == DType::F16 && number.is_finite() => computed_in(b, call, DType::F32, ty.dtype),
        _ if ty.dtype == DType::Bool => b.either(["LogicalAnd", "aclnnLogicalAnd"], operands(call), ty),
        _ => b.either(["Mul", "aclnnMul"], unwidened_operands(b, call), ty),
    }
}

fn lower_pow(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let (x, exponent) = (call.operand(), call.arg("exponent").as_scalar());
    if let Some(Scalar::Int(times @ 1..)) = exponent {
        return integer_power(b, x, times);
    }
    let goes_through_floats = matches!(ty.dtype, DType::I32 | DType::U8) && lacks_integer_instructions(b);
    let twins = match exponent.map(Scalar::as_f64) {
        Some(0.0) => return b.full(&ty.shape, 1, ty.dtype),
        Some(1.0) => return Ok(x),
        Some(2.0) if !b.uses_aclnn() => return b.ascend("Square", args![x], ty),
        Some(0.5) => ["Sqrt", "aclnnSqrt"],
        Some(-0.5) => ["Rsqrt", "aclnnRsqrt"],
        Some(-1.0) if ty.dtype.is_float() => ["Reciprocal", "aclnnReciprocal"],
        _ if goes_through_floats => return computed_in(b, call, DType::I64, ty.dtype),
        Some(_) if ty.dtype.is_float() => return b.either(["Pow", "aclnnPowTensorScalar"], operands(call), ty),
        _ => return b.either(["Pow", "aclnnPowTensorTensor"], operands(call), ty),
    };
    b.either(twins, args![x], ty)
}

fn lower_clamp(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    check!(call.has("min") || call.has("max"), "min", "or `max` must be given");
    let twins = match (call.has("min"), call.has("max")) {
        (true, false) => ["Maximum", "aclnnMaximum"],
        (false, _) => ["Minimum", "aclnnMinimum"],
        _ if call.operands().count() == 1 && ty.dtype.is_float() => ["ClipByValueV2", "aclnnClamp"],
        _ => ["ClipByValueV2", "aclnnClampTensor"],
    };
    b.either(twins, operands(call), ty)
}

/// By repeated squaring, which is exact and stays on the AI Core.
fn integer_power(b: &mut Builder, x: Value, times: i64) -> Result<Value> {
    (0..times.ilog2()).rev().try_fold(x, |power, bit| {
        let square = b.mul(power, power)?;
        if times >> bit & 1 == 1 { b.mul(square, x) } else { Ok(square) }
    })
}

/// The gradient of one operand of an extreme. That operand loses where the comparison `loses` of `self` with `other` holds.
fn shared_on_ties<'s>(s: &'s Site<'s>, loses: &str) -> Term<'s> {
    let (x, other, grad) = (s.x(), s.term("other"), s.grad());
    x.with(loses, other).select(0, x.with("eq", other).select(grad / 2, grad))
}

fn atan2_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let (x, other) = (s.x(), s.term("other"));
    let radius = x.square() + other.square();
    let share = radius.with("eq", 0).select(0, s.grad() / radius);
    vec![share * other, -share * x]
}

fn pow_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, y, grad), exponent) = (s.usual(), s.term("exponent"));
    match exponent.number() {
        Some(0.0) => vec![grad.zeros()],
        Some(2.0) => vec![grad * (x * 2)],
        Some(number) => vec![grad * (x.with("pow", number - 1.0) * number)],
        None => vec![
            exponent.with("eq", 0).select(0, grad * (x.with("pow", exponent - 1) * exponent)),
            grad * (x.with("eq", 0) & exponent.with("ge", 0)).select(0, y * x.apply("log")),
        ],
    }
}

fn clamp_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, _, grad), low, high) = (s.usual(), s.term("min"), s.term("max"));
    let masks = match (s.has("min"), s.has("max")) {
        (true, true) => [
            x.with("ge", low) & x.with("le", high),
            x.with("lt", low) & low.with("lt", high),
            x.with("gt", high) | high.with("lt", low),
        ],
        (true, false) => [x.with("ge", low), x.with("lt", low), x.with("lt", low)],
        (false, _) => [x.with("le", high), x.with("gt", high), x.with("gt", high)],
    };
    masks.map(|mask| mask.select(grad, 0)).into()
}
