//! A report as a timeline of modelled time, in Chrome's trace format.

use jumar_ir::Stage;
use serde_json::{Value, json};

use super::{CommandReport, Report, spans_ms};

const TRACKS: [&str; 3] = ["stages", "main stream", "side stream"];

impl Report {
    /// One step as JSON that Perfetto and `chrome://tracing` open, with a track for the stages and one for each stream.
    /// Its times are modelled, and it ends at the step's [`modelled_ms`](super::Totals::modelled_ms).
    pub fn chrome_trace(&self) -> String {
        let stages = || self.stages.iter().filter(|stage| stage.stage != Stage::Load.name());
        let has_side_stream = stages().flat_map(|stage| &stage.commands).any(|command| command.is_on_side_stream);
        let tracks = TRACKS.iter().enumerate().take(if has_side_stream { 3 } else { 2 });
        let mut events = vec![naming("process_name", 0, &format!("{}, modelled time", self.chip))];
        events.extend(tracks.map(|(track, name)| naming("thread_name", track, name)));
        let mut start = 0.0;
        for stage in stages() {
            let spans = spans_ms(start, &stage.commands);
            let end = spans.iter().map(|&[_, end]| end).fold(start, f64::max);
            events.push(slice(stage.stage, "stage", 0, [start, end], json!({"launches": stage.totals.launches})));
            events.extend(stage.commands.iter().zip(spans).map(|(command, span)| command.slice(span)));
            start = end;
        }
        format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl CommandReport {
    fn slice(&self, span_ms: [f64; 2]) -> String {
        let Self { node, source, module, listing, bytes, flops, .. } = self;
        let args = json!({
            "node": node, "source": source, "module": module, "command": listing, "bytes": bytes, "flops": flops
        });
        // A group's listing starts with the op types inside it.
        let name = listing.split('(').next().unwrap_or(self.op);
        let category = if self.is_on_ai_cpu { "AI CPU" } else { "AI Core" };
        slice(name, category, 1 + usize::from(self.is_on_side_stream), span_ms, args)
    }
}

fn naming(kind: &str, track: usize, name: &str) -> String {
    json!({"ph": "M", "name": kind, "pid": 1, "tid": track, "args": {"name": name}}).to_string()
}

/// Viewers count whole nanoseconds, and drop a slice that overlaps the next by one.
fn slice(name: &str, category: &str, track: usize, span_ms: [f64; 2], args: Value) -> String {
    let [start, end] = span_ms.map(|ms| (1e6 * ms).round());
    let (ts, dur) = (start / 1e3, (end - start) / 1e3);
    json!({"ph": "X", "name": name, "cat": category, "pid": 1, "tid": track, "ts": ts, "dur": dur, "args": args})
        .to_string()
}
