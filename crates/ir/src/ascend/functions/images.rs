//! Pooling, upsampling and grid sampling.

use super::each;
use super::prelude::*;
use crate::ascend::ops::window::{Window, entries};

pub(super) fn definitions() -> Vec<VendorOp> {
    let kinds = [
        each("aclnnMaxPool2dWithIndices aclnnMaxPool3dWithArgmax aclnnAvgPool2d aclnnAvgPool3d", |c| {
            Ok(Shapes::from_elem(pooled(c)?, c.results.len()))
        }),
        each("aclnnMaxPool2dWithIndicesBackward aclnnMaxPool3dWithArgmaxBackward", |c| {
            c.require(&["gradOutput", "indices"], &pooled(c)?).and(gives([c.shape("self")?]))
        }),
        each("aclnnAvgPool2dBackward aclnnAvgPool3dBackward", |c| {
            c.require(&["gradOutput"], &pooled(c)?).and(gives([c.shape("self")?]))
        }),
        each("aclnnUpsampleNearest2dV2 aclnnUpsampleNearest3d aclnnUpsampleBilinear2d aclnnUpsampleTrilinear3d", |c| {
            gives([&upsampled(c, c.at_least("self", 4)?)?])
        }),
        each(
            "aclnnUpsampleNearest2dBackward aclnnUpsampleNearest3dBackward aclnnUpsampleBilinear2dBackwardV2 \
             aclnnUpsampleTrilinear3dBackward",
            |c| {
                let input = entries(c, "inputSize", c.at_least("gradOut", 4)?.len(), 0)?;
                c.require(&["gradOut"], &upsampled(c, &input)?).and(gives([&input]))
            },
        ),
        each("aclnnGridSampler2D aclnnGridSampler3D", |c| gives([&sampled(c)?])),
        each("aclnnGridSampler2DBackward aclnnGridSampler3DBackward", |c| {
            c.require(&["gradOutput"], &sampled(c)?).and(gives([c.shape("input")?, c.shape("grid")?]))
        }),
    ];
    kinds.into_iter().flatten().collect()
}

fn pooled(c: &Command) -> Result<Shape> {
    let x = c.at_least("self", 4)?;
    let axes = x.len() - 2;
    // One function names two lists in the plural.
    let [strides, padding] = if c.has("strides") { ["strides", "paddings"] } else { ["stride", "padding"] };
    let window = Window {
        kernel: entries(c, "kernelSize", axes, 1)?,
        strides: entries(c, strides, axes, 1)?,
        dilations: if c.has("dilation") { entries(c, "dilation", axes, 1)? } else { Shape::from_elem(1, axes) },
        pads: entries(c, padding, axes, 0)?.into_iter().flat_map(|amount| [amount; 2]).collect(),
        ceil_mode: c.flag("ceilMode"),
    };
    window.over(x, x[1])
}

fn upsampled(c: &Command, input: &[i64]) -> Result<Shape> {
    Ok([&input[..2], &entries(c, "outputSize", input.len() - 2, 1)?].concat().into())
}

fn sampled(c: &Command) -> Result<Shape> {
    let x = c.at_least("input", 4)?;
    let (grid, axes) = (c.ranked("grid", x.len())?, x.len() - 2);
    let fits = grid[0] == x[0] && grid[axes + 1] == axes as i64;
    check!(fits, "grid", "must be [{}, .., {axes}], but has shape {grid:?}", x[0]);
    Ok([&x[..2], &grid[1..=axes]].concat().into())
}
