//! Which commands read which, seen through the views that a kernel can follow.

use std::cell::RefCell;

use jumar_ir::handles::ascend;
use jumar_ir::{Chip, DType, Family, Graph, MissedFusion, Node, NodeId, Stage, Value, ValueMap};
use smallvec::SmallVec;

use super::plans::Plans;

pub(super) struct Flow<'g> {
    pub graph: &'g Graph,
    pub chip: Chip,
    /// For each alias, the value that owns its bytes.
    roots: ValueMap<Option<Value>>,
    /// For each such owner, the steps that read it, in order.
    pub readers: ValueMap<SmallVec<[NodeId; 2]>>,
    pub is_output: ValueMap<bool>,
    pub plans: RefCell<Plans>,
    pub missed: RefCell<Vec<MissedFusion>>,
}

impl<'g> Flow<'g> {
    pub fn new(graph: &'g Graph, chip: Chip) -> Self {
        let (roots, readers, is_output) = (ValueMap::new(graph), ValueMap::new(graph), ValueMap::new(graph));
        let mut flow =
            Self { graph, chip, roots, readers, is_output, plans: RefCell::default(), missed: RefCell::default() };
        for (id, node) in graph.nodes() {
            if jumar_codegen::is_alias(graph, node) {
                flow.roots[id.result(0)] = Some(flow.root(node.operand()));
                continue;
            }
            for operand in node.operands() {
                let root = flow.root(operand);
                if flow.readers[root].last() != Some(&id) {
                    flow.readers[root].push(id);
                }
            }
        }
        for output in graph.outputs() {
            let root = flow.root(output.value);
            flow.is_output[root] = true;
        }
        flow
    }

    pub fn root(&self, value: Value) -> Value {
        self.roots[value].unwrap_or(value)
    }

    /// The aliases from `value` up to its root.
    pub fn aliases(&self, value: Value) -> impl Iterator<Item = Value> {
        let chain = std::iter::successors(Some(value), |&value| self.graph.producer(value).operands().next());
        chain.take_while(|&value| self.roots[value].is_some())
    }

    /// The roots of a node's operands.
    pub fn sources(&self, id: NodeId) -> impl Iterator<Item = Value> {
        self.graph.node(id).operands().map(|operand| self.root(operand))
    }

    /// Whether a node has a place in the order: it is no input, constant or alias.
    pub fn is_step(&self, id: NodeId) -> bool {
        let node = self.graph.node(id);
        !matches!(node.family(), Family::Input | Family::Constant) && self.roots[id.result(0)].is_none()
    }

    pub fn steps(&self) -> impl Iterator<Item = NodeId> {
        self.graph.nodes().map(|(id, _)| id).filter(|&id| self.is_step(id))
    }

    /// What runs once, at load, is not worth building a kernel for.
    pub fn is_fusable(&self, id: NodeId) -> bool {
        let node = self.graph.node(id);
        let has_formula = jumar_codegen::has_formula(node) && !jumar_codegen::is_piecewise(node);
        node.stage != Stage::Load
            && has_formula
            && jumar_codegen::pool_indices(node).is_none_or(|it| self.is_of_pool(it, node))
    }

    /// Whether `indices` come from the pool that `gradient` belongs to.
    fn is_of_pool(&self, indices: Value, gradient: &Node) -> bool {
        let pool = self.graph.producer(indices);
        pool.is(ascend::AclnnMaxPool2dWithIndices | ascend::AclnnMaxPool3dWithArgmax)
            && self.graph.ty(pool.operand()).shape == gradient.types[0].shape
            && pool.args().skip(1).eq(gradient.args().skip(3))
    }

    /// Whether it is a pad, a concat or the like, which joins a group only once the others have.
    pub fn is_piecewise(&self, id: NodeId) -> bool {
        let node = self.graph.node(id);
        node.stage != Stage::Load && jumar_codegen::is_piecewise(node)
    }

    /// Whether a generated kernel may beat the vendor's even with no neighbour.
    pub fn may_stand_alone(&self, id: NodeId) -> bool {
        let node = self.graph.node(id);
        let is_unpooling = jumar_codegen::pool_indices(node).is_some() && self.is_fusable(id);
        is_unpooling || (node.stage != Stage::Load && jumar_codegen::has_own_kernel(node))
    }

    /// Whether a kernel holds it in its text: a constant of one element, or one that is filled at load.
    pub fn is_number(&self, value: Value) -> bool {
        let (ty, node) = (self.graph.ty(value), self.graph.producer(value));
        let is_filled = node.stage == Stage::Load && node.is(ascend::AclnnInplaceFillScalar) && ty.numel() > 0;
        let is_scalar = node.family() == Family::Constant && ty.numel() == 1;
        (ty.dtype.is_float() && (is_filled || is_scalar)) || (is_scalar && (ty.dtype, ty.rank()) == (DType::I64, 0))
    }

    /// Notes why two nodes are not in one kernel, for `explain`.
    pub fn note_apart(&self, pair: [NodeId; 2], reason: impl ToString) {
        let [earlier, later] = pair.map(|id| &self.graph.node(id).origin);
        self.missed.borrow_mut().push(MissedFusion::new(later, Some(earlier), reason));
    }

    pub fn bytes(&self, value: Value) -> u64 {
        self.graph.ty(value).bytes()
    }
}
