//! Concatenating, splitting, repeating and rearranging.

use super::prelude::*;
use crate::kernels::separable::{AxisMap, Separable};

functions! {
    aclnnCat(parts: InList, dim: i64, out: Out) |b| cat(b, parts, dim, out);
    aclnnStack(parts: InList, dim: i64, out: Out) |b| {
        let axis = axis(dim, out.rank())?;
        parts.iter().try_for_each(|part| expect("each tensor", part, &reduced(&out.shape, &[axis], false)))?;
        let parts: Vec<_> = parts.iter().map(|part| b.dense(&b.cast(part, out.dtype)).unsqueezed(axis)).collect();
        b.give(&concat(b, &parts, axis)?, out)
    };

    aclnnRepeat(x: In, repeats: Ints, out: Out) |b| {
        check!(repeats.len() >= x.rank(), "each axis needs a repeat");
        let (times, aligned) = (sizes(repeats)?, left_padded(&x.shape, repeats.len(), 1));
        let shape: Vec<_> = aligned.iter().zip(times).map(|(size, times)| size * times).collect();
        b.give(&b.kernel("Tile", &[x]).ints(repeats).result(x.dtype, &shape)?, out)
    };
    aclnnRepeatInterleave(x: In, repeats: In[INDICES], len: i64, out: Out)
        |b| interleave(b, &b.flat(x)?, 0, repeats, len, out);
    aclnnRepeatInterleaveWithDim(x: In, repeats: In[INDICES], dim: i64, len: i64, out: Out)
        |b| interleave(b, x, dim, repeats, len, out);
    aclnnRepeatInterleaveInt(x: In, repeats: i64, len: i64, out: Out)
        |b| interleave(b, &b.flat(x)?, 0, &Scalar::from(repeats).to(Int64), len, out);
    aclnnRepeatInterleaveIntWithDim(x: In, repeats: i64, dim: i64, len: i64, out: Out)
        |b| interleave(b, x, dim, &Scalar::from(repeats).to(Int64), len, out);
    aclnnRepeatInterleaveTensor(repeats: In[INDICES], len: i64, out: Out[INDICES]) |b| {
        let positions = Tensor::from_ints(&[repeats.len()], (0..repeats.len() as i64).collect());
        interleave(b, &Value::host(positions.with_dtype(out.dtype)), 0, repeats, len, out)
    };
    aclnnRepeatInterleaveGrad(grad: In[FLOATS], repeats: In[INDICES], dim: i64, out: Out[FLOATS])
        on BothDespiteManual |b| sum_repeats(b, grad, repeats, dim, out);

    aclnnFlip(x: In, dims: Ints, out: Out) |b| {
        check!(axes(dims, x.rank())?.len() == dims.len() || x.rank() == 0, "an axis is named twice");
        b.give(&b.kernel("ReverseV2", &[x]).ints(dims).like(x)?, out)
    };
    aclnnRoll(x: In, shifts: Ints, dims: Ints, out: Out) |b| {
        check!(shifts.len() == dims.len().max(1), "each axis needs one shift");
        let (rolled, _) = with_axis(x, 0)?;
        axes(dims, x.rank())?;
        b.give(&b.kernel("Roll", &[&rolled]).attr("shifts", shifts).attr("dims", dims).like(x)?, out)
    };
    aclnnChannelShuffle(x: In, groups: i64, out: Out) |b| {
        check!(
            x.rank() > 2 && groups > 0 && x.shape[1].is_multiple_of(groups as usize),
            "the channels make no such groups"
        );
        b.give(&b.kernel("ShuffleChannel", &[x]).attr("group", groups).rearranging().like(x)?, out)
    };
    aclnnTril(x: In, diagonal: i64, out: Out) |b| triangle(b, "Tril", x, diagonal, out);
    aclnnTriu(x: In, diagonal: i64, out: Out) |b| triangle(b, "Triu", x, diagonal, out);
    aclnnInplaceTril(x: InOut, diagonal: i64) |b| triangle(b, "Tril", x, diagonal, x);
    aclnnInplaceTriu(x: InOut, diagonal: i64) |b| triangle(b, "Triu", x, diagonal, x);

    aclnnIm2col(x: In[FLOATS | BOOL], kernel: Ints, dilation: Ints, padding: Ints, stride: Ints, out: Out) |b| {
        let images = if x.rank() == 3 { x.unsqueezed(0) } else { x.clone() };
        let step = b.kernel("Im2col", &[&images]).attr("ksizes", kernel).attr("strides", stride);
        b.give(&step.attr("dilations", dilation).attr("pads", padding).result(x.dtype, &out.shape)?, out)
    };
    aclnnIm2colBackward(
        grad: In[FLOATS], size: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints, out: Out[FLOATS],
    ) |b| {
        let images = if out.rank() == 3 { out.unsqueezed(0) } else { out.clone() };
        let ([batch, channels, ..], taps) = (dims::<4>("the output", &images)?, per_axis("kernelSize", kernel, 2)?);
        let columns = b.reshape(grad, &[batch, channels, taps[0] * taps[1], grad.shape.last().copied().unwrap_or(1)])?;
        let step = b.kernel("Col2im", &[&columns]).ints(size).attr("kernel_size", kernel).attr("stride", stride);
        b.give(&step.attr("dilation", dilation).attr("padding", padding).result(grad.dtype, &out.shape)?, out)
    };
    aclnnUnfoldGrad(grad: In[FLOATS], _shape: Ints, dim: i64, size: i64, step: i64, out: Out[FLOATS])
        |b| fold_windows(b, grad, dim, &sizes(&[size, step])?, out);
}

/// Tensors that differ only along `axis`, end to end.
pub(super) fn concat(b: &Builder, parts: &[Value], axis: usize) -> Result<Value> {
    let first = parts.first().ok_or_else(|| invalid!("the list is empty"))?;
    check!(axis < first.rank(), "{first} has no axis {axis}");
    let fits =
        |part: &Value| part.rank() == first.rank() && resized(&part.shape, axis, 0) == resized(&first.shape, axis, 0);
    check!(parts.iter().all(fits), "the tensors may differ only along axis {axis}");
    let shape = resized(&first.shape, axis, parts.iter().map(|part| part.shape[axis]).sum());
    let step = b.kernel("ConcatD", &parts.iter().collect::<Vec<_>>()).attr("N", parts.len());
    step.attr("concat_dim", axis).result(first.dtype, &shape)
}

/// An empty vector may stand among tensors of any shape.
fn cat(b: &Builder, parts: &[Value], dim: i64, out: &Value) -> Result {
    let parts: Vec<_> = parts.iter().filter(|part| part.shape != [0]).map(|part| b.cast(part, out.dtype)).collect();
    b.give(&concat(b, &parts, axis(dim, parts.first().map_or(1, Value::rank))?)?, out)
}

fn interleave(b: &Builder, x: &Value, dim: i64, repeats: &Value, len: i64, out: &Value) -> Result {
    let (x, axis) = with_axis(x, dim)?;
    check!(repeats.len() == 1 || repeats.shape == [x.shape[axis]], "there must be one repeat, or one for each slice");
    let shape = resized(&x.shape, axis, sizes(&[len])?[0]);
    b.give(&b.kernel("RepeatInterleave", &[&x, repeats]).attr("axis", axis).result(x.dtype, &shape)?, out)
}

fn sum_repeats(b: &Builder, grad: &Value, repeats: &Value, dim: i64, out: &Value) -> Result {
    let ((grad, axis), (like, _)) = (with_axis(grad, dim)?, with_axis(out, 0)?);
    expect("the gradient", &grad, &resized(&like.shape, axis.min(like.rank() - 1), grad.shape[axis]))?;
    let positions = Value::host(Tensor::from_ints(&[like.shape[axis]], (0..like.shape[axis] as i64).collect()));
    let grad = b.dense(&grad);
    let sums = b.fused_one("RepeatInterleaveGrad", || {
        let sources =
            b.kernel("RepeatInterleave", &[&positions, repeats]).attr("axis", 0).result(Int64, &[grad.shape[axis]])?;
        let zeros = super::create::filled(b, 0.0, grad.dtype, &like.shape)?;
        b.kernel("InplaceIndexAdd", &[&zeros, &sources, &grad]).attr("axis", axis).like(&zeros)
    });
    b.give_reshaped(&sums?, out)
}

fn triangle(b: &Builder, op: &'static str, x: &Value, diagonal: i64, out: &Value) -> Result {
    check!(x.rank() >= 2, "the input must have at least two axes");
    b.give(&b.kernel(op, &[x]).attr("diagonal", diagonal).like(x)?, out)
}

/// The gradient of `Tensor.unfold`, whose windows have a size and a step.
fn fold_windows(b: &Builder, grad: &Value, dim: i64, window: &[usize], out: &Value) -> Result {
    let ((like, axis), size, step) = (with_axis(out, dim)?, window[0], window[1]);
    check!(step > 0 && size <= like.shape[axis], "the step must be positive, and the window must fit");
    let windows = (like.shape[axis] - size) / step + 1;
    let grad = b.reshape(grad, &[resized(&like.shape, axis, windows), vec![size]].concat())?;
    // With the folded axis last, its windows lie one after another.
    let order: Vec<_> = (0..like.rank()).filter(|&other| other != axis).chain([axis]).collect();
    let turned = like.permuted(&order);
    let rows = grad.permuted(&[&order[..], &[like.rank()]].concat());
    let rows = b.reshape(&rows, &resized(&turned.shape, like.rank() - 1, windows * size))?;
    let unfolding = AxisMap::new(like.shape[axis], windows * size, &|at| vec![(at / size * step + at % size, 1.0)]);
    let unfolding = Separable::new(&turned.shape, vec![unfolding])?;
    b.give(
        &b.own("UnfoldGrad", &[&rows], move |call| unfolding.apply_transposed(call.input(0)?)).like(&turned)?,
        &turned,
    )
}
