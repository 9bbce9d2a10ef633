//! Sums, extremes, softmax and the negative log-likelihood.

use jumar_ir::{Call, Shape};

use super::Table;
use crate::expr::{Binary, Unary};
use crate::refusal::{Refusal, Result};
use crate::site::{Site, Space};
use crate::term::Term;

/// The most classes whose indices float32 tells apart.
const MOST_CLASSES: f64 = (1 << 24) as f64;

pub(super) const TABLE: Table = &[
    ("aclnnReduceSum", |s| reduce(s, Some(Binary::Add), s.list("dims")?)),
    ("aclnnMean", |s| reduce(s, None, s.list("dim")?)),
    ("aclnnAmax", |s| reduce(s, Some(Binary::Max), s.list("dim")?)),
    ("aclnnAmin", |s| reduce(s, Some(Binary::Min), s.list("dim")?)),
    ("ReduceSum", |s| reduce(s, Some(Binary::Add), some_axes(s, "axes")?)),
    ("ReduceMean", |s| reduce(s, None, some_axes(s, "axes")?)),
    ("BiasAddGrad", |s| match (s.input_type(0)?.rank(), s.optional("data_format", Call::str)) {
        (2, Some("NHWC")) => reduce(s, Some(Binary::Add), [0][..].into()),
        _ => Err(Refusal::Op),
    }),
    ("aclnnSoftmax", |s| {
        let (space, axes) = along_dim(s)?;
        let powers = below_peak(&space, &axes)?.exp();
        space.give(0, powers / space.sum(powers, &axes)?)
    }),
    ("aclnnLogSoftmax", |s| {
        let (space, axes) = along_dim(s)?;
        let shifted = below_peak(&space, &axes)?;
        space.give(0, shifted - space.sum(shifted.exp(), &axes)?.apply(Unary::Log))
    }),
    ("aclnnSoftmaxBackward", |s| {
        let (space, axes) = along_dim(s)?;
        let [dy, y] = space.inputs()?;
        space.give(0, y * (dy - space.sum(dy * y, &axes)?))
    }),
    ("aclnnLogSoftmaxBackward", |s| {
        let (space, axes) = along_dim(s)?;
        let [dy, y] = space.inputs()?;
        space.give(0, dy - y.exp() * space.sum(dy, &axes)?)
    }),
    ("aclnnNLLLossBackward", likelihood_backward),
    ("aclnnCrossEntropyLossGrad", cross_entropy_backward),
];

/// `None` takes the mean.
fn reduce(s: &Site<'_>, op: Option<Binary>, axes: Shape) -> Result<()> {
    if !s.types[0].dtype.is_float() {
        return Err(Refusal::Type);
    }
    let space = s.over_input(0)?;
    let (x, axes) = (space.input(0)?, space.named(&axes)?);
    let reduced = op.map_or_else(|| space.mean(x, &axes), |op| space.reduce(op, x, &axes))?;
    space.give_along(0, reduced, &space.others(&axes))
}

/// aclop's ops differ in what an empty list means.
fn some_axes(s: &Site<'_>, name: &str) -> Result<Shape> {
    Some(s.list(name)?).filter(|axes| !axes.is_empty()).ok_or(Refusal::Op)
}

fn along_dim<'t>(s: &'t Site<'t>) -> Result<(Space<'t>, Shape)> {
    let space = s.over_result()?;
    space.named(&[s.int("dim")]).map(|axes| (space, axes))
}

fn below_peak<'t>(space: &Space<'t>, axes: &[i64]) -> Result<Term<'t>> {
    let x = space.input(0)?;
    Ok(x - space.reduce(Binary::Max, x, axes)?)
}

fn likelihood_backward(s: &Site<'_>) -> Result<()> {
    let (space, ignored) = (s.over_result()?, s.int("ignoreIndex") as f64);
    if space.count(&[1]) > MOST_CLASSES {
        return Err(Refusal::Type);
    }
    let (target, weight) = (space.integers_along(2, &[0])?, space.along(3, &[1])?);
    let grad = match s.int("reduction") {
        0 => space.along(0, &[0])?,
        1 => space.along(0, &[])? / space.along(4, &[])?,
        _ => space.along(0, &[])?,
    };
    let class = target.eq(ignored).pick(-1.0, target);
    space.give(0, space.position(1).eq(class).pick(weight * -grad, 0.0))
}

fn cross_entropy_backward(s: &Site<'_>) -> Result<()> {
    let (space, reduction) = (s.over_result()?, s.str("reductionOptional"));
    let is_smoothed = s.float("labelSmoothing") != 0.0 || s.has("gradZlossOptional");
    if space.count(&[1]) > MOST_CLASSES || is_smoothed || reduction == "mean" {
        return Err(Refusal::Op);
    }
    let (grad, target) =
        (space.along(0, if reduction == "none" { &[0] } else { &[] })?, space.integers_along(2, &[0])?);
    let is_target = space.position(1).eq(target);
    let weight = space.sum(is_target.pick(space.along(3, &[1])?, 0.0), &[1])?;
    let factor = target.eq(s.int("ignoreIndex") as f64).pick(0.0, weight * grad);
    space.give(0, (space.input(1)?.exp() - is_target.truth()) * factor)
}
