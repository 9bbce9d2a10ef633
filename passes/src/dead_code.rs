//! Removes the nodes that no output depends on.

use jumar_ir::{Family, Graph, Rewriter, Target};

use crate::Result;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    let live = live_nodes(graph);
    let mut rewriter = Rewriter::new(graph);
    for (id, _) in graph.nodes().filter(|(id, node)| live[id.index()] || node.family() == Family::Input) {
        rewriter.keep(id)?;
    }
    Ok(rewriter.finish()?)
}

/// For each node, whether an output depends on it.
pub(crate) fn live_nodes(graph: &Graph) -> Vec<bool> {
    let mut live = vec![false; graph.node_count()];
    for output in graph.outputs() {
        live[output.value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        if live[id.index()] {
            node.operands().for_each(|operand| live[operand.node().index()] = true);
        }
    }
    live
}
