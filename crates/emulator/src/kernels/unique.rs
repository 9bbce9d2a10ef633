//! Distinct values, and how often values occur.

use super::compute::{larger, smaller};
use super::indexing::select;
use super::reduce::{SUM, sort_keys};
use super::shape::{axis, expect, resized, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::finding_shape("UniqueWithCountsAndSorting", unique),
    Kernel::finding_shape("UniqueConsecutive", consecutive),
    Kernel::finding_shape("UniqueWithCountsExt2", unique_slices),
    Kernel::new("Bincount", bincount),
    Kernel::new("Histogram", histogram),
];

/// The value of `axis` that stands for the flattened tensor.
const NO_AXIS: i64 = 1000;

/// The runs of equal slices along an axis.
struct Groups {
    values: Tensor,
    /// For each slice, the number of its group.
    inverse: Tensor,
    counts: Tensor,
}

impl Groups {
    /// Without an axis, each element is a slice. With `sorts`, equal slices are first brought together.
    fn new(x: &Tensor, dim: Option<i64>, sorts: bool) -> Result<Self> {
        let source = if dim.is_some() { x.clone() } else { x.reshaped(&[x.len()]) };
        let axis = axis(dim.unwrap_or(0), source.rank())?;
        let others = (0..source.rank()).filter(|&other| other != axis);
        let keys = sort_keys(&source.permuted(&[axis].into_iter().chain(others).collect::<Vec<_>>()));
        let slices = source.shape()[axis];
        let key = |slice: usize| &keys[slice * (keys.len() / slices)..][..keys.len() / slices];
        let has_nan = |slice: usize| x.dtype().is_float() && key(slice).contains(&i64::MAX);
        let mut order: Vec<_> = (0..slices).collect();
        if sorts {
            order.sort_by_key(|&slice| key(slice));
        }
        let (mut firsts, mut counts, mut inverse) = (Vec::new(), Vec::new(), vec![0; slices]);
        for (number, group) in order.chunk_by(|&a, &b| key(a) == key(b) && !has_nan(a)).enumerate() {
            firsts.push(group[0]);
            counts.push(group.len() as i64);
            group.iter().for_each(|&slice| inverse[slice] = number as i64);
        }
        let inverse = Tensor::from_ints(if dim.is_some() { &source.shape()[axis..=axis] } else { x.shape() }, inverse);
        Ok(Self { values: select(&source, axis, &firsts), inverse, counts: Tensor::from_ints(&[firsts.len()], counts) })
    }
}

/// Without `sorted` the device's order is that of a hash table, for which any order will do.
fn unique(call: &Call) -> Outputs {
    let Groups { values, inverse, counts } = Groups::new(call.input(0)?, None, true)?;
    let (has_inverse, has_counts) = (call.flag("return_inverse")?, call.flag("return_counts")?);
    let wanted = |is_wanted: bool, tensor| if is_wanted { tensor } else { Tensor::from_ints(&[0], Vec::new()) };
    Ok(vec![values, wanted(has_inverse || has_counts, inverse), wanted(has_counts, counts)])
}

fn consecutive(call: &Call) -> Outputs {
    let groups = Groups::new(call.input(0)?, Some(call.int("axis")?).filter(|&axis| axis != NO_AXIS), false)?;
    Ok(vec![groups.values, groups.inverse, groups.counts])
}

fn unique_slices(call: &Call) -> Outputs {
    let Groups { values, inverse, counts } = Groups::new(call.input(0)?, Some(call.int_input(1)?), true)?;
    Ok(vec![values, inverse.clone(), counts, inverse])
}

/// Values beyond the last bin are left out.
fn bincount(call: &Call) -> Outputs {
    let ([array, _, weights], shape) = (call.first()?, sizes(&[call.int_input(1)?])?);
    call.expect_output(&shape)?;
    let weights = if weights.is_empty() { Tensor::full(weights.dtype(), array.shape(), 1.0) } else { weights.clone() };
    expect("weights", &weights, array.shape())?;
    let bins: Vec<_> = sizes(&array.ints())?.into_iter().map(|value| value.min(shape[0])).collect();
    let sums = SUM.scatter(&Tensor::full(weights.dtype(), &resized(&shape, 0, shape[0] + 1), 0.0), &bins, &weights);
    Ok(vec![sums.take(&shape, &[0], shape[0])])
}

/// As in PyTorch, equal bounds stand for those of the data.
fn histogram(call: &Call) -> Outputs {
    let (values, shape) = (call.input(0)?.floats(), sizes(&[call.int("bins")?])?);
    call.expect_output(&shape)?;
    let (mut low, mut high) = (call.float("min")?, call.float("max")?);
    if let Some(&first) = values.first().filter(|_| low == high) {
        (low, high) = values.iter().fold((first, first), |(low, high), &x| (smaller(low, x), larger(high, x)));
    }
    if low == high {
        (low, high) = (low - 1.0, high + 1.0);
    }
    require!(low < high && (high - low).is_finite(), "the range from {low} to {high} has no bins");
    let mut counts = vec![0; shape[0]];
    for value in values.iter().filter(|value| (low..=high).contains(value)) {
        counts[(((value - low) * shape[0] as f32 / (high - low)) as usize).min(shape[0] - 1)] += 1;
    }
    Ok(vec![Tensor::from_ints(&shape, counts)])
}
