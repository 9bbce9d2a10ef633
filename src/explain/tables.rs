//! The page's tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jumar_ir::{DType, Format, Graph, Interface, Stage, TensorType};
use jumar_passes::{Command, Program};

use super::html::{Text, badge, link, table};
use crate::executor::all_commands;
use crate::report::readable_bytes;
use crate::{CommandReport, Report};

const COSTLIEST_SHOWN: usize = 15;

/// Each command with its report and its stage.
pub(super) fn commands<'a>(program: &'a Program, report: &'a Report) -> Vec<(&'a Command, &'a CommandReport, &'a str)> {
    let reports = report.stages.iter().flat_map(|stage| stage.commands.iter().map(|report| (report, stage.stage)));
    all_commands(program).zip(reports).map(|(command, (report, stage))| (command, report, stage)).collect()
}

/// Those that are commands and those that commands hide, the largest first.
pub(super) fn conversions(program: &Program, report: &Report) -> String {
    let mut rows = Vec::new();
    for (command, cost, stage) in commands(program, report) {
        let mut add = |ty: &TensorType, [from, to]: [Format; 2], reason: String, bytes: u64| {
            let tensor = format!("<code>{}</code>", ty.with_format(Format::Plain));
            let change = format!("{} → {}", badge(from), badge(to));
            let cells = [link(command), stage.into(), tensor, change, Text(reason).to_string(), readable_bytes(bytes)];
            rows.push((bytes, cells));
        };
        if let Some(reason) = program.conversion_reason(command.node).filter(|_| cost.is_conversion) {
            let node = program.graph().node(command.node);
            add(&node.types[0], [program.graph().ty(node.operand()).format, node.types[0].format], reason, cost.bytes);
        }
        for hidden in program.cost(command).hidden_conversions {
            let blocked = hidden.blocked.format;
            let change = if hidden.is_result { [blocked, Format::Plain] } else { [Format::Plain, blocked] };
            add(&hidden.blocked, change, hidden_reason(program, command), hidden.bytes());
        }
    }
    rows.sort_by_key(|(bytes, _)| Reverse(*bytes));
    table(["Node", "When", "Tensor", "Formats", "Reason", "Moves"], 5, rows.into_iter().map(|(_, cells)| cells))
}

fn hidden_reason(program: &Program, command: &Command) -> String {
    if command.op.interface() == Some(Interface::Aclnn) {
        return format!("hidden: {} takes only plain tensors, and its kernel only blocked ones", command.op.op_type());
    }
    let computes_in = program.graph().dtype(program.graph().node(command.node).operand());
    let blocks = if computes_in == DType::F32 { "a float32 convolution" } else { "a grouped filter" };
    format!("hidden: CANN converts inside {}, since ACL has no name for the blocks of {blocks}", command.op.op_type())
}

fn share(ms: f64, report: &Report) -> String {
    format!(r#"{ms:.3} <meter max="{}" value="{ms}"></meter>"#, report.step.modelled_ms)
}

pub(super) fn costliest_op_types(report: &Report) -> String {
    let mut sums: BTreeMap<&str, (usize, u64, f64)> = BTreeMap::new();
    for command in
        report.stages.iter().filter(|stage| stage.stage != Stage::Load.name()).flat_map(|stage| &stage.commands)
    {
        let (count, bytes, ms) = sums.entry(command.op).or_default();
        (*count, *bytes, *ms) = (*count + 1, bytes.saturating_add(command.bytes), *ms + command.modelled_ms);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, left), (_, right)| right.2.total_cmp(&left.2));
    let row = |(op, (count, bytes, ms)): (&str, (usize, u64, f64))| {
        [op.to_owned(), count.to_string(), readable_bytes(bytes), share(ms, report)]
    };
    table(["Op type", "Launches", "Moves", "Modelled ms"], 1, sums.into_iter().take(COSTLIEST_SHOWN).map(row))
}

/// Commands that are alike share a row.
pub(super) fn costliest_commands(program: &Program, report: &Report) -> String {
    let mut alike: BTreeMap<_, (&Command, &CommandReport, usize)> = BTreeMap::new();
    for (command, cost, _) in commands(program, report).into_iter().filter(|(.., stage)| *stage != Stage::Load.name()) {
        alike.entry(&cost.listing).or_insert((command, cost, 0)).2 += 1;
    }
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by(|(_, left, _), (_, right, _)| right.modelled_ms.total_cmp(&left.modelled_ms));
    let row = |(command, cost, count): (&Command, &CommandReport, usize)| {
        let engine = if cost.is_on_ai_cpu { " on the AI CPU" } else { "" };
        let listing = format!("<code>{}</code>{engine}", Text(&cost.listing));
        [link(command), listing, count.to_string(), readable_bytes(cost.bytes), format!("{:.3}", cost.modelled_ms)]
    };
    let heads = ["First node", "Command", "Launches", "Each moves", "Modelled ms each"];
    table(heads, 2, alike.into_iter().take(COSTLIEST_SHOWN).map(row))
}

/// What each pass changed, as it is observed.
pub(super) struct Passes {
    latest: Graph,
    rows: Vec<[String; 3]>,
}

impl Passes {
    pub fn new(graph: &Graph) -> Self {
        Self { latest: graph.clone(), rows: Vec::new() }
    }

    pub fn add(&mut self, name: &str, graph: &Graph) {
        let [before, after] = [&self.latest, graph].map(census);
        let ops: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let growth = |op| (after.get(op).unwrap_or(&0) - before.get(op).unwrap_or(&0), op);
        let mut changes: Vec<_> = ops.into_iter().map(growth).filter(|(growth, _)| *growth != 0).collect();
        changes.sort();
        let shown = |(growth, op): &(i64, &&str)| {
            format!("<{0}>{growth:+} {1}</{0}> ", if *growth < 0 { "del" } else { "ins" }, Text(op))
        };
        let summary = match changes.iter().map(shown).collect::<String>() {
            listed if !listed.is_empty() => listed,
            _ if self.latest.to_string() == graph.to_string() => "<small>nothing</small>".to_owned(),
            _ => "the order, stages or arguments of nodes".to_owned(),
        };
        self.rows.push([format!("<code>{}</code>", Text(name)), summary, graph.node_count().to_string()]);
        self.latest = graph.clone();
    }

    pub fn table(self) -> String {
        table(["Pass", "What it changed", "Nodes after"], 2, self.rows)
    }
}

fn census(graph: &Graph) -> BTreeMap<&'static str, i64> {
    let mut counts = BTreeMap::new();
    graph.nodes().for_each(|(_, node)| *counts.entry(node.op().op_type()).or_default() += 1);
    counts
}
