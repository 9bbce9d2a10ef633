//! Chooses between aclop and aclnn for each op, on a chip that has both.
//!
//! aclnn compiles nothing, and is the usual choice. But it takes only plain tensors, and converts around every
//! convolution. So convolutions, pools and batch norms take aclop, and so do the ops that carry feature maps between them.

use jumar_ir::handles::prim;
use jumar_ir::{DType, Dialect, Format, Graph, Interface, NodeId, Preference, Target, Value, ValueMap};

use crate::Result;
use crate::cost::Prices;

/// The fewest axes of a feature map: a batch, channels and a line.
const LEAST_RANK: usize = 3;

/// The interface for each node.
pub(super) fn choose(graph: &Graph, target: &Target) -> Result<Vec<Interface>> {
    let mut chosen = vec![target.usual_interface()?; graph.node_count()];
    if !(target.offers(Interface::Aclop) && target.offers(Interface::Aclnn)) {
        return Ok(chosen);
    }
    let preference = |id: NodeId| {
        Some(graph.node(id)).filter(|it| it.op().dialect() == Dialect::Aten).map(|it| it.preference(graph))
    };
    let mut is_reached: Vec<_> = graph.nodes().map(|(id, _)| preference(id) == Some(Preference::Aclop)).collect();
    let mut pending: Vec<_> = graph.nodes().map(|(id, _)| id).filter(|id| is_reached[id.index()]).collect();
    // The caller's blocked tensors are worth keeping so too.
    let is_blocked = |&value: &Value| graph.ty(value).format != Format::Plain;
    let delivered = graph.outputs().iter().filter(|it| it.format != Format::Plain).map(|it| it.value);
    let mut maps: Vec<_> = graph.inputs().iter().copied().filter(is_blocked).chain(delivered).collect();

    let (mut prices, mut was_offered) = (Prices::new(target), ValueMap::<bool>::new(graph));
    loop {
        if let Some(map) = maps.pop() {
            if !std::mem::replace(&mut was_offered[map], true) {
                let follows = |id: &NodeId| preference(*id) == Some(Preference::Neighbours);
                let neighbours = graph.users(map).chain([map.node()]).filter(follows);
                pending.extend(neighbours.filter(|id| !std::mem::replace(&mut is_reached[id.index()], true)));
            }
        } else if let Some(id) = pending.pop() {
            let node = graph.node(id);
            if !prices.aclnn_spares_the_ai_cpu(graph, node) {
                // aclop has no kernel for such a pool, and widening its maps costs more than converting them.
                let is_pool = node.is(prim::MaxPool | prim::MaxPoolBackward);
                let would_widen = is_pool && graph.dtype(node.operand()) == DType::BF16;
                chosen[id.index()] = if would_widen { Interface::Aclnn } else { Interface::Aclop };
                maps.extend(node.operands().chain(graph.results(id)).filter(|&it| graph.rank(it) >= LEAST_RANK));
            }
        } else {
            return Ok(chosen);
        }
    }
}
