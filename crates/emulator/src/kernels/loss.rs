//! Losses and their gradients.

use super::activation::{sigmoid, softplus};
use super::arithmetic::sign;
use super::compute::{floats, larger, map, mul, scaled, sum, sum_to, total};
use super::reduce::SUM;
use super::shape::{dims, expand, fit, position};
use super::softmax::softmax;
use super::{Call, Kernel, Outputs, Refusal, Result, require};
use crate::tensor::{DType, Tensor};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("MseLoss", |c| loss(c, &pairwise(c, 0, &|x, y| (x - y) * (x - y))?)),
    Kernel::new("MseLossGrad", |c| loss_grad(c, 2, &pairwise(c, 0, &|x, y| 2.0 * (x - y))?)),
    Kernel::new("LpLoss", |c| {
        require!(c.int("p")? == 1, "p must be 1");
        loss(c, &pairwise(c, 0, &|x, y| (x - y).abs())?)
    }),
    Kernel::new("L1LossGrad", |c| loss_grad(c, 0, &pairwise(c, 1, &|x, y| sign(x - y))?)),
    Kernel::new("SmoothL1LossV2", |c| {
        let sigma = c.float("sigma")?;
        let smooth = |gap: f32| if gap < sigma { 0.5 * gap * gap / sigma } else { gap - 0.5 * sigma };
        loss(c, &pairwise(c, 0, &|x, y| smooth((x - y).abs()))?)
    }),
    Kernel::new("SmoothL1LossGradV2", |c| {
        let sigma = c.float("sigma")?;
        loss_grad(c, 2, &pairwise(c, 0, &|x, y| if (x - y).abs() < sigma { (x - y) / sigma } else { sign(x - y) })?)
    }),
    Kernel::new("SoftMarginLoss", |c| loss(c, &pairwise(c, 0, &|x, y| softplus(-x * y))?)),
    Kernel::new("SoftMarginLossGrad", |c| loss_grad(c, 2, &pairwise(c, 0, &|x, y| -y * sigmoid(-x * y))?)),
    Kernel::new("BinaryCrossEntropy", |c| {
        let log = |x: f32| larger(x.ln(), -100.0);
        loss(c, &weighted(c, 2, &pairwise(c, 0, &|x, y| -y * log(x) - (1.0 - y) * log(1.0 - x))?)?)
    }),
    Kernel::new("BinaryCrossEntropyGrad", |c| {
        loss_grad(c, 2, &weighted(c, 3, &pairwise(c, 0, &|x, y| (x - y) / larger(x * (1.0 - x), 1e-12))?)?)
    }),
    Kernel::new("SigmoidCrossEntropyWithLogitsV2", |c| {
        loss(c, &with_logits(c, 2, |[x, y, positive]| (1.0 - y) * softplus(x) + positive * y * softplus(-x))?)
    }),
    Kernel::new("SigmoidCrossEntropyWithLogitsGradV2", |c| {
        loss_grad(c, 2, &with_logits(c, 3, |[x, y, positive]| (1.0 - y) * sigmoid(x) - positive * y * sigmoid(-x))?)
    }),
    // The client also passes `log_target`, which this prototype lacks.
    Kernel::new("KLDiv", |c| {
        let terms = pairwise(c, 0, &|x, y| if y <= 0.0 { 0.0 } else { y * (y.ln() - x) })?;
        let divisor = divergence_divisor(c, &terms)?;
        Ok(vec![if c.text("reduction")? == "none" { terms } else { scaled(&sum_to(&terms, &[]), divisor.recip())? }])
    }),
    Kernel::new("KlDivLossGrad", |c| {
        let (is_log, divisor) = (c.flag("log_target")?, divergence_divisor(c, c.input(1)?)?);
        floats(c, |[dy, _, y]| -dy * if is_log { y.exp() } else { y } / divisor)
    }),
    Kernel::new("MultilabelMarginLoss", multilabel_margin),
    Kernel::new("NLLLoss", negative_log_likelihood),
    Kernel::new("NLLLossGrad", negative_log_likelihood_grad),
    Kernel::new("SoftmaxCrossEntropyWithLogits", |c| cross_entropy(c.input(0)?, c.input(1)?)),
];

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    None,
    Sum,
    Mean,
}

fn reduction(call: &Call) -> Result<Reduction> {
    call.choice("reduction", &[("none", Reduction::None), ("sum", Reduction::Sum), ("mean", Reduction::Mean)])
}

/// `f` of each prediction in input `first` and its label in the next.
fn pairwise(call: &Call, first: usize, f: &(dyn Fn(f32, f32) -> f32 + Sync)) -> Result<Tensor> {
    map([call.input(first)?, call.input(first + 1)?], |[x, y]| f(x, y))
}

fn weighted(call: &Call, weight: usize, terms: &Tensor) -> Result<Tensor> {
    mul(terms, &call.input_or(weight, 1.0))
}

/// `f` of each logit, its label and the weight of positives, which follows input `weight`.
fn with_logits(call: &Call, weight: usize, f: fn([f32; 3]) -> f32) -> Result<Tensor> {
    weighted(call, weight, &map([call.input(0)?, call.input(1)?, &call.input_or(weight + 1, 1.0)], f)?)
}

/// `terms` reduced, where a mean divides by `weight`.
fn reduce(call: &Call, terms: &Tensor, weight: f32) -> Result<Tensor> {
    match reduction(call)? {
        Reduction::None => Ok(terms.clone()),
        Reduction::Sum => Ok(sum_to(terms, &[])),
        Reduction::Mean => map([&sum_to(terms, &[])], |[sum]| sum / weight),
    }
}

fn loss(call: &Call, terms: &Tensor) -> Outputs {
    Ok(vec![reduce(call, terms, terms.len() as f32)?])
}

/// `slopes` times the gradient in input `dy`, taken back through [`reduce`].
fn unreduce(call: &Call, dy: usize, slopes: &Tensor, weight: f32) -> Result<Tensor> {
    let dy = if call.input(dy)?.len() == 1 { call.scalar(dy)? } else { expand(call.input(dy)?, slopes.shape())? };
    mul(slopes, &if reduction(call)? == Reduction::Mean { scaled(&dy, weight.recip())? } else { dy })
}

fn loss_grad(call: &Call, dy: usize, slopes: &Tensor) -> Outputs {
    Ok(vec![unreduce(call, dy, slopes, slopes.len() as f32)?])
}

fn divergence_divisor(call: &Call, x: &Tensor) -> Result<f32> {
    let batch = x.shape().first().copied().unwrap_or(1);
    Ok(call.choice("reduction", &[("none", 1), ("sum", 1), ("batchmean", batch), ("mean", x.len())])? as f32)
}

/// Each row of the target lists a sample's classes, up to the first negative entry.
fn multilabel_margin(call: &Call) -> Outputs {
    let [x, target] = call.first()?;
    let (target, classes) = (fit("target", target, x.shape())?, x.shape().last().copied().unwrap_or(1));
    require!(classes > 0, "there are no classes");
    let (mut losses, mut is_target) = (Vec::new(), Vec::new());
    for (scores, labels) in x.floats().chunks(classes).zip(target.ints().chunks(classes)) {
        let labels = labels.iter().take_while(|&&label| label >= 0).map(|&label| position(label, classes, false));
        let (labels, mut is_listed) = (labels.collect::<Result<Vec<_>>>()?, vec![0; classes]);
        labels.iter().for_each(|&label| is_listed[label] = 1);
        let others = || (0..classes).filter(|&class| is_listed[class] == 0);
        let margins = labels.iter().flat_map(|&label| others().map(move |other| 1.0 - scores[label] + scores[other]));
        losses.push(total(&margins.map(|margin| larger(margin, 0.0)).collect::<Vec<_>>()) / classes as f32);
        is_target.extend(is_listed);
    }
    let losses = Tensor::from_floats(&[losses.len()], losses);
    Ok(vec![reduce(call, &losses, losses.len() as f32)?, Tensor::from_ints(x.shape(), is_target)])
}

/// For each sample, where its class is in input 0, and the weight of that class, which is zero if it is ignored.
fn targets(call: &Call, target: usize) -> Result<(Vec<usize>, Tensor)> {
    let (x, ignored) = (call.input(0)?, call.int("ignore_index")?);
    let (samples, classes) = match *x.shape() {
        [classes] => (1, classes),
        [samples, classes] => (samples, classes),
        _ => return Err(Refusal(format!("x must have 1 or 2 axes, not shape {:?}", x.shape()))),
    };
    require!(classes > 0, "there are no classes");
    let labels = fit("target", call.input(target)?, &[samples])?;
    let class_weights = expand(&call.input_or(target + 1, 1.0), &[classes])?;
    let (mut starts, mut weights) = (Vec::new(), Vec::new());
    for (sample, &label) in labels.ints().iter().enumerate() {
        let class = if label == ignored { None } else { Some(position(label, classes, false)?) };
        starts.push(sample * classes + class.unwrap_or(0));
        weights.push(class.map_or(0.0, |class| class_weights.floats()[class]));
    }
    Ok((starts, Tensor::from_floats(&[samples], weights)))
}

fn negative_log_likelihood(call: &Call) -> Outputs {
    let (starts, weights) = targets(call, 1)?;
    let picked = call.input(0)?.take(weights.shape(), &starts, 1);
    let terms = map([&picked, &weights], |[x, weight]| if weight == 0.0 { 0.0 } else { -x * weight })?;
    let total_weight = sum_to(&weights, &[]);
    Ok(vec![reduce(call, &terms, total_weight.floats()[0])?, total_weight])
}

fn negative_log_likelihood_grad(call: &Call) -> Outputs {
    let (starts, weights) = targets(call, 2)?;
    let terms = unreduce(call, 1, &weights, call.float_input(4)?)?;
    let terms = map([&terms, &weights], |[term, weight]| if weight == 0.0 { 0.0 } else { -term })?;
    Ok(vec![SUM.scatter(&Tensor::full(DType::Float32, call.input(0)?.shape(), 0.0), &starts, &terms)])
}

/// The loss of each row, and its gradient if the labels of a row sum to one.
fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Outputs {
    let labels = expand(labels, &dims::<2>("features", logits)?)?;
    let log = softmax(logits, &[1], true);
    let losses = sum(&map([&log, &labels], |[log, label]| -log * label)?, &[1]);
    Ok(vec![losses, map([&log, &labels], |[log, label]| log.exp() - label)?])
}
