//! Gathers and scatters. An index out of range, which on the device reads or writes elsewhere, is refused.

use super::compute::{map, mul};
use super::reduce::{Fold, LAST, MAX, MIN, PRODUCT, SUM};
use super::search::set_points;
use super::shape::{around, axis, broadcast, count, dims, expand, expect, fit, position, resized, sizes};
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::walk::dense_strides;
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Gather", |c| gather(c, c.int("batch_dims")?)),
    Kernel::new("GatherV2", |c| gather(c, c.int_input(2)?)),
    Kernel::new("GatherV2D", |c| Places::along(c, c.int("axis")?)?.read(c)),
    Kernel::new("RepeatInterleave", repeat_slices),
    Kernel::new("GatherElements", |c| Places::elements(c, "dim")?.read(c)),
    Kernel::new("Index", |c| Places::advanced(c, 1)?.read(c)),
    Kernel::new("IndexPutV2", index_put),
    Kernel::new("ScatterElements", scatter_elements),
    Kernel::new("ScatterNdAdd", |c| scatter_nd(c, &SUM)),
    Kernel::new("ScatterNdUpdate", |c| scatter_nd(c, &LAST)),
    Kernel::new("ScatterUpdate", |c| Places::along(c, 0)?.write(c.input(0)?, c.input(2)?, &LAST)),
    Kernel::new("ArgMaxGrad", put_at_positions),
    Kernel::new("MaskedFillRange", fill_ranges),
    Kernel::new("InplaceIndexAdd", index_add),
    Kernel::new("UnsortedSegmentMax", |c| unsorted_segments(c, &MAX)),
    Kernel::new("UnsortedSegmentMin", |c| unsorted_segments(c, &MIN)),
    Kernel::new("EmbeddingDenseGrad", embedding_grad),
];

/// The slices of `x` at `positions` along `axis`.
pub fn select(x: &Tensor, axis: usize, positions: &[usize]) -> Tensor {
    let (outer, size, run) = around(x.shape(), axis);
    let starts: Vec<_> = (0..outer).flat_map(|i| positions.iter().map(move |at| (i * size + at) * run)).collect();
    x.take(&resized(x.shape(), axis, positions.len()), &starts, run)
}

/// Runs of elements in a tensor, and the shape that they make together.
struct Places {
    starts: Vec<usize>,
    run: usize,
    shape: Vec<usize>,
}

impl Places {
    fn read(&self, call: &Call) -> Outputs {
        Ok(vec![call.input(0)?.take(&self.shape, &self.starts, self.run)])
    }

    fn write(&self, x: &Tensor, updates: &Tensor, fold: &Fold) -> Outputs {
        Ok(vec![fold.scatter(x, &self.starts, &fit("updates", updates, &self.shape)?)])
    }

    /// Whole slices along `axis`. The first `batch` axes are shared with the indices.
    fn slices(shape: &[usize], axis: usize, indices: &Tensor, batch: usize, wraps: bool) -> Result<Self> {
        let shared = batch <= axis && indices.shape().starts_with(&shape[..batch]);
        require!(shared, "indices {:?} do not share {batch} batch axes with {shape:?}", indices.shape());
        let (outer, size, run) = around(shape, axis);
        let positions = indices.ints().iter().map(|&index| position(index, size, wraps)).collect::<Result<Vec<_>>>()?;
        let (per_batch, picked) = (count(&shape[batch..axis]), &indices.shape()[batch..]);
        let of_batch = |i: usize| &positions[i / per_batch * count(picked)..][..count(picked)];
        let starts = (0..outer).flat_map(|i| of_batch(i).iter().map(move |at| (i * size + at) * run)).collect();
        Ok(Self { starts, run, shape: [&shape[..axis], picked, &shape[axis + 1..]].concat() })
    }

    /// The slices of input 0 that input 1 names along an axis.
    fn along(call: &Call, dim: i64) -> Result<Self> {
        let [x, indices] = call.first()?;
        Self::slices(x.shape(), axis(dim, x.rank())?, indices, 0, false)
    }

    /// Single elements of input 0: where each index of input 1 is, but along one axis where it says.
    fn elements(call: &Call, axis_attr: &str) -> Result<Self> {
        let [x, indices] = call.first()?.map(|x| if x.rank() == 0 { x.reshaped(&[1]) } else { x.clone() });
        let axis = axis(call.int(axis_attr)?, x.rank())?;
        let (shape, size) = (indices.shape(), x.shape()[axis]);
        let inside = shape.len() == x.rank() && (0..x.rank()).all(|a| a == axis || shape[a] <= x.shape()[a]);
        require!(inside, "indices {shape:?} do not fit {:?}", x.shape());
        let mut starts = vec![0];
        for (a, stride) in dense_strides(x.shape()).into_iter().enumerate() {
            let stride = if a == axis { 0 } else { stride as usize };
            starts = starts.into_iter().flat_map(|start| (0..shape[a]).map(move |at| start + at * stride)).collect();
        }
        let stride = around(x.shape(), axis).2;
        for (start, &index) in starts.iter_mut().zip(indices.ints().iter()) {
            *start += position(index, size, true)? * stride;
        }
        Ok(Self { starts, run: 1, shape: shape.to_vec() })
    }

    /// The slices that the last axis of `indices` gives the leading coordinates of.
    fn nd(shape: &[usize], indices: &Tensor) -> Result<Self> {
        let (&depth, outer) = indices.shape().split_last().unwrap_or((&0, &[]));
        require!((1..=shape.len()).contains(&depth), "indices {:?} do not fit {shape:?}", indices.shape());
        let run = count(&shape[depth..]);
        let start = |point: &[i64]| {
            point
                .iter()
                .zip(shape)
                .try_fold(0, |at, (&index, &size)| Ok(at * size + position(index, size, false)? * run))
        };
        let starts = indices.ints().chunks(depth).map(start).collect::<Result<_>>()?;
        Ok(Self { starts, run, shape: [outer, &shape[depth..]].concat() })
    }

    /// PyTorch's advanced indexing of input 0. Input `flags` says which axes are indexed; the indices follow the next.
    fn advanced(call: &Call, flags: usize) -> Result<Self> {
        Self::picked(call.input(0)?.shape(), &call.ints_input(flags)?, call.rest(flags + 2)?)
    }

    fn picked(shape: &[usize], flags: &[i64], indices: Vec<&Tensor>) -> Result<Self> {
        let indexed: Vec<_> = (0..flags.len()).filter(|&axis| flags[axis] != 0).collect();
        let fits = flags.len() <= shape.len() && indexed.len() == indices.len();
        require!(fits, "indexed_sizes {flags:?} does not fit {} indices into {shape:?}", indices.len());
        let picked = broadcast(&indices.iter().map(|index| index.shape()).collect::<Vec<_>>())?;
        let (strides, mut offsets) = (dense_strides(shape), vec![0; count(&picked)]);
        for (&axis, index) in indexed.iter().zip(indices) {
            for (offset, &index) in offsets.iter_mut().zip(expand(index, &picked)?.ints().iter()) {
                *offset += position(index, shape[axis], true)? * strides[axis] as usize;
            }
        }
        // The picked axes stand where the indexed ones did if those are neighbours, and otherwise first.
        let (first, end) = (indexed[0], indexed[indexed.len() - 1] + 1);
        let along = |axis: usize| (vec![shape[axis]], (0..shape[axis]).map(|at| at * strides[axis] as usize).collect());
        let mut axes: Vec<(Vec<_>, Vec<_>)> = (0..end).filter(|axis| !indexed.contains(axis)).map(along).collect();
        axes.insert(if end - first == indexed.len() { first } else { 0 }, (picked, offsets));
        let mut places = Self { starts: vec![0], run: count(&shape[end..]), shape: Vec::new() };
        for (sizes, offsets) in axes {
            places.shape.extend(sizes);
            places.starts = places.starts.iter().flat_map(|start| offsets.iter().map(move |at| start + at)).collect();
        }
        places.shape.extend(&shape[end..]);
        Ok(places)
    }
}

fn gather(call: &Call, dim: i64) -> Outputs {
    let [x, indices] = call.first()?;
    let (shape, batch) = (if x.rank() == 0 { &[1] } else { x.shape() }, sizes(&[call.int("batch_dims")?])?[0]);
    Places::slices(shape, axis(dim, shape.len())?, indices, batch, call.flag("negative_index_support")?)?.read(call)
}

fn repeat_slices(call: &Call) -> Outputs {
    let [x, repeats] = call.first()?;
    let axis = axis(call.int("axis")?, x.rank())?;
    let repeats = sizes(&expand(&repeats.reshaped(&[repeats.len()]), &[x.shape()[axis]])?.ints())?;
    call.expect_output(&resized(x.shape(), axis, repeats.iter().sum()))?;
    let positions = repeats.into_iter().enumerate().flat_map(|(at, times)| std::iter::repeat_n(at, times));
    Ok(vec![select(x, axis, &positions.collect::<Vec<_>>())])
}

fn index_put(call: &Call) -> Outputs {
    put(call, &Places::advanced(call, 2)?, call.flag("accumulate")?)
}

/// Puts input 1 into input 0. The other inputs are its indices: absent for a whole axis, or integers, or a mask.
pub fn put_by_masks(call: &Call, accumulate: bool) -> Outputs {
    let (shape, mut flags, mut indices) = (call.input(0)?.shape(), Vec::new(), Vec::new());
    for index in &call.inputs[2..] {
        match index {
            Some(mask) if matches!(mask.dtype(), DType::Bool | DType::UInt8) => {
                let covered = shape.get(flags.len()..).unwrap_or_default();
                require!(covered.starts_with(mask.shape()), "the mask {:?} does not fit {shape:?}", mask.shape());
                let points = set_points(mask);
                indices.extend((0..mask.rank()).map(|axis| select(&points, 1, &[axis]).reshaped(&points.shape()[..1])));
                flags.extend(vec![1; mask.rank()]);
            }
            _ => {
                indices.extend(index.clone());
                flags.push(index.is_some().into());
            }
        }
    }
    require!(!indices.is_empty(), "there is no index");
    put(call, &Places::picked(shape, &flags, indices.iter().collect())?, accumulate)
}

fn put(call: &Call, places: &Places, accumulate: bool) -> Outputs {
    let [x, values] = call.first()?;
    let values = if values.len() == count(&places.shape) {
        values.reshaped(&places.shape)
    } else {
        expand(values, &places.shape)?
    };
    places.write(x, &values, if accumulate { &SUM } else { &LAST })
}

fn scatter_elements(call: &Call) -> Outputs {
    let ([x, _, updates], places) = (call.first()?, Places::elements(call, "axis")?);
    let folds = [("none", &LAST), ("add", &SUM), ("mul", &PRODUCT), ("max", &MAX), ("min", &MIN)];
    // As in PyTorch, the updates may be larger than the indices.
    let covers = updates.rank() == places.shape.len() && updates.shape().iter().zip(&places.shape).all(|(a, b)| a >= b);
    let updates =
        if covers { updates.view(&places.shape, &dense_strides(updates.shape()), 0) } else { updates.clone() };
    places.write(x, &updates, call.choice("reduction", &folds)?)
}

/// Replaces one element of each line along an axis.
fn put_at_positions(call: &Call) -> Outputs {
    let [x, indices, updates] = call.first()?;
    let (outer, size, run) = around(x.shape(), axis(call.int("dimension")?, x.rank())?);
    require!([indices.len(), updates.len()] == [outer * run; 2], "each line needs one index and one update");
    let start =
        |(line, &index): (usize, &i64)| Ok((line / run * size + position(index, size, true)?) * run + line % run);
    Ok(vec![LAST.scatter(x, &indices.ints().iter().enumerate().map(start).collect::<Result<Vec<_>>>()?, updates)])
}

/// Each row of `start` and `end` has one value, and one range for each sample, or for the whole of the first axis.
fn fill_ranges(call: &Call) -> Outputs {
    let [x, starts, ends, values] = call.first()?;
    let (axis, [rows, samples]) = (axis(call.int("axis")?, x.rank())?, dims("start", starts)?);
    expect("end", ends, starts.shape())?;
    let (values, starts, ends) = (fit("value", values, &[rows])?, starts.ints(), ends.ints());
    let per_sample = axis > 0 && axis == x.rank() - 1;
    require!(!per_sample || samples <= x.shape()[0], "{samples} ranges do not fit {:?}", x.shape());
    let (mut y, strides) = (x.clone(), dense_strides(x.shape()));
    for range in 0..rows * samples {
        let [start, end] = [&starts, &ends].map(|bounds| bounds[range].clamp(0, x.shape()[axis] as i64) as usize);
        let mut shape = resized(x.shape(), axis, end.saturating_sub(start));
        let mut first = start * strides[axis] as usize;
        if per_sample {
            (shape[0], first) = (1, first + range % samples * strides[0] as usize);
        }
        y.write_view(&strides, first, &values.view(&shape, &vec![0; x.rank()], range / samples));
    }
    Ok(vec![y])
}

fn scatter_nd(call: &Call, fold: &Fold) -> Outputs {
    let [x, indices, updates] = call.first()?;
    Places::nd(x.shape(), indices)?.write(x, updates, fold)
}

fn index_add(call: &Call) -> Outputs {
    let [x, _, updates] = call.first()?;
    let updates = if call.optional(3).is_some() { mul(updates, &call.scalar(3)?)? } else { updates.clone() };
    Places::along(call, call.int("axis")?)?.write(x, &updates, &SUM)
}

fn unsorted_segments(call: &Call, fold: &Fold) -> Outputs {
    segments(call, fold, call.int_input(2)?, &|id| id < 0)
}

/// Combines each slice of input 0 into the segment that input 1 names for it, unless that is `skipped`.
fn segments(call: &Call, fold: &Fold, segments: i64, skipped: &dyn Fn(i64) -> bool) -> Outputs {
    let [x, ids] = call.first()?;
    let inner = x.shape().strip_prefix(ids.shape());
    let inner = inner.ok_or_else(|| Refusal(format!("indices {:?} do not fit {:?}", ids.shape(), x.shape())))?;
    let (shape, run, ids) = ([&sizes(&[segments])?, inner].concat(), count(inner), ids.ints());
    call.expect_output(&shape)?;
    let kept: Vec<_> = (0..ids.len()).filter(|&row| !skipped(ids[row])).collect();
    let starts = kept.iter().map(|&row| Ok(position(ids[row], shape[0], false)? * run)).collect::<Result<Vec<_>>>()?;
    let rows = select(&x.reshaped(&[ids.len(), run]), 0, &kept);
    Ok(vec![fold.scatter(&expand(&fold.finite_start(x.dtype()), &shape)?, &starts, &rows)])
}

fn embedding_grad(call: &Call) -> Outputs {
    let padding = call.int("padding_idx")?;
    let sums = segments(call, &SUM, call.int("num_weights")?, &|id| id == padding)?;
    if !call.flag("scale_grad_by_freq")? {
        return Ok(sums);
    }
    let mut uses = vec![0.0; sums[0].shape()[0]];
    call.input(1)?.ints().iter().filter(|&&id| id != padding).for_each(|&id| uses[id as usize] += 1.0);
    let uses = Tensor::from_floats(&resized(&vec![1; sums[0].rank()], 0, uses.len()), uses);
    Ok(vec![map([&sums[0], &uses], |[sum, uses]| sum / uses.max(1.0))?])
}
