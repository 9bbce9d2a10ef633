//! Attention written by hand: `dropout(softmax(q kᵀ scale + bias, hidden)) v`, and its three gradients.
//!
//! It becomes `prim.attention` if the fused kernel can give PyTorch's result. Otherwise the steps stay, but 16-bit
//! scores, which are by far the largest tensors, are widened only if the mask needs it.

mod steps;

use jumar_ir::handles::{aten, family, prim};
use jumar_ir::{Arg, Builder, DType, Family, Graph, NodeId, Result, Target, TensorType, Value, shape};

use self::name::*;
use super::Fusion;
use super::found::{Match, REMOVED, names};
use super::pattern::{Pattern, input, is, op};
use crate::optimize::fuse::attention::mask::Levels;
use crate::optimize::fuse::attention::{Attention, warn};

/// How many ops may stand between a softmax and each product of its attention.
const MAX_DISTANCE: usize = 8;

names!(AXIS, BIAS, BITS, CUT, DIVISOR, DY, EMPTY, FACTOR, FILLED, HIDDEN, K, P, PRODUCT, Q, SUM, V);

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Output,
    QueryGrad,
    KeyGrad,
    ValueGrad,
}

impl Wanted {
    /// Among the results of `prim.attention`, or of its gradient.
    fn position(self) -> usize {
        match self {
            Self::Output | Self::QueryGrad => 0,
            Self::KeyGrad => 1,
            Self::ValueGrad => 2,
        }
    }
}

pub(super) fn fusions() -> Vec<Fusion> {
    let output = || product(dropped(weights()), input(V), [false, false]);
    vec![
        Fusion {
            pattern: output(),
            accepts,
            build: |b, found, ty, target| build(b, found, ty, target, Wanted::Output),
        },
        Fusion {
            pattern: product(scores_grad(), input(K), [false, false]),
            accepts,
            build: |b, found, ty, target| build(b, found, ty, target, Wanted::QueryGrad),
        },
        Fusion {
            pattern: product(scores_grad(), input(Q), [true, false]),
            accepts,
            build: |b, found, ty, target| build(b, found, ty, target, Wanted::KeyGrad),
        },
        Fusion {
            pattern: product(dropped(weights()).read_by(output()), input(DY), [true, false]),
            accepts,
            build: |b, found, ty, target| build(b, found, ty, target, Wanted::ValueGrad),
        },
    ]
}

fn product(left: Pattern, right: Pattern, turned: [bool; 2]) -> Pattern {
    op(prim::Matmul, [left.rebatched(), right.rebatched(), is(Arg::None), is(turned[0]), is(turned[1])])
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
    let scores = scaled(product(input(Q), input(K), [false, true]).named(PRODUCT).rebatched()).rebatched();
    let biased = scores.perhaps(|scores| (scores + input(BIAS)).named(SUM));
    let filled = op(aten::Where, [input(HIDDEN), is(f64::NEG_INFINITY), biased.clone()]).named(FILLED);
    let softmax = op(aten::Softmax, [filled.or(biased.without(&[HIDDEN])), input(AXIS)]).named(REMOVED);
    (softmax.clone() * op(aten::Where, [input(EMPTY), is(0.0), is(1.0)])).or(softmax.without(&[EMPTY]))
}

/// The gradient of a `masked_fill` is `cut` where the scores were hidden.
fn scores_grad() -> Pattern {
    let weights_grad = dropped(product(input(DY), input(V), [false, true]).rebatched()).rebatched();
    let whole = op(aten::SoftmaxBackwardData, [weights_grad, weights(), input(AXIS)]);
    scaled(whole.perhaps(|whole| op(aten::Where, [input(CUT), is(0.0), whole])).rebatched())
}

fn accepts(g: &Graph, found: &Match, ty: &TensorType, target: &Target) -> bool {
    let [Some(product), Some(weights)] = [PRODUCT, REMOVED].map(|name| found.inner_type(name)) else { return false };
    let scales_down = |scale: f64| (scale as f32).is_normal() && scale > 0.0 && scale <= 1.0;
    let steps_can_do_it = product.dtype == ty.dtype && ty.dtype != DType::F32 && found.get(EMPTY).is_none();
    matches!(weights.rank(), 3 | 4)
        && found.number(AXIS) == Some(weights.rank() as f64 - 1.0)
        && product.numel() == weights.numel()
        && operands_fit(g, found, ty)
        && masks_fit(g, found, &weights.shape)
        && scale(found).is_some_and(scales_down)
        && (steps_can_do_it || refusal(g, found, target).is_none())
}

/// The batch, heads, rows and columns of the scores. Those with three axes have one head.
fn scores_shape(found: &Match) -> [i64; 4] {
    match found.inner_type(REMOVED).map(|weights| &weights.shape[..]) {
        Some(&[batch, heads, rows, columns]) => [batch, heads, rows, columns],
        Some(&[batch, rows, columns]) => [batch, 1, rows, columns],
        _ => unreachable!("the fusion accepts no other scores"),
    }
}

/// Whether all are batches of as many matrices as the scores, in the dtype of the `result`, with nothing broadcast.
fn operands_fit(g: &Graph, found: &Match, result: &TensorType) -> bool {
    let [batch, heads, rows, columns] = scores_shape(found);
    let fits = |x: &TensorType, length: Option<i64>| {
        let [outer @ .., own, _] = &x.shape[..] else { return false };
        shape::numel(outer) == batch * heads
            && length.is_none_or(|it| it == *own)
            && x.dtype == result.dtype
            && x.numel() > 0
    };
    let operands = [(Q, rows), (K, columns), (V, columns), (DY, rows)];
    fits(result, None)
        && [Q, K, V].iter().all(|&name| found.tensor(name).is_some())
        && operands.iter().all(|&(name, length)| found.tensor(name).is_none_or(|x| fits(g.ty(x), Some(length))))
}

/// The match with its operands as `[batch, heads, rows, features]`, and its masks to fit.
fn with_heads(b: &mut Builder, found: &Match) -> Result<Match> {
    let ([batch, heads, ..], mut found) = (scores_shape(found), found.clone());
    let has_heads = found.inner_type(REMOVED).is_some_and(|weights| weights.rank() == 4);
    for (name, arg) in &mut found.inputs {
        let Some(x) = arg.as_value() else { continue };
        let (is_operand, is_mask) = ([Q, K, V, DY].contains(name), [BIAS, CUT, EMPTY, HIDDEN].contains(name));
        match b.shape(x)[..] {
            [.., rows, features] if is_operand => *arg = b.reshape(x, [batch, heads, rows, features])?.into(),
            [own, rows, columns] if is_mask && !has_heads => *arg = b.reshape(x, [own, 1, rows, columns])?.into(),
            _ => {}
        }
    }
    Ok(found)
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
        && broadcasts_to(EMPTY, &shape::reduced(scores, &[scores.len() as i64 - 1], true))
}

fn scale(found: &Match) -> Option<f64> {
    match (found.get(FACTOR), found.get(DIVISOR)) {
        (None, None) => Some(1.0),
        (Some(_), None) => found.number(FACTOR),
        (None, Some(_)) => found.number(DIVISOR).map(f64::recip),
        (Some(_), Some(_)) => None,
    }
}

fn whole(found: &Match) -> Attention {
    let [bias, hidden, empty, bits] = [BIAS, HIDDEN, EMPTY, BITS].map(|name| found.tensor(name));
    let (scale, p) = (scale(found).unwrap_or(1.0), found.number(P).unwrap_or(0.0));
    let (qkv, scores) = ([Q, K, V].map(|name| found.accepted(name)), scores_shape(found));
    Attention { qkv, scores, bias, hidden, empty, bits, scale, p, is_causal: false }
}

fn refusal(g: &Graph, found: &Match, target: &Target) -> Option<String> {
    // The kernel adds in float32, so it would keep more of the scores in a row that such a mask hides wholly.
    let leaves_a_part = |levels: Levels| !levels.only_hide(g.ty(found.accepted(Q)), DType::F32, DType::F32);
    let narrow_sum = found.inner_dtype(SUM).filter(|&dtype| dtype != DType::F32);
    match narrow_sum.filter(|_| Levels::of(g, found.tensor(BIAS)).is_some_and(leaves_a_part)) {
        Some(dtype) => Some(format!("adding its mask in {dtype} rounds scores away; try scaled_dot_product_attention")),
        None => whole(found).refusal(g, target),
    }
}

fn build(b: &mut Builder, found: &Match, ty: &TensorType, target: &Target, wanted: Wanted) -> Result<Value> {
    let found = &with_heads(b, found)?;
    let result = match refusal(b, found, target) {
        Some(reason) => {
            if wanted == Wanted::Output {
                warn(b, target, &reason);
            }
            steps::build(b, found, target, wanted)?
        }
        None => whole(found).add(b, found.tensor(DY))?[wanted.position()],
    };
    b.reshape(result, &ty.shape)
}

/// Warns if a node of `old` that stays is the softmax between two batches of products.
pub(super) fn warn_if_left(b: &mut Builder, old: &Graph, id: NodeId, target: &Target) {
    let is_batched = |id: NodeId| old.node(id).view(family::MatMul).is_some_and(|it| old.rank(it.right()) > 2);
    let passes_on = |id: &NodeId| {
        let node = old.node(*id);
        let keeps_elements = matches!(node.family(), Family::Cast | Family::Reshape);
        keeps_elements || node.is(aten::Add | aten::Mul | aten::Div | aten::Tanh | aten::Where | prim::ApplyDropout)
    };
    let reaches_product = |next: &dyn Fn(NodeId) -> Vec<NodeId>| {
        let mut near = next(id);
        for _ in 0..MAX_DISTANCE {
            if near.iter().copied().any(is_batched) {
                return true;
            }
            near = near.into_iter().filter(passes_on).take(MAX_DISTANCE).flat_map(next).collect();
        }
        false
    };
    if old.node(id).is(aten::Softmax)
        && reaches_product(&|id| old.node(id).operands().map(Value::node).collect())
        && reaches_product(&|id| old.users(id.result(0)).collect())
    {
        b.set_origin(old.node(id).origin.clone());
        let causes = "its weights are read elsewhere, or its mask or its form is not one that the kernel has";
        warn(b, target, &format!("{causes}; try scaled_dot_product_attention"));
    }
}
