//! Layer, RMS and group normalisation, with the residuals and activations that the vendor fuses into them.

use super::batch_norm::inverse_deviation;
use super::create::filled;
use super::elementwise::formula;
use super::prelude::*;
use crate::kernels::activation::sigmoid;

functions! {
    aclnnLayerNorm(
        x: In[FLOATS], shape: Ints, weight: Option<In>[FLOATS], bias: Option<In>[FLOATS], eps: f64, out: Out[FLOATS],
        mean: Option<Out>[FLOATS], inverse: Option<Out>[FLOATS],
    ) |b| {
        let shape = sizes(shape)?;
        let (statistic, first) = (statistics_shape(x, &shape)?, x.rank() - shape.len());
        let step =
            b.kernel("LayerNormV3", &[x, &parameter(b, weight, 1.0, &shape)?, &parameter(b, bias, 0.0, &shape)?]);
        let step = step.attr("begin_norm_axis", first).attr("begin_params_axis", first).attr("epsilon", eps);
        let results =
            step.results([(x.dtype, &x.shape), (dtype_of(mean), &statistic), (dtype_of(inverse), &statistic)])?;
        b.give_wanted(&results, &[Some(out), mean, inverse])
    };
    aclnnLayerNormBackward(
        grad: In[FLOATS], x: In[FLOATS], shape: Ints, mean: In[FLOATS], inverse: In[FLOATS], weight: Option<In>[FLOATS],
        _bias: Option<In>[FLOATS], mask: Bools, dx: Option<Out>[FLOATS], dweight: Option<Out>[FLOATS],
        dbias: Option<Out>[FLOATS],
    ) |b| {
        expect("gradOut", grad, &x.shape)?;
        let (shape, outs) = (sizes(shape)?, wanted(mask, [dx, dweight, dbias])?);
        let statistic = statistics_shape(x, &shape)?;
        let (inverse, mean) = (b.reshape(inverse, &statistic)?, b.reshape(mean, &statistic)?);
        let step = b.kernel("LayerNormGradV3", &[grad, x, &inverse, &mean, &parameter(b, weight, 1.0, &shape)?]);
        b.give_wanted(
            &step.results([(x.dtype, &x.shape), (dtype_of(outs[1]), &shape), (dtype_of(outs[2]), &shape)])?,
            &outs,
        )
    };
    aclnnAddLayerNorm(
        x: In[FLOATS], residual: In[FLOATS], weight: In[FLOATS], shift: In[FLOATS], bias: Option<In>[FLOATS], eps: f64,
        gives_sum: bool, out: Out[FLOATS], mean: Out[F32], inverse: Out[F32], sum: Out[FLOATS],
    ) |b| {
        expect("x2", residual, &x.shape)?;
        let (statistic, dtype) = (statistics_shape(x, &weight.shape)?, promote(x.dtype, residual.dtype));
        let step = b.kernel("AddLayerNorm", &[x, residual, weight, shift]).input(bias).attr("epsilon", eps);
        let outputs = [(dtype, &x.shape[..]), (Float32, &statistic), (Float32, &statistic), (dtype, &x.shape)];
        let results = step.attr("additional_output", gives_sum).result_list(&outputs[..3 + usize::from(gives_sum)])?;
        b.give_all(&results, &[out, mean, inverse, sum])
    };
    aclnnAddLayerNormGrad(
        grad: In[FLOATS], x: In[FLOATS], residual: In[FLOATS], inverse: In[F32], mean: In[F32], weight: In[FLOATS],
        sum_grad: Option<In>[FLOATS], dx: Out[FLOATS], dweight: Out[F32], dshift: Out[F32],
    ) |b| {
        let step = b.kernel("AddLayerNormGrad", &[grad, x, residual, inverse, mean, weight]).input(sum_grad);
        let results = step.results([(grad.dtype, &x.shape), (Float32, &weight.shape), (Float32, &weight.shape)])?;
        b.give_all(&results, &[dx, dweight, dshift])
    };

    aclnnRmsNorm(x: In[FLOATS], weight: In[FLOATS], eps: f64, out: Out[FLOATS], inverse: Out[F32]) |b| {
        check!([x.dtype, Float32].contains(&weight.dtype), "gamma must have the dtype of x, or float32");
        let outputs = [(x.dtype, &x.shape[..]), (Float32, &statistics_shape(x, &weight.shape)?)];
        b.give_all(&b.kernel("RmsNorm", &[x, weight]).attr("epsilon", eps).results(outputs)?, &[out, inverse])
    };
    aclnnAddRmsNorm(
        x: In[FLOATS], residual: In[FLOATS], weight: In[FLOATS], eps: f64, out: Out[FLOATS], inverse: Out[F32],
        sum: Out[FLOATS],
    ) |b| {
        expect("x2", residual, &x.shape)?;
        check!([residual.dtype, weight.dtype] == [x.dtype; 2], "both terms and gamma must have one dtype");
        let outputs = [(x.dtype, &x.shape[..]), (Float32, &statistics_shape(x, &weight.shape)?), (x.dtype, &x.shape)];
        let results = b.kernel("AddRmsNorm", &[x, residual, weight]).attr("epsilon", eps).results(outputs)?;
        b.give_all(&results, &[out, inverse, sum])
    };
    aclnnRmsNormGrad(
        grad: In[FLOATS], x: In[FLOATS], inverse: In[F32], weight: In[FLOATS], dx: Out[FLOATS], dweight: Out[F32],
    ) |b| {
        expect("dy", grad, &x.shape)?;
        let inverse = b.reshape(inverse, &statistics_shape(x, &weight.shape)?)?;
        let step = b.kernel("RmsNormGrad", &[grad, x, &inverse, weight]);
        b.give_all(&step.results([(x.dtype, &x.shape), (Float32, &weight.shape)])?, &[dx, dweight])
    };

    aclnnGroupNorm(
        x: In[FLOATS], weight: Option<In>[FLOATS], bias: Option<In>[FLOATS], _batch: i64, _channels: i64, _plane: i64,
        groups: i64, eps: f64, out: Out[FLOATS], mean: Out[FLOATS], inverse: Out[FLOATS],
    ) |b| Groups::new(b, x, [weight, bias], groups)?.forward(eps, None, [out, mean, inverse]);
    aclnnGroupNormSwish(
        x: In[FLOATS], weight: In[FLOATS], bias: In[FLOATS], groups: i64, _layout: Option<Text>, eps: f64,
        activates: bool, steepness: f64, out: Out[FLOATS], mean: Out[FLOATS], inverse: Out[FLOATS],
    ) |b| {
        let groups = Groups::new(b, x, [Some(weight), Some(bias)], groups)?;
        groups.forward(eps, activates.then_some(steepness as f32), [out, mean, inverse])
    };
    aclnnGroupNormBackward(
        grad: In[FLOATS], x: In[FLOATS], mean: In[FLOATS], inverse: In[FLOATS], weight: Option<In>[FLOATS], _batch: i64,
        _channels: i64, _plane: i64, groups: i64, mask: Bools, dx: Option<Out>[FLOATS], dweight: Option<Out>[FLOATS],
        dbias: Option<Out>[FLOATS],
    ) |b| {
        let groups = Groups::new(b, x, [weight, weight], groups)?;
        groups.backward([grad, mean, inverse], None, wanted(mask, [dx, dweight, dbias])?)
    };
    aclnnGroupNormSwishGrad(
        grad: In[FLOATS], mean: In[FLOATS], inverse: In[FLOATS], x: In[FLOATS], weight: In[FLOATS], bias: In[FLOATS],
        groups: i64, _layout: Option<Text>, steepness: f64, for_weight: bool, for_bias: bool, dx: Out[FLOATS],
        dweight: Option<Out>[FLOATS], dbias: Option<Out>[FLOATS],
    ) |b| {
        let outs = wanted(&[true, for_weight, for_bias], [Some(dx), dweight, dbias])?;
        Groups::new(b, x, [Some(weight), Some(bias)], groups)?.backward(
            [grad, mean, inverse],
            Some(steepness as f32),
            outs,
        )
    };
}

/// The shape of `x` with one element along each of its last axes, which must have the `normalised` sizes.
fn statistics_shape(x: &Value, normalised: &[usize]) -> Result<Vec<usize>> {
    let kept = x.shape.strip_suffix(normalised).filter(|_| !normalised.is_empty());
    let kept = kept.ok_or_else(|| invalid!("the input does not end in the normalised shape {normalised:?}"))?;
    Ok([kept, &vec![1; normalised.len()]].concat())
}

/// A weight or a bias. An absent one is filled by a kernel.
fn parameter(b: &Builder, given: Option<&Value>, absent: f64, shape: &[usize]) -> Result<Value> {
    let Some(given) = present(given) else { return filled(b, absent, Float32, shape) };
    expect("a weight or bias", given, shape)?;
    Ok(b.dense(given))
}

fn dtype_of(out: Option<&Value>) -> DType {
    out.map_or(Float32, |out| out.dtype)
}

struct Groups<'b> {
    b: &'b Builder,
    /// As `[batch, groups, channels in a group, plane]`.
    x: Value,
    weight: Value,
    bias: Value,
}

impl<'b> Groups<'b> {
    fn new(b: &'b Builder, x: &Value, [weight, bias]: [Option<&Value>; 2], groups: i64) -> Result<Self> {
        let ([batch, channels, plane @ ..], groups) = (&x.shape[..], sizes(&[groups])?[0]) else {
            return Err(invalid!("the input must have a batch and channels"));
        };
        check!(groups > 0 && channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
        let x = b.dense(&b.reshape(x, &[*batch, groups, channels / groups, plane.iter().product()])?);
        Ok(Self {
            b,
            x,
            weight: parameter(b, weight, 1.0, &[*channels])?,
            bias: parameter(b, bias, 0.0, &[*channels])?,
        })
    }

    /// With `steepness`, a Swish follows.
    fn forward(&self, eps: f64, steepness: Option<f32>, outs: [&Value; 3]) -> Result {
        let (b, [batch, groups, each, plane]) = (self.b, dims("x", &self.x)?);
        let results = b.fused("GroupNormV2", || {
            let x = b.reshape(&self.x, &[batch, groups * each, plane])?;
            let step =
                b.kernel("GroupNorm", &[&x, &self.weight, &self.bias]).attr("num_groups", groups).attr("eps", eps);
            let statistic = [batch * groups];
            let [y, mean, variance] =
                step.results([(x.dtype, &x.shape), (outs[1].dtype, &statistic), (outs[2].dtype, &statistic)])?;
            let y = steepness.map_or(Ok(y.clone()), |slope| formula(b, "", [&y], move |[y]| y * sigmoid(slope * y)))?;
            Ok(vec![y, mean, inverse_deviation(b, &variance, eps)?])
        })?;
        b.give_wanted(&results, &outs.map(Some))
    }

    fn backward(
        &self,
        [grad, mean, inverse]: [&Value; 3],
        steepness: Option<f32>,
        outs: [Option<&Value>; 3],
    ) -> Result {
        let (b, x, [batch, groups, each, _]) = (self.b, &self.x, dims("x", &self.x)?);
        let (statistic, channels) = ([batch, groups, 1, 1], [groups, each, 1]);
        let (mut grad, mean, inverse) =
            (b.reshape(grad, &x.shape)?, b.reshape(mean, &statistic)?, b.reshape(inverse, &statistic)?);
        let (weight, bias) = (b.reshape(&self.weight, &channels)?, b.reshape(&self.bias, &channels)?);
        let results = b.fused("GroupNormGrad", || {
            if let Some(slope) = steepness {
                grad = formula(
                    b,
                    "",
                    [&grad, x, &mean, &inverse, &weight, &bias],
                    move |[dy, x, mean, inverse, weight, bias]| {
                        let y = slope * ((x - mean) * inverse * weight + bias);
                        dy * sigmoid(y) * (1.0 + y * sigmoid(-y))
                    },
                )?;
            }
            let outputs = [(x.dtype, &x.shape[..]), (dtype_of(outs[1]), &channels), (dtype_of(outs[2]), &channels)];
            b.kernel("LayerNormGradV3", &[&grad, x, &inverse, &mean, &weight]).result_list(&outputs)
        })?;
        b.give_wanted(&results, &outs)
    }
}
