//! How often each value is read by the nodes that matter.

use jumar_ir::{Family, Graph, NodeId, Value};
use rustc_hash::FxHashMap;

/// The readings of each value by outputs and by the nodes that outputs depend on.
pub(crate) struct Readers {
    counts: FxHashMap<Value, usize>,
    live: Vec<bool>,
}

impl Readers {
    pub(crate) fn of(graph: &Graph) -> Self {
        let mut live = crate::dead_code::live_nodes(graph);
        let mut counts = FxHashMap::with_capacity_and_hasher(graph.node_count(), Default::default());
        for (id, node) in graph.nodes() {
            live[id.index()] |= node.family() == Family::Input;
        }
        let operands = graph.nodes().filter(|(id, _)| live[id.index()]).flat_map(|(_, node)| node.operands());
        for value in operands.chain(graph.outputs().iter().map(|output| output.value)) {
            *counts.entry(value).or_default() += 1;
        }
        Self { counts, live }
    }

    pub(crate) fn count(&self, value: Value) -> usize {
        self.counts.get(&value).copied().unwrap_or(0)
    }

    /// Whether a rewritten graph must still hold the node. Inputs always stay.
    pub(crate) fn is_live(&self, id: NodeId) -> bool {
        self.live[id.index()]
    }
}
