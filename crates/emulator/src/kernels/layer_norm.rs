//! Layer and RMS normalisation.

use super::batch_norm::inverse_deviation;
use super::compute::{add, map, mean, mul, sum_to};
use super::shape::{axis, broadcast, expect, fit, reduced, sizes};
use super::{Call, Kernel, Outputs, Result, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("LayerNorm", |c| from_axes(c).map(|norm| vec![norm.y, norm.mean, norm.variance])),
    Kernel::new("LayerNormV3", |c| from_axes(c).map(Normalised::with_inverse)),
    Kernel::new("AddLayerNorm", add_layer_norm),
    Kernel::new("LayerNormGrad", |c| Backward::from_variance(c)?.all()),
    Kernel::new("LayerNormGradV3", |c| Backward::from_inverse(c)?.all()),
    Kernel::new("LayerNormXBackpropV3", |c| Backward::from_inverse(c)?.input_only()),
    Kernel::new("LayerNormBetaGammaBackpropV2", |c| {
        parameter_grads(c.input(0)?, c.input(1)?, &sizes(c.ints("shape_gamma")?)?)
    }),
    Kernel::new("AddLayerNormGrad", add_layer_norm_grad),
    Kernel::new("RmsNorm", |c| rms_norm(c, c.input(0)?, c.input(1)?)),
    Kernel::new("AddRmsNorm", |c| {
        let x = residual(c, 0)?;
        Ok([rms_norm(c, &x, c.input(2)?)?, vec![x]].concat())
    }),
    Kernel::new("RmsNormGrad", rms_norm_grad),
];

/// LayerNormGrad has no epsilon attribute: it uses this, whatever the forward op used.
const FIXED_EPSILON: f32 = 1e-12;

pub struct Normalised {
    pub y: Tensor,
    pub mean: Tensor,
    pub variance: Tensor,
    inverse: Tensor,
}

impl Normalised {
    pub fn new(x: &Tensor, axes: &[usize], [gamma, beta]: [&Tensor; 2], epsilon: f32) -> Result<Self> {
        let centre = mean(x, axes)?;
        let variance = mean(&map([x, &centre], |[x, mean]| (x - mean) * (x - mean))?, axes)?;
        let inverse = inverse_deviation(&variance, epsilon)?;
        let y = map([x, &centre, &inverse, gamma, beta], |[x, mean, inverse, gamma, beta]| {
            (x - mean) * inverse * gamma + beta
        })?;
        Ok(Self { y, mean: centre, variance, inverse })
    }

    fn with_inverse(self) -> Vec<Tensor> {
        vec![self.y, self.mean, self.inverse]
    }
}

/// The last axes of `x`, which must have the sizes of a parameter of `shape`.
fn trailing(x: &Tensor, shape: &[usize]) -> Result<Vec<usize>> {
    require!(x.shape().ends_with(shape), "x {:?} does not end in the normalised shape {shape:?}", x.shape());
    Ok((x.rank() - shape.len()..x.rank()).collect())
}

fn from_axes(call: &Call) -> Result<Normalised> {
    let [x, gamma, beta] = call.first()?;
    let axes: Vec<_> = (axis(call.int("begin_norm_axis")?, x.rank())?..x.rank()).collect();
    let shape = &x.shape()[axis(call.int("begin_params_axis")?, x.rank())?..];
    Normalised::new(x, &axes, [&fit("gamma", gamma, shape)?, &fit("beta", beta, shape)?], call.float("epsilon")?)
}

/// The sum of input `first` and the next.
fn residual(call: &Call, first: usize) -> Result<Tensor> {
    let (a, b) = (call.input(first)?, call.input(first + 1)?);
    expect("x2", b, a.shape())?;
    add(a, b)
}

fn add_layer_norm(call: &Call) -> Outputs {
    let (x, gamma, beta) = (add(&residual(call, 0)?, &call.input_or(4, 0.0))?, call.input(2)?, call.input(3)?);
    expect("beta", beta, gamma.shape())?;
    let norm = Normalised::new(&x, &trailing(&x, gamma.shape())?, [gamma, beta], call.float("epsilon")?)?;
    let x = if call.flag("additional_output")? { x } else { call.unwritten(3) };
    Ok([norm.with_inverse(), vec![x]].concat())
}

/// What the gradients of a normalisation are made from.
struct Backward {
    dy: Tensor,
    gamma: Tensor,
    inverse: Tensor,
    normalised: Tensor,
    axes: Vec<usize>,
}

impl Backward {
    /// The statistics have one element along each normalised axis.
    fn new([dy, x, inverse, mean, gamma]: [&Tensor; 5]) -> Result<Self> {
        expect("dy", dy, x.shape())?;
        let fits = mean.rank() == x.rank() && broadcast(&[x.shape(), mean.shape(), gamma.shape()])? == x.shape();
        require!(fits, "mean {:?} and gamma {:?} do not fit x {:?}", mean.shape(), gamma.shape(), x.shape());
        expect("the variance or rstd", inverse, mean.shape())?;
        let normalised = map([x, mean, inverse], |[x, mean, inverse]| (x - mean) * inverse)?;
        let axes = (0..x.rank()).filter(|&axis| mean.shape()[axis] == 1).collect();
        Ok(Self { dy: dy.clone(), gamma: gamma.clone(), inverse: inverse.clone(), normalised, axes })
    }

    fn from_inverse(call: &Call) -> Result<Self> {
        Self::new(call.first()?)
    }

    fn from_variance(call: &Call) -> Result<Self> {
        let [dy, x, variance, mean, gamma] = call.first()?;
        Self::new([dy, x, &inverse_deviation(variance, FIXED_EPSILON)?, mean, gamma])
    }

    fn input_grad(&self) -> Result<Tensor> {
        let grad = mul(&self.dy, &self.gamma)?;
        let (shift, slope) = (mean(&grad, &self.axes)?, mean(&mul(&grad, &self.normalised)?, &self.axes)?);
        let terms = [&grad, &self.normalised, &shift, &slope, &self.inverse];
        map(terms, |[grad, normalised, shift, slope, inverse]| (grad - shift - normalised * slope) * inverse)
    }

    fn input_only(self) -> Outputs {
        Ok(vec![self.input_grad()?, self.normalised])
    }

    /// The gradients of the input, of gamma and of beta.
    fn all(self) -> Outputs {
        Ok([vec![self.input_grad()?], parameter_grads(&self.dy, &self.normalised, self.gamma.shape())?].concat())
    }
}

fn parameter_grads(dy: &Tensor, normalised: &Tensor, shape: &[usize]) -> Outputs {
    expect("res_for_gamma", normalised, dy.shape())?;
    require!(broadcast(&[dy.shape(), shape])? == dy.shape(), "gamma {shape:?} does not fit dy {:?}", dy.shape());
    Ok(vec![sum_to(&mul(dy, normalised)?, shape), sum_to(dy, shape)])
}

fn add_layer_norm_grad(call: &Call) -> Outputs {
    let [dy, _, _, inverse, mean, gamma] = call.first()?;
    let mut grads = Backward::new([dy, &residual(call, 1)?, inverse, mean, gamma])?.all()?;
    grads[0] = add(&grads[0], &call.input_or(6, 0.0))?;
    Ok(grads)
}

fn rms_norm(call: &Call, x: &Tensor, gamma: &Tensor) -> Outputs {
    let inverse = inverse_deviation(&mean(&mul(x, x)?, &trailing(x, gamma.shape())?)?, call.float("epsilon")?)?;
    Ok(vec![map([x, &inverse, gamma], |[x, inverse, gamma]| x * inverse * gamma)?, inverse])
}

fn rms_norm_grad(call: &Call) -> Outputs {
    let [dy, x, inverse, gamma] = call.first()?;
    expect("dy", dy, x.shape())?;
    let axes = trailing(x, gamma.shape())?;
    let inverse = fit("rstd", inverse, &reduced(x.shape(), &axes, true))?;
    let (grad, normalised) = (mul(dy, gamma)?, mul(x, &inverse)?);
    let slope = mean(&mul(&grad, &normalised)?, &axes)?;
    let dx = map([&grad, &normalised, &slope, &inverse], |[grad, x, slope, inverse]| (grad - x * slope) * inverse)?;
    Ok(vec![dx, sum_to(&mul(dy, &normalised)?, gamma.shape())])
}
