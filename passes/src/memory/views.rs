//! Which values are only other views of a node's result.

use jumar_ir::{Dialect, Family, Graph, Node, Value};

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

    pub fn resolve(&self, value: Value) -> (Value, u64) {
        self.0[value.node().index()].unwrap_or((value, 0))
    }
}
