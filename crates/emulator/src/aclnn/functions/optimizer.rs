//! Fused optimisers, and loss scaling on the device.

use super::elementwise::formula;
use super::prelude::*;

functions! {
    aclnnApplyAdamWV2(
        x: InOut[FLOATS], m: InOut[FLOATS], v: InOut[FLOATS], peak: Option<InOut>[FLOATS], grad: In[FLOATS],
        steps_done: In[F32 | I64], rate: f32, beta1: f32, beta2: f32, decay: f32, eps: f32, amsgrad: bool,
        maximize: bool,
    ) |b| {
        b.refuse_reuse("the parameter is copied onto itself");
        let settings = [rate, decay, beta1, beta2, eps].map(|number| constant(number.into(), Float32));
        let state: Vec<_> = [x, m, v].into_iter().chain(wanted(&[amsgrad], [peak])?[0]).collect();
        // Any mixture but float32 state with a 16-bit gradient goes through float32.
        let is_taken = [grad.dtype, Float32].iter().any(|dtype| state.iter().all(|it| it.dtype == *dtype));
        let taken = |it: &Value| b.dense(&b.cast(it, if is_taken { it.dtype } else { Float32 }));
        let (inputs, grad): (Vec<_>, _) = (state.iter().map(|it| taken(it)).collect(), taken(grad));
        let results = b.fused("ApplyAdamWV2", || {
            adam_w(b, &inputs, &grad, &powers(b, steps_done, 0.0, [beta1, beta2])?, &settings, maximize)
        })?;
        b.give_all(&results, &state)
    };
    aclnnApplyAdamW(
        x: InOut[FLOATS], m: InOut[FLOATS], v: InOut[FLOATS], power1: In[FLOATS], power2: In[FLOATS], rate: In[FLOATS],
        decay: In[FLOATS], beta1: In[FLOATS], beta2: In[FLOATS], eps: In[FLOATS], grad: In[FLOATS],
        peak: Option<In>[FLOATS], amsgrad: bool, maximize: bool,
    ) on Only950 |b| {
        let state: Vec<_> = [x, m, v].into_iter().chain(wanted(&[amsgrad], [peak])?[0]).map(|it| b.dense(it)).collect();
        let (grad, settings) = (b.dense(grad), [rate, decay, beta1, beta2, eps].map(Value::clone));
        let results = b.fused("ApplyAdamW", || {
            adam_w(b, &state, &grad, &[power1, power2].map(Value::clone), &settings, maximize)
        })?;
        b.give_all(&results, &[x, m, v])
    };
    aclnnFusedAdamw(
        xs: InOutList[FLOATS], grads: InList[FLOATS], ms: InOutList[FLOATS], vs: InOutList[FLOATS],
        peaks: Option<InOutList>[FLOATS], steps: InList[F32 | I64], scale: Option<In>[F32], overflowed: Option<In>[F32],
        rate: f64, beta1: f64, beta2: f64, decay: f64, eps: f64, amsgrad: bool, maximize: bool,
    ) |b| {
        let lists: Vec<_> = [xs, ms, vs].into_iter().chain(amsgrad.then(|| peaks.unwrap_or_default())).collect();
        check!(
            lists.iter().chain(&[grads, steps]).all(|list| list.len() == xs.len()),
            "the lists must have one length"
        );
        let state: Vec<_> = (0..xs.len()).flat_map(|index| lists.iter().map(move |list| &list[index])).collect();
        let (inputs, grads) = (dense(b, state.iter().copied()), dense(b, grads));
        let settings = [rate, decay, beta1, beta2, eps].map(|number| constant(number, Float32));
        let results = b.fused("FusedAdamw", || {
            let mut results = Vec::new();
            for ((old, grad), step) in inputs.chunks(lists.len()).zip(&grads).zip(steps) {
                let powers = powers(b, step, 1.0, [beta1 as f32, beta2 as f32])?;
                let new = adam_w(b, old, &unscaled(b, grad, scale)?, &powers, &settings, maximize)?;
                for (new, old) in new.iter().zip(old) {
                    let overflowed = b.reshape(overflowed.unwrap_or(&constant(0.0, Float32)), &[])?;
                    results.push(formula(
                        b,
                        "",
                        [new, old, &overflowed],
                        |[new, old, flag]| if flag == 0.0 { new } else { old },
                    )?);
                }
            }
            Ok(results)
        })?;
        b.give_all(&results, &state)
    };
    aclnnFusedSgd(
        xs: InOutList[FLOATS], grads: InOutList[FLOATS], velocities: Option<InOutList>[FLOATS], scale: Option<In>[F32],
        decay: f32, momentum: f32, rate: f32, dampening: f32, nesterov: bool, maximize: bool, is_first: bool,
    ) |b| {
        let sgd = Sgd { decay, momentum, rate, dampening, nesterov, maximize, is_first };
        sgd.step(b, [xs, grads, velocities.unwrap_or_default()], present(scale))
    };

    aclnnForeachNonFiniteCheckAndUnscale(grads: InOutList[FLOATS], found: InOut[F32], inverse: In[F32]) |b| {
        let (inputs, inverse) = (dense(b, grads), b.reshape(inverse, &[])?);
        let results = b.fused("ForeachNonFiniteCheckAndUnscale", || {
            let flag = b.own("", &[found].into_iter().chain(&inputs).collect::<Vec<_>>(), |call| {
                let are_finite =
                    call.inputs[1..].iter().flatten().all(|grad| grad.floats().iter().all(|it| it.is_finite()));
                Ok(vec![if are_finite { call.scalar(0)? } else { Tensor::full(Float32, &[], 1.0) }])
            });
            inputs.iter().map(|grad| b.map("Mul", &[grad, &inverse])).chain([flag.like(found)]).collect()
        })?;
        b.give_all(&results, &grads.iter().chain([found]).collect::<Vec<_>>())
    };
    aclnnAmpUpdateScale(
        scale: In[FLOATS], good_steps: In[I32], found: In[FLOATS], growth: f64, backoff: f64, interval: i64,
        new_scale: Out[FLOATS], new_good_steps: Out[I32],
    ) |b| {
        let update = move |call: &Call| {
            let (scale, good_steps) = (f64::from(call.float_input(0)?), call.int_input(1)? + 1);
            let (scale, good_steps) = match (scale * growth) as f32 {
                _ if call.float_input(2)? != 0.0 => ((scale * backoff) as f32, 0),
                grown if good_steps == interval => (if grown.is_finite() { grown } else { scale as f32 }, 0),
                _ => (scale as f32, good_steps),
            };
            Ok(vec![Tensor::from_floats(&[], vec![scale]), Tensor::from_ints(&[], vec![good_steps])])
        };
        let step = b.own("AmpUpdateScale", &[scale, good_steps, found], update);
        b.give_all(
            &step.results([(scale.dtype, &scale.shape), (Int32, &good_steps.shape)])?,
            &[new_scale, new_good_steps],
        )
    };
}

fn dense<'a>(b: &Builder, tensors: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
    tensors.into_iter().map(|tensor| b.dense(tensor)).collect()
}

fn unscaled(b: &Builder, grad: &Value, scale: Option<&Value>) -> Result<Value> {
    scale.map_or(Ok(grad.clone()), |scale| b.map("RealDiv", &[grad, &b.reshape(scale, &[])?]))
}

/// Each beta to the power of the steps before this one, which are `step - ahead`.
fn powers(b: &Builder, step: &Value, ahead: f32, betas: [f32; 2]) -> Result<[Value; 2]> {
    let step = b.cast(&b.reshape(step, &[])?, Float32);
    let [first, second] = betas.map(|beta| formula(b, "", [&step], move |[step]| beta.powf(step - ahead)));
    Ok([first?, second?])
}

/// The new `state`: the parameter, both moments and, for AMSGrad, the largest second moment so far.
///
/// `settings` are the rate, the decay, both betas and epsilon.
fn adam_w(
    b: &Builder,
    state: &[Value],
    grad: &Value,
    powers: &[Value; 2],
    settings: &[Value; 5],
    maximize: bool,
) -> Result<Vec<Value>> {
    state.iter().try_for_each(|it| expect("the state", it, &grad.shape))?;
    let inputs: Vec<_> = state[..3].iter().chain(powers).chain(settings).chain([grad]).chain(state.get(3)).collect();
    let step = b.kernel("ApplyAdamW", &inputs).attr("amsgrad", state.len() > 3).attr("maximize", maximize);
    let mut results = step.result_list(&state[..3].iter().map(|it| (it.dtype, &it.shape[..])).collect::<Vec<_>>())?;
    if let Some(peak) = state.get(3) {
        results.push(b.map("Maximum", &[peak, &results[2]])?);
    }
    Ok(results)
}

#[derive(Clone, Copy)]
struct Sgd {
    decay: f32,
    momentum: f32,
    rate: f32,
    dampening: f32,
    nesterov: bool,
    maximize: bool,
    is_first: bool,
}

impl Sgd {
    /// With a loss scale, the unscaled gradients are written back.
    fn step(self, b: &Builder, lists: [&[Value]; 3], scale: Option<&Value>) -> Result {
        let Self { decay, momentum, rate, dampening, nesterov, maximize, is_first } = self;
        let [xs, grads, velocities] = lists.map(|list| dense(b, list));
        check!(grads.len() == xs.len() && [0, xs.len()].contains(&velocities.len()), "the lists must have one length");
        let mut outs = Vec::new();
        let results = b.fused("FusedSgd", || {
            let mut results = Vec::new();
            for (index, x) in xs.iter().enumerate() {
                let grad = unscaled(b, &grads[index], scale)?;
                let mut direction =
                    formula(b, "", [&grad, x], move |[grad, x]| decay * x + if maximize { -grad } else { grad })?;
                if scale.is_some() {
                    results.push(grad);
                    outs.push(&lists[1][index]);
                }
                if let Some(old) = velocities.get(index) {
                    let blend = move |[old, new]: [f32; 2]| {
                        if is_first { new } else { momentum * old + (1.0 - dampening) * new }
                    };
                    let velocity = formula(b, "", [old, &direction], blend)?;
                    let ahead =
                        move |[grad, velocity]: [f32; 2]| if nesterov { grad + momentum * velocity } else { velocity };
                    direction = formula(b, "", [&direction, &velocity], ahead)?;
                    results.push(velocity);
                    outs.push(&lists[2][index]);
                }
                results.push(formula(b, "", [x, &direction], move |[x, direction]| x - rate * direction)?);
                outs.push(&lists[0][index]);
            }
            Ok(results)
        })?;
        b.give_all(&results, &outs)
    }
}
