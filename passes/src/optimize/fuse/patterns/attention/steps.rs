//! Attention as separate steps, with the scores in 16 bits wherever that gives the same weights.

use std::ops::RangeInclusive;

use jumar_ir::{Builder, DType, Result, Target, Value, call};

use super::name::*;
use super::{Wanted, scale, scores_shape};
use crate::optimize::fuse::attention::mask::{self, Levels, either};
use crate::optimize::fuse::patterns::found::Match;

/// On a chip that saturates, the softmax kernel subtracts a row's maximum in float16, and must not overflow. With a
/// scale in this range, which float16 holds to all its digits, a float16 product gives scores within ±16376.
const SMALL_SCALES: RangeInclusive<f64> = 6.2e-5..=0.25;
/// Then adding this puts a score below all others, yet within float16's range of them.
const HIDING: f64 = -32768.0;

pub(super) fn build(b: &mut Builder, found: &Match, target: &Target, wanted: Wanted) -> Result<Value> {
    let ([q, k, v], scale) = ([Q, K, V].map(|name| found.accepted(name)), scale(found).unwrap_or(1.0));
    let dropped = |b: &mut Builder, x: Value| {
        found.tensor(BITS).map_or(Ok(x), |bits| b.make(call!(prim::ApplyDropout(x, bits, found.number(P)))))
    };
    let scores = match (target.chip.capabilities().saturates, levels_that_only_hide(b, found)) {
        (true, Some(levels)) if SMALL_SCALES.contains(&scale) => hidden_within_range(b, found, scale, levels)?,
        (true, _) => hidden_in_float32(b, found, scale)?,
        (false, levels) => hidden_as_written(b, found, scale, levels)?,
    };
    let weights = b.make(call!(aten::Softmax(scores, 3)))?;
    let weights = b.cast(weights, b.dtype(v))?;
    let kept = dropped(b, weights)?;
    let Some(dy) = found.tensor(DY) else { return b.matmul(kept, v) };
    if wanted == Wanted::ValueGrad {
        return b.make(call!(prim::Matmul(kept, dy; transpose_left = true)));
    }
    let kept_grad = b.make(call!(prim::Matmul(dy, v; transpose_right = true)))?;
    let weights_grad = dropped(b, kept_grad)?;
    let mut scores_grad = b.make(call!(aten::SoftmaxBackwardData(weights_grad, weights, 3)))?;
    if let Some(cut) = found.tensor(CUT) {
        scores_grad = filled(b, found, scores_grad, cut, 0.0)?;
    }
    let (other, turned) = if wanted == Wanted::KeyGrad { (q, true) } else { (k, false) };
    // A 16-bit product could overflow before it is scaled, and a scaled operand could underflow. So the scale goes on
    // the scores' gradient, as in PyTorch, or on a float32 product where that moves fewer bytes.
    let ([rows, columns], features) = ([q, k].map(|x| b.shape(x)[2]), b.shape(q)[3]);
    let scores_outweigh_products = rows * columns / (rows + columns) > 4 * features;
    if b.dtype(q) == DType::F16 && scale != 1.0 && scores_outweigh_products {
        let unscaled = b.make(call!(prim::Matmul(scores_grad, other; transpose_left = turned, dtype = DType::F32)))?;
        return b.mul(unscaled, scale);
    }
    let product_grad = b.mul(scores_grad, scale)?;
    b.make(call!(prim::Matmul(product_grad, other; transpose_left = turned)))
}

fn levels_that_only_hide(b: &Builder, found: &Match) -> Option<Levels> {
    let (product, sum) = (found.inner_dtype(PRODUCT)?, found.inner_dtype(SUM).unwrap_or(DType::F32));
    Levels::of(b, found.tensor(BIAS)).filter(|levels| levels.only_hide(b.ty(found.accepted(Q)), product, sum))
}

fn for_scores(b: &mut Builder, found: &Match, mask: Value) -> Result<Value> {
    mask::for_scores(b, scores_shape(found), mask)
}

fn scaled_product(b: &mut Builder, found: &Match, scale: f64) -> Result<Value> {
    let product = b.make(call!(prim::Matmul(found.accepted(Q), found.accepted(K); transpose_right = true)))?;
    b.mul(product, scale)
}

fn filled(b: &mut Builder, found: &Match, scores: Value, hidden: Value, number: f64) -> Result<Value> {
    let hidden = for_scores(b, found, hidden)?;
    b.make(call!(aten::MaskedFill(scores, hidden, number)))
}

/// The scores plus `bias`, rounded as the original sum is.
fn biased(b: &mut Builder, found: &Match, scores: Value, bias: Value) -> Result<Value> {
    let dtype = found.inner_dtype(SUM).unwrap_or(DType::F32);
    let (scores, bias) = (b.cast(scores, dtype)?, b.cast(bias, dtype)?);
    b.add(scores, bias)
}

/// The masked scores on a chip that has infinities. They stay narrow if their dtype has `levels` that do the same.
fn hidden_as_written(b: &mut Builder, found: &Match, scale: f64, levels: Option<Levels>) -> Result<Value> {
    let mut scores = scaled_product(b, found, scale)?;
    if let Some(bias) = found.tensor(BIAS) {
        let dtype = b.dtype(scores);
        scores = match levels {
            Some(Levels { finite: None, .. }) => b.cast(bias, dtype).and_then(|bias| b.add(scores, bias))?,
            // The lowest float32 would round to -inf.
            Some(Levels { infinite: false, .. }) if dtype == DType::BF16 => {
                let is_low = b.make(call!(aten::Lt(bias, 0.0)))?;
                let bias = either(b, is_low, [-1e38, 0.0], dtype)?;
                b.add(scores, bias)?
            }
            _ => biased(b, found, scores, bias)?,
        };
    }
    found.tensor(HIDDEN).map_or(Ok(scores), |hidden| filled(b, found, scores, hidden, f64::NEG_INFINITY))
}

/// The masked scores on a chip that saturates, in float32, where the softmax cannot overflow.
fn hidden_in_float32(b: &mut Builder, found: &Match, scale: f64) -> Result<Value> {
    let scores = scaled_product(b, found, scale)?;
    let scores = found.tensor(BIAS).map_or(Ok(scores), |bias| biased(b, found, scores, bias))?;
    let scores = b.cast(scores, DType::F32)?;
    found.tensor(HIDDEN).map_or(Ok(scores), |hidden| filled(b, found, scores, hidden, f64::NEG_INFINITY))
}

/// Float16 scores with the same softmax as the masked ones, of which none is infinite or far from the rest.
fn hidden_within_range(b: &mut Builder, found: &Match, scale: f64, levels: Levels) -> Result<Value> {
    let (mut q, dtype) = (found.accepted(Q), b.dtype(found.accepted(Q)));
    let bias = found.tensor(BIAS).map(|bias| b.cast(bias, DType::F32)).transpose()?;
    let low = bias.map(|bias| b.make(call!(aten::Lt(bias, 0.0)))).transpose()?;
    let Some(mut hidden) = mask::union(b, [low, found.tensor(HIDDEN)])? else {
        return scaled_product(b, found, scale);
    };
    let by_bias = bias.filter(|_| levels.infinite).map(|bias| b.make(call!(aten::Eq(bias, f64::NEG_INFINITY))));
    let infinite = mask::union(b, [by_bias.transpose()?, found.tensor(HIDDEN)])?;
    if levels.finite.is_some() {
        // A row with no zero in its mask attends evenly to the positions that have the finite level.
        let even_rows = mask::whole_rows(b, hidden)?;
        let factors = either(b, even_rows, [0.0, 1.0], dtype)?;
        q = b.mul(q, factors)?;
        let other_rows = b.make(call!(aten::BitwiseNot(even_rows)))?;
        let outranked = b.make(call!(aten::BitwiseAnd(hidden, other_rows)))?;
        hidden = mask::union(b, [Some(outranked), infinite])?.unwrap_or(outranked);
    }
    let hiding = match infinite {
        Some(infinite) => mask::whole_rows(b, infinite).and_then(|rows| either(b, rows, [f64::NAN, HIDING], dtype))?,
        None => b.full([], HIDING, dtype)?,
    };
    let product = b.make(call!(prim::Matmul(q, found.accepted(K); transpose_right = true)))?;
    let scores = if bias.is_some() {
        let (hidden, zero) = (for_scores(b, found, hidden)?, b.full([], 0.0, dtype)?);
        let bias = b.make(call!(aten::Where(hidden, hiding, zero)))?;
        b.make(call!(aten::Add(bias, product, scale)))?
    } else {
        b.mul(product, scale)?
    };
    // Unlike a sum, this hides a NaN.
    let Some(filled) = found.tensor(HIDDEN) else { return Ok(scores) };
    let filled = for_scores(b, found, filled)?;
    b.make(call!(aten::Where(filled, hiding, scores)))
}
