//! Comparisons, logic, bits and selection.

use super::elementwise::{Term, applied, common, on_terms, promoted};
use super::prelude::*;

const BITS: Accepted = INTEGERS | BOOL;
const FILLABLE: Accepted = FLOATS | I8 | INDICES | BOOL;

/// An op type for integers, and the one for bools.
type Bitwise = [&'static str; 2];
const AND: Bitwise = ["BitwiseAnd", "LogicalAnd"];
const OR: Bitwise = ["BitwiseOr", "LogicalOr"];
const XOR: Bitwise = ["BitwiseXor", "NotEqual"];
const NOT: Bitwise = ["Invert", "LogicalNot"];

functions! {
    aclnnEqTensor(x: In, other: In, out: Out) |b| compare(b, "Equal", x, other, out);
    aclnnEqScalar(x: In, other: Scalar, out: Out) |b| compare(b, "Equal", x, &other, out);
    aclnnInplaceEqTensor(x: InOut, other: In) |b| compare(b, "Equal", x, other, x);
    aclnnInplaceEqScalar(x: InOut, other: Scalar) |b| compare(b, "Equal", x, &other, x);
    aclnnNeTensor(x: In, other: In, out: Out) |b| compare(b, "NotEqual", x, other, out);
    aclnnNeScalar(x: In, other: Scalar, out: Out) |b| compare(b, "NotEqual", x, &other, out);
    aclnnInplaceNeTensor(x: InOut, other: In) |b| compare(b, "NotEqual", x, other, x);
    aclnnInplaceNeScalar(x: InOut, other: Scalar) |b| compare(b, "NotEqual", x, &other, x);
    aclnnLtTensor(x: In, other: In, out: Out) |b| compare(b, "Less", x, other, out);
    aclnnLtScalar(x: In, other: Scalar, out: Out) |b| compare(b, "Less", x, &other, out);
    aclnnInplaceLtTensor(x: InOut, other: In) |b| compare(b, "Less", x, other, x);
    aclnnInplaceLtScalar(x: InOut, other: Scalar) |b| compare(b, "Less", x, &other, x);
    aclnnLeTensor(x: In, other: In, out: Out) |b| compare(b, "LessEqual", x, other, out);
    aclnnLeScalar(x: In, other: Scalar, out: Out) |b| compare(b, "LessEqual", x, &other, out);
    aclnnInplaceLeTensor(x: InOut, other: In) |b| compare(b, "LessEqual", x, other, x);
    aclnnInplaceLeScalar(x: InOut, other: Scalar) |b| compare(b, "LessEqual", x, &other, x);
    aclnnGtTensor(x: In, other: In, out: Out) |b| compare(b, "Greater", x, other, out);
    aclnnGtScalar(x: In, other: Scalar, out: Out) |b| compare(b, "Greater", x, &other, out);
    aclnnInplaceGtTensor(x: InOut, other: In) |b| compare(b, "Greater", x, other, x);
    aclnnInplaceGtScalar(x: InOut, other: Scalar) |b| compare(b, "Greater", x, &other, x);
    aclnnGeTensor(x: In, other: In, out: Out) |b| compare(b, "GreaterEqual", x, other, out);
    aclnnGeScalar(x: In, other: Scalar, out: Out) |b| compare(b, "GreaterEqual", x, &other, out);
    aclnnInplaceGeTensor(x: InOut, other: In) |b| compare(b, "GreaterEqual", x, other, x);
    aclnnInplaceGeScalar(x: InOut, other: Scalar) |b| compare(b, "GreaterEqual", x, &other, x);
    aclnnEqual(x: In, other: In, out: Out[BOOL]) |b| all_equal(b, x, other, out);
    aclnnIsClose(x: In, other: In, rtol: f64, atol: f64, equal_nan: bool, out: Out[BOOL]) |b| {
        check!(x.dtype == other.dtype, "the tensors must have one dtype");
        let step = b.kernel("IsClose", &[x, other]).attr("rtol", rtol).attr("atol", atol).attr("equal_nan", equal_nan);
        b.give(&step.elementwise(Bool)?, out)
    };
    aclnnIsInTensorScalar(x: In[NUMBERS], wanted: Scalar, _unique: bool, invert: bool, out: Out[BOOL])
        |b| compare(b, if invert { "NotEqual" } else { "Equal" }, x, &wanted, out);
    aclnnIsInScalarTensor(wanted: Scalar, x: In[NUMBERS], _unique: bool, invert: bool, out: Out[BOOL])
        on BothDespiteManual |b| contains(b, x, wanted, invert, out);

    aclnnIsFinite(x: In, out: Out[BOOL]) |b| applied(b, "IsFinite", x, |x| x.is_finite().into(), Bool, out);
    aclnnIsInf(x: In, out: Out[BOOL]) |b| applied(b, "IsInf", x, |x| x.is_infinite().into(), Bool, out);
    aclnnIsPosInf(x: In[FLOATS | BITS], out: Out[BOOL])
        |b| applied(b, "IsPosInf", x, |x| (x == f32::INFINITY).into(), Bool, out);
    aclnnIsNegInf(x: In[FLOATS | BITS], out: Out[BOOL])
        |b| applied(b, "IsNegInf", x, |x| (x == f32::NEG_INFINITY).into(), Bool, out);
    aclnnSignbit(x: In, out: Out[BOOL]) |b| applied(b, "Signbit", x, |x| x.is_sign_negative().into(), Bool, out);

    aclnnLogicalNot(x: In, out: Out) |b| logical(b, NOT, &[x], out);
    aclnnInplaceLogicalNot(x: InOut) |b| logical(b, NOT, &[x], x);
    aclnnLogicalAnd(x: In, other: In, out: Out) |b| logical(b, AND, &[x, other], out);
    aclnnInplaceLogicalAnd(x: InOut, other: In) |b| logical(b, AND, &[x, other], x);
    aclnnLogicalOr(x: In, other: In, out: Out) |b| logical(b, OR, &[x, other], out);
    aclnnInplaceLogicalOr(x: InOut, other: In) |b| logical(b, OR, &[x, other], x);
    aclnnLogicalXor(x: In, other: In, out: Out) |b| logical(b, XOR, &[x, other], out);

    aclnnBitwiseNot(x: In[BITS], out: Out) |b| bitwise(b, NOT, &[x], out);
    aclnnBitwiseAndTensor(x: In[BITS], other: In[BITS], out: Out) |b| bitwise(b, AND, &[x, other], out);
    aclnnBitwiseAndScalar(x: In[BITS], other: Scalar, out: Out) |b| bitwise(b, AND, &[x, &other], out);
    aclnnInplaceBitwiseAndTensor(x: InOut[BITS], other: In[BITS]) |b| bitwise(b, AND, &[x, other], x);
    aclnnInplaceBitwiseAndScalar(x: InOut[BITS], other: Scalar) |b| bitwise(b, AND, &[x, &other], x);
    aclnnBitwiseOrTensor(x: In[BITS], other: In[BITS], out: Out) |b| bitwise(b, OR, &[x, other], out);
    aclnnBitwiseOrScalar(x: In[BITS], other: Scalar, out: Out) |b| bitwise(b, OR, &[x, &other], out);
    aclnnInplaceBitwiseOrTensor(x: InOut[BITS], other: In[BITS]) |b| bitwise(b, OR, &[x, other], x);
    aclnnInplaceBitwiseOrScalar(x: InOut[BITS], other: Scalar) |b| bitwise(b, OR, &[x, &other], x);
    aclnnBitwiseXorTensor(x: In[BITS], other: In[BITS], out: Out) |b| bitwise(b, XOR, &[x, other], out);
    aclnnBitwiseXorScalar(x: In[BITS], other: Scalar, out: Out) |b| bitwise(b, XOR, &[x, &other], out);
    aclnnInplaceBitwiseXorTensor(x: InOut[BITS], other: In[BITS]) |b| bitwise(b, XOR, &[x, other], x);
    aclnnInplaceBitwiseXorScalar(x: InOut[BITS], other: Scalar) |b| bitwise(b, XOR, &[x, &other], x);
    aclnnLeftShift(x: In[INTEGERS], bits: In[INTEGERS], out: Out) |b| promoted(b, "LeftShift", &[x, bits], out);
    aclnnLeftShifts(x: In[INTEGERS], bits: Scalar, out: Out) |b| bitwise(b, ["LeftShift"; 2], &[x, &bits], out);
    aclnnRightShift(x: In[INTEGERS], bits: In[INTEGERS], out: Out) |b| promoted(b, "RightShift", &[x, bits], out);

    aclnnSWhere(condition: In[BOOL | U8], x: In, other: In, out: Out) |b| {
        let dtype = promote(x.dtype, other.dtype);
        let step = b.kernel("SelectV2", &[&b.cast(condition, Bool), &b.cast(x, dtype), &b.cast(other, dtype)]);
        b.give_promoted(&step.elementwise(dtype)?, out)
    };
    aclnnInplaceMaskedFillScalar(x: InOut[FILLABLE], mask: In[BOOL], value: Scalar)
        |b| masked_fill(b, x, mask, &value.to(x.dtype));
    aclnnInplaceMaskedFillTensor(x: InOut[FILLABLE], mask: In[BOOL], value: In)
        |b| masked_fill(b, x, mask, &b.cast(value, x.dtype));
}

fn compare(b: &Builder, op: &'static str, x: &Value, other: &dyn Term, out: &Value) -> Result {
    b.give(&on_terms(b, op, &[x, other], common(&[x, other])).elementwise(Bool)?, out)
}

fn all_equal(b: &Builder, x: &Value, other: &Value, out: &Value) -> Result {
    check!(out.len() == 1, "the output must have one element");
    if x.shape != other.shape || x.is_empty() {
        return super::create::fill(b, &constant((x.shape == other.shape).into(), Bool), out);
    }
    b.give(&on_terms(b, "TensorEqual", &[x, other], common(&[x, other])).like(out)?, out)
}

fn contains(b: &Builder, x: &Value, wanted: Scalar, invert: bool, out: &Value) -> Result {
    let equal = on_terms(b, "Equal", &[x, &wanted], common(&[x, &wanted])).elementwise(Bool)?;
    let found = b.kernel("ReduceAny", &[&equal]).ints(&[]).result(Bool, &[])?;
    b.give(&if invert { b.map("LogicalNot", &[&found])? } else { found }, out)
}

fn logical(b: &Builder, [_, op]: Bitwise, terms: &[&dyn Term], out: &Value) -> Result {
    b.give(&on_terms(b, op, terms, Bool).elementwise(Bool)?, out)
}

fn bitwise(b: &Builder, ops: Bitwise, terms: &[&dyn Term], out: &Value) -> Result {
    let dtype = common(terms);
    check!(!dtype.is_float(), "a bitwise op takes no floats");
    promoted(b, ops[usize::from(dtype == Bool)], terms, out)
}

fn masked_fill(b: &Builder, x: &Value, mask: &Value, value: &Value) -> Result {
    check!(value.len() == 1, "the value must have one element");
    b.broadcast(mask, &x.shape)?;
    b.give(&b.kernel("MaskedFill", &[x, mask, value]).like(x)?, x)
}
