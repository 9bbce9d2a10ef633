//! Which values are only other views of a node's result.

use jumar_ir::handles::core;
use jumar_ir::{Graph, Node, Value};
use smallvec::SmallVec;

use crate::program::Strides;

/// What a place's offset is a multiple of.
const ALIGNMENT: u64 = 64;

/// For each `reinterpret` or `strided`, the value that owns its bytes and the offset into them.
pub(crate) struct Views(Vec<Option<(Value, u64)>>);

impl Views {
    pub fn new(graph: &Graph) -> Self {
        let mut views = Self(Vec::with_capacity(graph.node_count()));
        for (_, node) in graph.nodes() {
            let viewed = Self::is_view(node).then(|| views.resolve(node.operand()));
            views.0.push(viewed.map(|(root, offset)| (root, offset + dense_offset(node).unwrap_or(0))));
        }
        views
    }

    pub fn is_view(node: &Node) -> bool {
        node.is(core::Reinterpret | core::Strided)
    }

    /// Like [`root`](Self::root), for one value of a graph that has not been analysed.
    pub fn viewed(graph: &Graph, mut value: Value) -> Value {
        while Self::is_view(graph.producer(value)) {
            value = graph.producer(value).operand();
        }
        value
    }

    /// How `value` lies in the tensor that it views, unless it is dense and aligned like any other.
    pub fn strides(graph: &Graph, value: Value) -> Option<Strides> {
        let node = graph.producer(value);
        let view = node.view(core::Strided).filter(|_| dense_offset(node).is_none())?;
        let storage_len = graph.ty(node.operand()).numel();
        Some(Strides { strides: view.strides().to_vec(), offset: view.offset(), storage_len })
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

/// The byte at which a view starts in its operand, if it is dense and that is aligned.
fn dense_offset(node: &Node) -> Option<u64> {
    let Some(view) = node.view(core::Strided) else {
        return node.view(core::Reinterpret).map(|view| view.offset() as u64);
    };
    let (ty, mut inner) = (&node.types[0], 1);
    for (&size, &stride) in ty.shape.iter().zip(view.strides().iter()).rev() {
        if size > 1 && stride != inner {
            return None;
        }
        inner = inner.saturating_mul(size);
    }
    Some(view.offset() as u64 * (ty.dtype.bits() / 8)).filter(|bytes| bytes.is_multiple_of(ALIGNMENT))
}
