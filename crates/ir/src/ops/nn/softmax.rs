//! Softmax and its logarithm.

use super::arguments::{floating, made_by, typed};
use crate::ops::axes;
use crate::{Args, Builder, Call, DType, Family, Graph, OpDef, Result, Scalar, Types, Value, Values, args, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        forward("aten._softmax(Tensor self, int dim, bool half_to_float=false)", "SoftmaxV2"),
        forward("aten._log_softmax(Tensor self, int dim, bool half_to_float=false)", "LogSoftmaxV2"),
        backward(
            "aten._softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType? input_dtype)",
            |grad, y, axes| ("SoftmaxGrad", args![y, grad; axes = axes]),
        ),
        backward(
            "aten._log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType? input_dtype)",
            |grad, y, axes| ("LogSoftmaxGrad", args![grad, y; axis = axes]),
        ),
        OpDef::composite("aten._safe_softmax(Tensor self, int dim, ScalarType? dtype)", |b, call| {
            let x = b.cast(call.operand(), call.optional("dtype", Call::dtype).unwrap_or(b.dtype(call.operand())))?;
            safe_softmax(b, x, axes::dim_of(b, call)?)
        }),
    ]
}

fn forward(signature: &'static str, op_type: &'static str) -> OpDef {
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        b.ascend(op_type, args![call.operand(); axes = [call.int("dim")]], &types[0])
    };
    OpDef::primitive(signature, |g, call| Ok(g.ty(floating(g, call, "self")?).clone()), lower)
        .normalized(|b, call| {
            if call.flag("half_to_float") {
                call.set("self", b.cast(floating(b, call, "self")?, DType::F32)?)?;
                call.set("half_to_float", false)?;
            }
            with_an_axis(b, call)
        })
        .family(Family::AlongAxis)
}

fn backward(signature: &'static str, vendor: fn(Value, Value, [i64; 1]) -> (&'static str, Args)) -> OpDef {
    let infer =
        |g: &Graph, call: &Call| Ok(g.ty(typed(g, call, "grad_output", g.ty(floating(g, call, "output")?))?).clone());
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        let (op_type, args) = vendor(call.operand(), call.tensor("output"), [call.int("dim")]);
        b.ascend(op_type, args, &types[0])
    };
    let normalize = |b: &mut Builder, call: &mut Call| {
        let Some(dtype) = call.optional("input_dtype", Call::dtype) else { return with_an_axis(b, call) };
        call.set("input_dtype", None::<DType>)?;
        let grad = b.apply(call.clone())?[0];
        Ok(Some(b.cast(grad, dtype)?.into()))
    };
    OpDef::primitive(signature, infer, lower).normalized(normalize).family(Family::AlongAxis)
}

/// Wraps `dim`, and treats scalars as vectors of one element.
fn with_an_axis(b: &mut Builder, call: &mut Call) -> Result<Option<Values>> {
    axes::wrap_dim(b, call)?;
    if b.rank(call.operand()) > 0 { Ok(None) } else { axes::without_scalars(b, call, &[]) }
}

/// A softmax that gives zeros, not NaN, for a row that is all -inf.
///
/// Attention scores are a matrix product, which is finite unless it overflows, plus a mask. Then the mask alone says
/// which rows are empty, and it is far smaller than the scores.
pub fn safe_softmax(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let y = b.op("aten._softmax", args![x, axis])?;
    if b.ty(x).numel() == 0 || is_product(b, x) {
        return Ok(y);
    }
    let sum = made_by(b, x, "aten.add").filter(|sum| is_product(b, sum.operand()) && sum.float("alpha") == 1.0);
    let mask = sum.and_then(|sum| sum.arg("other").as_value()).unwrap_or(x);
    let mask = in_float32(b, mask, 6)?;
    let mask = b.reshape(mask, shape::with_rank(&b.shape(mask), b.rank(x)))?;
    let largest = b.op("aten.amax", args![mask, [axis as i64], true])?;
    let is_empty = b.op("aten.eq", args![largest, f64::NEG_INFINITY])?;
    b.op("aten.masked_fill", args![y, is_empty, 0.0])
}

/// Whether `x` is a matrix product, perhaps reshaped, cast or scaled.
fn is_product(b: &Builder, mut x: Value) -> bool {
    loop {
        let node = b.producer(x);
        let is_finite = |factor: Scalar| factor.as_f64().is_finite();
        let scales = node.op().name() == "aten.mul" && node.arg("other").as_scalar().is_some_and(is_finite);
        if !scales && !matches!(node.family(), Family::Reshape | Family::Cast) {
            return node.family() == Family::MatMul && !node.has("bias");
        }
        x = node.operand();
    }
}

/// `mask` in float32, built again through up to `depth` of the ops that placed its values. The 910A would turn their
/// -inf into the lowest finite float16.
pub(super) fn in_float32(b: &mut Builder, mask: Value, depth: usize) -> Result<Value> {
    let (mut call, family) = (b.producer(mask).call.clone(), b.producer(mask).family());
    let moves = matches!(family, Family::Reshape | Family::Broadcast | Family::Permute | Family::Slice | Family::Fill);
    let selects = matches!(call.op().name(), "aten.where" | "aten.triu" | "aten.tril");
    if family == Family::Cast && depth > 0 && b.dtype(mask) == DType::F32 {
        return in_float32(b, call.operand(), depth - 1);
    }
    if b.dtype(mask) != DType::F16 || depth == 0 || !(moves || selects) {
        return b.cast(mask, DType::F32);
    }
    for operand in call.operands_mut() {
        if b.dtype(*operand) == DType::F16 {
            *operand = in_float32(b, *operand, depth - 1)?;
        }
    }
    if family == Family::Fill {
        call.set("dtype", DType::F32)?;
    }
    let rebuilt = b.apply(call)?[0];
    b.cast(rebuilt, DType::F32)
}
