//! Which values are only other views of a node's result.

use jumar_ir::{Dialect, Family, Graph, Node, Value};
use smallvec::SmallVec;

/// For each `reinterpret`, the value that owns its bytes and the offset into them.
pub(crate) struct Views(Vec<Option<(Value, u64)>>);

impl Views {
    pub fn new(graph: &Graph) -> Self {
        let mut views = Self(Vec::with_capacity(graph.node_count()));
        for (_, node) in graph.nodes() {
            let viewed = Self::is_view(node).then(|| views.resolve(node.operand()));
            views.0.push(viewed.map(|(root, offset)| (root, offset + node.int("offset") as u64)));
        }
        views
    }

    pub fn is_view(node: &Node) -> bool {
        node.op().dialect() == Dialect::Core && node.family() == Family::Reshape
    }

    pub fn root(&self, value: Value) -> Value {
        self.resolve(value).0
    }

    /// The values whose bytes `node` reads, each once. A view reads none.
    pub fn roots_read_by(&self, node: &Node) -> SmallVec<[Value; 8]> {
        let operands = node.operands().filter(|_| !Self::is_view(node));
        let mut roots: SmallVec<_> = operands.map(|operand| self.root(operand)).collect();
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    pub fn resolve(&self, value: Value) -> (Value, u64) {
        self.0[value.node().index()].unwrap_or((value, 0))
    }
}
