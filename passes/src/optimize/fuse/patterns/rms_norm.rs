//! RMS normalisation, as Llama and T5 write it.

use jumar_ir::handles::aten;
use jumar_ir::{Arg, Builder, DType, Graph, Result, Value, Values, call};

use self::name::*;
use super::found::{Match, REMOVED, names};
use super::pattern::{Pattern, input, is, op};
use super::{Fusion, have_shape};

names!(AXES, DY, EPSILON, MEAN, REST, ROOT, ROWS, SQUARE, VARIANCE, WEIGHT, WIDTH, X);

pub(super) fn fusions() -> Vec<Fusion> {
    let (x, dy, weight) = (|| input(X), || input(DY), || input(WEIGHT));
    let normalized = || (x() * inverse_root()).named(REMOVED);
    let through_x = || dy() * weight() * inverse_root();
    let through_root = || {
        let slope = op(aten::SumDim, [dy() * weight() * x(), input(AXES), is(true)]);
        slope * -0.5 * inverse_root().pow(3.0) / input(WIDTH) * (x() * 2.0)
    };
    let weighted = normalized().read_by(normalized() * weight());
    vec![
        Fusion {
            pattern: weight() * normalized(),
            accepts: |g, found, ty, _| fits(g, found, &ty.shape),
            build: |b, found, ty, _| {
                let x = operand(b, found, ty.dtype)?;
                Ok(forward(b, found, x)?[0])
            },
        },
        // Autograd adds the two terms one by one to whatever else flows into `x`.
        Fusion {
            pattern: (input(REST) + through_x()).or(through_x()) + through_root(),
            accepts: |g, found, ty, _| fits(g, found, &ty.shape),
            build: |b, found, _, _| {
                let dx = backward(b, found)?[0];
                found.tensor(REST).map_or(Ok(dx), |rest| b.add(rest, dx))
            },
        },
        Fusion {
            pattern: op(aten::SumDim, [dy() * weighted, input(ROWS)]),
            accepts: |g, found, _, _| {
                let Some(shape) = found.tensor(X).map(|x| g.shape(x)) else { return false };
                let rows: Vec<i64> = (0..shape.len() as i64 - 1).collect();
                fits(g, found, &shape) && found.get(ROWS) == Some(&rows.into())
            },
            build: |b, found, ty, _| {
                let gradient = backward(b, found)?[1];
                b.reshape(gradient, &ty.shape)
            },
        },
    ]
}

fn inverse_root() -> Pattern {
    let mean = op(aten::MeanDim, [input(X).pow(2.0).named(SQUARE), input(AXES), is(true)]);
    op(aten::Rsqrt, [(mean.named(MEAN) + input(EPSILON)).named(VARIANCE)]).named(ROOT)
}

/// Whether the match normalises the last axis of `shape`, with the range of the kernel's float32. A square in float16
/// overflows from 256 on, and PyTorch then gives the row zeros.
fn fits(g: &Graph, found: &Match, shape: &[i64]) -> bool {
    let Some((&width, rows)) = shape.split_last() else { return false };
    have_shape(g, found, &[X, DY, REST], shape)
        && have_shape(g, found, &[WEIGHT], &[width])
        && found.get(AXES) == Some(&Arg::from([rows.len() as i64]))
        && found.get(WIDTH).is_none_or(|_| found.number(WIDTH) == Some(width as f64))
        && found.number(EPSILON).is_some_and(|epsilon| epsilon >= 0.0)
        && [SQUARE, MEAN, VARIANCE, ROOT].into_iter().all(|name| found.inner_dtype(name) != Some(DType::F16))
        && !rows.is_empty()
}

/// `x` in the dtype of its product with the weight, or in `least` if that is wider.
fn operand(b: &mut Builder, found: &Match, least: DType) -> Result<Value> {
    let [x, weight] = [X, WEIGHT].map(|name| found.accepted(name));
    b.cast(x, b.dtype(x).promote(b.dtype(weight)).promote(least))
}

fn forward(b: &mut Builder, found: &Match, x: Value) -> Result<Values> {
    let weight = b.cast(found.accepted(WEIGHT), DType::F32)?;
    b.make_all(call!(prim::RmsNorm(x, weight, found.number(EPSILON))))
}

/// The gradients of `x` and of the weight.
fn backward(b: &mut Builder, found: &Match) -> Result<Values> {
    let x = operand(b, found, b.dtype(found.accepted(DY)))?;
    let (inverse_root, dy) = (forward(b, found, x)?[1], b.cast(found.accepted(DY), b.dtype(x))?);
    let weight = b.cast(found.accepted(WEIGHT), DType::F32)?;
    b.make_all(call!(prim::RmsNormBackward(dy, x, inverse_root, weight)))
}
