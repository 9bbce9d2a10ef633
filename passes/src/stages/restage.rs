//! Moving nodes between stages.

use jumar_ir::{Graph, Node, NodeId, Rewriter, Stage};

use crate::Result;

/// The graph with each node in the stage that `stage_of` gives it.
pub(super) fn restage(graph: &Graph, stage_of: impl Fn(NodeId, &Node) -> Stage) -> Result<Graph> {
    if graph.nodes().all(|(id, node)| stage_of(id, node) == node.stage) {
        return Ok(graph.clone());
    }
    let mut rewriter = Rewriter::new(graph);
    for (id, node) in graph.nodes() {
        rewriter.keep_in(id, stage_of(id, node))?;
    }
    Ok(rewriter.finish()?)
}
