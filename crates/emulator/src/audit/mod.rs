//! What a trace would cost on its chip.

mod timeline;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::{self, BufRead};

use serde::Serialize;

use crate::chip::{Chip, UnknownChip};
use crate::trace::{Header, Purpose, Record, VERSION, Work};

/// How many of the costliest ops a section shows as text.
const OPS_SHOWN: usize = 15;

/// Why a trace cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file does not start as a trace does.
    #[error("this is not a trace: set JUMAR_EMULATOR_TRACE to write one")]
    NotATrace,
    /// It was written in another version of the format.
    #[error("the trace is of version {0}, but only version {VERSION} can be read")]
    Version(u32),
    /// It names an unknown chip.
    #[error(transparent)]
    Chip(#[from] UnknownChip),
    /// A line is damaged.
    #[error("line {line} of the trace is damaged: {reason}")]
    Line {
        /// Its number, from 1.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
}

/// The cost of each section of a trace. Times are a roofline model, not measurements.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The chip.
    pub soc: &'static str,
    /// The chip whose rates are used, if those of `soc` are not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priced_as: Option<&'static str>,
    /// The marked sections, or the whole trace if it has none.
    pub sections: Vec<Section>,
}

/// The cost of one section.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Section {
    /// Its mark; empty for a whole trace.
    pub label: String,
    /// Operators, copies, fills, collectives and replays that the host issues.
    pub launches: u64,
    /// Replays of graphs. Each is one launch, whatever it runs.
    #[serde(skip_serializing_if = "is_zero")]
    pub replays: u64,
    /// Operations of HCCL, sends and receives included.
    #[serde(skip_serializing_if = "is_zero")]
    pub collectives: u64,
    /// The sum of their sizes, each the larger of its input and its output.
    #[serde(skip_serializing_if = "is_zero")]
    pub collective_bytes: u64,
    /// Calls of aclnn functions, replayed ones included.
    pub aclnn_calls: u64,
    /// Launches of the client's own kernels, replayed ones included.
    #[serde(skip_serializing_if = "is_zero")]
    pub generated_kernels: u64,
    /// Kernels that the device runs, hidden ones included.
    pub kernels: u64,
    /// Format conversions that CANN would run inside a command.
    pub hidden_conversions: u64,
    /// Casts that CANN would run inside a command.
    pub hidden_casts: u64,
    /// Commands with no AI Core kernel. They are far slower than the model charges.
    pub ai_cpu_launches: u64,
    /// Distinct aclop commands, each of which costs a compilation on a device.
    pub distinct_commands: usize,
    /// Bytes that kernels read and write.
    pub traffic_bytes: u64,
    /// The part of them that only rearranges or copies data.
    pub layout_bytes: u64,
    /// Bytes copied to or from the host.
    pub host_copy_bytes: u64,
    /// The most device memory held, an allocator's cache included.
    pub peak_bytes: u64,
    /// The largest workspace that an aclnn call takes. The client allocates it, so `peak_bytes` includes it.
    pub workspace_bytes: u64,
    /// The sum of each kernel's modelled time.
    pub modelled_ms: f64,
    /// The part of it in convolutions and matrix products.
    pub cube_ms: f64,
    /// Each op type's share, the costliest first.
    pub ops: Vec<OpCost>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The share of one op type, or of the work hidden in it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct OpCost {
    /// The op type, or a description in parentheses.
    pub name: String,
    /// Its kernels.
    pub kernels: u64,
    /// Those of them on the AI CPU.
    pub ai_cpu_kernels: u64,
    /// Bytes read and written.
    pub bytes: u64,
    /// Modelled time.
    pub modelled_ms: f64,
}

impl Audit {
    /// Reads a trace, a line at a time.
    pub fn read(trace: impl BufRead) -> Result<Self, AuditError> {
        let (chip, records) = records(trace)?;
        let (mut sections, mut tally) = (Vec::new(), Tally::new(chip, String::new(), 0));
        for record in records {
            match record? {
                Record::Mark(label) if label.is_empty() && tally.section.label.is_empty() => {}
                Record::Mark(label) => {
                    let next = Tally::new(chip, label, tally.held);
                    sections.push(std::mem::replace(&mut tally, next).finish());
                }
                record => tally.add(record),
            }
        }
        sections.push(tally.finish());
        if sections.len() > 1 {
            sections.retain(|section| !section.label.is_empty());
        }
        Ok(Self { soc: chip.name(), priced_as: chip.priced_as, sections })
    }
}

/// A trace's chip, and its records as they are read.
fn records(trace: impl BufRead) -> Result<(Chip, impl Iterator<Item = Result<Record, AuditError>>), AuditError> {
    let mut lines = trace.lines().zip(1..).filter(|(text, _)| !text.as_ref().is_ok_and(|it| it.trim().is_empty()));
    let first = lines.next().ok_or(AuditError::NotATrace)?.0?;
    let header: Header =
        serde_json::from_str(first.trim_start_matches('\u{feff}')).map_err(|_| AuditError::NotATrace)?;
    if header.jumar_trace != VERSION {
        return Err(AuditError::Version(header.jumar_trace));
    }
    let chip = Chip::named(&header.soc)?;
    let record = |(text, line): (io::Result<String>, usize)| {
        serde_json::from_str(&text?).map_err(|error| AuditError::Line { line, reason: error.to_string() })
    };
    Ok((chip, lines.map(record)))
}

fn kernel_name(op: &str, work: &Work) -> String {
    if work.is_hidden() { format!("(hidden in {op})") } else { op.to_owned() }
}

/// A section while it is being read.
struct Tally {
    chip: Chip,
    section: Section,
    held: u64,
    commands: HashSet<String>,
    ops: BTreeMap<String, OpCost>,
}

/// A damaged trace may hold any number.
fn grow(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Tally {
    fn new(chip: Chip, label: String, held: u64) -> Self {
        let section = Section { label, peak_bytes: held, ..Section::default() };
        Self { chip, section, held, commands: HashSet::new(), ops: BTreeMap::new() }
    }

    fn add(&mut self, record: Record) {
        self.section.launches += u64::from(record.is_launch());
        self.add_work(record);
    }

    fn add_work(&mut self, record: Record) {
        match record {
            Record::Mark(_) | Record::Stream(_) => {}
            Record::Replay(records) => {
                self.section.replays += 1;
                records.into_iter().for_each(|record| self.add_work(record));
            }
            Record::Collective { op, input_bytes, output_bytes, .. } => {
                self.section.collectives += 1;
                grow(&mut self.section.collective_bytes, input_bytes.max(output_bytes));
                self.add_kernel(&op, Work::collective(input_bytes, output_bytes), false);
            }
            Record::Malloc(bytes) => grow(&mut self.held, bytes),
            Record::Free(bytes) => self.held = self.held.saturating_sub(bytes),
            Record::HostCopy(bytes) => grow(&mut self.section.host_copy_bytes, bytes),
            Record::DeviceCopy(bytes) => self.add_kernel("copy", Work::copy(bytes), false),
            Record::Fill(bytes) => self.add_kernel("memset", Work::fill(bytes), false),
            Record::Launch { op, command, ai_cpu, kernels, aclnn } => {
                self.section.ai_cpu_launches += u64::from(ai_cpu);
                if let Some(call) = aclnn {
                    self.section.aclnn_calls += 1;
                    self.section.workspace_bytes = self.section.workspace_bytes.max(call.workspace);
                } else if kernels.iter().any(|work| work.busiest.is_some()) {
                    self.section.generated_kernels += 1;
                } else {
                    self.commands.insert(command);
                }
                kernels.into_iter().for_each(|work| self.add_kernel(&op, work, ai_cpu));
            }
        }
        self.section.peak_bytes = self.section.peak_bytes.max(self.held);
    }

    fn add_kernel(&mut self, op: &str, work: Work, ai_cpu: bool) {
        let Work { purpose, bytes, flops, .. } = work;
        let (section, ms) = (&mut self.section, 1e3 * self.chip.seconds(&work));
        section.kernels += 1;
        section.hidden_conversions += u64::from(purpose == Purpose::HiddenConversion);
        section.hidden_casts += u64::from(purpose == Purpose::HiddenCast);
        section.modelled_ms += ms;
        section.cube_ms += if flops > 0 { ms } else { 0.0 };
        grow(&mut section.traffic_bytes, bytes);
        if matches!(purpose, Purpose::Layout | Purpose::HiddenConversion) {
            grow(&mut section.layout_bytes, bytes);
        }
        let cost = self.ops.entry(kernel_name(op, &work)).or_default();
        cost.kernels += 1;
        cost.ai_cpu_kernels += u64::from(ai_cpu && !work.is_hidden());
        cost.modelled_ms += ms;
        grow(&mut cost.bytes, bytes);
    }

    fn finish(self) -> Section {
        let mut ops: Vec<_> = self.ops.into_iter().map(|(name, cost)| OpCost { name, ..cost }).collect();
        ops.sort_by(|a, b| b.modelled_ms.total_cmp(&a.modelled_ms));
        Section { ops, distinct_commands: self.commands.len(), ..self.section }
    }
}

/// A table for a terminal.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        for section in &self.sections {
            let label = if section.label.is_empty() { "The whole trace" } else { &section.label };
            writeln!(f, "{} on {}", label.escape_debug(), self.soc)?;
            let totals = [
                ("launches", section.launches.to_string()),
                ("  aclnn calls", section.aclnn_calls.to_string()),
                ("kernels", section.kernels.to_string()),
                ("hidden conversions", section.hidden_conversions.to_string()),
                ("hidden casts", section.hidden_casts.to_string()),
                ("AI CPU launches", section.ai_cpu_launches.to_string()),
                ("distinct commands", section.distinct_commands.to_string()),
                ("MB read and written", megabytes(section.traffic_bytes)),
                ("  only to rearrange", megabytes(section.layout_bytes)),
                ("MB to and from the host", megabytes(section.host_copy_bytes)),
                ("peak memory, MB", megabytes(section.peak_bytes)),
                ("  largest workspace", megabytes(section.workspace_bytes)),
                ("modelled ms", format!("{:.3}", section.modelled_ms)),
                ("  on the cube", format!("{:.3}", section.cube_ms)),
            ];
            let occasional = [
                ("generated kernels", section.generated_kernels, section.generated_kernels.to_string()),
                ("replays of graphs", section.replays, section.replays.to_string()),
                ("collectives", section.collectives, section.collectives.to_string()),
                ("  their MB", section.collectives, megabytes(section.collective_bytes)),
            ];
            let present = occasional.into_iter().filter(|row| row.1 > 0).map(|(name, _, value)| (name, value));
            totals.into_iter().chain(present).try_for_each(|(name, value)| writeln!(f, "  {name:<26}{value:>12}"))?;
            writeln!(f, "\n  {:<44}{:>8}{:>8}{:>12}{:>13}", "op", "kernels", "AI CPU", "MB", "modelled ms")?;
            for op in section.ops.iter().take(OPS_SHOWN) {
                let (name, moved) = (op.name.escape_debug().to_string(), megabytes(op.bytes));
                writeln!(
                    f,
                    "  {name:<44}{:>8}{:>8}{moved:>12}{:>13.3}",
                    op.kernels, op.ai_cpu_kernels, op.modelled_ms
                )?;
            }
            if section.ops.len() > OPS_SHOWN {
                writeln!(f, "  and {} cheaper", section.ops.len() - OPS_SHOWN)?;
            }
            writeln!(f)?;
        }
        if let Some(member) = self.priced_as {
            writeln!(f, "The rates of {} are not known, so it is priced at those of {member}.", self.soc)?;
        }
        write!(f, "Times are a roofline model, not measurements.")
    }
}
