//! Arithmetic, logic and mathematical functions, element by element.

use PaddingRule::{Clamps, Dirties, Exponential, KeepsZero, Linear, Product, Quotient, Shifts};
use Property::{AbsorbsInfinity, AbsorbsSecondInfinity};

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    [arithmetic(), functions(), logic()].into_iter().flatten().collect()
}

/// An elementwise op whose formats a selector of the vendor's decides, or its kernels list.
fn selected(op_type: &'static str, shapes: ShapeRule, formats: FormatRule, padding: PaddingRule) -> VendorOp {
    VendorOp::new(op_type, shapes).family(Family::Elementwise).formats(formats, padding)
}

fn arithmetic() -> Vec<VendorOp> {
    let (agnostic, broadcasting) = (VendorOp::agnostic, VendorOp::broadcasting);
    vec![
        selected("Add", broadcast, FormatRule::Arithmetic, Linear).sample_any("aten.add(%map, {%map2,2})"),
        selected("Mul", broadcast, FormatRule::Arithmetic, Product).sample_any("aten.mul(%map, {%map2,2})"),
        selected("RealDiv", broadcast, FormatRule::Division, Quotient)
            .property(AbsorbsSecondInfinity)
            .sample_any("aten.div(%map, %positive)"),
        selected("Axpy", broadcast, FormatRule::Planar, Linear)
            .property(Property::RepeatsMatrices)
            .sample_any("aten.add(%map, %map2, alpha=3)"),
        selected("Reciprocal", alike, FormatRule::Unpadded, Dirties)
            .property(AbsorbsInfinity)
            .sample("aten.reciprocal(%positive)"),
        agnostic("Abs", Linear).sample_any("aten.abs(%map)"),
        agnostic("Adds", Shifts).sample("aten.add(%map, 2)"),
        agnostic("Muls", Linear).sample("aten.mul(%map, 2)"),
        agnostic("Neg", Linear).sample_any("aten.neg(%map)"),
        agnostic("Sign", Clamps).property(AbsorbsInfinity).sample_any("aten.sign(%map)"),
        agnostic("Square", KeepsZero).sample_any("aten.pow(%map, 2)"),
        agnostic("Ceil", Clamps).sample("aten.ceil(%map)"),
        agnostic("Floor", Clamps).sample("aten.floor(%map)"),
        agnostic("Round", Clamps).sample("aten.round(%map)"),
        agnostic("Trunc", Clamps).sample("aten.trunc(%map)"),
        broadcasting("Sub", Linear).sample_any("aten.sub(%map, %map2)").sample_any("aten.bitwise_not(%map)"),
        broadcasting("Maximum", Clamps).sample_any("aten.maximum(%map, %map2)"),
        broadcasting("Minimum", Clamps).sample_any("aten.minimum(%map, %map2)"),
        broadcasting("ClipByValueV2", Clamps).property(AbsorbsInfinity).sample_any("aten.clamp(%map, 0, 1)"),
        broadcasting("FloorDiv", Dirties).sample_any("aten.floor_divide(%map, %positive)"),
        broadcasting("FloorMod", Dirties).sample_any("aten.remainder(%map, %positive)"),
        broadcasting("Mod", Dirties).sample_any("aten.fmod(%map, %positive)"),
        broadcasting("Pow", Dirties).sample("aten.pow(%positive, %map)"),
        selected("AddN", add_n, FormatRule::Broadcast, Linear).sample("prim.add_all([%map, %map2, %positive])"),
    ]
}

fn functions() -> Vec<VendorOp> {
    let agnostic = VendorOp::agnostic;
    vec![
        agnostic("Acos", Dirties).sample("aten.acos(%map)"),
        agnostic("Acosh", Dirties).sample("aten.acosh(%positive)"),
        agnostic("Asin", Dirties).sample("aten.asin(%map)"),
        agnostic("Asinh", Dirties).sample("aten.asinh(%map)"),
        agnostic("Atan", Dirties).property(AbsorbsInfinity).sample("aten.atan(%map)"),
        agnostic("Atanh", Dirties).sample("%inside = aten.mul(%map, 0.9); aten.atanh(%inside)"),
        agnostic("Cosh", Dirties).sample("aten.cosh(%map)"),
        agnostic("Erf", Clamps).property(AbsorbsInfinity).sample("aten.erf(%map)"),
        agnostic("Erfc", Dirties).property(AbsorbsInfinity).sample("aten.erfc(%map)"),
        agnostic("Exp", Exponential).property(AbsorbsInfinity).sample("aten.exp(%map)"),
        agnostic("Expm1", Dirties).property(AbsorbsInfinity).sample("aten.expm1(%map)"),
        agnostic("Log", Dirties).sample("aten.log(%positive)"),
        agnostic("Log1p", Dirties).sample("aten.log1p(%positive)"),
        agnostic("Rsqrt", Dirties).property(AbsorbsInfinity).sample("aten.rsqrt(%positive)"),
        agnostic("Sin", Clamps).sample("aten.sin(%map)"),
        agnostic("Sinh", Dirties).sample("aten.sinh(%map)"),
        agnostic("Sqrt", KeepsZero).sample("aten.sqrt(%positive)"),
        agnostic("Tan", Dirties).sample("aten.tan(%map)"),
        selected("Cos", alike, FormatRule::Listed, Shifts).sample("aten.cos(%map)"),
        VendorOp::broadcasting("Atan2", Dirties).sample("aten.atan2(%positive, %map)"),
        VendorOp::new("Digamma", alike).sample("aten.digamma(%positive)"),
        VendorOp::new("Erfinv", alike).sample("%inside = aten.mul(%map, 0.9); aten.erfinv(%inside)"),
        VendorOp::new("Lgamma", alike).sample("aten.lgamma(%positive)"),
    ]
}

fn logic() -> Vec<VendorOp> {
    let binary = |op_type| VendorOp::broadcasting(op_type, Dirties);
    vec![
        binary("Equal").sample_any("aten.eq(%map, {%map2,2})"),
        binary("NotEqual").sample_any("aten.ne(%map, %map2)"),
        binary("Less").sample_any("aten.lt(%map, {%map2,2})"),
        binary("LessEqual").sample_any("aten.le(%map, %map2)"),
        binary("Greater").sample_any("aten.gt(%map, {%map2,2})"),
        binary("GreaterEqual").sample_any("aten.ge(%map, {%map2,2})"),
        binary("LogicalAnd").sample_any("aten.logical_and(%map, %map2)"),
        binary("LogicalOr").sample_any("aten.logical_or(%map, %map2)"),
        binary("BitwiseAnd").sample_any("aten.bitwise_and(%map, %map2)"),
        binary("BitwiseOr").sample_any("aten.bitwise_or(%map, %map2)"),
        binary("BitwiseXor").sample_any("aten.bitwise_xor(%map, %map2)"),
        VendorOp::agnostic("LogicalNot", Dirties).sample_any("aten.logical_not(%map)"),
        VendorOp::new("LeftShift", broadcast).sample_any("aten.bitwise_left_shift(%map, %positive)"),
        VendorOp::new("RightShift", broadcast).sample_any("aten.bitwise_right_shift(%map, %positive)"),
        selected("Select", select, FormatRule::Planar, Dirties).sample_any("aten.where(%flags, %map, %map2)"),
        VendorOp::new("SelectV2", broadcast).sample_any("aten.where(%row_flags, %map, %map2)"),
    ]
}

fn add_n(c: &Command) -> Result<Shapes> {
    let (count, stated) = (c.operands().count() as i64, c.int("N"));
    check!(stated == count, "N", "must be the number of inputs, {count}, not {stated}");
    broadcast(c)
}

/// The condition picks elements, or whole slices along the first axis.
fn select(c: &Command) -> Result<Shapes> {
    let (condition, x) = (c.shape("condition")?, c.shape("x1")?);
    c.require(&["x2"], x)?;
    if condition.len() > 1 || !x.starts_with(condition) {
        c.require(&["condition"], x)?;
    }
    gives([x])
}
