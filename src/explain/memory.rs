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
    let [saved, scratch] = [Region::Saved, Region::Scratch].map(|region| live_bytes(&commands, region));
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

/// During each command, the bytes of `region` that have been written and are yet to be read for the last time.
fn live_bytes(commands: &[&Command], region: Region) -> Vec<u64> {
    /// A tensor, and the commands that write it and last read it.
    struct Life {
        bytes: u64,
        first: usize,
        last: usize,
    }
    let (mut lives, mut at_offset) = (Vec::<Life>::new(), BTreeMap::<u64, usize>::new());
    for (time, command) in commands.iter().enumerate() {
        for (position, ty, place) in device_operands(command).filter(|(.., place)| place.region == region) {
            let holder = at_offset.range(..=place.offset).next_back().map(|(&offset, &life)| (offset, life));
            match holder {
                Some((_, life)) if position < command.inputs.len() => lives[life].last = time,
                // Written in place, so the same memory lives on.
                Some((offset, life)) if offset == place.offset && lives[life].last == time => {}
                _ => {
                    at_offset.retain(|offset, _| !(place.offset..place.offset + ty.bytes()).contains(offset));
                    at_offset.insert(place.offset, lives.len());
                    lives.push(Life { bytes: ty.bytes(), first: time, last: time });
                }
            }
        }
    }
    let mut changes = vec![0i64; commands.len() + 1];
    for Life { bytes, first, last } in lives {
        changes[first] += bytes as i64;
        changes[last + 1] -= bytes as i64;
    }
    let running = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live as u64)
    });
    running.collect()
}
