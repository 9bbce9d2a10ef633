//! Computes once what the graph computes twice. Every op is a pure function, random ones included.

use jumar_ir::{Call, Family, Graph, Node, NodeId, Rewriter, Target, Types};
use rustc_hash::FxHashMap;

use crate::Result;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    merge(graph, |_, node, twin| !node.origin.is_recomputed() || node.stage == twin.stage)
}

/// Replaces each node with an earlier twin, where `may_merge` agrees.
pub(crate) fn merge(graph: &Graph, may_merge: impl Fn(NodeId, &Node, &Node) -> bool) -> Result<Graph> {
    let mut seen: FxHashMap<(Call, &Types), NodeId> = FxHashMap::default();
    seen.reserve(graph.node_count());
    let mut rewriter = Rewriter::new(graph);
    for (id, node) in graph.nodes() {
        if node.family() == Family::Input {
            rewriter.keep(id)?;
            continue;
        }
        let twin = seen.entry((rewriter.enter(id), &node.types)).or_insert(id);
        if *twin != id && graph.node(*twin).stage <= node.stage && may_merge(id, node, graph.node(*twin)) {
            let results = graph.results(*twin).map(|result| rewriter.mapped(result)).collect();
            rewriter.replace(id, results);
        } else {
            *twin = id;
            rewriter.keep(id)?;
        }
    }
    Ok(rewriter.finish()?)
}
