//! Turns each chain of conversions, reshapes and transposes into one Transpose of the stored bytes, or into nothing.
//!
//! Splitting the heads of an attention layer, for one, takes a conversion to plain, a transpose and a conversion back.
//! Without padding, all three only reorder the axes of the array that stores the tensor.

use jumar_ir::handles::{ascend, core};
use jumar_ir::{
    Builder, DEVICE_RANK, Dialect, Family, Graph, Interface, Node, NodeId, Rewriter, Shape, Target, TensorType, Value,
    call, shape,
};

use crate::Result;
use crate::toolbox::liveness::live_nodes_reading;
use crate::toolbox::rearrangement::Rearrangement;

/// How a value comes from an earlier one.
#[derive(Clone)]
struct Chain {
    root: Value,
    moves: Rearrangement,
    commands: usize,
}

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    merge(graph, target, |_| true)
}

/// Merges the chains of the nodes for which `is_wanted`.
pub(crate) fn merge(graph: &Graph, target: &Target, is_wanted: impl Fn(NodeId) -> bool) -> Result<Graph> {
    let mut chains: Vec<Option<Chain>> = Vec::with_capacity(graph.node_count());
    for (id, node) in graph.nodes() {
        let chain = moved_by(graph, node).filter(|_| is_wanted(id)).and_then(|root| {
            let earlier = chains[root.node().index()].as_ref().and_then(|chain| extend(graph, chain, node));
            let start = Chain { root, moves: Rearrangement::identity(graph.ty(root).numel()), commands: 0 };
            earlier.or_else(|| extend(graph, &start, node))
        });
        chains.push(chain);
    }
    let shortens = |id: NodeId| {
        let chain = chains[id.index()].as_ref().filter(|_| graph.node(id).family() != Family::Reshape);
        chain.filter(|chain| chain.commands > usize::from(!chain.moves.is_identity()))
    };
    if graph.nodes().all(|(id, _)| shortens(id).is_none()) {
        return Ok(graph.clone());
    }
    let live = live_nodes_reading(graph, |id| shortens(id).map(|chain| [chain.root]));
    let mut rewriter = Rewriter::new(graph);
    rewriter.lower_for(*target);
    for (id, node) in graph.nodes().filter(|(id, _)| live[id.index()]) {
        let Some(chain) = shortens(id) else {
            rewriter.keep(id)?;
            continue;
        };
        rewriter.adopt(id);
        let root = rewriter.mapped(chain.root);
        let moved = rearrange(&mut rewriter, root, &chain.moves, &node.types[0])?;
        rewriter.replace(id, moved.into());
    }
    Ok(rewriter.finish()?)
}

/// The tensor whose elements `node` may only move. aclnn transposes by copying a view.
fn moved_by(graph: &Graph, node: &Node) -> Option<Value> {
    let operand = node.operands().next()?;
    if node.is(ascend::AclnnInplaceCopy) {
        return graph.producer(operand).view(core::Strided).map(|view| view.operand());
    }
    matches!(node.family(), Family::Reshape | Family::Conversion | Family::Permute).then_some(operand)
}

/// The shape and the order of the transposition that a view is, if it reads each element once.
fn as_transposition(view: &Node) -> Option<(Shape, Shape)> {
    let (sizes, strides) = (&view.types[0].shape, view.view(core::Strided).filter(|it| it.offset() == 0)?.strides());
    let mut in_storage: Shape = (0..sizes.len() as i64).collect();
    in_storage.sort_by_key(|&axis| std::cmp::Reverse(strides[axis as usize]));
    let stored = shape::permuted(sizes, &in_storage);
    (shape::strides(&stored) == shape::permuted(&strides, &in_storage)).then(|| (stored, shape::inverse(&in_storage)))
}

/// `chain` with `node` after it, if that node only moves elements and one Transpose can do it all.
fn extend(graph: &Graph, chain: &Chain, node: &Node) -> Option<Chain> {
    let (from, to) = (graph.ty(moved_by(graph, node)?), &node.types[0]);
    let moves = match (node.op().dialect(), node.family()) {
        _ if (from.dtype, from.numel()) != (to.dtype, to.numel()) || from.numel() == 0 => return None,
        _ if from.is_padded() || to.is_padded() => return None,
        (Dialect::Core, Family::Reshape) => return Some(chain.clone()),
        (Dialect::Ascend, Family::Conversion) => chain.moves.then_convert(from, to)?,
        _ if node.is(ascend::AclnnInplaceCopy) => {
            let (stored, order) = as_transposition(graph.producer(node.operand()))?;
            chain.moves.then(&stored, &order)?
        }
        (Dialect::Ascend, Family::Permute) => {
            let order = node.view(ascend::Transpose)?.perm()?;
            let order = shape::wrap_axes(ascend::Transpose::perm.name(), &order, from.rank()).ok()?;
            (order.len() == from.rank()).then(|| chain.moves.then(&from.shape, &order))??
        }
        _ => return None,
    };
    (moves.rank() <= DEVICE_RANK).then(|| Chain { root: chain.root, moves, commands: chain.commands + 1 })
}

fn rearrange(b: &mut Builder, root: Value, moves: &Rearrangement, ty: &TensorType) -> jumar_ir::Result<Value> {
    let mut moved = root;
    if !moves.is_identity() {
        let (shape, order) = moves.as_transpose();
        let array = b.reinterpret(root, 0, ty.with_shape(&shape))?;
        moved = match b.interface() {
            Interface::Aclop => {
                b.issue(call!(ascend::Transpose(array, &order)), &ty.with_shape(shape::permuted(&shape, &order)))?
            }
            _ => b.permute(array, &order)?,
        };
    }
    b.reinterpret(moved, 0, ty.clone())
}
