//! `prim.attention` written out, with the scores in float32.

use crate::{Builder, Call, DType, Result, Value, Values, args, shape};

/// What the forward and the backward op both build. When they share a graph the two copies are merged.
pub(super) struct Steps<'a> {
    call: &'a Call,
    /// The keys and values, with a head for each of the query's.
    key: Value,
    value: Value,
    /// The masked scores and their softmax.
    scores: Value,
    weights: Value,
}

impl<'a> Steps<'a> {
    pub(super) fn new(b: &mut Builder, call: &'a Call) -> Result<Self> {
        let [bias, hidden, empty] = ["bias", "hidden", "empty"].map(|name| call.optional(name, Call::tensor));
        let (query, key, value) =
            (call.tensor("query"), for_each_head(b, call, "key")?, for_each_head(b, call, "value")?);
        let product = b.op("prim.matmul", args![query, key; transpose_right = true, dtype = DType::F32])?;
        let (mut scores, size) = (b.mul(product, call.float("scale"))?, b.shape(product));
        if let Some(bias) = bias {
            let mut bias = b.cast(bias, DType::F32)?;
            if let Some(empty) = empty {
                let (zero, rows) =
                    (b.full([], 0.0, DType::F32)?, b.reshape(bias, shape::with_rank(&b.shape(bias), 4))?);
                bias = b.op("aten.where", args![empty, zero, rows])?;
            }
            scores = b.add(scores, bias)?;
        }
        let future = call.flag("is_causal").then(|| future(b, &size)).transpose()?;
        for mask in hidden.into_iter().chain(future) {
            // PyTorch overwrites these scores, so a NaN among them is hidden.
            scores = b.op("aten.masked_fill", args![scores, mask, f64::NEG_INFINITY])?;
        }
        let mut weights = b.op("aten._softmax", args![scores, 3])?;
        if let Some(empty) = empty {
            let (zero, one) = (b.full([], 0.0, DType::F32)?, b.full([], 1.0, DType::F32)?);
            let kept = b.op("aten.where", args![empty, zero, one])?;
            weights = b.mul(weights, kept)?;
        }
        Ok(Self { call, key, value, scores, weights })
    }

    pub(super) fn output(&self, b: &mut Builder) -> Result<Value> {
        let weights = self.kept_weights(b)?;
        b.matmul(weights, self.value)
    }

    /// The largest weight is exp(largest score - logsumexp). An empty row has neither, and PyTorch gives it zero.
    pub(super) fn logsumexp(&self, b: &mut Builder) -> Result<Value> {
        let (top_score, top_weight) =
            (b.op("aten.amax", args![self.scores, [3]])?, b.op("aten.amax", args![self.weights, [3]])?);
        let (log_weight, is_empty) = (b.op("aten.log", args![top_weight])?, b.op("aten.eq", args![top_weight, 0.0])?);
        let logsumexp = b.sub(top_score, log_weight)?;
        b.op("aten.masked_fill", args![logsumexp, is_empty, 0.0])
    }

    pub(super) fn gradients(&self, b: &mut Builder) -> Result<Values> {
        let (call, weights) = (self.call, self.kept_weights(b)?);
        let (query, grad, dtype) = (call.tensor("query"), call.tensor("grad_output"), b.dtype(self.value));
        let value_grad = b.op("prim.matmul", args![weights, grad; transpose_left = true])?;
        let kept_grad = b.op("prim.matmul", args![grad, self.value; transpose_right = true, dtype = DType::F32])?;
        let weights_grad = self.dropped(b, kept_grad)?;
        let mut scores_grad = b.op("aten._softmax_backward_data", args![weights_grad, self.weights, 3])?;
        if let Some(hidden) = call.optional("hidden", Call::tensor) {
            scores_grad = b.op("aten.masked_fill", args![scores_grad, hidden, 0.0])?;
        }
        let product_grad = b.mul(scores_grad, call.float("scale"))?;
        let product_grad = b.cast(product_grad, dtype)?;
        let query_grad = b.matmul(product_grad, self.key)?;
        let key_grad = b.op("prim.matmul", args![product_grad, query; transpose_left = true])?;
        let key_grad = summed_over_heads(b, key_grad, call.tensor("key"))?;
        let value_grad = summed_over_heads(b, value_grad, call.tensor("value"))?;
        let bias_grad = if call.flag("bias_grad") {
            summed_to(b, scores_grad, call.tensor("bias"))?
        } else {
            b.full([0], 0.0, dtype)?
        };
        Ok([query_grad, key_grad, value_grad, bias_grad][..].into())
    }

    fn kept_weights(&self, b: &mut Builder) -> Result<Value> {
        let weights = b.cast(self.weights, b.dtype(self.value))?;
        self.dropped(b, weights)
    }

    fn dropped(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let bits = self.call.optional("dropout_mask", Call::tensor);
        bits.map_or(Ok(x), |bits| b.op("prim.apply_dropout", args![x, bits, self.call.arg("p")]))
    }
}

/// Where a key comes after the query, for scores of this size.
pub(super) fn future(b: &mut Builder, size: &[i64]) -> Result<Value> {
    let ones = b.full(&size[2..], 1.0, DType::F32)?;
    let above = b.op("aten.triu", args![ones, 1])?;
    b.op("aten.gt", args![above, 0.0])
}

/// Repeats the heads of the keys or values that several of the query's share.
fn for_each_head(b: &mut Builder, call: &Call, name: &str) -> Result<Value> {
    let (x, heads) = (call.tensor(name), b.shape(call.tensor("query"))[1]);
    let [batch, own, length, width] = [0, 1, 2, 3].map(|axis| b.shape(x)[axis]);
    if own == heads {
        return Ok(x);
    }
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

/// The gradient of a `bias` that is broadcast to the scores.
fn summed_to(b: &mut Builder, grad: Value, bias: Value) -> Result<Value> {
    let (own, whole) = (shape::with_rank(&b.shape(bias), 4), b.shape(grad));
    let axes: Vec<i64> = (0..4).filter(|&axis| own[axis as usize] != whole[axis as usize]).collect();
    let sum = if axes.is_empty() { grad } else { b.sum(grad, axes, true)? };
    let sum = b.reshape(sum, b.shape(bias))?;
    b.cast(sum, b.dtype(bias))
}
