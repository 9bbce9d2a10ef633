//! Padding and its gradient.

use super::indexing::select;
use super::separable::{AxisMap, Separable};
use super::shape::{expand, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;
use crate::tensor::walk::dense_strides;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Pad", constant),
    Kernel::new("PadV3", |c| if c.text("mode")? == "constant" { constant(c) } else { repeating(c) }),
    Kernel::new("PadV3Grad", repeating_grad),
    Kernel::new("MirrorPad", repeating),
];

/// Where padding that repeats the input takes its elements from.
#[derive(Clone, Copy)]
enum Mode {
    Edge,
    Reflect,
    Symmetric,
    Circular,
}

impl Mode {
    fn of(call: &Call) -> Result<Self> {
        if call.op.name.starts_with("Mirror") {
            return call.choice("mode", &[("REFLECT", Self::Reflect), ("SYMMETRIC", Self::Symmetric)]);
        }
        call.choice("mode", &[("edge", Self::Edge), ("reflect", Self::Reflect), ("circular", Self::Circular)])
    }

    /// For each element of a padded axis, the one among `size` that it repeats.
    fn sources(self, size: usize, [before, after]: [i64; 2]) -> Result<Vec<usize>> {
        let size = size as i64;
        let limit = match self {
            Self::Edge => i64::MAX,
            Self::Reflect => size - 1,
            Self::Symmetric | Self::Circular => size,
        };
        require!(size > 0 && before.max(after) <= limit, "paddings {before} and {after} are too large for size {size}");
        let source = |at: i64| match self {
            _ if (0..size).contains(&at) => at,
            Self::Edge => at.clamp(0, size - 1),
            Self::Reflect => (size - 1) - (size - 1 - at.abs()).abs(),
            Self::Symmetric => (-1 - at).rem_euclid(size),
            Self::Circular => at.rem_euclid(size),
        };
        Ok((-before..size + after).map(|at| source(at) as usize).collect())
    }
}

/// The padding before and after each axis, and the shape with `sign` times that added to input 0.
fn paddings(call: &Call, sign: i64) -> Result<(Vec<[i64; 2]>, Vec<usize>)> {
    let (x, values) = (call.input(0)?, call.ints_input(1)?);
    let rank = x.rank();
    require!(values.len() == 2 * rank, "paddings {values:?} must have two entries for each of {rank} axes");
    require!(values.iter().all(|&value| i32::try_from(value).is_ok()), "paddings {values:?} are out of range");
    // The vendor's client crops by slicing, except in the modes of PadV3 that repeat the input.
    let may_crop = !call.strict && call.text("mode").is_ok_and(|mode| matches!(mode, "edge" | "reflect"));
    require!(may_crop || values.iter().all(|&value| value >= 0), "paddings {values:?} must not be negative");
    let paired = call.op.attr("paddings_contiguous").is_none() || call.flag("paddings_contiguous")?;
    let pair = |axis: usize| {
        if paired { [values[2 * axis], values[2 * axis + 1]] } else { [values[axis], values[rank + axis]] }
    };
    let pairs: Vec<_> = (0..rank).map(pair).collect();
    let shape =
        sizes(&x.shape().iter().zip(&pairs).map(|(&size, [a, b])| size as i64 + sign * (a + b)).collect::<Vec<_>>())?;
    call.expect_output(&shape)?;
    Ok((pairs, shape))
}

fn constant(call: &Call) -> Outputs {
    let (x, (pairs, shape)) = (call.input(0)?, paddings(call, 1)?);
    let value = if call.optional(2).is_some() { call.scalar(2)? } else { Tensor::full(x.dtype(), &[], 0.0) };
    let (mut y, strides) = (expand(&value.with_dtype(x.dtype()), &shape)?, dense_strides(&shape));
    let start = pairs.iter().zip(&strides).map(|(pair, &stride)| pair[0] as usize * stride as usize).sum();
    y.write_view(&strides, start, x);
    Ok(vec![y])
}

fn repeating(call: &Call) -> Outputs {
    let (mut x, mode) = (call.input(0)?.clone(), Mode::of(call)?);
    for (axis, pair) in paddings(call, 1)?.0.into_iter().enumerate().rev().filter(|(_, pair)| *pair != [0, 0]) {
        x = select(&x, axis, &mode.sources(x.shape()[axis], pair)?);
    }
    Ok(vec![x])
}

fn repeating_grad(call: &Call) -> Outputs {
    let ((pairs, shape), mode) = (paddings(call, -1)?, Mode::of(call)?);
    let axis = |(&pair, &size): (&[i64; 2], &usize)| {
        let sources = mode.sources(size, pair)?;
        Ok(AxisMap::new(size, sources.len(), &|at| vec![(sources[at], 1.0)]))
    };
    let maps = pairs.iter().zip(&shape).skip_while(|(pair, _)| **pair == [0, 0]).map(axis).collect::<Result<_>>()?;
    Separable::new(&shape, maps)?.apply_transposed(call.input(0)?)
}
