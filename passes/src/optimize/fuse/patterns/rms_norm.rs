//! RMS normalisation, as Llama and T5 write it.

use jumar_ir::{Arg, Builder, DType, Graph, Result, Value, Values, args};

use super::pattern::{Match, Pattern, input, is, op};
use super::{Fusion, REMOVED, have_shape};

pub(super) fn fusions() -> Vec<Fusion> {
    let (x, dy, weight) = (|| input("x"), || input("dy"), || input("weight"));
    let normalized = || (x() * inverse_root()).named(REMOVED);
    let through_x = || dy() * weight() * inverse_root();
    let through_root = || {
        let slope = op("aten.sum.dim_IntList", [dy() * weight() * x(), input("axes"), is(true)]);
        slope * -0.5 * inverse_root().pow(3.0) / input("width") * (x() * 2.0)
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
            pattern: (input("rest") + through_x()).or(through_x()) + through_root(),
            accepts: |g, found, ty, _| fits(g, found, &ty.shape),
            build: |b, found, _, _| {
                let dx = backward(b, found)?[0];
                found.tensor("rest").map_or(Ok(dx), |rest| b.add(rest, dx))
            },
        },
        Fusion {
            pattern: op("aten.sum.dim_IntList", [dy() * weighted, input("rows")]),
            accepts: |g, found, _, _| {
                let Some(shape) = found.tensor("x").map(|x| g.shape(x)) else { return false };
                let rows: Vec<i64> = (0..shape.len() as i64 - 1).collect();
                fits(g, found, &shape) && found.get("rows") == Some(&rows.into())
            },
            build: |b, found, ty, _| {
                let gradient = backward(b, found)?[1];
                b.reshape(gradient, &ty.shape)
            },
        },
    ]
}

fn inverse_root() -> Pattern {
    let mean = op("aten.mean.dim", [input("x").pow(2.0).named("square"), input("axes"), is(true)]);
    op("aten.rsqrt", [(mean.named("mean") + input("epsilon")).named("variance")]).named("root")
}

/// Whether the match normalises the last axis of `shape`, with the range of the kernel's float32. A square in float16
/// overflows from 256 on, and PyTorch then gives the row zeros.
fn fits(g: &Graph, found: &Match, shape: &[i64]) -> bool {
    let Some((&width, rows)) = shape.split_last() else { return false };
    have_shape(g, found, &["x", "dy", "rest"], shape)
        && have_shape(g, found, &["weight"], &[width])
        && found.get("axes") == Some(&Arg::from([rows.len() as i64]))
        && found.get("width").is_none_or(|_| found.number("width") == Some(width as f64))
        && found.number("epsilon").is_some_and(|epsilon| epsilon >= 0.0)
        && ["square", "mean", "variance", "root"].iter().all(|name| found.inner_dtype(name) != Some(DType::F16))
        && !rows.is_empty()
}

/// `x` in the dtype of its product with the weight, or in `least` if that is wider.
fn operand(b: &mut Builder, found: &Match, least: DType) -> Result<Value> {
    let [x, weight] = ["x", "weight"].map(|name| found.accepted(name));
    b.cast(x, b.dtype(x).promote(b.dtype(weight)).promote(least))
}

fn forward(b: &mut Builder, found: &Match, x: Value) -> Result<Values> {
    let weight = b.cast(found.accepted("weight"), DType::F32)?;
    b.call("prim.rms_norm", args![x, weight, found.number("epsilon")])
}

/// The gradients of `x` and of the weight.
fn backward(b: &mut Builder, found: &Match) -> Result<Values> {
    let x = operand(b, found, b.dtype(found.accepted("dy")))?;
    let (inverse_root, dy) = (forward(b, found, x)?[1], b.cast(found.accepted("dy"), b.dtype(x))?);
    let weight = b.cast(found.accepted("weight"), DType::F32)?;
    b.call("prim.rms_norm_backward", args![dy, x, inverse_root, weight])
}
