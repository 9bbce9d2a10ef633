//! Attention as one kernel each way.
//!
//! The kernel scales the scores in float32 and overwrites the hidden ones with the lowest finite float32. So it loses a
//! hidden NaN, and a row with nothing above that number attends evenly to every key. Where PyTorch gives such a row NaN
//! or zeros, a factor for each row puts that right.

use jumar_ir::{Builder, DType, Result, Value, call, shape};

use super::heads::had_rows_first;
use super::mask::{self, either};
use super::masking::{Masking, Masks};
use super::{Attention, Kernel};
use crate::toolbox::numbers::LARGEST_FLOAT16;

const HEADS_AND_ROWS: [i64; 4] = [0, 2, 1, 3];
const LARGEST_BFLOAT16: f64 = f32::from_bits(0x7f7f_0000) as f64;
/// The most elements from one row of a head to the next.
const MAX_ROW_STRIDE: i64 = 65535;

/// The form of the kernel's operands. Masks and statistics always have heads before rows.
#[derive(Clone, Copy)]
struct Layout {
    /// The kernel reads heads where the projections left them, so `fold-transposes` can cancel the permutations.
    rows_first: bool,
    /// Narrower heads are padded with zeros.
    features: i64,
}

impl Layout {
    fn of(b: &Builder, [q, _, v]: [Value; 3], kernel: Kernel) -> Self {
        let block = if kernel == Kernel::Operator { 16 } else { 1 };
        let features = (b.shape(q)[3].max(b.shape(v)[3]) + block - 1) / block * block;
        // One head of values lies alike in both orders.
        let was_permuted = had_rows_first(b, v) || (b.shape(v)[1] == 1 && had_rows_first(b, q));
        Self { rows_first: was_permuted && b.shape(q)[1] * features <= MAX_ROW_STRIDE, features }
    }

    /// Goes from heads before rows to this order, or back.
    fn arrange(self, b: &mut Builder, x: Value) -> Result<Value> {
        if self.rows_first { b.permute(x, HEADS_AND_ROWS) } else { Ok(x) }
    }

    fn give(self, b: &mut Builder, x: Value) -> Result<Value> {
        let (x, lack) = (self.arrange(b, x)?, self.features - b.shape(x)[3]);
        if lack == 0 { Ok(x) } else { b.make(call!(aten::ConstantPadNd(x, [0, lack]))) }
    }

    /// Undoes [`give`](Self::give) for a result with the features of `like`.
    fn take(self, b: &mut Builder, x: Value, like: Value) -> Result<Value> {
        let x = b.slice(x, 3, 0, b.shape(like)[3])?;
        self.arrange(b, x)
    }
}

/// The forward kernel. The backward op builds it again, and when they share a graph the two copies are merged.
struct Forward {
    layout: Layout,
    qkv: [Value; 3],
    masks: Masks,
    /// The parts of the scale that the queries get, and that the kernel applies.
    scales: [f64; 2],
    output: Value,
    maximum: Value,
    sum: Value,
    /// What PyTorch's weights are to the kernel's, for each row: 1, 0 or NaN. Nothing stands for ones.
    factors: Option<Value>,
}

impl Forward {
    fn new(b: &mut Builder, attention: &Attention, kernel: Kernel, masking: Masking) -> Result<Self> {
        let (Attention { bits, scale, p, .. }, layout) = (*attention, Layout::of(b, attention.qkv, kernel));
        let masks @ Masks { hidden, shift, before, after } = masking.build(b, attention)?;
        let [q, k, v] = attention.qkv.map(|x| layout.give(b, x));
        let (mut q, k, v) = (q?, k?, v?);
        // The kernel scales its shift too.
        let scales_scores = !masking.shifts && scale > 0.0 && (scale as f32).is_normal();
        let scales = if scales_scores { [1.0, scale] } else { [scale, 1.0] };
        if !scales_scores {
            q = b.mul(q, scale)?;
        }
        let results = b.make_all(call!(prim::FlashAttention(
            q,
            k,
            v,
            hidden,
            bits,
            scales[1],
            p,
            layout.rows_first,
            shift,
            before,
            after
        )))?;
        let (output, maximum, sum) = (results[0], results[1], results[2]);
        let mut forward = Self { layout, qkv: [q, k, v], masks, scales, output, maximum, sum, factors: None };
        forward.factors = forward.row_factors(b, attention, masking)?;
        Ok(forward)
    }

    fn row_factors(&self, b: &mut Builder, attention: &Attention, masking: Masking) -> Result<Option<Value>> {
        let [q, k, _] = self.qkv;
        let (dtype, empty) = (b.dtype(q), attention.empty);
        let mut factors = empty.map(|empty| either(b, empty, [0.0, 1.0], dtype)).transpose()?;
        let mut nan_unless = |b: &mut Builder, is_sound: Value| {
            let (sound, nan) = (factors.map_or_else(|| b.full([], 1.0, dtype), Ok)?, b.full([], f64::NAN, dtype)?);
            b.make(call!(aten::Where(is_sound, sound, nan))).map(|checked| factors = Some(checked))
        };
        if attention.bias.is_some() && (masking.bias_has_infinity || !masking.shifts) {
            let is_sound = lacks_nan_and_positive_infinity(b, self.layout, [q, k])?;
            nan_unless(b, is_sound)?;
        }
        if attention.hidden.is_some() || masking.bias_has_infinity {
            let largest = b.slice(self.maximum, 3, 0, 1)?;
            let sees_a_key = b.make(call!(aten::Gt(largest, f64::from(f32::MIN))))?;
            let is_sound = mask::union(b, [Some(sees_a_key), empty])?.unwrap_or(sees_a_key);
            nan_unless(b, is_sound)?;
        }
        factors.map(|factors| b.reshape(factors, shape::with_rank(&b.shape(factors), 4))).transpose()
    }

    fn corrected_output(&self, b: &mut Builder) -> Result<Value> {
        let Some(factors) = self.factors else { return Ok(self.output) };
        let factors = self.layout.arrange(b, factors)?;
        b.mul(self.output, factors)
    }
}

pub(super) fn output(b: &mut Builder, attention: &Attention, kernel: Kernel, masking: Masking) -> Result<Value> {
    let forward = Forward::new(b, attention, kernel, masking)?;
    let output = forward.corrected_output(b)?;
    forward.layout.take(b, output, attention.qkv[2])
}

/// Those of the query, the key and the value.
pub(super) fn gradients(
    b: &mut Builder,
    attention: &Attention,
    kernel: Kernel,
    masking: Masking,
    dy: Value,
) -> Result<[Value; 3]> {
    let forward = Forward::new(b, attention, kernel, masking)?;
    let Forward { layout, qkv: [q, k, v], scales, maximum, mut sum, mut factors, .. } = forward;
    // A row that is wholly filled is NaN, and so is the values' gradient. But nothing flows back through its scores.
    let may_fill_rows = |&hidden: &Value| !masking.shows_a_key() && !mask::spares_first_key(b, hidden);
    let filled_rows = attention.hidden.filter(may_fill_rows);
    let filled_rows = filled_rows.map(|hidden| mask::whole_rows(b, hidden)).transpose()?;
    let mut output = forward.output;
    match factors.zip(filled_rows) {
        Some((all, rows)) => factors = Some(b.make(call!(aten::MaskedFill(all, rows, 0.0)))?),
        None => output = forward.corrected_output(b)?,
    }
    if let Some(factors) = factors {
        // The gradient's kernel computes the weights again, and divides them by this.
        sum = b.div(sum, factors)?;
    }
    let (Masks { hidden, shift, before, after }, dy) = (forward.masks, layout.give(b, dy)?);
    let mut gradients = b.make_all(call!(prim::FlashAttentionBackward(
        q,
        k,
        v,
        hidden,
        attention.bits,
        scales[1],
        attention.p,
        layout.rows_first,
        dy,
        output,
        maximum,
        sum,
        shift,
        before,
        after
    )))?;
    if scales[0] != 1.0 {
        gradients[0] = b.mul(gradients[0], scales[0])?;
    }
    if let Some(filled_rows) = filled_rows {
        let (size, own_heads) = (b.shape(filled_rows), b.shape(attention.qkv[2])[1]);
        let by_head = b.reshape(filled_rows, [size[0], size[1].min(own_heads), -1, 1])?;
        let any_row = b.make(call!(aten::Amax(by_head, [2], true)))?;
        let factors = either(b, any_row, [f64::NAN, 1.0], b.dtype(v))?;
        let factors = layout.arrange(b, factors)?;
        gradients[2] = b.mul(gradients[2], factors)?;
    }
    let [q, k, v] = [0, 1, 2].map(|position| layout.take(b, gradients[position], attention.qkv[position]));
    Ok([q?, without_nan_from_filled_keys(b, attention, k?)?, v?])
}

/// A row that is NaN makes the kernel's gradient of every key NaN. PyTorch gives a key that is filled in all rows zero
/// times the queries.
fn without_nan_from_filled_keys(b: &mut Builder, attention: &Attention, key_grad: Value) -> Result<Value> {
    let Some(hidden) = attention.hidden else { return Ok(key_grad) };
    let (own, keys) = (shape::with_rank(&b.shape(hidden), 4), b.shape(key_grad));
    if own[2] != 1 || own[1] > keys[1] {
        return Ok(key_grad);
    }
    let is_filled = b.reshape(hidden, [own[0], own[1], own[3], 1])?;
    let queries = b.reshape(attention.qkv[0], [keys[0], keys[1], -1, keys[3]])?;
    let mean = b.make(call!(aten::MeanDim(queries, [2], true)))?;
    let nothing = b.mul(mean, 0.0)?;
    b.make(call!(aten::Where(is_filled, nothing, key_grad)))
}

/// Whether no score of a row is NaN or +Inf, which no added mask would hide. The mean of the row's scores tells, and
/// that is the query's score with the mean key.
fn lacks_nan_and_positive_infinity(b: &mut Builder, layout: Layout, [q, k]: [Value; 2]) -> Result<Value> {
    let mean = b.make(call!(aten::MeanDim(k, [if layout.rows_first { 1 } else { 2 }], true)))?;
    // With zeros for its finite features, the product cannot overflow.
    let largest = match b.dtype(k) {
        DType::F16 => LARGEST_FLOAT16,
        DType::BF16 => LARGEST_BFLOAT16,
        _ => f64::from(f32::MAX),
    };
    let finite = b.make(call!(aten::Clamp(mean, -largest, largest)))?;
    let probe = b.sub(mean, finite)?;
    let (size, own_heads) = (b.shape(q), b.shape(k)[if layout.rows_first { 2 } else { 1 }]);
    let (batch, features) = (size[0], size[3]);
    let scores = if layout.rows_first {
        // Each head meets every probe and keeps its own score, which is cheaper than transposing the queries.
        let (rows, heads) = (size[1], size[2]);
        let (q, probe) = (b.reshape(q, [batch, -1, features])?, b.reshape(probe, [batch, own_heads, 1, features])?);
        let probe = b.expand(probe, [batch, own_heads, heads / own_heads, features])?;
        let probe = b.reshape(probe, [batch, heads, features])?;
        let pairs = b.make(call!(prim::Matmul(q, probe; transpose_right = true)))?;
        let pairs = b.reshape(pairs, [batch, rows, heads * heads])?;
        let own = b.make(call!(aten::Slice(pairs, 2, 0, heads * heads, heads + 1)))?;
        let own = b.reshape(own, [batch, rows, heads, 1])?;
        layout.arrange(b, own)?
    } else {
        let q = b.reshape(q, [batch, own_heads, -1, features])?;
        let scores = b.make(call!(prim::Matmul(q, probe; transpose_right = true)))?;
        b.reshape(scores, [batch, size[1], size[2], 1])?
    };
    b.make(call!(aten::Lt(scores, 1.0)))
}
