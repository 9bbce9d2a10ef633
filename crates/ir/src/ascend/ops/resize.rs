//! Resizing and sampling of feature maps, and their gradients.

use super::prelude::*;
use crate::Call;

pub(super) fn definitions() -> Vec<VendorOp> {
    let blocked = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).formats(FormatRule::Blocked, PaddingRule::KeepsZero)
    };
    vec![
        blocked("ResizeNearestNeighborV2", |c| to_size(c, "x")).sample("aten.upsample_nearest2d(%half, [6, 6])"),
        blocked("ResizeNearestNeighborV2Grad", |c| to_size(c, "grads"))
            .sample("aten.upsample_nearest2d_backward(%map, [6, 6], [2, 18, 3, 3])"),
        blocked("ResizeBilinearV2", |c| to_size(c, "x")).sample("aten.upsample_bilinear2d(%half, [6, 6], false)"),
        blocked("ResizeBilinearV2Grad", to_original)
            .sample("aten.upsample_bilinear2d_backward(%map, [6, 6], [2, 18, 3, 3], false)"),
        VendorOp::new("UpsampleNearest3d", upsample).sample("aten.upsample_nearest3d(%eighth, [4, 4, 4])"),
        VendorOp::new("UpsampleNearest3dGrad", upsample_grad)
            .sample("aten.upsample_nearest3d_backward(%volume, [4, 4, 4], [2, 18, 2, 2, 2])"),
        VendorOp::new("UpsampleTrilinear3d", upsample).sample("aten.upsample_trilinear3d(%eighth, [4, 4, 4], false)"),
        VendorOp::new("UpsampleTrilinear3dGrad", upsample_grad)
            .sample("aten.upsample_trilinear3d_backward(%volume, [4, 4, 4], [2, 18, 2, 2, 2], false)"),
        VendorOp::new("GridSampler2D", |c| gives([&sampled(c, 4)?]))
            .formats(FormatRule::Plain, PaddingRule::Unknown)
            .on_core_if(|c| Some(c.choice("interpolation_mode", &["bilinear", "bicubic"]).is_ok()))
            .sample("aten.grid_sampler_2d(%map, %grid, 0, 0, false)"),
        VendorOp::new("GridSampler2DGrad", |c| sampling_grad(c, 4))
            .sample("%dx, %dgrid = aten.grid_sampler_2d_backward(%half, %map, %grid, 0, 0, false, [true, true])"),
        VendorOp::new("GridSampler3D", |c| gives([&sampled(c, 5)?]))
            .on_core_if(samples_volume_on_core)
            .sample("aten.grid_sampler_3d(%volume, %grid3d, 0, 0, false)"),
        VendorOp::new("GridSampler3DGrad", |c| sampling_grad(c, 5)).sample(
            "%dx, %dgrid = aten.grid_sampler_3d_backward(%eighth, %volume, %grid3d, 0, 0, false, [true, true])",
        ),
    ]
}

fn to_size(c: &Command, map: &str) -> Result<Shapes> {
    let x = c.ranked(map, 4)?;
    let stated = || shape::with_rank(&c.results[0].shape, 4)[2..4].into();
    gives([&[&x[..2], &c.list_of("size", 2)?.unwrap_or_else(stated)].concat()])
}

fn to_original(c: &Command) -> Result<Shapes> {
    let (grads, original) = (c.ranked("grads", 4)?, c.ranked("original_image", 4)?);
    c.require(&["grads"], &[&original[..2], &grads[2..]].concat())?;
    gives([original])
}

/// The volume `x` at `output_size`, or else at `scales` times its size.
fn upsampled(c: &Command, x: &[i64]) -> Result<Shape> {
    let scales = c.optional("scales", Call::floats).unwrap_or_default();
    let mut sizes = c.list("output_size").unwrap_or_default();
    let is_one_given = matches!((sizes.len(), scales.len()), (3, 0) | (0, 3));
    check!(is_one_given, "output_size", "or `scales` must have 3 entries, and the other none");
    sizes.extend(x[2..].iter().zip(scales).map(|(&size, scale)| (size as f32 * scale as f32) as i64));
    sizes.insert_from_slice(0, &x[..2]);
    Ok(sizes)
}

fn upsample(c: &Command) -> Result<Shapes> {
    gives([&upsampled(c, c.ranked("x", 5)?)?])
}

fn upsample_grad(c: &Command) -> Result<Shapes> {
    let x = c.list_of("input_size", 5).and(c.sizes("input_size"))?;
    c.require(&["grad_output"], &upsampled(c, &x)?)?;
    gives([&x])
}

/// The grid holds a point, with a coordinate for each spatial axis, for each place of the result.
fn sampled(c: &Command, rank: usize) -> Result<Shape> {
    let (x, grid) = (c.ranked("x", rank)?, c.ranked("grid", rank)?);
    let places = &grid[1..rank - 1];
    c.require(&["grid"], &[&x[..1], places, &[rank as i64 - 2]].concat())?;
    Ok(x[..2].iter().chain(places).copied().collect())
}

fn sampling_grad(c: &Command, rank: usize) -> Result<Shapes> {
    c.require(&["grad"], &sampled(c, rank)?)?;
    gives([c.shape("x")?, c.shape("grid")?])
}

fn samples_volume_on_core(c: &Candidate) -> Option<bool> {
    Some(c.choice("interpolation_mode", &["bilinear"]).and(c.choice("padding_mode", &["zeros", "border"])).is_ok())
}
