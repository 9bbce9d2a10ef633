//! Pooling over regions of interest.

use super::indexing::select;
use super::movement::concat;
use super::separable::{AxisMap, Separable, Terms};
use super::shape::{dims, expect, position, sizes};
use super::{Call, Kernel, Outputs, Refusal, Result, emulates, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[Kernel::new("ROIAlign", align), Kernel::new("ROIAlignGrad", align_grad)];

/// More samples along a bin than any region in an image takes.
const MOST_SAMPLES: f32 = 65536.0;

/// For each region in input 1, its image among `x`, and the map from that to its bins.
fn regions(call: &Call, x: [usize; 4]) -> Result<Vec<(usize, Separable)>> {
    emulates!(call.optional(2).is_none(), "rois_n");
    let (rois, bins) = (call.input(1)?, sizes(&[call.int("pooled_height")?, call.int("pooled_width")?])?);
    expect("rois", rois, &[dims::<2>("rois", rois)?[0], 5])?;
    let (scale, samples, mode) = (call.float("spatial_scale")?, call.int("sample_num")?, call.int("roi_end_mode")?);
    let along = |axis: usize, start: f32, end: f32| {
        let (start, length) = match mode {
            ..=1 => (start * scale, ((end - start + f32::from(mode == 1)) * scale).max(1.0)),
            _ => (start * scale - 0.5, (end - start) * scale),
        };
        let (size, bin) = (x[2 + axis], length / bins[axis] as f32);
        let samples = if samples > 0 { samples as f32 } else { bin.ceil() }.min(MOST_SAMPLES);
        AxisMap::new(size, bins[axis], &|index| -> Terms {
            let points = (0..samples as usize).map(|n| start + bin * (index as f32 + (n as f32 + 0.5) / samples));
            let inside =
                points.filter(|at| (-1.0..=size as f32).contains(at)).map(|at| at.clamp(0.0, size as f32 - 1.0));
            let pair = |at: f32| [(at as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())];
            inside.flat_map(pair).map(|(at, weight)| (at, weight / samples)).collect()
        })
    };
    let region = |&[image, x1, y1, x2, y2]: &[f32; 5]| {
        let pooling = Separable::new(&[1, x[1], x[2], x[3]], vec![along(0, y1, y2), along(1, x1, x2)])?;
        Ok((position(image as i64, x[0], false)?, pooling))
    };
    rois.floats().as_chunks().0.iter().map(region).collect()
}

fn align(call: &Call) -> Outputs {
    call.choice("pool_mode", &[("avg", ())])?;
    let (x, mut pooled) = (call.input(0)?, Vec::new());
    for (image, pooling) in regions(call, dims("features", x)?)? {
        pooled.extend(pooling.apply_to(&select(x, 0, &[image]))?);
    }
    require!(!pooled.is_empty(), "there are no regions");
    Ok(vec![concat(&pooled.iter().collect::<Vec<_>>(), 0)?])
}

fn align_grad(call: &Call) -> Outputs {
    let (dy, shape) = (call.input(0)?, sizes(call.ints("xdiff_shape")?)?);
    call.expect_output(&shape)?;
    let regions = regions(call, shape[..].try_into().map_err(|_| Refusal("xdiff_shape must have 4 entries".into()))?)?;
    require!(dims::<4>("ydiff", dy)?[0] == regions.len(), "ydiff {:?} does not fit the regions", dy.shape());
    let mut dx = vec![0.0; shape.iter().product()];
    for (index, (image, pooling)) in regions.into_iter().enumerate() {
        let share = &pooling.apply_transposed(&select(dy, 0, &[index]))?[0];
        dx[image * share.len()..].iter_mut().zip(share.floats().iter()).for_each(|(sum, term)| *sum += term);
    }
    Ok(vec![Tensor::from_floats(&shape, dx)])
}
