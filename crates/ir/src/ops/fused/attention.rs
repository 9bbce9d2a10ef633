//! Attention that never stores its scores. Only the 910B series has it.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::ops::nn::dropout::{bits_for, keep_probability};
use crate::{Args, Call, DType, Graph, OpDef, Result, TensorType, Values, args, check};

/// The kernel stores each row's maximum and sum this many times over.
const STATISTIC_COPIES: i64 = 8;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // Gives `dropout(softmax(query keyᵀ scale)) value` without the scores that are `hidden`, then each row's maximum
        // and sum. Tensors are `[batch, heads, rows, features]`, or `[batch, rows, heads, features]` if `rows_first`.
        OpDef::primitive(
            "prim.flash_attention(Tensor query, Tensor key, Tensor value, Tensor? hidden, Tensor? dropout_mask, \
             float scale=1.0, float p=0.0, bool rows_first=false)",
            |g, call| {
                let statistic = check_arguments(g, call)?;
                Ok(vec![g.ty(call.operand()).clone(), statistic.clone(), statistic])
            },
            |b, call, types| {
                let [query, key, value, mask, hidden] =
                    ["query", "key", "value", "dropout_mask", "hidden"].map(|name| call.arg(name));
                let inputs = args![query, key, value; drop_mask = mask, atten_mask = hidden];
                let results = [types[1].clone(), types[2].clone(), types[0].with_shape([0]), types[0].clone()];
                let results = b.ascend_many("FlashAttentionScore", with_attributes(b, call, inputs)?, &results)?;
                Ok(Values::from_slice(&[results[3], results[0], results[1]]))
            },
        )
        .without_gradient(NoGradient::Fused),
        OpDef::primitive(
            "prim.flash_attention_backward(Tensor query, Tensor key, Tensor value, Tensor? hidden, \
             Tensor? dropout_mask, float scale=1.0, float p=0.0, bool rows_first=false, Tensor grad_output, \
             Tensor output, Tensor maximum, Tensor sum)",
            |g, call| {
                let (statistic, query) = (check_arguments(g, call)?, g.ty(call.operand()));
                for (name, ty) in
                    [("grad_output", query), ("output", query), ("maximum", &statistic), ("sum", &statistic)]
                {
                    typed(g, call, name, ty)?;
                }
                Ok(["query", "key", "value"].map(|name| g.ty(call.tensor(name)).clone()).to_vec())
            },
            |b, call, types| {
                let arg = |name| call.arg(name);
                let inputs = args![arg("query"), arg("key"), arg("value"), arg("grad_output");
                    drop_mask = arg("dropout_mask"), atten_mask = arg("hidden"), softmax_max = arg("maximum"),
                    softmax_sum = arg("sum"), attention_in = arg("output")];
                let results = [&types[..], &[types[0].with_shape([0])]].concat();
                let results = b.ascend_many("FlashAttentionScoreGrad", with_attributes(b, call, inputs)?, &results)?;
                Ok(Values::from_slice(&results[..3]))
            },
        )
        .backward(),
    ]
}

/// The batch, heads, rows and features of a tensor.
fn sizes(g: &Graph, call: &Call, name: &str) -> Result<[i64; 4]> {
    let shape = g.shape(ranked(g, call, name, 4..=4)?);
    Ok(if call.flag("rows_first") { [0, 2, 1, 3] } else { [0, 1, 2, 3] }.map(|axis| shape[axis]))
}

/// Checks what both directions take, and gives the type of a statistic.
fn check_arguments(g: &Graph, call: &Call) -> Result<TensorType> {
    let ([batch, heads, rows, features], key_sizes) = (sizes(g, call, "query")?, sizes(g, call, "key")?);
    let (query, key, columns) = (g.ty(floating(g, call, "query")?), g.ty(call.tensor("key")), key_sizes[2]);
    check!(
        query.numel() > 0 && features <= 512,
        "query",
        "must have elements and at most 512 features, but is {query}"
    );
    let fits = key_sizes == [batch, heads, columns, features] && key.dtype == query.dtype && columns > 0;
    check!(fits, "key", "is {key}, which does not fit the query, {query}");
    typed(g, call, "value", key)?;
    let scores = TensorType::new(DType::Bool, [batch, heads, rows, columns]);
    scores.check_limits()?;
    if let Some(hidden) = call.optional("hidden", Call::tensor).map(|hidden| g.ty(hidden)) {
        let fits =
            [[1, 1], [batch, 1], [batch, heads]].iter().any(|[n, h]| hidden.shape[..] == [*n, *h, rows, columns]);
        check!(fits && hidden.dtype == DType::Bool, "hidden", "is {hidden}, which is no mask for {scores}");
    }
    check!(
        call.has("dropout_mask") == (keep_probability(call)? < 1.0),
        "dropout_mask",
        "must be given if `p` is not 0"
    );
    if call.has("dropout_mask") {
        typed(g, call, "dropout_mask", &bits_for(&scores.shape))?;
    }
    Ok(TensorType::new(DType::F32, [batch, heads, rows, STATISTIC_COPIES]))
}

fn with_attributes(g: &Graph, call: &Call, mut inputs: Args) -> Result<Args> {
    let layout = if call.flag("rows_first") { "BSND" } else { "BNSD" };
    let attributes = args![; scale_value = call.float("scale"), keep_prob = keep_probability(call)?,
        head_num = sizes(g, call, "query")?[1], input_layout = layout];
    inputs.named.extend(attributes.named);
    Ok(inputs)
}
