//! Powers, bounds and other functions of two or three tensors.

use super::elementwise::{Term, common, floated, in_dtype, on_terms, promoted};
use super::prelude::*;
use crate::kernels::compute::ints;

const LOGGED: Accepted = FLOATS | INTEGERS | BOOL;

functions! {
    aclnnPowTensorTensor(x: In, exponent: In, out: Out) |b| promoted(b, "Pow", &[x, exponent], out);
    aclnnInplacePowTensorTensor(x: InOut, exponent: In) |b| promoted(b, "Pow", &[x, exponent], x);
    aclnnPowTensorScalar(x: In, exponent: Scalar, out: Out) |b| raise(b, x, exponent, out);
    aclnnInplacePowTensorScalar(x: InOut, exponent: Scalar) |b| raise(b, x, exponent, x);
    aclnnPowScalarTensor(base: Scalar, exponent: In, out: Out) |b| {
        let dtype = base.meeting(exponent.dtype);
        b.give_promoted(&b.kernel("Pow", &[&base.unrounded(dtype), &b.cast(exponent, dtype)]).elementwise(dtype)?, out)
    };

    aclnnAddcmul(x: In, first: In, second: In, value: Scalar, out: Out)
        |b| add_scaled(b, "Addcmul", &[x, first, second], value, out);
    aclnnInplaceAddcmul(x: InOut, first: In, second: In, value: Scalar)
        |b| add_scaled(b, "Addcmul", &[x, first, second], value, x);
    aclnnAddcdiv(x: In, first: In, second: In, value: Scalar, out: Out)
        |b| add_scaled(b, "Addcdiv", &[x, first, second], value, out);
    aclnnInplaceAddcdiv(x: InOut, first: In, second: In, value: Scalar)
        |b| add_scaled(b, "Addcdiv", &[x, first, second], value, x);
    aclnnLerp(x: In[FLOATS], end: In[FLOATS], weight: In[FLOATS], out: Out) |b| lerp(b, x, end, weight, out);
    aclnnInplaceLerp(x: InOut[FLOATS], end: In[FLOATS], weight: In[FLOATS]) |b| lerp(b, x, end, weight, x);
    aclnnLerps(x: In[FLOATS], end: In[FLOATS], weight: Scalar, out: Out) |b| lerp(b, x, end, &weight.to(Float32), out);
    aclnnInplaceLerps(x: InOut[FLOATS], end: In[FLOATS], weight: Scalar) |b| lerp(b, x, end, &weight.to(Float32), x);

    aclnnMaximum(x: In, other: In, out: Out) |b| promoted(b, "Maximum", &[x, other], out);
    aclnnMinimum(x: In, other: In, out: Out) |b| promoted(b, "Minimum", &[x, other], out);
    aclnnClamp(x: In[NUMBERS], low: Option<Scalar>, high: Option<Scalar>, out: Out)
        |b| clamp(b, x, [low.as_ref().map(|it| it as _), high.as_ref().map(|it| it as _)], out);
    aclnnClampTensor(x: In[NUMBERS], low: Option<In>, high: Option<In>, out: Out)
        |b| clamp(b, x, [low.map(|it| it as _), high.map(|it| it as _)], out);
    aclnnClampMin(x: In[NUMBERS], low: Scalar, out: Out) |b| clamp(b, x, [Some(&low), None], out);
    aclnnClampMinTensor(x: In[NUMBERS], low: In, out: Out) |b| clamp(b, x, [Some(low), None], out);
    aclnnInplaceClampMinTensor(x: InOut[NUMBERS], low: In) |b| clamp(b, x, [Some(low), None], x);
    aclnnClampMax(x: In[NUMBERS], high: Scalar, out: Out) |b| clamp(b, x, [None, Some(&high)], out);
    aclnnInplaceClampMax(x: InOut[NUMBERS], high: Scalar) |b| clamp(b, x, [None, Some(&high)], x);
    aclnnClampMaxTensor(x: In[NUMBERS], high: In, out: Out) |b| clamp(b, x, [None, Some(high)], out);
    aclnnInplaceClampMaxTensor(x: InOut[NUMBERS], high: In) |b| clamp(b, x, [None, Some(high)], x);

    aclnnAtan2(x: In, other: In, out: Out) |b| floated(b, "Atan2", &[x, other], out);
    aclnnInplaceAtan2(x: InOut, other: In) |b| floated(b, "Atan2", &[x, other], x);
    aclnnLogAddExp(x: In, other: In, out: Out) |b| floated(b, "LogAddExp", &[x, other], out);
    aclnnLogAddExp2(x: In, other: In, out: Out)
        |b| in_dtype(b, "LogAddExp", &[x, other], &[("base", 2.0)], floating(common(&[x, other])), out);
    aclnnXLogYTensor(x: In[LOGGED], other: In[LOGGED], out: Out)
        on BothDespiteManual |b| floated(b, "Xlogy", &[x, other], out);
    aclnnInplaceXLogYTensor(x: InOut[LOGGED], other: In[LOGGED])
        on BothDespiteManual |b| floated(b, "Xlogy", &[x, other], x);
    aclnnXLogYScalarOther(x: In[LOGGED], other: Scalar, out: Out)
        on BothDespiteManual |b| floated(b, "Xlogy", &[x, &other], out);
    aclnnInplaceXLogYScalarOther(x: InOut[LOGGED], other: Scalar)
        on BothDespiteManual |b| floated(b, "Xlogy", &[x, &other], x);
    aclnnXLogYScalarSelf(x: Scalar, other: In[LOGGED], out: Out)
        on BothDespiteManual |b| floated(b, "Xlogy", &[&x, other], out);
    aclnnGcd(x: In[INTEGERS], other: In[INTEGERS], out: Out) |b| {
        let dtype = promote(x.dtype, other.dtype);
        let step = b.own("Gcd", &[&b.cast(x, dtype), &b.cast(other, dtype)], |call| ints(call, gcd));
        b.give_promoted(&step.elementwise(dtype)?, out)
    };
}

fn raise(b: &Builder, x: &Value, exponent: Scalar, out: &Value) -> Result {
    let dtype = exponent.meeting(x.dtype);
    check!(dtype.is_float() || exponent.int >= 0, "an integer cannot be raised to a negative power");
    b.give_promoted(&b.map("Pow", &[&b.cast(x, dtype), &exponent.unrounded(dtype)])?, out)
}

fn add_scaled(b: &Builder, op: &'static str, terms: &[&dyn Term], value: Scalar, out: &Value) -> Result {
    let dtype = common(terms);
    check!(dtype != Bool && dtype != Int16, "there is no kernel for {dtype}");
    b.give_promoted(&on_terms(b, op, terms, dtype).input(&value.unrounded(dtype)).elementwise(dtype)?, out)
}

fn lerp(b: &Builder, x: &Value, end: &Value, weight: &Value, out: &Value) -> Result {
    check!(x.dtype == end.dtype, "the start and the end must have one dtype");
    b.give_promoted(&b.map("Lerp", &[x, end, weight])?, out)
}

pub(super) fn clamp(b: &Builder, x: &Value, bounds: [Option<&dyn Term>; 2], out: &Value) -> Result {
    match bounds {
        [Some(low), Some(high)] => promoted(b, "ClipByValueV2", &[x, low, high], out),
        [Some(low), None] => promoted(b, "Maximum", &[x, low], out),
        [None, Some(high)] => promoted(b, "Minimum", &[x, high], out),
        [None, None] => Err(crate::fault::null_argument().about("both bounds")),
    }
}

fn gcd([a, b]: [i64; 2]) -> i64 {
    if b == 0 { a.wrapping_abs() } else { gcd([b, a.wrapping_rem(b)]) }
}
