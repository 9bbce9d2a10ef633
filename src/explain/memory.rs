//! The chart of memory over one step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jumar_ir::{DType, Stage, TensorType};
use jumar_passes::{Command, Operand, Program, Region};

use super::html::{link, table};
use crate::Report;
use crate::executor::device_operands;
use crate::report::readable_bytes;

/// The chart's own units, which the page stretches.
const HEIGHT: f64 = 100.0;
const LARGEST_SHOWN: usize = 15;

pub(super) fn chart(program: &Program, report: &Report) -> String {
    let [forward, backward, update] =
        [Stage::Forward, Stage::Backward, Stage::Update].map(|it| &program.stage(it).commands);
    let commands: Vec<_> = forward.iter().chain(backward).chain(update).collect();
    let starts = [("Backward", forward.len(), backward), ("The update", forward.len() + backward.len(), update)];
    let cuts: Vec<_> = starts.into_iter().filter(|(_, start, stage)| *start > 0 && !stage.is_empty()).collect();
    // The later stages reuse the saved region, so what is saved is what lives across a cut.
    let lives = [Region::Saved, Region::Scratch].into_iter().flat_map(|region| lives(&commands, region));
    let (saved, scratch): (Vec<_>, _) =
        lives.partition(|life| cuts.iter().any(|&(_, start, _)| life.first < start && life.last >= start));
    let held: Vec<_> = saved.iter().chain(&scratch).collect();
    let [saved, scratch] = [&saved, &scratch].map(|lives| live_bytes(lives, commands.len()));
    let fixed = report.caller_bytes.saturating_add(report.constant_bytes);
    let in_use = |time: usize| fixed.saturating_add(saved[time]).saturating_add(scratch[time]);
    let Some(fullest) = (0..commands.len()).max_by_key(|&time| in_use(time)) else {
        return "<p>A step issues no command.</p>".to_owned();
    };

    let area = |class: &str, bytes: &dyn Fn(usize) -> u64| {
        let level = |time| HEIGHT * (1.0 - bytes(time) as f64 / report.peak_bytes.max(1) as f64);
        let steps: String = (0..commands.len()).map(|time| format!("V{:.1}h1", level(time))).collect();
        format!(r#"<path class="{class}" d="M0 {HEIGHT}{steps}V{HEIGHT}z"/>"#)
    };
    let areas =
        [area("scratch", &in_use), area("saved", &|time| fixed.saturating_add(saved[time])), area("fixed", &|_| fixed)];
    let step = |time: usize| format!("{}:{}", commands[time].node.index(), readable_bytes(in_use(time)));
    let lines = cuts.iter().map(|(_, start, _)| format!(r#"<path class="cut" d="M{start} 0V{HEIGHT}"/>"#));
    let cut_label = match cuts[..] {
        [] => String::new(),
        [(stage, ..)] => format!("{stage} starts at the dashed line. "),
        _ => "Backward and the update start at the dashed lines. ".to_owned(),
    };
    format!(
        r##"<p class="tools"><output>A step allocates {peak}, which is the top of the chart. At most {most} is in use, at {at}</output>
<span class="fixed">inputs, outputs and constants</span><span class="saved">saved for backward</span><span class="scratch">intermediate values</span></p>
<svg class="chart" viewBox="0 0 {count} {HEIGHT}" preserveAspectRatio="none" data-steps="{steps}">{areas}{cut}</svg>
<p class="axis"><small>command 1</small><small id="pointed">{cut_label}Point at a command, and click to see it in the graph.</small><small>command {count}</small></p>
<details><summary>The largest of the values that are held then</summary>{largest}</details>"##,
        peak = readable_bytes(report.peak_bytes),
        most = readable_bytes(in_use(fullest)),
        at = link(commands[fullest]),
        count = commands.len(),
        steps = (0..commands.len()).map(step).collect::<Vec<_>>().join(","),
        areas = areas.concat(),
        cut = lines.collect::<String>(),
        largest = largest_at(fullest, held, &commands),
    )
}

fn largest_at(time: usize, mut lives: Vec<&Life<'_>>, commands: &[&Command]) -> String {
    lives.retain(|life| (life.first..=life.last).contains(&time));
    lives.sort_by_key(|life| Reverse(life.ty.bytes()));
    let row = |Life { ty, writer, last, .. }: &Life<'_>| {
        [link(writer), format!("<code>{ty}</code>"), link(commands[*last]), readable_bytes(ty.bytes())]
    };
    table(["Written by", "Tensor", "Last read by", "Size"], 3, lives.into_iter().take(LARGEST_SHOWN).map(row))
}

/// A tensor in memory, from the command that writes it to the last that reads it.
struct Life<'a> {
    ty: TensorType,
    writer: &'a Command,
    first: usize,
    last: usize,
}

fn lives<'a>(commands: &[&'a Command], region: Region) -> Vec<Life<'a>> {
    let (mut lives, mut at_offset) = (Vec::<Life<'a>>::new(), BTreeMap::<u64, usize>::new());
    for (time, command) in commands.iter().enumerate() {
        if let Some(workspace) = command.workspace.filter(|workspace| workspace.place.region == region) {
            let ty = TensorType::new(DType::U8, [workspace.bytes as i64]);
            lives.push(Life { ty, writer: command, first: time, last: time });
        }
        for (position, ty, place) in device_operands(command).filter(|(.., place)| place.region == region) {
            if position < command.inputs.len() {
                // What is read may be a part of one result, or several that were written side by side.
                let start = at_offset.range(..=place.offset).next_back().map_or(place.offset, |(&start, _)| start);
                let bytes = match &command.inputs[position].1 {
                    Operand::Strided(_, _, view) => ty.with_shape([view.storage_len]).bytes(),
                    _ => ty.bytes(),
                };
                at_offset.range(start..place.offset + bytes).for_each(|(_, &life)| lives[life].last = time);
                continue;
            }
            // A result that is written in place is counted from the next command, so that its memory counts once.
            let is_in_place = at_offset.get(&place.offset).is_some_and(|&life| lives[life].last == time);
            while let Some((&offset, _)) = at_offset.range(place.offset..place.offset + ty.bytes()).next() {
                at_offset.remove(&offset);
            }
            at_offset.insert(place.offset, lives.len());
            lives.push(Life { ty: ty.clone(), writer: command, first: time + usize::from(is_in_place), last: time });
        }
    }
    lives
}

/// The bytes in use during each of `count` commands.
fn live_bytes(lives: &[Life<'_>], count: usize) -> Vec<u64> {
    let mut changes = vec![0i128; count + 1];
    for life in lives {
        changes[life.first] += i128::from(life.ty.bytes());
        changes[life.last + 1] -= i128::from(life.ty.bytes());
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(u64::try_from(*live).unwrap_or(u64::MAX))
    });
    running.collect()
}
