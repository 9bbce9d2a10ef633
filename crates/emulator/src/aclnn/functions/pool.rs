//! Pools and their gradients. Each is one kernel on plain data, which may lack its batch axis.

use super::create::filled;
use super::prelude::*;
use crate::kernels::pool::{adaptive, bin, maxima_and_positions};
use crate::kernels::window::Window;

functions! {
    aclnnMaxPool2dWithIndices(
        x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool, out: Out[FLOATS],
        indices: Out[INDICES],
    ) |b| {
        b.give_all(
            &maxima(b, x, window(x, 2, [kernel, stride, padding, dilation], ceil)?, indices.dtype)?,
            &[out, indices],
        )
    };
    aclnnMaxPool3dWithArgmax(
        x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool, out: Out[FLOATS],
        indices: Out[INDICES],
    ) |b| {
        b.give_all(
            &maxima(b, x, window(x, 3, [kernel, stride, padding, dilation], ceil)?, indices.dtype)?,
            &[out, indices],
        )
    };
    aclnnMaxPool2dWithMask(
        x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool, out: Out[FLOATS],
        mask: Out[I8],
    ) on Only910B |b| {
        let [values, positions] = maxima(b, x, undilated(x, [kernel, stride, padding, dilation], ceil)?, Int32)?;
        b.give(&values, out)?;
        positions_in(mask, out).map_or(Ok(()), |front| b.give(&positions, &front))
    };
    aclnnAdaptiveMaxPool2d(x: In[FLOATS], size: Ints, out: Out[FLOATS], indices: Out[INDICES])
        |b| adaptive_maxima(b, x, &per_axis("outputSize", size, 2)?, [out, indices]);
    aclnnAdaptiveMaxPool3d(x: In[FLOATS], size: Ints, out: Out[FLOATS], indices: Out[INDICES])
        |b| adaptive_maxima(b, x, &per_axis("outputSize", size, 3)?, [out, indices]);

    aclnnMaxPool2dWithIndicesBackward(
        grad: In[FLOATS], x: In[FLOATS], indices: In[INDICES], _kernel: Ints, _stride: Ints, _padding: Ints,
        _dilation: Ints, _ceil: bool, out: Out[FLOATS],
    ) |b| route_back(b, [grad, x, indices], 2, out);
    aclnnMaxPool3dWithArgmaxBackward(
        grad: In[FLOATS], x: In[FLOATS], indices: In[INDICES], _kernel: Ints, _stride: Ints, _padding: Ints,
        _dilation: Ints, _ceil: bool, out: Out[FLOATS],
    ) |b| route_back(b, [grad, x, indices], 3, out);
    aclnnMaxPool2dWithMaskBackward(
        grad: In[FLOATS], x: In[FLOATS], mask: In[I8], kernel: Ints, stride: Ints, padding: Ints, dilation: Ints,
        ceil: bool, out: Out[FLOATS],
    ) on Only910B |b| {
        let window = undilated(x, [kernel, stride, padding, dilation], ceil)?;
        let found_again = || maxima(b, x, window, Int32).map(|[_, positions]| positions);
        route_back(b, [grad, x, &positions_in(&b.dense(mask), grad).map_or_else(found_again, Ok)?], 2, out)
    };
    aclnnAdaptiveMaxPool2dBackward(grad: In[FLOATS], x: In[FLOATS], indices: In[INDICES], out: Out[FLOATS])
        |b| route_back(b, [grad, x, indices], 2, out);
    aclnnAdaptiveMaxPool3dBackward(grad: In[FLOATS], x: In[FLOATS], indices: In[INDICES], out: Out[FLOATS])
        |b| route_back(b, [grad, x, indices], 3, out);
    aclnnMaxUnpool2d(x: In[NUMBERS], indices: In[INDICES], _size: Ints, out: Out)
        |b| b.give(&spread(b, [x, indices], 2, "none", out)?, out);
    aclnnMaxUnpool3d(x: In[NUMBERS], indices: In[INDICES], _size: Ints, _stride: Ints, _padding: Ints, out: InOut)
        |b| b.give(&spread(b, [x, indices], 3, "none", out)?, out);

    aclnnAvgPool2d(
        x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, ceil: bool, counts_padding: bool, divisor: i64,
        _math: i8, out: Out[FLOATS],
    ) |b| Average { count: 2, lists: [kernel, stride, padding], ceil, counts_padding, divisor }.run(b, x, None, out);
    aclnnAvgPool3d(
        x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, ceil: bool, counts_padding: bool, divisor: i64,
        out: Out[FLOATS],
    ) |b| Average { count: 3, lists: [kernel, stride, padding], ceil, counts_padding, divisor }.run(b, x, None, out);
    aclnnAvgPool2dBackward(
        grad: In[FLOATS], x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, ceil: bool, counts_padding: bool,
        divisor: i64, _math: i8, out: Out[FLOATS],
    ) |b| {
        Average { count: 2, lists: [kernel, stride, padding], ceil, counts_padding, divisor }.run(b, x, Some(grad), out)
    };
    aclnnAvgPool3dBackward(
        grad: In[FLOATS], x: In[FLOATS], kernel: Ints, stride: Ints, padding: Ints, ceil: bool, counts_padding: bool,
        divisor: i64, out: Out[FLOATS],
    ) |b| {
        Average { count: 3, lists: [kernel, stride, padding], ceil, counts_padding, divisor }.run(b, x, Some(grad), out)
    };
    aclnnAdaptiveAvgPool2d(x: In[FLOATS], size: Ints, out: Out[FLOATS])
        |b| adaptive_means(b, x, &per_axis("outputSize", size, 2)?, out);
    aclnnAdaptiveAvgPool3d(x: In[FLOATS], size: Ints, out: Out[FLOATS])
        |b| adaptive_means(b, x, &per_axis("outputSize", size, 3)?, out);
    aclnnAdaptiveAvgPool2dBackward(grad: In[FLOATS], x: In[FLOATS], out: Out[FLOATS])
        |b| adaptive_means_backward(b, grad, x, 2, out);
    aclnnAdaptiveAvgPool3dBackward(grad: In[FLOATS], x: In[FLOATS], out: Out[FLOATS])
        |b| adaptive_means_backward(b, grad, x, 3, out);
}

/// The axes of `x` before the `count` that are pooled, and those.
fn split(x: &Value, count: usize) -> Result<(&[usize], &[usize])> {
    check!(x.rank() == count + 1 || x.rank() == count + 2, "{x} must have {} or {} axes", count + 1, count + 2);
    let (planes, space) = x.shape.split_at(x.rank() - count);
    check!(!space.contains(&0), "the pooled axes of {x} must not be empty");
    Ok((planes, space))
}

/// An empty `stride` stands for the kernel's size.
fn window(x: &Value, count: usize, [kernel, stride, padding, dilation]: [&[i64]; 4], ceil: bool) -> Result<Window> {
    let strides = per_axis("stride", if stride.is_empty() { kernel } else { stride }, count)?;
    let (kernel, pads) = (per_axis("kernelSize", kernel, count)?, per_axis("padding", padding, count)?);
    check!(pads.iter().zip(&kernel).all(|(pad, size)| *pad <= size / 2), "the padding exceeds half of the kernel");
    let pads: Vec<_> = pads.into_iter().flat_map(|pad| [pad; 2]).collect();
    Ok(Window::from_lists(
        split(x, count)?.1,
        [&kernel, &strides, &per_axis("dilation", dilation, count)?, &pads],
        ceil,
    )?)
}

fn undilated(x: &Value, lists: [&[i64]; 4], ceil: bool) -> Result<Window> {
    check!(lists[3].iter().all(|&dilation| dilation == 1), "the dilation must be 1");
    window(x, 2, lists, ceil)
}

/// A mask holds one int32 for each result, at its front. That of a 1 by 1 window is too small, and says nothing.
fn positions_in(mask: &Value, pooled: &Value) -> Option<Value> {
    mask.reinterpreted(Int32, &pooled.shape)
}

fn maxima(b: &Builder, x: &Value, window: Window, index_dtype: DType) -> Result<[Value; 2]> {
    let shape = [split(x, window.output.len())?.0, &window.output].concat();
    let compute = move |call: &Call| {
        let visit =
            |found: &mut dyn FnMut(usize, usize)| (0..window.taps()).for_each(|tap| window.visit(tap, &mut *found));
        Ok(maxima_and_positions(call.input(0)?, window.plane(), window.places(), &visit))
    };
    b.own("MaxPoolWithArgmax", &[x], compute).results([(x.dtype, &shape), (index_dtype, &shape)])
}

fn adaptive_maxima(b: &Builder, x: &Value, size: &[usize], outs: [&Value; 2]) -> Result {
    let (planes, space) = split(x, size.len())?;
    let (shape, size, space) = ([planes, size].concat(), size.to_vec(), space.to_vec());
    let compute = move |call: &Call| {
        let mut pairs = vec![(0, 0)];
        for (&input, &output) in space.iter().zip(&size) {
            let along = |(place, at): (usize, usize)| {
                (0..output).flat_map(move |to| {
                    bin(to, input, output).map(move |from| (place * output + to, at * input + from))
                })
            };
            pairs = pairs.into_iter().flat_map(along).collect();
        }
        let visit = |found: &mut dyn FnMut(usize, usize)| pairs.iter().for_each(|&(place, at)| found(place, at));
        Ok(maxima_and_positions(call.input(0)?, space.iter().product(), size.iter().product(), &visit))
    };
    b.give_all(&b.own("AdaptiveMaxPool", &[x], compute).results([(x.dtype, &shape), (outs[1].dtype, &shape)])?, &outs)
}

/// Zeros in the shape of `like`, with each of `values` at its position in its plane.
fn spread(b: &Builder, [values, positions]: [&Value; 2], count: usize, reduction: &str, like: &Value) -> Result<Value> {
    expect("the indices", positions, &values.shape)?;
    let ((planes, _), (other_planes, _)) = (split(values, count)?, split(like, count)?);
    check!(planes == other_planes, "the batch and the channels differ");
    let planes: usize = planes.iter().product();
    let [values, positions] = [values, positions].map(|it| b.reshape(it, &[planes, it.len() / planes.max(1)]));
    let (values, positions) = (b.dense(&values?), b.dense(&positions?));
    let result = b.fused_one("MaxPoolGradWithArgmax", || {
        let zeros = filled(b, 0.0, values.dtype, &[planes, like.len() / planes.max(1)])?;
        b.kernel("ScatterElements", &[&zeros, &positions, &values])
            .attr("axis", 1)
            .attr("reduction", reduction)
            .like(&zeros)
    })?;
    b.reshape(&result, &like.shape)
}

/// The kernel reads the pool's input too.
fn route_back(b: &Builder, [grad, x, positions]: [&Value; 3], count: usize, out: &Value) -> Result {
    let x = b.dense(x);
    let result = spread(b, [grad, positions], count, "add", &x)?;
    b.reprice(|work| work.bytes += x.bytes() as u64);
    b.give(&result, out)
}

struct Average<'a> {
    /// The axes that are pooled.
    count: usize,
    /// The kernel's size, the stride and the padding.
    lists: [&'a [i64]; 3],
    ceil: bool,
    counts_padding: bool,
    divisor: i64,
}

impl Average<'_> {
    /// Pools `x` or, given `grad`, takes that back. The kernels are those for volumes.
    fn run(&self, b: &Builder, x: &Value, grad: Option<&Value>, out: &Value) -> Result {
        let [kernel, stride, padding] = self.lists;
        let window = window(x, self.count, [kernel, stride, padding, &[1]], self.ceil)?;
        let (planes, space) = split(x, self.count)?;
        let volume = |space: &[usize], filler| left_padded(space, 3, filler);
        let [source, pooled] =
            [space, &window.output].map(|it| [vec![1, planes.iter().product()], volume(it, 1)].concat());
        expect("the pooled tensor", grad.unwrap_or(out), &[planes, &window.output].concat())?;
        let (step, shape) = match grad {
            Some(grad) => (b.kernel("AvgPool3DGrad", &[]).sizes(&source).input(&b.reshape(grad, &pooled)?), source),
            None => (b.kernel("AvgPool3D", &[&b.reshape(x, &source)?]), pooled),
        };
        let list = |of: fn(&crate::kernels::window::Slide) -> usize, filler| {
            volume(&window.slides.iter().map(of).collect::<Vec<_>>(), filler)
        };
        let step = step.attr("ksize", &list(|it| it.kernel, 1)[..]).attr("strides", &list(|it| it.stride, 1)[..]);
        let step = step.attr("pads", &list(|it| it.pads[0], 0)[..]).attr("ceil_mode", self.ceil);
        let step = step.attr("count_include_pad", self.counts_padding).attr("divisor_override", self.divisor);
        b.give_reshaped(&step.attr("data_format", "NCDHW").result(x.dtype, &shape)?, out)
    }
}

fn adaptive_means(b: &Builder, x: &Value, size: &[usize], out: &Value) -> Result {
    let (shape, means) = ([split(x, size.len())?.0, size].concat(), adaptive(&x.shape, size)?);
    b.give(&b.own("AdaptiveAvgPool", &[x], move |call| means.apply(call)).result(x.dtype, &shape)?, out)
}

fn adaptive_means_backward(b: &Builder, grad: &Value, x: &Value, count: usize, out: &Value) -> Result {
    let (planes, size) = split(grad, count)?;
    check!(planes == split(x, count)?.0, "the batch and the channels differ");
    let means = adaptive(&x.shape, size)?;
    b.give(&b.own("AdaptiveAvgPoolGrad", &[grad], move |call| means.apply_transposed(call.input(0)?)).like(x)?, out)
}
