//! Arithmetic, comparisons and logic.

use jumar_ir::{DType, Scalar};

use super::{Table, each};
use crate::expr::Unary;
use crate::refusal::{Refusal, Result};
use crate::site::Site;

pub(super) const TABLE: Table = &[
    ("Add", |s| add(s, 1.0)),
    ("Sub", |s| real(s).and(each(s, |[x, y]| x - y))),
    ("aclnnAdd Axpy", |s| add(s, s.float("alpha"))),
    ("aclnnSub", |s| real(s).and(each(s, |[x, y]| x - y * s.float("alpha")))),
    ("Adds", |s| each(s, |[x]| x + s.float("value"))),
    ("aclnnAdds", |s| real(s).and(each(s, |[x]| x + s.float("other") * s.float("alpha")))),
    ("Mul aclnnMul LogicalAnd aclnnLogicalAnd", |s| {
        let is_logical = s.types[0].dtype == DType::Bool;
        each(s, |[x, y]| if is_logical { x.ne(0.0).pick(y.ne(0.0).truth(), 0.0) } else { x * y })
    }),
    ("Muls", |s| each(s, |[x]| x * s.float("value"))),
    ("aclnnMuls", |s| real(s).and(each(s, |[x]| x * s.float("other")))),
    ("RealDiv aclnnDiv", |s| each(s, |[x, y]| x / y)),
    ("aclnnAddcmul", |s| real(s).and(each(s, |[x, y, z]| x + y * z * s.float("value")))),
    ("AddN", |s| {
        let space = s.over_result()?;
        let sum = s.operands().skip(1).try_fold(space.broadcast(s.operand())?, |sum, x| Ok(sum + space.broadcast(x)?));
        space.give(0, sum?)
    }),
    ("Neg aclnnNeg", |s| each(s, |[x]| -x)),
    ("Abs aclnnAbs", |s| each(s, |[x]| x.abs())),
    ("Floor aclnnFloor", |s| each(s, |[x]| x.apply(Unary::Floor))),
    ("Ceil aclnnCeil", |s| each(s, |[x]| x.apply(Unary::Ceil))),
    ("Square", |s| each(s, |[x]| x * x)),
    ("Sqrt aclnnSqrt", |s| each(s, |[x]| x.apply(Unary::Sqrt))),
    ("Rsqrt aclnnRsqrt", |s| each(s, |[x]| x.rsqrt())),
    ("Reciprocal aclnnReciprocal", |s| each(s, |[x]| 1.0 / x)),
    ("aclnnPowTensorScalar", |s| match s.float("exponent") {
        0.5 => each(s, |[x]| x.apply(Unary::Sqrt)),
        -0.5 => each(s, |[x]| x.rsqrt()),
        -1.0 => each(s, |[x]| 1.0 / x),
        2.0 => each(s, |[x]| x * x),
        3.0 => each(s, |[x]| x * x * x),
        -2.0 => each(s, |[x]| 1.0 / (x * x)),
        _ => Err(Refusal::Op),
    }),
    ("aclnnExp", |s| each(s, |[x]| x.exp())),
    ("Exp", |s| is_natural(s).and(each(s, |[x]| x.exp()))),
    ("aclnnLog", |s| each(s, |[x]| x.apply(Unary::Log))),
    ("Log", |s| is_natural(s).and(each(s, |[x]| x.apply(Unary::Log)))),
    ("Erf aclnnErf", |s| each(s, |[x]| x.apply(Unary::Erf))),
    ("Maximum aclnnMaximum", |s| each(s, |[x, y]| x.max(y))),
    ("Minimum aclnnMinimum", |s| each(s, |[x, y]| x.min(y))),
    ("ClipByValueV2 aclnnClampTensor", |s| each(s, |[x, low, high]| x.max(low).min(high))),
    ("aclnnClamp aclnnHardtanh", |s| each(s, |[x]| x.max(bound(s, "clipValueMin")).min(bound(s, "clipValueMax")))),
    ("Equal aclnnEqTensor", |s| each(s, |[x, y]| x.eq(y).truth())),
    ("NotEqual aclnnNeTensor", |s| each(s, |[x, y]| x.ne(y).truth())),
    ("Less aclnnLtTensor", |s| each(s, |[x, y]| x.lt(y).truth())),
    ("LessEqual aclnnLeTensor", |s| each(s, |[x, y]| x.le(y).truth())),
    ("Greater aclnnGtTensor", |s| each(s, |[x, y]| x.gt(y).truth())),
    ("GreaterEqual aclnnGeTensor", |s| each(s, |[x, y]| x.ge(y).truth())),
    ("LogicalOr aclnnLogicalOr", |s| each(s, |[x, y]| x.ne(0.0).pick(1.0, y.ne(0.0).truth()))),
    ("LogicalNot aclnnLogicalNot", |s| each(s, |[x]| x.eq(0.0).truth())),
    ("SelectV2 aclnnSWhere", select),
    // Its other form picks whole slices.
    ("Select", |s| if s.input_type(0)?.shape == s.types[0].shape { select(s) } else { Err(Refusal::Op) }),
];

fn add<'t>(s: &'t Site<'t>, alpha: f64) -> Result<()> {
    if (s.types[0].dtype, alpha) == (DType::I64, 1.0) {
        s.count()
    } else {
        real(s).and(each(s, |[x, y]| x + y * alpha))
    }
}

fn select(s: &Site<'_>) -> Result<()> {
    each(s, |[condition, x, y]| condition.ne(0.0).pick(x, y))
}

/// A sum of bools would leave 0 and 1.
fn real(s: &Site<'_>) -> Result<()> {
    if s.types[0].dtype.is_float() { Ok(()) } else { Err(Refusal::Type) }
}

fn is_natural(s: &Site<'_>) -> Result<()> {
    let given = [("base", -1.0), ("scale", 1.0), ("shift", 0.0)];
    if given.iter().all(|&(name, usual)| s.float_or(name, usual) == usual) { Ok(()) } else { Err(Refusal::Op) }
}

/// An attribute as the result's dtype holds it.
fn bound(s: &Site<'_>, name: &str) -> f64 {
    Scalar::Float(s.float(name)).rounded_to(s.types[0].dtype).as_f64()
}
