//! Interpolation: every `upsample_*` op, as one primitive and its gradient.

mod aclnn;
mod axis;
mod lower;

use axis::{Axis, Filter};

use super::arguments::{LARGEST_ATTRIBUTE, joined, ranked, typed};
use crate::facts::Autocast;
use crate::{Builder, Call, Error, Graph, OpDef, ParamKind, Result, Shape, TensorType, Value, args, check};

/// The parameters that give a scale for each axis.
macro_rules! scales {
    (1) => {
        "float? scales"
    };
    (2) => {
        "float? scales_h, float? scales_w"
    };
    (3) => {
        "float? scales_d, float? scales_h, float? scales_w"
    };
}

/// The forward op, its `vec` overload and its gradient.
macro_rules! upsample {
    ($name:literal, $mode:literal, $axes:tt, $corners:literal) => {
        [
            OpDef::composite(
                concat!("aten.", $name, "(Tensor self, int[] output_size, ", $corners, scales!($axes), ")"),
                |b, call| forward(b, call, "self", $mode, $axes),
            ),
            OpDef::composite(
                concat!("aten.", $name, ".vec(Tensor input, int[]? output_size, ", $corners, "float[]? scale_factors)"),
                |b, call| forward(b, call, "input", $mode, $axes),
            ),
            OpDef::composite(
                concat!(
                    "aten.",
                    $name,
                    "_backward(Tensor grad_output, int[] output_size, int[] input_size, ",
                    $corners,
                    scales!($axes),
                    ")"
                ),
                |b, call| backward(b, call, $mode, $axes),
            )
            .backward(),
        ]
    };
}

pub(super) fn definitions() -> Vec<OpDef> {
    let modes = [
        upsample!("upsample_nearest1d", "nearest", 1, ""),
        upsample!("upsample_nearest2d", "nearest", 2, ""),
        upsample!("upsample_nearest3d", "nearest", 3, ""),
        upsample!("_upsample_nearest_exact1d", "nearest_exact", 1, ""),
        upsample!("_upsample_nearest_exact2d", "nearest_exact", 2, ""),
        upsample!("_upsample_nearest_exact3d", "nearest_exact", 3, ""),
        upsample!("upsample_linear1d", "linear", 1, "bool align_corners, "),
        upsample!("upsample_bilinear2d", "linear", 2, "bool align_corners, "),
        upsample!("upsample_trilinear3d", "linear", 3, "bool align_corners, "),
        upsample!("upsample_bicubic2d", "cubic", 2, "bool align_corners, "),
        upsample!("_upsample_bilinear2d_aa", "linear_aa", 2, "bool align_corners, "),
        upsample!("_upsample_bicubic2d_aa", "cubic_aa", 2, "bool align_corners, "),
    ];
    // The sizes are spatial, and a scale of zero is one that is not given.
    let primitives = [
        OpDef::primitive(
            "prim.resize(Tensor self, int[] output_size, str mode, bool align_corners, float[] scales)",
            |g, call| Ok(Resize::of_forward(g, call)?.output),
            |b, call, _| Resize::of_forward(b, call)?.lower(b, call.operand()),
        )
        .gradients(|s| s.backward("prim.resize_backward", args![s.grad(), &s.x().shape()[2..]]))
        .autocast(Autocast::FollowFirst)
        .follows_neighbours(),
        OpDef::primitive(
            "prim.resize_backward(Tensor grad_output, int[] input_size, str mode, bool align_corners, float[] scales)",
            |g, call| Ok(Resize::of_backward(g, call)?.input),
            |b, call, _| Resize::of_backward(b, call)?.lower_backward(b, call.operand()),
        )
        .backward()
        .follows_neighbours(),
    ];
    modes.into_iter().flatten().chain(primitives).collect()
}

/// The list `name`, which must hold `count` positive sizes.
fn sizes(call: &Call, name: &str, count: usize) -> Result<Shape> {
    let sizes = call.ints(name);
    let fits = sizes.len() == count && sizes.iter().all(|size| (1..=LARGEST_ATTRIBUTE).contains(size));
    check!(fits, name, "must be {count} sizes in [1, 2^31), not {sizes:?}");
    Ok(sizes)
}

/// The scale of each axis, whether the op takes them as a list or one by one.
fn scales(call: &Call, axes: usize) -> Result<Vec<f64>> {
    if call.has("scale_factors") {
        let factors = call.floats("scale_factors");
        check!(factors.len() == axes, "scale_factors", "must have {axes} entries, not {factors:?}");
        return Ok(factors);
    }
    let singles = call.op().params().iter().filter(|param| param.kind == ParamKind::Float);
    let given = singles.map(|param| call.optional(param.name, Call::float).unwrap_or(0.0));
    Ok(given.chain(std::iter::repeat(0.0)).take(axes).collect())
}

fn aligns_corners(call: &Call) -> bool {
    call.has("align_corners") && call.flag("align_corners")
}

fn forward(b: &mut Builder, call: &Call, name: &str, mode: &str, axes: usize) -> Result<Value> {
    let (x, scales) = (ranked(b, call, name, axes + 2..=axes + 2)?, scales(call, axes)?);
    check!(
        call.has("output_size") != call.has("scale_factors"),
        "output_size",
        "or `scale_factors` must be given, not both"
    );
    let scaled = || b.shape(x)[2..].iter().zip(&scales).map(|(&size, scale)| (size as f64 * scale) as i64).collect();
    let size = call.optional("output_size", Call::ints).unwrap_or_else(scaled);
    b.op("prim.resize", args![x, size, mode, aligns_corners(call), scales])
}

fn backward(b: &mut Builder, call: &Call, mode: &str, axes: usize) -> Result<Value> {
    let (output, input) = (sizes(call, "output_size", axes)?, call.ints("input_size"));
    check!(input.len() == axes + 2, "input_size", "must have {} entries, not {input:?}", axes + 2);
    let grad = typed(b, call, "grad_output", &b.ty(call.operand()).with_shape(joined(&input[..2], &output)))?;
    b.op("prim.resize_backward", args![grad, &input[2..], mode, aligns_corners(call), scales(call, axes)?])
}

/// An interpolation whose arguments fit each other.
struct Resize {
    input: TensorType,
    output: TensorType,
    axes: Vec<Axis>,
    filter: Filter,
    align_corners: bool,
}

impl Resize {
    fn of_forward(g: &Graph, call: &Call) -> Result<Self> {
        let (input, output) = Self::operand_and_result(g, call, "self", "output_size")?;
        Self::new(call, input, output)
    }

    fn of_backward(g: &Graph, call: &Call) -> Result<Self> {
        let (output, input) = Self::operand_and_result(g, call, "grad_output", "input_size")?;
        Self::new(call, input, output)
    }

    fn operand_and_result(g: &Graph, call: &Call, operand: &str, size: &str) -> Result<(TensorType, TensorType)> {
        let ty = g.ty(ranked(g, call, operand, 3..=5)?);
        check!(!ty.shape[1..].contains(&0), operand, "may be empty only along the batch, but is {ty}");
        let only_copies = matches!(call.str("mode"), "nearest" | "nearest_exact");
        check!(ty.dtype.is_float() || only_copies, operand, "must be floating point");
        Ok((ty.with_shape(&ty.shape), ty.with_shape(joined(&ty.shape[..2], &sizes(call, size, ty.rank() - 2)?))))
    }

    fn new(call: &Call, input: TensorType, output: TensorType) -> Result<Self> {
        let named = Filter::NAMED.into_iter().find(|(name, _)| *name == call.str("mode"));
        let filter = named.ok_or_else(|| Error::argument("mode", "is not an interpolation mode"))?.1;
        let (align_corners, scales) = (call.flag("align_corners"), call.floats("scales"));
        let fits = scales.len() == input.rank() - 2 && scales.iter().all(|scale| scale.is_finite());
        check!(fits, "scales", "must be a finite factor for each spatial axis, not {scales:?}");
        // PyTorch's CPU kernels ignore the scale at some sizes, and not always alike forward and backward.
        let is_backward = call.has("grad_output");
        let is_small_image = matches!(output.shape[..], [_, _, height, width] if height + width <= 128);
        let axis = |(at, scale): (usize, f64)| {
            let (from, to) = (input.shape[at], output.shape[at]);
            let ignores_scale = match filter {
                Filter::Nearest => (is_backward || is_small_image) && (to == from || to == 2 * from),
                Filter::Linear => to == from,
                Filter::AntialiasedLinear | Filter::AntialiasedCubic => !is_backward && to == from,
                Filter::Cubic => is_backward && input == output,
                Filter::NearestExact => false,
            };
            Axis::new(from, to, if align_corners || ignores_scale { 0.0 } else { scale })
        };
        Ok(Self { axes: (2..).zip(scales).map(axis).collect(), input, output, filter, align_corners })
    }
}
