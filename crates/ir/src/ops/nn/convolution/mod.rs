//! Convolutions of one to three axes: plain, grouped, depthwise and transposed.

mod aclnn;
mod geometry;
mod lower;
mod oversize;

use geometry::Geometry;

use super::arguments::{batched, masked, per_axis, ranked, typed, unbatched};
use crate::facts::{Autocast, Preference};
use crate::{Builder, Call, DType, Family, Graph, OpDef, Result, Shape, TensorType, Value, Values, args, check};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        OpDef::primitive(
            "aten.convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride=[1], int[] padding=[0], \
             int[] dilation=[1], bool transposed=false, int[] output_padding=[0], int groups=1)",
            infer,
            |b, call, _| {
                let bias = call.optional("bias", Call::tensor);
                of_operands(b, call)?.lower(b, call.tensor("input"), call.tensor("weight"), bias)
            },
        )
        .normalized(normalize)
        .family(Family::Convolution)
        .gradients(|s| {
            let wanted = s.wanted(&["input", "weight", "bias"]);
            s.backward("aten.convolution_backward", args![s.grad(); output_mask = wanted])
        })
        .autocast(Autocast::Narrow)
        .prefers(|g, call| preference(of_operands(g, call))),
        OpDef::composite(
            "aten.convolution_backward(Tensor grad_output, Tensor input, Tensor weight, int[]? bias_sizes, \
             int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups, \
             bool[] output_mask)",
            backward,
        )
        .backward(),
        OpDef::primitive(
            "prim.convolution_input_grad(Tensor grad_output, Tensor weight, int[] input_size, int[] stride, \
             int[] padding, int[] dilation, int groups)",
            |g, call| Ok(g.ty(call.operand()).with_shape(of_input_grad(g, call)?.input)),
            |b, call, _| of_input_grad(b, call)?.lower_input_grad(b, call.operand(), call.tensor("weight")),
        )
        .family(Family::Convolution)
        .backward()
        .autocast(Autocast::Narrow)
        .prefers(|g, call| preference(of_input_grad(g, call))),
        OpDef::primitive(
            "prim.convolution_weight_grad(Tensor grad_output, Tensor input, int[] weight_size, int[] stride, \
             int[] padding, int[] dilation, int groups)",
            |g, call| Ok(TensorType::new(DType::F32, of_weight_grad(g, call)?.weight)),
            |b, call, _| of_weight_grad(b, call)?.lower_weight_grad(b, call.operand(), call.tensor("input")),
        )
        .family(Family::Convolution)
        .backward()
        .autocast(Autocast::Narrow)
        .gives_accumulator()
        .prefers(|g, call| preference(of_weight_grad(g, call))),
        OpDef::composite(
            "aten._conv_depthwise2d(Tensor self, Tensor weight, int[2] kernel_size, Tensor? bias, int[2] stride=1, \
             int[2] padding=0, int[2] dilation=1)",
            |b, call| {
                let (x, weight, groups) = depthwise_operands(b, call)?;
                let [bias, stride, padding, dilation] = ["bias", "stride", "padding", "dilation"].map(|n| call.arg(n));
                b.op("aten.convolution", args![x, weight, bias, stride, padding, dilation; groups = groups])
            },
        ),
        OpDef::composite(
            "aten._conv_depthwise2d_backward(Tensor grad_output, Tensor self, Tensor weight, int[2] kernel_size, \
             int[2] stride=1, int[2] padding=0, int[2] dilation=1, bool[] output_mask=[true, true])",
            depthwise_backward,
        )
        .backward(),
        OpDef::composite(
            "aten.slow_conv_transpose2d(Tensor self, Tensor weight, int[2] kernel_size, Tensor? bias, \
             int[2] stride=1, int[2] padding=0, int[2] output_padding=0, int[2] dilation=1)",
            |b, call| slow_transposed(b, call, 2),
        ),
        OpDef::composite(
            "aten.slow_conv_transpose3d(Tensor self, Tensor weight, int[3] kernel_size, Tensor? bias, \
             int[3] stride=1, int[3] padding=0, int[3] output_padding=0, int[3] dilation=1)",
            |b, call| slow_transposed(b, call, 3),
        ),
    ]
}

/// aclnn converts to and from the kernel's formats on every call, unless the convolution is a matrix product.
fn preference(geometry: Result<Geometry>) -> Preference {
    if geometry.is_ok_and(|geometry| geometry.cuts_patches()) { Preference::Neighbours } else { Preference::Aclop }
}

fn of_operands(g: &Graph, call: &Call) -> Result<Geometry> {
    let [input, weight] = ["input", "weight"].map(|name| g.ty(call.tensor(name)));
    check!(weight.dtype == input.dtype, "weight", "must be {} as the input is, not {}", input.dtype, weight.dtype);
    Geometry::new(call, input.shape.clone(), weight.shape.clone())
}

fn of_input_grad(g: &Graph, call: &Call) -> Result<Geometry> {
    let (weight, input) = (ranked(g, call, "weight", 4..=5)?, stated_size(call, "input_size")?);
    let geometry = Geometry::new(call, input, g.shape(weight))?;
    typed(g, call, "grad_output", &g.ty(weight).with_shape(&geometry.output))?;
    Ok(geometry)
}

fn of_weight_grad(g: &Graph, call: &Call) -> Result<Geometry> {
    let (input, weight) = (ranked(g, call, "input", 4..=5)?, stated_size(call, "weight_size")?);
    let geometry = Geometry::new(call, g.shape(input), weight)?;
    typed(g, call, "grad_output", &g.ty(input).with_shape(&geometry.output))?;
    Ok(geometry)
}

fn stated_size(call: &Call, name: &str) -> Result<Shape> {
    per_axis(call, name, call.ints(name).len(), 0)
}

fn infer(g: &Graph, call: &Call) -> Result<TensorType> {
    let ty = g.ty(call.operand()).with_shape(of_operands(g, call)?.output);
    if call.has("bias") {
        typed(g, call, "bias", &ty.with_shape([ty.shape[1]]))?;
    }
    Ok(ty)
}

/// The canonical form has two or three spatial axes, an entry for each in every list, and an output padding below the
/// stride.
fn normalize(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    let geometry = of_operands(b, call)?;
    if geometry.input.len() == 3 {
        let on_row = on_one_row(b, call, &geometry)?;
        let y = b.apply(on_row)?[0];
        return Ok(Some(b.reshape(y, geometry.output)?.into()));
    }
    let window = &geometry.window;
    let extra = geometry.transposed.clone().unwrap_or_else(|| vec![0; window.kernel.len()].into());
    let below_stride: Shape = extra.iter().zip(&window.stride).map(|(extra, stride)| extra % stride).collect();
    call.set("input", with_whole_strides(b, call.tensor("input"), &geometry)?)?;
    call.set("stride", &window.stride)?;
    call.set("padding", &window.padding)?;
    call.set("dilation", &window.dilation)?;
    call.set("output_padding", below_stride)?;
    Ok(None)
}

/// The same call for a 1-D convolution as a 2-D one over maps of one row.
fn on_one_row(b: &mut Builder, call: &Call, geometry: &Geometry) -> Result<Call> {
    let (mut call, window) = (call.clone(), &geometry.window);
    for x in call.operands_mut() {
        if let [outer, channels, length] = b.shape(*x)[..] {
            *x = b.reshape(*x, [outer, channels, 1, length])?;
        }
    }
    call.set("stride", [1, window.stride[0]])?;
    call.set("padding", [0, window.padding[0]])?;
    call.set("dilation", [1, window.dilation[0]])?;
    call.set("output_padding", [0, geometry.transposed.as_ref().map_or(0, |extra| extra[0])])?;
    Ok(call)
}

/// A whole stride of output padding is the same as one more input element that is zero.
fn with_whole_strides(b: &mut Builder, x: Value, geometry: &Geometry) -> Result<Value> {
    let extra = geometry.transposed.iter().flatten().zip(&geometry.window.stride);
    let mut pad: Shape = extra.flat_map(|(extra, stride)| [extra / stride, 0]).collect();
    pad.reverse();
    b.op("aten.constant_pad_nd", args![x, pad])
}

fn backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let geometry = of_operands(b, call)?;
    let (x, weight, dtype) = (call.tensor("input"), call.tensor("weight"), b.dtype(call.tensor("input")));
    let grad = typed(b, call, "grad_output", &TensorType::new(dtype, &geometry.output))?;
    if geometry.input.len() == 3 {
        let on_row = on_one_row(b, call, &geometry)?;
        let (grads, shapes) = (b.apply(on_row)?, [&geometry.input[..], &geometry.weight, &geometry.output[1..2]]);
        return masked(b, call, "output_mask", 3, |b, at| b.reshape(grads[at], shapes[at]));
    }
    let (window, groups) = (&geometry.window, geometry.groups);
    let (stride, padding, dilation) = (&window.stride, &window.padding, &window.dilation);
    let gradient = |b: &mut Builder, op: &str, grad: Value, other: Value, size: &Shape| {
        b.op(op, args![grad, other, size, stride, padding, dilation, groups])
    };
    // A transposed convolution is the input gradient of a plain one, so the two trade places.
    masked(b, call, "output_mask", 3, |b, position| {
        let result = match (position, geometry.transposed.is_some()) {
            (0, false) => gradient(b, "prim.convolution_input_grad", grad, weight, &geometry.input)?,
            (0, true) => {
                let none = None::<Value>;
                let all =
                    b.op("aten.convolution", args![grad, weight, none, stride, padding, dilation; groups = groups])?;
                (2..geometry.input.len()).try_fold(all, |y, axis| b.slice(y, axis, 0, geometry.input[axis]))?
            }
            (1, false) => gradient(b, "prim.convolution_weight_grad", grad, x, &geometry.weight)?,
            (1, true) => {
                let x = with_whole_strides(b, x, &geometry)?;
                gradient(b, "prim.convolution_weight_grad", x, grad, &geometry.weight)?
            }
            _ => b.op("prim.channel_sum", args![grad])?,
        };
        b.cast(result, dtype)
    })
}

/// The weight of an op that also states its `kernel_size`.
fn sized_weight(g: &Graph, call: &Call, axes: usize) -> Result<Value> {
    let (weight, kernel) = (ranked(g, call, "weight", axes + 2..=axes + 2)?, per_axis(call, "kernel_size", axes, 1)?);
    check!(g.shape(weight)[2..] == kernel[..], "kernel_size", "is {kernel:?}, but the weight is {}", g.ty(weight));
    Ok(weight)
}

/// The input, the weight and the number of groups.
fn depthwise_operands(g: &Graph, call: &Call) -> Result<(Value, Value, i64)> {
    let (x, weight) = (ranked(g, call, "self", 4..=4)?, sized_weight(g, call, 2)?);
    let (channels, filters) = (g.shape(x)[1], g.shape(weight));
    let fits = filters[1] == 1 && filters[0].checked_rem(channels) == Some(0);
    check!(fits, "weight", "must be [a multiple of {channels}, 1, height, width], not {filters:?}");
    Ok((x, weight, channels))
}

fn depthwise_backward(b: &mut Builder, call: &Call) -> Result<Values> {
    let (x, weight, groups) = depthwise_operands(b, call)?;
    let [grad, stride, padding, dilation] = ["grad_output", "stride", "padding", "dilation"].map(|name| call.arg(name));
    let mut mask = call.flags("output_mask");
    check!(mask.len() == 2, "output_mask", "must have 2 entries, not {}", mask.len());
    mask.push(false);
    let args = args![grad, x, weight, None::<Shape>, stride, padding, dilation, false, [0], groups, &mask[..]];
    Ok(b.call("aten.convolution_backward", args)?[..2].into())
}

fn slow_transposed(b: &mut Builder, call: &Call, axes: usize) -> Result<Value> {
    let (x, weight) = (batched(b, call, "self", axes)?, sized_weight(b, call, axes)?);
    let (channels, wanted) = (b.shape(x)[1], b.shape(weight)[0]);
    check!(channels == wanted, "self", "must have {wanted} channels for the weight {}, not {channels}", b.ty(weight));
    let [bias, stride, padding, dilation, extra] =
        ["bias", "stride", "padding", "dilation", "output_padding"].map(|name| call.arg(name));
    let y = b.op("aten.convolution", args![x, weight, bias, stride, padding, dilation, true, extra])?;
    unbatched(b, y, call.tensor("self"))
}
