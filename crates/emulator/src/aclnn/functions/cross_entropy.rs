//! Cross entropy from logits, in one kernel, and its gradient.

use super::elementwise::formula;
use super::prelude::*;
use super::reduce::reduce;
use crate::kernels::shape::position;

functions! {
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
