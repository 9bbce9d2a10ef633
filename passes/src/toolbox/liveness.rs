//! Which nodes a graph needs.

use jumar_ir::{Graph, NodeId, Value};

/// For each node, whether it is an input or has an effect, or such a node or an output depends on it.
pub(crate) fn live_nodes(graph: &Graph) -> Vec<bool> {
    live_nodes_reading(graph, |_| None::<[Value; 0]>)
}

/// Like [`live_nodes`], once each node for which `new_operands` gives some reads those in place of its own.
pub(crate) fn live_nodes_reading<Operands: IntoIterator<Item = Value>>(
    graph: &Graph,
    new_operands: impl Fn(NodeId) -> Option<Operands>,
) -> Vec<bool> {
    let mut live = vec![false; graph.node_count()];
    for value in graph.outputs().iter().map(|output| &output.value).chain(graph.inputs()) {
        live[value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        live[id.index()] |= node.op().has_effect();
        if live[id.index()] {
            let need = |operand: Value| live[operand.node().index()] = true;
            match new_operands(id) {
                Some(operands) => operands.into_iter().for_each(need),
                None => node.operands().for_each(need),
            }
        }
    }
    live
}
