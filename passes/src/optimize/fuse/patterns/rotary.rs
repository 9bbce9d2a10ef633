//! Rotary position embedding, as Llama and GPT-NeoX write it: `x * cos + cat(-x₂, x₁) * sin` on the halves of `x`.

use jumar_ir::{Builder, Graph, Result, Target, TensorType, Value, args, shape};

use super::pattern::{Match, Pattern, input, is, op};
use super::{Fusion, have_shape, promoted};

pub(super) fn fusions() -> Vec<Fusion> {
    let (x, cos, sin) = (|| input("x"), || input("cos"), || input("sin"));
    let first = |whole| op("aten.slice", [whole, is(3), is(0), input("half"), is(1)]);
    let second = |whole| op("aten.slice", [whole, is(3), input("half"), input("features"), is(1)]);
    let negated = |half: Pattern| op("aten.neg", [half]);
    let joined = |left, right| op("aten.cat", [left, right, is(3)]);
    vec![
        Fusion {
            pattern: x() * cos() + joined(negated(second(x())), first(x())) * sin(),
            accepts: fits,
            build: |b, found, ty, _| {
                let [x, cos, sin] = promoted(b, found, ["x", "cos", "sin"], ty)?;
                rotate(b, x, cos, sin)
            },
        },
        // The gradient is a rotation too, by a table with its halves swapped and negated.
        Fusion {
            pattern: x() * cos() + joined(second(x() * sin()), negated(first(x() * sin()))),
            accepts: fits,
            build: |b, found, ty, _| {
                let [dy, cos, sin] = promoted(b, found, ["x", "cos", "sin"], ty)?;
                let (axis, half) = (b.rank(sin) - 1, ty.shape[3] / 2);
                let halves = [b.slice(sin, axis, half, 2 * half)?, b.slice(sin, axis, 0, half)?];
                let swapped = b.cat(&halves, axis)?;
                let sin = b.op("aten.neg", args![swapped])?;
                rotate(b, dy, cos, sin)
            },
        },
    ]
}

fn fits(g: &Graph, found: &Match, ty: &TensorType, _: &Target) -> bool {
    let (&[.., features], Some(table)) = (&ty.shape[..], found.tensor("cos").map(|cos| g.ty(cos))) else {
        return false;
    };
    ty.rank() == 4
        && (found.number("half"), found.number("features")) == (Some(features as f64 / 2.0), Some(features as f64))
        && have_shape(g, found, &["x"], &ty.shape)
        && have_shape(g, found, &["cos", "sin"], &table.shape)
        && table.shape.last() == Some(&features)
}

fn rotate(b: &mut Builder, x: Value, cos: Value, sin: Value) -> Result<Value> {
    let table = shape::with_rank(&b.shape(cos), 4);
    let (cos, sin) = (b.reshape(cos, &table)?, b.reshape(sin, &table)?);
    b.op("prim.rotary", args![x, cos, sin, 3])
}
