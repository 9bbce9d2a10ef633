//! Computes once what the graph computes twice. Every op without an effect is a pure function, random ones included.

use std::borrow::Cow;
use std::hash::BuildHasher;

use jumar_ir::{Call, Family, Graph, Node, NodeId, Rewriter, Target};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Result;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let is_repeated =
        |node: &Node| node.origin.is_recomputed() || (target.has_kernels() && is_free_upcast(graph, node));
    merge(graph, |_| true, |node, twin| node.stage == twin.stage || !is_repeated(node))
}

/// Whether a generated kernel gets the result from fewer bytes than a later stage would have to save.
fn is_free_upcast(graph: &Graph, node: &Node) -> bool {
    let is_wider = |operand| graph.ty(operand).bytes() < node.types[0].bytes();
    node.family() == Family::Cast && jumar_codegen::has_formula(node) && is_wider(node.operand())
}

/// Replaces each node that `is_wanted` with an earlier twin, where `may_merge` agrees.
pub(crate) fn merge(
    graph: &Graph,
    is_wanted: impl Fn(NodeId) -> bool,
    may_merge: impl Fn(&Node, &Node) -> bool,
) -> Result<Graph> {
    // For each node, the one that computes its results: itself, or a twin.
    let mut sources: Vec<NodeId> = graph.nodes().map(|(id, _)| id).collect();
    // Keyed by hash alone, which keeps the table small. A collision only loses a merge.
    let mut latest = FxHashMap::with_capacity_and_hasher(graph.node_count(), FxBuildHasher);
    let is_pure = |node: &Node| node.family() != Family::Input && !node.op().has_effect();
    for (id, node) in graph.nodes().filter(|(id, node)| is_pure(node) && is_wanted(*id)) {
        let call = reading_sources(node, &sources);
        let twin_id = latest.entry(FxBuildHasher.hash_one((&call, &node.types))).or_insert(id);
        let twin = graph.node(*twin_id);
        let is_twin = *twin_id != id && twin.types == node.types && reading_sources(twin, &sources) == call;
        if is_twin && twin.stage <= node.stage && may_merge(node, twin) {
            sources[id.index()] = *twin_id;
        } else {
            *twin_id = id;
        }
    }
    if graph.nodes().all(|(id, _)| sources[id.index()] == id) {
        return Ok(graph.clone());
    }
    let mut rewriter = Rewriter::new(graph);
    for ((id, _), source) in graph.nodes().zip(sources) {
        if source == id {
            rewriter.keep(id)?;
        } else {
            rewriter.replace(id, graph.results(source).map(|result| rewriter.mapped(result)).collect());
        }
    }
    Ok(rewriter.finish()?)
}

fn reading_sources<'g>(call: &'g Call, sources: &[NodeId]) -> Cow<'g, Call> {
    if call.operands().all(|operand| sources[operand.node().index()] == operand.node()) {
        return Cow::Borrowed(call);
    }
    let mut call = call.clone();
    call.operands_mut().for_each(|operand| *operand = sources[operand.node().index()].result(operand.position()));
    Cow::Owned(call)
}
