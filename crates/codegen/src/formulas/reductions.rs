//! Sums, extremes, softmax and the negative log-likelihood.

use jumar_ir::{Call, Shape};

use super::Table;
use crate::expr::{Binary, Unary};
use crate::refusal::{Refusal, Result};
use crate::site::Site;
use crate::space::Space;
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
    ("aclnnLinalgVectorNorm", |s| {
        let space = if s.float("ord") == 2.0 { s.over_input(0) } else { Err(Refusal::Op) }?;
        let (x, axes) = (space.input(0)?, space.named(&s.list("dims")?)?);
        space.give_along(0, space.sum(x * x, &axes)?.apply(Unary::Sqrt), &space.others(&axes))
    }),
    ("aclnnNLLLoss", likelihood),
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

/// A kernel cannot raise an error, so a target that is no class makes the loss NaN.
fn likelihood(s: &Site<'_>) -> Result<()> {
    let (space, ignored) = (s.over_input(0)?, s.int("ignoreIndex") as f64);
    if space.rank() != 2 || space.count(&[1]) > MOST_CLASSES {
        return Err(Refusal::Type);
    }
    let (target, weight) = (space.integers_along(1, &[0])?, space.along(2, &[1])?);
    let is_target = space.position(1).eq(target.eq(ignored).pick(-1.0, target));
    let (share, picked) = (is_target.pick(weight, 0.0), is_target.pick(space.input(0)?, 0.0));
    let share = space.sum(share, &[1])?;
    let loss = -space.sum(picked, &[1])? * share;
    let checked = target.lt(0.0).pick(f64::NAN, target.ge(space.count(&[1])).pick(f64::NAN, loss));
    let loss = target.eq(ignored).pick(0.0, checked);
    if s.int("reduction") == 0 {
        return space.give_along(0, loss, &[0]).and(space.give_along(1, s.number(0.0), &[]));
    }
    let rows = space.only(&[0]);
    let (loss, total) = (rows.sum(loss, &[0])?, rows.sum(share, &[0])?);
    space.give_along(0, if s.int("reduction") == 1 { loss / total } else { loss }, &[])?;
    space.give_along(1, total, &[])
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
