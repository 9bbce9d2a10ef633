//! Op types that look for elements: those that are set, or the places of values in a sorted sequence.

use super::reduce::{LAST, sort_keys};
use super::shape::{around, axis, broadcast, expand, expect, position, resized};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("MaskedScatter", masked_scatter),
    Kernel::finding_shape("MaskedSelect", masked_select),
    Kernel::finding_shape("NonZero", non_zero),
    Kernel::new("SearchSorted", search_sorted),
];

/// The row-major positions of the elements that are not zero.
fn set_elements(mask: &Tensor) -> Vec<usize> {
    mask.floats().iter().enumerate().filter(|(_, set)| **set != 0.0).map(|(at, _)| at).collect()
}

/// A row of coordinates for each element that is not zero.
pub fn set_points(x: &Tensor) -> Tensor {
    let values = x.floats();
    let found = values.iter().filter(|value| **value != 0.0).count();
    let (mut point, mut points) = (vec![0; x.rank()], Vec::with_capacity(found * x.rank()));
    for value in values.iter() {
        if *value != 0.0 {
            points.extend_from_slice(&point);
        }
        for (at, &size) in point.iter_mut().zip(x.shape()).rev() {
            *at = if *at + 1 < size as i64 { *at + 1 } else { 0 };
            if *at > 0 {
                break;
            }
        }
    }
    Tensor::from_ints(&[found, x.rank()], points)
}

fn non_zero(call: &Call) -> Outputs {
    let points = set_points(call.input(0)?);
    Ok(vec![if call.flag("transpose")? { points.permuted(&[1, 0]) } else { points }])
}

fn masked_select(call: &Call) -> Outputs {
    let [x, mask] = call.first()?;
    let shape = broadcast(&[x.shape(), mask.shape()])?;
    let found = set_elements(&expand(mask, &shape)?);
    Ok(vec![expand(x, &shape)?.take(&[found.len()], &found, 1)])
}

fn masked_scatter(call: &Call) -> Outputs {
    let [x, mask, updates] = call.first()?;
    let starts = set_elements(&expand(mask, x.shape())?);
    require!(
        starts.len() <= updates.len(),
        "the mask sets {} elements, but there are {} updates",
        starts.len(),
        updates.len()
    );
    Ok(vec![LAST.scatter(x, &starts, &updates.take(&[starts.len()], &[0], starts.len()))])
}

fn search_sorted(call: &Call) -> Outputs {
    let ([sequence, values], right) = (call.first()?, call.flag("right")?);
    let last = axis(-1, sequence.rank())?;
    let (rows, len, _) = around(sequence.shape(), last);
    if last > 0 {
        expect("values", values, &resized(sequence.shape(), last, values.len() / rows.max(1)))?;
    }
    let (keys, wanted) = (sort_keys(sequence), sort_keys(&values.with_dtype(sequence.dtype())));
    let keys = match call.optional(2) {
        Some(sorter) => {
            expect("sorter", sorter, sequence.shape())?;
            let key = |(at, &index): (usize, &i64)| Ok(keys[at / len * len + position(index, len, false)?]);
            sorter.ints().iter().enumerate().map(key).collect::<Result<_>>()?
        }
        None => keys,
    };
    let find = |(at, &wanted): (usize, &i64)| {
        let row = &keys[at / (values.len() / rows) * len..][..len];
        row.partition_point(|&key| key < wanted || (right && key == wanted)) as i64
    };
    Ok(vec![Tensor::from_ints(values.shape(), wanted.iter().enumerate().map(find).collect())])
}
