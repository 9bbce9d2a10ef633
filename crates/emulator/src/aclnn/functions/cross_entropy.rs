//! Losses over classes: the likelihood, the fused cross entropy, and the last projection fused with its loss.

use super::create::fill;
use super::elementwise::formula;
use super::loss::{NONE, reduction_name};
use super::matmul::{operand, product};
use super::prelude::*;
use super::reduce::reduce;
use crate::kernels::random::{pack_bits, unpack_bits};
use crate::kernels::shape::position;

functions! {
    aclnnNLLLoss(
        x: In[FLOATS], target: In[INDICES], weight: In[FLOATS], reduction: i64, ignored: i64, out: Out[FLOATS],
        total_weight: Out[FLOATS],
    ) |b| Likelihood::new(b, [x, target, weight], reduction, ignored)?.forward(out, total_weight);
    aclnnNLLLoss2d(
        x: In[FLOATS], target: In[INDICES], weight: In[FLOATS], reduction: i64, ignored: i64, out: Out[FLOATS],
        total_weight: Out[FLOATS],
    ) |b| Likelihood::new(b, [&pixels(b, x)?, target, weight], reduction, ignored)?.forward(out, total_weight);
    aclnnNLLLossBackward(
        grad: In[FLOATS], x: In[FLOATS], target: In[INDICES], weight: In[FLOATS], reduction: i64, ignored: i64,
        total_weight: In[FLOATS], out: Out[FLOATS],
    ) |b| b.give(&Likelihood::new(b, [x, target, weight], reduction, ignored)?.backward(grad, total_weight)?, out);
    aclnnNLLLoss2dBackward(
        grad: In[FLOATS], x: In[FLOATS], target: In[INDICES], weight: In[FLOATS], reduction: i64, ignored: i64,
        total_weight: In[FLOATS], out: Out[FLOATS],
    ) |b| {
        let rows =
            Likelihood::new(b, [&pixels(b, x)?, target, weight], reduction, ignored)?.backward(grad, total_weight)?;
        b.give(&b.reshape(&rows, &x.permuted(&[0, 2, 3, 1]).shape)?.permuted(&[0, 3, 1, 2]), out)
    };

    aclnnCrossEntropyLoss(
        x: In[FLOATS], target: In[INDICES], weight: Option<In>[F32], reduction: Option<Text>, ignored: i64,
        smoothing: f64, z_scale: f64, _gives_z: bool, out: Out[FLOATS], log_probs: Out[FLOATS], _z: Option<Out>,
        _log_sums: Option<Out>,
    ) |b| {
        let (x, labels) =
            (b.dense(x), Labels::new(x, [Some(target), weight], reduction, ignored, [smoothing, z_scale])?);
        let results = b.fused("CrossEntropyLoss", || {
            let log_probs = b.kernel("LogSoftmaxV2", &[&x]).attr("axes", 1).like(&x)?;
            let terms =
                formula(
                    b,
                    "",
                    [&log_probs, &labels.shares(b)?],
                    |[log, share]| if share == 0.0 { 0.0 } else { -log * share },
                )?;
            Ok(vec![
                reduce(b, "ReduceSum", &terms, if labels.reduction == "none" { &[1] } else { &[] }, false)?,
                log_probs,
            ])
        })?;
        b.give_reshaped(&results[0], out)?;
        b.give(&results[1], log_probs)
    };
    aclnnCrossEntropyLossGrad(
        grad: In[FLOATS], log_probs: In[FLOATS], target: In[INDICES], weight: Option<In>[F32], _z_grad: Option<In>,
        _log_sums: Option<In>, reduction: Option<Text>, ignored: i64, smoothing: f64, z_scale: f64, out: Out[FLOATS],
    ) |b| {
        let labels = Labels::new(log_probs, [Some(target), weight], reduction, ignored, [smoothing, z_scale])?;
        let (log_probs, grad) = (b.dense(log_probs), b.dense(&b.reshape(grad, &[grad.len(), 1])?));
        let result = b.fused_one("CrossEntropyLossGrad", || {
            let shares = labels.shares(b)?;
            let inputs = [&log_probs, &shares, &reduce(b, "ReduceSum", &shares, &[1], true)?, &grad];
            formula(b, "", inputs, |[log, share, all, grad]| grad * (log.exp() * all - share))
        });
        b.give(&result?, out)
    };

    aclnnFusedLinearOnlineMaxSum(
        x: In[HALVES], weight: In[HALVES], target: In[INDICES], first: i64, last: i64, peak: Out[F32], sum: Out[F32],
        predicted: Out[F32], is_elsewhere: Out[U8], local_target: Out[INDICES], logits: Option<Out>[HALVES],
    ) on Only910B |b| {
        let outs = [peak, sum, predicted, is_elsewhere, local_target].into_iter().chain(present(logits));
        project(b, [x, weight, target], [first, last], &outs.collect::<Vec<_>>())
    };
    aclnnFusedCrossEntropyLossWithMaxSum(
        peak: In[F32], sum: In[F32], predicted: In[F32], smoothing: f32, _x: Option<In>, _weight: Option<In>,
        logits: Option<Out>[FLOATS], out: Out[F32], softmax: Option<Out>[F32],
    ) |b| {
        check!(smoothing == 0.0, "labelSmoothing must be 0");
        let wanted = present(logits).zip(present(softmax));
        let results = b.fused("FusedCrossEntropyLossWithMaxSum", || {
            let loss = formula(b, "", [sum, predicted], |[sum, predicted]| sum.ln() - predicted);
            [loss].into_iter().chain(wanted.map(|(logits, _)| probabilities(b, logits, peak, sum))).collect()
        })?;
        b.give_all(&results, &[out].into_iter().chain(softmax).collect::<Vec<_>>())
    };
    aclnnFusedLinearCrossEntropyLossGrad(
        grad: In[F32], x: In[HALVES], weight: In[HALVES], is_elsewhere: In[U8], local_target: In[INDICES],
        smoothing: f32, peak: Option<In>[F32], sum: Option<In>[F32], softmax: Option<In>[F32], dx: Out[HALVES],
        dweight: Out[HALVES],
    ) on Only910B |b| {
        check!(smoothing == 0.0, "labelSmoothing must be 0");
        let results =
            project_back(b, [grad, x, weight, is_elsewhere, local_target], [peak, sum, softmax].map(present))?;
        b.give_all(&results, &[dx, dweight])
    };
}

/// A row of classes for each pixel.
fn pixels(b: &Builder, x: &Value) -> Result<Value> {
    let [batch, classes, height, width] = dims("the input", x)?;
    b.reshape(&x.permuted(&[0, 2, 3, 1]), &[batch * height * width, classes])
}

/// The kernels read one element of each row. Those of the 910B have no float16.
struct Likelihood<'b> {
    b: &'b Builder,
    x: Value,
    target: Value,
    weight: Value,
    reduction: i64,
    ignored: i64,
}

impl<'b> Likelihood<'b> {
    fn new(b: &'b Builder, [x, target, weight]: [&Value; 3], reduction: i64, ignored: i64) -> Result<Self> {
        let ([.., classes], 1..=2) = (&x.shape[..], x.rank()) else {
            return Err(invalid!("the input must have 1 or 2 axes"));
        };
        expect("weight", weight, &[*classes])?;
        let dtype = if x.dtype == Float16 && !b.on_950() { Float32 } else { x.dtype };
        let target = b.reshape(target, &[if x.rank() == 2 { x.shape[0] } else { 1 }])?;
        Ok(Self { b, x: b.cast(x, dtype), target, weight: weight.clone(), reduction, ignored })
    }

    fn settled<'s>(&self, step: Step<'s>, written: usize) -> Result<Step<'s>> {
        let read = self.target.bytes() + 2 * self.target.len() * self.x.dtype.size();
        Ok(step
            .attr("reduction", reduction_name(self.reduction)?)
            .attr("ignore_index", self.ignored)
            .moving(read + written))
    }

    fn forward(&self, out: &Value, total_weight: &Value) -> Result {
        let (b, dtype) = (self.b, self.x.dtype);
        if self.x.is_empty() {
            fill(b, &constant(if reduction_name(self.reduction)? == "mean" { f64::NAN } else { 0.0 }, out.dtype), out)?;
            return fill(b, &constant(0.0, total_weight.dtype), total_weight);
        }
        let shape = if self.reduction == NONE { &self.target.shape[..] } else { &[] };
        let step = self.settled(b.kernel("NLLLoss", &[&self.x, &self.target, &self.weight]), out.bytes())?;
        let [loss, total] = step.results([(dtype, shape), (dtype, &[])])?;
        b.give_reshaped(&loss, out)?;
        present(Some(total_weight)).map_or(Ok(()), |out| b.give_reshaped(&total, out))
    }

    fn backward(&self, grad: &Value, total_weight: &Value) -> Result<Value> {
        let (b, grad) = (self.b, self.b.reshape(grad, &[grad.len()])?);
        let inputs = [&self.x, &grad, &b.cast(&self.target, Int32), &self.weight, total_weight];
        self.settled(b.kernel("NLLLossGrad", &inputs), self.x.bytes())?.like(&self.x)
    }
}

struct Labels<'a> {
    shape: [usize; 2],
    inputs: [Option<&'a Value>; 2],
    reduction: &'a str,
    ignored: i64,
    smoothing: f32,
}

impl<'a> Labels<'a> {
    /// `inputs` are the targets and the classes' weights.
    fn new(
        x: &Value,
        inputs: [Option<&'a Value>; 2],
        reduction: Option<&'a str>,
        ignored: i64,
        [smoothing, z_scale]: [f64; 2],
    ) -> Result<Self> {
        let (shape, reduction) = (dims::<2>("the input", x)?, reduction.unwrap_or("mean"));
        inputs
            .iter()
            .zip(shape)
            .try_for_each(|(it, len)| it.map_or(Ok(()), |it| expect("target and weight", it, &[len])))?;
        check!(["none", "mean", "sum"].contains(&reduction), "the reduction must be none, mean or sum");
        check!(
            (0.0..1.0).contains(&smoothing) && z_scale == 0.0,
            "labelSmoothing must be in [0, 1), and the z-loss off"
        );
        Ok(Self { shape, inputs, reduction, ignored, smoothing: smoothing as f32 })
    }

    /// What each log-probability counts for in the loss.
    fn shares(&self, b: &Builder) -> Result<Value> {
        let (&Self { shape: [rows, classes], ignored, smoothing, .. }, averages) = (self, self.reduction == "mean");
        let compute = move |call: &Call| {
            let weights = call.optional(1).map_or(vec![1.0; classes], |weight| weight.floats().into_owned());
            let (mut shares, mut total) = (vec![0.0; rows * classes], 0.0);
            for (row, &label) in shares.chunks_mut(classes).zip(call.input(0)?.ints().iter()) {
                if label != ignored {
                    let class = position(label, classes, false)?;
                    row.iter_mut()
                        .zip(&weights)
                        .for_each(|(share, weight)| *share = weight * smoothing / classes as f32);
                    row[class] += weights[class] * (1.0 - smoothing);
                    total += f64::from(weights[class]);
                }
            }
            shares.iter_mut().filter(|_| averages).for_each(|share| *share /= total as f32);
            Ok(vec![Tensor::from_floats(&[rows, classes], shares)])
        };
        b.own("", &[], compute).input(self.inputs[0]).input(self.inputs[1]).result(Float32, &self.shape)
    }
}

fn probabilities(b: &Builder, logits: &Value, peak: &Value, sum: &Value) -> Result<Value> {
    let rows = dims::<2>("the logits", logits)?[0];
    let (peak, sum) = (b.reshape(peak, &[rows, 1])?, b.reshape(sum, &[rows, 1])?);
    formula(b, "", [&peak, &sum, logits], |[peak, sum, logit]| (logit - peak).exp() / sum)
}

fn logits(b: &Builder, x: &Value, weight: &Value) -> Result<Value> {
    dims::<2>("input", x).and(dims::<2>("weight", weight))?;
    Ok(b.cast(&product(b, [x, &weight.transposed()], None, 0, Float32)?, x.dtype))
}

/// This device has the classes from `first` to `last`. A target among the others is marked by a bit.
fn project(b: &Builder, [x, weight, target]: [&Value; 3], [first, last]: [i64; 2], outs: &[&Value]) -> Result {
    let ([rows, _], [x, weight, target]) = (dims("input", x)?, [x, weight, target].map(|it| b.dense(it)));
    expect("target", &target, &[rows])?;
    let results = b.fused("FusedLinearOnlineMaxSum", || {
        let logits = logits(b, &x, &weight)?;
        let wide = b.cast(&logits, Float32);
        let peak = reduce(b, "ReduceMax", &wide, &[1], false)?;
        let below = b.map("Sub", &[&wide, &peak.unsqueezed(1)])?;
        let sum = reduce(b, "ReduceSum", &b.map("Exp", &[&below])?, &[1], false)?;
        let pick = move |call: &Call| {
            let ([below, target], bytes) = (call.first()?, rows.div_ceil(8));
            let (classes, values, target) = (below.shape()[1], below.floats(), target.ints());
            let is_elsewhere = |row: usize| target.get(row).is_none_or(|class| !(first..=last).contains(class));
            let local: Vec<_> = (0..rows).map(|row| if is_elsewhere(row) { 0 } else { target[row] - first }).collect();
            let predicted = |row| {
                Ok(if is_elsewhere(row) { 0.0 } else { values[row * classes + position(local[row], classes, false)?] })
            };
            let predicted =
                Tensor::from_floats(&[rows], (0..rows).map(predicted).collect::<crate::kernels::Result<_>>()?);
            Ok(vec![predicted, pack_bits(&[bytes], 8 * bytes, &is_elsewhere)?, Tensor::from_ints(&[rows], local)])
        };
        let outputs = [(Float32, &[rows][..]), (UInt8, &[rows.div_ceil(8)]), (target.dtype, &[rows])];
        let [predicted, is_elsewhere, local] = b.own("", &[&below, &target], pick).results(outputs)?;
        Ok([peak, sum, predicted, is_elsewhere, local, logits][..outs.len()].to_vec())
    })?;
    b.give_all(&results, outs)
}

/// Without a softmax, a third product makes the logits again.
fn project_back(b: &Builder, inputs: [&Value; 5], [peak, sum, softmax]: [Option<&Value>; 3]) -> Result<Vec<Value>> {
    let [grad, x, weight, is_elsewhere, local] = inputs;
    let ([rows, _], [classes, _]) = (dims("input", x)?, dims("weight", weight)?);
    let (grad, x, weight) = (b.reshape(grad, &[rows, 1])?, operand(b, x, x.dtype), operand(b, weight, weight.dtype));
    expect("maskedTarget", local, &[rows])?;
    b.fused("FusedLinearCrossEntropyLossGrad", || {
        let softmax = match (softmax, peak.zip(sum)) {
            (Some(softmax), _) => softmax.clone(),
            (_, Some((peak, sum))) => probabilities(b, &logits(b, &x, &weight)?, peak, sum)?,
            _ => return Err(invalid!("it needs the softmax, or the maxima and the sums")),
        };
        let elsewhere = b.own("", &[is_elsewhere], move |call| Ok(vec![unpack_bits(call.input(0)?, &[rows])?]));
        let elsewhere = elsewhere.result(Float32, &[rows, 1])?;
        let hot = b.kernel("OneHot", &[local]).ints(&[classes as i64]).input(&constant(1.0, Float32));
        let hot = hot.input(&constant(0.0, Float32)).attr("axis", -1).result(Float32, &[rows, classes])?;
        let slopes = formula(b, "", [&softmax, &hot, &elsewhere, &grad], |[p, hot, elsewhere, grad]| {
            (p - hot * (1.0 - elsewhere)) * grad
        })?;
        let slopes = b.cast(&slopes, x.dtype);
        Ok(vec![
            product(b, [&slopes, &weight], None, 0, x.dtype)?,
            product(b, [&slopes.transposed(), &x], None, 0, x.dtype)?,
        ])
    })
}
