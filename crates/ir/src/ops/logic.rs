//! Comparisons, logic on bools and bits, and selection.

use super::pointwise::{Promotion, as_tensor, direct, operands, pointwise, result_type};
use super::precision::{computed_in, lacks_integer_instructions};
use crate::builder::Twins;
use crate::facts::OnInfinity;
use crate::gradient::NoGradient;
use crate::{Builder, Call, DType, OpDef, Result, TensorType, Value, args};

const COMPARISONS: [(&str, Twins); 6] = [
    ("aten.eq{Tensor,Scalar}(Operand self, Operand other)", ["Equal", "aclnnEqTensor"]),
    ("aten.ne{Tensor,Scalar}(Operand self, Operand other)", ["NotEqual", "aclnnNeTensor"]),
    ("aten.lt{Tensor,Scalar}(Operand self, Operand other)", ["Less", "aclnnLtTensor"]),
    ("aten.le{Tensor,Scalar}(Operand self, Operand other)", ["LessEqual", "aclnnLeTensor"]),
    ("aten.gt{Tensor,Scalar}(Operand self, Operand other)", ["Greater", "aclnnGtTensor"]),
    ("aten.ge{Tensor,Scalar}(Operand self, Operand other)", ["GreaterEqual", "aclnnGeTensor"]),
];

/// Each with its vendor op for bools, and for integers.
const BITWISE: [(&str, Twins, Twins); 3] = [
    (
        "aten.bitwise_and{Tensor,Scalar,Scalar_Tensor}(Operand self, Operand other)",
        ["LogicalAnd", "aclnnLogicalAnd"],
        ["BitwiseAnd", "aclnnBitwiseAndTensor"],
    ),
    (
        "aten.bitwise_or{Tensor,Scalar,Scalar_Tensor}(Operand self, Operand other)",
        ["LogicalOr", "aclnnLogicalOr"],
        ["BitwiseOr", "aclnnBitwiseOrTensor"],
    ),
    (
        "aten.bitwise_xor{Tensor,Scalar,Scalar_Tensor}(Operand self, Operand other)",
        ["NotEqual", "aclnnNeTensor"],
        ["BitwiseXor", "aclnnBitwiseXorTensor"],
    ),
];

/// Each with the op that it is on bools.
const LOGICAL: [(&str, &str); 4] = [
    ("aten.logical_and(Tensor self, Tensor other)", "aten.bitwise_and"),
    ("aten.logical_or(Tensor self, Tensor other)", "aten.bitwise_or"),
    ("aten.logical_xor(Tensor self, Tensor other)", "aten.bitwise_xor"),
    ("aten.logical_not(Tensor self)", "aten.bitwise_not"),
];

pub(super) fn definitions() -> Vec<OpDef> {
    use Promotion::{Bits, Common, Comparison};
    let mut definitions = vec![
        pointwise("aten.bitwise_not(Tensor self)", Bits, |b, call, ty| match ty.dtype {
            DType::Bool => b.either(["LogicalNot", "aclnnLogicalNot"], operands(call), ty),
            // Invert runs only on the AI CPU.
            _ => b.either(["Sub", "aclnnSub"], args![-1, call.operand()], ty),
        })
        .without_gradient(NoGradient::GivesNoFloats),
        direct(
            "aten.bitwise_left_shift{Tensor,Tensor_Scalar,Scalar_Tensor}(Operand self, Operand other)",
            Bits,
            ["LeftShift", "aclnnLeftShift"],
        )
        .without_gradient(NoGradient::GivesNoFloats),
        direct(
            "aten.bitwise_right_shift{Tensor,Tensor_Scalar,Scalar_Tensor}(Operand self, Operand other)",
            Bits,
            ["RightShift", "aclnnRightShift"],
        )
        .without_gradient(NoGradient::GivesNoFloats),
        // IsNan and IsInf have no AI Core kernels on the 910A.
        OpDef::composite("aten.isnan(Tensor self)", |b, call| b.op("aten.ne", args![call.operand(), call.operand()])),
        OpDef::composite("aten.isinf(Tensor self)", |b, call| {
            let magnitude = b.op("aten.abs", operands(call))?;
            b.op("aten.eq", args![magnitude, f64::INFINITY])
        }),
        pointwise("aten.where{self}(Tensor condition, Tensor self, Tensor other)", Common, lower_where)
            .gradients(|s| {
                vec![s.none(), s.term("condition").select(s.grad(), 0), s.term("condition").select(0, s.grad())]
            })
            .masks("self", |b, call| b.op("aten.bitwise_not", args![call.arg("condition")]))
            .masks("other", |_, call| Ok(call.tensor("condition")))
            .on_infinity(OnInfinity::Picks),
        OpDef::composite("aten.where.Scalar(Tensor condition, Operand self, Operand other)", |b, call| {
            let dtype = result_type(b, call.args().skip(1));
            let (chosen, other) = (as_tensor(b, call.arg("self"), dtype)?, as_tensor(b, call.arg("other"), dtype)?);
            b.op("aten.where", args![call.operand(), chosen, other])
        }),
        OpDef::composite("aten.masked_fill{Scalar,Tensor}(Tensor self, Tensor mask, Operand value)", |b, call| {
            let value = as_tensor(b, call.arg("value"), b.dtype(call.operand()))?;
            b.op("aten.where", args![call.arg("mask"), value, call.operand()])
        }),
    ];
    definitions.extend(COMPARISONS.map(|(signature, twins)| {
        pointwise(signature, Comparison, move |b, call, ty| lower_comparison(b, call, twins, ty))
            .without_gradient(NoGradient::GivesNoFloats)
            .on_infinity(OnInfinity::Reads)
    }));
    definitions.extend(BITWISE.map(|(signature, on_bools, on_integers)| {
        pointwise(signature, Bits, move |b, call, ty| {
            b.either(if ty.dtype == DType::Bool { on_bools } else { on_integers }, operands(call), ty)
        })
        .without_gradient(NoGradient::GivesNoFloats)
    }));
    definitions.extend(LOGICAL.map(|(signature, bitwise)| {
        OpDef::composite(signature, move |b, call| {
            let mut call = call.clone();
            for operand in call.operands_mut() {
                *operand = b.cast(*operand, DType::Bool)?;
            }
            b.op(bitwise, operands(&call))
        })
    }));
    definitions
}

fn lower_comparison(b: &mut Builder, call: &Call, twins: Twins, ty: &TensorType) -> Result<Value> {
    // Without an instruction these round to float32, or take a difference that can overflow.
    let is_inexact = matches!(twins[0], "Less" | "Greater" | "GreaterEqual") && lacks_integer_instructions(b);
    if is_inexact && b.dtype(call.operand()) == DType::I32 {
        return computed_in(b, call, DType::I64, ty.dtype);
    }
    b.either(twins, operands(call), ty)
}

fn lower_where(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let dtype = match ty.dtype {
        // No kernel selects bools, and they take int32 through float32.
        DType::Bool if !b.uses_aclnn() => DType::U8,
        DType::I32 => DType::I64,
        dtype => dtype,
    };
    let given = [call.operand(), b.cast(call.tensor("self"), dtype)?, b.cast(call.tensor("other"), dtype)?];
    // Select takes blocked formats, and SelectV2 broadcasts.
    let op_type = if given.iter().all(|&operand| b.shape(operand) == ty.shape) { "Select" } else { "SelectV2" };
    let selected = b.either([op_type, "aclnnSWhere"], args![given[0], given[1], given[2]], &ty.with_dtype(dtype))?;
    b.cast(selected, ty.dtype)
}
