//! The gradients of elementwise ops. Ties and poles follow PyTorch.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use jumar_ir::{Family, args};

use super::site::{Gradients, Site, Term};

pub(super) fn rule<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    if s.family() != Family::Elementwise {
        return None;
    }
    unary(s).map(|gradient| vec![gradient]).or_else(|| activation(s)).or_else(|| of_several(s))
}

fn unary<'s>(s: &'s Site<'s>) -> Option<Term<'s>> {
    let (x, y, grad) = s.usual();
    let one_minus_square = || x.square().with("rsub", 1);
    let bell = || (-x.square()).apply("exp") * FRAC_2_SQRT_PI;
    Some(match s.op().name() {
        "aten.neg" => -grad,
        "aten.abs" => grad * x.apply("sign"),
        "aten.sign" | "aten.floor" | "aten.ceil" | "aten.round" | "aten.trunc" => grad.zeros(),
        "aten.sqrt" => grad / (y * 2),
        "aten.rsqrt" => grad * -0.5 * y.with("pow", 3),
        "aten.reciprocal" => -grad * y.square(),
        "aten.exp" => grad * y,
        "aten.expm1" => grad * (y + 1),
        "aten.log" => grad / x,
        "aten.log1p" => grad / (x + 1),
        "aten.log2" => grad / (x * LN_2),
        "aten.log10" => grad / (x * LN_10),
        "aten.sin" => grad * x.apply("cos"),
        "aten.cos" => grad * -x.apply("sin"),
        "aten.tan" => grad * (y.square() + 1),
        "aten.asin" => grad * one_minus_square().apply("rsqrt"),
        "aten.acos" => grad * -one_minus_square().apply("rsqrt"),
        "aten.atan" => grad / (x.square() + 1),
        "aten.sinh" => grad * x.apply("cosh"),
        "aten.cosh" => grad * x.apply("sinh"),
        "aten.asinh" => grad * (x.square() + 1).apply("rsqrt"),
        "aten.acosh" => grad * (x.square() - 1).apply("rsqrt"),
        "aten.atanh" => grad / one_minus_square(),
        "aten.erf" => grad * bell(),
        "aten.erfc" => -grad * bell(),
        "aten.erfinv" => grad * y.square().apply("exp") / FRAC_2_SQRT_PI,
        "aten.lgamma" => grad * x.apply("digamma"),
        "aten.digamma" => grad * trigamma(x),
        _ => return None,
    })
}

fn activation<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    let (x, y, grad) = s.usual();
    let own = |args| s.backward(&format!("{}_backward", s.op()), args);
    Some(match s.op().name() {
        "aten.relu" => s.backward("aten.threshold_backward", args![grad, y, 0]),
        "aten.sigmoid" | "aten.tanh" => own(args![grad, y]),
        "aten.silu" | "aten.mish" | "aten.hardswish" | "aten.hardsigmoid" | "aten.gelu" | "aten.hardtanh"
        | "aten.softplus" => own(args![grad]),
        "aten.leaky_relu" => own(args![grad; self_is_result = false]),
        "aten.elu" => own(args![grad; is_result = false, self_or_result = x]),
        "aten.log_sigmoid" => own(args![grad, x, x]),
        _ => return None,
    })
}

fn of_several<'s>(s: &'s Site<'s>) -> Option<Gradients<'s>> {
    let (x, y, grad) = s.usual();
    let other = || s.term("other");
    let shared_on_ties = |loses: &str| x.with(loses, other()).select(0, x.with("eq", other()).select(grad / 2, grad));
    Some(match s.op().name() {
        "aten.add" => vec![grad, grad.scaled(s.float("alpha"))],
        "aten.sub" => vec![grad, (-grad).scaled(s.float("alpha"))],
        "aten.mul" => vec![grad * other(), grad * x],
        "aten.div" => vec![grad / other(), -grad * (y / other())],
        "aten.floor_divide" => vec![grad.zeros(), grad.zeros()],
        "aten.remainder" => vec![grad, -grad * x.with("floor_divide", other())],
        "aten.fmod" => vec![grad, -grad * (x / other()).apply("trunc")],
        "aten.maximum" => vec![shared_on_ties("lt"), shared_on_ties("gt")],
        "aten.minimum" => vec![shared_on_ties("gt"), shared_on_ties("lt")],
        "aten.atan2" => {
            let radius = x.square() + other().square();
            let share = radius.with("eq", 0).select(0, grad / radius);
            vec![share * other(), -share * x]
        }
        "aten.pow" => power(s),
        "aten.clamp" => clamp(s),
        "aten.where" => vec![s.none(), x.select(grad, 0), x.select(0, grad)],
        _ => return None,
    })
}

fn power<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, y, grad), exponent) = (s.usual(), s.term("exponent"));
    match exponent.number() {
        Some(0.0) => vec![grad.zeros()],
        Some(2.0) => vec![grad * (x * 2)],
        Some(number) => vec![grad * (x.with("pow", number - 1.0) * number)],
        None => vec![
            exponent.with("eq", 0).select(0, grad * (x.with("pow", exponent - 1) * exponent)),
            grad * (x.with("eq", 0) & exponent.with("ge", 0)).select(0, y * x.apply("log")),
        ],
    }
}

fn clamp<'s>(s: &'s Site<'s>) -> Gradients<'s> {
    let ((x, _, grad), low, high) = (s.usual(), s.term("min"), s.term("max"));
    let masks = match (s.has("min"), s.has("max")) {
        (true, true) => [
            x.with("ge", low) & x.with("le", high),
            x.with("lt", low) & low.with("lt", high),
            x.with("gt", high) | high.with("lt", low),
        ],
        (true, false) => [x.with("ge", low), x.with("lt", low), x.with("lt", low)],
        (false, _) => [x.with("le", high), x.with("gt", high), x.with("gt", high)],
    };
    masks.map(|mask| mask.select(grad, 0)).into()
}

/// No kernel gives it: reflect to above one half, step up by the recurrence, and end with the asymptotic series.
fn trigamma(x: Term<'_>) -> Term<'_> {
    const STEPS: i64 = 6;
    let is_reflected = x.with("lt", 0.5);
    let near = is_reflected.select(x.with("rsub", 1), x);
    let inverse = (near + STEPS).apply("reciprocal");
    let series = (((inverse.square() / 42 - 1.0 / 30.0) * inverse.square() + 1.0 / 6.0) * inverse + 0.5) * inverse + 1;
    let total = (0..STEPS).fold(series * inverse, |total, step| total + (near + step).square().apply("reciprocal"));
    // Taking the whole part away first keeps the digits that matter near a pole.
    let angle = (x - x.apply("round")) * PI;
    is_reflected.select(angle.apply("sin").square().apply("reciprocal") * (PI * PI) - total, total)
}
