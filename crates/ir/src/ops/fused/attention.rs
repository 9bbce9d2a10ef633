//! Attention that never stores its scores. The 910A lacks it.

use crate::gradient::NoGradient;
use crate::ops::nn::arguments::{floating, ranked, typed};
use crate::ops::nn::dropout::{bits_for, keep_probability};
use crate::{Args, Builder, Call, DType, Graph, OpDef, Result, TensorType, Types, Value, Values, args, check, refuse};

/// The kernel stores each row's maximum and sum this many times over.
const STATISTIC_COPIES: i64 = 8;
const MOST_FEATURES: i64 = 768;
const MOST_FEATURES_ON_ACLOP: i64 = 512;

/// The side of the one mask that aclnn's causal mode takes for any length.
const TRIANGLE: i64 = 2048;
/// What the vendor's client passes for a band that has no end.
const ENDLESS: i64 = i32::MAX as i64;

/// The forward and the backward function. The 950 has the second pair.
const FUNCTIONS: [[&str; 2]; 2] = [
    ["aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"],
    ["aclnnFlashAttentionScoreV4", "aclnnFlashAttentionScoreGradV4"],
];

/// The parameters that both directions end with, and that only aclnn takes.
///
/// `shift` is added to the products before they are scaled. No row sees a key more than `before` places before its own
/// or `after` places after it: `hidden` must say so too, but for `after=0` alone, which needs no mask.
macro_rules! with_modes {
    ($head:literal) => {
        concat!($head, ", Tensor? shift, int? before, int? after)")
    };
}

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        // Gives `dropout(softmax(query keyᵀ scale)) value` without the scores that are `hidden`, then each row's maximum
        // and sum. Tensors are `[batch, heads, rows, features]`, or `[batch, rows, heads, features]` if `rows_first`.
        // Neighbouring heads of the query may share one of the key and the value.
        OpDef::primitive(
            with_modes!(
                "prim.flash_attention(Tensor query, Tensor key, Tensor value, Tensor? hidden, Tensor? dropout_mask, \
                 float scale=1.0, float p=0.0, bool rows_first=false"
            ),
            |g, call| {
                let statistic = check_arguments(g, call)?;
                Ok(vec![g.ty(call.operand()).clone(), statistic.clone(), statistic])
            },
            lower,
        )
        .without_gradient(NoGradient::Fused),
        OpDef::primitive(
            with_modes!(
                "prim.flash_attention_backward(Tensor query, Tensor key, Tensor value, Tensor? hidden, \
                 Tensor? dropout_mask, float scale=1.0, float p=0.0, bool rows_first=false, Tensor grad_output, \
                 Tensor output, Tensor maximum, Tensor sum"
            ),
            |g, call| {
                let (statistic, query) = (check_arguments(g, call)?, g.ty(call.operand()));
                for (name, ty) in
                    [("grad_output", query), ("output", query), ("maximum", &statistic), ("sum", &statistic)]
                {
                    typed(g, call, name, ty)?;
                }
                Ok(["query", "key", "value"].map(|name| g.ty(call.tensor(name)).clone()).to_vec())
            },
            lower_backward,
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
    let fits = query.numel() > 0 && features <= MOST_FEATURES;
    check!(fits, "query", "must have elements and at most {MOST_FEATURES} features, but is {query}");
    let fits = [key_sizes[0], key_sizes[3]] == [batch, features] && heads.checked_rem(key_sizes[1]) == Some(0);
    check!(fits && key.dtype == query.dtype && columns > 0, "key", "is {key}, which does not fit the query, {query}");
    typed(g, call, "value", key)?;
    let scores = TensorType::new(DType::Bool, [batch, heads, rows, columns]);
    scores.check_limits()?;
    let require = |name, dtype: DType, shapes: [[i64; 3]; 3]| {
        let Some(ty) = call.optional(name, Call::tensor).map(|given| g.ty(given)) else { return Ok(()) };
        let fits = shapes.iter().any(|[n, h, s]| ty.shape[..] == [*n, *h, *s, columns]);
        check!(fits && ty.dtype == dtype, name, "is {ty}, which is not a mask for {scores}");
        Ok(())
    };
    require("hidden", DType::Bool, [[1, 1, rows], [batch, 1, rows], [batch, heads, rows]])?;
    require("shift", query.dtype, [[1, heads, rows], [batch, heads, 1], [batch, heads, rows]])?;
    let is_causal = !call.has("before") && call.optional("after", Call::int) == Some(0);
    let needs_mask = !is_causal && (call.has("before") || call.has("after"));
    check!(call.has("hidden") || !needs_mask, "hidden", "must show the band");
    let drops = keep_probability(call)? < 1.0;
    check!(call.has("dropout_mask") == drops, "dropout_mask", "must be given if `p` is not 0");
    if call.has("dropout_mask") {
        typed(g, call, "dropout_mask", &bits_for(&scores.shape))?;
    }
    Ok(TensorType::new(DType::F32, [batch, heads, rows, STATISTIC_COPIES]))
}

fn lower(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let [query, key, value] = ["query", "key", "value"].map(|name| call.arg(name));
    let (op_type, args) = if b.uses_aclnn() {
        (
            functions(b)[0],
            with_function_arguments(b, call, args![query, key, value; realShiftOptional = call.arg("shift")])?,
        )
    } else {
        ("FlashAttentionScore", with_operator_arguments(b, call, args![query, key, value])?)
    };
    let results = [types[1].clone(), types[2].clone(), types[0].with_shape([0]), types[0].clone()];
    let results = b.ascend_many(op_type, args, &results)?;
    Ok(Values::from_slice(&[results[3], results[0], results[1]]))
}

fn lower_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Values> {
    let [query, key, value, grad, maximum, sum, output] =
        ["query", "key", "value", "grad_output", "maximum", "sum", "output"].map(|name| call.arg(name));
    let mut results = [&types[..], &[types[0].with_shape([0])]].concat();
    let (op_type, args) = if b.uses_aclnn() {
        // The later function has three more gradients that are not wanted, the last in float32.
        if functions(b) == FUNCTIONS[1] {
            results.extend([results[3].clone(), results[3].clone(), TensorType::new(DType::F32, [0])]);
        }
        // The vendor's client gives an empty tensor for the weights, which the kernel no longer takes.
        let weights = b.full([0], 0.0, types[0].dtype)?;
        let inputs = args![query, key, value, grad;
            pseShiftOptional = call.arg("shift"), softmaxMaxOptional = maximum, softmaxSumOptional = sum,
            softmaxInOptional = weights, attentionInOptional = output,
        ];
        (functions(b)[1], with_function_arguments(b, call, inputs)?)
    } else {
        let inputs = args![query, key, value, grad; softmax_max = maximum, softmax_sum = sum, attention_in = output];
        ("FlashAttentionScoreGrad", with_operator_arguments(b, call, inputs)?)
    };
    Ok(Values::from_slice(&b.ascend_many(op_type, args, &results)?[..3]))
}

fn functions(b: &Builder) -> [&'static str; 2] {
    FUNCTIONS[usize::from(b.has(FUNCTIONS[1][0]))]
}

fn layout(call: &Call) -> &'static str {
    if call.flag("rows_first") { "BSND" } else { "BNSD" }
}

fn with_operator_arguments(g: &Graph, call: &Call, mut inputs: Args) -> Result<Args> {
    let [_, heads, _, features] = sizes(g, call, "query")?;
    let needs_mode = call.has("shift") || (call.has("after") && !call.has("hidden"));
    if needs_mode || features > MOST_FEATURES_ON_ACLOP {
        refuse!("only aclnn has attention with a shift, a causal mode or over {MOST_FEATURES_ON_ACLOP} features");
    }
    let others = args![;
        drop_mask = call.arg("dropout_mask"), atten_mask = call.arg("hidden"), scale_value = call.float("scale"),
        keep_prob = keep_probability(call)?, head_num = heads, input_layout = layout(call),
    ];
    inputs.named.extend(others.named);
    Ok(inputs)
}

fn with_function_arguments(b: &mut Builder, call: &Call, mut inputs: Args) -> Result<Args> {
    let ([_, heads, rows, _], columns) = (sizes(b, call, "query")?, sizes(b, call, "key")?[2]);
    let [before, after] = ["before", "after"].map(|name| call.optional(name, Call::int).unwrap_or(ENDLESS));
    let (mask, mode) = match call.optional("hidden", Call::tensor) {
        None if after == ENDLESS => (None, 0),
        // The manual advises a mask of the scores' own size for short sequences.
        None if rows.max(columns) < TRIANGLE => (Some(upper_triangle(b, [rows, columns])?), 0),
        None => (Some(upper_triangle(b, [TRIANGLE; 2])?), 2),
        given => (given, 0),
    };
    let others = args![;
        dropMaskOptional = call.arg("dropout_mask"), attenMaskOptional = mask, scaleValue = call.float("scale"),
        keepProb = keep_probability(call)?, preTokens = before, nextTokens = after, headNum = heads,
        inputLayout = layout(call), innerPrecise = 0, sparseMode = mode,
    ];
    inputs.named.extend(others.named);
    Ok(inputs)
}

fn upper_triangle(b: &mut Builder, size: [i64; 2]) -> Result<Value> {
    let all = b.full(size, true, DType::Bool)?;
    b.op("aten.triu", args![all, 1])
}
