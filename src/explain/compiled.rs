//! What the page's parts all need to know about a compilation.

use jumar_ir::{Graph, NodeId, Removal, Replaced, Stage};
use jumar_passes::{Command, Program};

use super::html::Text;
use crate::{CommandReport, Report};

pub(super) struct Compiled<'a> {
    /// The graph that was compiled, with [numbered](Graph::numbered) origins.
    pub source: &'a Graph,
    pub program: &'a Program,
    pub report: &'a Report,
    /// The commands of every stage, in order.
    pub launches: Vec<Launch<'a>>,
    /// For each node of the program's graph, the names of its results. Unlike an origin's, each means one tensor.
    pub names: Vec<Vec<String>>,
    /// For each, the nodes that passes have removed in its favour.
    pub replaced: Vec<Vec<Replaced>>,
}

pub(super) struct Launch<'a> {
    pub command: &'a Command,
    pub cost: &'a CommandReport,
    pub stage: Stage,
}

impl<'a> Compiled<'a> {
    pub fn new(source: &'a Graph, program: &'a Program, report: &'a Report) -> Self {
        let commands =
            Stage::ALL.iter().flat_map(|&stage| program.stage(stage).commands.iter().map(move |it| (it, stage)));
        let costs = report.stages.iter().flat_map(|stage| &stage.commands);
        let launches = commands.zip(costs).map(|((command, stage), cost)| Launch { command, cost, stage }).collect();
        let replaced = program.graph().nodes().map(|(_, node)| node.origin.replaced()).collect();
        Self { source, program, report, launches, names: program.graph().value_names(), replaced }
    }

    pub fn graph(&self) -> &'a Graph {
        self.program.graph()
    }

    /// The launches of one step.
    pub fn step(&self) -> impl Iterator<Item = &Launch<'a>> {
        self.launches.iter().filter(|launch| launch.stage != Stage::Load)
    }

    pub fn name(&self, id: NodeId) -> &str {
        self.names[id.index()].get(self.main_result(id)).map_or("_", String::as_str)
    }

    /// The result that a node goes by. The first ones of a group are mostly by-products.
    fn main_result(&self, id: NodeId) -> usize {
        let node = self.graph().node(id);
        if node.body().is_some() { node.types.len() - 1 } else { 0 }
    }

    /// The positions of the source graph's nodes whose work a node does: the one that it is named after comes first.
    pub fn sources(&self, id: NodeId) -> impl Iterator<Item = usize> {
        let fused = self.replaced[id.index()].iter().filter(|it| it.removal == Removal::Fused).map(|it| &it.origin);
        [&self.graph().node(id).origin].into_iter().chain(fused).filter_map(|origin| origin.number())
    }

    /// A node's name, leading to its row in the drawing.
    pub fn link(&self, id: NodeId) -> String {
        self.result_link(id, self.main_result(id))
    }

    /// A result's name, leading to its node's row, and its module or else its source line without the folders.
    pub fn result_link(&self, id: NodeId, position: usize) -> String {
        let origin = self.graph().node(id).result_origin(position);
        let name = self.names[id.index()].get(position).map_or("_", String::as_str);
        let source = origin.source().unwrap_or_default();
        let place = origin.module().or_else(|| source.rsplit('/').next()).unwrap_or_default();
        let (index, name, place, source) = (id.index(), Text(name), Text(place), Text(source));
        format!(r##"<a href="#node=after-{index}">%{name}</a> <small title="{source}">{place}</small>"##)
    }
}
