//! Elementwise arithmetic, comparisons and logic.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::compute::{add, floats, ints, is_integral, larger, map, map_as, numbers, smaller};
use super::shape::expect;
use super::{Call, Kernel, Outputs, emulates, require};
use crate::tensor::Tensor;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::lanewise("Abs", |c| numbers(c, |[x]| x.abs(), |[x]| x.wrapping_abs())),
    Kernel::lanewise("Neg", |c| numbers(c, |[x]| -x, |[x]| x.wrapping_neg())),
    Kernel::lanewise("Sign", |c| numbers(c, |[x]| sign(x), |[x]| x.signum())),
    Kernel::lanewise("Square", |c| numbers(c, |[x]| x * x, |[x]| x.wrapping_mul(x))),
    Kernel::lanewise("Sqrt", |c| floats(c, |[x]| x.sqrt())),
    Kernel::lanewise("Rsqrt", |c| floats(c, |[x]| x.sqrt().recip())),
    Kernel::lanewise("Reciprocal", |c| floats(c, |[x]| x.recip())),
    Kernel::lanewise("Ceil", |c| rounding(c, f32::ceil)),
    Kernel::lanewise("Floor", |c| rounding(c, f32::floor)),
    Kernel::lanewise("Trunc", |c| rounding(c, f32::trunc)),
    Kernel::lanewise("Round", round),
    Kernel::lanewise("Exp", exp),
    Kernel::lanewise("Log", log),
    Kernel::lanewise("Expm1", |c| function(c, f32::exp_m1)),
    Kernel::lanewise("Log1p", |c| function(c, f32::ln_1p)),
    Kernel::lanewise("Sin", |c| function(c, f32::sin)),
    Kernel::lanewise("Cos", |c| function(c, f32::cos)),
    Kernel::lanewise("Tan", |c| function(c, f32::tan)),
    Kernel::lanewise("Asin", |c| function(c, f32::asin)),
    Kernel::lanewise("Acos", |c| function(c, f32::acos)),
    Kernel::lanewise("Atan", |c| function(c, f32::atan)),
    Kernel::lanewise("Sinh", |c| function(c, f32::sinh)),
    Kernel::lanewise("Cosh", |c| function(c, f32::cosh)),
    Kernel::lanewise("Asinh", |c| function(c, libm::asinhf)),
    Kernel::lanewise("Acosh", |c| function(c, libm::acoshf)),
    Kernel::lanewise("Atanh", |c| function(c, libm::atanhf)),
    Kernel::lanewise("Erf", |c| function(c, libm::erff)),
    Kernel::lanewise("Erfc", |c| function(c, libm::erfcf)),
    Kernel::lanewise("Erfinv", |c| function(c, erfinv)),
    Kernel::lanewise("Lgamma", |c| function(c, libm::lgammaf)),
    Kernel::lanewise("Digamma", |c| function(c, |x| digamma(x.into()) as f32)),
    Kernel::lanewise("IsFinite", |c| function(c, |x| x.is_finite().into())),
    Kernel::lanewise("NanToNum", nan_to_num),
    Kernel::lanewise("Adds", |c| with_attr(c, "value", |x, value| x + value, i64::wrapping_add)),
    Kernel::lanewise("Muls", |c| with_attr(c, "value", |x, value| x * value, i64::wrapping_mul)),
    Kernel::lanewise("Add", |c| numbers(c, |[a, b]| a + b, |[a, b]| a.wrapping_add(b))),
    Kernel::lanewise("Sub", |c| numbers(c, |[a, b]| a - b, |[a, b]| a.wrapping_sub(b))),
    Kernel::lanewise("Mul", |c| numbers(c, |[a, b]| a * b, |[a, b]| a.wrapping_mul(b))),
    Kernel::lanewise("MulNoNan", |c| pair(c, |a, b| if b == 0.0 { 0.0 } else { a * b })),
    Kernel::lanewise("RealDiv", divide),
    Kernel::lanewise("FloorDiv", |c| numbers(c, |[a, b]| (a / b).floor(), floor_div)),
    Kernel::lanewise("FloorMod", |c| numbers(c, floor_mod, |[a, b]| a.wrapping_sub(floor_div([a, b]).wrapping_mul(b)))),
    Kernel::lanewise("Mod", |c| numbers(c, |[a, b]| a % b, |[a, b]| a.checked_rem(b).unwrap_or(-1))),
    Kernel::lanewise("Pow", |c| numbers(c, |[a, b]| pow(a, b), int_pow)),
    Kernel::lanewise("Maximum", |c| numbers(c, |[a, b]| larger(a, b), |[a, b]| a.max(b))),
    Kernel::lanewise("Minimum", |c| numbers(c, |[a, b]| smaller(a, b), |[a, b]| a.min(b))),
    Kernel::lanewise("Atan2", |c| pair(c, f32::atan2)),
    Kernel::lanewise("Xlogy", |c| pair(c, |a, b| if a == 0.0 { 0.0 } else { a * b.ln() })),
    Kernel::lanewise("LogAddExp", log_add_exp),
    Kernel::lanewise("Axpy", axpy),
    Kernel::lanewise("AxpyV2", |c| numbers(c, |[a, b, alpha]| a + b * alpha, |[a, b, alpha]| mul_add([b, alpha, a]))),
    Kernel::lanewise("FusedMulAddN", |c| numbers(c, |[a, b, c]| a * c + b, |[a, b, c]| mul_add([a, c, b]))),
    Kernel::lanewise("Addcmul", |c| {
        numbers(c, |[x, a, b, value]| x + a * b * value, |[x, a, b, value]| mul_add([a.wrapping_mul(b), value, x]))
    }),
    Kernel::lanewise("Addcdiv", |c| floats(c, |[x, a, b, value]| x + a / b * value)),
    Kernel::lanewise("Lerp", |c| floats(c, |[start, end, weight]| start + weight * (end - start))),
    Kernel::lanewise("AddN", add_n),
    Kernel::lanewise("ClipByValue", |c| {
        numbers(c, |[x, low, high]| larger(smaller(x, high), low), |[x, low, high]| x.min(high).max(low))
    }),
    Kernel::lanewise("ClipByValueV2", |c| {
        numbers(c, |[x, low, high]| smaller(larger(x, low), high), |[x, low, high]| x.max(low).min(high))
    }),
    Kernel::lanewise("Equal", |c| compare(c, &[Some(Equal)])).subtracting(difference),
    Kernel::lanewise("NotEqual", |c| compare(c, &[Some(Less), Some(Greater), None])).subtracting(difference),
    Kernel::lanewise("Less", |c| compare(c, &[Some(Less)])),
    Kernel::lanewise("LessEqual", |c| compare(c, &[Some(Less), Some(Equal)]))
        .subtracting(|c| map(c.first()?, |[a, b]| b - larger(a, b))),
    Kernel::lanewise("Greater", |c| compare(c, &[Some(Greater)])).subtracting(difference),
    Kernel::lanewise("GreaterEqual", |c| compare(c, &[Some(Greater), Some(Equal)])).subtracting(difference),
    Kernel::lanewise("IsClose", is_close),
    Kernel::lanewise("LogicalNot", |c| function(c, |x| (x == 0.0).into())),
    Kernel::lanewise("LogicalAnd", |c| pair(c, |a, b| (a != 0.0 && b != 0.0).into())),
    Kernel::lanewise("LogicalOr", |c| pair(c, |a, b| (a != 0.0 || b != 0.0).into())),
    Kernel::lanewise("Invert", |c| ints(c, |[x]| !x)),
    Kernel::lanewise("BitwiseAnd", |c| bits(c, |[a, b]| a & b)),
    Kernel::lanewise("BitwiseOr", |c| bits(c, |[a, b]| a | b)),
    Kernel::lanewise("BitwiseXor", |c| bits(c, |[a, b]| a ^ b)),
    Kernel::lanewise("LeftShift", |c| bits(c, |[a, b]| a << b.clamp(0, 63))),
    Kernel::lanewise("RightShift", |c| bits(c, |[a, b]| a >> b.clamp(0, 63))),
    Kernel::lanewise("Select", select),
    Kernel::lanewise("SelectV2", |c| choose(c.first()?)),
    Kernel::lanewise("MaskedFill", |c| choose([c.input(1)?, &c.scalar(2)?, c.input(0)?])),
    Kernel::lanewise("IndexFillD", |c| choose([c.input(1)?, c.input(0)?, c.input(2)?])),
    Kernel::new("TensorEqual", all_equal),
];

/// A function that costs more than a call does, and so needs no loop of its own.
pub fn function(call: &Call, f: fn(f32) -> f32) -> Outputs {
    floats(call, |[x]| f(x))
}

/// [`function`] for two operands.
fn pair(call: &Call, f: fn(f32, f32) -> f32) -> Outputs {
    floats(call, |[a, b]| f(a, b))
}

fn bits(call: &Call, f: fn([i64; 2]) -> i64) -> Outputs {
    ints(call, f)
}

pub fn sign(x: f32) -> f32 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

/// The device rounds a quotient of int64 toward zero, but one of narrower integers down.
fn divide(call: &Call) -> Outputs {
    let wide = call.input(0)?.dtype().size() == 8;
    numbers(call, |[a, b]| a / b, if wide { |[a, b]| a.checked_div(b).unwrap_or(-1) } else { floor_div })
}

fn mul_add([a, b, c]: [i64; 3]) -> i64 {
    a.wrapping_mul(b).wrapping_add(c)
}

fn floor_div([a, b]: [i64; 2]) -> i64 {
    a.checked_div(b).map_or(-1, |quotient| quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

fn floor_mod([a, b]: [f32; 2]) -> f32 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

fn pow(base: f32, exponent: f32) -> f32 {
    match exponent {
        2.0 => base * base,
        3.0 => base * base * base,
        _ => base.powf(exponent),
    }
}

fn int_pow([base, exponent]: [i64; 2]) -> i64 {
    match u32::try_from(exponent) {
        Ok(exponent) => base.wrapping_pow(exponent),
        Err(_) if base.unsigned_abs() == 1 => base.pow((exponent & 1) as u32),
        Err(_) => 0,
    }
}

fn rounding(call: &Call, f: fn(f32) -> f32) -> Outputs {
    numbers(call, |[x]| f(x), |[x]| x)
}

fn round(call: &Call) -> Outputs {
    let decimals = call.int("decimals")?;
    let unit = 10_f32.powf(decimals.unsigned_abs() as f32);
    let rounded = |[x]: [f32; 1]| {
        if decimals < 0 { (x / unit).round_ties_even() * unit } else { (x * unit).round_ties_even() / unit }
    };
    numbers(call, rounded, |[x]| x)
}

/// The natural logarithm of the attribute `base`, in which -1 stands for e.
fn log_base(call: &Call) -> super::Result<f32> {
    let base = call.float("base")?;
    require!(base > 0.0 || base == -1.0, "base must be positive or -1, not {base}");
    Ok(if base == -1.0 { 1.0 } else { base.ln() })
}

fn exp(call: &Call) -> Outputs {
    let (base, scale, shift) = (log_base(call)?, call.float("scale")?, call.float("shift")?);
    floats(call, |[x]| ((scale * x + shift) * base).exp())
}

fn log(call: &Call) -> Outputs {
    let (base, scale, shift) = (log_base(call)?, call.float("scale")?, call.float("shift")?);
    floats(call, |[x]| (scale * x + shift).ln() / base)
}

fn log_add_exp(call: &Call) -> Outputs {
    emulates!(call.float("scale")? == 1.0 && call.float("shift")? == 0.0, "scale and shift");
    let base = log_base(call)?;
    floats(call, |[a, b]| larger(a, b) + (if a == b { 0.0 } else { -(a - b).abs() * base }).exp().ln_1p() / base)
}

fn erfinv(y: f32) -> f32 {
    if y.abs() >= 1.0 {
        return if y.abs() == 1.0 { y * f32::INFINITY } else { f32::NAN };
    }
    // Newton's method, from a start that is below the root, where it cannot overshoot.
    let target = f64::from(y.abs());
    let mut x = (-(-target * target).ln_1p() * std::f64::consts::FRAC_PI_4).sqrt();
    for _ in 0..12 {
        x += (target - libm::erf(x)) * (x * x).exp() / std::f64::consts::FRAC_2_SQRT_PI;
    }
    (x as f32).copysign(y)
}

fn digamma(x: f64) -> f64 {
    use std::f64::consts::PI;
    match x {
        0.0 => -x.recip(),
        ..0.0 if x.fract() == 0.0 || x.is_infinite() => f64::NAN,
        ..0.0 => digamma(1.0 - x) - PI / (PI * x.fract()).tan(),
        ..10.0 => digamma(x + 1.0) - x.recip(),
        _ => x.ln() - 0.5 / x - x.powi(-2) / 12.0 + x.powi(-4) / 120.0 - x.powi(-6) / 252.0,
    }
}

fn nan_to_num(call: &Call) -> Outputs {
    let (nan, high, low) = (call.float("nan")?, call.float("posinf")?, call.float("neginf")?);
    floats(call, |[x]| match x {
        f32::INFINITY => high,
        f32::NEG_INFINITY => low,
        _ if x.is_nan() => nan,
        _ => x,
    })
}

fn with_attr(call: &Call, name: &str, float: impl Fn(f32, f32) -> f32 + Sync, int: fn(i64, i64) -> i64) -> Outputs {
    let value = call.float(name)?;
    if is_integral(call) { ints(call, |[x]| int(x, value as i64)) } else { floats(call, |[x]| float(x, value)) }
}

fn axpy(call: &Call) -> Outputs {
    let alpha = call.float("alpha")?;
    if is_integral(call) {
        ints(call, |[a, b]| mul_add([b, alpha as i64, a]))
    } else {
        floats(call, |[a, b]| a + b * alpha)
    }
}

fn add_n(call: &Call) -> Outputs {
    let terms = call.counted()?;
    let mut sum = terms[0].clone();
    for term in &terms[1..] {
        expect("every input", term, sum.shape())?;
        sum = if is_integral(call) {
            map_as([&sum, term], |[a, b]: [i64; 2]| a.wrapping_add(b))
        } else {
            add(&sum, term)
        }?;
    }
    Ok(vec![sum])
}

fn compare(call: &Call, accepted: &[Option<Ordering>]) -> Outputs {
    if is_integral(call) {
        ints(call, |[a, b]| accepted.contains(&a.partial_cmp(&b)).into())
    } else {
        // Without a branch, the loop is vectorised.
        let [less, equal, greater, unordered] =
            [Some(Less), Some(Equal), Some(Greater), None].map(|order| accepted.contains(&order));
        floats(call, |[a, b]| {
            let has_nan = a.is_nan() | b.is_nan();
            ((less & (a < b)) | (equal & (a == b)) | (greater & (a > b)) | (unordered & has_nan)).into()
        })
    }
}

fn difference(call: &Call) -> super::Result<Tensor> {
    map(call.first()?, |[a, b]| a - b)
}

fn all_equal(call: &Call) -> Outputs {
    let equal =
        call.input(0)?.shape() == call.input(1)?.shape() && !compare(call, &[Some(Equal)])?[0].ints().contains(&0);
    Ok(vec![Tensor::from_ints(&[], vec![equal.into()])])
}

fn is_close(call: &Call) -> Outputs {
    let (rtol, atol, equal_nan) = (call.float("rtol")?, call.float("atol")?, call.flag("equal_nan")?);
    floats(call, |[a, b]| {
        let near = (a - b).is_finite() && (a - b).abs() <= atol + rtol * b.abs();
        (a == b || near || (equal_nan && a.is_nan() && b.is_nan())).into()
    })
}

pub fn choose(inputs: [&Tensor; 3]) -> Outputs {
    Ok(vec![if inputs[2].dtype().is_float() {
        map_as(inputs, |[condition, a, b]: [f32; 3]| if condition != 0.0 { a } else { b })?
    } else {
        map_as(inputs, |[condition, a, b]: [i64; 3]| if condition != 0 { a } else { b })?
    }])
}

/// Unlike SelectV2, it broadcasts only the condition, and that along the trailing axes.
fn select(call: &Call) -> Outputs {
    let [condition, a, b] = call.first()?;
    expect("x2", b, a.shape())?;
    let mut shape = condition.shape().to_vec();
    require!(condition.len() == 1 || a.shape().starts_with(&shape), "condition {shape:?} does not fit {:?}", a.shape());
    shape.resize(a.rank(), 1);
    choose([&condition.reshaped(&shape), a, b])
}
