//! What each pass changed.

use std::collections::{BTreeMap, BTreeSet};

use jumar_ir::Graph;

use super::html::{Text, table};

/// The passes so far, as they are observed.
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
        table(["Pass", "What it changed", "Nodes after"], 2, usize::MAX, self.rows)
    }
}

fn census(graph: &Graph) -> BTreeMap<&'static str, i64> {
    let mut counts = BTreeMap::new();
    graph.nodes().for_each(|(_, node)| *counts.entry(node.op().op_type()).or_default() += 1);
    counts
}
