//! A trace as a timeline of modelled time, in Chrome's trace format.

use std::collections::BTreeSet;
use std::io::BufRead;

use serde_json::{Value, json};

use super::{Audit, AuditError, kernel_name, records};
use crate::chip::Chip;
use crate::trace::{Record, Work};

/// The track of the marked sections. Those of the streams follow it.
const SECTIONS: u64 = 0;

impl Audit {
    /// Reads a trace, and gives JSON that Perfetto and `chrome://tracing` open, with a track for each stream.
    ///
    /// Kernels follow one another in the order of issue, whatever their stream, so a section is as long as its
    /// [`modelled_ms`](super::Section::modelled_ms).
    pub fn chrome_trace(trace: impl BufRead) -> Result<String, AuditError> {
        let (chip, mut records) = records(trace)?;
        let mut timeline =
            Timeline { chip, now: 0.0, stream: 0, streams: BTreeSet::new(), section: None, events: Vec::new() };
        records.try_for_each(|record| record.map(|record| timeline.add(record)))?;
        Ok(timeline.finish())
    }
}

/// Times are in microseconds.
struct Timeline {
    chip: Chip,
    now: f64,
    stream: u32,
    streams: BTreeSet<u32>,
    /// The open section's label and start.
    section: Option<(String, f64)>,
    /// As text, which takes a fraction of the memory.
    events: Vec<String>,
}

impl Timeline {
    fn add(&mut self, record: Record) {
        match record {
            Record::Mark(label) => {
                self.end_section();
                self.section = (!label.is_empty()).then_some((label, self.now));
            }
            Record::Stream(stream) => self.stream = stream,
            Record::Replay(records) => records.into_iter().for_each(|record| self.add(record)),
            Record::Launch { op, command, ai_cpu, kernels, .. } => {
                let category = if ai_cpu { "AI CPU" } else { "AI Core" };
                kernels.iter().for_each(|work| self.run(&kernel_name(&op, work), category, &command, work));
            }
            Record::Collective { op, input_bytes, output_bytes, .. } => {
                self.run(&op, "HCCL", &op, &Work::collective(input_bytes, output_bytes));
            }
            Record::DeviceCopy(bytes) => self.run("copy", "memory", "copy", &Work::copy(bytes)),
            Record::Fill(bytes) => self.run("memset", "memory", "memset", &Work::fill(bytes)),
            Record::Malloc(_) | Record::Free(_) | Record::HostCopy(_) => {}
        }
    }

    fn run(&mut self, name: &str, category: &str, command: &str, work: &Work) {
        let start = self.now;
        self.now += 1e6 * self.chip.seconds(work);
        self.streams.insert(self.stream);
        let args = json!({"command": command, "bytes": work.bytes, "flops": work.flops});
        self.slice(name, category, track(self.stream), start, args);
    }

    fn end_section(&mut self) {
        if let Some((label, start)) = self.section.take() {
            self.slice(&label, "section", SECTIONS, start, json!({}));
        }
    }

    /// Adds one that ends now. Viewers count whole nanoseconds, and drop a slice that overlaps the next by one.
    fn slice(&mut self, name: &str, category: &str, track: u64, start: f64, args: Value) {
        let [start, end] = [start, self.now].map(|time| (1e3 * time).round());
        let (ts, dur) = (start / 1e3, (end - start) / 1e3);
        let event = json!({"ph": "X", "name": name, "cat": category, "pid": 1, "tid": track, "ts": ts, "dur": dur, "args": args});
        self.events.push(event.to_string());
    }

    fn finish(mut self) -> String {
        self.end_section();
        let naming = |kind: &str, track: u64, name: String| {
            json!({"ph": "M", "name": kind, "pid": 1, "tid": track, "args": {"name": name}}).to_string()
        };
        let mut events = vec![
            naming("process_name", SECTIONS, format!("{}, modelled time", self.chip.name())),
            naming("thread_name", SECTIONS, "sections".to_owned()),
        ];
        events.extend(self.streams.iter().map(|&it| naming("thread_name", track(it), format!("stream {it}"))));
        events.append(&mut self.events);
        format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

fn track(stream: u32) -> u64 {
    SECTIONS + 1 + u64::from(stream)
}
