//! Keeps a division by zero whose result is masked from setting the overflow flag of a chip that saturates.
//!
//! PyTorch writes the gradient of `std` as `where(y == 0, 0, g / y)`, and lets a ReLU's gradient drop the infinities of a
//! square root's. The flag would skip every such step, whatever the loss scale. So the mask goes back to the division,
//! which gets a harmless operand wherever its result is hidden: `g / where(y == 0, 1, y)`.

use jumar_ir::handles::{aten, family, group};
use jumar_ir::{
    Arg, Call, Family, Graph, MaskedOperand, Node, Param, Result, Rewriter, Target, TensorType, Value, ValueMap, call,
    shape,
};
use rustc_hash::FxHashMap;

use crate::cleanup::dead_code;
use crate::toolbox::liveness::live_nodes;

/// How many ops may lie between a pole and its mask.
const MAX_DISTANCE: u8 = 16;

pub(super) fn run(graph: &Graph, target: &Target) -> crate::Result<Graph> {
    if graph.nodes().all(|(_, node)| node.pole().is_none()) {
        return Ok(graph.clone());
    }
    let distances = distances_from_masked_poles(graph);
    let hides_a_pole = |node: &Node| {
        node.named_operands().any(|(param, operand)| distances[operand].is_some() && mask_of(node, param).is_some())
    };
    if !graph.nodes().any(|(_, node)| hides_a_pole(node)) {
        return Ok(graph.clone());
    }
    let guarded = graph.rewrite(|b, id, _| {
        let mut cone = Cone { distances: &distances, copies: FxHashMap::default() };
        let node = graph.node(id);
        hides_a_pole(node).then(|| cone.copy(b, id.result(0), None).map(Into::into)).transpose()
    })?;
    // The poles' first copies would still set the flag.
    dead_code::run(&guarded, target)
}

/// For each value that comes from a pole and is read only through masks, how many ops lie between.
fn distances_from_masked_poles(graph: &Graph) -> ValueMap<Option<u8>> {
    let mut is_exposed = ValueMap::<bool>::new(graph);
    graph.outputs().iter().for_each(|output| is_exposed[output.value] = true);
    let live = live_nodes(graph);
    for (id, node) in graph.nodes().rev().filter(|(id, _)| live[id.index()]) {
        let passes_masks_on = is_transparent(graph, node) && !is_exposed[id.result(0)];
        for (param, operand) in node.named_operands() {
            let is_masked = passes_masks_on || mask_of(node, param).is_some();
            is_exposed[operand] |= !is_masked || graph.producer(operand).stage != node.stage;
        }
    }
    let mut distances = ValueMap::<Option<u8>>::new(graph);
    for (id, node) in graph.nodes().filter(|(id, node)| live[id.index()] && is_transparent(graph, node)) {
        let upstream = node.operands().filter_map(|operand| distances[operand]).max();
        let distance = upstream.map(|distance| distance + 1).or(node.pole().map(|_| 0));
        distances[id.result(0)] = distance.filter(|&distance| distance <= MAX_DISTANCE && !is_exposed[id.result(0)]);
    }
    distances
}

/// How the call drops some elements of its operand for `param`, if it does.
fn mask_of(call: &Call, param: &Param) -> Option<&'static MaskedOperand> {
    call.op().masked_operands().iter().find(|masked| masked.name == param.name)
}

/// Whether [`seen_from_operand`] can take a mask back through the node.
fn is_transparent(graph: &Graph, node: &Node) -> bool {
    use Family::{Broadcast, Cast, Concat, Elementwise, Permute, Reshape, Slice};
    let is_known = matches!(node.family(), Broadcast | Cast | Concat | Elementwise | Permute | Reshape | Slice)
        || node.is(aten::SliceBackward | aten::SumDim);
    // A comparison would hide an infinity from the masks after it, yet depend on it.
    let has_floats = |ty: &TensorType| ty.dtype.is_float() && ty.numel() > 0;
    is_known && node.types.len() == 1 && has_floats(&node.types[0]) && node.operands().all(|x| graph.ty(x).numel() > 0)
}

/// The elements of the node's operand at `position` that feed only `hidden` elements of its result.
fn seen_from_operand(b: &mut Rewriter, node: &Node, position: usize, hidden: Value) -> Result<Value> {
    let shapes: Vec<_> = node.operands().map(|operand| b.old().shape(operand)).collect();
    let (own, result) = (&shapes[position], &node.types[0].shape);
    if matches!(node.family(), Family::Broadcast | Family::Cast | Family::Elementwise) {
        let (given, wanted) = (shape::with_rank(&b.shape(hidden), result.len()), shape::with_rank(own, result.len()));
        let repeated: Vec<_> = (0..result.len()).filter(|&at| given[at] > wanted[at]).map(|at| at as i64).collect();
        let mut hidden = b.reshape(hidden, given)?;
        if !repeated.is_empty() {
            hidden = b.make(call!(aten::All(hidden, repeated, true)))?;
        }
        let without_new_axes = b.shape(hidden)[result.len() - own.len()..].to_vec();
        return b.reshape(hidden, without_new_axes);
    }
    let hidden = b.expand(hidden, result)?;
    if let Some(permute) = node.view(family::Permute) {
        b.permute(hidden, shape::inverse(&permute.dims()))
    } else if let Some(concat) = node.view(family::Concat) {
        let axis = concat.dim() as usize;
        let start = shapes[..position].iter().map(|shape| shape[axis]).sum();
        b.slice(hidden, axis, start, start + own[axis])
    } else if let Some(reduce) = node.view(family::Reduce) {
        b.reshape(hidden, shape::reduced(own, &reduce.dim(), true))
    } else if let Some(range) = node.view(group::Range) {
        let range = [range.dim(), range.start(), range.end(), range.step()].map(Arg::from);
        if node.is(aten::SliceBackward) {
            return b.make(call!(aten::Slice(hidden)).followed_by(range));
        }
        let shown = b.make(call!(aten::BitwiseNot(hidden)))?;
        let shown = b.make(call!(aten::SliceBackward(shown, own)).followed_by(range))?;
        b.make(call!(aten::BitwiseNot(shown)))
    } else {
        b.reshape(hidden, own)
    }
}

/// Copies the ops between one mask and its poles.
struct Cone<'a> {
    distances: &'a ValueMap<Option<u8>>,
    copies: FxHashMap<(Value, Option<Value>), Value>,
}

impl Cone<'_> {
    /// A value that equals the old one wherever it is not `hidden`, and meets no pole where it is.
    fn copy(&mut self, b: &mut Rewriter, old: Value, hidden: Option<Value>) -> Result<Value> {
        if let Some(&copy) = self.copies.get(&(old, hidden)) {
            return Ok(copy);
        }
        let node = b.old().producer(old);
        let mut call = b.enter(old.node());
        let mut operands: Vec<_> = call.operands().collect();
        for (position, (param, operand)) in node.named_operands().enumerate() {
            if self.distances[operand].is_none() {
                continue;
            }
            let dropped = mask_of(node, param).map(|masked| (masked.dropped)(b, &call)).transpose()?;
            let hidden = match (hidden, dropped) {
                (Some(outer), Some(own)) => Some(b.make(call!(aten::BitwiseOr(outer, own)))?),
                (outer, own) => outer.or(own),
            };
            if let Some(hidden) = hidden {
                let hidden = seen_from_operand(b, node, position, hidden)?;
                operands[position] = self.copy(b, operand, Some(hidden))?;
                b.adopt(old.node());
            }
        }
        if let Some((pole, hidden)) = node.pole().zip(hidden)
            && let Some(position) = node.named_operands().position(|(param, _)| param.name == pole.operand)
        {
            operands[position] = b.make(call!(aten::WhereScalar(hidden, pole.harmless, operands[position])))?;
        }
        call.operands_mut().zip(operands).for_each(|(operand, copy)| *operand = copy);
        let copy = b.apply(call)?[0];
        // A divisor without axes took no part in promotion, but its guarded copy does.
        let copy = b.cast(copy, node.types[0].dtype)?;
        self.copies.insert((old, hidden), copy);
        Ok(copy)
    }
}
