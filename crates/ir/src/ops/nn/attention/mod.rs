//! Scaled dot-product attention. `prim.attention` stays whole until a pass gives it to the fused kernel.

mod steps;

use self::steps::Steps;
use super::arguments::{floating, ranked, typed};
use super::dropout::{bits_for, keep_probability};
use crate::gradient::NoGradient;
use crate::{Args, Builder, Call, DType, Graph, Op, OpDef, Result, TensorType, Values, args, check, shape};

/// Tensors are `[batch, heads, rows, features]`, and neighbouring heads of the query may share one of the key and the
/// value. `bias` is added to the scaled scores. Those that are `hidden`, or in the future, become -inf. The rows that
/// are `empty` give zeros, whatever their bias.
macro_rules! whole {
    ($name:literal, $rest:literal) => {
        concat!(
            $name,
            "(Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? hidden, Tensor? empty, ",
            "Tensor? dropout_mask, float scale=1.0, float p=0.0, bool is_causal=false",
            $rest
        )
    };
}

/// It gives the gradients of the query, the key, the value and the bias. The last is empty unless it is asked for.
macro_rules! backward {
    ($name:literal) => {
        whole!($name, ", Tensor grad_output, bool bias_grad=false)")
    };
}

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(whole!("prim.attention", ")"), check_arguments, |b, call, _| Steps::new(b, call)?.output(b))
            .without_gradient(NoGradient::Fused),
        OpDef::primitive(backward!("prim.attention_backward"), gradient_types, |b, call, _| {
            Steps::new(b, call)?.gradients(b)
        })
        .backward(),
        OpDef::composite(whole!("prim.attention_in_steps", ")"), |b, call| {
            check_arguments(b, call)?;
            Steps::new(b, call)?.output(b)
        }),
        OpDef::composite(backward!("prim.attention_backward_in_steps"), |b, call| {
            gradient_types(b, call)?;
            Steps::new(b, call)?.gradients(b)
        })
        .backward(),
        // PyTorch's function, for a mask of floats and a `dropout_mask` from `prim.dropout_bits`.
        OpDef::composite(
            "prim.scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, \
             Tensor? dropout_mask, float dropout_p=0.0, bool is_causal=false, float? scale)",
            |b, call| {
                let args = as_whole(b, call, args![; dropout_mask = call.arg("dropout_mask")])?;
                b.op("prim.attention", args)
            },
        ),
        OpDef::composite(
            "prim.scaled_dot_product_attention_backward(Tensor query, Tensor key, Tensor value, Tensor? attn_mask, \
             Tensor? dropout_mask, float dropout_p=0.0, bool is_causal=false, float? scale, Tensor grad_output, \
             bool mask_grad=false)",
            |b, call| {
                let own = args![;
                    dropout_mask = call.arg("dropout_mask"), grad_output = call.arg("grad_output"),
                    bias_grad = call.arg("mask_grad"),
                ];
                let args = as_whole(b, call, own)?;
                b.call("prim.attention_backward", args)
            },
        )
        .backward(),
        // These two are written out, so that they have the gradients of their steps.
        OpDef::composite(
            "aten._scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, \
             float dropout_p=0.0, bool is_causal=false, Tensor? attn_mask, float? scale)",
            for_cpu,
        ),
        OpDef::composite(
            "aten._scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, Tensor key, \
             Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, Tensor? attn_mask, \
             float? scale)",
            |b, call| {
                check!(call.float("dropout_p") == 0.0, "dropout_p", "must be 0 for this op");
                let grad = typed(b, call, "grad_out", b.ty(call.tensor("out")))?;
                let args = as_whole(b, call, args![; grad_output = grad])?;
                Ok(Values::from_slice(&b.call("prim.attention_backward_in_steps", args)?[..3]))
            },
        )
        .backward(),
    ]
}

/// The shape of the scores, for operands that fit each other.
fn scores_shape(g: &Graph, call: &Call) -> Result<[i64; 4]> {
    let query = g.ty(ranked(g, call, "query", 4..=4).and(floating(g, call, "query"))?);
    let (key, value) = (g.ty(ranked(g, call, "key", 4..=4)?), g.ty(ranked(g, call, "value", 4..=4)?));
    let ([batch, heads, rows, features], own) = ([0, 1, 2, 3].map(|axis| query.shape[axis]), key.shape[1]);
    check!(
        own == heads || heads.checked_rem(own) == Some(0),
        "key",
        "has {own} heads, which do not divide the query's {heads}"
    );
    let fits = (key.dtype, key.shape[0], key.shape[3]) == (query.dtype, batch, features);
    check!(fits, "key", "is {key}, which does not fit the query, {query}");
    let fits = value.dtype == key.dtype && value.shape[..3] == key.shape[..3];
    check!(fits, "value", "is {value}, which does not fit the key, {key}");
    let scores = [batch, heads, rows, key.shape[2]];
    TensorType::new(DType::F32, scores).check_limits().map(|()| scores)
}

fn require_broadcast(g: &Graph, call: &Call, name: &str, size: &[i64]) -> Result<()> {
    let ty = g.ty(call.tensor(name));
    check!(
        shape::broadcast(name, size, &ty.shape)?[..] == *size,
        name,
        "is {ty}, which does not broadcast to {size:?}"
    );
    Ok(())
}

/// Gives the type of the output.
fn check_arguments(g: &Graph, call: &Call) -> Result<TensorType> {
    let scores @ [batch, heads, rows, _] = scores_shape(g, call)?;
    if call.has("bias") {
        floating(g, call, "bias").and(require_broadcast(g, call, "bias", &scores))?;
    }
    for (name, size) in [("hidden", scores), ("empty", [batch, heads, rows, 1])] {
        if let Some(mask) = call.optional(name, Call::tensor) {
            check!(g.dtype(mask) == DType::Bool, name, "must hold bools, but is {}", g.ty(mask));
            require_broadcast(g, call, name, &size)?;
        }
    }
    let drops = keep_probability(call)? < 1.0;
    check!(call.has("dropout_mask") == drops, "dropout_mask", "must be given if `p` is not 0, and only then");
    if drops {
        typed(g, call, "dropout_mask", &bits_for(&scores))?;
    }
    let value = g.ty(call.tensor("value"));
    Ok(TensorType::new(value.dtype, [batch, heads, rows, value.shape[3]]))
}

fn gradient_types(g: &Graph, call: &Call) -> Result<Vec<TensorType>> {
    let output = check_arguments(g, call)?;
    typed(g, call, "grad_output", &output)?;
    check!(call.has("bias") || !call.flag("bias_grad"), "bias_grad", "needs a bias");
    let of = |name| g.ty(call.tensor(name)).clone();
    let bias = if call.flag("bias_grad") { of("bias") } else { output.with_shape([0]) };
    Ok(vec![of("query"), of("key"), of("value"), bias])
}

/// The arguments of `prim.attention` for a call with PyTorch's, and then `own`. There a row that the mask hides wholly
/// gives zeros.
fn as_whole(b: &mut Builder, call: &Call, own: Args) -> Result<Args> {
    let (scores, features) = (scores_shape(b, call)?, b.shape(call.tensor("query"))[3]);
    let (mut bias, mut empty, mut is_causal) = (None, None, call.flag("is_causal"));
    if call.has("attn_mask") {
        let mut mask = floating(b, call, "attn_mask")?;
        require_broadcast(b, call, "attn_mask", &scores)?;
        // A 910A has an infinity only in float32.
        let mut wide = b.cast(mask, DType::F32)?;
        if std::mem::take(&mut is_causal) {
            let future = steps::future(b, &scores)?;
            wide = b.op("aten.masked_fill", args![wide, future, f64::NEG_INFINITY])?;
            mask = wide;
        }
        if shape::numel(&scores) > 0 {
            let rows = b.reshape(wide, shape::with_rank(&b.shape(wide), 4))?;
            let largest = b.op("aten.amax", args![rows, [3], true])?;
            empty = Some(b.op("aten.eq", args![largest, f64::NEG_INFINITY])?);
        }
        bias = Some(mask);
    }
    let scale = call.optional("scale", Call::float).unwrap_or((features as f64).sqrt().recip());
    let mut args = args![call.arg("query"), call.arg("key"), call.arg("value");
        bias = bias, empty = empty, scale = scale, p = call.arg("dropout_p"), is_causal = is_causal,
    ];
    args.named.extend(own.named);
    Ok(args)
}

fn for_cpu(b: &mut Builder, call: &Call) -> Result<Values> {
    check!(call.float("dropout_p") == 0.0, "dropout_p", "must be 0 for this op");
    let whole = Call::new(Op::find("prim.attention")?, as_whole(b, call, args![])?)?;
    let steps = Steps::new(b, &whole)?;
    Ok([steps.output(b)?, steps.logsumexp(b)?].into())
}
