//! Decides where one stage ends and the next begins, so that the fewest bytes are saved between them.
//!
//! A node that needs no gradient and feeds no forward output may run in either stage, at the same cost in time. A cast
//! to a narrower dtype is best done before saving, and one to a wider dtype after.

use jumar_ir::{Family, Graph, InputKind, Stage, Target, Value, ValueMap};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::Result;
use crate::stages::restage::restage;
use crate::toolbox::min_cut::{Network, UNCUTTABLE, Vertex};
use crate::toolbox::views::Views;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    let (mut graph, mut early) = (graph.clone(), Stage::Forward);
    for late in [Stage::Backward, Stage::Update] {
        if graph.outputs().iter().any(|output| output.stage == late) {
            graph = cut(&graph, early, late)?;
        }
        if graph.nodes().any(|(_, node)| node.stage == late) {
            early = late;
        }
    }
    Ok(graph)
}

/// Moves nodes across the start of the stage `late`, which follows `early`.
fn cut(graph: &Graph, early: Stage, late: Stage) -> Result<Graph> {
    let mut network = Network::new();
    let vertices = vertices(graph, late, &mut network);
    let vertex = |value: Value| vertices[value.node().index()];
    let views = Views::new(graph);
    let mut readers: ValueMap<SmallVec<[Vertex; 2]>> = ValueMap::new(graph);
    for (id, node) in graph.nodes() {
        for operand in node.operands() {
            network.charge(vertices[id.index()], vertex(operand), UNCUTTABLE);
            if node.family() != Family::Reshape && !Views::is_view(node) {
                readers[views.root(operand)].push(vertices[id.index()]);
            }
        }
    }
    for output in graph.outputs().iter().filter(|output| output.stage >= late) {
        readers[views.root(output.value)].push(Network::SINK);
    }
    let updated: FxHashSet<_> = graph.outputs().iter().filter_map(|output| output.updates).collect();
    for value in graph.nodes().flat_map(|(id, _)| graph.results(id)) {
        let node = graph.producer(value);
        let stays_anyway = node.stage == Stage::Load
            || node.input_kind().is_some_and(|kind| kind != InputKind::Transient && !updated.contains(&value));
        if !stays_anyway && !readers[value].is_empty() {
            network.charge_once(&[vertex(value)], &readers[value], graph.ty(value).bytes());
        }
    }

    let (_, is_early) = network.cut();
    restage(graph, |id, node| if is_early[vertices[id.index()]] { node.stage.min(early) } else { node.stage.max(late) })
}

/// The source for a node that must run before `late`, the sink for one that must not, and else a new vertex.
fn vertices(graph: &Graph, late: Stage, network: &mut Network) -> Vec<Vertex> {
    let mut early = vec![false; graph.node_count()];
    for output in graph.outputs().iter().filter(|output| output.stage < late) {
        early[output.value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        let is_fixed = node.stage == Stage::Load || node.family() == Family::Input || node.op().has_effect();
        if early[id.index()] || (is_fixed && node.stage < late) {
            early[id.index()] = true;
            node.operands().for_each(|operand| early[operand.node().index()] = true);
        }
    }
    let mut vertices = Vec::with_capacity(graph.node_count());
    for (id, node) in graph.nodes() {
        let is_late = node.family() == Family::Input
            || node.op().has_effect()
            || (node.origin.is_recomputed() && node.stage >= late)
            || node.operands().any(|operand| vertices[operand.node().index()] == Network::SINK);
        vertices.push(match (early[id.index()], is_late) {
            (true, _) => Network::SOURCE,
            (false, true) => Network::SINK,
            (false, false) => network.add_vertex(),
        });
    }
    vertices
}
