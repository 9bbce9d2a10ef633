//! A ReLU before a max pool, which gives the same after it, on a smaller tensor.

use jumar_ir::{Arg, Args, Builder, Result, Value, args};

use super::pattern::{Match, Pattern, input, is, op};
use super::{Fusion, REMOVED};

const WINDOW: [&str; 5] = ["kernel_size", "stride", "padding", "dilation", "ceil_mode"];

pub(super) fn fusions() -> Vec<Fusion> {
    let relu = || op("aten.relu", [input("x")]).named(REMOVED);
    let windowed =
        |name, tensors: Vec<Pattern>| Pattern::Op(name, tensors.into_iter().chain(WINDOW.map(input)).collect());
    let spread = windowed("prim.max_pool_backward", vec![input("dy"), relu()]);
    vec![
        Fusion {
            pattern: windowed("prim.max_pool", vec![relu()]),
            accepts: |g, found, ty, _| g.dtype(found.accepted("x")) == ty.dtype,
            build: |b, found, _, _| forward(b, found),
        },
        Fusion {
            pattern: op("aten.threshold_backward", [spread, relu(), is(0.0)]),
            accepts: |g, found, ty, _| ["x", "dy"].iter().all(|name| g.dtype(found.accepted(name)) == ty.dtype),
            build: |b, found, _, _| {
                let y = forward(b, found)?;
                let dy = b.op("aten.threshold_backward", args![found.accepted("dy"), y, 0.0])?;
                b.op("prim.max_pool_backward", with_window(args![dy, found.accepted("x")], found))
            },
        },
    ]
}

fn forward(b: &mut Builder, found: &Match) -> Result<Value> {
    let pooled = b.op("prim.max_pool", with_window(args![found.accepted("x")], found))?;
    b.op("aten.relu", args![pooled])
}

fn with_window(mut tensors: Args, found: &Match) -> Args {
    tensors.positional.extend(WINDOW.map(|name| Arg::from(found.get(name))));
    tensors
}
