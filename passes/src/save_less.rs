//! Lets the gradients of activations read something cheaper than what autograd saved for them.

use jumar_ir::{Call, DType, Family, Generation, Graph, Literal, Node, Target, Value, args};
use rustc_hash::FxHashMap;

use crate::Result;

/// No more readers of a value are searched, which keeps the pass linear.
const MAX_READERS: usize = 8;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let has_byte_masks = target.chip.generation == Generation::Ascend910;
    // The mask of each ReLU, by its result.
    let mut masks: FxHashMap<Value, Value> = FxHashMap::default();
    graph.rewrite(|b, id, call| {
        Ok(match call.op().name() {
            "aten.relu"
                if has_byte_masks && is_blocked_map(graph, id.result(0), 0) && has_gradient(graph, id.result(0)) =>
            {
                let results = b.call("prim.relu_with_mask", args![call.operand()])?;
                masks.insert(results[0], results[1]);
                Some(results[0].into())
            }
            "aten.threshold_backward" if is_relu_gradient(b, call) => match masks.get(&call.tensor("self")) {
                Some(&mask) => Some(b.call("prim.relu_with_mask_backward", args![call.operand(), mask])?),
                None => None,
            },
            "aten.hardtanh_backward" => match clamped(b, call) {
                Some(result) => {
                    let mut call = call.clone();
                    call.set("self", result)?;
                    Some(b.apply(call)?)
                }
                None => None,
            },
            _ => None,
        })
    })
}

fn is_relu_gradient(graph: &Graph, call: &Call) -> bool {
    call.op().name() == "aten.threshold_backward"
        && call.float("threshold") == 0.0
        && graph.shape(call.operand()) == graph.shape(call.tensor("self"))
}

fn has_gradient(graph: &Graph, relu: Value) -> bool {
    graph
        .users(relu)
        .map(|user| graph.node(user))
        .any(|user| is_relu_gradient(graph, user) && user.tensor("self") == relu)
}

/// Whether `x` will be in NC1HWC0, the only format that the kernels with a mask take.
fn is_blocked_map(graph: &Graph, x: Value, depth: usize) -> bool {
    let node = graph.producer(x);
    graph.rank(x) == 4
        && graph.dtype(x).is_float()
        && match node.family() {
            Family::Convolution => graph.dtype(x) == DType::F16,
            Family::Elementwise => {
                depth < 2 && node.operands().any(|operand| is_blocked_map(graph, operand, depth + 1))
            }
            _ => matches!(node.op().name(), "prim.batch_norm" | "prim.max_pool"),
        }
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
