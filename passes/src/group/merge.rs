//! Merges each command with those that make its operands, and with others that read them, wherever that saves time.

use std::cmp::Reverse;

use jumar_codegen::Refusal;
use jumar_ir::{NodeId, Value};
use smallvec::SmallVec;

use super::flow::Flow;
use super::order::Order;
use super::unit::Unit;

const MOST_MEMBERS: usize = 48;
/// How many of an operand's earlier readers a command tries to join.
const MOST_SIBLINGS: usize = 2;
/// Reading a smaller tensor twice takes less than a launch.
const LEAST_SHARED_BYTES: u64 = 1 << 20;

/// The units, in an order of execution.
pub(super) fn run(flow: &Flow<'_>) -> Vec<Unit> {
    let alone = |id| {
        let is_needed = |result: Value| flow.is_output[result] || !flow.readers[result].is_empty();
        flow.is_step(id).then(|| Unit::new(flow, vec![id], Vec::new(), is_needed).ok()).flatten().unwrap_or_default()
    };
    let mut order = Order::new(flow, flow.graph.nodes().map(|(id, _)| alone(id)).collect());
    for (id, node) in flow.graph.nodes().filter(|&(id, _)| flow.is_fusable(id)) {
        let mut tried = SmallVec::<[usize; 8]>::new();
        for other in partners(flow, id) {
            let pair = [order.owner(other), order.owner(id)];
            if pair[0] == pair[1] || tried.contains(&pair[0]) {
                continue;
            }
            tried.push(pair[0]);
            if let Err(reason) = merge(flow, &mut order, pair) {
                let other = flow.graph.node(other).origin.name();
                tracing::debug!("%{} = {} does not join %{other}: {reason}", node.origin.name(), node.op());
            }
        }
    }
    order.finish()
}

/// The makers of its operands, the largest first, then those that have just read one.
fn partners(flow: &Flow<'_>, id: NodeId) -> SmallVec<[NodeId; 8]> {
    let mut sources: SmallVec<[Value; 8]> = flow.sources(id).collect();
    sources.sort_by_key(|&source| Reverse(flow.bytes(source)));
    let may_join =
        |other: &NodeId| flow.is_fusable(*other) && flow.graph.node(*other).stage == flow.graph.node(id).stage;
    let siblings = sources.iter().filter(|&&source| flow.bytes(source) >= LEAST_SHARED_BYTES).flat_map(|&source| {
        let earlier = &flow.readers[source][..flow.readers[source].partition_point(|&reader| reader < id)];
        earlier.iter().rev().take(4 * MOST_SIBLINGS).copied().filter(may_join).take(MOST_SIBLINGS)
    });
    sources.iter().map(|source| source.node()).filter(may_join).chain(siblings).collect()
}

#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("a command outside the group must run between them")]
    Between,
    #[error("one kernel would be no faster")]
    NoGain,
}

fn merge(flow: &Flow<'_>, order: &mut Order<'_>, pair: [usize; 2]) -> Result<(), Reason> {
    let [first, second] = pair.map(|unit| &order.units[unit]);
    let mut members = [&first.members[..], &second.members].concat();
    if members.len() > MOST_MEMBERS {
        return Err(Refusal::Size.into());
    }
    members.sort_unstable();
    let between = order.between(pair).ok_or(Reason::Between)?;
    let is_outside = |reader: &NodeId| !pair.contains(&order.owner(*reader));
    let is_needed = |result: Value| flow.is_output[result] || flow.readers[result].iter().any(is_outside);
    let merged = Unit::new(flow, members, Vec::new(), is_needed)?;
    if merged.seconds >= first.seconds + second.seconds {
        return Err(Reason::NoGain);
    }
    order.merge(pair, between, merged);
    Ok(())
}
