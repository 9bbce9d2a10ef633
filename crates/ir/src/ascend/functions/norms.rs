//! Batch, layer and RMS norms, and their gradients.

use super::prelude::*;

pub(super) fn definitions() -> Vec<VendorOp> {
    let function = VendorOp::function;
    vec![
        function("aclnnBatchNorm", |c| {
            let (x, channels) = map_and_channels(c)?;
            let saved = if c.flag("training") { channels } else { &[0] };
            gives([channels, channels, x, saved, saved])
        }),
        function("aclnnBatchNormBackward", |c| {
            let (x, channels) = map_and_channels(c)?;
            c.require(&["gradOut"], x)?;
            gives([if c.flags("outputMask").first() == Some(&true) { x } else { &[0] }, channels, channels])
        }),
        function("aclnnLayerNorm", |c| {
            let (x, statistic) = normalized(c, "input", "weightOptional")?;
            c.require(&["weightOptional", "biasOptional"], &c.ints("normalizedShape"))?;
            gives([x, &statistic, &statistic])
        }),
        function("aclnnLayerNormBackward", |c| {
            let ((x, statistic), parameter) = (normalized(c, "input", "weightOptional")?, c.ints("normalizedShape"));
            c.require(&["weightOptional", "biasOptional"], &parameter)?;
            c.require(&["gradOut"], x)?;
            c.require(&["mean", "rstd"], &statistic)?;
            gives([x, &parameter, &parameter])
        }),
        function("aclnnAddLayerNorm", |c| {
            let (x, statistic) = normalized(c, "x1", "gamma")?;
            c.require(&["x2"], x)?;
            c.require(&["beta"], c.shape("gamma")?)?;
            gives([x, &statistic, &statistic, x])
        }),
        function("aclnnAddRmsNorm", |c| {
            let (x, statistic) = normalized(c, "x1", "gamma")?;
            c.require(&["x2"], x).and(gives([x, &statistic, x]))
        })
        .sample("%y, %rstd, %total = prim.add_rms_norm(%matrix, %matrix2, %row, 1e-5)"),
        function("aclnnRmsNorm", |c| normalized(c, "x", "gamma").and_then(|(x, statistic)| gives([x, &statistic]))),
        function("aclnnRmsNormGrad", |c| {
            let (x, statistic) = normalized(c, "x", "gamma")?;
            c.require(&["dy"], x)?;
            c.require_elements(&["rstd"], shape::numel(&statistic))?;
            gives([x, c.shape("gamma")?])
        }),
    ]
}

/// The shapes of a batch norm's input and of its vectors, which every input after the weight's place has.
fn map_and_channels<'c>(c: &Command<'c>) -> Result<(&'c [i64], &'c [i64])> {
    let x = c.at_least("input", 2)?;
    let vectors = c.op().params()[..c.op().input_count()].iter().skip_while(|param| param.name != "weight");
    vectors.into_iter().try_for_each(|vector| c.require(&[vector.name], &x[1..2]))?;
    Ok((x, &x[1..2]))
}

/// The shapes of the input `data` and of its statistics over the last axes, which the input `weight` spans.
fn normalized<'c>(c: &Command<'c>, data: &str, weight: &str) -> Result<(&'c [i64], Shape)> {
    let (x, spanned) = (c.shape(data)?, c.shape(weight)?);
    check!(x.ends_with(spanned), weight, "has shape {spanned:?}, with which that of `{data}`, {x:?}, does not end");
    let axes: Shape = (x.len() - spanned.len()..x.len()).map(|axis| axis as i64).collect();
    Ok((x, shape::reduced(x, &axes, true)))
}
