//! Ops that make a tensor from numbers alone.

use super::axes::DEVICE_RANK;
use super::pointwise::{as_tensor, of_kind, result_type};
use crate::gradient::NoGradient;
use crate::shape::Shape;
use crate::{
    Builder, Call, DType, Family, Graph, Literal, OpDef, Result, Scalar, TensorType, Value, args, check, refuse,
};

/// The most elements of a filled tensor that becomes a literal rather than a command.
const FILLED_LITERAL: i64 = 16;
/// The same for a sequence, which takes several commands.
const SEQUENCE_LITERAL: i64 = 1024;
/// The same for a `linspace` of integers, whose fractional step needs float64.
const INTEGER_LINSPACE_LITERAL: i64 = 1 << 22;

/// Ops that fill with a fixed number. Memory that PyTorch leaves undefined holds zeros.
const FILLED: [(&str, i64); 12] = [
    ("aten.zeros(int[] size, ScalarType? dtype)", 0),
    ("aten.ones(int[] size, ScalarType? dtype)", 1),
    ("aten.empty{memory_format}(int[] size, ScalarType? dtype)", 0),
    ("aten.empty_strided(int[] size, int[] stride, ScalarType? dtype)", 0),
    ("aten.empty_permuted(int[] size, int[] physical_layout, ScalarType? dtype)", 0),
    ("aten.zeros_like(Tensor self, ScalarType? dtype)", 0),
    ("aten.ones_like(Tensor self, ScalarType? dtype)", 1),
    ("aten.empty_like(Tensor self, ScalarType? dtype)", 0),
    ("aten.new_zeros(Tensor self, int[] size, ScalarType? dtype)", 0),
    ("aten.new_ones(Tensor self, int[] size, ScalarType? dtype)", 1),
    ("aten.new_empty(Tensor self, int[] size, ScalarType? dtype)", 0),
    ("aten.new_empty_strided(Tensor self, int[] size, int[] stride, ScalarType? dtype)", 0),
];

pub(super) fn definitions() -> Vec<OpDef> {
    let filled_with = |signature, name| OpDef::composite(signature, move |b, call| fill(b, call, call.scalar(name)));
    let mut definitions = vec![
        OpDef::primitive(
            "aten.full(int[] size, Scalar fill_value, ScalarType? dtype)",
            |_, call| Ok(TensorType::new(call.dtype("dtype"), call.ints("size"))),
            |b, call, types| lower_full(b, call.scalar("fill_value"), &types[0]),
        )
        .normalized(|_, call| {
            let value = call.scalar("fill_value");
            let dtype = call.optional("dtype", Call::dtype).unwrap_or(value.dtype());
            call.set("dtype", dtype)?;
            call.set("fill_value", of_kind(value, dtype))?;
            Ok(None)
        })
        .family(Family::Fill)
        .without_gradient(NoGradient::ReadsNoFloats),
        filled_with("aten.full_like(Tensor self, Scalar fill_value, ScalarType? dtype)", "fill_value"),
        filled_with("aten.new_full(Tensor self, int[] size, Scalar fill_value, ScalarType? dtype)", "fill_value"),
        filled_with("aten.scalar_tensor(Scalar s, ScalarType? dtype)", "s"),
        OpDef::composite("aten.zero(Tensor self)", |b, call| fill(b, call, 0.into())),
        OpDef::composite("aten.fill{Scalar,Tensor}(Tensor self, Operand value)", |b, call| {
            if let Some(number) = call.arg("value").as_scalar() {
                return fill(b, call, number);
            }
            let value = as_tensor(b, call.arg("value"), b.dtype(call.operand()))?;
            b.expand(value, b.shape(call.operand()))
        }),
        OpDef::composite("aten.arange(Scalar end, ScalarType? dtype)", |b, call| {
            b.op("aten.arange.start_step", args![0, call.arg("end"), 1, call.arg("dtype")])
        }),
        OpDef::composite("aten.arange.start(Scalar start, Scalar end, ScalarType? dtype)", |b, call| {
            b.op("aten.arange.start_step", args![call.arg("start"), call.arg("end"), 1, call.arg("dtype")])
        }),
        OpDef::primitive(
            "aten.arange.start_step(Scalar start, Scalar end, Scalar step=1, ScalarType? dtype)",
            infer_arange,
            |b, call, types| {
                let ty = &types[0];
                lower_sequence(b, of_kind(call.scalar("start"), ty.dtype), of_kind(call.scalar("step"), ty.dtype), ty)
            },
        )
        .without_gradient(NoGradient::ReadsNoFloats),
        OpDef::primitive(
            "aten.linspace(float start, float end, int steps, ScalarType? dtype)",
            |g, call| Ok(made_type(g, call).with_shape([call.int("steps")])),
            |b, call, types| lower_linspace(b, call, &types[0]),
        )
        .without_gradient(NoGradient::ReadsNoFloats),
    ];
    definitions.extend(
        FILLED.map(|(signature, value)| OpDef::composite(signature, move |b, call| fill(b, call, value.into()))),
    );
    definitions
}

/// The type that a factory gives: `size` and `dtype` where it has them, else those of `self`, else a float32 scalar.
pub(super) fn made_type(g: &Graph, call: &Call) -> TensorType {
    let model = call.has("self").then(|| g.ty(call.operand()));
    let dtype = if call.has("dtype") { call.dtype("dtype") } else { model.map_or(DType::F32, |ty| ty.dtype) };
    let size = if call.has("size") { call.ints("size") } else { model.map_or_else(Shape::new, |ty| ty.shape.clone()) };
    TensorType::new(dtype, size)
}

fn fill(b: &mut Builder, call: &Call, value: Scalar) -> Result<Value> {
    let ty = made_type(b, call);
    b.full(ty.shape, value, ty.dtype)
}

fn lower_full(b: &mut Builder, value: Scalar, ty: &TensorType) -> Result<Value> {
    if ty.numel() <= FILLED_LITERAL {
        return b.constant(Literal::new(ty.dtype, &ty.shape, (0..ty.numel()).map(|_| value))?);
    }
    let flat = if ty.rank() > DEVICE_RANK { ty.with_shape([ty.numel()]) } else { ty.clone() };
    // aclnn refuses a number that its dtype cannot hold.
    let args = if b.uses_aclnn() { args![value.rounded_to(ty.dtype)] } else { args![&flat.shape, value] };
    let filled = b.either(["Fill", "aclnnInplaceFillScalar"], args, &flat)?;
    b.reshape(filled, &ty.shape)
}

fn infer_arange(g: &Graph, call: &Call) -> Result<TensorType> {
    let dtype = call.optional("dtype", Call::dtype).unwrap_or(result_type(g, call.args()).promote(DType::I64));
    let bounds = ["start", "end", "step"].map(|name| call.scalar(name));
    let [start, end, step] = bounds.map(Scalar::as_f64);
    let count = match bounds {
        [Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)] if step != 0 => {
            let (span, step) = (i128::from(end) - i128::from(start), i128::from(step));
            // Any fraction rounds as the true one does, which float64 could lose.
            (span / step) as f64 + 0.5 * (span % step * step).signum() as f64
        }
        [Scalar::Int(start), Scalar::Int(end), _] => (i128::from(end) - i128::from(start)) as f64 / step,
        _ => (end - start) / step,
    };
    check!(count.is_finite() && count >= 0.0, "step", "is {step}, which does not lead from {start} to {end}");
    Ok(TensorType::new(dtype, [count.ceil() as i64]))
}

/// As in PyTorch the second half counts back from `end`, so that both ends are met.
fn lower_linspace(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    let [start, end] = ["start", "end"].map(|name| of_kind(call.scalar(name), ty.dtype).as_f64());
    let (count, half) = (ty.numel(), (ty.numel() / 2).max(1));
    let step = (end - start) / (count - 1).max(1) as f64;
    if count <= if ty.dtype.is_float() { SEQUENCE_LITERAL } else { INTEGER_LINSPACE_LITERAL } {
        let element = |at: i64| {
            let (origin, steps) = if at < half { (start, at) } else { (end, at + 1 - count) };
            step.mul_add(steps as f64, origin)
        };
        return b.constant(Literal::vector(ty.dtype, (0..count).map(element)));
    }
    if !ty.dtype.is_float() {
        refuse!("more than {INTEGER_LINSPACE_LITERAL} evenly spaced integers need float64, which the device lacks");
    }
    let rising = lower_sequence(b, start.into(), step.into(), &ty.with_shape([half]))?;
    let falling = lower_sequence(b, end.into(), (-step).into(), &ty.with_shape([count - half]))?;
    let rest = b.op("aten.flip", args![falling, [0]])?;
    b.cat(&[rising, rest], 0)
}

/// The vector of `start + step * position`.
fn lower_sequence(b: &mut Builder, start: Scalar, step: Scalar, ty: &TensorType) -> Result<Value> {
    if ty.numel() <= SEQUENCE_LITERAL {
        let element = |position: i64| match (start, step) {
            (Scalar::Int(start), Scalar::Int(step)) => Scalar::Int(start.wrapping_add(step.wrapping_mul(position))),
            _ => Scalar::Float(start.as_f64() + step.as_f64() * position as f64),
        };
        return b.constant(Literal::vector(ty.dtype, (0..ty.numel()).map(element)));
    }
    // Only whole numbers go to Range, so that its length cannot differ from ours by rounding.
    let counter = if step.dtype().is_float() && ty.numel() <= i32::MAX.into() { DType::I32 } else { DType::I64 };
    let mut sequence = b.either(["Range", "aclnnArange"], args![0, ty.numel(), 1], &ty.with_dtype(counter))?;
    if step != Scalar::Int(1) {
        sequence = b.mul(sequence, step)?;
    }
    if start.as_f64() != 0.0 {
        sequence = b.add(sequence, start)?;
    }
    b.cast(sequence, ty.dtype)
}
