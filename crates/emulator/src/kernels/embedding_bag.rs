//! Sums, means and maxima of rows of a table.

use super::shape::{dims, expand, position, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[Kernel::new("EmbeddingBag", embedding_bag)];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sum,
    Mean,
    Max,
}

/// Where each bag begins among the indices, and where the last ends.
fn bounds(call: &Call) -> Result<Vec<usize>> {
    let indices = call.input(1)?;
    let Some(offsets) = call.optional(2) else {
        let [bags, size] = dims("indices without offsets", indices)?;
        return Ok((0..=bags).map(|bag| bag * size).collect());
    };
    let mut bounds = sizes(&offsets.ints())?;
    if !call.flag("include_last_offset")? {
        bounds.push(indices.len());
    }
    let inside = bounds.is_sorted() && bounds.last().is_some_and(|&end| end <= indices.len());
    require!(inside, "the offsets must rise, and stay within the {} indices", indices.len());
    Ok(bounds)
}

fn embedding_bag(call: &Call) -> Outputs {
    let ([table, indices], bounds, padding) = (call.first()?, bounds(call)?, call.int("padding_idx")?);
    let mode = call.choice("mode", &[("sum", Mode::Sum), ("mean", Mode::Mean), ("max", Mode::Max)])?;
    let ([rows, width], bags) = (dims("weight", table)?, bounds.len() - 1);
    call.expect_output(&[bags, width])?;
    let factors = expand(&call.input_or(3, 1.0), indices.shape())?;
    let (table, ids, factors) = (table.floats(), indices.ints(), factors.floats());
    let (mut y, mut winners) = (vec![0.0; bags * width], vec![0; bags * width]);
    let (mut bag_of, mut counts) = (vec![0; ids.len()], vec![0; bags]);
    for bag in 0..bags {
        let (y, winners) = (&mut y[bag * width..][..width], &mut winners[bag * width..][..width]);
        bag_of[bounds[bag]..bounds[bag + 1]].fill(bag as i64);
        for at in (bounds[bag]..bounds[bag + 1]).filter(|&at| ids[at] != padding) {
            let row = &table[position(ids[at], rows, false)? * width..][..width];
            for ((y, winner), &value) in y.iter_mut().zip(&mut *winners).zip(row) {
                if mode != Mode::Max {
                    *y += value * factors[at];
                } else if counts[bag] == 0 || value > *y {
                    (*y, *winner) = (value, ids[at]);
                }
            }
            counts[bag] += 1;
        }
        if mode == Mode::Mean {
            y.iter_mut().for_each(|y| *y /= counts[bag].max(1) as f32);
        }
    }
    let counts = Tensor::from_ints(&[bags], counts);
    let winners = if mode == Mode::Max { Tensor::from_ints(&[bags, width], winners) } else { counts.clone() };
    Ok(vec![Tensor::from_floats(&[bags, width], y), Tensor::from_ints(indices.shape(), bag_of), counts, winners])
}
