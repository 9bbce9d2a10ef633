//! Batch normalisation as sums and elementwise ops, for generated kernels to share with its neighbours.
//!
//! aclop's kernels are such steps already. aclnn's function is one piece, which nothing can join.

use super::super::arguments::along_channels;
use super::{RUNNING, aclnn};
use crate::{Builder, Call, DType, Result, Shape, Value, Values, args};

pub(super) fn are_wanted(b: &Builder) -> bool {
    b.uses_aclnn() && b.target().has_kernels()
}

pub(super) fn channel_sum(b: &mut Builder, x: Value) -> Result<Value> {
    let wide = b.cast(x, DType::F32)?;
    b.sum(wide, (0..b.rank(x) as i64).filter(|&axis| axis != 1).collect::<Shape>(), false)
}

/// The results of `prim.batch_norm`. A map that `has_no_offset` gives both its moments in one pass.
pub(super) fn train(b: &mut Builder, call: &Call, has_no_offset: bool) -> Result<Values> {
    let (x, momentum) = (call.operand(), call.float("momentum"));
    let count = (b.ty(x).numel() / b.shape(x)[1]) as f64;
    let sum = channel_sum(b, x)?;
    let mean = b.div(sum, count)?;
    let centred = less_mean(b, x, mean)?;
    let spread = if has_no_offset { b.cast(x, DType::F32)? } else { centred };
    let squares = b.mul(spread, spread).and_then(|squares| channel_sum(b, squares))?;
    let mut variance = b.div(squares, count)?;
    if has_no_offset {
        let excess = b.mul(mean, mean)?;
        variance = b.sub(variance, excess).and_then(|rest| b.op("aten.relu", args![rest]))?;
    }

    let invstd = b.add(variance, call.float("eps")).and_then(|shifted| b.op("aten.rsqrt", args![shifted]))?;
    let factor = b.mul(call.tensor("weight"), invstd)?;
    let (factor, bias) = (along_channels(b, factor, b.rank(x))?, along_channels(b, call.tensor("bias"), b.rank(x))?);
    let y = b.mul(centred, factor).and_then(|scaled| b.add(scaled, bias))?;
    let mut results = Values::from_iter([b.cast(y, b.dtype(x))?, mean, variance]);
    if call.has(RUNNING[0]) {
        for (name, new, share) in
            [(RUNNING[0], mean, momentum), (RUNNING[1], variance, momentum * count / (count - 1.0).max(1.0))]
        {
            let kept = b.mul(call.tensor(name), 1.0 - momentum)?;
            results.push(b.op("aten.add", args![kept, new, share])?);
        }
    }
    Ok(results)
}

pub(super) fn parameter_grads(b: &mut Builder, call: &Call) -> Result<Values> {
    let (grad, centred) = (call.operand(), less_mean(b, call.tensor("input"), call.tensor("mean"))?);
    let along = b.mul(grad, centred).and_then(|products| channel_sum(b, products))?;
    let invstd = aclnn::inverse_deviation(b, call)?;
    Ok([b.mul(along, invstd)?, channel_sum(b, grad)?].into())
}

fn less_mean(b: &mut Builder, x: Value, mean: Value) -> Result<Value> {
    let mean = along_channels(b, mean, b.rank(x))?;
    b.sub(x, mean)
}
