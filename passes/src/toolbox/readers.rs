//! How often each value is read by the nodes that matter.

use jumar_ir::{Graph, NodeId, Value, ValueMap};

use super::liveness::live_nodes;

/// The readings of each value by outputs and by the nodes that outputs depend on.
pub(crate) struct Readers {
    counts: ValueMap<u32>,
    live: Vec<bool>,
}

impl Readers {
    pub(crate) fn of(graph: &Graph) -> Self {
        let (live, mut counts) = (live_nodes(graph), ValueMap::new(graph));
        let operands = graph.nodes().filter(|(id, _)| live[id.index()]).flat_map(|(_, node)| node.operands());
        operands.chain(graph.outputs().iter().map(|output| output.value)).for_each(|value| counts[value] += 1);
        Self { counts, live }
    }

    pub(crate) fn count(&self, value: Value) -> usize {
        self.counts[value] as usize
    }

    /// Whether a rewritten graph must still hold the node. Inputs always stay.
    pub(crate) fn is_live(&self, id: NodeId) -> bool {
        self.live[id.index()]
    }
}
