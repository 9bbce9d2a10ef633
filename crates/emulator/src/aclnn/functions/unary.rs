//! Mathematical functions of one tensor.

use std::f32::consts::PI;

use super::elementwise::{applied, floated, in_dtype, promoted};
use super::prelude::*;
use crate::kernels::compute::floats;

functions! {
    aclnnAbs(x: In, out: Out) |b| promoted(b, "Abs", &[x], out);
    aclnnNeg(x: In[FLOATS | F64 | I8 | INDICES], out: Out) |b| promoted(b, "Neg", &[x], out);
    aclnnInplaceNeg(x: InOut[FLOATS | F64 | I8 | INDICES]) |b| promoted(b, "Neg", &[x], x);
    aclnnSign(x: In[FLOATS | F64 | INDICES | BOOL], out: Out) |b| promoted(b, "Sign", &[x], out);
    aclnnReciprocal(x: In, out: Out) |b| floated(b, "Reciprocal", &[x], out);
    aclnnInplaceReciprocal(x: InOut) |b| floated(b, "Reciprocal", &[x], x);
    aclnnSqrt(x: In, out: Out) |b| floated(b, "Sqrt", &[x], out);
    aclnnInplaceSqrt(x: InOut) |b| floated(b, "Sqrt", &[x], x);
    aclnnRsqrt(x: In, out: Out) |b| floated(b, "Rsqrt", &[x], out);
    aclnnInplaceRsqrt(x: InOut) |b| floated(b, "Rsqrt", &[x], x);

    aclnnCeil(x: In[NUMBERS], out: Out) |b| promoted(b, "Ceil", &[x], out);
    aclnnInplaceCeil(x: InOut[NUMBERS]) |b| promoted(b, "Ceil", &[x], x);
    aclnnFloor(x: In[NUMBERS], out: Out) |b| promoted(b, "Floor", &[x], out);
    aclnnInplaceFloor(x: InOut[NUMBERS]) |b| promoted(b, "Floor", &[x], x);
    aclnnTrunc(x: In[FLOATS], out: Out) |b| promoted(b, "Trunc", &[x], out);
    aclnnInplaceTrunc(x: InOut[FLOATS]) |b| promoted(b, "Trunc", &[x], x);
    aclnnFrac(x: In[FLOATS | INTEGERS], out: Out) |b| frac(b, x, out);
    aclnnInplaceFrac(x: InOut[FLOATS | INTEGERS]) |b| frac(b, x, x);
    aclnnRound(x: In[FLOATS | F64 | INDICES], out: Out) |b| round(b, x, 0, out);
    aclnnInplaceRound(x: InOut[FLOATS | F64 | INDICES]) |b| round(b, x, 0, x);
    aclnnRoundDecimals(x: In[FLOATS | F64 | INDICES], decimals: i64, out: Out) |b| round(b, x, decimals, out);
    aclnnInplaceRoundDecimals(x: InOut[FLOATS | F64 | INDICES], decimals: i64) |b| round(b, x, decimals, x);

    aclnnExp(x: In[FLOATS | F64 | I64 | BOOL], out: Out) |b| floated(b, "Exp", &[x], out);
    aclnnInplaceExp(x: InOut[FLOATS | F64 | I64 | BOOL]) |b| floated(b, "Exp", &[x], x);
    aclnnExpm1(x: In[FLOATS | I64 | BOOL], out: Out) |b| floated(b, "Expm1", &[x], out);
    aclnnInplaceExpm1(x: InOut[FLOATS | I64 | BOOL]) |b| floated(b, "Expm1", &[x], x);
    aclnnExp2(x: In, out: Out) |b| floated(b, "Pow", &[&Scalar::from(2.0), x], out);
    aclnnInplaceExp2(x: InOut) |b| floated(b, "Pow", &[&Scalar::from(2.0), x], x);
    aclnnLog(x: In, out: Out) |b| floated(b, "Log", &[x], out);
    aclnnInplaceLog(x: InOut) |b| floated(b, "Log", &[x], x);
    aclnnLog2(x: In, out: Out) |b| log(b, x, 2.0, out);
    aclnnInplaceLog2(x: InOut) |b| log(b, x, 2.0, x);
    aclnnLog10(x: In, out: Out) |b| log(b, x, 10.0, out);
    aclnnInplaceLog10(x: InOut) |b| log(b, x, 10.0, x);
    aclnnLog1p(x: In, out: Out) |b| floated(b, "Log1p", &[x], out);
    aclnnInplaceLog1p(x: InOut) |b| floated(b, "Log1p", &[x], x);
    aclnnLogit(x: In[FLOATS], eps: f64, out: Out) |b| logit(b, x, eps as f32, out);
    aclnnLogitGrad(x: In[FLOATS], grad: In[FLOATS], eps: f64, out: Out) |b| logit_grad(b, x, grad, eps as f32, out);

    aclnnSin(x: In, out: Out) |b| floated(b, "Sin", &[x], out);
    aclnnInplaceSin(x: InOut) |b| floated(b, "Sin", &[x], x);
    aclnnCos(x: In, out: Out) on BothDespiteManual |b| floated(b, "Cos", &[x], out);
    aclnnInplaceCos(x: InOut) on BothDespiteManual |b| floated(b, "Cos", &[x], x);
    aclnnTan(x: In, out: Out) on BothDespiteManual |b| floated(b, "Tan", &[x], out);
    aclnnInplaceTan(x: InOut) on BothDespiteManual |b| floated(b, "Tan", &[x], x);
    aclnnAsin(x: In, out: Out) |b| floated(b, "Asin", &[x], out);
    aclnnInplaceAsin(x: InOut) |b| floated(b, "Asin", &[x], x);
    aclnnAcos(x: In, out: Out) on BothDespiteManual |b| floated(b, "Acos", &[x], out);
    aclnnInplaceAcos(x: InOut) on BothDespiteManual |b| floated(b, "Acos", &[x], x);
    aclnnAtan(x: In, out: Out) |b| floated(b, "Atan", &[x], out);
    aclnnInplaceAtan(x: InOut) |b| floated(b, "Atan", &[x], x);
    aclnnSinh(x: In, out: Out) on BothDespiteManual |b| floated(b, "Sinh", &[x], out);
    aclnnInplaceSinh(x: InOut) on BothDespiteManual |b| floated(b, "Sinh", &[x], x);
    aclnnCosh(x: In, out: Out) on BothDespiteManual |b| floated(b, "Cosh", &[x], out);
    aclnnInplaceCosh(x: InOut) on BothDespiteManual |b| floated(b, "Cosh", &[x], x);
    aclnnTanh(x: In[FLOATS | INTEGERS | BOOL], out: Out) |b| floated(b, "Tanh", &[x], out);
    aclnnInplaceTanh(x: InOut[FLOATS | INTEGERS | BOOL]) |b| floated(b, "Tanh", &[x], x);
    aclnnAsinh(x: In, out: Out) on BothDespiteManual |b| floated(b, "Asinh", &[x], out);
    aclnnInplaceAsinh(x: InOut) on BothDespiteManual |b| floated(b, "Asinh", &[x], x);
    aclnnAcosh(x: In, out: Out) on BothDespiteManual |b| floated(b, "Acosh", &[x], out);
    aclnnInplaceAcosh(x: InOut) on BothDespiteManual |b| floated(b, "Acosh", &[x], x);
    aclnnAtanh(x: In, out: Out) on BothDespiteManual |b| floated(b, "Atanh", &[x], out);
    aclnnInplaceAtanh(x: InOut) on BothDespiteManual |b| floated(b, "Atanh", &[x], x);
    aclnnSinc(x: In, out: Out) |b| sinc(b, x, out);
    aclnnInplaceSinc(x: InOut) |b| sinc(b, x, x);

    aclnnErf(x: In[FLOATS | F64 | I64 | BOOL], out: Out) |b| floated(b, "Erf", &[x], out);
    aclnnInplaceErf(x: InOut[FLOATS | F64 | I64 | BOOL]) |b| floated(b, "Erf", &[x], x);
    aclnnErfc(x: In[FLOATS | F64 | I64 | BOOL], out: Out) |b| floated(b, "Erfc", &[x], out);
    aclnnInplaceErfc(x: InOut[FLOATS | F64 | I64 | BOOL]) |b| floated(b, "Erfc", &[x], x);
    aclnnErfinv(x: In[FLOATS | INTEGERS | BOOL], out: Out) |b| floated(b, "Erfinv", &[x], out);
    aclnnInplaceErfinv(x: InOut[FLOATS | INTEGERS | BOOL]) |b| floated(b, "Erfinv", &[x], x);
    aclnnLgamma(x: In[F16 | F32 | F64], out: Out) |b| floated(b, "Lgamma", &[x], out);
    aclnnDigamma(x: In[F16 | F32 | F64], out: Out) |b| floated(b, "Digamma", &[x], out);

    aclnnNanToNum(x: In[FLOATS | INTEGERS | BOOL], nan: f32, high: f32, low: f32, out: Out)
        |b| nan_to_num(b, x, [nan, high, low], out);
    aclnnInplaceNanToNum(x: InOut[FLOATS | INTEGERS | BOOL], nan: f32, high: f32, low: f32)
        |b| nan_to_num(b, x, [nan, high, low], x);
}

fn frac(b: &Builder, x: &Value, out: &Value) -> Result {
    let x = b.dense(x);
    b.give_promoted(&b.map("Sub", &[&x, &b.map("Trunc", &[&x])?])?, out)
}

fn round(b: &Builder, x: &Value, decimals: i64, out: &Value) -> Result {
    b.give_promoted(&b.kernel("Round", &[x]).attr("decimals", decimals).elementwise(x.dtype)?, out)
}

fn log(b: &Builder, x: &Value, base: f64, out: &Value) -> Result {
    in_dtype(b, "Log", &[x], &[("base", base)], floating(x.dtype), out)
}

fn sinc(b: &Builder, x: &Value, out: &Value) -> Result {
    let x = b.cast(x, floating(x.dtype));
    applied(b, "Sinc", &x, |x| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }, x.dtype, out)
}

/// A negative `eps` clamps nothing.
fn logit(b: &Builder, x: &Value, eps: f32, out: &Value) -> Result {
    let clamped = move |x: f32| match x {
        _ if eps >= 0.0 && x < eps => eps,
        _ if eps >= 0.0 && x > 1.0 - eps => 1.0 - eps,
        _ => x,
    };
    let step = b.own("Logit", &[x], move |call| floats(call, |[x]| (clamped(x) / (1.0 - clamped(x))).ln()));
    b.give_promoted(&step.like(x)?, out)
}

fn logit_grad(b: &Builder, x: &Value, grad: &Value, eps: f32, out: &Value) -> Result {
    let (low, outside) = if eps < 0.0 { (0.0, f32::NAN) } else { (eps, 0.0) };
    let slope = move |[x, grad]: [f32; 2]| if x < low || x > 1.0 - low { outside } else { grad / (x * (1.0 - x)) };
    b.give_promoted(&b.own("LogitGrad", &[x, grad], move |call| floats(call, slope)).elementwise(x.dtype)?, out)
}

fn nan_to_num(b: &Builder, x: &Value, [nan, high, low]: [f32; 3], out: &Value) -> Result {
    if !x.dtype.is_float() {
        return b.give(x, out);
    }
    b.give(&b.kernel("NanToNum", &[x]).attr("nan", nan).attr("posinf", high).attr("neginf", low).like(x)?, out)
}
