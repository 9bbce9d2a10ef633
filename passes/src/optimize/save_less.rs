//! Lets the gradients of activations read something cheaper than what autograd saved for them.

use jumar_ir::{Call, Graph, Literal, Node, Target, Value};

use crate::Result;

/// No more readers of a value are searched, which keeps the pass linear.
const MAX_READERS: usize = 8;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    graph.rewrite(|b, _, call| {
        let is_gradient = call.op().name() == "aten.hardtanh_backward";
        let Some(result) = is_gradient.then(|| clamped(b, call)).flatten() else { return Ok(None) };
        let mut call = call.clone();
        call.set("self", result)?;
        Ok(Some(b.apply(call)?))
    })
}

/// The result of the `hardtanh` that `gradient` belongs to. It lies strictly between the bounds just where the input
/// does, and the next layer saves it anyway.
fn clamped(graph: &Graph, gradient: &Call) -> Option<Value> {
    let x = gradient.tensor("self");
    let is_exact = |bound: f64| Literal::scalar(graph.dtype(x), bound).elements().all(|held| held.as_f64() == bound);
    let same_bound = |node: &Node, name| node.float(name) == gradient.float(name) && is_exact(node.float(name));
    let is_forward =
        |node: &Node| node.op().name() == "aten.hardtanh" && same_bound(node, "min_val") && same_bound(node, "max_val");
    graph.users(x).take(MAX_READERS).find(|&user| is_forward(graph.node(user))).map(|forward| forward.result(0))
}
