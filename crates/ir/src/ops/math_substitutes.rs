//! Mathematical functions for a chip whose manual lacks aclnn's usual one, as the 950's does several.

use std::f64::consts::LN_2;

use crate::{Builder, DType, Result, TensorType, Value, args};

/// Functions that exist for lists of tensors too.
const ON_LISTS: [(&str, &str); 5] = [
    ("aclnnAcos", "aclnnForeachAcos"),
    ("aclnnCos", "aclnnForeachCos"),
    ("aclnnCosh", "aclnnForeachCosh"),
    ("aclnnSinh", "aclnnForeachSinh"),
    ("aclnnTan", "aclnnForeachTan"),
];

/// From here on, one is lost beside a float32's square, and below it no square overflows.
const LARGE: f64 = 1e9;

/// What `function` gives for `x`. If nothing can take its place, that is refused by its name.
pub(super) fn lower(b: &mut Builder, function: &str, x: Value, ty: &TensorType) -> Result<Value> {
    let formula = match function {
        "aclnnAcosh" => acosh,
        "aclnnAsinh" => asinh,
        "aclnnAtanh" => atanh,
        _ => {
            let on_list = ON_LISTS.iter().find(|(usual, on_list)| *usual == function && b.has(on_list));
            return b.ascend(on_list.map_or(function, |pair| pair.1), args![x], ty);
        }
    };
    let wide = b.cast(x, DType::F32)?;
    let y = formula(b, wide)?;
    b.cast(y, ty.dtype)
}

/// `log1p(t + √(t (t + 2)))` for `t = x - 1`. Below -1 that has a value, and the function has none.
fn acosh(b: &mut Builder, x: Value) -> Result<Value> {
    let (below, above) = (b.sub(x, 1.0)?, b.add(x, 1.0)?);
    let (below_root, above_root) = (b.op("aten.sqrt", args![below])?, b.op("aten.sqrt", args![above])?);
    let root = b.mul(below_root, above_root)?;
    let excess = b.add(below, root)?;
    log1p_unless_large(b, excess, x)
}

/// `log1p(|x| + x² / (1 + √(1 + x²)))`, with the sign of `x`.
fn asinh(b: &mut Builder, x: Value) -> Result<Value> {
    let (magnitude, square) = (b.op("aten.abs", args![x])?, b.op("aten.pow", args![x, 2])?);
    let radicand = b.add(square, 1.0)?;
    let root = b.op("aten.sqrt", args![radicand])?;
    let divisor = b.add(root, 1.0)?;
    let share = b.div(square, divisor)?;
    let excess = b.add(magnitude, share)?;
    let y = log1p_unless_large(b, excess, magnitude)?;
    let (is_negative, negated) = (b.op("aten.lt", args![x, 0.0])?, b.op("aten.neg", args![y])?);
    b.op("aten.where", args![is_negative, negated, y])
}

/// `log1p(excess)`, or `log(2 x)` where `x` is large.
fn log1p_unless_large(b: &mut Builder, excess: Value, x: Value) -> Result<Value> {
    let (near, logarithm) = (b.op("aten.log1p", args![excess])?, b.op("aten.log", args![x])?);
    let (is_large, far) = (b.op("aten.gt", args![x, LARGE])?, b.add(logarithm, LN_2)?);
    b.op("aten.where", args![is_large, far, near])
}

fn atanh(b: &mut Builder, x: Value) -> Result<Value> {
    let negated = b.op("aten.neg", args![x])?;
    let (up, down) = (b.op("aten.log1p", args![x])?, b.op("aten.log1p", args![negated])?);
    let twice = b.sub(up, down)?;
    b.mul(twice, 0.5)
}
