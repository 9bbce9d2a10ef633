//! The page's tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jumar_ir::Graph;
use jumar_passes::{Command, Program};

use super::html::{Text, table};
use crate::executor::all_commands;
use crate::report::readable_bytes;
use crate::{CommandReport, Report};

const COSTLIEST_SHOWN: usize = 20;

/// Each command with its report and its stage.
fn commands<'a>(program: &'a Program, report: &'a Report) -> Vec<(&'a Command, &'a CommandReport, &'static str)> {
    let reports = report.stages.iter().flat_map(|stage| stage.commands.iter().map(|report| (report, stage.stage)));
    all_commands(program).zip(reports).map(|(command, (report, stage))| (command, report, stage)).collect()
}

/// The node's name, leading to its row in the drawing, and its source line.
fn link(command: &Command) -> String {
    let (index, name, source) = (command.node.index(), command.origin.name(), command.origin.source());
    format!(r##"<a href="#after-{index}">%{}</a> <small>{}</small>"##, Text(name), Text(source.unwrap_or_default()))
}

pub(super) fn conversions(program: &Program, report: &Report) -> String {
    let mut conversions = commands(program, report);
    conversions.retain(|(_, report, _)| report.is_conversion);
    conversions.sort_by_key(|(_, report, _)| Reverse(report.bytes));
    let row = |(command, report, stage): (&Command, &CommandReport, &str)| {
        let node = program.graph.node(command.node);
        let (from, to) = (program.graph.ty(node.operand()).format, &node.types[0]);
        let change = format!(r#"<span class="{from}">{from}</span> → <span class="{0}">{0}</span>"#, to.format);
        let reason = Text(program.conversion_reason(command.node).unwrap_or_default()).to_string();
        let tensor = format!("<code>{}</code>", to.with_shape(&to.shape));
        [link(command), stage.to_owned(), tensor, change, reason, readable_bytes(report.bytes)]
    };
    table(["Node", "When", "Tensor", "Formats", "Reason", "Moves"], 5, conversions.into_iter().map(row))
}

fn share(ms: f64, report: &Report) -> String {
    format!(r#"{ms:.3} <meter max="{}" value="{ms}"></meter>"#, report.step.modelled_ms)
}

pub(super) fn costliest_op_types(report: &Report) -> String {
    let mut sums: BTreeMap<&str, (usize, u64, f64)> = BTreeMap::new();
    for command in report.stages.iter().filter(|stage| stage.stage != "load").flat_map(|stage| &stage.commands) {
        let (count, bytes, ms) = sums.entry(command.op).or_default();
        (*count, *bytes, *ms) = (*count + 1, bytes.saturating_add(command.bytes), *ms + command.modelled_ms);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, left), (_, right)| right.2.total_cmp(&left.2));
    let row = |(op, (count, bytes, ms)): (&str, (usize, u64, f64))| {
        [op.to_owned(), count.to_string(), readable_bytes(bytes), share(ms, report)]
    };
    table(["Op type", "Launches", "Moves", "Modelled ms"], 1, sums.into_iter().map(row))
}

pub(super) fn costliest_commands(program: &Program, report: &Report) -> String {
    let mut commands = commands(program, report);
    commands.retain(|(.., stage)| *stage != "load");
    commands.sort_by(|(_, left, _), (_, right, _)| right.modelled_ms.total_cmp(&left.modelled_ms));
    let row = |(command, cost, _): (&Command, &CommandReport, &str)| {
        let engine = if cost.is_on_ai_cpu { " on the AI CPU" } else { "" };
        let listing = format!("<code>{}</code>{engine}", Text(&cost.listing));
        [link(command), listing, readable_bytes(cost.bytes), share(cost.modelled_ms, report)]
    };
    table(["Node", "Command", "Moves", "Modelled ms"], 2, commands.into_iter().take(COSTLIEST_SHOWN).map(row))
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
        self.rows.push([Text(name).to_string(), summary, graph.node_count().to_string()]);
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
