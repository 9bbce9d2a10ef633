//! The fused op types of attention.

use super::compute::{add, map, mul, scaled, sum, sum_to};
use super::indexing::select;
use super::matmul::product;
use super::movement::{concat, split_evenly};
use super::random::unpack_bits;
use super::reduce::MAX;
use super::shape::{count, dims, expand, expect, resized, sizes};
use super::softmax::{softmax, softmax_grad};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("ScaledMaskedSoftmax", masked_softmax),
    Kernel::new("ScaledMaskedSoftmaxGrad", masked_softmax_grad),
    Kernel::new("RotaryMul", rotary),
    Kernel::new("RotaryMulGrad", rotary_grad),
    Kernel::new("FlashAttentionScore", flash).reading_mask(4),
    Kernel::new("FlashAttentionScoreGrad", flash_grad).reading_mask(5),
];

/// The mask of a ScaledMaskedSoftmax or its gradient, which is input `index` and is true where a score is hidden.
fn softmax_mask(call: &Call, index: usize) -> Result<Tensor> {
    let shape = dims::<4>("x", call.input(0)?)?;
    let aligned = shape[2..].iter().all(|size| size.is_multiple_of(32) && *size <= 4096);
    require!(aligned, "the last two axes of {shape:?} must be multiples of 32, up to 4096");
    require!(!call.flag("fixed_triu_mask")?, "fixed_triu_mask is reserved, and must be false");
    let mask = call.input(index)?;
    require!(dims::<4>("mask", mask)?[2..] == shape[2..], "mask {:?} may broadcast only over N and C", mask.shape());
    expand(mask, &shape)
}

fn masked_softmax(call: &Call) -> Outputs {
    let (mask, scale) = (softmax_mask(call, 1)?, call.float("scale")?);
    let scores = map([call.input(0)?, &mask], |[x, hidden]| x * scale * (1.0 - hidden) - 10000.0 * hidden)?;
    Ok(vec![softmax(&scores, &[3], false)])
}

fn masked_softmax_grad(call: &Call) -> Outputs {
    let ([dy, y], mask, scale) = (call.first()?, softmax_mask(call, 2)?, call.float("scale")?);
    Ok(vec![map([&softmax_grad(y, dy, &[3])?, &mask], |[dx, hidden]| dx * scale * (1.0 - hidden))?])
}

fn rotary_inputs<'a>(call: &'a Call) -> Result<[&'a Tensor; 3]> {
    let [x, cos, sin] = call.first()?;
    let (shape, table) = (dims::<4>("x", x)?, dims::<4>("r1", cos)?);
    expect("r2", sin, &table)?;
    require!(shape[3].is_multiple_of(64), "the last axis of x {shape:?} must be a multiple of 64");
    let fits = table[3] == shape[3] && (0..3).all(|axis| table[axis] == 1 || table[axis] == shape[axis]);
    require!(fits && x.len() <= 1024 * cos.len(), "r1 {table:?} must broadcast to x {shape:?} at most 1024 times");
    Ok([x, cos, sin])
}

/// The halves `(a, b)` of the last axis as `(-b, a)`.
fn quarter_turn(x: &Tensor) -> Result<Tensor> {
    let halves = split_evenly(x, 3, 2)?;
    concat(&[&scaled(&halves[1], -1.0)?, &halves[0]], 3)
}

fn rotary(call: &Call) -> Outputs {
    let [x, cos, sin] = rotary_inputs(call)?;
    Ok(vec![map([x, cos, &quarter_turn(x)?, sin], |[x, cos, turned, sin]| x * cos + turned * sin)?])
}

fn rotary_grad(call: &Call) -> Outputs {
    let ([x, cos, sin], dy) = (rotary_inputs(call)?, call.input(3)?);
    expect("dy", dy, x.shape())?;
    let dx = map([dy, cos, &quarter_turn(&mul(dy, sin)?)?], |[dy, cos, turned]| dy * cos - turned)?;
    if !call.flag("need_backward")? {
        return Ok(vec![dx, call.unwritten(1), call.unwritten(2)]);
    }
    Ok(vec![dx, sum_to(&mul(dy, x)?, cos.shape()), sum_to(&mul(dy, &quarter_turn(x)?)?, sin.shape())])
}

/// The statistics of each row of scores are stored this many times over.
const STATISTIC_COPIES: usize = 8;
/// The edge of the one causal mask that sparse modes 2 to 4 take, whatever the sequences' lengths.
const CAUSAL_MASK: usize = 2048;

/// Replaces a hidden score, whatever it was: the kernel selects, and adds nothing.
const HIDDEN: f32 = f32::MIN;
/// The sum that is stored for a row with no weights. It is all that the gradient knows of such a row.
const EMPTY_ROW: f32 = f32::MAX;

/// Flash attention with every operand as `[batch, heads, sequence, features]`.
struct Attention {
    /// The order of axes that leads to this layout from the command's, once heads and features are apart.
    order: [usize; 4],
    /// Whether the command's layout has heads and features in one axis.
    joined: bool,
    query: Tensor,
    /// With each head repeated for all query heads that share it, like `value`.
    key: Tensor,
    value: Tensor,
    shared_heads: usize,
}

impl Attention {
    fn new(call: &Call) -> Result<Self> {
        let layouts = [("BNSD", [0, 1, 2, 3]), ("BSND", [0, 2, 1, 3]), ("BSH", [0, 2, 1, 3]), ("SBH", [1, 2, 0, 3])];
        let (order, joined) = (call.choice("input_layout", &layouts)?, call.text("input_layout")?.len() == 3);
        let ([query, key, value], heads) = (call.first()?, sizes(&[call.int("head_num")?])?[0]);
        let features = query.shape().last().unwrap_or(&0) / if joined { heads.max(1) } else { 1 };
        let widest = if call.strict { 512 } else { 768 };
        require!((1..=widest).contains(&features), "a head has {features} features, and must have 1 to {widest}");
        if call.strict {
            expect("value", value, key.shape())?;
        }
        let head_axis = if joined { 2 } else { order[1] };
        let shared_heads = key.shape().get(head_axis).unwrap_or(&0) / if joined { features } else { 1 };
        let (query, key, value) = (query.clone(), key.clone(), value.clone());
        let given = Self { order, joined, query, key, value, shared_heads };
        let query = given.arrange(&given.query, heads)?;
        let (key, value) = (given.arrange(&given.key, shared_heads)?, given.arrange(&given.value, shared_heads)?);
        let shape = query.shape();
        let fits = shape[1] == heads && heads.is_multiple_of(shared_heads) && key.shape()[0] == shape[0];
        require!(fits, "query {shape:?} and key {:?}, as BNSD, do not fit head_num {heads}", key.shape());
        expect("value, as BNSD,", &value, &resized(key.shape(), 3, value.shape()[3].min(features)))?;
        let sources: Vec<_> = (0..heads).map(|head| head / (heads / shared_heads)).collect();
        Ok(Self { query, key: select(&key, 1, &sources), value: select(&value, 1, &sources), ..given })
    }

    fn arrange(&self, x: &Tensor, heads: usize) -> Result<Tensor> {
        let shape = match *x.shape() {
            [a, b, hidden] if self.joined => [a, b, heads, hidden / heads.max(1)],
            [a, b, c, features] if !self.joined => [a, b, c, features],
            _ => [0; 4],
        };
        require!(!x.is_empty() && count(&shape) == x.len(), "{:?} does not fit input_layout", x.shape());
        Ok(x.reshaped(&shape).permuted(&self.order))
    }

    fn restore(&self, x: &Tensor) -> Tensor {
        let mut inverse = [0, 1, 2, 3];
        inverse.sort_by_key(|&axis| self.order[axis]);
        let x = x.permuted(&inverse);
        if self.joined { x.reshaped(&[x.shape()[0], x.shape()[1], count(&x.shape()[2..])]) } else { x }
    }

    /// The scores, given the optional inputs from `shift` on: a bias, the dropout mask, a reserved one, and the mask.
    fn scores(&self, call: &Call, shift: usize) -> Result<Tensor> {
        let (products, scale) = (product(&self.query, &self.key, [false, true])?, call.float("scale_value")?);
        require!(call.optional(shift + 2).is_none(), "padding_mask is reserved");
        let [batch, heads, rows, columns] = dims("scores", &products)?;
        let mut scores = scaled(&products, scale)?;
        if let Some(bias) = call.optional(shift) {
            let allowed = [[batch, heads, rows, columns], [batch, heads, 1, columns], [1, heads, rows, columns]];
            require!(
                allowed.iter().any(|shape| shape == bias.shape()),
                "the shift must have a shape among {allowed:?}"
            );
            let kind = call.int("pse_type")?;
            require!(matches!(kind, 0 | 1), "the emulator lacks pse_type {kind}");
            scores = add(&scores, &scaled(bias, if kind == 1 { scale } else { 1.0 })?)?;
        }
        let Some(mask) = call.optional(shift + 3) else { return Ok(scores) };
        let hidden = hidden(call, mask, [batch, heads, rows, columns])?;
        map([&scores, &hidden], |[score, hidden]| if hidden == 0.0 { score } else { HIDDEN })
    }

    /// The gradient of a key or value, summed over the query heads that share it.
    fn gather_heads(&self, grad: &Tensor) -> Tensor {
        let shape = resized(grad.shape(), 1, self.shared_heads);
        let groups = grad.reshaped(&[shape[0] * shape[1], grad.shape()[1] / shape[1], shape[2] * shape[3]]);
        self.restore(&sum(&groups, &[1]).reshaped(&shape))
    }
}

/// Which scores of this shape are hidden.
fn hidden(call: &Call, mask: &Tensor, [batch, heads, rows, columns]: [usize; 4]) -> Result<Tensor> {
    let outside = |before: i64, after: i64| {
        let ahead = (0..rows as i64).flat_map(|row| (0..columns as i64).map(move |column| column - row));
        Tensor::from_ints(&[rows, columns], ahead.map(|ahead| (-ahead > before || ahead > after).into()).collect())
    };
    let mode = call.int("sparse_mode")?;
    if matches!(mode, 2..=4) {
        let values = mask.ints();
        let triangular =
            values.iter().enumerate().all(|(at, &set)| (set != 0) == (at % CAUSAL_MASK > at / CAUSAL_MASK));
        let valid = mask.shape() == [CAUSAL_MASK; 2] && triangular;
        require!(valid, "sparse_mode {mode} needs a [2048, 2048] atten_mask that is set above its diagonal");
        let shift = columns as i64 - rows as i64;
        return Ok(match mode {
            2 => outside(i64::MAX, 0),
            3 => outside(i64::MAX, shift),
            _ => {
                outside(call.int("pre_tockens")?.saturating_sub(shift), call.int("next_tockens")?.saturating_add(shift))
            }
        });
    }
    require!(matches!(mode, 0 | 1), "the emulator lacks sparse_mode {mode}");
    let allowed: [&[usize]; 4] = [&[], &[1, 1], &[batch, 1], &[batch, heads]];
    let fits = mask.shape().strip_suffix(&[rows, columns]).is_some_and(|leading| allowed.contains(&leading));
    require!(fits, "atten_mask {:?} must be one of {allowed:?} followed by [{rows}, {columns}]", mask.shape());
    if mode == 1 { Ok(mask.clone()) } else { add(mask, &outside(call.int("pre_tockens")?, call.int("next_tockens")?)) }
}

/// Whether a row with every score hidden gets no weights, rather than even ones: on request, or if the band of visible
/// scores misses a row.
fn empties_hidden_rows(call: &Call, [.., rows, columns]: [usize; 4]) -> Result<bool> {
    let band_misses_a_row = match call.int("sparse_mode")? {
        0 => call.int("pre_tockens")? < rows as i64 - columns as i64 || call.int("next_tockens")? < 0,
        3 => rows > columns,
        4 => call.int("pre_tockens")? < 0 || call.int("next_tockens")? < rows as i64 - columns as i64,
        _ => false,
    };
    Ok(call.int("inner_precise")? == 2 || band_misses_a_row)
}

/// The weights before dropout.
fn weights(scores: &Tensor, peak: &Tensor, total: &Tensor) -> Result<Tensor> {
    map(
        [scores, peak, total],
        |[score, peak, total]| if total == EMPTY_ROW { 0.0 } else { (score - peak).exp() / total },
    )
}

/// `x` after the dropout whose bit mask is input `mask`.
fn dropped(call: &Call, mask: usize, x: &Tensor) -> Result<Tensor> {
    let keep = call.float("keep_prob")?;
    require!(0.0 < keep && keep <= 1.0, "keep_prob {keep} is not in (0, 1]");
    if keep == 1.0 {
        Ok(x.clone())
    } else {
        map([x, &unpack_bits(call.input(mask)?, x.shape())?], |[x, bit]| x * bit / keep)
    }
}

fn flash(call: &Call) -> Outputs {
    require!(call.inputs.iter().skip(7).all(Option::is_none), "the emulator lacks prefixes and variable lengths");
    let attention = Attention::new(call)?;
    let scores = attention.scores(call, 3)?;
    let peak = MAX.reduce(&scores, &[3]);
    let mut total = sum(&map([&scores, &peak], |[score, peak]| (score - peak).exp())?, &[3]);
    if empties_hidden_rows(call, dims("scores", &scores)?)? {
        total = map([&total, &peak], |[total, peak]| if peak == HIDDEN { EMPTY_ROW } else { total })?;
    }
    let y = product(&dropped(call, 4, &weights(&scores, &peak, &total)?)?, &attention.value, [false; 2])?;
    let stored = resized(peak.shape(), 3, STATISTIC_COPIES);
    Ok(vec![expand(&peak, &stored)?, expand(&total, &stored)?, call.unwritten(2), attention.restore(&y)])
}

fn flash_grad(call: &Call) -> Outputs {
    require!(call.inputs.iter().skip(12).all(Option::is_none), "the emulator lacks prefixes and variable lengths");
    let (attention, dy, y) = (Attention::new(call)?, call.input(3)?, call.input(11)?);
    let shape = resized(attention.query.shape(), 3, attention.value.shape()[3]);
    let (scores, dy, y) =
        (attention.scores(call, 4)?, attention.arrange(dy, shape[1])?, attention.arrange(y, shape[1])?);
    expect("dy, as BNSD,", &dy, &shape)?;
    expect("attention_in, as BNSD,", &y, &shape)?;
    let statistic = |index: usize| {
        expect(call.op.inputs[index].name, call.input(index)?, &resized(scores.shape(), 3, STATISTIC_COPIES))?;
        Ok(select(call.input(index)?, 3, &[0]))
    };
    let (weights, scale) = (weights(&scores, &statistic(8)?, &statistic(9)?)?, call.float("scale_value")?);
    let weight_grads = dropped(call, 5, &product(&dy, &attention.value, [false, true])?)?;
    let terms = [&weights, &weight_grads, &sum(&mul(&dy, &y)?, &[3])];
    let score_grads = map(terms, |[weight, grad, inner]| weight * (grad - inner) * scale)?;
    Ok(vec![
        attention.restore(&product(&score_grads, &attention.key, [false; 2])?),
        attention.gather_heads(&product(&score_grads, &attention.query, [true, false])?),
        attention.gather_heads(&product(&dropped(call, 5, &weights)?, &dy, [true, false])?),
        call.unwritten(3),
    ])
}
