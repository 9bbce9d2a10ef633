//! Quotients and remainders. The int32 kernels for these all divide in float32, so integers use the int64 ones.

use super::pointwise::{
    Promotion, operands, pointwise, promote, promote_scaling, unwidened_operands, widen_for_scalar,
};
use super::precision::{computed_in, fits_attribute, is_exact_in, is_half};
use crate::facts::OnInfinity;
use crate::{Builder, Call, DType, OpDef, Result, Scalar, TensorType, Value, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    use Promotion::{Common, Float};
    vec![
        pointwise("aten.div{Tensor,Scalar}(Operand self, Operand other)", Float, lower_div)
            .normalized(|b, call| promote_scaling(b, call, Float))
            .gradients(|s| vec![s.grad() / s.term("other"), -s.grad() * (s.y() / s.term("other"))])
            .pole("other", 1.0)
            .prefers_number()
            .scales()
            .on_infinity(OnInfinity::Computes),
        OpDef::composite("aten.div.Tensor_mode(Operand self, Operand other, str? rounding_mode)", divide_and_round),
        OpDef::composite("aten.div.Scalar_mode(Operand self, Operand other, str? rounding_mode)", divide_and_round),
        pointwise("aten.floor_divide{default,Scalar}(Operand self, Operand other)", Common, lower_floor_divide)
            .normalized(|b, call| promote_scaling(b, call, Common))
            .gradients(|s| vec![s.grad().zeros(), s.grad().zeros()])
            .pole("other", 1.0)
            .scales(),
        pointwise("aten.remainder{Tensor,Scalar,Scalar_Tensor}(Operand self, Operand other)", Common, {
            |b, call, ty| match ty.dtype {
                DType::I32 | DType::U8 => computed_in(b, call, DType::I64, ty.dtype),
                _ => b.either(["FloorMod", "aclnnRemainderTensorTensor"], operands(call), ty),
            }
        })
        .gradients(|s| vec![s.grad(), -s.grad() * s.x().with("floor_divide", s.term("other"))]),
        pointwise("aten.fmod{Tensor,Scalar}(Operand self, Operand other)", Common, |b, call, ty| match ty.dtype {
            DType::I32 => computed_in(b, call, DType::I64, ty.dtype),
            DType::I64 => lower_integer_fmod(b, call),
            _ => b.either(["Mod", "aclnnFmodTensor"], operands(call), ty),
        })
        .gradients(|s| vec![s.grad(), -s.grad() * (s.x() / s.term("other")).apply("trunc")]),
    ]
}

fn lower_div(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let Some(divisor) = call.arg("other").as_scalar().map(Scalar::as_f64) else {
        return b.either(["RealDiv", "aclnnDiv"], unwidened_operands(b, call), ty);
    };
    let reciprocal = f64::from(divisor.recip() as f32);
    let multiplies = (reciprocal as f32).is_normal() && fits_attribute(reciprocal, ty.dtype);
    let divides = !is_half(ty.dtype) || is_exact_in(divisor, ty.dtype);
    // A rounded reciprocal would leave 49 / 49 below 1. Only bfloat16 is computed in enough digits to hide that.
    let is_harmless = reciprocal * divisor == 1.0 || ty.dtype == DType::BF16;
    if multiplies && (is_harmless || !divides) {
        b.mul(call.operand(), divisor.recip())
    } else if divides {
        b.either(["RealDiv", "aclnnDiv"], operands(call), ty)
    } else {
        computed_in(b, call, DType::F32, ty.dtype)
    }
}

fn divide_and_round(b: &mut Builder, call: &Call) -> Result<Value> {
    let mut call = call.clone();
    let Some(mode) = call.optional("rounding_mode", Call::str).map(str::to_owned) else {
        return b.op("aten.div", operands(&call));
    };
    check!(mode == "floor" || mode == "trunc", "rounding_mode", "must be \"floor\" or \"trunc\", not {mode:?}");
    if mode == "floor" {
        return b.op("aten.floor_divide", operands(&call));
    }
    let narrow = widen_for_scalar(b, &mut call)?;
    promote(b, &mut call, Promotion::Common)?;
    let dtype = b.dtype(call.operand());
    if dtype.is_float() {
        let quotient = b.op("aten.div", operands(&call))?;
        let whole = b.op("aten.trunc", args![quotient])?;
        return b.cast(whole, narrow.unwrap_or(dtype));
    }
    let rest = b.op("aten.fmod", operands(&call))?;
    let multiple = b.sub(call.operand(), rest)?;
    b.op("aten.floor_divide", args![multiple, call.arg("other")])
}

fn lower_floor_divide(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    match ty.dtype {
        DType::F32 => lower_real_floor_divide(b, call),
        DType::F16 | DType::BF16 => computed_in(b, call, DType::F32, ty.dtype),
        DType::I32 => computed_in(b, call, DType::I64, ty.dtype),
        _ => b.either(["FloorDiv", "aclnnFloorDivide"], operands(call), ty),
    }
}

/// The floor of a rounded quotient can be one too large: 1 // 0.1 is 9. So the remainder is taken away first.
fn lower_real_floor_divide(b: &mut Builder, call: &Call) -> Result<Value> {
    let (x, divisor) = (call.operand(), call.arg("other"));
    let rest = b.op("aten.fmod", operands(call))?;
    let multiple = b.sub(x, rest)?;
    let toward_zero = b.div(multiple, divisor.clone())?;
    let is_above = signs_differ(b, call, rest)?;
    let floor = b.cast(is_above, DType::F32).and_then(|excess| b.sub(toward_zero, excess))?;
    let floor = b.op("aten.round", args![floor])?;
    if divisor.as_scalar().is_some_and(|number| number.as_f64() != 0.0) {
        return Ok(floor);
    }
    let (by_zero, quotient) = (b.op("aten.eq", args![divisor, 0.0])?, b.op("aten.div", operands(call))?);
    b.op("aten.where", args![by_zero, quotient, floor])
}

/// The int64 `Mod` runs only on the AI CPU.
fn lower_integer_fmod(b: &mut Builder, call: &Call) -> Result<Value> {
    let rest = b.op("aten.remainder", operands(call))?;
    let (has_other_sign, across) = (signs_differ(b, call, rest)?, b.sub(rest, call.arg("other"))?);
    b.op("aten.where", args![has_other_sign, across, rest])
}

/// Where the quotient of a call's operands is negative and leaves a `rest`, so that its floor is not its whole part.
fn signs_differ(b: &mut Builder, call: &Call, rest: Value) -> Result<Value> {
    let is_negative = match call.arg("other").as_scalar().map(Scalar::as_f64) {
        Some(divisor) => b.op(if divisor < 0.0 { "aten.gt" } else { "aten.lt" }, args![call.operand(), 0])?,
        None => {
            let signs = [b.op("aten.lt", args![call.operand(), 0])?, b.op("aten.lt", args![call.arg("other"), 0])?];
            b.op("aten.bitwise_xor", args![signs[0], signs[1]])?
        }
    };
    let is_inexact = b.op("aten.ne", args![rest, 0])?;
    b.op("aten.bitwise_and", args![is_negative, is_inexact])
}
