//! Scaled dot-product attention as it arrives for CPU tensors, written out so that passes see one form of it.

use super::arguments::{floating, ranked, typed};
use super::softmax::without_empty_rows;
use crate::{Builder, Call, DType, OpDef, Result, Value, Values, args, check, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten._scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, \
             float dropout_p=0.0, bool is_causal=false, Tensor? attn_mask, float? scale)",
            forward,
        ),
        OpDef::composite(
            "aten._scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, Tensor key, \
             Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, Tensor? attn_mask, \
             float? scale)",
            backward,
        )
        .backward(),
    ]
}

/// What the forward and the backward op both build. When they share a graph the two copies are merged.
struct Attention {
    /// The keys and values, with a head for each of the query's.
    key: Value,
    value: Value,
    scale: f64,
    /// The masked scores and their softmax, in float32.
    scores: Value,
    weights: Value,
}

impl Attention {
    fn new(b: &mut Builder, call: &Call) -> Result<Self> {
        check!(call.float("dropout_p") == 0.0, "dropout_p", "must be 0 for this op");
        let query = ranked(b, call, "query", 4..=4).and(floating(b, call, "query"))?;
        let (key, value) = (for_each_head(b, call, "key")?, for_each_head(b, call, "value")?);
        let scale = call.optional("scale", Call::float).unwrap_or((b.shape(query)[3] as f64).sqrt().recip());
        let product = b.op("prim.matmul", args![query, key; transpose_right = true, dtype = DType::F32])?;
        let (mut scores, size) = (b.mul(product, scale)?, b.shape(product));
        let future = call.flag("is_causal").then(|| future(b, &size)).transpose()?;
        let mut kept_rows = None;
        if call.has("attn_mask") {
            let mut mask = b.cast(floating(b, call, "attn_mask")?, DType::F32)?;
            let fits = shape::broadcast("attn_mask", &size, &b.shape(mask))? == size;
            check!(fits, "attn_mask", "is {}, which does not broadcast to {size:?}", b.ty(call.tensor("attn_mask")));
            if let Some(future) = future {
                mask = b.op("aten.masked_fill", args![mask, future, f64::NEG_INFINITY])?;
            }
            if b.ty(scores).numel() > 0 {
                (mask, kept_rows) = without_empty_rows(b, mask, 4, 3).map(|(mask, kept)| (mask, Some(kept)))?;
            }
            scores = b.add(scores, mask)?;
        } else if let Some(future) = future {
            // PyTorch overwrites these scores, so a NaN among them is hidden.
            scores = b.op("aten.masked_fill", args![scores, future, f64::NEG_INFINITY])?;
        }
        let weights = b.op("aten._softmax", args![scores, 3])?;
        let weights = kept_rows.map_or(Ok(weights), |kept| b.mul(weights, kept))?;
        Ok(Self { key, value, scale, scores, weights })
    }
}

/// Where a key comes after the query, for scores of this size.
fn future(b: &mut Builder, size: &[i64]) -> Result<Value> {
    let ones = b.full(&size[2..], 1.0, DType::F32)?;
    let above = b.op("aten.triu", args![ones, 1])?;
    b.op("aten.gt", args![above, 0.0])
}

/// Repeats the heads of the keys or values that several of the query's share.
fn for_each_head(b: &mut Builder, call: &Call, name: &str) -> Result<Value> {
    let (x, heads) = (ranked(b, call, name, 4..=4)?, b.shape(call.tensor("query"))[1]);
    let [batch, own, length, width] = [0, 1, 2, 3].map(|axis| b.shape(x)[axis]);
    if own == heads {
        return Ok(x);
    }
    check!(heads.checked_rem(own) == Some(0), name, "has {own} heads, which do not divide the query's {heads}");
    let split = b.reshape(x, [batch, own, 1, length, width])?;
    let repeated = b.expand(split, [batch, own, heads / own, length, width])?;
    b.reshape(repeated, [batch, heads, length, width])
}

/// The gradient of [`for_each_head`].
fn summed_over_heads(b: &mut Builder, grad: Value, shared: Value) -> Result<Value> {
    let ([batch, own, length, width], heads) = ([0, 1, 2, 3].map(|axis| b.shape(shared)[axis]), b.shape(grad)[1]);
    if own == heads {
        return Ok(grad);
    }
    let split = b.reshape(grad, [batch, own, heads / own, length, width])?;
    b.sum(split, [2], false)
}

fn forward(b: &mut Builder, call: &Call) -> Result<Values> {
    let attention = Attention::new(b, call)?;
    let weights = b.cast(attention.weights, b.dtype(attention.value))?;
    let out = b.matmul(weights, attention.value)?;
    // The largest weight is exp(largest score - logsumexp). An empty row has neither, and PyTorch gives it zero.
    let (top_score, top_weight) =
        (b.op("aten.amax", args![attention.scores, [3]])?, b.op("aten.amax", args![attention.weights, [3]])?);
    let (log_weight, is_empty) = (b.op("aten.log", args![top_weight])?, b.op("aten.eq", args![top_weight, 0.0])?);
    let logsumexp = b.sub(top_score, log_weight)?;
    Ok([out, b.op("aten.masked_fill", args![logsumexp, is_empty, 0.0])?].into())
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (attention, query) = (Attention::new(b, call)?, call.tensor("query"));
    let (grad, dtype) = (typed(b, call, "grad_out", b.ty(call.tensor("out")))?, b.dtype(query));
    let weights = b.cast(attention.weights, dtype)?;
    let value_grad = b.op("prim.matmul", args![weights, grad; transpose_left = true])?;
    let weights_grad = b.op("prim.matmul", args![grad, attention.value; transpose_right = true, dtype = DType::F32])?;
    let scores_grad = b.op("aten._softmax_backward_data", args![weights_grad, attention.weights, 3])?;
    let product_grad = b.mul(scores_grad, attention.scale)?;
    let product_grad = b.cast(product_grad, dtype)?;
    let query_grad = b.matmul(product_grad, attention.key)?;
    let key_grad = b.op("prim.matmul", args![product_grad, query; transpose_left = true])?;
    let key_grad = summed_over_heads(b, key_grad, call.tensor("key"))?;
    Ok([query_grad, key_grad, summed_over_heads(b, value_grad, call.tensor("value"))?][..].into())
}
