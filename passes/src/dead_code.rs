//! Removes the nodes that no output depends on.

use jumar_ir::{Graph, Rewriter, Target};

use crate::Result;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    let live = live_nodes(graph);
    if !live.contains(&false) {
        return Ok(graph.clone());
    }
    let mut rewriter = Rewriter::new(graph);
    for (id, _) in graph.nodes().filter(|(id, _)| live[id.index()]) {
        rewriter.keep(id)?;
    }
    Ok(rewriter.finish()?)
}

/// For each node, whether it is an input or an output depends on it.
pub(crate) fn live_nodes(graph: &Graph) -> Vec<bool> {
    let mut live = vec![false; graph.node_count()];
    for value in graph.outputs().iter().map(|output| &output.value).chain(graph.inputs()) {
        live[value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        if live[id.index()] {
            node.operands().for_each(|operand| live[operand.node().index()] = true);
        }
    }
    live
}
