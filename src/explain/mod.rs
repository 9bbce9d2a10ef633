//! One self-contained HTML page about a compilation.

mod drawing;
mod html;
mod memory;
mod tables;

use std::collections::HashMap;

use jumar_ir::{Format, Graph, NodeId, Target};
use jumar_passes::{Pipeline, Program};

use crate::report::readable_bytes;
use crate::{Report, Result};
use html::Text;

/// Compiles `graph`, and returns an HTML page that shows it before and after, each conversion with its reason, the
/// costliest commands, memory over time, and what each pass changed. The page loads nothing from elsewhere.
pub fn explain(graph: &Graph, target: &Target, pipeline: &Pipeline, title: &str) -> Result<String> {
    let mut passes = tables::Passes::new(graph);
    let lowered = pipeline.run(graph, target, |pass, graph| passes.add(pass.name(), graph))?;
    let program = pipeline.lay_out(lowered, target)?;
    let report = Report::new(&program);

    let figures = [
        (report.step.launches.to_string(), "launches a step"),
        (report.step.conversions.to_string(), "conversions"),
        (report.step.hidden_conversions.to_string(), "more inside commands"),
        (report.step.ai_cpu_commands.to_string(), "on the AI CPU"),
        (readable_bytes(report.step.traffic_bytes), "read and written"),
        (readable_bytes(report.step.layout_bytes), "only to rearrange"),
        (readable_bytes(report.peak_bytes), "peak memory"),
        (format!("{:.3} ms", report.step.modelled_ms), "modelled, not measured"),
    ];
    let notes = notes(&program, &report);
    Ok(format!(
        include_str!("page.html"),
        title = Text(title),
        chip = target.chip,
        style = include_str!("style.css"),
        script = include_str!("script.js"),
        figures = figures.map(|(figure, label)| format!("<li><b>{figure}</b>{label}</li>")).concat(),
        legend = Format::ALL.iter().copied().map(html::badge).collect::<String>(),
        before = drawing::draw(graph, "before", |_| Vec::new()),
        before_count = graph.node_count(),
        after = drawing::draw(program.graph(), "after", |id| notes.get(&id).cloned().unwrap_or_default()),
        after_count = program.graph().node_count(),
        conversions = tables::conversions(&program, &report),
        op_types = tables::costliest_op_types(&report),
        commands = tables::costliest_commands(&program, &report),
        memory = memory::chart(&program, &report),
        passes = passes.table(),
    ))
}

/// What each node's commands cost and, for a conversion, why it is there.
fn notes(program: &Program, report: &Report) -> HashMap<NodeId, Vec<String>> {
    let mut notes: HashMap<_, Vec<_>> = HashMap::new();
    let needs = report.stages.iter().flat_map(|stage| stage.commands.iter().map(|cost| cost.needs(&stage.commands)));
    for ((command, cost, _), needs) in tables::commands(program, report).into_iter().zip(needs) {
        let remark = match program.conversion_reason(command.node) {
            Some(reason) if cost.is_conversion => format!(", because {reason}"),
            _ if cost.is_on_ai_cpu => ", on the AI CPU".to_owned(),
            _ if cost.hidden_conversions > 0 => format!(", with hidden conversions: {}", cost.hidden_conversions),
            _ => String::new(),
        };
        let note = format!("{} moves {} in {:.3} modelled ms", cost.op, readable_bytes(cost.bytes), cost.modelled_ms);
        notes.entry(command.node).or_default().push(needs.fold(note + &remark, |note, need| note + ", " + &need));
    }
    notes
}
