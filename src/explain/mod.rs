//! One self-contained HTML page about a compilation, which `docs/explain.md` describes.

mod compiled;
mod conversions;
mod costs;
mod drawing;
mod fusions;
mod html;
mod kernels;
mod lives;
mod memory;
mod modules;
mod passes;

use jumar_ir::{Format, Graph, Target};
use jumar_passes::Pipeline;
use serde_json::json;

use crate::report::readable_bytes;
use crate::{Report, Result};
use compiled::Compiled;
use fusions::Missed;
use html::Text;
use kernels::Kernels;

const SCRIPTS: [&str; 6] = [
    include_str!("script/common.js"),
    include_str!("script/graph.js"),
    include_str!("script/details.js"),
    include_str!("script/search.js"),
    include_str!("script/memory.js"),
    include_str!("script/address.js"),
];

/// Compiles `graph`, and returns an HTML page that shows it before and after, with where each node went. It also has
/// the cost of each module, op type and command, each missed fusion and conversion with its reason, the generated
/// kernels, memory over time, and what each pass changed. The page loads nothing from elsewhere.
pub fn explain(graph: &Graph, target: &Target, pipeline: &Pipeline, title: &str) -> Result<String> {
    let source = graph.clone().numbered();
    let mut passes = passes::Passes::new(&source);
    let lowered = pipeline.run(&source, target, |pass, graph| passes.add(pass.name(), graph))?;
    let program = pipeline.lay_out(lowered, target)?;
    let report = Report::new(&program);
    let compiled = Compiled::new(&source, &program, &report);

    let (kernels, missed) = (Kernels::of(&compiled), Missed::of(&compiled, target, pipeline));
    let (chart, memory) = memory::chart(&compiled);
    let data = json!({
        "before": drawing::of_source(&source),
        "after": drawing::of_compiled(&compiled, &kernels, &missed),
        "memory": memory,
    });
    let charges = modules::charges(&compiled);
    Ok(format!(
        include_str!("page.html"),
        title = Text(title),
        chip = target.chip,
        style = include_str!("style.css"),
        script = SCRIPTS.concat(),
        data = html::script_data(&data),
        figures = figures(&report),
        legend = Format::ALL.iter().copied().map(html::badge).collect::<String>(),
        before_count = source.node_count(),
        after_count = program.graph().node_count(),
        modules = modules::tree(&charges),
        lines = modules::lines(&charges, &report),
        op_types = costs::op_types(&compiled),
        commands = costs::commands(&compiled),
        fusions = missed.list(&compiled),
        kernels = kernels.list(&compiled),
        conversions = conversions::list(&compiled),
        memory = chart,
        passes = passes.table(),
    ))
}

fn figures(report: &Report) -> String {
    let figures = [
        (format!("{:.3} ms", report.step.modelled_ms), "modelled, not measured"),
        (report.step.launches.to_string(), "launches a step"),
        (report.step.conversions.to_string(), "conversions"),
        (report.step.hidden_conversions.to_string(), "more inside commands"),
        (report.step.ai_cpu_commands.to_string(), "on the AI CPU"),
        (readable_bytes(report.step.traffic_bytes), "read and written"),
        (readable_bytes(report.step.layout_bytes), "only to rearrange"),
        (readable_bytes(report.peak_bytes), "peak memory"),
    ];
    figures.map(|(figure, label)| format!("<li><b>{figure}</b>{label}</li>")).concat()
}
