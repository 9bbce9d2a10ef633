//! Max pooling. aclop records the maxima in a bit mask, so PyTorch's indices are computed only if they are read.

use super::arguments::{batched, joined, ranked, typed, unbatched, zeros};
use super::taps::{self, Taps};
use super::window::{Window, channels_first};
use crate::facts::Autocast;
use crate::gradient::NoGradient;
use crate::handles::prim;
use crate::ops::view::unreshaped;
use crate::{
    Args, Builder, Call, DType, Graph, OpDef, Property, Result, TensorType, Types, Value, Values, args, shape,
};

/// The most elements in a window of the pooling kernels, and their largest stride.
const MOST_TAPS: i64 = 255;
const MOST_STRIDE: i64 = 63;

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::composite(
            "aten.max_pool2d_with_indices(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
             int[] dilation=[1], bool ceil_mode=false)",
            |b, call| forward(b, call, 2),
        ),
        OpDef::composite(
            "aten.max_pool3d_with_indices(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
             int[] dilation=[1], bool ceil_mode=false)",
            |b, call| forward(b, call, 3),
        ),
        OpDef::composite(
            "aten.max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, \
             int[] padding, int[] dilation, bool ceil_mode, Tensor indices)",
            |b, call| backward(b, call, 2),
        )
        .backward(),
        OpDef::composite(
            "aten.max_pool3d_with_indices_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, \
             int[] padding, int[] dilation, bool ceil_mode, Tensor indices)",
            |b, call| backward(b, call, 3),
        )
        .backward(),
        OpDef::primitive(
            "prim.max_pool(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[]? dilation, \
             bool ceil_mode)",
            |g, call| Ok(pooled(g, call)?.1),
            lower,
        )
        .gradient_by("prim.max_pool_backward")
        .autocast(Autocast::FollowFirst)
        .prefers_aclop(),
        OpDef::primitive(
            "prim.max_pool_indices(Tensor self, int[] kernel_size, int[] stride, int[] padding, int[]? dilation, \
             bool ceil_mode)",
            |g, call| Ok(pooled(g, call)?.1.with_dtype(DType::I64)),
            |b, call, _| Ok(by_gathering(b, call)?.1),
        )
        .without_gradient(NoGradient::GivesNoFloats),
        OpDef::primitive(
            "prim.max_pool_backward(Tensor grad_output, Tensor self, int[] kernel_size, int[] stride, int[] padding, \
             int[]? dilation, bool ceil_mode)",
            |g, call| {
                typed(g, call, "grad_output", &pooled(g, call)?.1)?;
                Ok(g.ty(call.tensor("self")).clone())
            },
            lower_backward,
        )
        .backward()
        .prefers_aclop(),
    ]
}

/// The window of a pooling primitive, and the type of what it gives.
pub fn pooled(g: &Graph, call: &Call) -> Result<(Window, TensorType)> {
    let ty = g.ty(ranked(g, call, "self", 4..=5)?);
    let window = Window::of_pool(call, &ty.shape[2..])?;
    let places = window.places("kernel_size", &ty.shape[2..])?;
    Ok((window, ty.with_shape(joined(&ty.shape[..2], &places))))
}

/// Whether the pooling kernels take this window.
pub fn within_limits(window: &Window) -> bool {
    shape::numel(&window.kernel) <= MOST_TAPS && window.stride.iter().all(|&stride| stride <= MOST_STRIDE)
}

fn forward(b: &mut Builder, call: &Call, axes: usize) -> Result<Values> {
    let x = batched(b, call, "self", axes)?;
    let args = Window::of_pool(call, &b.shape(x)[2..])?.with_pool_args(args![x]);
    let result = |op| b.op(op, args.clone()).and_then(|y| unbatched(b, y, call.operand()));
    ["prim.max_pool", "prim.max_pool_indices"].into_iter().map(result).collect()
}

fn backward(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let (input, x) = (b.ty(call.tensor("self")).clone(), batched(b, call, "self", axes)?);
    let window = Window::of_pool(call, &b.shape(x)[2..])?;
    let places = window.places("kernel_size", &b.shape(x)[2..])?;
    let output = input.with_shape(joined(&input.shape[..input.rank() - axes], &places));
    let grad = typed(b, call, "grad_output", &output)?;
    let indices = typed(b, call, "indices", &output.with_dtype(DType::I64))?;
    let source = Some(b.producer(unreshaped(b, indices))).filter(|node| node.is(prim::MaxPoolIndices));
    let is_own = |node: &&crate::Node| {
        let same_input = unreshaped(b, node.operand()) == unreshaped(b, x) && b.shape(node.operand()) == b.shape(x);
        same_input && pooled(b, node).is_ok_and(|(own, _)| own == window)
    };
    let Some(x) = source.filter(is_own).map(|node| node.operand()) else {
        return scatter_back(b, grad, indices, &input, axes);
    };
    let grad = batched(b, call, "grad_output", axes)?;
    let input_grad = b.op("prim.max_pool_backward", window.with_pool_args(args![grad, x]))?;
    b.reshape(input_grad, input.shape)
}

/// Adds each element of `grad` to its place, which `indices` gives in the last `axes` of `input` flattened.
pub fn scatter_back(b: &mut Builder, grad: Value, indices: Value, input: &TensorType, axes: usize) -> Result<Value> {
    let (planes, plane) = input.shape.split_at(input.rank() - axes);
    let rows = [shape::numel(planes), shape::numel(&b.shape(grad)[planes.len()..])];
    let (wide, indices) = (b.cast(grad, DType::F32)?, b.reshape(indices, rows)?);
    let (wide, start) =
        (b.reshape(wide, rows)?, zeros(b, &TensorType::new(DType::F32, [rows[0], shape::numel(plane)]))?);
    let sums = b.op("aten.scatter_add", args![start, 1, indices, wide])?;
    let sums = b.reshape(sums, &input.shape)?;
    b.cast(sums, input.dtype)
}

fn by_gathering(b: &mut Builder, call: &Call) -> Result<(Value, Value)> {
    let (x, (window, output)) = (call.tensor("self"), pooled(b, call)?);
    let along = |(axis, &size): (usize, &i64)| {
        Taps::new(size, output.shape[axis + 2], window.kernel[axis], |place| {
            window.covered(axis, place).filter(|at| (0..size).contains(at)).map(|at| (at, 1.0)).collect()
        })
    };
    let axes = b.shape(x)[2..].iter().enumerate().map(along).collect::<Result<Vec<_>>>()?;
    taps::largest(b, x, &axes)
}

/// The 910A pools only float16, no kernel dilates, and the 3-D gradient has no `ceil_mode`.
fn has_kernel(b: &Builder, window: &Window, dtype: DType) -> bool {
    let has_dtype = dtype == DType::F16 || (dtype.is_float() && b.target().chip.capabilities().pools_every_float);
    !b.uses_aclnn()
        && has_dtype
        && within_limits(window)
        && !window.is_dilated()
        && !(window.ceil_mode && window.kernel.len() == 3)
}

/// aclnn's functions dilate only on some chips.
fn has_function(window: &Window, dtype: DType) -> bool {
    dtype.is_float() && !window.is_dilated()
}

/// A pool as aclnn is given it. Where a chip has no function for planes, a plane is a volume one element deep.
struct Function {
    names: [&'static str; 2],
    x: Value,
    output: TensorType,
    attributes: Args,
}

impl Function {
    fn new(b: &mut Builder, window: &Window, x: Value, output: &TensorType) -> Result<Self> {
        const PLANAR: [&str; 2] = ["aclnnMaxPool2dWithIndices", "aclnnMaxPool2dWithIndicesBackward"];
        const VOLUMETRIC: [&str; 2] = ["aclnnMaxPool3dWithArgmax", "aclnnMaxPool3dWithArgmaxBackward"];
        let (names, axes) = if output.rank() == 4 && b.has(PLANAR[0]) { (PLANAR, 2) } else { (VOLUMETRIC, 3) };
        let deepened = |map: &[i64]| joined(&map[..2], &shape::with_rank(&map[2..], axes));
        let [kernel, stride, dilation] =
            [&window.kernel, &window.stride, &window.dilation].map(|it| shape::with_rank(it, axes));
        let padding = joined(&[0][..axes - window.padding.len()], &window.padding);
        Ok(Self {
            names,
            x: b.reshape(x, deepened(&b.shape(x)))?,
            output: output.with_shape(deepened(&output.shape)),
            attributes: args![; kernelSize = kernel, stride = stride, padding = padding, dilation = dilation, ceilMode = window.ceil_mode],
        })
    }

    /// The maxima and their positions.
    fn forward(&self, b: &mut Builder) -> Result<Values> {
        let args = Args::new(vec![self.x.into()], self.attributes.named.clone());
        b.ascend_many(self.names[0], args, &[self.output.clone(), self.output.with_dtype(DType::I32)])
    }

    fn backward(self, b: &mut Builder, grad: Value) -> Result<Value> {
        let (grad, positions) = (b.reshape(grad, &self.output.shape)?, self.forward(b)?[1]);
        let args = Args::new(args![grad, self.x, positions].positional, self.attributes.named);
        b.ascend(self.names[1], args, &b.ty(self.x).clone())
    }
}

fn with_attributes(window: &Window, mut args: Args) -> Args {
    let attributes = if window.kernel.len() == 2 {
        let channels_last = |list: &[i64]| [1, list[0], list[1], 1];
        let [ksize, strides, pads] = [&window.kernel, &window.stride, &window.padding].map(|list| channels_last(list));
        args![; ksize = ksize, strides = strides, pads = pads, ceil_mode = window.ceil_mode]
    } else {
        let (ksize, strides) = (channels_first(&window.kernel), channels_first(&window.stride));
        args![; ksize = ksize, strides = strides, padding = "CALCULATED", pads = window.pads(), data_format = "NCDHW"]
    };
    args.named.extend(attributes.named);
    args
}

/// The maxima, and what the gradient's kernel finds them by: a bit mask in 2-D, and the maxima themselves in 3-D.
fn on_kernel(b: &mut Builder, x: Value, window: &Window, output: &TensorType) -> Result<(Value, Value)> {
    let args = with_attributes(window, args![x]);
    let [batch, channels, height, width] = output.shape[..] else {
        return b.ascend("MaxPool3D", args, output).map(|y| (y, y));
    };
    let words = (height * width + 15) / 16 + 1;
    let mask = TensorType::new(DType::U16, [batch, channels, shape::numel(&window.kernel), words]);
    let results = b.ascend_many("MaxPoolWithArgmaxV1", args, &[output.clone(), mask])?;
    Ok((results[0], results[1]))
}

fn lower(b: &mut Builder, call: &Call, _: &Types) -> Result<Value> {
    let (window, output) = pooled(b, call)?;
    if b.uses_aclnn() && has_function(&window, output.dtype) {
        let maxima = Function::new(b, &window, call.operand(), &output)?.forward(b)?[0];
        return b.reshape(maxima, output.shape);
    }
    if has_kernel(b, &window, output.dtype) {
        return Ok(on_kernel(b, call.operand(), &window, &output)?.0);
    }
    Ok(by_gathering(b, call)?.0)
}

/// The 2-D gradient's kernel takes the input only for its shape. After a batch norm and its activation, the norm's input
/// has that shape and is saved for backward in any case, so the pool's need not be.
fn saved_anyway(g: &Graph, x: Value) -> Option<Value> {
    let earlier = |&value: &Value| g.producer(value).operands().next().filter(|&operand| g.ty(operand) == g.ty(x));
    let is_normalised = |value: &Value| g.producer(*value).op().has_property(Property::NormalizesBatch);
    earlier(&std::iter::successors(Some(x), earlier).take(3).find(is_normalised)?)
}

/// Builds the forward op again, which is then merged with the forward pass's own.
fn lower_backward(b: &mut Builder, call: &Call, types: &Types) -> Result<Value> {
    let (grad, x, (window, output)) = (call.operand(), call.tensor("self"), pooled(b, call)?);
    if b.uses_aclnn() && has_function(&window, output.dtype) {
        let input_grad = Function::new(b, &window, x, &output)?.backward(b, grad)?;
        return b.reshape(input_grad, &types[0].shape);
    }
    if !has_kernel(b, &window, output.dtype) {
        let indices = by_gathering(b, call)?.1;
        return scatter_back(b, grad, indices, &types[0], window.kernel.len());
    }
    let record = on_kernel(b, x, &window, &output)?.1;
    if output.rank() == 4 {
        let args = with_attributes(&window, args![saved_anyway(b, x).unwrap_or(x), grad, record]);
        return b.ascend("MaxPoolGradWithArgmaxV1", args, &types[0]);
    }
    let args = with_attributes(&window, args![x, record, grad]);
    let wide = b.ascend("MaxPool3DGrad", args, &types[0].with_dtype(DType::F32))?;
    b.cast(wide, output.dtype)
}
