//! A graph as data for the script, which draws it as rows in the order of execution with an arc for each operand.
//! Unlike a drawing in two dimensions, that stays readable at thousands of nodes.

use jumar_ir::{Dialect, Family, Graph, Node, Removal, Value};
use serde::Serialize;

use super::compiled::{Compiled, Launch};
use super::fusions::Missed;
use super::html::shortened;
use super::kernels::{self, Kernels};
use crate::report::readable_bytes;

/// A statement may hold a large literal.
const MOST_CHARACTERS_SHOWN: usize = 800;

/// The nodes at their positions in the graph, and after them a row for each output.
pub(super) type Drawing = Vec<Row>;

#[derive(Default, Serialize)]
pub(super) struct Row {
    op: &'static str,
    /// `input` (or a constant), `view`, `move`, `work` or `output`.
    kind: &'static str,
    format: &'static str,
    stage: String,
    /// The name and the type of each.
    results: Vec<(String, String)>,
    /// The node, the position of the result, and the parameter.
    operands: Vec<(usize, usize, &'static str)>,
    statement: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    /// The source node that a compiled one is named after.
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<usize>,
    /// The source nodes that were removed in its favour, each with how and by which pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replaced: Vec<(usize, &'static str, &'static str)>,
    /// The op type of each, and what it costs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<(&'static str, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Group>,
    /// The nodes that it reads and is not fused with, each with the reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    apart: Vec<(usize, String)>,
    /// Why the attention that it is part of is not fused.
    #[serde(skip_serializing_if = "Option::is_none")]
    unfused: Option<String>,
}

#[derive(Serialize)]
struct Group {
    ops: String,
    body: String,
    kernel: Option<usize>,
}

pub(super) fn of_source(graph: &Graph) -> Drawing {
    rows(graph, &graph.value_names())
}

pub(super) fn of_compiled(compiled: &Compiled<'_>, kernels: &Kernels, missed: &Missed) -> Drawing {
    let mut rows = rows(compiled.graph(), &compiled.names);
    for ((id, node), row) in compiled.graph().nodes().zip(&mut rows) {
        row.origin = node.origin.number();
        let replaced = compiled.replaced[id.index()].iter();
        row.replaced = replaced.filter_map(|it| Some((it.origin.number()?, removal(it.removal), it.pass))).collect();
        row.replaced.sort_by_key(|&(number, ..)| number);
        row.replaced.dedup_by_key(|&mut (number, ..)| number);
        row.replaced.retain(|&(number, ..)| Some(number) != node.origin.number());
        row.unfused = row.origin.and_then(|number| missed.attention.get(&number)).cloned();
        row.group = node.body().map(|body| {
            let text = format!("{:#}", body.graph());
            let statements = text.split_once('\n').map_or("", |(_, statements)| statements).to_owned();
            Group { ops: kernels::op_types(body), body: statements, kernel: kernels.number(id) }
        });
    }
    for launch in &compiled.launches {
        rows[launch.command.node.index()].commands.push((launch.cost.op, note(compiled, launch)));
    }
    missed
        .gaps
        .iter()
        .for_each(|gap| rows[gap.reader.index()].apart.push((gap.value.node().index(), gap.reason.clone())));
    rows
}

fn rows(graph: &Graph, names: &[Vec<String>]) -> Drawing {
    let operand = |value: Value, parameter| (value.node().index(), value.position(), parameter);
    let node_row = |((node, names), statement): ((&Node, &Vec<String>), String)| Row {
        op: node.op().op_type(),
        kind: kind(node),
        format: node.types.first().map(|ty| ty.format).unwrap_or_default().name(),
        stage: format!("{} stage", node.stage.name()),
        results: names.iter().cloned().zip(node.types.iter().map(ToString::to_string)).collect(),
        operands: node.named_operands().map(|(parameter, value)| operand(value, parameter.name)).collect(),
        statement: shortened(&statement, MOST_CHARACTERS_SHOWN),
        source: node.origin.source().map(str::to_owned),
        module: node.origin.module().map(str::to_owned),
        ..Row::default()
    };
    let name = |value: Value| &names[value.node().index()][value.position()];
    let outputs = graph.outputs().iter().map(|output| {
        let update = output.updates.map(|input| format!(" updates %{}", name(input))).unwrap_or_default();
        let operands =
            [operand(output.value, "value")].into_iter().chain(output.updates.map(|it| operand(it, "updates")));
        Row {
            op: "output",
            kind: "output",
            format: output.format.name(),
            stage: format!("{} stage", output.stage.name()),
            results: vec![(output.name.clone(), graph.ty(output.value).with_format(output.format).to_string())],
            operands: operands.collect(),
            statement: format!("output {} = %{}{update}", output.name, name(output.value)),
            ..Row::default()
        }
    });
    graph.nodes().map(|(_, node)| node).zip(names).zip(statements(graph)).map(node_row).chain(outputs).collect()
}

/// The text of each node, on one line. A group's body is left out.
fn statements(graph: &Graph) -> Vec<String> {
    let mut statements = Vec::<String>::with_capacity(graph.node_count());
    for line in format!("{graph:#}").lines() {
        match (line.chars().next(), statements.last_mut()) {
            (Some('%'), _) => statements.push(line.to_owned()),
            (Some('}'), Some(group)) => group.extend(["...", line]),
            _ => {}
        }
    }
    statements
}

/// What a command costs and, for a conversion, why it is there.
fn note(compiled: &Compiled<'_>, &Launch { command, cost, stage }: &Launch<'_>) -> String {
    let remark = match compiled.program.conversion_reason(command.node) {
        Some(reason) if cost.is_conversion => format!(", because {reason}"),
        _ if cost.is_on_ai_cpu => ", on the AI CPU".to_owned(),
        _ if cost.hidden_conversions > 0 => format!(", with hidden conversions: {}", cost.hidden_conversions),
        _ => String::new(),
    };
    let note = format!("moves {} in {:.3} modelled ms{remark}", readable_bytes(cost.bytes), cost.modelled_ms);
    let needs = cost.needs(|position| compiled.name(compiled.program.stage(stage).commands[position].node));
    needs.fold(note, |note, need| note + ", " + &need)
}

fn kind(node: &Node) -> &'static str {
    match node.family() {
        Family::Input | Family::Constant => "input",
        _ if node.op().dialect() == Dialect::Core => "view",
        Family::Conversion | Family::Permute => "move",
        _ => "work",
    }
}

fn removal(removal: Removal) -> &'static str {
    match removal {
        Removal::Duplicate => "duplicate",
        Removal::Bypassed => "bypassed",
        _ => "fused",
    }
}
