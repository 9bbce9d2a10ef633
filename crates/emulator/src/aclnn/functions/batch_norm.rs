//! Batch normalisation, on one device or in the steps that several share.
//!
//! What is saved as `saveInvstd` is the variance on a 910B, and the inverse deviation on a 950.

use super::create::filled;
use super::elementwise::formula;
use super::prelude::*;
use super::reduce::reduce;

functions! {
    aclnnBatchNorm(
        x: In[FLOATS], weight: Option<In>[FLOATS], bias: Option<In>[FLOATS], mean: Option<InOut>[FLOATS],
        variance: Option<InOut>[FLOATS], training: bool, momentum: f64, eps: f64, out: Out[FLOATS],
        saved_mean: Option<Out>[FLOATS], saved_spread: Option<Out>[FLOATS],
    ) |b| {
        let maps = Maps::new(b, x)?;
        let vectors =
            [maps.vector(weight, 1.0)?, maps.vector(bias, 0.0)?, maps.vector(mean, 0.0)?, maps.vector(variance, 1.0)?];
        if !training {
            let [weight, bias, mean, variance] = &vectors;
            return b.give(
                &b.kernel("BNInfer", &[&maps.x, weight, bias, mean, variance]).attr("epsilon", eps).like(x)?,
                out,
            );
        }
        let [saved_mean, saved_spread] = wanted(&[true; 2], [saved_mean, saved_spread])?;
        maps.train(&vectors, momentum, eps, [Some(out), present(mean), present(variance), saved_mean, saved_spread])
    };
    aclnnBatchNormBackward(
        grad: In[FLOATS], x: In[FLOATS], weight: Option<In>[FLOATS], mean: Option<In>[FLOATS],
        variance: Option<In>[FLOATS], saved_mean: Option<In>[FLOATS], saved_spread: Option<In>[FLOATS], training: bool,
        eps: f64, mask: Bools, dx: Option<Out>[FLOATS], dweight: Option<Out>[FLOATS], dbias: Option<Out>[FLOATS],
    ) |b| {
        let maps = Maps::new(b, x)?;
        let (weight, mean, variance) =
            (maps.vector(weight, 1.0)?, maps.vector(mean, 0.0)?, maps.vector(variance, 1.0)?);
        let vectors = match training {
            true => [weight, maps.vector(saved_mean, 0.0)?, maps.vector(saved_spread, 1.0)?],
            false => [weight, mean, variance],
        };
        maps.backward(grad, &vectors, training, eps, wanted(mask, [dx, dweight, dbias])?)
    };

    aclnnBatchNormStats(x: In[FLOATS], eps: f64, mean: Out[FLOATS], inverse: Out[FLOATS]) |b| {
        let maps = Maps::new(b, x)?;
        let results = b.fused("BatchNormStats", || {
            let [mean, variance] = maps.moments()?;
            Ok(vec![mean, inverse_deviation(b, &variance, eps)?])
        })?;
        b.give_wanted(&results, &[Some(mean), Some(inverse)])
    };
    aclnnBatchNormGatherStatsWithCounts(
        _x: In[FLOATS], means: In[FLOATS], inverses: In[FLOATS], mean: Option<InOut>[FLOATS],
        variance: Option<InOut>[FLOATS], momentum: f64, eps: f64, counts: In, joint_mean: Out[FLOATS],
        joint_inverse: Out[FLOATS],
    ) |b| {
        gather(
            b,
            [means, inverses, counts],
            momentum,
            eps,
            [present(mean), present(variance)],
            [joint_mean, joint_inverse],
        )
    };
    aclnnBatchNormElemt(
        x: In[FLOATS], weight: Option<In>[FLOATS], bias: Option<In>[FLOATS], mean: In[FLOATS], inverse: In[FLOATS],
        _eps: f64, out: Out[FLOATS],
    ) |b| {
        let maps = Maps::new(b, x)?;
        let [mean, inverse, weight] = maps.spread([Some(mean), Some(inverse), weight])?;
        let inputs = [&maps.x, &mean, &inverse, &weight, &maps.across(&maps.vector(bias, 0.0)?)?];
        b.give(
            &formula(b, "BNInfer", inputs, |[x, mean, inverse, weight, bias]| (x - mean) * inverse * weight + bias)?,
            out,
        )
    };
    aclnnBatchNormReduceBackward(
        grad: In[FLOATS], x: In[FLOATS], mean: In[FLOATS], inverse: In[FLOATS], _weight: Option<In>[FLOATS],
        for_input: bool, for_weight: bool, for_bias: bool, sum: Option<Out>[FLOATS], centred_sum: Option<Out>[FLOATS],
        dweight: Option<Out>[FLOATS], dbias: Option<Out>[FLOATS],
    ) |b| {
        expect("gradOut", grad, &x.shape)?;
        let (maps, grad) = (Maps::new(b, x)?, b.dense(&b.cast(grad, Float32)));
        let [mean, inverse] = maps.spread([Some(mean), Some(inverse)])?;
        let centred =
            maps.over("ReduceSum", &formula(b, "Mul", [&grad, &maps.x, &mean], |[dy, x, mean]| dy * (x - mean))?)?;
        let total = maps.over("ReduceSum", &grad)?;
        let results = [total.clone(), centred.clone(), b.map("Mul", &[&centred, &inverse])?, total];
        b.give_wanted(
            &results,
            &wanted(&[for_input, for_input, for_weight, for_bias], [sum, centred_sum, dweight, dbias])?,
        )
    };
    aclnnBatchNormElemtBackward(
        grad: In[FLOATS], x: In[FLOATS], mean: In[FLOATS], inverse: In[FLOATS], weight: Option<In>[FLOATS],
        sum: In[FLOATS], centred_sum: In[FLOATS], counts: In, out: Out[FLOATS],
    ) |b| {
        let (maps, count) = (Maps::new(b, x)?, reduce(b, "ReduceSum", &b.cast(counts, Float32), &[], false)?);
        let [mean, inverse, weight, sum, centred] =
            maps.spread([Some(mean), Some(inverse), weight, Some(sum), Some(centred_sum)])?;
        let (shift, slope) = (b.map("RealDiv", &[&sum, &count])?, b.map("RealDiv", &[&centred, &count])?);
        b.give(&b.map("SyncBatchNormBackwardElemt", &[grad, &maps.x, &mean, &inverse, &weight, &shift, &slope])?, out)
    };
}

/// Below this many channels a 910B sums in one kernel and normalises in another.
const FUSED_CHANNELS: usize = 64;
/// A fused kernel reads its maps twice if a channel has this many elements, which do not fit on a core.
const CHANNEL_ON_CORE: usize = 8192;

/// The input, with its channels in axis 1.
struct Maps<'b> {
    b: &'b Builder,
    x: Value,
    channels: usize,
}

impl<'b> Maps<'b> {
    fn new(b: &'b Builder, x: &Value) -> Result<Self> {
        check!(x.rank() >= 2, "the input must have a batch and channels");
        check_channels_first("the input", x)?;
        Ok(Self { b, x: b.dense(x), channels: x.shape[1] })
    }

    fn population(&self) -> usize {
        self.x.len() / self.channels.max(1)
    }

    /// A float32 for each channel. An absent vector is filled by a kernel.
    fn vector(&self, given: Option<&Value>, absent: f64) -> Result<Value> {
        let Some(given) = present(given) else { return filled(self.b, absent, Float32, &[self.channels]) };
        expect("a weight, bias or statistic", given, &[self.channels])?;
        Ok(self.b.dense(&self.b.cast(given, Float32)))
    }

    /// A vector in the shape in which it broadcasts against the maps.
    fn across(&self, vector: &Value) -> Result<Value> {
        self.b.reshape(vector, &resized(&vec![1; self.x.rank()], 1, self.channels))
    }

    /// Vectors that broadcast against the maps. An absent one is ones.
    fn spread<const N: usize>(&self, given: [Option<&Value>; N]) -> Result<[Value; N]> {
        let vectors = given.iter().map(|it| self.across(&self.vector(*it, 1.0)?)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| vectors[index].clone()))
    }

    /// Reduces all axes but the channels, in float32, and keeps them.
    fn over(&self, op: &'static str, x: &Value) -> Result<Value> {
        reduce(self.b, op, &self.b.cast(x, Float32), &all_but_channels(x), true)
    }

    fn moments(&self) -> Result<[Value; 2]> {
        let mean = self.over("ReduceMean", &self.x)?;
        let squares = formula(self.b, "", [&mean, &self.x], |[mean, x]| (x - mean) * (x - mean))?;
        Ok([mean, self.over("ReduceMean", &squares)?])
    }

    fn charge_second_pass(&self, bytes: usize) {
        if self.population() >= CHANNEL_ON_CORE {
            self.b.reprice(|work| work.bytes += bytes as u64);
        }
    }

    /// `outs` are the result, the two running statistics and the two that are saved.
    fn train(&self, vectors: &[Value; 4], momentum: f64, eps: f64, outs: [Option<&Value>; 5]) -> Result {
        let (b, x, [weight, bias, old_mean, old_variance]) = (self.b, &self.x, vectors);
        let results = if b.on_950() || self.channels >= FUSED_CHANNELS {
            let results = b.fused("BatchNormV3", || {
                let [mean, variance] = self.moments()?;
                let inverse = inverse_deviation(b, &variance, eps)?;
                let inputs = [x, &mean, &b.map("Mul", &[&inverse, &self.across(weight)?])?, &self.across(bias)?];
                let y = formula(b, "", inputs, |[x, mean, factor, bias]| (x - mean) * factor + bias)?;
                let correction = self.population() as f64 / (self.population() as f64 - 1.0).max(1.0);
                let running_mean = blend(b, &self.across(old_mean)?, &mean, momentum, 1.0)?;
                let running_variance = blend(b, &self.across(old_variance)?, &variance, momentum, correction)?;
                Ok(vec![y, running_mean, running_variance, mean, if b.on_950() { inverse } else { variance }])
            })?;
            self.charge_second_pass(x.bytes());
            results
        } else {
            let vector = (Float32, &[self.channels][..]);
            let [sum, squares] = b.kernel("BNTrainingReduce", &[x]).results([vector; 2])?;
            let step = b.kernel("BNTrainingUpdate", &[x, &sum, &squares, weight, bias, old_mean, old_variance]);
            step.attr("factor", momentum).attr("epsilon", eps).result_list(&[
                (x.dtype, &x.shape),
                vector,
                vector,
                vector,
                vector,
            ])?
        };
        if outs[1..3].iter().any(Option::is_some) {
            b.refuse_reuse("the running statistics are copied onto themselves");
        }
        outs[0].map_or(Ok(()), |out| b.give(&results[0], out))?;
        b.give_wanted(&results[1..], &outs[1..])
    }

    fn backward(
        &self,
        grad: &Value,
        vectors: &[Value; 3],
        training: bool,
        eps: f64,
        outs: [Option<&Value>; 3],
    ) -> Result {
        expect("gradOut", grad, &self.x.shape)?;
        let (b, x, grad, [weight, mean, spread]) = (self.b, &self.x, self.b.dense(grad), vectors);
        let results = if b.on_950() {
            let results = b.fused("BatchNormGradV3", || {
                let inverse = if training { spread.clone() } else { inverse_deviation(b, spread, eps)? };
                let (weight, mean, inverse) = (self.across(weight)?, self.across(mean)?, self.across(&inverse)?);
                let unit = formula(b, "", [&mean, x, &inverse], |[mean, x, inverse]| (x - mean) * inverse)?;
                let dweight = self.over("ReduceSum", &b.map("Mul", &[&unit, &grad])?)?;
                let dbias = self.over("ReduceSum", &grad)?;
                let share = if training { (self.population() as f32).recip() } else { 0.0 };
                let inputs = [&grad, &unit, &dweight, &dbias, &b.map("Mul", &[&inverse, &weight])?];
                let dx = formula(b, "", inputs, move |[dy, unit, dweight, dbias, factor]| {
                    (dy - (dbias + unit * dweight) * share) * factor
                })?;
                Ok(vec![dx, dweight, dbias])
            })?;
            self.charge_second_pass(x.bytes() + grad.bytes());
            results
        } else {
            let step = b.kernel("BNTrainingUpdateGrad", &[&grad, x, mean, spread]).attr("epsilon", eps);
            let [dweight, dbias] = step.results([(Float32, &[self.channels][..]); 2])?;
            let step = match training {
                true => b.kernel("BNTrainingReduceGrad", &[&grad, x, &dweight, &dbias, weight, mean, spread]),
                false => b.kernel("BNInferGrad", &[&grad, weight, spread]),
            };
            vec![step.attr("epsilon", eps).like(x)?, dweight, dbias]
        };
        b.give_wanted(&results, &outs)
    }
}

pub(super) fn inverse_deviation(b: &Builder, variance: &Value, eps: f64) -> Result<Value> {
    formula(b, "Rsqrt", [variance], move |[variance]| (variance + eps as f32).sqrt().recip())
}

/// A running statistic after it has taken in `correction * new`.
fn blend(b: &Builder, old: &Value, new: &Value, momentum: f64, correction: f64) -> Result<Value> {
    let (kept, taken) = ((1.0 - momentum) as f32, (momentum * correction) as f32);
    formula(b, "SyncBNTrainingUpdate", [new, old], move |[new, old]| kept * old + taken * new)
}

/// Joins the statistics of several devices, each a row of the first two inputs.
fn gather(
    b: &Builder,
    inputs: [&Value; 3],
    momentum: f64,
    eps: f64,
    [old_mean, old_variance]: [Option<&Value>; 2],
    outs: [&Value; 2],
) -> Result {
    let ([means, inverses, counts], [devices, _]) = (inputs.map(|it| b.cast(it, Float32)), dims("mean", inputs[0])?);
    let (counts, sum) = (b.reshape(&counts, &[devices, 1])?, |x: &Value| reduce(b, "ReduceSum", x, &[0], false));
    let count = sum(&counts)?;
    let mean = b.map("RealDiv", &[&sum(&b.map("Mul", &[&means, &counts])?)?, &count])?;
    let squares =
        sum(&formula(b, "SyncBatchNormGatherStatsWithCounts", [&means, &inverses, &counts, &mean], move |terms| {
            let [mean, inverse, count, joint] = terms;
            if count == 0.0 { 0.0 } else { (inverse.powi(-2) - eps as f32 + (mean - joint).powi(2)) * count }
        })?)?;
    if let Some(old) = old_mean {
        b.give(&blend(b, old, &mean, momentum, 1.0)?, old)?;
    }
    if let Some(old) = old_variance {
        let unbiased = formula(b, "RealDiv", [&squares, &count], |[squares, count]| squares / (count - 1.0))?;
        b.give(&blend(b, old, &unbiased, momentum, 1.0)?, old)?;
    }
    let inverse = inverse_deviation(b, &b.map("RealDiv", &[&squares, &count])?, eps)?;
    b.give_all(&[mean, inverse], &outs)
}
