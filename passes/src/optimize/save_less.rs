//! Lets the gradients of activations and losses read something cheaper than what autograd saved for them.

use jumar_ir::handles::{View, aten};
use jumar_ir::{Call, Graph, Node, Target, Value};

use super::narrow_logits;
use crate::Result;
use crate::toolbox::numbers::is_exact_in;

/// No more readers of a value are searched, which keeps the pass linear.
const MAX_READERS: usize = 8;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let graph = &if target.has_kernels() { narrow_logits::run(graph)? } else { graph.clone() };
    if !graph.nodes().any(|(_, node)| node.is(aten::HardtanhBackward)) {
        return Ok(graph.clone());
    }
    graph.rewrite(|b, _, call| {
        let Some(gradient) = call.view(aten::HardtanhBackward) else { return Ok(None) };
        let Some(result) = clamped(b, gradient) else { return Ok(None) };
        Ok(Some(b.apply(gradient.with(aten::HardtanhBackward::self_, result)?.into())?))
    })
}

/// The result of the `hardtanh` that `gradient` belongs to. It lies strictly between the bounds just where the input
/// does, and the next layer saves it anyway.
fn clamped(graph: &Graph, gradient: View<aten::HardtanhBackward, &Call>) -> Option<Value> {
    let (x, bounds) = (gradient.self_(), [gradient.min_val(), gradient.max_val()]);
    let is_exact = |bound: f64| is_exact_in(bound, graph.dtype(x));
    let is_forward = |node: &Node| node.view(aten::Hardtanh).is_some_and(|op| [op.min_val(), op.max_val()] == bounds);
    let forward = graph.users(x).take(MAX_READERS).find(|&user| is_forward(graph.node(user)))?;
    bounds.into_iter().all(is_exact).then(|| forward.result(0))
}
