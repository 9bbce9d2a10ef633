//! The tanh approximation of GELU, as GPT-2 writes it.

use std::f64::consts::FRAC_2_PI;

use jumar_ir::args;

use super::pattern::{Pattern, input, op};
use super::{Fusion, REMOVED, have_shape, promoted};

const CUBIC: f64 = 0.044715;

pub(super) fn fusions() -> Vec<Fusion> {
    vec![
        Fusion {
            pattern: input("x") * 0.5 * (tanh() + 1.0),
            accepts: |g, found, ty, _| have_shape(g, found, &["x"], &ty.shape),
            build: |b, found, ty, _| {
                let [x] = promoted(b, found, ["x"], ty)?;
                b.op("aten.gelu", args![x, "tanh"])
            },
        },
        Fusion {
            pattern: gradient(),
            accepts: |g, found, ty, _| have_shape(g, found, &["x", "dy"], &ty.shape),
            build: |b, found, ty, _| {
                let [dy, x] = promoted(b, found, ["dy", "x"], ty)?;
                b.op("aten.gelu_backward", args![dy, x, "tanh"])
            },
        },
    ]
}

fn tanh() -> Pattern {
    op("aten.tanh", [(input("x") + input("x").pow(3.0) * CUBIC) * FRAC_2_PI.sqrt()]).named(REMOVED)
}

fn gradient() -> Pattern {
    let (x, dy) = (|| input("x"), || input("dy"));
    let inner = || op("aten.tanh_backward", [dy() * (x() * 0.5), tanh()]) * FRAC_2_PI.sqrt();
    let (linear, cubic, gate) = (inner, || inner() * CUBIC * (x().pow(2.0) * 3.0), || dy() * (tanh() + 1.0) * 0.5);
    // Autograd adds the terms in the reverse of the order in which the user wrote the uses of `x`.
    (linear() + cubic() + gate()).or(linear() + gate() + cubic()).or(gate() + cubic() + linear())
}
