//! Losses that compare each prediction with one label, and their gradients.

use super::elementwise::formula;
use super::prelude::*;
use super::reduce::reduce;

functions! {
    aclnnMseLoss(x: In[FLOATS], y: In[FLOATS], reduction: i64, out: Out[FLOATS])
        |b| loss(b, paired(b, "MseLoss", &[x, y])?, reduction, out);
    aclnnMseLossBackward(grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, out: Out[FLOATS])
        |b| slopes(b, paired(b, "MseLossGrad", &[x, y])?, grad, reduction, out);
    aclnnL1Loss(x: In[FLOATS | I64], y: In[FLOATS | I64], reduction: i64, out: Out)
        |b| loss(b, paired(b, "LpLoss", &[x, y])?.with(|step| step.attr("p", 1)), reduction, out);
    aclnnL1LossBackward(grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, out: Out[FLOATS]) |b| {
        let Paired { step, dtype, shape } = paired(b, "L1LossGrad", &[grad, x, y])?;
        b.give(&step.attr("reduction", reduction_name(reduction)?).result(dtype, &shape)?, out)
    };
    aclnnSmoothL1Loss(x: In[FLOATS], y: In[FLOATS], reduction: i64, beta: f32, out: Out[FLOATS])
        |b| loss(b, paired(b, "SmoothL1LossV2", &[x, y])?.with(|step| step.attr("sigma", beta)), reduction, out);
    aclnnSmoothL1LossBackward(
        grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, beta: f32, out: Out[FLOATS],
    ) |b| {
        slopes(b, paired(b, "SmoothL1LossGradV2", &[x, y])?.with(|step| step.attr("sigma", beta)), grad, reduction, out)
    };
    aclnnSoftMarginLoss(x: In[FLOATS], y: In[FLOATS], reduction: i64, out: Out[FLOATS])
        |b| loss(b, paired(b, "SoftMarginLoss", &[x, y])?, reduction, out);
    aclnnSoftMarginLossBackward(grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, out: Out[FLOATS])
        |b| slopes(b, paired(b, "SoftMarginLossGrad", &[x, y])?, grad, reduction, out);

    aclnnBinaryCrossEntropy(x: In[FLOATS], y: In[FLOATS], weight: Option<In>[FLOATS], reduction: i64, out: Out[FLOATS])
        |b| loss(b, paired(b, "BinaryCrossEntropy", &[x, y])?.with(|step| step.input(weight)), reduction, out);
    aclnnBinaryCrossEntropyBackward(
        grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], weight: Option<In>[FLOATS], reduction: i64, out: Out[FLOATS],
    ) |b| {
        let Paired { step, dtype, shape } = paired(b, "BinaryCrossEntropyGrad", &[x, y])?;
        b.give(
            &step.input(grad).input(weight).attr("reduction", reduction_name(reduction)?).result(dtype, &shape)?,
            out,
        )
    };
    aclnnBinaryCrossEntropyWithLogits(
        x: In[FLOATS], y: In[FLOATS], weight: Option<In>[FLOATS], positive: Option<In>[FLOATS], reduction: i64,
        out: Out[FLOATS],
    ) |b| {
        let pair = paired(b, "SigmoidCrossEntropyWithLogitsV2", &[x, y])?;
        loss(b, pair.with(|step| step.input(weight).input(positive)), reduction, out)
    };
    aclnnBinaryCrossEntropyWithLogitsBackward(
        grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], weight: Option<In>[FLOATS], positive: Option<In>[FLOATS],
        reduction: i64, out: Out[FLOATS],
    ) |b| {
        let Paired { step, dtype, shape } = paired(b, "SigmoidCrossEntropyWithLogitsGradV2", &[x, y])?;
        let step = step.input(grad).input(weight).input(positive).attr("reduction", reduction_name(reduction)?);
        b.give(&step.result(dtype, &shape)?, out)
    };

    aclnnKlDiv(x: In[FLOATS], y: In[FLOATS], reduction: i64, is_log: bool, out: Out[FLOATS]) |b| {
        let (x, y) = (b.dense(&b.cast(x, promote(x.dtype, y.dtype))), b.dense(y));
        let result = b.fused_one("KLDivV2", || {
            let term = move |[x, y]: [f32; 2]| match is_log {
                true => y.exp() * (y - x),
                false => if y == 0.0 { 0.0 } else { y * (y.ln() - x) },
            };
            let terms = formula(b, "", [&x, &y], term)?;
            let share = divergence_share(reduction, &terms.shape)?;
            if reduction == NONE {
                return Ok(terms);
            }
            formula(b, "", [&reduce(b, "ReduceSum", &terms, &[], false)?], move |[sum]| sum * share)
        });
        b.give(&result?, out)
    };
    aclnnKlDivBackward(grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, is_log: bool, out: Out[FLOATS])
        |b| divergence_slopes(b, [grad, x, y], reduction, move |_, y| -if is_log { y.exp() } else { y }, out);
    aclnnKlDivTargetBackward(
        grad: In[FLOATS], x: In[FLOATS], y: In[FLOATS], reduction: i64, is_log: bool, out: Out[FLOATS],
    ) |b| {
        let slope = move |x: f32, y: f32| match is_log {
            true => y.exp() * (y - x + 1.0),
            false => if y == 0.0 { 0.0 } else { y.ln() - x + 1.0 },
        };
        divergence_slopes(b, [grad, x, y], reduction, slope, out)
    };

    aclnnMultilabelMarginLoss(x: In[FLOATS], y: In[INDICES], reduction: i64, out: Out[FLOATS], is_target: Out) |b| {
        let step = b.kernel("MultilabelMarginLoss", &[x, y]).attr("reduction", reduction_name(reduction)?);
        b.give_all(&step.results([(x.dtype, &out.shape), (Int32, &x.shape)])?, &[out, is_target])
    };
    aclnnCtcLoss(
        log_probs: In[FLOATS | F64], targets: In, input_lengths: Ints, target_lengths: Ints, blank: i64,
        zero_infinity: bool, out: Out[FLOATS | F64], log_alpha: Out[FLOATS | F64],
    ) |b| {
        let step = b.kernel("CTCLossV2", &[log_probs, targets]).ints(input_lengths).ints(target_lengths);
        let step = step.attr("blank", blank).attr("zero_infinity", zero_infinity);
        b.give_all(&step.results([(out.dtype, &out.shape), (log_alpha.dtype, &log_alpha.shape)])?, &[out, log_alpha])
    };
    aclnnCtcLossBackward(
        grad: In[FLOATS | F64], log_probs: In[FLOATS | F64], targets: In, input_lengths: Ints, target_lengths: Ints,
        losses: In[FLOATS | F64], log_alpha: In[FLOATS | F64], blank: i64, zero_infinity: bool, out: Out[FLOATS | F64],
    ) |b| {
        let step = b.kernel("CTCLossV2Grad", &[grad, log_probs, targets]).ints(input_lengths).ints(target_lengths);
        let step = step.input(losses).input(log_alpha).attr("blank", blank).attr("zero_infinity", zero_infinity);
        b.give(&step.like(log_probs)?, out)
    };
}

pub(super) const NONE: i64 = 0;
const MEAN: i64 = 1;
const SUM: i64 = 2;
const BATCH_MEAN: i64 = 3;

pub(super) fn reduction_name(reduction: i64) -> Result<&'static str> {
    match reduction {
        NONE => Ok("none"),
        MEAN => Ok("mean"),
        SUM => Ok("sum"),
        _ => Err(invalid!("the reduction is {reduction}, but must be 0, 1 or 2")),
    }
}

/// A kernel that has been given its predictions and labels, and the dtype and shape in which they meet.
struct Paired<'b> {
    step: Step<'b>,
    dtype: DType,
    shape: Vec<usize>,
}

impl<'b> Paired<'b> {
    fn with(self, more: impl FnOnce(Step<'b>) -> Step<'b>) -> Self {
        Self { step: more(self.step), ..self }
    }
}

fn paired<'b>(b: &'b Builder, op: &'static str, inputs: &[&Value]) -> Result<Paired<'b>> {
    let dtype = inputs.iter().map(|input| input.dtype).fold(Bool, promote);
    let shape = broadcast(&inputs.iter().map(|input| &input.shape[..]).collect::<Vec<_>>())?;
    let spread = |step: Step<'b>, input: &&Value| Ok(step.input(&b.broadcast(&b.cast(input, dtype), &shape)?));
    let step: Result<_> = inputs.iter().try_fold(b.kernel(op, &[]), spread);
    Ok(Paired { step: step?, dtype, shape })
}

fn loss(b: &Builder, Paired { step, dtype, shape }: Paired, reduction: i64, out: &Value) -> Result {
    let step = step.attr("reduction", reduction_name(reduction)?);
    match reduction {
        NONE => b.give(&step.result(dtype, &shape)?, out),
        _ => b.give_reshaped(&step.result(dtype, &[])?, out),
    }
}

fn slopes(b: &Builder, Paired { step, dtype, shape }: Paired, grad: &Value, reduction: i64, out: &Value) -> Result {
    b.give(&step.input(grad).attr("reduction", reduction_name(reduction)?).result(dtype, &shape)?, out)
}

/// What each term of a divergence counts for.
fn divergence_share(reduction: i64, shape: &[usize]) -> Result<f32> {
    let divisor = match reduction {
        BATCH_MEAN => shape.first().copied().unwrap_or(1),
        _ if reduction_name(reduction)? == "mean" => shape.iter().product(),
        _ => 1,
    };
    Ok((divisor as f32).recip())
}

fn divergence_slopes(
    b: &Builder,
    [grad, x, y]: [&Value; 3],
    reduction: i64,
    slope: impl Fn(f32, f32) -> f32 + Send + Sync + 'static,
    out: &Value,
) -> Result {
    let share = divergence_share(reduction, &broadcast(&[&x.shape, &y.shape])?)?;
    let slopes = formula(b, "KlDivLossGrad", [x, y, grad], move |[x, y, grad]| grad * share * slope(x, y))?;
    b.give(&super::reduce::sum_to(b, &slopes, &out.shape)?, out)
}
