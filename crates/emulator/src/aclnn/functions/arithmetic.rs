//! Sums, differences, products and quotients.
//!
//! On a 910B a scalar is mostly rounded to the tensor's dtype first, so `half * 1e5` is infinite. A 950 keeps it.

use super::elementwise::{Term, common, on_terms, promoted};
use super::prelude::*;
use crate::kernels::compute::ints;
use crate::tensor::Overflow;

const REMAINDERS: Accepted = FLOATS | F64 | INDICES;
const MODULI: Accepted = REMAINDERS | I8 | U8;

functions! {
    aclnnAdd(x: In, other: In, alpha: Scalar, out: Out) |b| add(b, x, other, alpha, out);
    aclnnAdds(x: In, other: Scalar, alpha: Scalar, out: Out) |b| add(b, x, &other, alpha, out);
    aclnnInplaceAdd(x: InOut, other: In, alpha: Scalar) |b| add(b, x, other, alpha, x);
    aclnnInplaceAdds(x: InOut, other: Scalar, alpha: Scalar) |b| add(b, x, &other, alpha, x);
    aclnnAddV3(x: Scalar, other: In, alpha: Scalar, out: Out) on BothDespiteManual |b| add(b, &x, other, alpha, out);
    aclnnAddRelu(x: In[FLOATS | INTEGERS], other: In[FLOATS | INTEGERS], alpha: Scalar, out: Out)
        |b| add_relu(b, x, other, alpha, out);
    aclnnInplaceAddRelu(x: InOut[FLOATS | INTEGERS], other: In[FLOATS | INTEGERS], alpha: Scalar)
        |b| add_relu(b, x, other, alpha, x);

    aclnnSub(x: In, other: In, alpha: Scalar, out: Out) |b| subtract(b, x, other, alpha, out);
    aclnnSubs(x: In, other: Scalar, alpha: Scalar, out: Out) |b| subtract(b, x, &other, alpha, out);
    aclnnInplaceSub(x: InOut, other: In, alpha: Scalar) |b| subtract(b, x, other, alpha, x);
    aclnnInplaceSubs(x: InOut, other: Scalar, alpha: Scalar) |b| subtract(b, x, &other, alpha, x);
    aclnnRsub(x: In[NUMBERS], other: In[NUMBERS], alpha: Scalar, out: Out) |b| subtract(b, other, x, alpha, out);
    aclnnRsubs(x: In[NUMBERS], other: Scalar, alpha: Scalar, out: Out) |b| subtract(b, &other, x, alpha, out);

    aclnnMul(x: In, other: In, out: Out) |b| b.give_promoted(&mixing(b, "Mul", x, other, common(&[x, other]))?, out);
    aclnnInplaceMul(x: InOut, other: In) |b| promoted(b, "Mul", &[x, other], x);
    aclnnMuls(x: In, other: Scalar, out: Out) |b| scale(b, x, other, out);
    aclnnInplaceMuls(x: InOut, other: Scalar) |b| scale(b, x, other, x);

    aclnnDiv(x: In, other: In, out: Out) |b| divide(b, x, other, EXACT, out);
    aclnnDivs(x: In, other: Scalar, out: Out) |b| divide(b, x, &other, EXACT, out);
    aclnnInplaceDiv(x: InOut, other: In) |b| divide(b, x, other, EXACT, x);
    aclnnInplaceDivs(x: InOut, other: Scalar) |b| divide(b, x, &other, EXACT, x);
    aclnnDivMod(x: In, other: In, mode: i32, out: Out) |b| divide(b, x, other, mode, out);
    aclnnDivMods(x: In, other: Scalar, mode: i32, out: Out) |b| divide(b, x, &other, mode, out);
    aclnnInplaceDivMod(x: InOut, other: In, mode: i32) |b| divide(b, x, other, mode, x);
    aclnnInplaceDivMods(x: InOut, other: Scalar, mode: i32) |b| divide(b, x, &other, mode, x);
    aclnnFloorDivide(x: In, other: In, out: Out) |b| divide(b, x, other, FLOOR, out);
    aclnnFloorDivides(x: In, other: Scalar, out: Out) |b| divide(b, x, &other, FLOOR, out);
    aclnnInplaceFloorDivide(x: InOut, other: In) |b| divide(b, x, other, FLOOR, x);
    aclnnInplaceFloorDivides(x: InOut, other: Scalar) |b| divide(b, x, &other, FLOOR, x);

    aclnnFmodTensor(x: In[MODULI], other: In[MODULI], out: Out) |b| promoted(b, "Mod", &[x, other], out);
    aclnnFmodScalar(x: In[MODULI], other: Scalar, out: Out) |b| promoted(b, "Mod", &[x, &other], out);
    aclnnInplaceFmodTensor(x: InOut[MODULI], other: In[MODULI]) |b| promoted(b, "Mod", &[x, other], x);
    aclnnInplaceFmodScalar(x: InOut[MODULI], other: Scalar) |b| promoted(b, "Mod", &[x, &other], x);
    aclnnRemainderTensorTensor(x: In, other: In, out: Out) |b| remainder(b, x, other, out);
    aclnnRemainderTensorScalar(x: In, other: Scalar, out: Out) |b| remainder(b, x, &other, out);
    aclnnRemainderScalarTensor(x: Scalar, other: In, out: Out) |b| remainder(b, &x, other, out);
    aclnnInplaceRemainderTensorTensor(x: InOut, other: In) |b| remainder(b, x, other, x);
    aclnnInplaceRemainderTensorScalar(x: InOut, other: Scalar) |b| remainder(b, x, &other, x);
}

// The ways to round a quotient.
const EXACT: i32 = 0;
const TRUNCATE: i32 = 1;
const FLOOR: i32 = 2;

/// Add, Mul and RealDiv take a 16-bit float beside a float32 with no cast, and on a 950 they follow strides.
fn mixing(b: &Builder, op: &'static str, x: &dyn Term, other: &dyn Term, dtype: DType) -> Result<Value> {
    let kept = |term: &dyn Term| term.tensor().filter(|it| dtype == Float32 && has(HALVES, it.dtype)).cloned();
    let are_floats = [x, other].iter().all(|term| term.tensor().is_some_and(|tensor| has(FLOATS, tensor.dtype)));
    let [x, other] = [x, other].map(|term| kept(term).filter(|_| are_floats).unwrap_or_else(|| term.cast(b, dtype)));
    let follows_strides = b.on_950() && x.rank().max(other.rank()) <= 4;
    b.kernel(op, &[&x, &other]).following_strides(follows_strides).elementwise(dtype)
}

/// The common dtype, which a 950 widens if it would round a scalar term.
fn keeping_scalars(b: &Builder, terms: &[&dyn Term]) -> DType {
    let dtype = common(terms);
    let is_rounded = |it: Scalar| dtype.round(it.float as f32, Overflow::Infinity) != it.float as f32;
    if b.on_950() && terms.iter().filter_map(|term| term.scalar()).any(is_rounded) && has(HALVES, dtype) {
        return Float32;
    }
    dtype
}

/// `x + alpha * other`.
fn axpy(b: &Builder, x: &dyn Term, other: &dyn Term, alpha: Scalar) -> Result<Value> {
    let dtype = keeping_scalars(b, &[x, other]);
    check!(dtype.is_float() || !alpha.dtype.is_float(), "alpha cannot be a float for a result of {dtype}");
    match alpha.float {
        1.0 => mixing(b, "Add", x, other, dtype),
        -1.0 => on_terms(b, "Sub", &[x, other], dtype).elementwise(dtype),
        _ => on_terms(b, "AxpyV2", &[x, other], dtype).input(&alpha.unrounded(dtype)).elementwise(dtype),
    }
}

fn add(b: &Builder, x: &dyn Term, other: &dyn Term, alpha: Scalar, out: &Value) -> Result {
    b.give_promoted(&axpy(b, x, other, alpha)?, out)
}

fn subtract(b: &Builder, x: &dyn Term, other: &dyn Term, alpha: Scalar, out: &Value) -> Result {
    add(b, x, other, alpha.negated(), out)
}

/// One function, but two kernels.
fn add_relu(b: &Builder, x: &Value, other: &Value, alpha: Scalar, out: &Value) -> Result {
    b.give_promoted(&b.map("Relu", &[&axpy(b, x, other, alpha)?])?, out)
}

fn scale(b: &Builder, x: &Value, factor: Scalar, out: &Value) -> Result {
    let product = match x.dtype {
        BFloat16 | Float16 if b.on_950() || x.dtype == BFloat16 => b.kernel("Muls", &[x]).attr("value", factor).like(x),
        _ => mixing(b, "Mul", x, &factor, common(&[x, &factor])),
    };
    b.give_promoted(&product?, out)
}

fn divide(b: &Builder, x: &Value, other: &dyn Term, mode: i32, out: &Value) -> Result {
    let dtype = common(&[x, other]);
    let exact = || match other.scalar() {
        Some(divisor) if has(HALVES, dtype) && (b.on_950() || divisor.dtype.is_float()) => {
            b.kernel("RealDiv", &[x, &divisor.to(Float32)]).following_strides(b.on_950()).like(x)
        }
        _ => mixing(b, "RealDiv", x, other, floating(dtype)),
    };
    let quotient = match mode {
        EXACT => exact(),
        TRUNCATE if dtype.is_float() => b.map("Trunc", &[&exact()?]),
        TRUNCATE => {
            let truncated = |call: &Call| ints(call, |[a, b]| a.checked_div(b).unwrap_or(-1));
            b.own("TruncateDiv", &[&b.cast(x, dtype), &other.cast(b, dtype)], truncated).elementwise(dtype)
        }
        FLOOR => match other.scalar().filter(|_| has(HALVES, dtype)) {
            Some(divisor) => b.map("FloorDiv", &[x, &divisor.to(Float32)]),
            None => on_terms(b, "FloorDiv", &[x, other], dtype).elementwise(dtype),
        },
        _ => Err(invalid!("the mode is {mode}, but must be 0, 1 or 2")),
    };
    b.give_promoted(&quotient?, out)
}

fn remainder(b: &Builder, x: &dyn Term, other: &dyn Term, out: &Value) -> Result {
    let dtype = common(&[x, other]);
    check!(has(REMAINDERS, dtype), "there is no remainder in {dtype}");
    promoted(b, "FloorMod", &[x, other], out)
}
