//! The tanh approximation of GELU, as GPT-2 writes it.

use std::f64::consts::FRAC_2_PI;

use jumar_ir::call;
use jumar_ir::handles::aten;

use self::name::*;
use super::found::{REMOVED, names};
use super::pattern::{Pattern, input, op};
use super::{Fusion, have_shape, promoted};

names!(DY, X);

const CUBIC: f64 = 0.044715;

pub(super) fn fusions() -> Vec<Fusion> {
    vec![
        Fusion {
            pattern: input(X) * 0.5 * (tanh() + 1.0),
            accepts: |g, found, ty, _| have_shape(g, found, &[X], &ty.shape),
            build: |b, found, ty, _| {
                let [x] = promoted(b, found, [X], ty)?;
                b.make(call!(aten::Gelu(x, "tanh")))
            },
        },
        Fusion {
            pattern: gradient(),
            accepts: |g, found, ty, _| have_shape(g, found, &[X, DY], &ty.shape),
            build: |b, found, ty, _| {
                let [dy, x] = promoted(b, found, [DY, X], ty)?;
                b.make(call!(aten::GeluBackward(dy, x, "tanh")))
            },
        },
    ]
}

fn tanh() -> Pattern {
    op(aten::Tanh, [(input(X) + input(X).pow(3.0) * CUBIC) * FRAC_2_PI.sqrt()]).named(REMOVED)
}

fn gradient() -> Pattern {
    let (x, dy) = (|| input(X), || input(DY));
    let inner = || op(aten::TanhBackward, [dy() * (x() * 0.5), tanh()]) * FRAC_2_PI.sqrt();
    let (linear, cubic, gate) = (inner, || inner() * CUBIC * (x().pow(2.0) * 3.0), || dy() * (tanh() + 1.0) * 0.5);
    // Autograd adds the terms in the reverse of the order in which the user wrote the uses of `x`.
    (linear() + cubic() + gate()).or(linear() + gate() + cubic()).or(gate() + cubic() + linear())
}
