//! Rotary position embedding.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::{Builder, Call, Family, Graph, OpDef, Result, TensorType, Types, Value, args, check, shape};

const FUNCTION: &str = "aclnnRotaryPositionEmbedding";

pub(super) fn definitions() -> Vec<OpDef> {
    // `x * cos + cat(-x₂, x₁) * sin`, where `x₁` and `x₂` are the halves of `x` along `dim`.
    let signature = "prim.rotary(Tensor self, Tensor cos, Tensor sin, int dim)";
    vec![OpDef::primitive(signature, infer, lower).family(Family::AlongAxis).without_gradient(NoGradient::Fused)]
}

fn infer(g: &Graph, call: &Call) -> Result<TensorType> {
    let (x, dim) = (g.ty(floating(g, call, "self")?), call.int("dim"));
    let size = usize::try_from(dim).ok().and_then(|axis| x.shape.get(axis));
    check!(size.is_some_and(|size| size % 2 == 0), "dim", "must name an axis of even size in {x}, not {dim}");
    let table = g.ty(ranked(g, call, "cos", x.rank()..=x.rank())?);
    let fits = table.dtype == x.dtype && shape::broadcast("cos", &x.shape, &table.shape)? == x.shape;
    check!(fits, "cos", "is {table}, which does not broadcast to {x}");
    typed(g, call, "sin", table)?;
    Ok(x.clone())
}

/// Whether `RotaryMul` takes these shapes: batches and heads below 1000, which alone the table may be repeated along.
fn has_kernel(x: &[i64], table: &[i64]) -> bool {
    let (&[first, second, third, features], &[.., table_features]) = (x, table) else { return false };
    let repeats = |axis: usize| table[axis] != x[axis];
    let long_axes = [first, second, third].iter().filter(|&&size| size >= 1000).count();
    features % 64 == 0
        && table_features == features
        && long_axes <= 1
        && shape::numel(x) < 1000 * shape::numel(table)
        && !(repeats(0) && table[1] > 1 && table[2] > 1)
}

/// Likewise for aclnn's function, which takes any even number of features below 896.
fn has_function(x: &[i64], table: &[i64]) -> bool {
    let (&[.., features], 4) = (x, x.len()) else { return false };
    let repeated = || (0..3).filter(|&axis| table[axis] != x[axis]);
    let repeats_only_the_batch = table[0] != x[0] && table[1] > 1 && table[2] > 1;
    features < 896
        && table[3] == features
        && x[..3].iter().filter(|&&size| size >= 1000).count() <= 1
        && repeated().all(|axis| x[axis] < 1000)
        && repeated().count() < 3
        && !repeats_only_the_batch
}

fn lower(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let ([x, cos, sin], axis) = (["self", "cos", "sin"].map(|name| call.tensor(name)), call.int("dim") as usize);
    if axis == 3 && b.uses_aclnn() && b.has(FUNCTION) && has_function(&types[0].shape, &b.shape(cos)) {
        return b.ascend(FUNCTION, args![x, cos, sin; mode = 0], &types[0]);
    }
    if axis == 3 && !b.uses_aclnn() && has_kernel(&types[0].shape, &b.shape(cos)) {
        return b.ascend("RotaryMul", args![x, cos, sin], &types[0]);
    }
    let half = types[0].shape[axis] / 2;
    let (first, second) = (b.slice(x, axis, 0, half)?, b.slice(x, axis, half, 2 * half)?);
    let negated = b.op("aten.neg", args![second])?;
    let turned = b.cat(&[negated, first], axis)?;
    let (along, across) = (b.mul(x, cos)?, b.mul(turned, sin)?);
    b.add(along, across)
}
