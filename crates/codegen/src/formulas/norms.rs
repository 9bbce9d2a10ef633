//! Layer, RMS and batch norms, and their gradients.

use jumar_ir::Shape;

use super::Table;
use crate::refusal::{Refusal, Result};
use crate::site::Site;
use crate::space::Space;
use crate::term::Term;

const CHANNELS: &[i64] = &[1];
/// aclop's default for the gradients of a batch norm.
const EPSILON: f64 = 1e-4;

pub(super) const TABLE: Table = &[
    ("aclnnLayerNorm", |s| {
        let norm = Norm::new(s, 1)?;
        norm.layer(norm.space.input(0)?, 1, s.float("eps"))
    }),
    ("aclnnAddLayerNorm", |s| {
        let norm = Norm::new(s, 2)?;
        let [x, other] = if s.has("biasOptional") { Err(Refusal::Op) } else { norm.space.inputs() }?;
        norm.space.give(3, x + other)?;
        norm.layer((x + other).rounded_to(s.types[3].dtype), 2, s.float("epsilon"))
    }),
    ("aclnnLayerNormBackward", layer_backward),
    ("aclnnRmsNorm", |s| {
        let norm = Norm::new(s, 1)?;
        norm.rms(norm.space.input(0)?, 1, s.float("epsilon"))
    }),
    ("aclnnAddRmsNorm", |s| {
        let norm = Norm::new(s, 2)?;
        let [x, other] = norm.space.inputs()?;
        norm.space.give(2, x + other)?;
        norm.rms((x + other).rounded_to(s.types[2].dtype), 2, s.float("epsilon"))
    }),
    ("aclnnRmsNormGrad", |s| {
        let Norm { space, rows, features } = Norm::new(s, 3)?;
        let ([dy, x], rstd) = (space.inputs()?, space.along(2, &rows)?);
        let (normed, weighted) = (x * rstd, dy * space.along(3, &features)?);
        space.give(0, (weighted - normed * space.mean(weighted * normed, &features)?) * rstd)?;
        space.give_along(1, space.sum(dy * normed, &rows)?, &features)
    }),
    ("BNTrainingReduce BN3DTrainingReduce", |s| {
        let space = s.over_input(0)?;
        let (x, batch) = (space.input(0)?, space.others(CHANNELS));
        space.give_along(0, space.sum(x, &batch)?, CHANNELS)?;
        space.give_along(1, space.sum(x * x, &batch)?, CHANNELS)
    }),
    ("BNTrainingUpdate BN3DTrainingUpdate BNTrainingUpdateV2", batch_update),
    ("BNTrainingUpdateGrad BN3DTrainingUpdateGrad", |s| {
        let space = s.over_input(0)?;
        let ([dy, x], [mean, variance], batch) = (space.inputs()?, vectors(&space, 2)?, space.others(CHANNELS));
        let rstd = (variance + s.float_or("epsilon", EPSILON)).rsqrt();
        space.give_along(0, space.sum(dy * (x - mean), &batch)? * rstd, CHANNELS)?;
        space.give_along(1, space.sum(dy, &batch)?, CHANNELS)
    }),
    ("BNTrainingReduceGrad BN3DTrainingReduceGrad", |s| {
        let space = s.over_input(0)?;
        let ([dy, x], [of_scale, of_offset, scale, mean, variance]) = (space.inputs()?, vectors(&space, 2)?);
        let rstd = (variance + s.float_or("epsilon", EPSILON)).rsqrt();
        let count = s.argument(space.count(&space.others(CHANNELS)));
        space.give(0, (dy - of_offset / count - (x - mean) * (of_scale * rstd / count)) * (scale * rstd))
    }),
    ("BNInfer", |s| {
        let space = s.over_input(0)?;
        let [scale, offset, mean, variance] = vectors(&space, 1)?;
        space.give(0, (space.input(0)? - mean) * (scale * (variance + s.float("epsilon")).rsqrt()) + offset)
    }),
    ("BNInferGrad", |s| {
        let space = s.over_input(0)?;
        let [scale, variance] = vectors(&space, 1)?;
        space.give(0, space.input(0)? * (scale * (variance + s.float_or("epsilon", EPSILON)).rsqrt()))
    }),
];

/// A norm over the last axes, which its weight spans.
struct Norm<'t> {
    space: Space<'t>,
    rows: Shape,
    features: Shape,
}

impl<'t> Norm<'t> {
    fn new(s: &'t Site<'t>, weight: usize) -> Result<Self> {
        let space = s.over_result()?;
        let rows: Shape = (0..(space.rank() - s.input_type(weight)?.rank()) as i64).collect();
        Ok(Self { features: space.others(&rows), rows, space })
    }

    fn rms(&self, x: Term<'t>, weight: usize, eps: f64) -> Result<()> {
        let Self { space, rows, features } = self;
        let rstd = (space.mean(x * x, features)? + eps).rsqrt();
        space.give(0, x * rstd * space.along(weight, features)?)?;
        space.give_along(1, rstd, rows)
    }

    /// The bias follows the weight. The variance is that of the centred rows, so an offset costs it no digits.
    fn layer(&self, x: Term<'t>, weight: usize, eps: f64) -> Result<()> {
        let Self { space, rows, features } = self;
        let mean = space.mean(x, features)?;
        let rstd = (space.mean((x - mean) * (x - mean), features)? + eps).rsqrt();
        space.give(0, (x - mean) * rstd * space.along(weight, features)? + space.along(weight + 1, features)?)?;
        space.give_along(1, mean, rows)?;
        space.give_along(2, rstd, rows)
    }
}

fn layer_backward(s: &Site<'_>) -> Result<()> {
    let Norm { space, rows, features } = Norm::new(s, 4)?;
    let ([dy, x], mean, rstd) = (space.inputs()?, space.along(2, &rows)?, space.along(3, &rows)?);
    let (normed, weighted) = ((x - mean) * rstd, dy * space.along(4, &features)?);
    let (offset, slope) = (space.mean(weighted, &features)?, space.mean(weighted * normed, &features)?);
    space.give(0, (weighted - offset - normed * slope) * rstd)?;
    space.give_along(1, space.sum(dy * normed, &rows)?, &features)?;
    space.give_along(2, space.sum(dy, &rows)?, &features)
}

/// `N` inputs from `first` on, each with an element for each channel.
fn vectors<'t, const N: usize>(space: &Space<'t>, first: usize) -> Result<[Term<'t>; N]> {
    let terms: Vec<_> = (first..first + N).map(|position| space.along(position, CHANNELS)).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|position| terms[position]))
}

/// The lowering has centred the map wherever the difference of squares could cancel.
fn batch_update(s: &Site<'_>) -> Result<()> {
    let space = s.over_input(0)?;
    let ([sum, square_sum, scale, offset], count) = (vectors(&space, 1)?, space.count(&space.others(CHANNELS)));
    if count == 1.0 {
        return Err(Refusal::Op);
    }
    let count = s.argument(count);
    let mean = sum / count;
    let variance = (square_sum / count - mean * mean).max(0.0);
    space.give(0, (space.input(0)? - mean) * (scale * (variance + s.float("epsilon")).rsqrt()) + offset)?;
    let mut statistics = vec![mean, variance];
    if s.has("factor") {
        let (factor, [old_mean, old_variance]) = (s.float("factor"), vectors(&space, 5)?);
        let unbiased = variance * (count / (count - 1.0));
        statistics.splice(
            ..0,
            [(old_mean, mean), (old_variance, unbiased)].map(|(old, new)| old * (1.0 - factor) + new * factor),
        );
    }
    (1..s.types.len()).zip(statistics).try_for_each(|(position, term)| space.give_along(position, term, CHANNELS))
}
