//! Resizing and its gradients.

use super::separable::{AxisMap, Separable, Terms};
use super::shape::{dims, sizes};
use super::{Call, Kernel, Outputs, Result, emulates, require};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("ResizeNearestNeighborV2", |c| to_size(c, Filter::Nearest)),
    Kernel::new("ResizeNearestNeighborV2Grad", |c| to_size_grad(c, Filter::Nearest, &c.sizes_input(1)?)),
    Kernel::new("ResizeBilinearV2", |c| to_size(c, Filter::Linear)),
    Kernel::new("ResizeBilinearV2Grad", |c| {
        to_size_grad(c, Filter::Linear, &dims::<4>("original_image", c.input(1)?)?[2..])
    }),
    Kernel::new("ResizeD", |c| by_mode(c, c.input(0)?.shape(), &sizes(c.ints("sizes")?)?)?.apply(c)),
    Kernel::new("ResizeGradD", by_mode_grad),
    Kernel::new("Resize", |c| nearest(c, c.input(0)?.shape(), &c.sizes_input(3)?)?.apply(c)),
    Kernel::new("ResizeGrad", |c| {
        let (dy, shape) = (c.input(0)?, c.sizes_input(3)?);
        c.expect_output(&shape)?;
        nearest(c, &shape, dy.shape())?.apply_transposed(dy)
    }),
    Kernel::new("UpsampleNearest3d", |c| upsampling(c, c.input(0)?.shape())?.apply(c)),
    Kernel::new("UpsampleTrilinear3d", |c| upsampling(c, c.input(0)?.shape())?.apply(c)),
    Kernel::new("UpsampleNearest3dGrad", upsample_grad),
    Kernel::new("UpsampleTrilinear3dGrad", upsample_grad),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// Which points of the input and the output coincide.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    /// The centres of the first and of the last elements.
    Corners,
    /// The outer edges.
    Edges,
    /// The centres of the first elements.
    Origin,
}

/// The weights of the four elements around a point that is `fraction` past the second, and their derivatives.
pub fn cubic_weights(fraction: f32) -> [(f32, f32); 4] {
    const A: f32 = -0.75;
    let near = |x: f32, sign: f32| {
        (((A + 2.0) * x - (A + 3.0)) * x * x + 1.0, sign * (3.0 * (A + 2.0) * x - 2.0 * (A + 3.0)) * x)
    };
    let far = |x: f32, sign: f32| (A * (((x - 5.0) * x + 8.0) * x - 4.0), sign * A * ((3.0 * x - 10.0) * x + 8.0));
    [far(1.0 + fraction, 1.0), near(fraction, 1.0), near(1.0 - fraction, -1.0), far(2.0 - fraction, -1.0)]
}

/// How far apart in the input two neighbours of the output are.
fn step(anchor: Anchor, input: usize, output: usize, scale: Option<f64>) -> f32 {
    match anchor {
        Anchor::Corners if output == 1 => 0.0,
        Anchor::Corners => input.saturating_sub(1) as f32 / output.saturating_sub(1) as f32,
        _ => scale.map_or(input as f32 / output as f32, |scale| scale.recip() as f32),
    }
}

/// [`axis_map`] with a filter that widens as the axis shrinks, as in Pillow.
pub fn antialiased(filter: Filter, anchor: Anchor, input: usize, output: usize, scale: Option<f64>) -> AxisMap {
    let step = step(anchor, input, output, scale);
    let (width, reach) = (step.max(1.0), if filter == Filter::Cubic { 2.0 } else { 1.0 });
    let weight = |x: f32| match filter {
        Filter::Cubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Filter::Cubic if x < 2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => (1.0 - x).max(0.0),
    };
    AxisMap::new(input, output, &|index| {
        let centre = step * (index as f32 + 0.5);
        let [first, end] = [-reach, reach].map(|side| ((centre + side * width + 0.5) as usize).min(input));
        let terms: Terms = (first..end).map(|at| (at, weight((at as f32 - centre + 0.5).abs() / width))).collect();
        let total: f32 = terms.iter().map(|term| term.1).sum();
        terms.into_iter().map(|(at, weight)| (at, weight / total)).collect()
    })
}

/// Resizes one axis. A `scale` overrides the ratio of the sizes.
pub fn axis_map(filter: Filter, anchor: Anchor, input: usize, output: usize, scale: Option<f64>) -> AxisMap {
    let step = step(anchor, input, output, scale);
    let inside = |at: f32| (at as usize).min(input - 1);
    AxisMap::new(input, output, &|index| -> Terms {
        let shift = if anchor == Anchor::Edges { 0.5 } else { 0.0 };
        let at = (index as f32 + shift) * step;
        match filter {
            Filter::Nearest => vec![(inside(if anchor == Anchor::Corners { at.round() } else { at }), 1.0)],
            Filter::Linear => {
                let at = (at - shift).max(0.0);
                vec![(inside(at), 1.0 - at.fract()), (inside(at.floor() + 1.0), at.fract())]
            }
            Filter::Cubic => {
                let (low, weights) = ((at - shift).floor(), cubic_weights((at - shift).rem_euclid(1.0)));
                (0..4).map(|tap| (inside(low + tap as f32 - 1.0), weights[tap].0)).collect()
            }
        }
    })
}

fn image_resizing(call: &Call, filter: Filter, x: &[usize], size: &[usize]) -> Result<Separable> {
    let (corners, edges) = (call.flag("align_corners")?, call.flag("half_pixel_centers")?);
    require!(!(corners && edges), "align_corners and half_pixel_centers exclude each other");
    require!(x.len() == 4 && size.len() == 2, "images {x:?} cannot be resized to {size:?}");
    let anchor = match (corners, edges) {
        (true, _) => Anchor::Corners,
        (_, true) => Anchor::Edges,
        _ => Anchor::Origin,
    };
    Separable::new(x, (0..2).map(|axis| axis_map(filter, anchor, x[2 + axis], size[axis], None)).collect())
}

fn to_size(call: &Call, filter: Filter) -> Outputs {
    let (x, size) = (call.input(0)?, call.sizes_input(1)?);
    call.expect_output(&[&dims::<4>("x", x)?[..2], &size].concat())?;
    image_resizing(call, filter, x.shape(), &size)?.apply(call)
}

fn to_size_grad(call: &Call, filter: Filter, size: &[usize]) -> Outputs {
    let dy = call.input(0)?;
    let shape = [&dims::<4>("grads", dy)?[..2], size].concat();
    call.expect_output(&shape)?;
    image_resizing(call, filter, &shape, &dy.shape()[2..])?.apply_transposed(dy)
}

/// Cubic resizing of images, or linear resizing of single rows. A scale of zero stands for the ratio of the sizes.
fn by_mode(call: &Call, x: &[usize], size: &[usize]) -> Result<Separable> {
    let (filter, axes) = call.choice("mode", &[("linear", (Filter::Linear, 1)), ("cubic", (Filter::Cubic, 2))])?;
    let anchors = [("half_pixel", Anchor::Edges), ("align_corners", Anchor::Corners)];
    let (anchor, scales) = (call.choice("coordinate_transformation_mode", &anchors)?, call.floats("scales")?);
    let fits = x.len() == 4 && size.len() == axes && (axes == 2 || x[2] == 1);
    require!(fits, "{x:?} cannot be resized to {size:?} in this mode");
    emulates!(call.float("cubic_coeff_a")? == -0.75 && !call.flag("exclude_outside")?, "any cubic but PyTorch's");
    let scale = |axis: usize| scales.get(axis).copied().filter(|scale| *scale > 0.0).map(f64::from);
    Separable::new(
        x,
        (0..axes).map(|axis| axis_map(filter, anchor, x[4 - axes + axis], size[axis], scale(axis))).collect(),
    )
}

fn by_mode_grad(call: &Call) -> Outputs {
    dims::<4>("grads", call.input(0)?)?;
    let order = call.choice("data_format", &[("NCHW", [0, 1, 2, 3]), ("HWNC", [2, 3, 0, 1])])?;
    let dy = call.input(0)?.permuted(&order);
    let mut shape = sizes(call.ints("original_size")?)?;
    if shape.len() == 3 {
        shape.insert(2, 1);
    }
    call.expect_output(&shape)?;
    let size = &dy.shape()[if call.text("mode")? == "linear" { 3 } else { 2 }..];
    // The result is stored in data_format too, though it is described by original_size.
    Ok(vec![by_mode(call, &shape, size)?.apply_transposed(&dy)?[0].permuted(&order).reshaped(&shape)])
}

/// PyTorch's nearest resizing, which the client asks of the AI CPU for dtypes that the other kernels lack.
fn nearest(call: &Call, x: &[usize], y: &[usize]) -> Result<Separable> {
    call.choice("mode", &[("nearest", ())]).and(call.choice("nearest_mode", &[("floor", ())]))?;
    call.choice("coordinate_transformation_mode", &[("pytorch_half_pixel", ()), ("asymmetric", ())])?;
    require!(x.len() == 4 && y.len() == 4, "images {x:?} cannot be resized to {y:?}");
    Separable::new(x, (2..4).map(|axis| axis_map(Filter::Nearest, Anchor::Origin, x[axis], y[axis], None)).collect())
}

fn upsampling(call: &Call, x: &[usize]) -> Result<Separable> {
    let (size, scales) = (sizes(call.ints("output_size")?)?, call.floats("scales")?);
    require!(x.len() == 5, "the input must have 5 axes, not shape {x:?}");
    let exclusive = matches!((size.len(), scales.len()), (3, 0) | (0, 3));
    require!(exclusive, "exactly one of output_size {size:?} and scales {scales:?} must have 3 entries");
    require!(scales.iter().all(|scale| (1e-6..1e6).contains(scale)), "scales {scales:?} are out of range");
    let (filter, anchor) = match call.op.attr("align_corners") {
        Some(_) => (Filter::Linear, if call.flag("align_corners")? { Anchor::Corners } else { Anchor::Edges }),
        None => (Filter::Nearest, Anchor::Origin),
    };
    let axis = |axis: usize| {
        let output = size.get(axis).copied().unwrap_or_else(|| (x[2 + axis] as f32 * scales[axis]) as usize);
        axis_map(filter, anchor, x[2 + axis], output, scales.get(axis).copied().map(f64::from))
    };
    Separable::new(x, (0..3).map(axis).collect())
}

fn upsample_grad(call: &Call) -> Outputs {
    let shape = sizes(call.ints("input_size")?)?;
    call.expect_output(&shape)?;
    upsampling(call, &shape)?.apply_transposed(call.input(0)?)
}
