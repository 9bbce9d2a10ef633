//! Merges each command with those that make its operands, and with others that read them, wherever that saves time.

use std::cmp::Reverse;

use jumar_codegen::Refusal;
use jumar_ir::{Family, NodeId, Value, ValueMap};
use smallvec::SmallVec;

use super::NEGLIGIBLE;
use super::flow::Flow;
use super::order::Order;
use super::reason::Reason;
use super::unit::{MOST_TENSORS, Outline, Unit};

const MOST_MEMBERS: usize = 48;
/// How many of an operand's earlier readers a command tries to join.
const MOST_SIBLINGS: usize = 2;
/// Reading a smaller tensor twice takes less than a launch.
const LEAST_SHARED_BYTES: u64 = 1 << 20;

/// The units, in an order of execution.
pub(super) fn run(flow: &Flow<'_>) -> Vec<Unit> {
    let alone = |id| {
        let is_needed = |result: Value| flow.is_output[result] || !flow.readers[result].is_empty();
        flow.is_step(id).then(|| Unit::new(flow, vec![id], Vec::new(), is_needed).ok()).flatten()
    };
    let mut order = Order::new(flow, flow.graph.nodes().filter_map(|(id, _)| alone(id)).collect());
    let mut is_held = vec![false; flow.graph.node_count()];
    for (id, _) in flow.graph.nodes().filter(|&(id, _)| flow.is_piecewise(id)) {
        between_conversions(flow, &mut order, id).into_iter().flatten().for_each(|id| is_held[id.index()] = true);
    }
    for (id, _) in flow.graph.nodes().filter(|&(id, _)| flow.is_fusable(id)) {
        let mut refused = SmallVec::<[(usize, Reason); 8]>::new();
        for other in partners(flow, id) {
            let pair = [order.owner(other), order.owner(id)];
            let is_needed = |order: &Order<'_>, result: Value| {
                flow.is_output[result] || flow.readers[result].iter().any(|&it| !pair.contains(&order.owner(it)))
            };
            let merged = match refused.iter().find(|(unit, _)| *unit == pair[0]) {
                _ if pair[0] == pair[1] => Ok(()),
                _ if is_held[other.index()] || is_held[id.index()] => Err(Reason::Held),
                Some(&(_, reason)) => Err(reason),
                None => merge(flow, &mut order, pair, is_needed),
            };
            if let Err(reason) = merged {
                refused.push((pair[0], reason));
                explain(flow, [other, id], reason);
            }
        }
    }
    order.finish()
}

/// Merges each command that is still alone with the finished groups before and after it. A group that was split may now
/// take it. A piecewise command has waited for this, since it could have kept another from a reduction.
pub(super) fn leftovers(flow: &Flow<'_>, units: Vec<Unit>) -> Vec<Unit> {
    let alone = units.iter().filter(|unit| !unit.is_generated && !unit.outline.results.is_empty());
    let mut left = Vec::from_iter(alone.map(Unit::last).filter(|&id| flow.is_fusable(id)));
    left.extend(flow.steps().filter(|&id| flow.is_piecewise(id)));
    let mut reads = ValueMap::<usize>::new(flow.graph);
    units.iter().flat_map(|unit| &unit.outline.operands).for_each(|&operand| reads[operand] += 1);
    let mut order = Order::new(flow, units);
    for id in left {
        let Outline { operands, results, .. } = &order.units[order.owner(id)].outline;
        let readers = results.iter().flat_map(|&result| flow.readers[result].iter().copied().take(MOST_TENSORS));
        let neighbours = operands.iter().take(MOST_TENSORS).map(|operand| operand.node()).chain(readers);
        let is_live = |&it: &NodeId| !order.units[order.owner(it)].outline.results.is_empty();
        for other in Vec::from_iter(neighbours.filter(|&it| may_join(flow, [it, id])).filter(is_live)) {
            let pair = [order.owner(other), order.owner(id)];
            let inside = pair.map(|unit| order.units[unit].outline.operands.clone()).concat();
            let is_needed = |_: &Order<'_>, result: Value| {
                flow.is_output[result] || reads[result] > inside.iter().filter(|&&it| it == result).count()
            };
            match (pair[0] != pair[1]).then(|| merge(flow, &mut order, pair, is_needed)) {
                Some(Ok(())) => {
                    inside.iter().for_each(|&operand| reads[operand] -= 1);
                    order.units[pair[0]].outline.operands.iter().for_each(|&operand| reads[operand] += 1);
                }
                Some(Err(reason)) => explain(flow, [other, id], reason),
                None => {}
            }
        }
    }
    explain_untried(flow, &order);
    order.finish()
}

fn explain_untried(flow: &Flow<'_>, order: &Order<'_>) {
    let edges = flow.steps().flat_map(|id| flow.sources(id).map(move |source| [source.node(), id]));
    for edge in edges.filter(|&[maker, reader]| flow.is_step(maker) && order.owner(maker) != order.owner(reader)) {
        Reason::without_trying(flow, edge).into_iter().for_each(|reason| explain(flow, edge, reason));
    }
}

fn may_join(flow: &Flow<'_>, [other, id]: [NodeId; 2]) -> bool {
    flow.is_fusable(other) && flow.graph.node(other).stage == flow.graph.node(id).stage
}

/// Merges a pad with the conversions around it. With either alone, its edges would be single elements.
fn between_conversions(flow: &Flow<'_>, order: &mut Order<'_>, id: NodeId) -> Option<[NodeId; 3]> {
    let (source, result) = (flow.sources(id).next()?, id.result(0));
    let (&[_], &[reader]) = (&flow.readers[source][..], &flow.readers[result][..]) else { return None };
    let members = [source.node(), id, reader];
    let is_free_conversion = |other: NodeId| {
        let (node, owner) = (flow.graph.node(other), &order.units[order.owner(other)]);
        (node.family(), node.stage, owner.members.len()) == (Family::Conversion, flow.graph.node(id).stage, 1)
    };
    if !is_free_conversion(members[0])
        || !is_free_conversion(reader)
        || flow.is_output[source]
        || flow.is_output[result]
    {
        return None;
    }
    let owners = members.map(|member| order.owner(member));
    let whole = Unit::new(flow, members.into(), Vec::new(), |value| value.node() == reader).ok()?;
    let apart: f64 = owners.iter().map(|&unit| order.units[unit].seconds).sum();
    (whole.seconds < apart).then(|| order.merge_chain(owners, whole)).map(|()| members)
}

fn explain(flow: &Flow<'_>, [other, id]: [NodeId; 2], reason: Reason) {
    flow.note_apart([other, id], reason);
    let (node, other) = (flow.graph.node(id), flow.graph.node(other).origin.name());
    tracing::debug!("%{} = {} does not join %{other}: {reason}", node.origin.name(), node.op());
}

/// The makers of its operands, the largest first, then those that have just read one.
fn partners(flow: &Flow<'_>, id: NodeId) -> SmallVec<[NodeId; 8]> {
    let mut sources: SmallVec<[Value; 8]> = flow.sources(id).collect();
    sources.sort_by_key(|&source| Reverse(flow.bytes(source)));
    let may_join = |&other: &NodeId| may_join(flow, [other, id]);
    let siblings = sources.iter().filter(|&&source| flow.bytes(source) >= LEAST_SHARED_BYTES).flat_map(|&source| {
        let earlier = &flow.readers[source][..flow.readers[source].partition_point(|&reader| reader < id)];
        earlier.iter().rev().take(4 * MOST_SIBLINGS).copied().filter(may_join).take(MOST_SIBLINGS)
    });
    sources.iter().map(|source| source.node()).filter(may_join).chain(siblings).collect()
}

/// Whether the first is a reduction of the vendor's, and the second as small as its result. Whether one kernel is faster
/// then turns on the batch's size, and so would the kernels to build.
fn is_only_an_epilogue(flow: &Flow<'_>, [first, second]: [&Unit; 2]) -> bool {
    let largest = |values: &[Value]| values.iter().map(|&it| flow.bytes(it)).max().unwrap_or(0);
    let rest = [&first.outline.results, &second.outline.operands, &second.outline.results].map(|it| largest(it));
    !first.is_generated && rest.iter().all(|&bytes| bytes * NEGLIGIBLE <= largest(&first.outline.operands))
}

fn merge(
    flow: &Flow<'_>,
    order: &mut Order<'_>,
    pair: [usize; 2],
    is_needed: impl Fn(&Order<'_>, Value) -> bool,
) -> Result<(), Reason> {
    let [first, second] = pair.map(|unit| &order.units[unit]);
    let mut members = [&first.members[..], &second.members].concat();
    if members.len() > MOST_MEMBERS {
        return Err(Refusal::Size.into());
    }
    members.sort_unstable();
    if is_only_an_epilogue(flow, if first.last() < second.last() { [first, second] } else { [second, first] }) {
        return Err(Reason::Epilogue);
    }
    let between = order.between(pair).ok_or(Reason::Between)?;
    let mut borrowed = [&first.borrowed[..], &second.borrowed].concat();
    borrowed.retain(|id| members.binary_search(id).is_err());
    let merged = Unit::new(flow, members, borrowed, |result| is_needed(order, result))?;
    // An operand that neither read may no longer be written.
    let is_written = |operand: &Value| {
        let maker = &order.units[order.owner(operand.node())];
        maker.members.is_empty() || maker.outline.results.contains(operand)
    };
    if !merged.outline.operands.iter().all(is_written) {
        return Err(Reason::Between);
    }
    // The other's results were never used, and one command keeps the vendor's kernel.
    let is_one_command = merged.outline.nodes.iter().filter(|&&id| flow.is_step(id)).count() == 1;
    if is_one_command || merged.seconds >= first.seconds + second.seconds {
        return Err(Reason::NoGain);
    }
    order.merge(pair, between, merged);
    Ok(())
}
