//! Max and average pooling.

use super::compute::build;
use super::separable::{AxisMap, Separable};
use super::shape::{expect, sizes};
use super::window::{Slide, Window, at_most, spatial};
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("MaxPool3D", |c| batched(c, 5, max_pool)),
    Kernel::new("MaxPool3DGrad", |c| batched(c, 5, max_pool_grad)),
    Kernel::new("MaxPoolWithArgmaxV1", |c| batched(c, 4, max_pool_with_argmax)).writing_mask(1),
    Kernel::new("MaxPoolGradWithArgmaxV1", |c| batched(c, 4, max_pool_grad_with_argmax)).reading_mask(2),
    Kernel::new("AvgPoolV2", |c| averages(c, c.input(0)?.shape())?.apply(c)),
    Kernel::new("AvgPool3D", |c| averages(c, c.input(0)?.shape())?.apply(c)),
    Kernel::new("AvgPoolV2Grad", average_grad),
    Kernel::new("AvgPool3DGrad", average_grad),
    Kernel::new("AdaptiveAvgPool2d", |c| adaptive(c.input(0)?.shape(), &sizes(c.ints("output_size")?)?)?.apply(c)),
    Kernel::new("AdaptiveAvgPool2dGrad", adaptive_grad),
];

/// The channels in a block, whose bits share a word of a mask.
const LANES: usize = 16;

/// torch_npu passes a single sample without its batch axis, which CANN's blocked formats of this `rank` put back.
fn batched(call: &Call, rank: usize, pool: fn(&Call) -> Outputs) -> Outputs {
    let lift = |x: &Tensor| match x.rank() + 1 == rank && !call.strict {
        true => x.reshaped(&[&[1], x.shape()].concat()),
        false => x.clone(),
    };
    pool(&Call { inputs: &call.inputs.iter().map(|x| x.as_ref().map(lift)).collect::<Vec<_>>(), ..*call })
}

/// The pads that the mode in attribute `name` asks for.
fn pads(call: &Call, name: &str, input: &[usize], kernel: &[usize], strides: &[usize]) -> Result<Vec<usize>> {
    let same = |((size, kernel), stride): ((&usize, &usize), &usize)| {
        let total = (size.saturating_sub(1) / stride.max(&1) * stride + kernel).saturating_sub(*size);
        [total / 2, total.div_ceil(2)]
    };
    match call.text(name)? {
        "CALCULATED" => sizes(call.ints("pads")?),
        "VALID" => Ok(vec![0; 2 * input.len()]),
        "SAME" => Ok(input.iter().zip(kernel).zip(strides).flat_map(same).collect()),
        other => Err(Refusal(format!("{name} must be CALCULATED, VALID or SAME, not {other:?}"))),
    }
}

fn planar(call: &Call, x: &[usize]) -> Result<Window> {
    call.channels_first()?;
    require!(x.len() == 4, "x must have 4 axes, not shape {x:?}");
    if call.flag("global_pooling")? {
        return Window::from_lists(&x[2..], [&x[2..], &[1, 1], &[1, 1], &[0; 4]], false);
    }
    let (kernel, strides) = (spatial(call, "ksize")?, spatial(call, "strides")?);
    let pads = pads(call, "padding_mode", &x[2..], &kernel, &strides)?;
    let window = Window::from_lists(&x[2..], [&kernel, &strides, &[1, 1], &pads], call.flag("ceil_mode")?)?;
    if call.strict {
        at_most("the area of ksize", &[window.taps()], 255)?;
        at_most("strides", &strides, 63)?;
    }
    if call.strict && call.flag("ceil_mode")? {
        // PyTorch drops a last window that begins in the padding. These kernels keep it, and find nothing in it.
        let covers = |(slide, places): (&Slide, &usize)| {
            (places - 1) * slide.stride + slide.kernel >= slide.input + slide.pads[0] + slide.pads[1]
        };
        require!(
            window.slides.iter().zip(&window.output).all(covers),
            "with ceil_mode, a last window begins in the padding"
        );
    }
    Ok(window)
}

/// An attribute of a 3-D pool, given for all axes, for the spatial ones, or once.
fn triple(call: &Call, name: &str) -> Result<Vec<usize>> {
    match call.ints(name)? {
        &[value] => sizes(&[value; 3]),
        values @ [_, _, _] => sizes(values),
        _ => spatial(call, name),
    }
}

fn volumetric(call: &Call, x: &[usize]) -> Result<Window> {
    call.channels_first()?;
    require!(x.len() == 5, "x must have 5 axes, not shape {x:?}");
    let (kernel, strides) = (triple(call, "ksize")?, triple(call, "strides")?);
    let pads = match call.ints("pads")? {
        _ if call.op.attr("padding").is_some() => pads(call, "padding", &x[2..], &kernel, &strides)?,
        &[depth, height, width] => sizes(&[depth, depth, height, height, width, width])?,
        pairs => sizes(pairs)?,
    };
    if call.strict {
        at_most("ksize", &kernel, 255)?;
        at_most("strides", &strides, 63)?;
    }
    if call.op.attr("dilation").is_some() {
        at_most("dilation", &triple(call, "dilation")?, 1)?;
    }
    let ceil = call.op.attr("ceil_mode").is_some() && call.flag("ceil_mode")?;
    Window::from_lists(&x[2..], [&kernel, &strides, &[1; 3], &pads], ceil)
}

/// The argmax pools list their attributes in NHWC order, whatever the tensor's format.
fn with_argmax(call: &Call, x: &[usize]) -> Result<Window> {
    require!(x.len() == 4, "x must have 4 axes, not shape {x:?}");
    let middle = |name| match call.ints(name)? {
        &[_, height, width, _] => sizes(&[height, width]),
        other => Err(Refusal(format!("{name} must be [1, H, W, 1], not {other:?}"))),
    };
    let (kernel, strides, pads) = (middle("ksize")?, middle("strides")?, middle("pads")?);
    at_most("strides", &strides, 2048)?;
    require!(pads[0] <= kernel[0] / 2 && pads[1] <= kernel[1] / 2, "pads {pads:?} exceed half of ksize {kernel:?}");
    let pads = [pads[0], pads[0], pads[1], pads[1]];
    Window::from_lists(&x[2..], [&kernel, &strides, &middle("dilation")?, &pads], call.flag("ceil_mode")?)
}

fn pooled_shape(x: &Tensor, window: &Window) -> Vec<usize> {
    [&x.shape()[..2], &window.output].concat()
}

/// The maxima of the planes that make up `x`, and where in its plane each is. `visit` pairs places with elements.
pub fn maxima_and_positions(x: &Tensor, plane: usize, places: usize, visit: Visit) -> Vec<Tensor> {
    let (values, len) = (x.floats(), x.len() / plane * places);
    let (mut maxima, mut positions) = (vec![f32::NEG_INFINITY; len], vec![-1; len]);
    for ((plane, maxima), positions) in
        values.chunks(plane).zip(maxima.chunks_mut(places)).zip(positions.chunks_mut(places))
    {
        visit(&mut |place, at| {
            if plane[at] > maxima[place] || plane[at].is_nan() || positions[place] < 0 {
                (maxima[place], positions[place]) = (plane[at], at as i64);
            }
        });
    }
    vec![Tensor::from_floats(&[len], maxima), Tensor::from_ints(&[len], positions)]
}

/// Calls its argument with each place of an output and each element that the place covers.
type Visit<'a> = &'a dyn Fn(&mut dyn FnMut(usize, usize));

fn maxima(call: &Call, window: &Window) -> Result<Tensor> {
    let x = call.input(0)?;
    let (values, shape) = (x.floats(), pooled_shape(x, window));
    call.expect_output(&shape)?;
    Ok(build(&shape, window.places(), &|index, out: &mut [f32]| {
        let plane = &values[index * window.plane()..];
        out.fill(f32::NEG_INFINITY);
        for tap in 0..window.taps() {
            window.visit(tap, |place, at| out[place] = super::compute::larger(out[place], plane[at]));
        }
    }))
}

/// Calls `found` with the tap, the place and the element of the first maximum in each window of one plane.
fn locate(window: &Window, plane: &[f32], maxima: &[f32], found: &mut dyn FnMut(usize, usize, usize)) {
    let mut open = vec![true; window.places()];
    for tap in 0..window.taps() {
        window.visit(tap, |place, at| {
            if open[place] && (plane[at] == maxima[place] || plane[at].is_nan()) {
                open[place] = false;
                found(tap, place, at);
            }
        });
    }
}

fn max_pool(call: &Call) -> Outputs {
    Ok(vec![maxima(call, &volumetric(call, call.input(0)?.shape())?)?])
}

fn max_pool_grad(call: &Call) -> Outputs {
    let [x, y, dy] = call.first()?;
    let window = volumetric(call, x.shape())?;
    expect("the pooled output", y, &pooled_shape(x, &window))?;
    expect("the gradient", dy, y.shape())?;
    let (values, y, dy) = (x.floats(), y.floats(), dy.floats());
    Ok(vec![build(x.shape(), window.plane(), &|index, dx: &mut [f32]| {
        let (plane, first) = (&values[index * window.plane()..], index * window.places());
        locate(&window, plane, &y[first..], &mut |_, place, at| dx[at] += dy[first + place]);
    })])
}

/// The stored shape of a bit mask: for each block of channels and each tap, a word for each place and some to spare.
fn mask_shape(x: &Tensor, window: &Window) -> [usize; 5] {
    [x.shape()[0], x.shape()[1].div_ceil(LANES), window.taps(), window.places().div_ceil(LANES) + 1, LANES]
}

/// The first word of a mask for one tap of plane `index`, and the plane's bit in it.
fn mask_row(x: &Tensor, [_, blocks, taps, words, _]: [usize; 5], index: usize, tap: usize) -> (usize, usize) {
    let (image, channel) = (index / x.shape()[1], index % x.shape()[1]);
    (((image * blocks + channel / LANES) * taps + tap) * words * LANES, channel % LANES)
}

/// As uint16, argmax is a bit mask. As int32, it holds positions in a plane.
fn max_pool_with_argmax(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let window = with_argmax(call, x.shape())?;
    let (y, is_mask, mask) = (maxima(call, &window)?, call.declared(1)?.dtype == DType::UInt16, mask_shape(x, &window));
    let shape = if is_mask { &mask } else { y.shape() };
    let (values, mut argmax) = (x.floats(), vec![0; shape.iter().product()]);
    for (index, maxima) in y.floats().chunks(window.places()).enumerate() {
        let rows: Vec<_> = (0..window.taps()).map(|tap| mask_row(x, mask, index, tap)).collect();
        locate(&window, &values[index * window.plane()..], maxima, &mut |tap, place, at| match is_mask {
            true => argmax[rows[tap].0 + place] |= 1 << rows[tap].1,
            false => argmax[index * maxima.len() + place] = at as i64,
        });
    }
    let argmax = Tensor::from_ints(shape, argmax);
    Ok(vec![y, argmax])
}

fn max_pool_grad_with_argmax(call: &Call) -> Outputs {
    let [x, dy, argmax] = call.first()?;
    let window = with_argmax(call, x.shape())?;
    let (is_mask, mask) = (argmax.dtype() == DType::UInt16, mask_shape(x, &window));
    expect("grad", dy, &pooled_shape(x, &window))?;
    expect("argmax, as it is stored,", argmax, if is_mask { &mask } else { dy.shape() })?;
    let (dy, argmax) = (dy.floats(), argmax.ints());
    Ok(vec![build(x.shape(), window.plane(), &|index, dx: &mut [f32]| {
        let first = index * window.places();
        for tap in 0..window.taps() {
            let (row, bit) = mask_row(x, mask, index, tap);
            window.visit(tap, |place, at| {
                if if is_mask { argmax[row + place] >> bit & 1 == 1 } else { argmax[first + place] == at as i64 } {
                    dx[at] += dy[first + place];
                }
            });
        }
    })])
}

/// The inputs in bin `index` of an adaptive pool.
pub fn bin(index: usize, input: usize, output: usize) -> std::ops::Range<usize> {
    index * input / output..((index + 1) * input).div_ceil(output)
}

fn averages(call: &Call, x: &[usize]) -> Result<Separable> {
    let (window, counts_padding) = match call.op.attr("exclusive") {
        Some(_) => (planar(call, x)?, !call.flag("exclusive")?),
        None => (volumetric(call, x)?, call.flag("count_include_pad")?),
    };
    let divisor = if call.op.attr("divisor_override").is_some() { call.int("divisor_override")? } else { 0 };
    require!(!call.strict || (0..=255).contains(&divisor), "divisor_override {divisor} is not in [1, 255]");
    let axis = |(axis, (slide, &places)): (usize, (&Slide, &usize))| {
        AxisMap::new(slide.input, places, &|place| {
            let (start, [before, after]) = (place * slide.stride, slide.pads);
            let end = (start + slide.kernel).min(before + slide.input + after);
            let inside = start.saturating_sub(before)..end.saturating_sub(before).min(slide.input);
            let terms = match divisor {
                0 if counts_padding => (end - start) as f32,
                0 => inside.len() as f32,
                _ if axis == 0 => divisor as f32,
                _ => 1.0,
            };
            inside.map(|at| (at, terms.recip())).collect()
        })
    };
    Separable::new(x, window.slides.iter().zip(&window.output).enumerate().map(axis).collect())
}

fn average_grad(call: &Call) -> Outputs {
    let shape = call.sizes_input(0)?;
    call.expect_output(&shape)?;
    averages(call, &shape)?.apply_transposed(call.input(1)?)
}

pub fn adaptive(x: &[usize], size: &[usize]) -> Result<Separable> {
    require!(size.len() >= 2 && x.len() >= size.len(), "output size {size:?} does not fit {x:?}");
    let axis = |(&input, &output): (&usize, &usize)| {
        AxisMap::new(input, output, &|index| {
            let bin = bin(index, input, output);
            bin.clone().map(|at| (at, (bin.len() as f32).recip())).collect()
        })
    };
    Separable::new(x, x[x.len() - size.len()..].iter().zip(size).map(axis).collect())
}

fn adaptive_grad(call: &Call) -> Outputs {
    let (dy, shape) = (call.input(0)?, sizes(call.ints("orig_input_shape")?)?);
    call.expect_output(&shape)?;
    adaptive(&shape, &dy.shape()[dy.rank().saturating_sub(2)..])?.apply_transposed(dy)
}
