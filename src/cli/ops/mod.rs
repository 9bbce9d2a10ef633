//! `jumar ops`: `docs/ops.md`, and the tables that it explains.

use clap::Args;
use jumar_ir::{DType, Dialect, Engine, Generation, Interface, Op};

use super::{Outcome, console};

const INTRODUCTION: &str = include_str!("../../../docs/ops.md");
const EVIDENCE: &str = include_str!("evidence.txt");
/// The aclnn functions that the library of torch_npu 2.13 does not name. `.ci/function_table.py` checks this.
const NOT_IN_CLIENT: [&str; 2] = ["aclnnDigamma", "aclnnLgamma"];
const FLOATS: [DType; 3] = [DType::F16, DType::BF16, DType::F32];

#[derive(Args)]
pub struct Ops {
    /// List only the ops whose names contain this, in any letter case
    word: Option<String>,
}

impl Ops {
    pub fn execute(self) -> Outcome {
        let word = self.word.unwrap_or_default().to_lowercase();
        let mut ops = Op::all();
        ops.retain(|op| op.name().to_lowercase().contains(&word));
        let sections = [aten_section(&ops), vendor_section(&ops)].into_iter().flatten();
        let page: Vec<_> =
            word.is_empty().then(|| INTRODUCTION.trim_end().to_owned()).into_iter().chain(sections).collect();
        if page.is_empty() {
            return Err(format!(
                "Jumar defines no op with `{word}` in its name; PyTorch may decompose it into ops that Jumar has"
            )
            .into());
        }
        console::print(page.join("\n\n"))
    }
}

fn table(title: &str, columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let rows: String = rows.map(|cells| format!("\n| {} |", cells.join(" | "))).collect();
    let rule = "---|".repeat(columns.len());
    (!rows.is_empty()).then(|| format!("## {title}\n\n| {} |\n|{rule}{rows}", columns.join(" | ")))
}

fn aten_section(ops: &[Op]) -> Option<String> {
    let row = |op: &Op| {
        let overloads: Vec<_> = op.overloads().filter_map(|name| Some(name.rsplit_once('.')?.1.to_owned())).collect();
        let kind = if op.is_composite() { "composite" } else { "primitive" };
        vec![format!("`{op}`"), overloads.join(", "), kind.to_owned()]
    };
    table(
        "Ops of a graph",
        &["Op", "Overloads", "Kind"],
        ops.iter().filter(|op| op.dialect() == Dialect::Aten).map(row),
    )
}

fn vendor_section(ops: &[Op]) -> Option<String> {
    let row = |&op: &Op| {
        let on_each = Generation::ALL.iter().map(|&generation| kernels(op, generation));
        [format!("`{}`", op.op_type())].into_iter().chain(on_each).chain([evidence(op)]).collect()
    };
    let rows = ops.iter().filter(|op| op.dialect() == Dialect::Ascend).map(row);
    let chips = Generation::ALL.iter().map(|generation| generation.capabilities().label);
    let columns: Vec<_> = ["Operator"].into_iter().chain(chips).chain(["Evidence"]).collect();
    table("Ascend operators", &columns, rows)
}

/// The float dtypes that the AI Core takes, then those that only the AI CPU does.
fn kernels(op: Op, generation: Generation) -> String {
    let chip = generation.chips().next();
    let on = |engine| chip.into_iter().flat_map(move |chip| op.kernels(chip)).filter(move |k| k.engine == engine);
    let engine_of = |dtype| [Engine::AiCore, Engine::AiCpu].into_iter().find(|&e| on(e).any(|k| k.computes_in(dtype)));
    let floats_on = |engine| {
        let names: Vec<_> =
            FLOATS.into_iter().filter(|&d| engine_of(d) == Some(engine)).map(DType::short_name).collect();
        names.join(" ")
    };
    match (floats_on(Engine::AiCore).as_str(), floats_on(Engine::AiCpu).as_str()) {
        ("", "") if on(Engine::AiCore).next().is_some() => "no floats".into(),
        ("", "") if on(Engine::AiCpu).next().is_some() => "AI CPU: no floats".into(),
        ("", "") => "none".into(),
        (core, "") => core.into(),
        ("", cpu) => format!("AI CPU: {cpu}"),
        (core, cpu) => format!("{core}; AI CPU: {cpu}"),
    }
}

fn evidence(op: Op) -> String {
    if op.interface() == Some(Interface::Aclnn) {
        return if NOT_IN_CLIENT.contains(&op.op_type()) { "prototype" } else { "torch_npu" }.into();
    }
    let issued = evidence_rows().filter_map(|(_, row)| row.split_once(' ')).find(|seen| seen.0 == op.op_type());
    issued.map_or_else(|| "prototype".into(), |(_, call)| format!("torch_npu, for `{call}`"))
}

/// Each row with the number of its line.
fn evidence_rows() -> impl Iterator<Item = (usize, &'static str)> {
    (1..).zip(EVIDENCE.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_row_of_evidence_is_well_formed() {
        let mut earlier = "";
        for (line, row) in super::evidence_rows() {
            let [op_type, _call] = Vec::from_iter(row.split(' '))[..] else {
                panic!("evidence.txt:{line}: expected an op type, one space and the name of a call")
            };
            assert!(earlier < op_type, "evidence.txt:{line}: {op_type} follows {earlier}; list each op once, in order");
            earlier = op_type;
        }
    }
}
