//! Modelled time by module and by line of the user's program.

use std::collections::BTreeMap;

use jumar_ir::{Family, Graph, Node, NodeId, Origin, Stage};

use super::compiled::{Compiled, Launch};
use super::html::{ROWS_SHOWN, Text, search_link, share, table};
use crate::Report;

/// The rest of a longer path is one name. That bounds the recursion.
const MOST_LEVELS: usize = 16;
/// A module starts unfolded if it takes this share of the step.
const UNFOLDED_SHARE: f64 = 0.3;
const STAGES: [Stage; 3] = [Stage::Forward, Stage::Backward, Stage::Update];

/// Some of a command's time, and the node of the user's that it is charged to.
pub(super) struct Charge<'a> {
    origin: &'a Origin,
    stage: Stage,
    ms: f64,
}

/// A vendor's command is charged to the node that it is named after. A generated kernel is shared among the nodes that
/// it replaced, by the bytes that each would read and write alone.
pub(super) fn charges<'a>(compiled: &Compiled<'a>) -> Vec<Charge<'a>> {
    let (source, mut charges) = (compiled.source, Vec::new());
    let ids = Vec::from_iter(source.nodes().map(|(id, _)| id));
    let payers = Vec::from_iter(ids.iter().map(|&id| payer(source, id)));
    for &Launch { command, cost, stage } in compiled.step() {
        let is_shared = !command.is_copy && compiled.graph().node(command.node).body().is_some();
        let members = compiled.sources(command.node).take(if is_shared { usize::MAX } else { 1 });
        let weights = Vec::from_iter(members.map(|at| (payers[at], traffic(source, source.node(ids[at])))));
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        if total > 0.0 {
            let shares = weights.into_iter().filter(|&(_, weight)| weight > 0.0);
            charges.extend(shares.map(|(origin, weight)| Charge {
                origin,
                stage,
                ms: cost.modelled_ms * weight / total,
            }));
        } else {
            charges.push(Charge { origin: &command.origin, stage, ms: cost.modelled_ms });
        }
    }
    charges
}

/// An input is in no module, so its first reader pays for converting or copying it.
fn payer(source: &Graph, id: NodeId) -> &Origin {
    let first_reader = (source.node(id).family() == Family::Input).then(|| source.users(id.result(0)).min()).flatten();
    &source.node(first_reader.unwrap_or(id)).origin
}

fn traffic(source: &Graph, node: &Node) -> f64 {
    if matches!(node.family(), Family::Reshape | Family::Broadcast | Family::Constant) {
        return 0.0;
    }
    node.operands().map(|operand| source.ty(operand)).chain(&node.types).map(|ty| ty.bytes() as f64).sum()
}

#[derive(Default)]
struct Module<'a> {
    /// By stage, with its children.
    ms: [f64; Stage::ALL.len()],
    /// By stage, without them.
    own_ms: [f64; Stage::ALL.len()],
    children: BTreeMap<&'a str, Module<'a>>,
}

pub(super) fn tree(charges: &[Charge<'_>]) -> String {
    let mut model = Module::default();
    for &Charge { origin, stage, ms } in charges {
        let mut module = &mut model;
        for name in origin.module().into_iter().flat_map(|path| path.splitn(MOST_LEVELS, '.')) {
            module.ms[stage as usize] += ms;
            module = module.children.entry(name).or_default();
        }
        module.ms[stage as usize] += ms;
        module.own_ms[stage as usize] += ms;
    }
    if model.children.is_empty() {
        return "<p>This graph names no modules. Those of <code>torch.compile</code> and of <code>jumar::nn</code> do.</p>".into();
    }
    let stages = Vec::from_iter(STAGES.into_iter().filter(|&stage| model.ms[stage as usize] > 0.0));
    let heads: String = stages.iter().map(|stage| format!("<b>{}</b>", stage.name())).collect();
    let rows = Rows { stages, total_ms: model.ms.iter().sum() }.below(&model, "");
    format!(r#"<div class="tree"><p><b>Module</b>{heads}<b>Modelled ms</b></p>{rows}</div>"#)
}

struct Rows {
    stages: Vec<Stage>,
    total_ms: f64,
}

impl Rows {
    /// The rows of a module's children and of its own ops, the costliest first. `prefix` starts the children's paths.
    fn below(&self, module: &Module<'_>, prefix: &str) -> String {
        let child = |(name, child): (&&str, &Module<'_>)| {
            let (path, total) = (format!("{prefix}{name}"), child.ms.iter().sum::<f64>());
            let label = format_args!("<small>{}</small>{}", Text(prefix), Text(name)).to_string();
            let cells = self.cells(&search_link(&format!("module:{path}"), label), &child.ms);
            if child.children.is_empty() {
                return (total, format!("<p>{cells}</p>"));
            }
            let open = if total >= UNFOLDED_SHARE * self.total_ms { " open" } else { "" };
            (total, format!("<details{open}><summary>{cells}</summary>{}</details>", self.below(child, &(path + "."))))
        };
        let mut rows = Vec::from_iter(module.children.iter().map(child));
        let (own, label) = (module.own_ms.iter().sum(), if prefix.is_empty() { "in no module" } else { "its own ops" });
        rows.extend((own > 0.0).then(|| (own, format!("<p>{}</p>", self.cells(label, &module.own_ms)))));
        rows.sort_by(|left, right| right.0.total_cmp(&left.0));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    fn cells(&self, label: &str, ms: &[f64]) -> String {
        let stages: String =
            self.stages.iter().map(|&stage| format!("<span>{:.3}</span>", ms[stage as usize])).collect();
        format!("<span>{label}</span>{stages}<span>{}</span>", share(ms.iter().sum(), self.total_ms))
    }
}

pub(super) fn lines(charges: &[Charge<'_>], report: &Report) -> String {
    let mut sums: BTreeMap<Option<&str>, f64> = BTreeMap::new();
    charges.iter().for_each(|charge| *sums.entry(charge.origin.source()).or_default() += charge.ms);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|left, right| right.1.total_cmp(&left.1));
    let row = |(line, ms): (Option<&str>, f64)| {
        let link = |line: &str| {
            let (folders, file) = line.split_at(line.rfind('/').map_or(0, |slash| slash + 1));
            search_link(
                &format!("line:{line}"),
                format_args!(r#"<span title="{}">{}</span>"#, Text(folders), Text(file)),
            )
        };
        [line.map_or("no line".to_owned(), link), share(ms, report.step.modelled_ms)]
    };
    table(["Source line", "Modelled ms"], 1, ROWS_SHOWN, sums.into_iter().map(row))
}
