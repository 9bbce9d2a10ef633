//! Images sampled at the offsets of a deformable convolution.

use super::shape::{dims, expect, sizes};
use super::{Call, Kernel, Outputs, Result, emulates, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] =
    &[Kernel::new("DeformableOffsets", deform), Kernel::new("DeformableOffsetsGrad", deform_grad)];

/// What one pixel of the input gives to one of the output, in one group of channels.
struct Share {
    /// Where the channels begin in the input, and in the output.
    starts: [usize; 2],
    channels: usize,
    /// Where the column's offset, the row's offset and the factor lie among the offsets.
    parameters: [usize; 3],
    weight: f32,
    /// The weight's derivative by each parameter.
    slopes: [f32; 3],
}

/// Visits the shares of input `first`, whose channels are last. The output, of `shape`, has a pixel for each tap.
fn shares(call: &Call, first: usize, shape: &[usize], visit: &mut dyn FnMut(Share)) -> Result<()> {
    call.choice("data_format", &[("NHWC", ())])?;
    emulates!(call.flag("modulated")?, "offsets without factors");
    let ([batch, height, width, channels], offsets) = (dims("x", call.input(first)?)?, call.input(first + 1)?);
    let ([_, rows, columns, _], groups) = (dims("offsets", offsets)?, sizes(&[call.int("deformable_groups")?])?[0]);
    let (kernel, strides) = (sizes(call.ints("ksize")?)?, call.ints("strides")?);
    let (dilations, pads) = (call.ints("dilations")?, call.ints("pads")?);
    let is_complete = kernel.len() == 2 && [strides, dilations, pads].iter().all(|list| list.len() == 4);
    require!(is_complete && groups > 0 && channels.is_multiple_of(groups), "the attributes do not fit an image");
    let (taps, expected) = (kernel[0] * kernel[1], [batch, rows * kernel[0], columns * kernel[1], channels]);
    require!(shape == expected, "the deformed image must be {expected:?}, not {shape:?}");
    expect("offsets", offsets, &[batch, rows, columns, 3 * groups * taps])?;
    let (offsets, per_place, per_group) = (offsets.floats(), groups * taps, channels / groups);
    for sample in 0..offsets.len() / 3 {
        let (place, group, tap) = (sample / per_place, sample / taps % groups, sample % taps);
        let (image, place_at) = (place / columns / rows, [place / columns % rows, place % columns]);
        let tap_at = [tap / kernel[1], tap % kernel[1]];
        let parameters = [0, 1, 2].map(|kind| (place * 3 + kind) * per_place + sample % per_place);
        let [y, x] = [0, 1].map(|axis| {
            let usual = place_at[axis] as i64 * strides[axis + 1] + tap_at[axis] as i64 * dilations[axis + 1];
            (usual - pads[2 * axis]) as f32 + offsets[parameters[1 - axis]]
        });
        let [to_row, to_column] = [0, 1].map(|axis| place_at[axis] * kernel[axis] + tap_at[axis]);
        let (to, factor) = ((image * shape[1] + to_row) * shape[2] + to_column, offsets[parameters[2]]);
        for (row, row_weight, row_slope) in neighbours(y, height) {
            for (column, column_weight, column_slope) in neighbours(x, width) {
                let from = (image * height + row) * width + column;
                let (starts, weight) =
                    ([from, to].map(|at| at * channels + group * per_group), row_weight * column_weight);
                let slopes = [factor * row_weight * column_slope, factor * column_weight * row_slope, weight];
                visit(Share { starts, channels: per_group, parameters, weight: weight * factor, slopes });
            }
        }
    }
    Ok(())
}

/// The pixels on either side of a point, among `size`, each with its weight and that weight's derivative.
fn neighbours(at: f32, size: usize) -> impl Iterator<Item = (usize, f32, f32)> {
    let (low, past) = (at.floor(), at - at.floor());
    let inside = [(low, 1.0 - past, -1.0), (low + 1.0, past, 1.0)]
        .into_iter()
        .filter(move |it| (0.0..size as f32).contains(&it.0));
    inside.map(|(pixel, weight, slope)| (pixel as usize, weight, slope))
}

fn deform(call: &Call) -> Outputs {
    let (x, shape) = (call.input(0)?.floats(), &call.declared(0)?.shape);
    let mut y = vec![0.0; shape.iter().product()];
    shares(call, 0, shape, &mut |Share { starts: [from, to], channels, weight, .. }| {
        y[to..].iter_mut().zip(&x[from..][..channels]).for_each(|(y, x)| *y += weight * x);
    })?;
    Ok(vec![Tensor::from_floats(shape, y)])
}

fn deform_grad(call: &Call) -> Outputs {
    let [dy, x, offsets] = call.first()?;
    let (grads, values) = (dy.floats(), x.floats());
    let (mut dx, mut of_offsets) = (vec![0.0; x.len()], vec![0.0; offsets.len()]);
    shares(call, 1, dy.shape(), &mut |Share { starts: [from, to], channels, parameters, weight, slopes }| {
        let grads = &grads[to..][..channels];
        dx[from..].iter_mut().zip(grads).for_each(|(dx, dy)| *dx += weight * dy);
        let agreement: f32 = values[from..].iter().zip(grads).map(|(x, dy)| x * dy).sum();
        parameters.into_iter().zip(slopes).for_each(|(at, slope)| of_offsets[at] += slope * agreement);
    })?;
    Ok(vec![Tensor::from_floats(x.shape(), dx), Tensor::from_floats(offsets.shape(), of_offsets)])
}
