//! The text of each generated kernel.

use std::collections::HashMap;

use jumar_codegen::Plan;
use jumar_ir::{Body, NodeId};

use super::compiled::{Compiled, Launch};
use super::html::{ROWS_SHOWN, Text, counted, folded, search_link, shortened};

/// The distinct kernels, the costliest first. Groups that differ only in a count of rows share one.
pub(super) struct Kernels {
    distinct: Vec<Kernel>,
    /// For each group, its kernel's number, from 1.
    numbers: HashMap<NodeId, usize>,
}

struct Kernel {
    text: String,
    groups: Vec<NodeId>,
    ms: f64,
}

impl Kernels {
    pub fn of(compiled: &Compiled<'_>) -> Self {
        let mut distinct = Vec::<Kernel>::new();
        let (mut by_body, mut by_text) = (HashMap::new(), HashMap::new());
        for Launch { command, cost, .. } in compiled.launches.iter().filter(|launch| !launch.command.is_copy) {
            let Some(body) = compiled.graph().node(command.node).body() else { continue };
            let position = *by_body.entry(body).or_insert_with(|| {
                *by_text.entry(text(body, compiled)).or_insert_with_key(|text| {
                    distinct.push(Kernel { text: text.clone(), groups: Vec::new(), ms: 0.0 });
                    distinct.len() - 1
                })
            });
            distinct[position].groups.push(command.node);
            distinct[position].ms += cost.modelled_ms;
        }
        distinct.sort_by(|left, right| right.ms.total_cmp(&left.ms));
        let numbered = distinct.iter().zip(1..).flat_map(|(it, number)| it.groups.iter().map(move |&id| (id, number)));
        Self { numbers: numbered.collect(), distinct }
    }

    pub fn number(&self, id: NodeId) -> Option<usize> {
        self.numbers.get(&id).copied()
    }

    pub fn list(&self, compiled: &Compiled<'_>) -> String {
        let entry = |(Kernel { text, groups, ms }, number): (&Kernel, usize)| {
            let ops = compiled.graph().node(groups[0]).body().map(op_types).unwrap_or_default();
            let launches = counted(groups.len(), ["launch", "launches"]);
            format!(
                r#"<details id="kernel-{number}"><summary>Kernel {number}: <code>{}</code> <small>{launches}, {ms:.3} modelled ms</small></summary>
<p>First used by {}. {}</p><pre tabindex="0">{}</pre></details>"#,
                Text(shortened(&ops, 120)),
                compiled.link(groups[0]),
                search_link(&format!("kernel:{number}"), "List its nodes"),
                Text(text),
            )
        };
        folded(&Vec::from_iter(self.distinct.iter().zip(1..).map(entry)), ROWS_SHOWN, <[String]>::concat)
    }
}

/// With the second kernel, if one combines partial results.
fn text(body: &Body, compiled: &Compiled<'_>) -> String {
    match Plan::of_body(body, &compiled.program.chip()) {
        Ok(plan) => Vec::from_iter(plan.kernels().into_iter().map(|kernel| kernel.text)).join("\n"),
        Err(refusal) => format!("// There is no kernel, so the group's commands run one by one: {refusal}."),
    }
}

/// The op types in a group, each once and with its count.
pub(super) fn op_types(body: &Body) -> String {
    let mut counts = Vec::<(&str, usize)>::new();
    for op in body.op_types() {
        match counts.iter_mut().find(|(known, _)| *known == op) {
            Some((_, count)) => *count += 1,
            None => counts.push((op, 1)),
        }
    }
    let shown = |(op, count): (&str, usize)| if count == 1 { op.to_owned() } else { format!("{op}×{count}") };
    Vec::from_iter(counts.into_iter().map(shown)).join(" ")
}
