//! Flash attention and its gradient, on batches or on packed sequences.

use super::movement::concat;
use super::prelude::*;
use super::random::{bit_mask, by_value};

const MASKS: Accepted = BOOL | U8;

functions! {
    aclnnFlashAttentionScore(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], shift: Option<In>[FLOATS], kept: Option<In>[U8],
        _padding: Option<In>, mask: Option<In>[MASKS], prefix: Option<Ints>, scale: f64, keep: f64, before: i64,
        after: i64, heads: i64, layout: Text, precision: i64, mode: i64, peak: Out[F32], sum: Out[F32],
        _weights: Option<Out>, out: Out[FLOATS],
    ) |b| {
        let added = Added::default();
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        Attention::new(b, [query, key, value], [shift, kept, mask], settings)?.forward([peak, sum, out])
    };
    aclnnFlashAttentionVarLenScore(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], shift: Option<In>[FLOATS], kept: Option<In>[U8],
        _padding: Option<In>, mask: Option<In>[MASKS], prefix: Option<Ints>, query_ends: Option<Ints>,
        key_ends: Option<Ints>, scale: f64, keep: f64, before: i64, after: i64, heads: i64, layout: Text,
        precision: i64, mode: i64, peak: Out[F32], sum: Out[F32], _weights: Option<Out>, out: Out[FLOATS],
    ) |b| {
        let added = Added { ends: [query_ends, key_ends], ..Added::default() };
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        Attention::new(b, [query, key, value], [shift, kept, mask], settings)?.forward([peak, sum, out])
    };
    aclnnFlashAttentionScoreV4(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], shift: Option<In>[FLOATS], kept: Option<In>[U8],
        _padding: Option<In>, mask: Option<In>[MASKS], query_rope: Option<In>, key_rope: Option<In>,
        query_scale: Option<In>, key_scale: Option<In>, value_scale: Option<In>, sink: Option<In>, prefix: Option<Ints>,
        query_ends: Option<Ints>, key_ends: Option<Ints>, _query_start: Option<Ints>, _key_start: Option<Ints>,
        scale: f64, keep: f64, before: i64, after: i64, heads: i64, layout: Text, precision: i64, mode: i64,
        _dtype: i64, shift_kind: i64, _statistics: Option<Text>, seed: i64, offset: i64, peak: Out[F32], sum: Out[F32],
        _weights: Option<Out>, out: Out[FLOATS],
    ) |b| {
        refuse_extras(&[query_rope, key_rope, query_scale, key_scale, value_scale, sink])?;
        let added = Added { ends: [query_ends, key_ends], shift_kind: Some(shift_kind), draws: Some([seed, offset]) };
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        Attention::new(b, [query, key, value], [shift, kept, mask], settings)?.forward([peak, sum, out])
    };

    aclnnFlashAttentionScoreGrad(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], grad: In[FLOATS], shift: Option<In>[FLOATS],
        kept: Option<In>[U8], _padding: Option<In>, mask: Option<In>[MASKS], peak: In[F32], sum: In[F32],
        _weights: Option<In>, result: In[FLOATS], prefix: Option<Ints>, scale: f64, keep: f64, before: i64, after: i64,
        heads: i64, layout: Text, precision: i64, mode: i64, dquery: Out[FLOATS], dkey: Out[FLOATS],
        dvalue: Out[FLOATS], _dshift: Option<Out>,
    ) |b| {
        let added = Added::default();
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        let attention = Attention::new(b, [query, key, value], [shift, kept, mask], settings)?;
        attention.backward([grad, result, peak, sum], [dquery, dkey, dvalue])
    };
    aclnnFlashAttentionUnpaddingScoreGrad(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], grad: In[FLOATS], shift: Option<In>[FLOATS],
        kept: Option<In>[U8], _padding: Option<In>, mask: Option<In>[MASKS], peak: In[F32], sum: In[F32],
        _weights: Option<In>, result: In[FLOATS], prefix: Option<Ints>, query_ends: Option<Ints>,
        key_ends: Option<Ints>, scale: f64, keep: f64, before: i64, after: i64, heads: i64, layout: Text,
        precision: i64, mode: i64, dquery: Out[FLOATS], dkey: Out[FLOATS], dvalue: Out[FLOATS], _dshift: Option<Out>,
    ) |b| {
        let added = Added { ends: [query_ends, key_ends], ..Added::default() };
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        let attention = Attention::new(b, [query, key, value], [shift, kept, mask], settings)?;
        attention.backward([grad, result, peak, sum], [dquery, dkey, dvalue])
    };
    aclnnFlashAttentionScoreGradV4(
        query: In[FLOATS], key: In[FLOATS], value: In[FLOATS], grad: In[FLOATS], shift: Option<In>[FLOATS],
        kept: Option<In>[U8], _padding: Option<In>, mask: Option<In>[MASKS], peak: In[F32], sum: In[F32],
        _weights: Option<In>, result: In[FLOATS], sink: Option<In>, query_rope: Option<In>, key_rope: Option<In>,
        query_scale: Option<In>, key_scale: Option<In>, value_scale: Option<In>, grad_scale: Option<In>,
        result_scale: Option<In>, prefix: Option<Ints>, query_ends: Option<Ints>, key_ends: Option<Ints>,
        _query_start: Option<Ints>, _key_start: Option<Ints>, scale: f64, keep: f64, before: i64, after: i64,
        heads: i64, layout: Text, _statistics: Option<Text>, precision: i64, mode: i64, shift_kind: i64, seed: i64,
        offset: i64, _dtype: i64, dquery: Out[FLOATS], dkey: Out[FLOATS], dvalue: Out[FLOATS],
        _dquery_rope: Option<Out>, _dkey_rope: Option<Out>, _dshift: Option<Out>, _dsink: Option<Out>,
    ) |b| {
        refuse_extras(&[sink, query_rope, key_rope, query_scale, key_scale, value_scale, grad_scale, result_scale])?;
        let added = Added { ends: [query_ends, key_ends], shift_kind: Some(shift_kind), draws: Some([seed, offset]) };
        let settings = Settings { prefix, scale, keep, before, after, heads, layout, precision, mode, added };
        let attention = Attention::new(b, [query, key, value], [shift, kept, mask], settings)?;
        attention.backward([grad, result, peak, sum], [dquery, dkey, dvalue])
    };
}

const MOST_HEADS: usize = 256;
const MOST_FEATURES: usize = 768;
/// The statistics of each row of scores are stored this many times over.
const COPIES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    pub prefix: Option<&'a [i64]>,
    pub scale: f64,
    pub keep: f64,
    pub before: i64,
    pub after: i64,
    pub heads: i64,
    pub layout: &'a str,
    pub precision: i64,
    pub mode: i64,
    pub added: Added<'a>,
}

/// The settings that the first version of the function lacks.
#[derive(Clone, Copy, Default)]
pub(super) struct Added<'a> {
    /// Where each packed sequence of queries and of keys ends.
    ends: [Option<&'a [i64]>; 2],
    shift_kind: Option<i64>,
    /// The seed and the offset from which it draws its own dropout mask.
    draws: Option<[i64; 2]>,
}

fn refuse_extras(extras: &[Option<&Value>]) -> Result {
    check!(
        extras.iter().all(|extra| present(*extra).is_none()),
        "the emulator lacks sinks, rope inputs and float8 scales"
    );
    Ok(())
}

/// What one run of the kernel covers: a whole batch, or one packed sequence.
struct Span {
    /// The first row and the number of rows, among the queries and among the keys.
    rows: [(usize, usize); 2],
    /// The scores of the spans before it.
    scores_before: usize,
}

pub(super) struct Attention<'a> {
    b: &'a Builder,
    operands: [Value; 3],
    shift: Option<Value>,
    kept: Option<Value>,
    mask: Option<Value>,
    settings: Settings<'a>,
    batch: usize,
    heads: usize,
    features: usize,
    spans: Vec<Span>,
}

impl<'a> Attention<'a> {
    pub fn new(
        b: &'a Builder,
        operands: [&Value; 3],
        optional: [Option<&Value>; 3],
        settings: Settings<'a>,
    ) -> Result<Self> {
        let (Settings { layout, keep, .. }, [query, key, _]) = (settings, operands);
        check!(["BSH", "SBH", "BSND", "BNSD", "TND"].contains(&layout), "inputLayout {layout:?} is unknown");
        let are_alike = operands.iter().all(|it| it.rank() == layout.len() && it.dtype == query.dtype);
        check!(are_alike, "query, key and value must have one dtype, and the axes of {layout}");
        check!(settings.prefix.is_none_or(<[i64]>::is_empty), "the emulator lacks prefixes");
        check!(0.0 < keep && keep <= 1.0, "keepProb must be in (0, 1]");
        let size = |x: &Value, letter| layout.find(letter).map(|axis| x.shape[axis]);
        let heads = sizes(&[settings.heads])?[0];
        check!((1..=MOST_HEADS).contains(&heads), "there must be 1 to {MOST_HEADS} heads");
        let features = size(query, 'D').or(size(query, 'H').map(|hidden| hidden / heads)).unwrap_or(0);
        check!((1..=MOST_FEATURES).contains(&features), "a head must have 1 to {MOST_FEATURES} features");
        let shared = size(key, 'N').or(size(key, 'H').map(|hidden| hidden / features)).unwrap_or(0);
        let fits = size(query, 'N').is_none_or(|own| own == heads) && shared > 0 && heads.is_multiple_of(shared);
        check!(fits, "the query must have headNum heads, a multiple of the key's");
        let spans = match size(query, 'S').zip(size(key, 'S')) {
            Some((queries, keys)) => vec![Span { rows: [(0, queries), (0, keys)], scores_before: 0 }],
            None => packed(settings.added.ends, [query.shape[0], key.shape[0]], heads)?,
        };
        let [shift, kept, mask] = optional.map(|it| present(it).map(|it| b.dense(it)));
        check!(shift.is_none() || layout != "TND", "the emulator lacks a shift for packed sequences");
        check!(keep == 1.0 || kept.is_some() || settings.added.draws.is_some(), "dropout needs a mask");
        let (operands, batch) = (operands.map(|it| b.dense(it)), size(query, 'B').unwrap_or(1));
        Ok(Self { b, operands, shift, kept, mask, settings, batch, heads, features, spans })
    }

    fn is_packed(&self) -> bool {
        self.settings.layout == "TND"
    }

    /// A span's part of a tensor that has a row for each query or, as `side` 1, for each key.
    fn part(&self, x: &Value, span: &Span, side: usize) -> Value {
        let (first, len) = span.rows[side];
        if self.is_packed() { x.narrowed(0, first, len).unsqueezed(0) } else { x.clone() }
    }

    fn statistics_shape(&self, span: &Span) -> [usize; 4] {
        [self.batch, self.heads, span.rows[0].1, COPIES]
    }

    fn scores(&self, span: &Span) -> usize {
        self.batch * self.heads * span.rows[0].1 * span.rows[1].1
    }

    /// Starts the kernel for a span. The gradient's takes `grad` between the operands and the optional inputs.
    fn kernel(&self, span: &Span, grad: Option<&Value>) -> Result<Step<'a>> {
        let (b, settings, [query, key, value]) = (self.b, &self.settings, &self.operands);
        let op = if grad.is_some() { "FlashAttentionScoreGrad" } else { "FlashAttentionScore" };
        let step = b.kernel(op, &[&self.part(query, span, 0), &self.part(key, span, 1), &self.part(value, span, 1)]);
        let step = grad.into_iter().fold(step, |step, grad| step.input(&self.part(grad, span, 0)));
        let (first_byte, bytes) = (span.scores_before / 8, self.scores(span).div_ceil(8));
        let kept = match (&self.kept, settings.added.draws) {
            _ if settings.keep == 1.0 => None,
            (Some(kept), _) => {
                check!(kept.rank() == 1 && first_byte + bytes <= kept.len(), "the dropout mask has too few bits");
                Some(kept.narrowed(0, first_byte, bytes))
            }
            (None, draws) => {
                let [seed, offset] = draws.unwrap_or_default();
                Some(bit_mask(b, by_value(seed ^ span.scores_before as i64, offset), 8 * bytes, 1.0 - settings.keep)?)
            }
        };
        let mask = self.mask.as_ref().map(|mask| self.mask_of(mask, span)).transpose()?;
        let step = step.input(self.shift.as_ref()).input(kept.as_ref()).input(None).input(mask.as_ref());
        let step =
            step.attr("scale_value", settings.scale).attr("keep_prob", settings.keep).attr("head_num", self.heads);
        let step = step.attr("pre_tockens", settings.before).attr("next_tockens", settings.after);
        let step = step.attr("input_layout", if self.is_packed() { "BSND" } else { settings.layout });
        let step = step.attr("inner_precise", settings.precision).attr("sparse_mode", settings.mode);
        let products = if grad.is_some() { 5 } else { 2 };
        let pairs = self.computed_pairs(span, if grad.is_some() { 512 } else { 128 });
        Ok(step
            .attr("pse_type", settings.added.shift_kind.unwrap_or(1))
            .flops(2 * products * self.batch * self.heads * self.features * pairs))
    }

    /// Packed sequences share one mask, which has room for the longest.
    fn mask_of(&self, mask: &Value, span: &Span) -> Result<Value> {
        let [(_, queries), (_, keys)] = span.rows;
        if self.settings.mode >= 2 {
            expect("the mask of this sparseMode", mask, &[2048; 2])?;
        } else if self.is_packed() {
            check!(
                matches!(mask.shape[..], [rows, columns] if rows >= queries && columns >= keys),
                "the mask is too small"
            );
            return Ok(mask.narrowed(0, 0, queries).narrowed(1, 0, keys));
        }
        Ok(mask.clone())
    }

    /// The pairs of a query and a key, for one head, in the blocks that a mask does not wholly hide.
    fn computed_pairs(&self, span: &Span, block: i64) -> usize {
        let [queries, keys] = span.rows.map(|(_, len)| len as i64);
        let (Settings { before, after, mode, .. }, shift) = (self.settings, keys - queries);
        let (before, after) = match mode {
            _ if self.mask.is_none() => (queries, keys),
            0 => (before, after),
            2 => (queries, 0),
            3 => (queries, shift),
            4 => (before.saturating_sub(shift), after.saturating_add(shift)),
            _ => (queries, keys),
        };
        let (before, after) = (before.clamp(-keys, queries), after.clamp(-queries, keys));
        let of_rows = |top: i64| {
            let bottom = queries.min(top + block);
            let (first, end) =
                ((top - before).div_euclid(block) * block, (bottom + after + block - 1).div_euclid(block) * block);
            (bottom - top) * (end.min(keys) - first.max(0)).max(0)
        };
        (0..queries).step_by(block as usize).map(of_rows).sum::<i64>() as usize
    }

    /// On a 910B, kernels of their own pad heads to a multiple of 16 features, and slice the results.
    fn charge_padding(&self, name: &'static str, tensors: &[&Value]) {
        let [query, key, _] = &self.operands;
        let is_special = matches!(self.features, 72 | 88)
            && !["BNSD", "TND"].contains(&self.settings.layout)
            && query.shape[2..] == key.shape[2..];
        if !(self.b.on_950() || self.features.is_multiple_of(16) || is_special) {
            tensors.iter().for_each(|tensor| self.b.charge(name, Purpose::HiddenConversion, 2 * tensor.bytes()));
        }
    }

    /// One kernel that runs `each` on every span, and lays each of its three results end to end.
    fn run(&self, name: &'static str, each: impl Fn(&Span) -> Result<[Value; 3]>, outs: [&Value; 3]) -> Result {
        let b = self.b;
        let results = b.fused(name, || {
            let parts = self.spans.iter().map(each).collect::<Result<Vec<_>>>()?;
            if let [only] = &parts[..] {
                return Ok(only.to_vec());
            }
            let flat = |index: usize| parts.iter().map(move |part| b.reshape(&part[index], &[part[index].len()]));
            (0..3).map(|index| concat(b, &flat(index).collect::<Result<Vec<_>>>()?, 0)).collect()
        })?;
        let give = |(result, out)| if self.is_packed() { b.give_reshaped(result, out) } else { b.give(result, out) };
        results.iter().zip(outs).try_for_each(give)
    }

    /// A span's two statistics, and its part of `out`.
    fn attend(&self, span: &Span, out: &Value) -> Result<[Value; 3]> {
        let [query, ..] = &self.operands;
        let last = query.rank() - 1;
        expect("attentionOut", out, &resized(&query.shape, last, out.shape.last().copied().unwrap_or(0)))?;
        let (statistic, shape) = ((Float32, &self.statistics_shape(span)[..]), self.part(out, span, 0).shape);
        let outputs = [statistic, statistic, (query.dtype, &[0]), (query.dtype, &shape)];
        self.kernel(span, None)?.results(outputs).map(|[peak, sum, _, result]| [peak, sum, result])
    }

    fn forward(&self, outs: [&Value; 3]) -> Result {
        self.charge_padding("Pad", &self.operands.each_ref());
        self.run("FlashAttentionScore", |span| self.attend(span, outs[2]), outs)?;
        self.charge_padding("Slice", &[outs[2]]);
        Ok(())
    }

    /// The forward of a whole batch, without statistics.
    pub fn infer(&self, out: &Value) -> Result {
        let result = self.b.fused_one("FlashAttention", || self.attend(&self.spans[0], out).map(|[.., result]| result));
        self.b.give(&result?, out)
    }

    fn backward(&self, inputs: [&Value; 4], outs: [&Value; 3]) -> Result {
        let (b, [query, key, value]) = (self.b, &self.operands);
        let [grad, result, peak, sum] = inputs.map(|it| b.dense(it));
        expect("dy", &grad, &result.shape)?;
        check!(
            result.rank() == query.rank() && result.shape[0] == query.shape[0],
            "attentionIn does not fit the query"
        );
        let rows = self.spans.iter().map(|span| self.statistics_shape(span).iter().product::<usize>()).sum();
        let (peak, sum) = (b.reshape(&peak, &[rows])?, b.reshape(&sum, &[rows])?);
        self.charge_padding("Pad", &[query, key, value, &grad, &result]);
        let each = |span: &Span| {
            let shape = self.statistics_shape(span);
            let own = |it: &Value| {
                b.reshape(&it.narrowed(0, span.rows[0].0 * self.heads * COPIES, shape.iter().product()), &shape)
            };
            let step = self.kernel(span, Some(&grad))?.input(&own(&peak)?).input(&own(&sum)?).input(None);
            let shapes = [(query, 0), (key, 1), (value, 1)].map(|(it, side)| self.part(it, span, side).shape);
            step.input(&self.part(&result, span, 0)).results(shapes.each_ref().map(|shape| (query.dtype, &shape[..])))
        };
        self.run("FlashAttentionScoreGrad", each, outs)?;
        self.charge_padding("Slice", &outs);
        Ok(())
    }
}

/// The sequences that end at `ends`, among so many rows of queries and of keys.
fn packed(ends: [Option<&[i64]>; 2], rows: [usize; 2], heads: usize) -> Result<Vec<Span>> {
    let (query_ends, key_ends) = (sizes(ends[0].unwrap_or_default())?, sizes(ends[1].unwrap_or_default())?);
    let reach = |ends: &[usize], rows| ends.is_sorted() && ends.last() == Some(&rows);
    let are_valid = query_ends.len() == key_ends.len() && reach(&query_ends, rows[0]) && reach(&key_ends, rows[1]);
    check!(are_valid, "the sequences' ends must come in pairs, and rise to the number of rows");
    let (mut spans, mut starts, mut scores_before) = (Vec::new(), [0, 0], 0);
    for (query_end, key_end) in query_ends.into_iter().zip(key_ends) {
        let (queries, keys) = (query_end - starts[0], key_end - starts[1]);
        check!((queries == 0) == (keys == 0), "the emulator lacks sequences that are empty on one side");
        spans.extend((queries > 0).then_some(Span { rows: [(starts[0], queries), (starts[1], keys)], scores_before }));
        (starts, scores_before) = ([query_end, key_end], scores_before + heads * queries * keys);
    }
    Ok(spans)
}
