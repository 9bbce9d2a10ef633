//! Op types that only move elements.

use super::indexing::select;
use super::shape::{around, axes, axis, count, expand, expect, fit, position, resized, sizes};
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::walk::dense_strides;
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("Identity", copy),
    Kernel::new("TransData", copy),
    Kernel::lanewise("TensorMove", copy),
    Kernel::lanewise("Cast", cast),
    Kernel::new("Transpose", |c| Ok(vec![transpose(c.input(0)?, &c.ints_input(1)?)?])),
    Kernel::new("ConfusionTransposeD", transpose_and_reshape),
    Kernel::new("BroadcastTo", broadcast_to),
    Kernel::new("Tile", tile),
    Kernel::new("ConcatD", |c| Ok(vec![concat(&c.counted()?, axis(c.int("concat_dim")?, c.input(0)?.rank())?)?])),
    Kernel::new("Pack", pack),
    Kernel::new("SplitD", |c| split_evenly(c.input(0)?, split_axis(c)?, pieces(c, "num_split")?)),
    Kernel::new("SplitVD", split_by_sizes),
    Kernel::new("Slice", slice),
    Kernel::new("StridedSlice", |c| Ok(vec![View::sliced(c, c.input(0)?.shape())?.read(c.input(0)?)])),
    Kernel::new("StridedSliceGrad", strided_slice_grad),
    Kernel::new("AsStrided", as_strided),
    Kernel::new("ViewCopy", view_copy),
    Kernel::new("ReverseV2", reverse),
    Kernel::new("Roll", roll),
    Kernel::new("Tril", |c| triangle(c, |above| above <= 0)),
    Kernel::new("Triu", |c| triangle(c, |above| above >= 0)),
    Kernel::new("ShuffleChannel", shuffle_channels),
];

fn copy(call: &Call) -> Outputs {
    Ok(vec![call.input(0)?.clone()])
}

fn cast(call: &Call) -> Outputs {
    let (code, dtype) = (call.int("dst_type")?, call.declared(0)?.dtype);
    require!(!call.strict || DType::from_code(code) == Some(dtype), "dst_type {code} is not the output's {dtype}");
    copy(call)
}

/// `values` as sizes whose `combine` is `whole`, with at most one -1 standing for what the others leave.
fn infer_size(
    values: &[i64],
    whole: usize,
    combine: fn(&[usize]) -> usize,
    left: fn(usize, usize) -> usize,
) -> Result<Vec<usize>> {
    let mut known = values.to_vec();
    let unknown = values.iter().position(|&value| value == -1).inspect(|&at| _ = known.remove(at));
    let mut sizes = sizes(&known)?;
    if let Some(at) = unknown {
        sizes.insert(at, left(whole, combine(&sizes)));
    }
    require!(combine(&sizes) == whole, "sizes {values:?} do not make {whole} elements");
    Ok(sizes)
}

fn reshape(x: &Tensor, shape: &[i64]) -> Result<Tensor> {
    let product = |sizes: &[usize]| sizes.iter().fold(1_usize, |product, &size| product.saturating_mul(size));
    Ok(x.reshaped(&infer_size(shape, x.len(), product, |whole, others| whole / others.max(1))?))
}

fn transpose(x: &Tensor, perm: &[i64]) -> Result<Tensor> {
    let complete = perm.len() == x.rank() && axes(perm, x.rank())?.len() == x.rank();
    require!(complete, "perm {perm:?} is not a permutation of {} axes", x.rank());
    Ok(x.permuted(&perm.iter().map(|&value| axis(value, x.rank())).collect::<Result<Vec<_>>>()?))
}

fn transpose_and_reshape(call: &Call) -> Outputs {
    let (x, perm, shape) = (call.input(0)?, call.ints("perm")?, call.ints("shape")?);
    let first = call.flag("transpose_first")?;
    Ok(vec![if first { reshape(&transpose(x, perm)?, shape)? } else { transpose(&reshape(x, shape)?, perm)? }])
}

fn broadcast_to(call: &Call) -> Outputs {
    let (x, shape) = (call.input(0)?, call.sizes_input(1)?);
    call.expect_output(&shape)?;
    Ok(vec![expand(&if x.len() == 1 { x.reshaped(&[]) } else { x.clone() }, &shape)?])
}

fn tile(call: &Call) -> Outputs {
    let (x, multiples) = (call.input(0)?, call.sizes_input(1)?);
    let rank = x.rank().max(multiples.len());
    let widen = |sizes: &[usize]| [&vec![1; rank - sizes.len()], sizes].concat();
    let axes = || widen(&multiples).into_iter().zip(widen(x.shape()));
    let shape: Vec<_> = axes().map(|(times, size)| times * size).collect();
    call.expect_output(&shape)?;
    let source: Vec<_> = axes().flat_map(|(_, size)| [1, size]).collect();
    Ok(vec![expand(&x.reshaped(&source), &axes().flat_map(<[_; 2]>::from).collect::<Vec<_>>())?.reshaped(&shape)])
}

pub fn concat(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let mut length = 0;
    for part in parts {
        let size = part.shape().get(axis).copied().unwrap_or(0);
        expect("an input", part, &resized(parts[0].shape(), axis, size))?;
        length += size;
    }
    let mut whole = Tensor::full(parts[0].dtype(), &resized(parts[0].shape(), axis, length), 0.0);
    let (strides, mut start) = (dense_strides(whole.shape()), 0);
    for part in parts {
        whole.write_view(&strides, start, part);
        start += count(&part.shape()[axis..]);
    }
    Ok(whole)
}

fn pack(call: &Call) -> Outputs {
    let parts = call.counted()?;
    let axis = axis(call.int("axis")?, parts[0].rank() + 1)?;
    let mut shape = parts[0].shape().to_vec();
    parts.iter().try_for_each(|part| expect("every input", part, &shape))?;
    shape.insert(axis, 1);
    let parts: Vec<_> = parts.iter().map(|part| part.reshaped(&shape)).collect();
    Ok(vec![concat(&parts.iter().collect::<Vec<_>>(), axis)?])
}

/// `len` elements of `x` along `axis`, from `start`.
pub fn narrow(x: &Tensor, axis: usize, start: usize, len: usize) -> Tensor {
    let strides = dense_strides(x.shape());
    x.view(&resized(x.shape(), axis, len), &strides, start * strides[axis] as usize)
}

pub fn split_evenly(x: &Tensor, axis: usize, pieces: usize) -> Outputs {
    let size = x.shape()[axis];
    require!(pieces > 0 && size.is_multiple_of(pieces), "{size} elements do not split into {pieces} equal pieces");
    Ok((0..pieces).map(|piece| narrow(x, axis, piece * size / pieces, size / pieces)).collect())
}

fn split_axis(call: &Call) -> Result<usize> {
    axis(call.int("split_dim")?, call.input(0)?.rank())
}

/// The number of outputs, which the attribute `name` must state.
fn pieces(call: &Call, name: &str) -> Result<usize> {
    let (stated, outputs) = (call.int(name)?, call.outputs.len());
    require!(stated == outputs as i64, "{name} is {stated}, but there are {outputs} outputs");
    Ok(outputs)
}

fn split_by_sizes(call: &Call) -> Outputs {
    let (x, axis) = (call.input(0)?, split_axis(call)?);
    let sizes = infer_size(call.ints("size_splits")?, x.shape()[axis], |s| s.iter().sum(), usize::saturating_sub)?;
    require!(sizes.len() == pieces(call, "num_split")?, "size_splits {sizes:?} does not have num_split entries");
    Ok((0..sizes.len()).map(|piece| narrow(x, axis, sizes[..piece].iter().sum(), sizes[piece])).collect())
}

fn slice(call: &Call) -> Outputs {
    let (x, offsets, lengths) = (call.input(0)?, call.sizes_input(1)?, call.ints_input(2)?);
    require!(offsets.len() == x.rank() && lengths.len() == x.rank(), "offsets and size need one entry for each axis");
    let mut view = View { shape: Vec::new(), strides: dense_strides(x.shape()), start: 0 };
    for (axis, &size) in x.shape().iter().enumerate() {
        let left = size as i64 - offsets[axis] as i64;
        let length = if lengths[axis] == -1 { left } else { lengths[axis] };
        require!((0..=left).contains(&length), "size {lengths:?} from {offsets:?} leaves shape {:?}", x.shape());
        view.shape.push(length as usize);
        view.start += offsets[axis] * view.strides[axis] as usize;
    }
    Ok(vec![view.read(x)])
}

/// Some elements of a dense tensor.
struct View {
    shape: Vec<usize>,
    strides: Vec<isize>,
    start: usize,
}

impl View {
    fn read(&self, x: &Tensor) -> Tensor {
        x.view(&self.shape, &self.strides, self.start)
    }

    fn push(&mut self, size: usize, stride: isize) {
        self.shape.push(size);
        self.strides.push(stride);
    }

    /// The view of input `storage` that the three inputs after it give: sizes, strides and offset.
    fn strided(call: &Call, storage: usize) -> Result<Self> {
        let (len, shape) = (call.input(storage)?.len(), call.sizes_input(storage + 1)?);
        let (strides, start) = (call.sizes_input(storage + 2)?, sizes(&[call.int_input(storage + 3)?])?[0]);
        require!(shape.len() == strides.len(), "size {shape:?} and stride {strides:?} differ in length");
        let reach = shape.iter().zip(&strides).map(|(size, stride)| size.saturating_sub(1) * stride);
        let inside = shape.contains(&0) || reach.fold(start, usize::saturating_add) < len;
        require!(inside, "size {shape:?} with stride {strides:?} from {start} leaves the {len} elements stored");
        Ok(Self { shape, strides: strides.into_iter().map(|stride| stride as isize).collect(), start })
    }

    /// The view of a tensor of `shape` that inputs 1 to 3 and the five masks give, as in TensorFlow.
    fn sliced(call: &Call, shape: &[usize]) -> Result<Self> {
        let (begin, end, steps) = (call.ints_input(1)?, call.ints_input(2)?, call.ints_input(3)?);
        let entries = begin.len();
        require!(end.len() == entries && steps.len() == entries && entries < 32, "begin, end and strides do not match");
        let bit = |name: &str, entry: usize| Ok::<_, Refusal>(call.int(name)? >> entry & 1 == 1);
        let mut source = shape.iter().copied().zip(dense_strides(shape));
        let mut view = Self { shape: Vec::new(), strides: Vec::new(), start: 0 };
        for entry in 0..entries {
            if bit("ellipsis_mask", entry)? {
                let later = (!call.int("new_axis_mask")? & ((1 << entries) - (2 << entry))).count_ones() as usize;
                let skipped = source.len().saturating_sub(later);
                source.by_ref().take(skipped).for_each(|(size, stride)| view.push(size, stride));
            } else if bit("new_axis_mask", entry)? {
                view.push(1, 0);
            } else {
                let (size, stride) = source.next().ok_or_else(|| Refusal(format!("too many slices for {shape:?}")))?;
                if bit("shrink_axis_mask", entry)? {
                    view.start += position(begin[entry], size, true)? * stride as usize;
                    continue;
                }
                let (size, step) = (size as i64, steps[entry].clamp(-(size as i64) - 1, size as i64 + 1));
                require!(step != 0, "a stride is zero");
                let (from, to) = if step > 0 { (0, size) } else { (size - 1, -1) };
                let bound = |at: i64| (if at < 0 { at + size } else { at }).clamp(from.min(to), from.max(to));
                let first = if bit("begin_mask", entry)? { from } else { bound(begin[entry]) };
                let last = if bit("end_mask", entry)? { to } else { bound(end[entry]) };
                view.push(((last - first + step - step.signum()) / step).max(0) as usize, stride * step as isize);
                view.start += first.max(0) as usize * stride as usize;
            }
        }
        source.for_each(|(size, stride)| view.push(size, stride));
        Ok(view)
    }
}

fn strided_slice_grad(call: &Call) -> Outputs {
    let (shape, dy) = (call.sizes_input(0)?, call.input(4)?);
    call.expect_output(&shape)?;
    let (view, mut dx) = (View::sliced(call, &shape)?, Tensor::full(dy.dtype(), &shape, 0.0));
    dx.write_view(&view.strides, view.start, &fit("dy", dy, &view.shape)?);
    Ok(vec![dx])
}

fn as_strided(call: &Call) -> Outputs {
    let view = View::strided(call, 0)?;
    call.expect_output(&view.shape)?;
    Ok(vec![view.read(call.input(0)?)])
}

fn view_copy(call: &Call) -> Outputs {
    let (to, from, mut target) = (View::strided(call, 0)?, View::strided(call, 4)?, call.input(0)?.clone());
    let source = from.read(call.input(4)?);
    let source =
        if source.len() == count(&to.shape) { source.reshaped(&to.shape) } else { expand(&source, &to.shape)? };
    target.write_view(&to.strides, to.start, &source);
    Ok(vec![target])
}

fn reverse(call: &Call) -> Outputs {
    let x = call.input(0)?;
    let mut view = View { shape: x.shape().to_vec(), strides: dense_strides(x.shape()), start: 0 };
    for axis in axes(&call.ints_input(1)?, x.rank())? {
        view.start += view.shape[axis].saturating_sub(1) * view.strides[axis] as usize;
        view.strides[axis] *= -1;
    }
    Ok(vec![view.read(x)])
}

fn roll(call: &Call) -> Outputs {
    let (x, shifts, dims) = (call.input(0)?, call.ints("shifts")?, call.ints("dims")?);
    let (mut rolled, dims) = if dims.is_empty() { (x.reshaped(&[x.len()]), &[0][..]) } else { (x.clone(), dims) };
    require!(shifts.len() == dims.len(), "shifts {shifts:?} and dims {dims:?} differ in length");
    for (&shift, &dim) in shifts.iter().zip(dims) {
        let axis = axis(dim, rolled.rank())?;
        let size = rolled.shape()[axis] as i64;
        rolled = select(
            &rolled,
            axis,
            &(0..size).map(|at| (at - shift % size).rem_euclid(size) as usize).collect::<Vec<_>>(),
        );
    }
    Ok(vec![rolled.reshaped(x.shape())])
}

/// Keeps the elements whose distance above the chosen diagonal is `kept`.
fn triangle(call: &Call, kept: fn(i64) -> bool) -> Outputs {
    let (x, diagonal) = (call.input(0)?, call.int("diagonal")?);
    let &[.., rows, columns] = x.shape() else { return Err(Refusal("x must have at least 2 axes".into())) };
    let keeps = |at: usize| kept(((at % columns) as i64 - (at / columns % rows) as i64).saturating_sub(diagonal));
    let mask = Tensor::from_ints(&[rows, columns], (0..rows * columns).map(|at| keeps(at).into()).collect());
    super::arithmetic::choose([&mask, x, &Tensor::full(x.dtype(), &[], 0.0)])
}

fn shuffle_channels(call: &Call) -> Outputs {
    let (x, groups) = (call.input(0)?, sizes(&[call.int("group")?])?[0]);
    let (batch, channels, run) = around(x.shape(), axis(1, x.rank())?);
    require!(groups > 0 && channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
    Ok(vec![x.reshaped(&[batch, groups, channels / groups, run]).permuted(&[0, 2, 1, 3]).reshaped(x.shape())])
}
