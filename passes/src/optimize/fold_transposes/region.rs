//! Cuts the transposes, and the ops that they can sink through, into small connected regions.

use jumar_ir::{Dialect, Family, Graph, Node, NodeId};

use crate::toolbox::readers::Readers;

const MAX_NODES: usize = 64;

/// The regions in which sinking could gain, each in the order of execution.
pub(super) fn find(graph: &Graph, readers: &Readers) -> Vec<Vec<NodeId>> {
    let mut regions: Vec<Vec<NodeId>> = Vec::new();
    let mut region_of: Vec<Option<usize>> = vec![None; graph.node_count()];
    for (id, node) in graph.nodes().filter(|(id, node)| readers.is_live(*id) && node.op().dialect() == Dialect::Aten) {
        let is_permute = node.family() == Family::Permute;
        let follows_one = node.operands().any(|operand| region_of[operand.node().index()].is_some());
        if !(is_permute || follows_one && lets_through(graph, node)) {
            continue;
        }
        let mut home = regions.len();
        regions.push(vec![id]);
        region_of[id.index()] = Some(home);
        for operand in node.operands() {
            let Some(other) = region_of[operand.node().index()] else { continue };
            if other != home && regions[other].len() + regions[home].len() <= MAX_NODES {
                home = join(&mut regions, &mut region_of, home, other);
            }
        }
    }
    regions.retain(|region| could_gain(graph, region));
    regions.iter_mut().for_each(|region| region.sort_unstable());
    regions
}

/// Moves the members of the smaller region into the larger, and returns that one.
fn join(regions: &mut [Vec<NodeId>], region_of: &mut [Option<usize>], one: usize, other: usize) -> usize {
    let (small, large) = if regions[one].len() <= regions[other].len() { (one, other) } else { (other, one) };
    let moved = std::mem::take(&mut regions[small]);
    moved.iter().for_each(|member| region_of[member.index()] = Some(large));
    regions[large].extend(moved);
    large
}

/// Whether the op can run on operands whose axes are in another order.
fn lets_through(graph: &Graph, node: &Node) -> bool {
    let [result] = &node.types[..] else { return false };
    let fits = match node.family() {
        Family::Elementwise | Family::Cast | Family::Reduce | Family::Slice => true,
        Family::AlongAxis | Family::Concat => node.operands().all(|operand| graph.rank(operand) == result.rank()),
        _ => false,
    };
    fits && node.operands().any(|operand| graph.rank(operand) >= 2)
}

/// A lone transpose gains only by reaching something smaller, or a matrix product.
fn could_gain(graph: &Graph, region: &[NodeId]) -> bool {
    let bytes = |id: &NodeId| graph.node(*id).types[0].bytes();
    let mut permutes = region.iter().filter(|&&id| graph.node(id).family() == Family::Permute);
    let (Some(first), second) = (permutes.next(), permutes.next()) else { return false };
    let feeds_product = |id: &NodeId| graph.users(id.result(0)).any(|user| graph.node(user).family() == Family::MatMul);
    second.is_some() || region.iter().any(|id| id != first && (bytes(id) < bytes(first) || feeds_product(id)))
}
