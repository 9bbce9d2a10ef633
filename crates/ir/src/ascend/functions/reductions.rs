//! Reductions, scans, sorts, softmax and losses.

use super::each;
use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    let over_axes = [
        each("aclnnReduceSum aclnnLinalgVectorNorm", |c| reduced(c, &c.ints("dims"), c.flag("keepDims"))),
        each("aclnnMean aclnnAmax aclnnAmin", |c| reduced(c, &c.ints("dim"), c.flag("keepDim"))),
        each("aclnnAny aclnnAll", |c| reduced(c, &c.ints("dim"), c.flag("keepdim"))),
        each("aclnnProdDim", |c| reduced(c, &[c.int("dim")], c.flag("keepDim"))),
        each("aclnnMaxDim aclnnMinDim", |c| reduced(c, &[c.int("dim")], c.flag("keepdim"))),
    ];
    let along_an_axis = each(
        "aclnnCumsum aclnnCumprod aclnnCummax aclnnCummin aclnnSort aclnnSoftmax aclnnSoftmaxBackward aclnnLogSoftmax \
         aclnnLogSoftmaxBackward",
        |c| alike(c).and_then(|shapes| shape::wrap_axis("dim", c.int("dim"), shapes[0].len()).and(Ok(shapes))),
    );
    let losses = each("aclnnMseLoss aclnnSmoothL1Loss aclnnBinaryCrossEntropyWithLogits", |c| {
        if c.int("reduction") == 0 { alike(c) } else { alike(c).and(gives([&[]])) }
    });
    let others = [
        function("aclnnTopk", top_k),
        function("aclnnMseLossBackward", broadcast),
        function("aclnnSmoothL1LossBackward", broadcast),
        function("aclnnNLLLoss", |c| gives([likelihood(c)?, &[]])),
        function("aclnnNLLLossBackward", |c| {
            c.require(&["gradOutput"], likelihood(c)?)?;
            c.require_elements(&["totalWeight"], 1)?;
            gives([c.shape("self")?])
        }),
    ];
    over_axes.into_iter().flatten().chain(along_an_axis).chain(losses).chain(others).collect()
}

/// An empty list of axes means all.
fn reduced(c: &Command, axes: &[i64], keeps: bool) -> Result<Shapes> {
    let x = c.shape("self")?;
    let axes = if axes.is_empty() { (0..x.len() as i64).collect() } else { shape::wrap_axes("dim", axes, x.len())? };
    Ok(Shapes::from_elem(shape::reduced(x, &axes, keeps), c.results.len()))
}

fn top_k(c: &Command) -> Result<Shapes> {
    let (x, count) = (c.at_least("self", 1)?, c.int("k"));
    let axis = shape::wrap_axis("dim", c.int("dim"), x.len())?;
    check!((0..=x[axis]).contains(&count), "k", "must be in [0, {}], not {count}", x[axis]);
    gives([&resized(x, axis, count)[..]; 2])
}

/// Checks what both directions take, and gives the shape of the loss.
fn likelihood<'c>(c: &Command<'c>) -> Result<&'c [i64]> {
    let (rows, classes) = c.ranked("self", 2)?.split_at(1);
    c.require(&["target"], rows)?;
    c.require(&["weight"], classes)?;
    Ok(if c.int("reduction") == 0 { rows } else { &[] })
}
