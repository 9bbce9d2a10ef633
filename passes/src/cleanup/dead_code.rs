//! Removes the nodes that no output and no effect depends on.

use jumar_ir::{Graph, Rewriter, Target};

use crate::Result;
use crate::toolbox::liveness::live_nodes;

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
