//! The chart of memory over one step.

use std::cmp::Reverse;

use jumar_ir::Stage;
use jumar_passes::Region;
use serde_json::{Value, json};

use super::compiled::Compiled;
use super::lives::{Life, live_bytes, lives};
use crate::report::readable_bytes;

/// The chart's own units, which the page stretches.
const HEIGHT: f64 = 100.0;

/// Its HTML, and the data from which the script fills the table under it.
pub(super) fn chart(compiled: &Compiled<'_>) -> (String, Value) {
    let (launches, report) = (Vec::from_iter(compiled.step()), compiled.report);
    let commands = Vec::from_iter(launches.iter().map(|launch| launch.command));
    let count = commands.len();
    let cuts = Vec::from_iter((1..count).filter(|&time| launches[time - 1].stage != launches[time].stage));
    // The later stages reuse the saved region, so what is saved is what lives across a cut.
    let lives = [Region::Saved, Region::Scratch].into_iter().flat_map(|region| lives(&commands, region));
    let (saved, scratch): (Vec<_>, _) =
        lives.partition(|life| cuts.iter().any(|&start| life.first < start && life.last >= start));
    let mut held = Vec::from_iter(saved.iter().map(|it| (it, true)).chain(scratch.iter().map(|it| (it, false))));
    held.sort_by_key(|(life, _)| Reverse(life.ty.bytes()));
    let [saved, scratch] = [&saved, &scratch].map(|lives| live_bytes(lives, count));
    let fixed = report.caller_bytes.saturating_add(report.constant_bytes);
    let in_use = |time: usize| fixed.saturating_add(saved[time]).saturating_add(scratch[time]);
    let Some(peak) = (0..count).rev().max_by_key(|&time| in_use(time)) else {
        return ("<p>A step issues no command.</p>".to_owned(), Value::Null);
    };

    let level = |bytes: u64| HEIGHT * (1.0 - bytes as f64 / report.peak_bytes.max(1) as f64);
    let across = |time: f64| 100.0 * time / count as f64;
    let area = |class: &str, bytes: &dyn Fn(usize) -> u64| {
        let steps: String = (0..count).map(|time| format!("V{:.1}h1", level(bytes(time)))).collect();
        format!(r#"<path class="{class}" d="M0 {HEIGHT}{steps}V{HEIGHT}z"/>"#)
    };
    let areas =
        [area("scratch", &in_use), area("saved", &|time| fixed.saturating_add(saved[time])), area("fixed", &|_| fixed)];
    let tick =
        |bytes| format!(r#"<small class="tick" style="top:{:.1}%">{}</small>"#, level(bytes), readable_bytes(bytes));
    let stage_label = |time: usize| {
        let (left, stage) = (across(time as f64), launches[time].stage.name());
        format!(r#"<small class="stage" style="left:{left:.2}%">{stage}</small>"#)
    };
    let cut_label = match Vec::from_iter(cuts.iter().map(|&time| launches[time].stage))[..] {
        [] => "",
        [Stage::Backward] => " Backward starts at the dashed line.",
        [_] => " The update starts at the dashed line.",
        _ => " Backward and the update start at the dashed lines.",
    };
    let html = format!(
        include_str!("memory.html"),
        allocated = readable_bytes(report.peak_bytes),
        most = readable_bytes(in_use(peak)),
        at = compiled.link(commands[peak].node),
        cut_label = cut_label,
        count = count,
        height = HEIGHT,
        areas = areas.concat(),
        ticks = ticks(report.peak_bytes).map(tick).collect::<String>(),
        stages = cuts.iter().copied().map(stage_label).collect::<String>(),
        peak_left = across(peak as f64 + 0.5),
        peak_top = level(in_use(peak)),
    );
    let tensor = |&(life, is_saved): &(&Life<'_>, bool)| {
        let Life { ty, writer, result, first, last } = life;
        let node = compiled.graph().node(writer.node);
        let module = node.result_origin(result.unwrap_or(0)).module().unwrap_or_default();
        json!([first, last, ty.bytes(), ty.to_string(), writer.node.index(), result, module, writer.is_copy, is_saved])
    };
    let data = json!({
        "steps": Vec::from_iter((0..count).map(|time| (commands[time].node.index(), in_use(time)))),
        "tensors": Vec::from_iter(held.iter().map(tensor)),
        "peak": peak,
        "fixed": fixed,
        "allocated": report.peak_bytes,
    });
    (html, data)
}

/// At most six round numbers, from 0 up to `top`.
fn ticks(top: u64) -> impl Iterator<Item = u64> {
    let steps = (0..=u64::MAX.ilog10()).flat_map(|power| [1, 2, 5].map(|digit| 10u64.pow(power).saturating_mul(digit)));
    let step = steps.into_iter().find(|&step| top / step <= 5).unwrap_or(u64::MAX);
    (0..=top / step).map(move |count| count * step)
}
