//! Pools and their gradients.

use super::prelude::*;
use super::window::{Window, entries, spatial};

pub(super) fn definitions() -> Vec<VendorOp> {
    let pool = |op_type, shapes: ShapeRule| {
        VendorOp::new(op_type, shapes).formats(FormatRule::Blocked, PaddingRule::KeepsZero)
    };
    vec![
        pool("AvgPoolV2", |c| gives([&averaged(c, c.ranked("x", 4)?)?]))
            .on_core_if(averages_on_core)
            .sample("prim.avg_pool(%map, [2, 2], [2, 2], [0, 0], ceil_mode=false)"),
        pool("AvgPoolV2Grad", |c| average_grad(c, "input_grad", 4, averaged))
            .sample("prim.avg_pool_backward(%half, [2, 18, 6, 6], [2, 2], [2, 2], [0, 0], false)"),
        pool("AvgPool3D", |c| gives([&averaged_volume(c, c.ranked("x", 5)?)?]))
            .sample("prim.avg_pool(%volume, [2, 2, 2], [2, 2, 2], [0, 0, 0], ceil_mode=false)"),
        pool("AvgPool3DGrad", |c| average_grad(c, "grads", 5, averaged_volume))
            .sample("prim.avg_pool_backward(%eighth, [2, 18, 4, 4, 4], [2, 2, 2], [2, 2, 2], [0, 0, 0], false)"),
        pool("MaxPoolWithArgmaxV1", maxima_and_mask)
            .property(Property::GivesBitMask)
            .sample("prim.max_pool(%map, [2, 2], [2, 2], [0, 0], ceil_mode=false)"),
        pool("MaxPoolGradWithArgmaxV1", grad_by_mask)
            .sample("prim.max_pool_backward(%half, %map, [2, 2], [2, 2], [0, 0], none, false)"),
        pool("MaxPool3D", volume_maxima)
            .sample("prim.max_pool(%volume, [2, 2, 2], [2, 2, 2], [0, 0, 0], ceil_mode=false)"),
        pool("MaxPool3DGrad", volume_maxima_grad)
            .on_core_if(|c| Some(matches!(c.dtype_at(0)?, DType::F16 | DType::F32) && c.dtype_at(3)? == DType::F32))
            .sample("prim.max_pool_backward(%eighth, %volume, [2, 2, 2], [2, 2, 2], [0, 0, 0], none, false)"),
    ]
}

/// The window of `ksize`, `strides` and `pads` over a map of `rank`.
fn window(c: &Command, rank: usize, ceil_mode: bool) -> Result<Window> {
    Ok(Window {
        kernel: spatial(c, "ksize", rank)?,
        strides: spatial(c, "strides", rank)?,
        dilations: Shape::from_elem(1, rank - 2),
        pads: entries(c, "pads", 2 * (rank - 2), 0)?,
        ceil_mode,
    })
}

/// The pooled shape. `SAME` pads until each stride has a place, and `VALID` pads nothing.
fn pooled(x: &[i64], window: Window, padding: &str) -> Result<Shape> {
    let axes = x.len() - 2;
    let unpadded = |window| Window { pads: Shape::from_elem(0, 2 * axes), ceil_mode: false, ..window };
    match padding {
        "SAME" => unpadded(Window { kernel: Shape::from_elem(1, axes), ..window }),
        "VALID" => unpadded(window),
        _ => window,
    }
    .over(x, x[1])
}

fn averaged(c: &Command, x: &[i64]) -> Result<Shape> {
    if c.flag_or("global_pooling", false) {
        return Ok(Shape::from_slice(&[x[0], x[1], 1, 1]));
    }
    let padding = c.choice("padding_mode", &["CALCULATED", "SAME", "VALID"])?;
    pooled(x, window(c, 4, c.flag_or("ceil_mode", false))?, padding)
}

fn averaged_volume(c: &Command, x: &[i64]) -> Result<Shape> {
    window(c, 5, c.flag_or("ceil_mode", false))?.over(x, x[1])
}

fn average_grad(
    c: &Command,
    grad: &str,
    rank: usize,
    forward: fn(&Command, &[i64]) -> Result<Shape>,
) -> Result<Shapes> {
    c.list_of("orig_input_shape", rank)?;
    let x = c.sizes("orig_input_shape")?;
    c.require(&[grad], &forward(c, &x)?)?;
    gives([&x])
}

/// These attributes have their channels last whatever the tensors, and one padding serves both ends of an axis.
/// The mask has a bit for each tap at each place, in words of 16 with one to spare.
fn maxima_and_mask(c: &Command) -> Result<Shapes> {
    let planar = |name, least| entries(c, name, 4, least).map(|list| Shape::from_slice(&list[1..3]));
    let (x, pads) = (c.ranked("x", 4)?, planar("pads", 0)?);
    let window = Window {
        kernel: planar("ksize", 1)?,
        strides: planar("strides", 1)?,
        dilations: planar("dilation", 1)?,
        pads: Shape::from_slice(&[pads[0], pads[0], pads[1], pads[1]]),
        ceil_mode: c.flag_or("ceil_mode", false),
    };
    let maxima = window.over(x, x[1])?;
    let words = (shape::numel(&maxima[2..]) as u64).div_ceil(16) as i64 + 1;
    gives([&maxima, &[x[0], x[1], shape::numel(&window.kernel), words]])
}

fn grad_by_mask(c: &Command) -> Result<Shapes> {
    let forward = maxima_and_mask(c)?;
    c.require(&["grad"], &forward[0])?;
    c.require(&["argmax"], &forward[1])?;
    gives([c.shape("x")?])
}

fn volume_maxima(c: &Command) -> Result<Shapes> {
    let window = Window { dilations: spatial(c, "dilation", 5)?, ..window(c, 5, c.int_or("ceil_mode", 0) != 0)? };
    gives([&pooled(c.ranked("x", 5)?, window, c.choice("padding", &["SAME", "VALID", "CALCULATED"])?)?])
}

fn volume_maxima_grad(c: &Command) -> Result<Shapes> {
    let (x, padding) = (c.ranked("orig_x", 5)?, c.choice("padding", &["SAME", "VALID", "CALCULATED"])?);
    c.require(&["orig_y", "grads"], &pooled(x, window(c, 5, false)?, padding)?)?;
    gives([x])
}

fn averages_on_core(c: &Candidate) -> Option<bool> {
    let first = if c.choice("data_format", &["NCHW"]).is_ok() { 2 } else { 1 };
    let plane = |sizes: &[i64]| Some((*sizes.get(first)?, *sizes.get(first + 1)?));
    let ((height, width), (rows, columns)) = (plane(&c.list("ksize")?)?, plane(&c.results.first()?.shape)?);
    let is_small = height.saturating_mul(width) <= 255 || height.max(width) <= 20;
    let gives_a_column = rows != 1 && columns == 1;
    let has_window = c.flag_or("global_pooling", false) || height.max(width) <= 255;
    Some((is_small || !gives_a_column) && has_window && (0..=255).contains(&c.int_or("divisor_override", 0)))
}
