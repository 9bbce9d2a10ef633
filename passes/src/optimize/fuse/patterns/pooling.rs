//! A ReLU before a max pool, which gives the same after it, on a smaller tensor.

use jumar_ir::handles::{aten, prim};
use jumar_ir::{Arg, Builder, Family, Graph, Result, Target, Value, call};

use self::name::*;
use super::Fusion;
use super::found::{Match, Name, REMOVED, names};
use super::pattern::{input, is, op};

names!(CEIL_MODE, DILATION, DY, KERNEL_SIZE, PADDING, STRIDE, X);

const WINDOW: [Name; 5] = [KERNEL_SIZE, STRIDE, PADDING, DILATION, CEIL_MODE];

pub(super) fn fusions() -> Vec<Fusion> {
    let relu = || op(aten::Relu, [input(X)]).named(REMOVED);
    let spread = op(prim::MaxPoolBackward, [input(DY), relu()].into_iter().chain(WINDOW.map(input)));
    vec![
        Fusion {
            pattern: op(prim::MaxPool, [relu()].into_iter().chain(WINDOW.map(input))),
            accepts: |g, found, ty, target| g.dtype(found.accepted(X)) == ty.dtype && !is_free(g, found, target),
            build: |b, found, _, _| forward(b, found),
        },
        Fusion {
            pattern: op(aten::ThresholdBackward, [spread, relu(), is(0.0)]),
            accepts: |g, found, ty, target| {
                [X, DY].into_iter().all(|name| g.dtype(found.accepted(name)) == ty.dtype) && !is_free(g, found, target)
            },
            build: |b, found, _, _| {
                let y = forward(b, found)?;
                let dy = b.make(call!(aten::ThresholdBackward(found.accepted(DY), y, 0.0)))?;
                b.make(call!(prim::MaxPoolBackward(dy, found.accepted(X))).followed_by(window(found)))
            },
        },
    ]
}

/// Whether the generated kernel that makes the ReLU's input can apply it too.
fn is_free(graph: &Graph, found: &Match, target: &Target) -> bool {
    let maker = graph.producer(found.accepted(X));
    target.has_kernels() && (maker.family() == Family::Elementwise || maker.is(prim::BatchNorm | prim::BatchNormInfer))
}

fn forward(b: &mut Builder, found: &Match) -> Result<Value> {
    let pooled = b.make(call!(prim::MaxPool(found.accepted(X))).followed_by(window(found)))?;
    b.make(call!(aten::Relu(pooled)))
}

fn window(found: &Match) -> [Arg; 5] {
    WINDOW.map(|name| found.get(name).into())
}
