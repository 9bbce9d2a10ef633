//! SwiGLU on the halves of one projection, as Phi-3 and GLM write it: `silu(x₁) * x₂`.

use jumar_ir::handles::{ascend, aten};
use jumar_ir::{Graph, Target, TensorType, call};

use self::name::*;
use super::found::{Match, REMOVED, names};
use super::pattern::{input, is, op, result};
use super::{Fusion, have_shape, promoted};

names!(AXIS, DY, HALF, SIZES, WIDTH, X);

/// The gradient's kernel needs each half of a row to be whole blocks of 64 bytes, in any dtype.
const BLOCK: i64 = 32;

pub(super) fn fusions() -> Vec<Fusion> {
    let part = |position| result(position, aten::SplitWithSizes, [input(X), input(SIZES), input(AXIS)]);
    let gate = || op(aten::Slice, [input(X), input(AXIS), is(0), input(HALF), is(1)]).or(part(0));
    let up = || op(aten::Slice, [input(X), input(AXIS), input(HALF), input(WIDTH), is(1)]).or(part(1));
    let active = || op(aten::Silu, [gate()]).named(REMOVED);
    let gate_grad = op(aten::SiluBackward, [input(DY) * up(), gate()]);
    vec![
        Fusion {
            pattern: active() * up(),
            accepts: fits,
            build: |b, found, ty, _| {
                let [x] = promoted(b, found, [X], ty)?;
                b.make(call!(prim::Swiglu(x)))
            },
        },
        Fusion {
            pattern: op(aten::Cat, [gate_grad, input(DY) * active(), input(AXIS)]),
            accepts: fits,
            build: |b, found, ty, _| {
                let [x, dy] = promoted(b, found, [X, DY], ty)?;
                b.make(call!(prim::SwigluBackward(x, dy)))
            },
        },
    ]
}

fn fits(g: &Graph, found: &Match, _: &TensorType, target: &Target) -> bool {
    let Some(mut size) = found.tensor(X).filter(|&x| g.dtype(x).is_float()).map(|x| g.shape(x)) else { return false };
    let Some(width) = size.pop() else { return false };
    let numbers = [(AXIS, size.len() as i64), (HALF, width / 2), (WIDTH, width)];
    size.push(width / 2);
    target.has(ascend::AclnnSwiGlu)
        && target.has(ascend::AclnnSwiGluGrad)
        && width % (2 * BLOCK) == 0
        && numbers.iter().all(|&(name, number)| found.number(name).is_none_or(|own| own == number as f64))
        && found.get(SIZES).is_none_or(|sizes| *sizes == [width / 2; 2].into())
        && have_shape(g, found, &[DY], &size)
}
