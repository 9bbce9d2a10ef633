//! Commands that share no tensor, and so need only share a launch.

use jumar_ir::{Family, NodeId, Value};
use rustc_hash::FxHashMap;

use crate::trace::Region;

/// The nodes of each independent part of a region, in order. A constant is in all of them.
pub(crate) fn independent(region: Region<'_>) -> Vec<Vec<NodeId>> {
    let Region { graph, nodes, results, .. } = region;
    if results.len() == 1 {
        return vec![nodes.to_vec()];
    }
    let is_constant = |id: NodeId| graph.node(id).family() == Family::Constant;
    let (mut labels, mut first_users) = (Vec::from_iter(0..nodes.len()), FxHashMap::<Value, usize>::default());
    for (at, &id) in nodes.iter().enumerate().filter(|&(_, &id)| !is_constant(id)) {
        let is_held = |value: &Value| is_constant(value.node()) && nodes.binary_search(&value.node()).is_ok();
        for value in graph.node(id).operands().filter(|value| !is_held(value)).chain(graph.results(id)) {
            let (own, other) = (labels[at], labels[*first_users.entry(value).or_insert(at)]);
            labels[..=at].iter_mut().filter(|it| **it == own.max(other)).for_each(|label| *label = own.min(other));
        }
    }
    let part = |label| {
        let members = nodes.iter().zip(&labels).filter(|&(&id, &own)| own == label || is_constant(id));
        members.map(|(&id, _)| id).collect()
    };
    (0..nodes.len()).filter(|&at| labels[at] == at && !is_constant(nodes[at])).map(part).collect()
}
