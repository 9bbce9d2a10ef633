//! Losses. They run in float32, because a mean's factor can be too small for half precision.

use super::arguments::{floating, parameter_or, ranked, typed};
use crate::builder::Twins;
use crate::gradient::{Gradients, Site, Term};
use crate::{
    Args, Builder, Call, DType, Graph, OpDef, Result, Shape, TensorType, Types, Value, Values, args, check, shape,
};

/// The vendor's names for ATen's reductions 0, 1 and 2.
const REDUCTIONS: [&str; 3] = ["none", "mean", "sum"];

pub(super) fn definitions() -> Vec<OpDef> {
    vec![
        pointwise("aten.mse_loss(Tensor self, Tensor target, int reduction=1)", ["MseLoss", "aclnnMseLoss"])
            .gradients(|s| of_difference(s, "aten.mse_loss_backward")),
        pointwise(
            "aten.mse_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction)",
            ["MseLossGrad", "aclnnMseLossBackward"],
        )
        .backward(),
        pointwise(
            "aten.binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight, Tensor? pos_weight, \
             int reduction=1)",
            ["SigmoidCrossEntropyWithLogitsV2", "aclnnBinaryCrossEntropyWithLogits"],
        )
        .gradients(cross_entropy_gradients),
        pointwise(
            "aten.smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.0)",
            ["SmoothL1LossV2", "aclnnSmoothL1Loss"],
        )
        .gradients(|s| of_difference(s, "aten.smooth_l1_loss_backward")),
        pointwise(
            "aten.smooth_l1_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction, float beta)",
            ["SmoothL1LossGradV2", "aclnnSmoothL1LossBackward"],
        )
        .backward(),
        OpDef::composite(
            "aten.nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction=1, int ignore_index=-100)",
            |b, call| likelihood(b, call, 1..=2),
        ),
        OpDef::composite(
            "aten.nll_loss2d_forward(Tensor self, Tensor target, Tensor? weight, int reduction=1, \
             int ignore_index=-100)",
            |b, call| likelihood(b, call, 4..=4),
        ),
        OpDef::composite(
            "aten.nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int reduction, \
             int ignore_index, Tensor total_weight)",
            |b, call| likelihood_backward(b, call, 1..=2),
        )
        .backward(),
        OpDef::composite(
            "aten.nll_loss2d_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int reduction, \
             int ignore_index, Tensor total_weight)",
            |b, call| likelihood_backward(b, call, 4..=4),
        )
        .backward(),
        // Takes float32 rows of scores. Gives the loss, and the total weight of the targets.
        OpDef::primitive(
            "prim.nll_loss(Tensor self, Tensor target, Tensor weight, int reduction, int ignore_index)",
            |g, call| Ok(vec![infer_likelihood(g, call)?, TensorType::new(DType::F32, [])]),
            |b, call, types| {
                if b.uses_aclnn() {
                    return b.ascend_many("aclnnNLLLoss", Args::of(call), types);
                }
                b.ascend_many("NLLLoss", likelihood_args(call, call.operands())?, types)
            },
        )
        .gradients(|s| s.backward("prim.nll_loss_backward", args![s.x(), s.grad(); total_weight = s.result(1)])),
        OpDef::primitive(
            "prim.nll_loss_backward(Tensor self, Tensor grad_output, Tensor target, Tensor weight, \
             Tensor total_weight, int reduction, int ignore_index)",
            |g, call| {
                typed(g, call, "grad_output", &infer_likelihood(g, call)?)?;
                typed(g, call, "total_weight", &TensorType::new(DType::F32, []))?;
                Ok(g.ty(call.operand()).clone())
            },
            |b, call, types| {
                // The AI Core takes only int32 targets.
                let mut narrowed = call.clone();
                narrowed.set("target", b.cast(call.tensor("target"), DType::I32)?)?;
                if b.uses_aclnn() {
                    let mut args = Args::of(&narrowed);
                    // The function takes the gradient first.
                    args.positional.swap(0, 1);
                    return b.ascend("aclnnNLLLossBackward", args, &types[0]);
                }
                b.ascend("NLLLossGrad", likelihood_args(call, narrowed.operands())?, &types[0])
            },
        )
        .backward(),
    ]
}

fn reduction(call: &Call) -> Result<&'static str> {
    let code = call.int("reduction");
    check!((0..3).contains(&code), "reduction", "must be 0 (none), 1 (mean) or 2 (sum), not {code}");
    Ok(REDUCTIONS[code as usize])
}

/// aclop takes the reduction by its name, and aclnn by ATen's number.
fn vendor_reduction(b: &Builder, call: &Call) -> Result<crate::Arg> {
    reduction(call).map(|name| if b.uses_aclnn() { call.arg("reduction") } else { name.into() })
}

/// The loss of no elements.
fn of_nothing(b: &mut Builder, call: &Call, ty: &TensorType) -> Result<Value> {
    b.full(&ty.shape, if reduction(call)? == "mean" { f64::NAN } else { 0.0 }, ty.dtype)
}

/// A loss of each element on its own, or the gradient of one.
fn pointwise(signature: &'static str, twins: Twins) -> OpDef {
    let infer = |g: &Graph, call: &Call| {
        let (common, is_reduced) = (common_type(g, call)?, reduction(call)? != "none");
        Ok(if is_reduced && !call.has("grad_output") { common.with_shape([]) } else { common })
    };
    let lower = move |b: &mut Builder, call: &Call, types: &Types| {
        let (common, mut args) = (common_type(b, call)?, args![; reduction = vendor_reduction(b, call)?]);
        if common.numel() == 0 {
            return of_nothing(b, call, &types[0]);
        }
        let elements = shape::with_rank(&common.shape, 1);
        let has_param = |name: &&str| call.op().params().iter().any(|param| param.name == *name);
        let mut order = ["self", "target", "grad_output", "weight", "pos_weight"];
        if b.uses_aclnn() {
            // The functions take the gradient first.
            order[..3].rotate_right(1);
        }
        for name in order.into_iter().filter(has_param) {
            let Some(operand) = call.optional(name, Call::tensor) else {
                args.positional.push(crate::Arg::None);
                continue;
            };
            let wide = b.cast(operand, DType::F32)?;
            let stays_scalar = name == "grad_output" && reduction(call)? != "none" && b.rank(wide) == 0;
            args.positional.push(if stays_scalar { wide } else { b.expand(wide, &elements)? }.into());
        }
        if call.has("beta") {
            args.named.push((if b.uses_aclnn() { "beta" } else { "sigma" }.into(), call.arg("beta").clone()));
        }
        let is_scalar = reduction(call)? != "none" && !call.has("grad_output");
        let loss = b.either(twins, args, &TensorType::new(DType::F32, if is_scalar { &[][..] } else { &elements }))?;
        let loss = b.reshape(loss, &types[0].shape)?;
        b.cast(loss, types[0].dtype)
    };
    OpDef::primitive(signature, infer, lower)
}

/// The type that the operands of a pointwise loss broadcast and promote to.
fn common_type(g: &Graph, call: &Call) -> Result<TensorType> {
    check!(!call.has("beta") || call.float("beta") >= 0.0, "beta", "must not be negative");
    let (input, target) = (g.ty(floating(g, call, "self")?), g.ty(call.tensor("target")));
    let mut shape = input.shape.clone();
    for param in call.op().params().iter().filter(|param| param.is_tensor() && call.has(param.name)) {
        shape = shape::broadcast(param.name, &shape, &g.shape(call.tensor(param.name)))?;
    }
    Ok(TensorType::new(if call.has("grad_output") { input.dtype } else { input.dtype.promote(target.dtype) }, shape))
}

/// The gradients of a loss that depends only on `self - target`.
fn of_difference<'s>(s: &'s Site<'s>, backward: &str) -> Gradients<'s> {
    let of_input = s.backward_first(backward, args![s.grad()]);
    vec![of_input, -of_input]
}

fn cross_entropy_gradients<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, _, grad), target) = (s.usual(), s.term("target"));
    let weighted = |term: Term<'s>, name| if s.has(name) { term * s.term(name) } else { term };
    let positive = weighted(target, "pos_weight");
    let of_logits =
        if s.has("pos_weight") { (positive - target + 1) * x.apply("sigmoid") } else { x.apply("sigmoid") } - positive;
    let of_target = (-x).apply("log_sigmoid") - weighted(x.apply("log_sigmoid"), "pos_weight");
    let count = if matches!(reduction(s), Ok("mean")) { shape::numel(&of_logits.shape()) } else { 1 };
    let grad = weighted(grad.scaled((count as f64).recip()), "weight");
    vec![of_logits * grad, of_target * grad]
}

fn infer_likelihood(g: &Graph, call: &Call) -> Result<TensorType> {
    let scores = g.ty(ranked(g, call, "self", 2..=2)?).with_dtype(DType::F32);
    typed(g, call, "self", &scores)?;
    typed(g, call, "target", &TensorType::new(DType::I64, &scores.shape[..1]))?;
    typed(g, call, "weight", &scores.with_shape(&scores.shape[1..]))?;
    Ok(scores.with_shape(&scores.shape[..usize::from(reduction(call)? == "none")]))
}

fn likelihood_args(call: &Call, operands: impl Iterator<Item = Value>) -> Result<Args> {
    let mut args = args![; reduction = reduction(call)?, ignore_index = call.int("ignore_index")];
    args.positional.extend(operands.map(Into::into));
    Ok(args)
}

/// The operands of a negative log-likelihood as the primitive takes them.
struct Rows {
    scores: Value,
    target: Value,
    weight: Value,
    /// The order that puts the classes last.
    order: Shape,
    /// The shape of the loss.
    loss: Shape,
}

impl Rows {
    fn new(b: &mut Builder, call: &Call, ranks: std::ops::RangeInclusive<usize>) -> Result<Self> {
        let (x, target) = (ranked(b, call, "self", ranks).and(floating(b, call, "self"))?, call.tensor("target"));
        let mut order: Shape = (0..b.rank(x) as i64).collect();
        order[usize::from(b.rank(x) > 1)..].rotate_left(1);
        let mut samples = shape::permuted(&b.shape(x), &order);
        let (classes, count) = (samples.pop().unwrap_or(1), shape::numel(&samples));
        let has_shape = b.shape(target) == samples || (samples.is_empty() && b.shape(target)[..] == [1]);
        let fits = has_shape && matches!(b.dtype(target), DType::I64 | DType::U8);
        check!(fits, "target", "must be int64 of shape {samples:?}, not {}", b.ty(target));
        let (wide, target) = (b.cast(x, DType::F32)?, b.cast(target, DType::I64)?);
        let scores = b.permute(wide, &order)?;
        Ok(Self {
            scores: b.reshape(scores, [count, classes])?,
            target: b.reshape(target, [count])?,
            weight: parameter_or(b, call, "weight", &[classes], 1.0)?,
            order,
            loss: if reduction(call)? == "none" { samples } else { Shape::new() },
        })
    }
}

fn likelihood(b: &mut Builder, call: &Call, ranks: std::ops::RangeInclusive<usize>) -> Result<Values> {
    let (rows, dtype) = (Rows::new(b, call, ranks)?, b.dtype(call.operand()));
    let no_weight = b.full([], 0.0, dtype)?;
    if b.ty(rows.target).numel() == 0 {
        return Ok([of_nothing(b, call, &TensorType::new(dtype, rows.loss))?, no_weight].into());
    }
    // One sample on its own has a total weight even when nothing is reduced.
    let code = if b.rank(call.operand()) == 1 && reduction(call)? == "none" { 2 } else { call.int("reduction") };
    let results =
        b.call("prim.nll_loss", args![rows.scores, rows.target, rows.weight, code, call.int("ignore_index")])?;
    let loss = b.reshape(results[0], rows.loss)?;
    Ok([b.cast(loss, dtype)?, if code == 0 { no_weight } else { b.cast(results[1], dtype)? }].into())
}

fn likelihood_backward(b: &mut Builder, call: &Call, ranks: std::ops::RangeInclusive<usize>) -> Result<Value> {
    let (rows, input) = (Rows::new(b, call, ranks)?, b.ty(call.tensor("self")).clone());
    let (grad, total) = (b.cast(call.operand(), DType::F32)?, b.cast(call.tensor("total_weight"), DType::F32)?);
    let fits = b.ty(grad).numel() == shape::numel(&rows.loss);
    check!(fits, "grad_output", "must have shape {:?}, but is {}", rows.loss, b.ty(call.operand()));
    let grad = b.reshape(grad, if reduction(call)? == "none" { b.shape(rows.target) } else { Shape::new() })?;
    let [code, ignored] = ["reduction", "ignore_index"].map(|name| call.int(name));
    let args = args![rows.scores, grad, rows.target, rows.weight, total, code, ignored];
    let flat = b.op("prim.nll_loss_backward", args)?;
    let classes_last = b.reshape(flat, shape::permuted(&input.shape, &rows.order))?;
    let input_grad = b.permute(classes_last, shape::inverse(&rows.order))?;
    b.cast(input_grad, input.dtype)
}
