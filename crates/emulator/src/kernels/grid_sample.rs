//! Sampling images and volumes at the points of a grid, and making such grids.

use super::compute::build;
use super::matmul::product;
use super::resize::cubic_weights;
use super::shape::{count, expect};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("AffineGrid", affine_grid),
    Kernel::new("GridSampler2D", |c| sample(c, 2)),
    Kernel::new("GridSampler3D", |c| sample(c, 3)),
    Kernel::new("GridSampler2DGrad", |c| sample_grad(c, 2)),
    Kernel::new("GridSampler3DGrad", |c| sample_grad(c, 3)),
];

/// The points come out in a list: `[N, H * W, 2]` or `[N, D * H * W, 3]`.
fn affine_grid(call: &Call) -> Outputs {
    let (theta, size, corners) = (call.input(0)?, call.sizes_input(1)?, call.flag("align_corners")?);
    require!(matches!(size.len(), 4 | 5), "output_size must have 4 or 5 entries, not {size:?}");
    let (space, axes) = (&size[2..], size.len() - 2);
    expect("theta", theta, &[size[0], axes, axes + 1])?;
    call.expect_output(&[&[size[0], axes], space].concat())?;
    let base = build(&[count(space), axes + 1], axes + 1, &|mut index, point: &mut [f32]| {
        point[axes] = 1.0;
        for (coordinate, &size) in point.iter_mut().zip(space.iter().rev()) {
            let span = if corners { size.max(2) - 1 } else { size };
            *coordinate = (2.0 * (index % size) as f32 - (size - 1) as f32) / span as f32;
            index /= size;
        }
    });
    Ok(vec![product(&base, theta, [false, true])?])
}

#[derive(Clone, Copy, PartialEq)]
enum Interpolation {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

/// An element that a point draws on, with its weight and the weight's derivative by each coordinate.
#[derive(Clone, Copy)]
struct Tap {
    at: usize,
    weight: f32,
    slopes: [f32; 3],
}

struct Sampler<'a> {
    interpolation: Interpolation,
    padding: Padding,
    corners: bool,
    space: &'a [usize],
    /// The shape of the samples.
    shape: Vec<usize>,
}

impl<'a> Sampler<'a> {
    fn new(call: &Call, x: &'a Tensor, grid: &Tensor, axes: usize) -> Result<Self> {
        use {Interpolation::*, Padding::*};
        let ranks = x.rank() == axes + 2 && grid.rank() == axes + 2;
        let fits = ranks && grid.shape()[0] == x.shape()[0] && grid.shape()[axes + 1] == axes && !x.is_empty();
        require!(fits, "grid {:?} does not fit x {:?}", grid.shape(), x.shape());
        let modes = [("bilinear", Linear), ("nearest", Nearest), ("bicubic", Cubic)];
        Ok(Self {
            interpolation: call.choice("interpolation_mode", &modes[..if axes == 2 { 3 } else { 2 }])?,
            padding: call
                .choice("padding_mode", &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)])?,
            corners: call.flag("align_corners")?,
            space: &x.shape()[2..],
            shape: [&x.shape()[..2], &grid.shape()[1..=axes]].concat(),
        })
    }

    /// A position brought inside as the padding says, and its derivative.
    fn pad(&self, mut at: f32, size: usize) -> (f32, f32) {
        let (last, mut slope) = (size as f32 - 1.0, 1.0);
        if self.padding == Padding::Reflection {
            let (low, span) = if self.corners { (0.0, last) } else { (-0.5, last + 1.0) };
            let (distance, forward) = ((at - low).abs(), ((at - low).abs() / span).floor() % 2.0 == 0.0);
            slope = if forward == (at >= low) { 1.0 } else { -1.0 };
            at = if span == 0.0 { 0.0 } else { low + if forward { distance % span } else { span - distance % span } };
        }
        if self.padding == Padding::Zeros || (0.0 < at && at < last) { (at, slope) } else { (at.clamp(0.0, last), 0.0) }
    }

    /// The positions along one axis that `coordinate` draws on, each with its weight and that weight's derivative.
    fn along(&self, coordinate: f32, size: usize) -> Vec<(f32, f32, f32)> {
        let scale = (size - usize::from(self.corners)) as f32 / 2.0;
        let at = (coordinate + 1.0) * scale - if self.corners { 0.0 } else { 0.5 };
        if self.interpolation == Interpolation::Cubic {
            let taps = cubic_weights(at - at.floor()).into_iter().zip([-1.0, 0.0, 1.0, 2.0]);
            return taps
                .map(|((weight, slope), i)| (self.pad(at.floor() + i, size).0, weight, slope * scale))
                .collect();
        }
        let (at, slope) = self.pad(at, size);
        let (low, slope) = (at.floor(), slope * scale);
        match self.interpolation {
            Interpolation::Nearest => vec![(at.round_ties_even(), 1.0, 0.0)],
            _ => vec![(low, low + 1.0 - at, -slope), (low + 1.0, at - low, slope)],
        }
    }

    /// The elements of a plane that `point`, whose coordinates run from the last axis, draws on.
    fn taps(&self, point: &[f32]) -> Vec<Tap> {
        let mut taps = vec![Tap { at: 0, weight: 1.0, slopes: [1.0; 3] }];
        for (&size, axis) in self.space.iter().zip((0..point.len()).rev()) {
            let mut along = self.along(point[axis], size);
            along.retain(|(at, ..)| (0.0..size as f32).contains(at));
            let extend = |tap: Tap| {
                along.iter().map(move |&(at, weight, slope)| Tap {
                    at: tap.at * size + at as usize,
                    weight: tap.weight * weight,
                    slopes: std::array::from_fn(|a| tap.slopes[a] * if a == axis { slope } else { weight }),
                })
            };
            taps = taps.into_iter().flat_map(extend).collect();
        }
        taps
    }

    /// Calls `visit` with the number of a point, an element of the samples, an element of `x` and the tap that joins them.
    fn each_term(&self, grid: &Tensor, mut visit: impl FnMut(usize, usize, usize, &Tap)) {
        let (channels, places, plane) = (self.shape[1], count(&self.shape[2..]), count(self.space));
        for (point, coordinates) in grid.floats().chunks(self.space.len()).enumerate() {
            let taps = self.taps(coordinates);
            for index in (point / places * channels..).take(channels) {
                taps.iter().for_each(|tap| visit(point, index * places + point % places, index * plane + tap.at, tap));
            }
        }
    }
}

fn sample(call: &Call, axes: usize) -> Outputs {
    let [x, grid] = call.first()?;
    let sampler = Sampler::new(call, x, grid, axes)?;
    let (values, mut y) = (x.floats(), vec![0.0; count(&sampler.shape)]);
    sampler.each_term(grid, |_, to, from, tap| y[to] += tap.weight * values[from]);
    Ok(vec![Tensor::from_floats(&sampler.shape, y)])
}

fn sample_grad(call: &Call, axes: usize) -> Outputs {
    let [dy, x, grid] = call.first()?;
    let sampler = Sampler::new(call, x, grid, axes)?;
    expect("grad", dy, &sampler.shape)?;
    let (dy, values, mut dx, mut dgrid) = (dy.floats(), x.floats(), vec![0.0; x.len()], vec![0.0; grid.len()]);
    sampler.each_term(grid, |point, to, from, tap| {
        dx[from] += tap.weight * dy[to];
        (0..axes).for_each(|axis| dgrid[point * axes + axis] += tap.slopes[axis] * values[from] * dy[to]);
    });
    Ok(vec![Tensor::from_floats(x.shape(), dx), Tensor::from_floats(grid.shape(), dgrid)])
}
