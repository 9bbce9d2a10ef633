//! Group normalisation.

use super::activation::sigmoid;
use super::compute::map;
use super::layer_norm::Normalised;
use super::shape::{count, fit, sizes};
use super::{Call, Kernel, Outputs, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] =
    &[Kernel::new("GroupNorm", group_norm), Kernel::new("GroupNormSwish", with_swish)];

/// The kernel takes the channels first whatever `data_format` says, and gives its statistics flat or by sample.
fn group_norm(call: &Call) -> Outputs {
    let ([x, gamma, beta], groups) = (call.first()?, sizes(&[call.int("num_groups")?])?[0]);
    require!(x.rank() >= 2 && !x.is_empty(), "x must have a batch and channels, not shape {:?}", x.shape());
    let channels = x.shape()[1];
    require!(channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
    let shape = [x.shape()[0], groups, channels / groups, count(&x.shape()[2..])];
    let parameter = |name, x| fit(name, x, &[channels]).map(|x| x.reshaped(&[groups, shape[2], 1]));
    let parameters = [&parameter("gamma", gamma)?, &parameter("beta", beta)?];
    let Normalised { y, mean, variance, .. } =
        Normalised::new(&x.reshaped(&shape), &[2, 3], parameters, call.float("eps")?)?;
    let flat = call.declared(1).is_ok_and(|mean| mean.shape.len() == 1);
    let [mean, variance] = [mean, variance].map(|x: Tensor| if flat { x.reshaped(&[x.len()]) } else { x });
    Ok(vec![y.reshaped(x.shape()), mean, variance])
}

/// This one gives the inverse deviation, and not the variance.
fn with_swish(call: &Call) -> Outputs {
    let (results, eps, steepness) = (group_norm(call)?, call.float("eps")?, call.float("swish_scale")?);
    let is_activated = call.flag("activate_swish")?;
    let y = map([&results[0]], |[y]| if is_activated { y * sigmoid(steepness * y) } else { y })?;
    Ok(vec![y, results[1].clone(), map([&results[2]], |[variance]| (variance + eps).sqrt().recip())?])
}
