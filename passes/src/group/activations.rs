//! Makes an activation again in the backward stage, from what a vector kernel reads there anyway, so that it is not saved.
//!
//! That kernel then writes one more tensor, which is little time for as much memory as the activation takes.

use jumar_ir::{DType, Dialect, Family, Graph, InputKind, NodeId, Rewriter, Stage, Target, Value, ValueMap};
use rustc_hash::FxHashMap;

use super::flow::Flow;
use super::unit::Outline;
use super::{NEGLIGIBLE, applies};
use crate::Result;
use crate::cost::Cost;

const LEAST_BYTES: u64 = 1 << 20;
/// The part of a step's time, before grouping, that writing them again may take. Past that the step is bound by memory.
const MOST_TIME: f64 = 0.03;
const MOST_COMMANDS: usize = 8;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    if !applies(graph, target) {
        return Ok(graph.clone());
    }
    let (flow, mut recipes) = (Flow::new(graph, target.chip), FxHashMap::default());
    let values = graph.nodes().flat_map(|(id, _)| graph.results(id));
    for value in values.filter(|&value| is_worth_dropping(&flow, value)) {
        let recipe = recipe(&flow, value, |other| recipes.contains_key(&other));
        recipes.extend(recipe.map(|nodes| (value, nodes)));
    }
    // Memory is fullest as the backward stage starts, which is just when the last would be made again.
    if let Some(last) = recipes.keys().max().copied() {
        recipes.remove(&last);
    }
    let commands = graph.nodes().filter(|(_, node)| node.op().dialect() == Dialect::Ascend);
    let seconds = || commands.map(|(_, node)| Cost::of(graph, node, &target.chip).seconds).sum::<f64>();
    let written: f64 = recipes.keys().map(|&value| flow.bytes(value)).fold(0, u64::saturating_add) as f64;
    if recipes.is_empty() || written / target.chip.memory_bandwidth > MOST_TIME * seconds() {
        return Ok(graph.clone());
    }

    let (mut rewriter, mut copies) = (Rewriter::new(graph), ValueMap::<Option<Value>>::new(graph));
    for (id, node) in graph.nodes() {
        let is_dropped = |operand: &Value| node.stage == Stage::Backward && recipes.contains_key(&flow.root(*operand));
        if !flow.is_step(id) || !node.operands().any(|operand| is_dropped(&operand)) {
            rewriter.keep(id)?;
            continue;
        }
        let mut call = node.call.clone();
        for operand in call.operands_mut() {
            if !is_dropped(operand) {
                *operand = rewriter.mapped(*operand);
                continue;
            }
            let views = Vec::from_iter(flow.aliases(*operand).map(Value::node));
            for &repeated in recipes[&flow.root(*operand)].iter().chain(views.iter().rev()) {
                repeat(&mut rewriter, repeated, &mut copies)?;
            }
            *operand = copies[*operand].unwrap_or(*operand);
        }
        rewriter.adopt(id);
        let results = rewriter.emit(call, node.types.clone())?;
        rewriter.replace(id, results);
    }
    Ok(rewriter.finish()?)
}

/// Adds a node to the backward stage, unless it is there.
fn repeat(rewriter: &mut Rewriter<'_>, id: NodeId, copies: &mut ValueMap<Option<Value>>) -> Result<()> {
    let (graph, node) = (rewriter.old(), rewriter.old().node(id));
    if copies[id.result(0)].is_none() {
        let mut call = node.call.clone();
        call.operands_mut().for_each(|operand| *operand = copies[*operand].unwrap_or(rewriter.mapped(*operand)));
        rewriter.set_origin(node.origin.clone().recomputed());
        rewriter.set_stage(Stage::Backward);
        graph.results(id).zip(rewriter.emit(call, node.types.clone())?).for_each(|(old, new)| copies[old] = Some(new));
    }
    Ok(())
}

fn late_readers<'f>(flow: &'f Flow<'_>, value: Value) -> impl Iterator<Item = NodeId> + 'f {
    flow.readers[value].iter().copied().filter(|&reader| flow.graph.node(reader).stage > Stage::Forward)
}

/// Whether a product needs it saved, and nothing that would mind a change in its last digit.
fn is_worth_dropping(flow: &Flow<'_>, value: Value) -> bool {
    let graph = flow.graph;
    let is_product = |id: NodeId| matches!(graph.node(id).family(), Family::MatMul | Family::Convolution);
    let is_tolerant = |id: NodeId| {
        let computes = flow.is_fusable(id) && graph.node(id).types[0].dtype != DType::Bool;
        graph.node(id).stage == Stage::Backward && (computes || is_product(id))
    };
    graph.producer(value).stage == Stage::Forward
        && flow.bytes(value) >= LEAST_BYTES
        && !flow.is_output[value]
        && late_readers(flow, value).any(is_product)
        && late_readers(flow, value).all(is_tolerant)
}

/// The nodes that make `value` from small tensors and from those that one backward kernel reads, in order.
fn recipe(flow: &Flow<'_>, value: Value, is_dropped: impl Fn(Value) -> bool) -> Option<Vec<NodeId>> {
    let (graph, mut commands, mut pending) = (flow.graph, Vec::new(), vec![value]);
    while let Some(next) = pending.pop() {
        let id = next.node();
        let is_at_hand = next != value && !is_dropped(next) && late_readers(flow, next).any(|it| flow.is_fusable(it));
        let is_small = flow.bytes(next) * NEGLIGIBLE <= flow.bytes(value);
        if is_small || is_at_hand || commands.contains(&id) {
            continue;
        }
        if !flow.is_fusable(id) || commands.len() == MOST_COMMANDS {
            return None;
        }
        commands.push(id);
        pending.extend(flow.sources(id));
    }
    let outline = Outline::new(flow, vec![value], |id| commands.contains(&id));
    let plan = outline.plan(flow).ok()?;
    let is_large = |operand: &&Value| flow.bytes(**operand) * NEGLIGIBLE > flow.bytes(value);
    let is_copied = |operand: &Value| graph.producer(*operand).input_kind() == Some(InputKind::Transient);
    let large = Vec::from_iter(outline.operands.iter().filter(is_large));
    // A residual sum's own gradient reads it, and would have to read both its terms instead.
    let most = if late_readers(flow, value).any(|it| flow.is_fusable(it)) { 1 } else { 2 };
    let is_cheap = !plan.reduces() && (1..=most).contains(&large.len()) && !large.into_iter().any(is_copied);
    let is_computed = |id: &NodeId| !flow.is_number(id.result(0));
    is_cheap.then(|| outline.nodes.into_iter().filter(is_computed).collect())
}
