//! Small fused operators of transformers: gated activations, rotary embeddings and a masked softmax.

use super::activation::{exact_gelu_slope, gelu_of};
use super::elementwise::formula;
use super::movement::concat;
use super::prelude::*;
use super::reduce::sum_to;
use crate::kernels::activation::sigmoid;

functions! {
    aclnnSwiGlu(x: In[FLOATS], dim: i64, out: Out[FLOATS]) |b| {
        let ([gate, up], _) = halves(&b.dense(x), dim)?;
        b.give(&b.fused_one("SwiGlu", || formula(b, "", [&gate, &up], |[gate, up]| gate * sigmoid(gate) * up))?, out)
    };
    aclnnSwiGluGrad(grad: In[FLOATS], x: In[FLOATS], dim: i64, out: Out[FLOATS]) |b| {
        let (grad, ([gate, up], axis)) = (b.dense(grad), halves(&b.dense(x), dim)?);
        expect("yGrad", &grad, &gate.shape)?;
        let result = b.fused_one("SwiGluGrad", || {
            let dgate =
                formula(b, "", [&grad, &gate, &up], |[dy, x, up]| dy * up * sigmoid(x) * (1.0 + x * sigmoid(-x)))?;
            concat(b, &[dgate, formula(b, "", [&grad, &gate], |[dy, x]| dy * x * sigmoid(x))?], axis)
        });
        b.give(&result?, out)
    };
    aclnnGeGluV3(
        x: In[FLOATS], dim: i64, approximate: i64, gates_left: bool, out: Out[FLOATS], activated: Out[FLOATS],
    ) |b| {
        let (sides, _) = halves(&b.dense(x), dim)?;
        let results = b.fused("GeGluV2", || {
            let gate = b.cast(&gelu_of(b, &sides[usize::from(!gates_left)], approximate)?, x.dtype);
            Ok(vec![b.map("Mul", &[&gate, &sides[usize::from(gates_left)]])?, gate])
        })?;
        b.give_all(&results, &[out, activated])
    };
    aclnnGeGluV3Backward(
        grad: In[FLOATS], x: In[FLOATS], activated: In[FLOATS], dim: i64, approximate: i64, gates_left: bool,
        out: Out[FLOATS],
    ) |b| {
        let (grad, activated, (sides, axis)) = (b.dense(grad), b.dense(activated), halves(&b.dense(x), dim)?);
        let (gate, up) = (&sides[usize::from(!gates_left)], &sides[usize::from(gates_left)]);
        expect("gradOutput", &grad, &gate.shape)?;
        expect("gelu", &activated, &gate.shape)?;
        let result = b.fused_one("GeGluGradV2", || {
            let outer = b.map("Mul", &[&grad, up])?;
            let dgate = match approximate {
                0 => formula(b, "", [&outer, gate], |[outer, x]| outer * exact_gelu_slope(x))?,
                _ => b.map("GeluGrad", &[&outer, gate, &outer])?,
            };
            let dup = b.map("Mul", &[&grad, &activated])?;
            concat(b, &if gates_left { [dgate, dup] } else { [dup, dgate] }, axis)
        });
        b.give(&result?, out)
    };

    aclnnRotaryPositionEmbedding(x: In[FLOATS], cos: In[FLOATS], sin: In[FLOATS], mode: i64, out: Out[FLOATS]) |b| {
        let [x, cos, sin] = rotary_inputs(b, [x, cos, sin])?;
        let result = b.fused_one("RotaryPositionEmbedding", || {
            formula(b, "", [&x, &cos, &turned(b, &x, mode)?, &sin], |[x, cos, turned, sin]| x * cos + turned * sin)
        });
        b.give(&result?, out)
    };
    aclnnRotaryPositionEmbeddingGrad(
        grad: In[FLOATS], cos: In[FLOATS], sin: In[FLOATS], x: Option<In>[FLOATS], mode: i64, dx: Out[FLOATS],
        dcos: Option<Out>[FLOATS], dsin: Option<Out>[FLOATS],
    ) |b| {
        let ([grad, cos, sin], x) = (rotary_inputs(b, [grad, cos, sin])?, present(x).map(|x| b.dense(x)));
        let results = b.fused("RotaryPositionEmbeddingGrad", || {
            let back = turned(b, &b.map("Mul", &[&grad, &sin])?, mode)?;
            let mut results = vec![formula(b, "", [&grad, &cos, &back], |[dy, cos, back]| dy * cos - back)?];
            if let Some(x) = &x {
                for factor in [x.clone(), turned(b, x, mode)?] {
                    results.push(sum_to(b, &b.map("Mul", &[&grad, &factor])?, &cos.shape)?);
                }
            }
            Ok(results)
        })?;
        let outs = wanted(&[true, x.is_some(), x.is_some()], [Some(dx), dcos, dsin])?;
        b.give_all(&results, &outs.into_iter().flatten().collect::<Vec<_>>())
    };

    aclnnScaledMaskedSoftmax(x: In[FLOATS], mask: In[BOOL], scale: f64, is_causal: bool, out: Out[FLOATS]) |b| {
        let (x, mask) = (b.dense(x), softmax_mask(b, x, mask, is_causal)?);
        let result = b.fused_one("ScaledMaskedSoftmaxV2", || {
            let scores = formula(
                b,
                "",
                [&x, &mask],
                move |[x, hidden]| if hidden == 0.0 { x * scale as f32 } else { -10000.0 },
            )?;
            b.kernel("SoftmaxV2", &[&scores]).attr("axes", 3).like(&x)
        });
        b.give(&result?, out)
    };
    aclnnScaledMaskedSoftmaxBackward(
        grad: In[FLOATS], y: In[FLOATS], mask: In[BOOL], scale: f64, is_causal: bool, out: Out[FLOATS],
    ) |b| {
        let (grad, y, mask) = (b.dense(grad), b.dense(y), softmax_mask(b, y, mask, is_causal)?);
        let result = b.fused_one("ScaledMaskedSoftmaxGradV2", || {
            let slopes = b.kernel("SoftmaxGrad", &[&y, &grad]).attr("axes", 3).like(&y)?;
            formula(b, "", [&slopes, &mask], move |[slope, hidden]| slope * scale as f32 * (1.0 - hidden))
        });
        b.give(&result?, out)
    };
}

fn halves(x: &Value, dim: i64) -> Result<([Value; 2], usize)> {
    let axis = axis(dim, x.rank())?;
    let half = x.shape[axis] / 2;
    check!(x.shape[axis] == 2 * half, "the axis must have an even size");
    Ok(([0, half].map(|start| x.narrowed(axis, start, half)), axis))
}

fn rotary_inputs(b: &Builder, inputs: [&Value; 3]) -> Result<[Value; 3]> {
    let [x, cos, sin] = inputs;
    let ([.., features], table) = (dims::<4>("x", x)?, dims::<4>("cos", cos)?);
    expect("sin", sin, &table)?;
    check!([cos.dtype, sin.dtype] == [x.dtype; 2], "x, cos and sin must have one dtype");
    check!(
        features == table[3] && features.is_multiple_of(2) && features <= 1024,
        "the last axis must be even, up to 1024"
    );
    b.broadcast(cos, &x.shape)?;
    Ok(inputs.map(|input| b.dense(input)))
}

/// Each pair `(a, b)` as `(-b, a)`. Mode 0 pairs the halves of the last axis, and mode 1 neighbours.
fn turned(b: &Builder, x: &Value, mode: i64) -> Result<Value> {
    let pairs = match mode {
        0 => x.clone(),
        1 => b.reshape(x, &[x.len() / 2, 2])?,
        _ => return Err(invalid!("the emulator lacks the rotary mode {mode}")),
    };
    let ([first, second], axis) = halves(&pairs, -1)?;
    b.reshape(&concat(b, &[b.map("Neg", &[&second])?, first], axis)?, &x.shape)
}

fn softmax_mask(b: &Builder, x: &Value, mask: &Value, is_causal: bool) -> Result<Value> {
    let ([.., rows, columns], [.., mask_rows, mask_columns]) = (dims::<4>("x", x)?, dims::<4>("mask", mask)?);
    check!(!is_causal, "fixedTriuMask is reserved, and must be false");
    check!(
        columns <= 4096 && [rows, columns] == [mask_rows, mask_columns],
        "the mask must have the rows of x, up to 4096 long"
    );
    b.broadcast(mask, &x.shape).map(|_| b.dense(mask))
}
