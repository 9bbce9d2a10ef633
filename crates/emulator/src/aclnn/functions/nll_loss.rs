//! The negative log-likelihood and its gradient.

use super::create::fill;
use super::loss::{NONE, reduction_name};
use super::prelude::*;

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
        let (b, grad) = (self.b, self.b.flat(grad)?);
        let inputs = [&self.x, &grad, &b.cast(&self.target, Int32), &self.weight, total_weight];
        self.settled(b.kernel("NLLLossGrad", &inputs), self.x.bytes())?.like(&self.x)
    }
}
