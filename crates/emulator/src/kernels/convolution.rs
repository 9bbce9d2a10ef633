//! Convolutions and their gradients, as matrix products with the unfolded input.

use std::ops::Range;

use ndarray::s;

use super::compute::{add, build, parallel};
use super::matmul::{matrix, matrix_mut, multiply_add};
use super::shape::{count, dims, expect, fit, resized, sizes};
use super::window::{Window, at_most, spatial};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::summing("Conv2D", &[0, 1], forward),
    Kernel::summing("Conv3D", &[0, 1], forward),
    Kernel::summing("DepthwiseConv2D", &[0, 1], forward),
    Kernel::summing("Conv2DBackpropInput", &[1, 2], backprop_input),
    Kernel::summing("Conv3DBackpropInput", &[1, 2], backprop_input),
    Kernel::summing("DepthwiseConv2DBackpropInput", &[1, 2], backprop_input),
    Kernel::summing("Conv2DBackpropFilter", &[0, 2], backprop_filter),
    Kernel::summing("Conv3DBackpropFilter", &[0, 2], backprop_filter),
    Kernel::summing("DepthwiseConv2DBackpropFilter", &[0, 2], backprop_filter),
    Kernel::summing("Conv2DTranspose", &[1, 2], transposed),
    Kernel::summing("Conv3DTranspose", &[1, 2], transposed),
    Kernel::new("Im2col", im2col),
    Kernel::new("Col2im", col2im),
];

/// The elements unfolded at once, if an image has no more.
const UNFOLDED: usize = 1 << 19;
/// The fewest columns with which a matrix product is efficient.
const COLUMNS: usize = 256;

/// The geometry of a convolution, named as in its forward direction.
struct Convolution {
    window: Window,
    x: Vec<usize>,
    y: Vec<usize>,
    groups: usize,
    /// The filters in a group.
    filters: usize,
    /// The elements in a filter.
    depth: usize,
}

impl Convolution {
    fn new(call: &Call, x: &[usize], filter: &[usize]) -> Result<Self> {
        call.channels_first()?;
        let rank = if call.op.name.contains("3D") { 5 } else { 4 };
        require!(x.len() == rank && filter.len() == rank, "x {x:?} and filter {filter:?} must have {rank} axes");
        require!(!x.contains(&0) && !filter.contains(&0), "x {x:?} or filter {filter:?} is empty");
        let (groups, outputs, inputs) = if call.op.attr("groups").is_some() {
            (sizes(&[call.int("groups")?])?[0], filter[0], filter[1])
        } else {
            require!(filter[..2] == [1, x[1]], "a depthwise filter for {x:?} must be [1, C, H, W], not {filter:?}");
            (x[1], x[1], 1)
        };
        let divides = inputs * groups == x[1] && outputs.is_multiple_of(groups);
        require!(divides, "filter {filter:?} in {groups} groups does not fit x {x:?}");
        let (strides, dilations, pads) =
            (spatial(call, "strides")?, spatial(call, "dilations")?, sizes(call.ints("pads")?)?);
        let window = Window::from_lists(&x[2..], [&filter[2..], &strides, &dilations, &pads], false)?;
        at_most("the filter's height and width", &filter[rank - 2..], if rank == 5 { 511 } else { 255 })?;
        at_most("strides", &strides[rank - 4..], 63)?;
        at_most("dilations", &dilations[rank - 4..], 255)?;
        at_most("pads", &pads, 255)?;
        if call.strict && rank == 4 {
            let is_forward = call.op.name.ends_with("Conv2D");
            at_most("the feature map's height", &x[2..3], if is_forward { 100_000 } else { 4096 })?;
            at_most("the feature map's width", &x[3..], 4096)?;
        }
        let y = [&[x[0], outputs], &window.output[..]].concat();
        Ok(Self { x: x.to_vec(), y, groups, filters: outputs / groups, depth: inputs * window.taps(), window })
    }

    /// The batch in blocks: the images of each, and its columns among all places of all images.
    fn blocks(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let (batch, places) = (self.x[0], self.window.places());
        let step = (UNFOLDED / self.depth).max(COLUMNS).div_ceil(places);
        (0..batch).step_by(step).map(move |first| {
            let end = batch.min(first + step);
            (first..end, first * places..end * places)
        })
    }

    /// A row for each element of a filter of `group`, with what it meets at each place of `images`.
    fn unfold(&self, x: &[f32], group: usize, images: &Range<usize>) -> Vec<f32> {
        let (window, taps, plane, places) =
            (&self.window, self.window.taps(), self.window.plane(), self.window.places());
        let mut rows = vec![0.0; self.depth * images.len() * places];
        parallel(&mut rows, images.len() * places, &|element, row| {
            let channel = (group * self.depth + element) / taps;
            for (image, row) in images.clone().zip(row.chunks_mut(places)) {
                window.unfold(element % taps, &x[(image * self.x[1] + channel) * plane..][..plane], row);
            }
        });
        rows
    }

    fn forward(&self, x: &Tensor, filter: &Tensor) -> Tensor {
        let (x, filter, width) = (x.floats(), filter.floats(), self.y[0] * self.window.places());
        swap_batch(&build(&swapped(&self.y), self.filters * width, &|group, y| {
            let (filter, mut y) = (matrix(&filter, group, self.filters, self.depth), matrix_mut(y, self.filters));
            for (images, columns) in self.blocks() {
                let rows = self.unfold(&x, group, &images);
                multiply_add(filter, matrix(&rows, 0, self.depth, columns.len()), y.slice_mut(s![.., columns]));
            }
        }))
    }

    fn input_grad(&self, filter: &Tensor, dy: &Tensor) -> Result<Tensor> {
        expect("the convolution's output", dy, &self.y)?;
        let (window, taps, plane, places) =
            (&self.window, self.window.taps(), self.window.plane(), self.window.places());
        let dy = swap_batch(dy);
        let (filter, dy) = (filter.floats(), dy.floats());
        Ok(swap_batch(&build(&swapped(&self.x), count(&self.x) / self.groups, &|group, dx| {
            let filter = matrix(&filter, group, self.filters, self.depth);
            let dy = matrix(&dy, group, self.filters, self.y[0] * places);
            for (images, columns) in self.blocks() {
                let mut rows = vec![0.0; self.depth * columns.len()];
                multiply_add(filter.t(), dy.slice(s![.., columns.clone()]), matrix_mut(&mut rows, self.depth));
                parallel(dx, self.x[0] * plane, &|channel, dx| {
                    for (tap, row) in rows.chunks(columns.len()).skip(channel * taps).take(taps).enumerate() {
                        for (image, row) in images.clone().zip(row.chunks(places)) {
                            window.fold(tap, row, &mut dx[image * plane..][..plane]);
                        }
                    }
                });
            }
        })))
    }

    fn filter_grad(&self, x: &Tensor, dy: &Tensor, shape: &[usize]) -> Result<Tensor> {
        expect("out_backprop", dy, &self.y)?;
        let dy = swap_batch(dy);
        let (x, dy) = (x.floats(), dy.floats());
        Ok(build(shape, self.filters * self.depth, &|group, grad| {
            let dy = matrix(&dy, group, self.filters, self.y[0] * self.window.places());
            for (images, columns) in self.blocks() {
                let rows = self.unfold(&x, group, &images);
                let rows = matrix(&rows, 0, self.depth, columns.len());
                multiply_add(dy.slice(s![.., columns]), rows.t(), matrix_mut(grad, self.filters));
            }
        }))
    }
}

fn swapped(shape: &[usize]) -> Vec<usize> {
    [&[shape[1], shape[0]], &shape[2..]].concat()
}

fn swap_batch(x: &Tensor) -> Tensor {
    x.permuted(&swapped(&(0..x.rank()).collect::<Vec<_>>()))
}

fn with_bias(y: Tensor, bias: Option<&Tensor>) -> Outputs {
    let Some(bias) = bias else { return Ok(vec![y]) };
    Ok(vec![add(&y, &fit("bias", bias, &resized(&vec![1; y.rank()], 1, y.shape()[1]))?)?])
}

fn forward(call: &Call) -> Outputs {
    let [x, filter] = call.first()?;
    let convolution = Convolution::new(call, x.shape(), filter.shape())?;
    call.expect_output(&convolution.y)?;
    with_bias(convolution.forward(x, filter), call.optional(2))
}

/// The convolution whose input has the shape that input 0 gives.
fn reversed(call: &Call, filter: &Tensor) -> Result<Convolution> {
    let shape = call.sizes_input(0)?;
    call.expect_output(&shape)?;
    Convolution::new(call, &shape, filter.shape())
}

fn backprop_input(call: &Call) -> Outputs {
    let [_, filter, dy] = call.first()?;
    Ok(vec![reversed(call, filter)?.input_grad(filter, dy)?])
}

fn backprop_filter(call: &Call) -> Outputs {
    let ([x, _, dy], shape) = (call.first()?, call.sizes_input(1)?);
    call.expect_output(&shape)?;
    Ok(vec![Convolution::new(call, x.shape(), &shape)?.filter_grad(x, dy, &shape)?])
}

/// The input gradient of the convolution that leads from the output to `x`.
fn transposed(call: &Call) -> Outputs {
    let ([_, x, filter], extra) = (call.first()?, sizes(call.ints("output_padding")?)?);
    let mut convolution = reversed(call, filter)?;
    let valid = extra.len() == convolution.x.len() && extra.starts_with(&[0, 0]);
    require!(valid, "output_padding must have an entry for each axis and 0 for N and C, not {extra:?}");
    expect_transposed(&convolution.window, x, &extra[2..])?;
    // Output padding of a whole stride or more, which a dilation allows, adds places that `x` does not have.
    let slides = convolution.window.slides.iter().zip(&extra[2..]);
    let trimmed = slides.zip(&convolution.window.output).map(|((slide, extra), places)| places - extra / slide.stride);
    convolution.window = Window::with_output(convolution.window.slides.clone(), trimmed.collect())?;
    convolution.y.splice(2.., convolution.window.output.clone());
    with_bias(convolution.input_grad(filter, x)?, call.optional(3))
}

fn expect_transposed(window: &Window, x: &Tensor, extra: &[usize]) -> Result<()> {
    for ((slide, &extra), &size) in window.slides.iter().zip(extra).zip(x.shape().iter().skip(2)) {
        require!(
            extra < slide.stride.max(slide.dilation),
            "output_padding {extra} is not below the stride or dilation"
        );
        let padded = size.saturating_sub(1) * slide.stride + (slide.kernel - 1) * slide.dilation + 1 + extra;
        let fits = padded == slide.input + slide.pads[0] + slide.pads[1];
        require!(fits, "input_size {} does not follow from x {:?} and output_padding {extra}", slide.input, x.shape());
    }
    Ok(())
}

/// The attribute `name` as `len` sizes, which it may give as one, or as one for each axis.
fn repeated(call: &Call, name: &str, len: usize) -> Result<Vec<usize>> {
    let values = sizes(call.ints(name)?)?;
    Ok(values.iter().flat_map(|&value| vec![value; len / values.len()]).collect())
}

fn patches(call: &Call, input: &[usize], [kernel, strides, dilations, pads]: [&str; 4]) -> Result<Window> {
    let lists = [
        repeated(call, kernel, 2)?,
        repeated(call, strides, 2)?,
        repeated(call, dilations, 2)?,
        repeated(call, pads, 4)?,
    ];
    Window::from_lists(input, lists.each_ref().map(Vec::as_slice), false)
}

fn im2col(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let [batch, channels, height, width] = dims("x", x)?;
    call.choice("padding_mode", &[("CALCULATED", ())])?;
    let window = patches(call, &[height, width], ["ksizes", "strides", "dilations", "pads"])?;
    let (shape, values) = ([batch, channels * window.taps(), window.output[0], window.output[1]], x.floats());
    call.expect_output(&shape)?;
    Ok(vec![build(&shape, window.places(), &|index, row| {
        window.unfold(index % window.taps(), &values[index / window.taps() * window.plane()..], row);
    })])
}

fn col2im(call: &Call) -> Outputs {
    let (x, size) = (call.input(0)?, call.sizes_input(1)?);
    let [batch, channels, ..] = dims::<4>("x", x)?;
    let (shape, values) = ([&[batch, channels], &size[..]].concat(), x.floats());
    call.expect_output(&shape)?;
    let window = patches(call, &size, ["kernel_size", "stride", "dilation", "padding"])?;
    expect("x", x, &[batch, channels, window.taps(), window.places()])?;
    Ok(vec![build(&shape, window.plane(), &|index, plane| {
        (0..window.taps())
            .for_each(|tap| window.fold(tap, &values[(index * window.taps() + tap) * window.places()..], plane));
    })])
}
