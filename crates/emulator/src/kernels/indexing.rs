//! Gathers and scatters. An index out of range, which on the device reads or writes elsewhere, is refused.

use super::compute::{map, mul};
use super::reduce::{Fold, LAST, MAX, MIN, PRODUCT, SUM};
use super::shape::{around, axis, broadcast, count, expand, expect, fit, position, resized, sizes};
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::Tensor;
use crate::tensor::walk::dense_strides;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Gather", |c| gather(c, c.int("batch_dims")?)),
    Kernel::new("GatherV2", |c| gather(c, c.int_input(2)?)),
    Kernel::new("GatherElements", |c| Places::elements(c, "dim")?.read(c)),
    Kernel::new("Index", |c| Places::advanced(c, 1)?.read(c)),
    Kernel::new("IndexPutV2", index_put),
    Kernel::new("ScatterElements", scatter_elements),
    Kernel::new("ScatterNdAdd", |c| scatter_nd(c, &SUM)),
    Kernel::new("ScatterNdUpdate", |c| scatter_nd(c, &LAST)),
    Kernel::new("InplaceIndexAdd", index_add),
    Kernel::new("UnsortedSegmentMax", |c| unsorted_segments(c, &MAX)),
    Kernel::new("UnsortedSegmentMin", |c| unsorted_segments(c, &MIN)),
    Kernel::new("EmbeddingDenseGrad", embedding_grad),
    Kernel::new("MaskedScatter", masked_scatter),
    Kernel::finding_shape("MaskedSelect", masked_select),
    Kernel::finding_shape("NonZero", non_zero),
    Kernel::new("SearchSorted", search_sorted),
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
        let (shape, indices) = (call.input(0)?.shape(), call.rest(flags + 2)?);
        let flags = call.ints_input(flags)?;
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

fn index_put(call: &Call) -> Outputs {
    let ([x, values], places) = (call.first()?, Places::advanced(call, 2)?);
    let values = if values.len() == count(&places.shape) {
        values.reshaped(&places.shape)
    } else {
        expand(values, &places.shape)?
    };
    places.write(x, &values, if call.flag("accumulate")? { &SUM } else { &LAST })
}

fn scatter_elements(call: &Call) -> Outputs {
    let ([x, _, updates], places) = (call.first()?, Places::elements(call, "axis")?);
    let folds = [("none", &LAST), ("add", &SUM), ("mul", &PRODUCT)];
    // As in PyTorch, the updates may be larger than the indices.
    let covers = updates.rank() == places.shape.len() && updates.shape().iter().zip(&places.shape).all(|(a, b)| a >= b);
    let updates =
        if covers { updates.view(&places.shape, &dense_strides(updates.shape()), 0) } else { updates.clone() };
    places.write(x, &updates, call.choice("reduction", &folds)?)
}

fn scatter_nd(call: &Call, fold: &Fold) -> Outputs {
    let [x, indices, updates] = call.first()?;
    Places::nd(x.shape(), indices)?.write(x, updates, fold)
}

fn index_add(call: &Call) -> Outputs {
    let [x, indices, updates] = call.first()?;
    let updates = if call.optional(3).is_some() { mul(updates, &call.scalar(3)?)? } else { updates.clone() };
    Places::slices(x.shape(), axis(call.int("axis")?, x.rank())?, indices, 0, false)?.write(x, &updates, &SUM)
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

/// The row-major positions of the elements that are not zero.
fn set_elements(mask: &Tensor) -> Vec<usize> {
    mask.floats().iter().enumerate().filter(|(_, set)| **set != 0.0).map(|(at, _)| at).collect()
}

fn non_zero(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let (found, shape) = (set_elements(x), x.shape());
    let point = |&at: &usize| (0..shape.len()).map(move |axis| (at / count(&shape[axis + 1..]) % shape[axis]) as i64);
    let points = Tensor::from_ints(&[found.len(), x.rank()], found.iter().flat_map(point).collect());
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
    require!(call.optional(2).is_none(), "a sorter is not emulated");
    let last = axis(-1, sequence.rank())?;
    let (rows, len, _) = around(sequence.shape(), last);
    if last > 0 {
        expect("values", values, &resized(sequence.shape(), last, values.len() / rows.max(1)))?;
    }
    let (keys, wanted) =
        (super::reduce::sort_keys(sequence), super::reduce::sort_keys(&values.with_dtype(sequence.dtype())));
    let find = |(at, &wanted): (usize, &i64)| {
        let row = &keys[at / (values.len() / rows) * len..][..len];
        row.partition_point(|&key| key < wanted || (right && key == wanted)) as i64
    };
    Ok(vec![Tensor::from_ints(values.shape(), wanted.iter().enumerate().map(find).collect())])
}
