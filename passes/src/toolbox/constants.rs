//! Which nodes need to run only once.

use jumar_ir::{Family, Graph, Node, TensorType};

/// A result stays on the device for good, so one that is larger than this and than its operands is made on each step.
const MOST_BYTES_GROWN: u64 = 4 << 20;

/// For each node, whether it can run at load.
pub(crate) fn constant_nodes(graph: &Graph) -> Vec<bool> {
    let mut constant = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        constant.push(match node.family() {
            Family::Input => false,
            Family::Constant => true,
            _ if node.op().has_effect() => false,
            _ => node.operands().all(|operand| constant[operand.node().index()]) && grows_little(graph, node),
        });
    }
    constant
}

/// Whether a node's results are small enough to keep.
pub(crate) fn grows_little(graph: &Graph, node: &Node) -> bool {
    let read: u64 = node.operands().map(|operand| graph.ty(operand).bytes()).sum();
    node.types.iter().map(TensorType::bytes).sum::<u64>() <= MOST_BYTES_GROWN.max(2 * read)
}
