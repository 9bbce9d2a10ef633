//! Gives one launch to many small commands that share nothing, such as the casts of a model's weights.
//!
//! It takes only those at the ends of a stage, which read nothing that the stage computes or give nothing that it reads.
//! They can wait for one another, and their sizes are seldom those of a batch or a sequence.

use jumar_codegen::Plan;
use jumar_ir::{Body, Family, Graph, NodeId, Target, Value};
use rustc_hash::FxHashMap;

use super::copies::with_copies;
use super::flow::Flow;
use super::unit::{MOST_TENSORS, Outline, Unit};
use super::{NEGLIGIBLE, applies, rebuilt};
use crate::Result;
use crate::cost::Cost;

/// A command that moves more takes longer than its launch.
pub(super) const MOST_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    First,
    Last,
}

#[derive(Default)]
struct Batch {
    members: Vec<NodeId>,
    tensors: Vec<Value>,
    seconds: f64,
}

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    if !applies(graph, target) {
        return Ok(graph.clone());
    }
    let graph = &with_copies(&Flow::new(graph, target.chip), target)?;
    let flow = Flow::new(graph, target.chip);
    let (mut open, mut batches) = (FxHashMap::default(), Vec::<(End, Batch)>::new());
    for (id, end) in flow.steps().filter_map(|id| Some((id, end_of(&flow, id)?))) {
        let (node, outline) = (graph.node(id), outline(&flow, &[id]));
        // A group's own kernel gains its launch. The vendor's may be the faster even so.
        let seconds = Cost::of(graph, node, &flow.chip).seconds;
        if node.body().is_none() && !outline.plan(&flow).is_ok_and(|plan| plan.work().seconds < seconds) {
            continue;
        }
        let tensors = [outline.operands, outline.results].concat();
        let has_room = |&at: &usize| batches[at].1.tensors.len() + tensors.len() <= MOST_TENSORS;
        let at = open.get(&(node.stage, end)).copied().filter(has_room).unwrap_or(batches.len());
        batches.extend((at == batches.len()).then(|| (end, Batch::default())));
        open.insert((node.stage, end), at);
        let batch = &mut batches[at].1;
        if tensors.iter().all(|tensor| !batch.tensors.contains(tensor)) {
            batch.members.push(id);
            batch.tensors.extend(tensors);
            batch.seconds += seconds;
        }
    }

    let unit = |members: Vec<NodeId>| Unit {
        outline: outline(&flow, &members),
        is_generated: members.len() > 1,
        members,
        ..Unit::default()
    };
    let mut units = vec![Unit::default(); graph.node_count()];
    flow.steps().for_each(|id| units[id.index()] = unit(vec![id]));
    for (end, batch) in batches.into_iter().filter(|(_, batch)| batch.members.len() > 1) {
        let together = unit(batch.members);
        let plan = Plan::of_body(&together.outline.body(graph)?, &flow.chip);
        if plan.is_ok_and(|plan| plan.work().total_seconds() < batch.seconds) {
            together.members.iter().for_each(|id| units[id.index()] = Unit::default());
            let place = if end == End::First { together.members[0] } else { together.last() };
            units[place.index()] = together;
        }
    }
    rebuilt(&flow, &units)
}

fn outline(flow: &Flow<'_>, members: &[NodeId]) -> Outline {
    let results = members.iter().flat_map(|&id| flow.graph.results(id)).collect();
    Outline::new(flow, results, |id| members.contains(&id))
}

fn end_of(flow: &Flow<'_>, id: NodeId) -> Option<End> {
    let (graph, node) = (flow.graph, flow.graph.node(id));
    let total = |values: &mut dyn Iterator<Item = Value>| values.map(|it| flow.bytes(it)).fold(0, u64::saturating_add);
    let (read, written) = (total(&mut flow.sources(id)), total(&mut graph.results(id)));
    let is_small = read.saturating_add(written) <= MOST_BYTES && read <= NEGLIGIBLE * written;
    let is_given = |source: Value| matches!(graph.producer(source).family(), Family::Input | Family::Constant);
    let is_delivered = |result: Value| flow.is_output[result] && flow.readers[result].is_empty();
    let can_share = |body: &Body| !body.graph().nodes().any(|(_, node)| jumar_codegen::has_own_kernel(node));
    match () {
        () if !is_small || !(flow.is_fusable(id) || node.body().is_some_and(can_share)) => None,
        () if graph.results(id).all(is_delivered) => Some(End::Last),
        () => flow.sources(id).all(is_given).then_some(End::First),
    }
}
