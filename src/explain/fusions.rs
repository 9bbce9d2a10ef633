//! The fusions that were not made, and why.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use jumar_ir::{Dialect, Graph, Node, NodeId, Target, Value};
use jumar_passes::Pipeline;

use super::compiled::Compiled;
use super::html::{ROWS_SHOWN, Text, counted, search_link, table};
use crate::report::readable_bytes;

const GROUPING_PASS: &str = "group-kernels";
const NEVER_COMPARED: &str = "they became neighbours only after the kernels were chosen";

pub(super) struct Missed {
    /// For each node of the source graph whose attention runs as separate ops, why.
    pub attention: BTreeMap<usize, String>,
    pub gaps: Vec<Gap>,
    /// Why there are no generated kernels at all.
    obstacle: Option<&'static str>,
}

/// A tensor that passes through memory between two vector commands.
pub(super) struct Gap {
    pub value: Value,
    pub reader: NodeId,
    pub reason: String,
}

impl Missed {
    pub fn of(compiled: &Compiled<'_>, target: &Target, pipeline: &Pipeline) -> Self {
        let mut attention = BTreeMap::new();
        for missed in compiled.graph().missed_fusions().iter().filter(|missed| missed.partner.is_none()) {
            missed.node.number().into_iter().for_each(|at| _ = attention.entry(at).or_insert(missed.reason.clone()));
        }
        let obstacle = if target.chip.vector_cores() == 0 {
            Some("This chip runs no generated kernels")
        } else if !target.has_kernels() || pipeline.passes().iter().all(|pass| pass.name() != GROUPING_PASS) {
            Some("Generated kernels are switched off")
        } else if compiled.graph().nodes().any(|(_, node)| node.op().has_effect()) {
            Some("This graph reads the overflow flag, which rules out generated kernels")
        } else {
            None
        };
        Self { attention, gaps: if obstacle.is_none() { gaps(compiled) } else { Vec::new() }, obstacle }
    }

    pub fn list(&self, compiled: &Compiled<'_>) -> String {
        self.list_attention(compiled.source) + &self.list_gaps(compiled)
    }

    fn list_attention(&self, source: &Graph) -> String {
        if self.attention.is_empty() {
            return String::new();
        }
        let (nodes, names) = (Vec::from_iter(source.nodes().map(|(_, node)| node)), source.value_names());
        let row = |(&at, reason): (&usize, &String)| {
            let (node, name) = (nodes[at], Text(names[at].first().map_or("_", String::as_str)));
            let place = Text(node.origin.module().or(node.origin.source()).unwrap_or_default());
            let link = format!(r##"<a href="#node=before-{at}">%{name}</a> <small>{place}</small>"##);
            [link, node.stage.name().to_owned(), Text(reason).to_string()]
        };
        let rows = table(["Node", "Stage", "Reason"], 3, ROWS_SHOWN, self.attention.iter().map(row));
        format!("<h3>Attention that runs as separate ops, and so stores its scores</h3>{rows}")
    }

    fn list_gaps(&self, compiled: &Compiled<'_>) -> String {
        if let Some(obstacle) = self.obstacle {
            return format!("<p>{obstacle}, so each vector op is a command of its own.</p>");
        }
        if self.gaps.is_empty() {
            return "<p>No tensor passes between two vector commands that a generated kernel could join.</p>"
                .to_owned();
        }
        let bytes = |gap: &Gap| compiled.graph().ty(gap.value).bytes();
        let total = |gaps: &[&Gap]| gaps.iter().map(|gap| bytes(gap)).fold(0, u64::saturating_add);
        let mut by_reason: BTreeMap<&str, Vec<&Gap>> = BTreeMap::new();
        self.gaps.iter().for_each(|gap| by_reason.entry(&gap.reason).or_default().push(gap));
        let mut by_reason = Vec::from_iter(by_reason);
        by_reason.sort_by_cached_key(|(_, gaps)| Reverse(total(gaps)));
        let entry = |(reason, mut gaps): (&str, Vec<&Gap>)| {
            gaps.sort_by_key(|gap| Reverse(bytes(gap)));
            let row = |gap: &&Gap| {
                let tensor = format!("<code>{}</code>", compiled.graph().ty(gap.value));
                [
                    compiled.result_link(gap.value.node(), gap.value.position()),
                    compiled.link(gap.reader),
                    tensor,
                    readable_bytes(bytes(gap)),
                ]
            };
            format!(
                "<details><summary>{} <small>{}, {}</small></summary>{}<p>{}</p></details>",
                Text(reason),
                counted(gaps.len(), ["read", "reads"]),
                readable_bytes(total(&gaps)),
                table(["Value", "Read by", "Tensor", "Size"], 3, ROWS_SHOWN, gaps.iter().map(row)),
                search_link(reason, "List these nodes"),
            )
        };
        let entries: String = by_reason.into_iter().map(entry).collect();
        format!("<h3>Tensors that pass through memory between two vector commands, by reason</h3>{entries}")
    }
}

/// Matmuls and convolutions are never part of a generated kernel, so their neighbours are not missed fusions.
fn gaps(compiled: &Compiled<'_>) -> Vec<Gap> {
    let (graph, reasons) = (compiled.graph(), Reasons::new(compiled));
    let vector_work =
        || compiled.step().filter(|it| !it.command.is_copy && it.cost.flops == 0).map(|it| it.command.node);
    let (is_vector_work, mut gaps) = (HashSet::<NodeId>::from_iter(vector_work()), Vec::new());
    let may_join = |node: &Node| node.body().is_some() || jumar_codegen::has_formula(node);
    for reader in vector_work() {
        let (node, mut seen) = (graph.node(reader), HashSet::new());
        for value in node.operands().map(|operand| under_views(graph, operand)).filter(|&value| seen.insert(value)) {
            let writer = graph.producer(value);
            if !is_vector_work.contains(&value.node()) || writer.stage != node.stage {
                continue;
            }
            let lacking = |node: &Node| format!("generated kernels have no formula for {}", node.op().op_type());
            let reason = match [writer, node].map(may_join) {
                [false, false] => continue,
                [false, true] => lacking(writer),
                [true, false] => lacking(node),
                [true, true] => reasons.between([value.node(), reader]).unwrap_or(NEVER_COMPARED).to_owned(),
            };
            gaps.push(Gap { value, reader, reason });
        }
    }
    gaps
}

fn under_views(graph: &Graph, value: Value) -> Value {
    let viewed = |&value: &Value| {
        let node = graph.producer(value);
        node.operands().next().filter(|_| node.op().dialect() == Dialect::Core)
    };
    std::iter::successors(Some(value), viewed).last().unwrap_or(value)
}

/// What the passes noted about pairs of nodes, under the source nodes that those came from.
struct Reasons<'a> {
    compiled: &'a Compiled<'a>,
    /// For each source node, its partners, each with the position of the note.
    notes: HashMap<usize, Vec<(usize, usize)>>,
}

impl<'a> Reasons<'a> {
    fn new(compiled: &'a Compiled<'a>) -> Self {
        let mut notes: HashMap<_, Vec<_>> = HashMap::new();
        for (position, missed) in compiled.graph().missed_fusions().iter().enumerate() {
            if let Some((node, partner)) = missed.node.number().zip(missed.partner.as_ref().and_then(|it| it.number()))
            {
                notes.entry(node).or_default().push((partner, position));
                notes.entry(partner).or_default().push((node, position));
            }
        }
        Self { compiled, notes }
    }

    /// The last refusal, when the two groups were nearest to what they are now.
    fn between(&self, [writer, reader]: [NodeId; 2]) -> Option<&'a str> {
        let partners = HashSet::<usize>::from_iter(self.compiled.sources(writer));
        let notes = self.compiled.sources(reader).filter_map(|node| self.notes.get(&node)).flatten();
        let last = notes.filter(|(partner, _)| partners.contains(partner)).map(|&(_, position)| position).max()?;
        Some(&self.compiled.graph().missed_fusions()[last].reason)
    }
}
