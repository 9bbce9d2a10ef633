//! Batch normalisation as sums and elementwise ops, for generated kernels to share with its neighbours.
//!
//! aclop's kernels are such steps already. aclnn's function is one piece, which nothing can join.

use std::ops::RangeInclusive;

use super::super::arguments::along_channels;
use super::{RUNNING, aclnn, population};
use crate::{Builder, Call, DType, Result, Shape, Value, Values, args, shape};

/// A core holds a smaller channel at once, and so reads it only once in any case.
const LEAST_POPULATION: f64 = 16384.0;
const RUN_LENGTHS: RangeInclusive<i64> = 256..=2048;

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
    let count = population(b, x);
    let [mean, variance] = moments(b, x, count, has_no_offset)?;
    let centred = less_mean(b, x, mean)?;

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

/// The mean and the variance of each channel.
fn moments(b: &mut Builder, x: Value, count: f64, has_no_offset: bool) -> Result<[Value; 2]> {
    let averaged = |b: &mut Builder, terms| channel_sum(b, terms).and_then(|sum| b.div(sum, count));
    if let Some(run) = run_length(&b.shape(x)).filter(|_| !has_no_offset && count >= LEAST_POPULATION) {
        return moments_of_runs(b, x, run);
    }
    let mean = averaged(b, x)?;
    let spread = if has_no_offset { b.cast(x, DType::F32)? } else { less_mean(b, x, mean)? };
    let variance = b.mul(spread, spread).and_then(|squares| averaged(b, squares))?;
    if !has_no_offset {
        return Ok([mean, variance]);
    }
    let excess = b.mul(mean, mean)?;
    Ok([mean, b.sub(variance, excess).and_then(|rest| b.op("aten.relu", args![rest]))?])
}

/// The length of the runs that the maps can be cut into, each of which a core holds at once.
fn run_length(shape: &[i64]) -> Option<i64> {
    RUN_LENGTHS.rev().find(|&length| length % 16 == 0 && shape::numel(&shape[2..]) % length == 0)
}

/// Reads the map once, and is as exact as centring it: the variance is that within the runs plus that between them.
fn moments_of_runs(b: &mut Builder, x: Value, length: i64) -> Result<[Value; 2]> {
    let mean = |b: &mut Builder, terms, axes: &[i64]| b.op("aten.mean.dim", args![terms, axes, true]);
    let squared_from = |b: &mut Builder, terms, centre| b.sub(terms, centre).and_then(|rest| b.mul(rest, rest));
    let (shape, wide) = (b.shape(x), b.cast(x, DType::F32)?);
    let runs = b.reshape(wide, [shape[0], shape[1], -1, length])?;
    let means = mean(b, runs, &[3])?;
    let within = squared_from(b, runs, means).and_then(|squares| mean(b, squares, &[3]))?;
    let whole = mean(b, means, &[0, 2])?;
    let both = squared_from(b, means, whole).and_then(|between| b.add(within, between))?;
    let variance = mean(b, both, &[0, 2])?;
    Ok([b.reshape(whole, [shape[1]])?, b.reshape(variance, [shape[1]])?])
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
