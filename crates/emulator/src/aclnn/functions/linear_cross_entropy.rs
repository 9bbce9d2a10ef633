//! The last projection fused with its cross entropy, for a vocabulary that devices may share.

use super::elementwise::formula;
use super::matmul::{operand, product};
use super::prelude::*;
use super::reduce::reduce;
use crate::kernels::random::{pack_bits, unpack_bits};
use crate::kernels::shape::position;

functions! {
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
