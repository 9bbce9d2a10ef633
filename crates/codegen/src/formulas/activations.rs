//! Activations and their gradients.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use jumar_ir::{DType, Scalar};

use super::{Table, each};
use crate::expr::Unary;
use crate::refusal::{Refusal, Result};
use crate::site::Site;
use crate::term::Term;

/// The normal distribution's density at zero.
const PEAK: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
/// The tanh approximation of GELU is `x · sigmoid(LINEAR · x + CUBIC · x³)`.
const LINEAR: f64 = 4.0 * PEAK;
const CUBIC: f64 = 0.044715 * LINEAR;

pub(super) const TABLE: Table = &[
    ("Relu aclnnRelu", |s| each(s, |[x]| x.max(0.0))),
    ("ReluGrad", |s| each(s, |[dy, x]| x.le(0.0).pick(0.0, dy))),
    ("aclnnThresholdBackward ThresholdGradV2D", |s| each(s, |[dy, x]| x.le(s.float("threshold")).pick(0.0, dy))),
    ("Relu6", |s| each(s, |[x]| x.max(0.0).min(6.0))),
    ("Relu6Grad", |s| each(s, |[dy, x]| between(x, 0.0, 6.0, dy))),
    ("aclnnHardtanhBackward", |s| {
        let [low, high] = ["min", "max"].map(|name| s.float(name));
        // Kernels differ in whether they round the bounds.
        let is_exact = |bound| Scalar::Float(bound).rounded_to(s.types[0].dtype).as_f64() as f32 == bound as f32;
        if is_exact(low) && is_exact(high) { each(s, |[dy, x]| between(x, low, high, dy)) } else { Err(Refusal::Op) }
    }),
    ("LeakyRelu", |s| each(s, |[x]| x.gt(0.0).pick(x, x * s.float_or("negative_slope", 0.0)))),
    ("aclnnLeakyRelu", |s| each(s, |[x]| x.gt(0.0).pick(x, x * s.float("negativeSlope")))),
    ("LeakyReluGrad", |s| each(s, |[dy, x]| x.gt(0.0).pick(dy, dy * s.float_or("negative_slope", 0.0)))),
    ("aclnnLeakyReluBackward", |s| each(s, |[dy, x]| x.gt(0.0).pick(dy, dy * s.float("negativeSlope")))),
    ("Sigmoid aclnnSigmoid", |s| each(s, |[x]| sigmoid(x))),
    ("SigmoidGrad", |s| each(s, |[y, dy]| dy * (1.0 - y) * y)),
    ("aclnnSigmoidBackward", |s| each(s, |[dy, y]| dy * (1.0 - y) * y)),
    ("Tanh aclnnTanh", |s| each(s, |[x]| tanh(x))),
    ("TanhGrad", |s| each(s, |[y, dy]| dy * (1.0 - y * y))),
    ("aclnnTanhBackward", |s| each(s, |[dy, y]| dy * (1.0 - y * y))),
    ("aclnnSilu", |s| each(s, |[x]| x / ((-x).exp() + 1.0))),
    ("Swish", |s| each(s, |[x]| x / ((x * -s.float_or("scale", 1.0)).exp() + 1.0))),
    ("SiluGrad aclnnSiluBackward", |s| each(s, |[dy, x]| dy * sigmoid(x) * (x * (1.0 - sigmoid(x)) + 1.0))),
    ("HardSwish aclnnHardswish", |s| each(s, |[x]| x * (x + 3.0).max(0.0).min(6.0) / 6.0)),
    ("aclnnHardsigmoid", |s| each(s, |[x]| (x + 3.0).max(0.0).min(6.0) / 6.0)),
    ("Gelu aclnnGelu", |s| gelu(s, true)),
    ("aclnnGeluV2", |s| gelu(s, s.int("approximate") != 0)),
    ("GeluGrad", |s| gelu_backward(s, true)),
    ("aclnnGeluBackwardV2", |s| gelu_backward(s, s.str("approximate") == "tanh")),
];

fn between<'t>(x: Term<'t>, low: f64, high: f64, inside: Term<'t>) -> Term<'t> {
    x.le(low).pick(0.0, x.ge(high).pick(0.0, inside))
}

fn sigmoid(x: Term<'_>) -> Term<'_> {
    1.0 / ((-x).exp() + 1.0)
}

/// The vendor's expansion is the quotient alone, which loses the digits of a small result. There the series serves.
fn tanh(x: Term<'_>) -> Term<'_> {
    let series = x * (x * x).polynomial(&[62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    x.abs().lt(0.3).pick(series, 1.0 - 2.0 / ((x * 2.0).exp() + 1.0))
}

fn gelu(s: &Site<'_>, is_approximate: bool) -> Result<()> {
    each(s, |[x]| if is_approximate { x / odds_plus_one(x) } else { x * normal_cdf(x, s.types[0].dtype) })
}

fn gelu_backward(s: &Site<'_>, is_approximate: bool) -> Result<()> {
    each(s, |[dy, x]| {
        if !is_approximate {
            return dy * (normal_cdf(x, s.types[0].dtype) + x * bell(x) * PEAK);
        }
        let share = 1.0 / odds_plus_one(x);
        dy * (share + share * (1.0 - share) * x * (x * x * (3.0 * CUBIC) + LINEAR))
    })
}

fn odds_plus_one(x: Term<'_>) -> Term<'_> {
    (x * (x * x * -CUBIC - LINEAR)).exp() + 1.0
}

fn bell(x: Term<'_>) -> Term<'_> {
    (x * x * -0.5).exp()
}

/// For a 16-bit result, formula 26.2.17 of Abramowitz and Stegun, which is within 1e-7 and far cheaper than `erf`.
fn normal_cdf(x: Term<'_>, dtype: DType) -> Term<'_> {
    if dtype == DType::F32 {
        return (x * FRAC_1_SQRT_2).apply(Unary::Erf) * 0.5 + 0.5;
    }
    const SCALE: f64 = 0.2316419;
    let t = (1.0 / SCALE) / (x.abs() + 1.0 / SCALE);
    let series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530].map(|it| it * PEAK);
    let tail = t.polynomial(&series) * t * bell(x);
    x.lt(0.0).pick(tail, 1.0 - tail)
}
