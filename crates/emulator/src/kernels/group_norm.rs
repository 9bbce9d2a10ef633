//! Group normalisation, and instance normalisation in one piece.

use super::activation::sigmoid;
use super::batch_norm::{INSTANCE_EPSILON, inverse_deviation};
use super::compute::map;
use super::layer_norm::{Backward, Normalised};
use super::shape::{count, expect, fit, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("GroupNorm", |c| grouped(c).map(|norm| vec![norm.y, norm.mean, norm.variance])),
    Kernel::new("GroupNormV2", |c| grouped(c).map(Normalised::with_inverse)),
    Kernel::new("GroupNormSwish", group_norm_swish),
    Kernel::new("GroupNormGrad", group_norm_grad),
    Kernel::new("InstanceNorm", instance_norm),
    Kernel::new("InstanceNormGrad", instance_norm_grad),
];

/// The view of a tensor as `[samples, groups, channels in a group, places]`.
struct Groups([usize; 4]);

impl Groups {
    /// Without `num_groups`, each channel is a group.
    fn new(call: &Call, x: &Tensor) -> Result<Self> {
        require!(x.rank() >= 2 && !x.is_empty(), "x must have a batch and channels, not shape {:?}", x.shape());
        let channels = x.shape()[1];
        let groups =
            if call.op.attr("num_groups").is_some() { sizes(&[call.int("num_groups")?])?[0] } else { channels };
        require!(channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
        Ok(Self([x.shape()[0], groups, channels / groups, count(&x.shape()[2..])]))
    }

    fn parameter(&self, x: &Tensor) -> Result<Tensor> {
        Ok(fit("gamma or beta", x, &[self.0[1] * self.0[2]])?.reshaped(&[self.0[1], self.0[2], 1]))
    }

    fn statistic(&self, x: &Tensor) -> Result<Tensor> {
        require!(x.len() == self.0[0] * self.0[1], "a statistic of shape {:?} does not fit the groups", x.shape());
        Ok(x.reshaped(&[self.0[0], self.0[1], 1, 1]))
    }

    fn normalise(call: &Call, epsilon: f32) -> Result<Normalised> {
        let [x, gamma, beta] = call.first()?;
        let groups = Self::new(call, x)?;
        let parameters = [&groups.parameter(gamma)?, &groups.parameter(beta)?];
        let norm = Normalised::new(&x.reshaped(&groups.0), &[2, 3], parameters, epsilon)?;
        Ok(Normalised { y: norm.y.reshaped(x.shape()), ..norm })
    }

    fn grads(call: &Call, [dy, x, inverse, mean, gamma]: [&Tensor; 5]) -> Outputs {
        expect("dy", dy, x.shape())?;
        let groups = Self::new(call, x)?;
        let (inverse, mean) = (groups.statistic(inverse)?, groups.statistic(mean)?);
        let inputs = [&dy.reshaped(&groups.0), &x.reshaped(&groups.0), &inverse, &mean, &groups.parameter(gamma)?];
        let grads = Backward::new(inputs)?.all()?;
        Ok(grads.iter().zip([x, gamma, gamma]).map(|(grad, like)| grad.reshaped(like.shape())).collect())
    }
}

/// The kernels take the channels first whatever `data_format` says, and their statistics flat or by sample.
fn grouped(call: &Call) -> Result<Normalised> {
    let norm = Groups::normalise(call, call.float("eps")?)?;
    let flat = call.declared(1).is_ok_and(|mean| mean.shape.len() == 1);
    let shaped = |x: Tensor| if flat { x.reshaped(&[x.len()]) } else { x };
    Ok(Normalised {
        y: norm.y,
        mean: shaped(norm.mean),
        variance: shaped(norm.variance),
        inverse: shaped(norm.inverse),
    })
}

fn group_norm_swish(call: &Call) -> Outputs {
    let (mut norm, scale) = (grouped(call)?, call.float("swish_scale")?);
    if call.flag("activate_swish")? {
        norm.y = map([&norm.y], |[y]| y * sigmoid(scale * y))?;
    }
    Ok(norm.with_inverse())
}

fn group_norm_grad(call: &Call) -> Outputs {
    let [dy, mean, inverse, x, gamma] = call.first()?;
    let mut grads = Groups::grads(call, [dy, x, inverse, mean, gamma])?;
    for (index, name) in ["dx_is_require", "dgamma_is_require", "dbeta_is_require"].into_iter().enumerate() {
        if !call.flag(name)? {
            grads[index] = call.unwritten(index);
        }
    }
    Ok(grads)
}

fn instance_norm(call: &Call) -> Outputs {
    call.channels_first()?;
    Groups::normalise(call, call.float("epsilon")?).map(|norm| vec![norm.y, norm.mean, norm.variance])
}

fn instance_norm_grad(call: &Call) -> Outputs {
    let [dy, x, variance, mean, gamma] = call.first()?;
    Groups::grads(call, [dy, x, &inverse_deviation(variance, INSTANCE_EPSILON)?, mean, gamma])
}
