//! The chart of memory over one step.

use std::collections::BTreeMap;

use jumar_ir::Stage;
use jumar_passes::{Command, Program, Region};

use super::html::Text;
use crate::Report;
use crate::executor::device_operands;
use crate::report::readable_bytes;

/// The chart's own units, which the page stretches.
const HEIGHT: f64 = 100.0;

pub(super) fn chart(program: &Program, report: &Report) -> String {
    let [forward, backward] = [Stage::Forward, Stage::Backward].map(|stage| &program.stage(stage).commands);
    let commands: Vec<_> = forward.iter().chain(backward).collect();
    // The backward stage reuses the saved region, so what is saved is what lives across the cut.
    let lives = [Region::Saved, Region::Scratch].into_iter().flat_map(|region| lives(&commands, region));
    let (saved, scratch): (Vec<_>, _) =
        lives.partition(|life| life.first < forward.len() && life.last >= forward.len());
    let [saved, scratch] = [saved, scratch].map(|lives| live_bytes(&lives, commands.len()));
    let fixed = report.caller_bytes + report.constant_bytes;
    let Some(fullest) = (0..commands.len()).max_by_key(|&time| saved[time] + scratch[time]) else {
        return "<p>A step issues no command.</p>".to_owned();
    };

    let area = |class: &str, bytes: &dyn Fn(usize) -> u64| {
        let level = |time| HEIGHT * (1.0 - bytes(time) as f64 / report.peak_bytes.max(1) as f64);
        let steps: String = (0..commands.len()).map(|time| format!("V{:.1}h1", level(time))).collect();
        format!(r#"<path class="{class}" d="M0 {HEIGHT}{steps}V{HEIGHT}z"/>"#)
    };
    let areas = [
        area("scratch", &|time| fixed + saved[time] + scratch[time]),
        area("saved", &|time| fixed + saved[time]),
        area("fixed", &|_| fixed),
    ];
    let cut = format!(r#"<path class="cut" d="M{} 0V{HEIGHT}"/>"#, forward.len());
    format!(
        r##"<p>The top of the chart is the {peak} that are allocated. Most is in use, {most}, at
<a href="#after-{index}">%{name}</a>.
<span class="fixed">inputs, outputs and constants</span><span class="saved">saved for backward</span><span class="scratch">intermediate values</span></p>
<svg class="chart" viewBox="0 0 {count} {HEIGHT}" preserveAspectRatio="none">{areas}{cut}</svg>
<p class="axis"><small>first command</small><small>command {count}</small></p>"##,
        peak = readable_bytes(report.peak_bytes),
        most = readable_bytes(fixed + saved[fullest] + scratch[fullest]),
        index = commands[fullest].node.index(),
        name = Text(commands[fullest].origin.name()),
        count = commands.len(),
        areas = areas.concat(),
        cut = if forward.is_empty() || backward.is_empty() { "" } else { &cut },
    )
}

/// A tensor in memory, from the command that writes it to the last that reads it.
struct Life {
    bytes: u64,
    first: usize,
    last: usize,
}

fn lives(commands: &[&Command], region: Region) -> Vec<Life> {
    let (mut lives, mut at_offset) = (Vec::<Life>::new(), BTreeMap::<u64, usize>::new());
    for (time, command) in commands.iter().enumerate() {
        for (position, ty, place) in device_operands(command).filter(|(.., place)| place.region == region) {
            let holder = at_offset.range(..=place.offset).next_back().map(|(_, &life)| life);
            if position < command.inputs.len() {
                holder.into_iter().for_each(|life| lives[life].last = time);
                continue;
            }
            // A result that is written in place is counted from the next command, so that its memory counts once.
            let is_in_place = at_offset.get(&place.offset).is_some_and(|&life| lives[life].last == time);
            while let Some((&offset, _)) = at_offset.range(place.offset..place.offset + ty.bytes()).next() {
                at_offset.remove(&offset);
            }
            at_offset.insert(place.offset, lives.len());
            lives.push(Life { bytes: ty.bytes(), first: time + usize::from(is_in_place), last: time });
        }
    }
    lives
}

/// The bytes in use during each of `count` commands.
fn live_bytes(lives: &[Life], count: usize) -> Vec<u64> {
    let mut changes = vec![0i64; count + 1];
    for life in lives {
        changes[life.first] += life.bytes as i64;
        changes[life.last + 1] -= life.bytes as i64;
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live as u64)
    });
    running.collect()
}
