//! Attention in 16-bit floats: `dropout(softmax(q kᵀ scale + bias, hidden)) v`, and its three gradients.
//!
//! The 910B series has one kernel for each direction. Where that cannot give PyTorch's result the steps stay, but the
//! scores, which are by far the largest tensors, are widened only if the mask needs it.

mod flash;
mod mask;
mod steps;

use jumar_ir::{Arg, Builder, DType, Graph, Result, Target, TensorType, Value, args, shape};

use super::pattern::{Match, Pattern, input, is, op};
use super::{Fusion, REMOVED, have_shape};

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Output,
    QueryGrad,
    KeyGrad,
    ValueGrad,
}

pub(super) fn fusions() -> Vec<Fusion> {
    let output = || product(dropped(weights()), input("v"), [false, false]);
    vec![
        Fusion { pattern: output(), accepts, build: |b, found, _, target| build(b, found, target, Wanted::Output) },
        Fusion {
            pattern: product(scores_grad(), input("k"), [false, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::QueryGrad),
        },
        Fusion {
            pattern: product(scores_grad(), input("q"), [true, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::KeyGrad),
        },
        Fusion {
            pattern: product(dropped(weights()).read_by(output()), input("dy"), [true, false]),
            accepts,
            build: |b, found, _, target| build(b, found, target, Wanted::ValueGrad),
        },
    ]
}

fn product(left: Pattern, right: Pattern, turned: [bool; 2]) -> Pattern {
    op("prim.matmul", [left, right, is(Arg::None), is(turned[0]), is(turned[1])])
}

fn scaled(x: Pattern) -> Pattern {
    (x.clone() * input("factor")).or(x.clone() / input("divisor")).or(x.without(&["factor", "divisor"]))
}

fn dropped(x: Pattern) -> Pattern {
    op("prim.apply_dropout", [x.clone(), input("bits"), input("p")]).or(x.without(&["bits"]))
}

/// `bias` is added to the scores, and those that are `hidden` become -inf. `empty` marks the rows that
/// `scaled_dot_product_attention` zeroes because its mask hides them wholly.
fn weights() -> Pattern {
    let scores = scaled(product(input("q"), input("k"), [false, true]).named("product"));
    let biased = scores.perhaps(|scores| (scores + input("bias")).named("sum"));
    let filled = op("aten.where", [input("hidden"), is(f64::NEG_INFINITY), biased.clone()]).named("filled");
    let softmax = op("aten._softmax", [filled.or(biased.without(&["hidden"])), is(3)]).named(REMOVED);
    (softmax.clone() * op("aten.where", [input("empty"), is(0.0), is(1.0)])).or(softmax.without(&["empty"]))
}

/// The gradient of a `masked_fill` is `cut` where the scores were hidden.
fn scores_grad() -> Pattern {
    let weights_grad = dropped(product(input("dy"), input("v"), [false, true]));
    let whole = op("aten._softmax_backward_data", [weights_grad, weights(), is(3)]);
    scaled(whole.perhaps(|whole| op("aten.where", [input("cut"), is(0.0), whole])))
}

fn accepts(g: &Graph, found: &Match, ty: &TensorType, target: &Target) -> bool {
    let [Some(q), Some(k), Some(v), Some(product)] =
        ["q", "k", "v", "product"].map(|name| found.tensor(name).map(|x| g.ty(x)))
    else {
        return false;
    };
    if ![q, k, v].iter().all(|x| x.rank() == 4 && x.shape[..2] == q.shape[..2] && x.dtype == ty.dtype && x.numel() > 0)
    {
        return false;
    }
    let broadcasts_to = |name, shape: &[i64]| {
        let fits = |x| shape::broadcast("mask", shape, &g.shape(x)).is_ok_and(|whole| whole[..] == *shape);
        found.get(name).is_none_or(|arg| arg.as_value().is_some_and(fits))
    };
    // Narrowing a sum can turn a finite mask into -inf.
    let keeps_sum =
        |name| found.inner_dtype(name).zip(found.inner_dtype("sum")).is_none_or(|(later, sum)| later.holds(sum));
    matches!(ty.dtype, DType::F16 | DType::BF16)
        && found.tensor("dy").is_none_or(|dy| g.dtype(dy) == ty.dtype)
        && have_shape(g, found, &["dy"], &[&q.shape[..3], &v.shape[3..]].concat())
        && ["filled", REMOVED].into_iter().all(keeps_sum)
        && found.get("cut").is_none_or(|cut| found.get("hidden") == Some(cut))
        && scale(found).is_some_and(|scale| (scale as f32).is_normal() && scale > 0.0 && scale <= 1.0)
        && ["bias", "hidden"].iter().all(|name| broadcasts_to(name, &product.shape))
        && broadcasts_to("empty", &shape::reduced(&product.shape, &[3], true))
        && (flash::fits(g, found, target) || product.dtype == ty.dtype && found.get("empty").is_none())
}

fn scale(found: &Match) -> Option<f64> {
    match (found.get("factor"), found.get("divisor")) {
        (None, None) => Some(1.0),
        (Some(_), None) => found.number("factor"),
        (None, Some(_)) => found.number("divisor").map(f64::recip),
        (Some(_), Some(_)) => None,
    }
}

fn build(b: &mut Builder, found: &Match, target: &Target, wanted: Wanted) -> Result<Value> {
    if flash::fits(b, found, target) { flash::build(b, found, wanted) } else { steps::build(b, found, target, wanted) }
}

/// `chosen` where `condition` holds and `other` elsewhere.
fn either(b: &mut Builder, condition: Value, [chosen, other]: [f64; 2], dtype: DType) -> Result<Value> {
    let (chosen, other) = (b.full([], chosen, dtype)?, b.full([], other, dtype)?);
    b.op("aten.where", args![condition, chosen, other])
}
