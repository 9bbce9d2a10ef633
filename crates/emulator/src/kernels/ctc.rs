//! The loss of connectionist temporal classification, and its gradient.

use super::shape::{dims, expand, expect, position, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[Kernel::new("CTCLossV2", loss), Kernel::new("CTCLossV2Grad", loss_grad)];

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// One sequence of a batch.
struct Sample {
    /// The target's classes, with a blank before, between and after them.
    labels: Vec<usize>,
    /// For each step of the input, where its classes begin among the log-probabilities.
    steps: Vec<usize>,
}

/// The samples that the log-probabilities in input `first` and the three inputs after it describe.
fn samples(call: &Call, first: usize) -> Result<Vec<Sample>> {
    let ([time, batch, classes], targets) = (dims("log_probs", call.input(first)?)?, call.input(first + 1)?);
    let (input_lengths, target_lengths) = (call.sizes_input(first + 2)?, call.sizes_input(first + 3)?);
    require!([input_lengths.len(), target_lengths.len()] == [batch; 2], "each of {batch} samples needs its lengths");
    require!(classes > 0 && input_lengths.iter().all(|&len| len <= time), "an input is longer than log_probs");
    // The client adds the longest target's length, times the classes.
    let blank = sizes(&[call.int("blank")?])?[0] % classes;
    let (all, mut next) = (targets.ints(), 0);
    let sample = |(index, (&steps, &len)): (usize, (&usize, &usize))| {
        let (start, end) = match *targets.shape() {
            [_, width] => (index * width, (index + 1) * width),
            _ => (next, all.len()),
        };
        next += len;
        require!(start + len <= end.min(all.len()), "target {index} is longer than {:?} allows", targets.shape());
        let mut labels = vec![blank];
        for &class in &all[start..start + len] {
            labels.extend([position(class, classes, false)?, blank]);
        }
        Ok(Sample { labels, steps: (0..steps).map(|step| (step * batch + index) * classes).collect() })
    };
    input_lengths.iter().zip(&target_lengths).enumerate().map(sample).collect()
}

fn log_add(a: f64, b: f64) -> f64 {
    if a == IMPOSSIBLE { b } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

impl Sample {
    /// For each step and label, the log-probability of all paths that begin at the start and end there.
    fn paths(&self, log_probs: &[f32]) -> Vec<Vec<f64>> {
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for step in &self.steps {
            let arrive = |at: usize| match rows.last() {
                None if at < 2 => 0.0,
                None => IMPOSSIBLE,
                Some(before) => {
                    let skips_blank = at >= 2 && self.labels[at] != self.labels[at - 2];
                    let earliest = at.saturating_sub(if skips_blank { 2 } else { 1 });
                    before[earliest..=at].iter().copied().fold(IMPOSSIBLE, log_add)
                }
            };
            let labels = self.labels.iter().enumerate();
            rows.push(labels.map(|(at, label)| arrive(at) + f64::from(log_probs[step + label])).collect());
        }
        rows
    }

    fn reversed(&self) -> Self {
        let reverse = |values: &[usize]| values.iter().rev().copied().collect();
        Self { labels: reverse(&self.labels), steps: reverse(&self.steps) }
    }
}

/// The client applies `reduction` and `zero_infinity` itself.
fn loss(call: &Call) -> Outputs {
    let (samples, log_probs, shape) = (samples(call, 0)?, call.input(0)?.floats(), &call.declared(1)?.shape);
    let (time, width) = (call.input(0)?.shape()[0], shape.last().copied().unwrap_or(0));
    let fits = *shape == [samples.len(), time, width] && samples.iter().all(|sample| sample.labels.len() <= width);
    require!(fits, "log_alpha {shape:?} does not hold each sample, step and label");
    let (mut losses, mut alphas) = (Vec::new(), vec![f32::NEG_INFINITY; samples.len() * time * width]);
    for (index, sample) in samples.iter().enumerate() {
        let rows = sample.paths(&log_probs);
        for (step, row) in rows.iter().enumerate() {
            alphas[(index * time + step) * width..].iter_mut().zip(row).for_each(|(to, from)| *to = *from as f32);
        }
        let ends = rows.last().map(|row| row.iter().rev().take(2).copied().fold(IMPOSSIBLE, log_add));
        losses.push(-ends.unwrap_or(if sample.labels.len() == 1 { 0.0 } else { IMPOSSIBLE }) as f32);
    }
    Ok(vec![Tensor::from_floats(&[samples.len()], losses), Tensor::from_floats(shape, alphas)])
}

/// As in PyTorch, this is the gradient of the logits that the log-probabilities were made from.
fn loss_grad(call: &Call) -> Outputs {
    let (samples, x, alphas) = (samples(call, 1)?, call.input(1)?, call.input(6)?);
    let ([time, batch, classes], [.., width]) = (dims("log_probs", x)?, dims::<3>("log_alpha", alphas)?);
    expect("log_alpha", alphas, &[batch, time, width])?;
    require!(samples.iter().all(|sample| sample.labels.len() <= width), "log_alpha is too narrow for the targets");
    let (dy, losses) = (expand(call.input(0)?, &[batch])?, expand(call.input(5)?, &[batch])?);
    let (log_probs, alphas, mut dx) = (x.floats(), alphas.floats(), vec![0.0; x.len()]);
    for (index, sample) in samples.iter().enumerate() {
        let (dy, loss) = (dy.floats()[index], f64::from(losses.floats()[index]));
        if loss == f64::INFINITY && call.flag("zero_infinity")? {
            continue;
        }
        let betas = sample.reversed().paths(&log_probs);
        for (step, (&start, betas)) in sample.steps.iter().zip(betas.iter().rev()).enumerate() {
            let (alphas, mut through) = (&alphas[(index * time + step) * width..], vec![IMPOSSIBLE; classes]);
            for ((&label, alpha), beta) in sample.labels.iter().zip(alphas).zip(betas.iter().rev()) {
                through[label] = log_add(through[label], f64::from(*alpha) + beta);
            }
            for (class, through) in through.into_iter().enumerate() {
                let log_prob = f64::from(log_probs[start + class]);
                dx[start + class] = (log_prob.exp() - (through + loss - log_prob).exp()) as f32 * dy;
            }
        }
    }
    Ok(vec![Tensor::from_floats(x.shape(), dx)])
}
