//! Attention in 16-bit floats: `dropout(softmax(q kᵀ scale + mask)) v`, and its three gradients.
//!
//! The 910B series has one kernel for each direction. Elsewhere the steps stay, but the scores, which are by far the
//! largest tensors, are never widened or scaled.

use jumar_ir::{Arg, Builder, DType, Generation, Graph, Result, Target, TensorType, Value, args, shape};

use super::pattern::{Match, Pattern, constant, input, is, op};
use super::{Fusion, REMOVED, have_shape};
use crate::peephole::aten_producer;

/// Adding this much or less to a score leaves nothing of it, so that a row with every score hidden is even.
const HIDING_IN_FLOAT16: f64 = -6e4;
const HIDING_IN_FLOAT32: f64 = -1e9;
const HEADS_AND_ROWS: [i64; 4] = [0, 2, 1, 3];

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

fn filled(x: Pattern, mask: &'static str, number: f64) -> Pattern {
    op("aten.where", [input(mask), is(number), x.clone()]).or(x.without(&[mask]))
}

/// `empty` marks the rows that `scaled_dot_product_attention` zeroes because all their scores are hidden.
fn weights() -> Pattern {
    let scores = scaled(product(input("q"), input("k"), [false, true]).named("product"));
    let masked = filled(scores.perhaps(|scores| (scores + input("bias")).named("sum")), "hidden", f64::NEG_INFINITY);
    filled(op("aten._softmax", [masked, is(3)]).named(REMOVED), "empty", 0.0)
}

fn scores_grad() -> Pattern {
    let weights_grad = dropped(product(input("dy"), input("v"), [false, true]));
    scaled(filled(op("aten._softmax_backward_data", [weights_grad, weights(), is(3)]), "hidden", 0.0))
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
    let is_narrow = |name| found.tensor(name).is_none_or(|x| g.dtype(x) == ty.dtype);
    let only_hides = found.tensor("bias").is_none_or(|bias| only_hides(g, bias));
    let leaves_scores = found.tensor("bias").and_then(|bias| hiding_number(g, bias, 0)).is_some_and(|number| {
        number < 0.0 && number > HIDING_IN_FLOAT32 && g.dtype(found.accepted("sum")) != DType::F16
    });
    let stays_narrow = product.dtype == ty.dtype && (only_hides || is_narrow("bias") && found.get("empty").is_none());
    matches!(ty.dtype, DType::F16 | DType::BF16)
        && !leaves_scores
        && is_narrow("dy")
        && have_shape(g, found, &["dy"], &[&q.shape[..3], &v.shape[3..]].concat())
        && scale(found).is_some_and(|scale| scale > 0.0 && scale <= 1.0)
        && ["bias", "hidden"].iter().all(|name| broadcasts_to(name, &product.shape))
        && broadcasts_to("empty", &shape::reduced(&product.shape, &[3], true))
        && (stays_narrow || has_flash_kernel(g, found, target))
}

fn scale(found: &Match) -> Option<f64> {
    match (found.get("factor"), found.get("divisor")) {
        (None, None) => Some(1.0),
        (Some(_), None) => found.number("factor"),
        (None, Some(_)) => found.number("divisor").map(f64::recip),
        (Some(_), Some(_)) => None,
    }
}

fn has_flash_kernel(g: &Graph, found: &Match, target: &Target) -> bool {
    let [k, v] = ["k", "v"].map(|name| g.shape(found.accepted(name)));
    target.chip.generation == Generation::Ascend910B
        && k == v
        && k[3] % 16 == 0
        && k[3] <= 512
        && (found.get("bits").is_none() || k[2] % 8 == 0 && found.number("p").is_some_and(|p| p > 0.0 && p < 1.0))
        && found.tensor("bias").is_none_or(|bias| only_hides(g, bias))
}

/// Whether each element of an additive mask is known to be zero or to hide its score.
fn only_hides(g: &Graph, mask: Value) -> bool {
    hiding_number(g, mask, 0).is_some()
}

/// The one number, if any, that a mask holds beside zeros. With two, a row that is all hidden would not be even.
fn hiding_number(g: &Graph, mask: Value, depth: usize) -> Option<f64> {
    if let Some(number) = constant(g, &mask.into()).as_scalar() {
        return Some(number.as_f64()).filter(|&number| number == 0.0 || number <= HIDING_IN_FLOAT16);
    }
    let node = aten_producer(g, mask).filter(|node| depth < 8 && node.types[0].dtype.is_float())?;
    let of = |name| hiding_number(g, node.arg(name).as_value()?, depth + 1);
    let common = |one: f64, other: f64| (one == other || one.max(other) == 0.0).then_some(one.min(other));
    match node.op().name() {
        "aten.where" => common(of("self")?, of("other")?),
        "aten.add" if node.float("alpha") == 1.0 => common(of("self")?, of("other")?).filter(|sum| sum.is_infinite()),
        "aten._to_copy" | "aten.view" | "aten.expand" | "aten.slice" | "aten.triu" | "aten.tril" => of("self"),
        _ => None,
    }
}

fn build(b: &mut Builder, found: &Match, target: &Target, wanted: Wanted) -> Result<Value> {
    // Rows that are zeroed in the weights are as well zeroed in the far smaller output and its gradient.
    let without_empty_rows = |b: &mut Builder, x: Value| {
        found.tensor("empty").map_or(Ok(x), |empty| b.op("aten.masked_fill", args![x, empty, 0.0]))
    };
    let dy = found.tensor("dy").map(|dy| without_empty_rows(b, dy)).transpose()?;
    let result =
        if has_flash_kernel(b, found, target) { flash(b, found, dy, wanted) } else { in_steps(b, found, dy, wanted) }?;
    if wanted == Wanted::Output { without_empty_rows(b, result) } else { Ok(result) }
}

/// The scores that are hidden, as `[batch or 1, heads or 1, rows, columns]`.
fn hidden(b: &mut Builder, found: &Match) -> Result<Option<Value>> {
    let bias = found.tensor("bias").filter(|&bias| only_hides(b, bias));
    let by_bias = bias.map(|bias| b.op("aten.lt", args![bias, -1.0])).transpose()?;
    let mask = match (by_bias, found.tensor("hidden")) {
        (Some(one), Some(other)) => b.op("aten.bitwise_or", args![one, other])?,
        (Some(mask), None) | (None, Some(mask)) => mask,
        (None, None) => return Ok(None),
    };
    let ([q, k], own) = (["q", "k"].map(|name| b.shape(found.accepted(name))), shape::with_rank(&b.shape(mask), 4));
    b.expand(mask, [if own[1] > 1 { q[0] } else { own[0] }, own[1], q[2], k[2]]).map(Some)
}

fn flash(b: &mut Builder, found: &Match, dy: Option<Value>, wanted: Wanted) -> Result<Value> {
    // The kernel reads heads where the projections left them, so `fold-transposes` can cancel these permutations.
    let permute = aten_producer(b, found.accepted("v")).filter(|node| node.op().name() == "aten.permute");
    let rows_first = permute.is_some_and(|permute| permute.ints("dims")[..] == HEADS_AND_ROWS);
    let arranged = |b: &mut Builder, x| if rows_first { b.permute(x, HEADS_AND_ROWS) } else { Ok(x) };
    let [q, k, v] = ["q", "k", "v"].map(|name| arranged(b, found.accepted(name)));
    let p = found.number("p").unwrap_or(0.0);
    let mut arguments = args![q?, k?, v?, hidden(b, found)?, found.tensor("bits"), scale(found), p, rows_first];
    let forward = b.call("prim.flash_attention", arguments.clone())?;
    let Some(dy) = dy else { return arranged(b, forward[0]) };
    arguments.positional.extend([arranged(b, dy)?].into_iter().chain(forward).map(Arg::from));
    let gradient = b.call("prim.flash_attention_backward", arguments)?[wanted as usize - Wanted::QueryGrad as usize];
    arranged(b, gradient)
}

/// The softmax kernels accumulate in float32 whatever their operands are.
fn in_steps(b: &mut Builder, found: &Match, dy: Option<Value>, wanted: Wanted) -> Result<Value> {
    let ([q, k, v], scale) = (["q", "k", "v"].map(|name| found.accepted(name)), scale(found).unwrap_or(1.0));
    let dropped = |b: &mut Builder, x: Value| {
        found.tensor("bits").map_or(Ok(x), |bits| b.op("prim.apply_dropout", args![x, bits, found.number("p")]))
    };
    let q = b.mul(q, scale)?;
    let mut scores = b.op("prim.matmul", args![q, k; transpose_right = true])?;
    if let Some(bias) = found.tensor("bias").filter(|&bias| !only_hides(b, bias)) {
        scores = b.add(scores, bias)?;
    }
    if let Some(hidden) = hidden(b, found)? {
        // Unlike a sum, a minimum leaves all hidden scores equal and finite, as a float32 mask does.
        let dtype = b.dtype(q);
        let lowest = if dtype == DType::F16 { -65504.0 } else { -1e38 };
        let (hiding, showing) = (b.full([], lowest, dtype)?, b.full([], f64::INFINITY, dtype)?);
        let ceiling = b.op("aten.where", args![hidden, hiding, showing])?;
        scores = b.op("aten.minimum", args![scores, ceiling])?;
    }
    let weights = b.op("aten._softmax", args![scores, 3])?;
    let kept = dropped(b, weights)?;
    let Some(dy) = dy else { return b.matmul(kept, v) };
    if wanted == Wanted::ValueGrad {
        return b.op("prim.matmul", args![kept, dy; transpose_left = true]);
    }
    let kept_grad = b.op("prim.matmul", args![dy, v; transpose_right = true])?;
    let weights_grad = dropped(b, kept_grad)?;
    let scores_grad = b.op("aten._softmax_backward_data", args![weights_grad, weights, 3])?;
    if wanted == Wanted::KeyGrad {
        return b.op("prim.matmul", args![scores_grad, q; transpose_left = true]);
    }
    let unscaled = b.matmul(scores_grad, k)?;
    b.mul(unscaled, scale)
}
