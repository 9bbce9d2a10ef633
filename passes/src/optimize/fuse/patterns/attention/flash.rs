//! Attention as one kernel each way.
//!
//! The kernel scales the scores in float32 and overwrites the hidden ones with the lowest finite float32. So it loses a
//! hidden NaN, and a row with nothing above that number attends evenly to every key. Where PyTorch gives such a row NaN
//! or zeros, a factor for each row puts that right.

use jumar_ir::handles::{ascend, aten};
use jumar_ir::{Builder, DType, Graph, Result, Target, Value, call, shape};

use super::mask::{self, LARGEST_FLOAT16, Levels};
use super::name::*;
use super::{Wanted, either, scale};
use crate::optimize::fuse::patterns::found::Match;

const HEADS_AND_ROWS: [i64; 4] = [0, 2, 1, 3];
const LARGEST_BFLOAT16: f64 = f32::from_bits(0x7f7f_0000) as f64;

const MAX_BATCH: i64 = 2_000_000;
const MAX_HEADS: i64 = 256;
const MAX_POSITIONS: i64 = 1_000_000;
const MAX_FEATURES: i64 = 512;
/// The most elements from one row of a head to the next.
const MAX_ROW_STRIDE: i64 = 65535;

fn has_function(target: &Target) -> bool {
    target.has(ascend::AclnnFlashAttentionScore) || target.has(ascend::AclnnFlashAttentionScoreV4)
}

pub(super) fn fits(g: &Graph, found: &Match, target: &Target) -> bool {
    let [q, k, v] = [Q, K, V].map(|name| g.shape(found.accepted(name)));
    let takes_shapes = k == v
        && k[0] <= MAX_BATCH
        && k[1] <= MAX_HEADS
        && q[2].max(k[2]) <= MAX_POSITIONS
        && k[3] <= MAX_FEATURES
        && k[3] % 16 == 0;
    let takes_dropout = || k[2] % 8 == 0 && found.number(P).is_some_and(|p| p > 0.0 && p < 1.0);
    // The kernel has one way to hide a score.
    let has_one_mask = found.get(BIAS).is_none() || found.get(HIDDEN).is_none();
    let has_one_level = |levels: Levels| !(levels.finite.is_some() && levels.infinite);
    (has_function(target) || target.has(ascend::FlashAttentionScore))
        && takes_shapes
        && (found.get(BITS).is_none() || takes_dropout())
        && has_one_mask
        && Levels::that_only_hide(g, found).is_some_and(has_one_level)
}

/// The order of the axes of the kernel's operands. Masks and statistics always have heads before rows.
#[derive(Clone, Copy)]
struct Layout {
    rows_first: bool,
}

impl Layout {
    /// The kernel reads heads where the projections left them, so `fold-transposes` can cancel the permutations.
    fn of(g: &Graph, v: Value) -> Self {
        let was_permuted =
            g.producer(v).view(aten::Permute).is_some_and(|permute| permute.dims()[..] == HEADS_AND_ROWS);
        Self { rows_first: was_permuted && g.shape(v)[1] * g.shape(v)[3] <= MAX_ROW_STRIDE }
    }

    /// Goes from heads before rows to this order, or back.
    fn arrange(self, b: &mut Builder, x: Value) -> Result<Value> {
        if self.rows_first { b.permute(x, HEADS_AND_ROWS) } else { Ok(x) }
    }
}

pub(super) fn build(b: &mut Builder, found: &Match, wanted: Wanted) -> Result<Value> {
    let layout = Layout::of(b, found.accepted(V));
    let [q, k, v] = [Q, K, V].map(|name| layout.arrange(b, found.accepted(name)));
    let (q, k, v) = (q?, k?, v?);
    let by_bias = found.tensor(BIAS).map(|bias| b.make(call!(aten::Lt(bias, 0.0)))).transpose()?;
    let hidden = by_bias.or(found.tensor(HIDDEN)).map(|hidden| mask::for_scores(b, found, hidden)).transpose()?;
    let p = found.number(P).unwrap_or(0.0);
    let (bits, scale, rows_first) = (found.tensor(BITS), scale(found), layout.rows_first);
    let forward = b.make_all(call!(prim::FlashAttention(q, k, v, hidden, bits, scale, p, rows_first)))?;
    let (mut output, maximum, mut sum) = (forward[0], forward[1], forward[2]);

    // A row that is wholly filled is NaN, and so is the values' gradient. But nothing flows back through its scores.
    let may_fill_rows = |&hidden: &Value| wanted != Wanted::Output && !mask::spares_first_key(b, hidden);
    let filled_rows = found.tensor(HIDDEN).filter(may_fill_rows);
    let filled_rows = filled_rows.map(|hidden| mask::whole_rows(b, hidden)).transpose()?;
    if let Some(mut factors) = row_factors(b, found, layout, [q, k], maximum)? {
        if let Some(filled_rows) = filled_rows {
            factors = b.make(call!(aten::MaskedFill(factors, filled_rows, 0.0)))?;
        } else {
            let arranged = layout.arrange(b, factors)?;
            output = b.mul(output, arranged)?;
        }
        // The gradient's kernel computes the weights again, and divides them by this.
        sum = b.div(sum, factors)?;
    }
    let Some(dy) = found.tensor(DY) else { return layout.arrange(b, output) };
    let dy = layout.arrange(b, dy)?;
    let backward =
        call!(prim::FlashAttentionBackward(q, k, v, hidden, bits, scale, p, rows_first, dy, output, maximum, sum));
    let mut gradient = b.make_all(backward)?[wanted as usize - Wanted::QueryGrad as usize];
    if let Some(filled_rows) = filled_rows.filter(|_| wanted == Wanted::ValueGrad) {
        let any_row = b.make(call!(aten::Amax(filled_rows, [2], true)))?;
        let factors = either(b, any_row, [f64::NAN, 1.0], b.dtype(v))?;
        let factors = layout.arrange(b, factors)?;
        gradient = b.mul(gradient, factors)?;
    }
    layout.arrange(b, gradient)
}

/// What PyTorch's weights are to the kernel's, for each row: 1, 0 or NaN. Nothing stands for ones.
fn row_factors(
    b: &mut Builder,
    found: &Match,
    layout: Layout,
    qk: [Value; 2],
    maximum: Value,
) -> Result<Option<Value>> {
    let dtype = b.dtype(qk[0]);
    let mut factors = found.tensor(EMPTY).map(|empty| either(b, empty, [0.0, 1.0], dtype)).transpose()?;
    let mut nan_unless = |b: &mut Builder, is_sound: Value| {
        let (sound, nan) = (factors.map_or_else(|| b.full([], 1.0, dtype), Ok)?, b.full([], f64::NAN, dtype)?);
        b.make(call!(aten::Where(is_sound, sound, nan))).map(|checked| factors = Some(checked))
    };
    if found.get(BIAS).is_some() {
        let is_sound = lacks_nan_and_positive_infinity(b, layout, qk)?;
        nan_unless(b, is_sound)?;
    }
    if found.get(HIDDEN).is_some() || Levels::of(b, found).is_some_and(|levels| levels.infinite) {
        let largest = b.slice(maximum, 3, 0, 1)?;
        let sees_a_key = b.make(call!(aten::Gt(largest, f64::from(f32::MIN))))?;
        nan_unless(b, sees_a_key)?;
    }
    factors.map(|factors| b.reshape(factors, shape::with_rank(&b.shape(factors), 4))).transpose()
}

/// Whether no score of a row is NaN or +Inf, which no added mask would hide. The mean of the row's scores tells, and
/// that is the query's score with the mean key.
fn lacks_nan_and_positive_infinity(b: &mut Builder, layout: Layout, [q, k]: [Value; 2]) -> Result<Value> {
    let mean = b.make(call!(aten::MeanDim(k, [if layout.rows_first { 1 } else { 2 }], true)))?;
    // With zeros for its finite features, the product cannot overflow.
    let largest = if b.dtype(k) == DType::F16 { LARGEST_FLOAT16 } else { LARGEST_BFLOAT16 };
    let finite = b.make(call!(aten::Clamp(mean, -largest, largest)))?;
    let probe = b.sub(mean, finite)?;
    let scores = if layout.rows_first {
        // Each head meets every head's probe and keeps its own score, which is cheaper than transposing the queries.
        let [batch, rows, heads, features] = [0, 1, 2, 3].map(|axis| b.shape(q)[axis]);
        let (q, probe) = (b.reshape(q, [batch, rows * heads, features])?, b.reshape(probe, [batch, heads, features])?);
        let pairs = b.make(call!(prim::Matmul(q, probe; transpose_right = true)))?;
        let pairs = b.reshape(pairs, [batch, rows, heads * heads])?;
        let own = b.make(call!(aten::Slice(pairs, 2, 0, heads * heads, heads + 1)))?;
        let own = b.reshape(own, [batch, rows, heads, 1])?;
        layout.arrange(b, own)?
    } else {
        b.make(call!(prim::Matmul(q, probe; transpose_right = true)))?
    };
    b.make(call!(aten::Lt(scores, 1.0)))
}
