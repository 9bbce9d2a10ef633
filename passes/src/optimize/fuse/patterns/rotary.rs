//! Rotary position embedding, as Llama and GPT-NeoX write it: `x * cos + cat(-x₂, x₁) * sin` on the halves of `x`.

use jumar_ir::handles::aten;
use jumar_ir::{Builder, Graph, Result, Target, TensorType, Value, call, shape};

use self::name::*;
use super::found::{Match, names};
use super::pattern::{Pattern, input, is, op};
use super::{Fusion, have_shape, promoted};

names!(COS, FEATURES, HALF, SIN, X);

pub(super) fn fusions() -> Vec<Fusion> {
    let (x, cos, sin) = (|| input(X), || input(COS), || input(SIN));
    let first = |whole| op(aten::Slice, [whole, is(3), is(0), input(HALF), is(1)]);
    let second = |whole| op(aten::Slice, [whole, is(3), input(HALF), input(FEATURES), is(1)]);
    let negated = |half: Pattern| op(aten::Neg, [half]);
    let joined = |left, right| op(aten::Cat, [left, right, is(3)]);
    vec![
        Fusion {
            pattern: x() * cos() + joined(negated(second(x())), first(x())) * sin(),
            accepts: fits,
            build: |b, found, ty, _| {
                let [x, cos, sin] = promoted(b, found, [X, COS, SIN], ty)?;
                rotate(b, x, cos, sin)
            },
        },
        // The gradient is a rotation too, by a table with its halves swapped and negated.
        Fusion {
            pattern: x() * cos() + joined(second(x() * sin()), negated(first(x() * sin()))),
            accepts: fits,
            build: |b, found, ty, _| {
                let [dy, cos, sin] = promoted(b, found, [X, COS, SIN], ty)?;
                let (axis, half) = (b.rank(sin) - 1, ty.shape[3] / 2);
                let halves = [b.slice(sin, axis, half, 2 * half)?, b.slice(sin, axis, 0, half)?];
                let swapped = b.cat(&halves, axis)?;
                let sin = b.make(call!(aten::Neg(swapped)))?;
                rotate(b, dy, cos, sin)
            },
        },
    ]
}

fn fits(g: &Graph, found: &Match, ty: &TensorType, _: &Target) -> bool {
    let (&[.., features], Some(table)) = (&ty.shape[..], found.tensor(COS).map(|cos| g.ty(cos))) else {
        return false;
    };
    ty.rank() == 4
        && (found.number(HALF), found.number(FEATURES)) == (Some(features as f64 / 2.0), Some(features as f64))
        && have_shape(g, found, &[X], &ty.shape)
        && have_shape(g, found, &[COS, SIN], &table.shape)
        && table.shape.last() == Some(&features)
}

fn rotate(b: &mut Builder, x: Value, cos: Value, sin: Value) -> Result<Value> {
    let table = shape::with_rank(&b.shape(cos), 4);
    let (cos, sin) = (b.reshape(cos, &table)?, b.reshape(sin, &table)?);
    b.make(call!(prim::Rotary(x, cos, sin, 3)))
}
