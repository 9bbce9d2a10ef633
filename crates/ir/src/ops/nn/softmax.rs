//! Softmax and its logarithm.

use super::arguments::{floating, typed};
use crate::builder::Twins;
use crate::facts::OnInfinity;
use crate::gradient::{Site, Term};
use crate::handles::aten;
use crate::ops::axes;
use crate::{Args, Builder, Call, DType, Family, Graph, OpDef, Result, Scalar, Types, Value, Values, args, shape};

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        forward("aten._softmax(Tensor self, int dim, bool half_to_float=false)", ["SoftmaxV2", "aclnnSoftmax"])
            .gradients(|s| {
                s.backward("aten._softmax_backward_data", args![s.grad(), with_rows_emptied(s).unwrap_or(s.y())])
            })
            .rounds_once(),
        forward(
            "aten._log_softmax(Tensor self, int dim, bool half_to_float=false)",
            ["LogSoftmaxV2", "aclnnLogSoftmax"],
        )
        .gradients(|s| s.backward("aten._log_softmax_backward_data", args![s.grad(), s.y()])),
        backward(
            "aten._softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType? input_dtype)",
            "aclnnSoftmaxBackward",
            |grad, y, axes| ("SoftmaxGrad", args![y, grad; axes = axes]),
        ),
        backward(
            "aten._log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, ScalarType? input_dtype)",
            "aclnnLogSoftmaxBackward",
            |grad, y, axes| ("LogSoftmaxGrad", args![grad, y; axis = axes]),
        ),
        OpDef::composite("aten._safe_softmax(Tensor self, int dim, ScalarType? dtype)", |b, call| {
            let x = b.cast(call.operand(), call.optional("dtype", Call::dtype).unwrap_or(b.dtype(call.operand())))?;
            safe_softmax(b, x, axes::dim_of(b, call)?)
        }),
    ]
}

fn forward(signature: &'static str, twins: Twins) -> OpDef {
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        let (x, axis) = (call.operand(), call.int("dim"));
        b.either(twins, if b.uses_aclnn() { args![x, axis] } else { args![x; axes = [axis]] }, &types[0])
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
        .on_infinity(OnInfinity::Reads)
}

fn backward(
    signature: &'static str,
    function: &'static str,
    vendor: fn(Value, Value, [i64; 1]) -> (&'static str, Args),
) -> OpDef {
    let infer =
        |g: &Graph, call: &Call| Ok(g.ty(typed(g, call, "grad_output", g.ty(floating(g, call, "output")?))?).clone());
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        if b.uses_aclnn() {
            return b.ascend(function, args![call.operand(), call.arg("output"), call.arg("dim")], &types[0]);
        }
        let (op_type, args) = vendor(call.operand(), call.tensor("output"), [call.int("dim")]);
        b.ascend(op_type, args, &types[0])
    };
    let normalize = |b: &mut Builder, call: &mut Call| {
        let Some(dtype) = call.optional("input_dtype", Call::dtype) else { return with_an_axis(b, call) };
        call.set("input_dtype", None::<DType>)?;
        let grad = b.apply(call.clone())?[0];
        Ok(Some(b.cast(grad, dtype)?.into()))
    };
    OpDef::primitive(signature, infer, lower).normalized(normalize).family(Family::AlongAxis).backward()
}

/// A row of a softmax that is all -inf gives NaN, and attention then overwrites it. Such rows have no gradient, and
/// with the overwritten result the backward op gives them zeros, not NaN.
fn with_rows_emptied<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    let (reader, emptied) = s.only_reader()?;
    let selection = reader.view(aten::Where)?;
    let (y, rows) = (s.y(), s.lift(selection.condition()).shape());
    let takes_whole_rows = shape::with_rank(&rows, y.shape().len())[s.int("dim") as usize] == 1;
    let fills_with_number = s.forward.producer(selection.self_()).family() == Family::Fill;
    (takes_whole_rows && fills_with_number && reader.types[0] == s.types[0]).then_some(emptied)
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
fn safe_softmax(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    if b.ty(x).numel() == 0 || is_product(b, x) {
        return b.op("aten._softmax", args![x, axis]);
    }
    let sum = b.producer(x).view(aten::Add).filter(|sum| is_product(b, sum.operand()) && sum.alpha() == 1.0);
    let terms = sum.and_then(|sum| Some((sum.operand(), sum.other().as_value()?)));
    let (mask, kept_rows) = without_empty_rows(b, terms.map_or(x, |(_, mask)| mask), b.rank(x), axis)?;
    let scores = terms.map_or(Ok(mask), |(product, _)| b.add(product, mask))?;
    let weights = b.op("aten._softmax", args![scores, axis])?;
    b.mul(weights, kept_rows)
}

/// `mask` with `rank` axes and zeros in the rows along `axis` that it hides wholly, and a factor for each row's weights,
/// which is 0 for those. So such a row is zero unless a score in it is NaN, as in PyTorch, and the mask itself gives no NaN.
fn without_empty_rows(b: &mut Builder, mask: Value, rank: usize, axis: usize) -> Result<(Value, Value)> {
    let mask = b.reshape(mask, shape::with_rank(&b.shape(mask), rank))?;
    let largest = b.op("aten.amax", args![mask, [axis as i64], true])?;
    let is_empty = b.op("aten.eq", args![largest, f64::NEG_INFINITY])?;
    let (zero, one) = (b.full([], 0.0, b.dtype(mask))?, b.full([], 1.0, b.dtype(mask))?);
    Ok((b.op("aten.where", args![is_empty, zero, mask])?, b.op("aten.where", args![is_empty, zero, one])?))
}

/// Whether `x` is a matrix product, perhaps reshaped, cast or scaled.
fn is_product(b: &Builder, mut x: Value) -> bool {
    loop {
        let node = b.producer(x);
        let is_finite = |factor: Scalar| factor.as_f64().is_finite();
        let scales = node.view(aten::Mul).and_then(|mul| mul.other().as_scalar()).is_some_and(is_finite);
        if !scales && !matches!(node.family(), Family::Reshape | Family::Cast) {
            return node.family() == Family::MatMul && !node.has("bias");
        }
        x = node.operand();
    }
}
