//! Attention in 16-bit floats: `dropout(softmax(q kᵀ scale + bias, hidden)) v`, and its three gradients.
//!
//! The 910B series has one kernel for each direction. Where that cannot give PyTorch's result the steps stay, but the
//! scores, which are by far the largest tensors, are widened only if the mask needs it.

mod flash;
mod mask;
mod steps;

use jumar_ir::handles::{aten, prim};
use jumar_ir::{Arg, Builder, DType, Graph, Result, Target, TensorType, Value, call, shape};

use self::name::*;
use super::found::{Match, REMOVED, names};
use super::pattern::{Pattern, input, is, op};
use super::{Fusion, have_shape};

names!(BIAS, BITS, CUT, DIVISOR, DY, EMPTY, FACTOR, FILLED, HIDDEN, K, P, PRODUCT, Q, SUM, V);

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Output,
    QueryGrad,
    KeyGrad,
    ValueGrad,
}

pub(super) fn fusions() -> Vec<Fusion> {
    let output = || product(dropped(weights()), input(V), [false, false]);
    vec![
        Fusion { pattern: output(), accepts, build: |b, found, _, target| build(b, found, target, Wanted::Output) },
        Fusion {
            pattern: product(scores_grad(), input(K), [false, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::QueryGrad),
        },
        Fusion {
            pattern: product(scores_grad(), input(Q), [true, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::KeyGrad),
        },
        Fusion {
            pattern: product(dropped(weights()).read_by(output()), input(DY), [true, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::ValueGrad),
        },
    ]
}

fn product(left: Pattern, right: Pattern, turned: [bool; 2]) -> Pattern {
    op(prim::Matmul, [left, right, is(Arg::None), is(turned[0]), is(turned[1])])
}

fn scaled(x: Pattern) -> Pattern {
    (x.clone() * input(FACTOR)).or(x.clone() / input(DIVISOR)).or(x.without(&[FACTOR, DIVISOR]))
}

fn dropped(x: Pattern) -> Pattern {
    op(prim::ApplyDropout, [x.clone(), input(BITS), input(P)]).or(x.without(&[BITS]))
}

/// `bias` is added to the scores, and those that are `hidden` become -inf. `empty` marks the rows that
/// `scaled_dot_product_attention` zeroes because its mask hides them wholly.
fn weights() -> Pattern {
    let scores = scaled(product(input(Q), input(K), [false, true]).named(PRODUCT));
    let biased = scores.perhaps(|scores| (scores + input(BIAS)).named(SUM));
    let filled = op(aten::Where, [input(HIDDEN), is(f64::NEG_INFINITY), biased.clone()]).named(FILLED);
    let softmax = op(aten::Softmax, [filled.or(biased.without(&[HIDDEN])), is(3)]).named(REMOVED);
    (softmax.clone() * op(aten::Where, [input(EMPTY), is(0.0), is(1.0)])).or(softmax.without(&[EMPTY]))
}

/// The gradient of a `masked_fill` is `cut` where the scores were hidden.
fn scores_grad() -> Pattern {
    let weights_grad = dropped(product(input(DY), input(V), [false, true]));
    let whole = op(aten::SoftmaxBackwardData, [weights_grad, weights(), is(3)]);
    scaled(whole.perhaps(|whole| op(aten::Where, [input(CUT), is(0.0), whole])))
}

fn accepts(g: &Graph, found: &Match, ty: &TensorType, target: &Target) -> bool {
    let [Some(q), Some(k), Some(v), Some(product)] = [Q, K, V, PRODUCT].map(|name| found.tensor(name).map(|x| g.ty(x)))
    else {
        return false;
    };
    let scales_down = |scale: f64| (scale as f32).is_normal() && scale > 0.0 && scale <= 1.0;
    let steps_can_do_it = product.dtype == ty.dtype && found.get(EMPTY).is_none();
    operands_fit(g, found, [q, k, v], ty.dtype)
        && masks_fit(g, found, &product.shape)
        && scale(found).is_some_and(scales_down)
        && (steps_can_do_it || flash::fits(g, found, target))
}

/// Whether all are `[batch, heads, rows, features]` of one 16-bit `dtype`, with nothing broadcast.
fn operands_fit(g: &Graph, found: &Match, [q, k, v]: [&TensorType; 3], dtype: DType) -> bool {
    let fits = |x: &TensorType| x.rank() == 4 && x.shape[..2] == q.shape[..2] && x.dtype == dtype && x.numel() > 0;
    matches!(dtype, DType::F16 | DType::BF16)
        && [q, k, v].into_iter().all(fits)
        && found.tensor(DY).is_none_or(|dy| g.dtype(dy) == dtype)
        && have_shape(g, found, &[DY], &[&q.shape[..3], &v.shape[3..]].concat())
}

/// Whether the masks only broadcast to the `scores`, reach the softmax as they were added, and agree both ways.
fn masks_fit(g: &Graph, found: &Match, scores: &[i64]) -> bool {
    let broadcasts_to = |name, shape: &[i64]| {
        let fits = |x| shape::broadcast("mask", shape, &g.shape(x)).is_ok_and(|whole| whole[..] == *shape);
        found.get(name).is_none_or(|arg| arg.as_value().is_some_and(fits))
    };
    // Narrowing a sum can turn a finite mask into -inf.
    let keeps_sum =
        |name| found.inner_dtype(name).zip(found.inner_dtype(SUM)).is_none_or(|(later, sum)| later.holds(sum));
    [FILLED, REMOVED].into_iter().all(keeps_sum)
        && found.get(CUT).is_none_or(|cut| found.get(HIDDEN) == Some(cut))
        && [BIAS, HIDDEN].into_iter().all(|name| broadcasts_to(name, scores))
        && broadcasts_to(EMPTY, &shape::reduced(scores, &[3], true))
}

fn scale(found: &Match) -> Option<f64> {
    match (found.get(FACTOR), found.get(DIVISOR)) {
        (None, None) => Some(1.0),
        (Some(_), None) => found.number(FACTOR),
        (None, Some(_)) => found.number(DIVISOR).map(f64::recip),
        (Some(_), Some(_)) => None,
    }
}

fn build(b: &mut Builder, found: &Match, target: &Target, wanted: Wanted) -> Result<Value> {
    if flash::fits(b, found, target) { flash::build(b, found, wanted) } else { steps::build(b, found, target, wanted) }
}

/// `chosen` where `condition` holds and `other` elsewhere.
fn either(b: &mut Builder, condition: Value, [chosen, other]: [f64; 2], dtype: DType) -> Result<Value> {
    let (chosen, other) = (b.full([], chosen, dtype)?, b.full([], other, dtype)?);
    b.make(call!(aten::Where(condition, chosen, other)))
}
