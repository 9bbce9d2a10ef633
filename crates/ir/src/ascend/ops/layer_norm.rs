//! Layer norms, RMS norms and their gradients.

use super::prelude::*;
use crate::ascend::kernel::Tiling;

const LAYER_BACKWARD: &str = "%y, %mean, %rstd = aten.native_layer_norm(%matrix, [32], %row, %row, 1e-5); \
    %dx, %dw, %db = aten.native_layer_norm_backward(%y, %matrix, [32], %mean, %rstd, %row, %row, [true, true, true])";
const RMS_BACKWARD: &str = "%y, %rstd = aten._fused_rms_norm(%matrix, [32], %row, 1e-5); \
    %dx, %dw = aten._fused_rms_norm_backward(%y, %matrix, [32], %rstd, %row, [true, true])";

pub(super) fn definitions() -> Vec<VendorOp> {
    let blocked = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).formats(FormatRule::LayerNorm, PaddingRule::Unknown)
    };
    vec![
        blocked("LayerNormV3", layer_norm)
            .tiling(tiling)
            .sample("%y, _, _ = aten.native_layer_norm(%matrix, [32], %row, %row, 1e-5)"),
        blocked("LayerNormXBackpropV3", |c| gives([backward(c, &["rstd", "mean"])?.0; 2]))
            .tiling(tiling)
            .sample(LAYER_BACKWARD),
        blocked("LayerNormBetaGammaBackpropV2", parameter_grads).sample(LAYER_BACKWARD),
        VendorOp::new("LayerNormGradV3", |c| {
            backward(c, &["rstd", "mean"]).and_then(|(x, gamma)| gives([x, gamma, gamma]))
        })
        .on_core_if(|c| Some(c.chip.has_whole_layer_norm_gradient))
        .sample(LAYER_BACKWARD),
        VendorOp::new("AddLayerNorm", add_layer_norm)
            .sample("%y, %mean, %rstd, %sum = prim.add_layer_norm(%matrix, %matrix2, %row, %row, 1e-5)"),
        VendorOp::new("RmsNorm", |c| gives([c.shape("x")?, &statistic(c, "x")?])).sample(RMS_BACKWARD),
        VendorOp::new("RmsNormGrad", |c| backward(c, &["rstd"]).and_then(|(x, gamma)| gives([x, gamma])))
            .sample(RMS_BACKWARD),
    ]
}

/// Whether a layer norm of `x` by `weight` gets the kernels for whole tiles, which take a single dtype.
pub(crate) fn is_tiled_layer_norm(x: &[i64], weight: &[i64]) -> bool {
    matches!((x, weight), ([.., rows, columns], [_]) if rows % 16 == 0 && columns % 16 == 0 && *columns < 4096)
}

fn tiling(c: &Command) -> Option<Tiling> {
    let is_tiled = is_tiled_layer_norm(c.shape("x").ok()?, c.shape("gamma").ok()?);
    Some(if is_tiled { Tiling::Tiled } else { Tiling::Untiled })
}

/// `x` with ones from `axis` on.
fn reduced_from(x: &[i64], axis: usize) -> Shape {
    x.iter().enumerate().map(|(at, &size)| if at < axis { size } else { 1 }).collect()
}

/// The shape of a statistic of the input `name`, over the last axes that `gamma` spans.
fn statistic(c: &Command, name: &str) -> Result<Shape> {
    let (x, gamma) = (c.shape(name)?, c.shape("gamma")?);
    check!(x.ends_with(gamma), "gamma", "has shape {gamma:?}, with which that of `{name}`, {x:?}, does not end");
    Ok(reduced_from(x, x.len() - gamma.len()))
}

fn layer_norm(c: &Command) -> Result<Shapes> {
    let x = c.at_least("x", 1)?;
    let axis = |name| shape::wrap_axis(name, c.int_or(name, 0), x.len());
    c.require(&["gamma", "beta"], &x[axis("begin_params_axis")?..])?;
    let statistic = reduced_from(x, axis("begin_norm_axis")?);
    gives([x, &statistic, &statistic])
}

fn add_layer_norm(c: &Command) -> Result<Shapes> {
    let (x, statistic) = (c.shape("x1")?, statistic(c, "x1")?);
    c.require(&["x2"], x)?;
    c.require(&["beta"], c.shape("gamma")?)?;
    gives([x, &statistic, &statistic, x])
}

/// Checks what a norm's gradient takes, and gives the shapes of `x` and `gamma`.
fn backward<'c>(c: &Command<'c>, statistics: &[&str]) -> Result<(&'c [i64], &'c [i64])> {
    let x = c.shape("x")?;
    c.require(&["dy"], x)?;
    c.require_elements(statistics, shape::numel(&statistic(c, "x")?))?;
    Ok((x, c.shape("gamma")?))
}

fn parameter_grads(c: &Command) -> Result<Shapes> {
    let (dy, gamma) = (c.shape("dy")?, c.ints("shape_gamma"));
    c.require(&["res_for_gamma"], dy)?;
    check!(dy.ends_with(&gamma), "shape_gamma", "is {gamma:?}, with which the shape of `dy`, {dy:?}, does not end");
    gives([&gamma, &gamma])
}
