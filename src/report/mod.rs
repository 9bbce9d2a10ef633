//! What a program issues, and what that is modelled to cost.

mod timeline;

use std::collections::HashSet;
use std::fmt;

use jumar_ir::{Family, Interface, Stage};
use jumar_passes::{Command, Program};
use serde::Serialize;

use crate::Executable;
use crate::executor::{Signature, all_commands, listing};

/// The version of the serialised form.
const REPORT_VERSION: u32 = 1;

/// A program's commands and costs. `Display` gives a table, and the alternate form, `{:#}`, lists the commands first.
///
/// Times are a model and not a measurement: 2 µs a command, plus its bytes over the chip's bandwidth or its operations
/// over the cube's peak, whichever is more. In float32 that peak is a quarter. A hidden conversion is charged as a
/// command of its own, and work on a side stream only for as long as the main one waits for it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this structure's serialised form.
    pub version: u32,
    /// The chip.
    pub chip: &'static str,
    /// The chip whose rates the times are modelled at, if those of `chip` are not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priced_as: Option<&'static str>,
    /// The stages that have commands.
    pub stages: Vec<StageReport>,
    /// One step: every stage but the load stage.
    pub step: Totals,
    /// The kernels that a device prepares at load.
    pub distinct_commands: usize,
    /// Those of them that are aclnn's, and so need no compiling.
    #[serde(skip_serializing_if = "is_default")]
    pub prebuilt_commands: usize,
    /// The slow paths that the program takes, such as attention that is not fused, each with its reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The device memory of the inputs and outputs.
    pub caller_bytes: u64,
    /// The device memory of the constants.
    pub constant_bytes: u64,
    /// The device memory that a forward call keeps for its backward call.
    pub saved_bytes: u64,
    /// The most device memory held during a step, with every input and output counted throughout.
    pub peak_bytes: u64,
    /// The part of that which a loaded program allocates for workspace. Planned workspace is among the intermediate values.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub workspace_bytes: u64,
}

/// One stage of a [`Report`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StageReport {
    /// `load`, `forward`, `backward` or `update`.
    pub stage: &'static str,
    /// The sums over its commands.
    #[serde(flatten)]
    pub totals: Totals,
    /// The device memory of its intermediate values.
    pub scratch_bytes: u64,
    /// Its commands, in order.
    pub commands: Vec<CommandReport>,
}

/// Sums over commands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The commands launched.
    pub launches: usize,
    /// Those that change a storage format.
    pub conversions: usize,
    /// The further conversions that CANN runs inside commands, as it does for a grouped filter or a float32 convolution.
    pub hidden_conversions: usize,
    /// Those that run on the AI CPU, which is far slower than the model charges.
    pub ai_cpu_commands: usize,
    /// The bytes read and written.
    pub traffic_bytes: u64,
    /// The part of them that only converts, transposes or copies data.
    pub layout_bytes: u64,
    /// The modelled time.
    pub modelled_ms: f64,
}

/// One command of a [`Report`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CommandReport {
    /// The name of the node that it comes from.
    pub node: String,
    /// That node's place in the user's program.
    pub source: Option<String>,
    /// That node's module in the user's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The vendor's op type.
    pub op: &'static str,
    /// The op type with its operands' dtypes, shapes and formats.
    pub listing: String,
    /// Whether it changes a storage format.
    pub is_conversion: bool,
    /// The conversions that CANN runs inside it. Its bytes and its time include theirs.
    pub hidden_conversions: usize,
    /// Whether it runs on the AI CPU.
    pub is_on_ai_cpu: bool,
    /// The bytes that it reads and writes.
    pub bytes: u64,
    /// The part of them that only converts, transposes or copies data.
    pub layout_bytes: u64,
    /// The operations that it asks of the cube unit.
    pub flops: u64,
    /// Its modelled time.
    pub modelled_ms: f64,
    /// The workspace that is planned for it.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub workspace_bytes: u64,
    /// Whether it runs beside the main stream.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub is_on_side_stream: bool,
    /// The position in its stage of the command on the other stream that it waits for.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for: Option<usize>,
}

impl Report {
    /// Describes a program. It needs no device.
    pub fn new(program: &Program) -> Self {
        let stage_report = |stage: Stage| {
            let plan = program.stage(stage);
            let commands: Vec<_> = plan.commands.iter().map(|command| CommandReport::new(program, command)).collect();
            let totals = Totals::of([&commands[..]]);
            StageReport { stage: stage.name(), totals, scratch_bytes: plan.scratch_bytes, commands }
        };
        let busy_stages = Stage::ALL.iter().filter(|&&stage| !program.stage(stage).commands.is_empty());
        let stages: Vec<_> = busy_stages.copied().map(stage_report).collect();
        let of_step = || stages.iter().filter(|report| report.stage != Stage::Load.name());
        let distinct: HashSet<_> = all_commands(program).map(Signature::of).collect();

        let is_prebuilt = |command: &&Command| command.op.interface() == Some(Interface::Aclnn);
        let prebuilt: HashSet<_> = all_commands(program).filter(is_prebuilt).map(Signature::of).collect();
        let graph = program.graph();
        let outputs = graph.outputs().iter().filter(|output| output.updates.is_none()).map(|output| &output.value);
        let caller_bytes = sum(graph.inputs().iter().chain(outputs).map(|&value| graph.ty(value).bytes()));
        let scratch_bytes = of_step().map(|report| report.scratch_bytes).max().unwrap_or(0);
        Self {
            version: REPORT_VERSION,
            chip: program.chip().name,
            priced_as: program.chip().priced_as(),
            step: Totals::of(of_step().map(|report| &report.commands[..])),
            distinct_commands: distinct.len(),
            prebuilt_commands: prebuilt.len(),
            warnings: graph.warnings().to_vec(),
            caller_bytes,
            constant_bytes: program.constant_bytes(),
            saved_bytes: program.saved_bytes(),
            peak_bytes: sum([caller_bytes, program.constant_bytes(), program.saved_bytes(), scratch_bytes]),
            workspace_bytes: 0,
            stages,
        }
    }

    /// Like [`new`](Self::new), with the workspace that the launchers have asked for at load.
    #[doc(hidden)]
    pub fn of_loaded(executable: &Executable) -> Self {
        let (report, workspace_bytes) = (Self::new(executable.program()), executable.workspace_bytes());
        Self { workspace_bytes, peak_bytes: sum([report.peak_bytes, workspace_bytes]), ..report }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A graph may state sizes that no memory holds, and still has a report.
fn sum(bytes: impl IntoIterator<Item = u64>) -> u64 {
    bytes.into_iter().fold(0, u64::saturating_add)
}

impl CommandReport {
    fn new(program: &Program, command: &Command) -> Self {
        let cost = program.cost(command);
        Self {
            node: command.origin.name().to_owned(),
            source: command.origin.source().map(str::to_owned),
            module: command.origin.module().map(str::to_owned),
            op: command.op.op_type(),
            listing: listing(command),
            is_conversion: command.op.family() == Family::Conversion,
            hidden_conversions: cost.hidden_conversions.len(),
            is_on_ai_cpu: program.is_on_ai_cpu(command),
            bytes: cost.bytes,
            layout_bytes: cost.layout_bytes,
            flops: cost.flops,
            modelled_ms: 1e3 * cost.seconds,
            workspace_bytes: command.workspace.map_or(0, |workspace| workspace.bytes),
            is_on_side_stream: command.is_on_side_stream,
            waits_for: command.waits_for,
        }
    }

    /// What it needs beside its operands, in words. `name_of` names the command at a position in its stage.
    pub(crate) fn needs<'a>(&self, name_of: impl Fn(usize) -> &'a str) -> impl Iterator<Item = String> {
        let needs = [
            self.is_on_side_stream.then(|| "on the side stream".to_owned()),
            self.waits_for.map(|index| format!("after %{}", name_of(index).escape_debug())),
            (self.workspace_bytes > 0).then(|| format!("with {} of workspace", readable_bytes(self.workspace_bytes))),
        ];
        needs.into_iter().flatten()
    }
}

impl Totals {
    /// Of some stages, one after another.
    fn of<'a>(stages: impl IntoIterator<Item = &'a [CommandReport]>) -> Self {
        stages.into_iter().fold(Self::default(), Self::with_stage)
    }

    fn with_stage(self, commands: &[CommandReport]) -> Self {
        let modelled_ms =
            spans_ms(self.modelled_ms, commands).iter().map(|&[_, end]| end).fold(self.modelled_ms, f64::max);
        commands.iter().fold(Self { modelled_ms, ..self }, |sum, command| Self {
            launches: sum.launches + 1,
            conversions: sum.conversions + usize::from(command.is_conversion),
            hidden_conversions: sum.hidden_conversions + command.hidden_conversions,
            ai_cpu_commands: sum.ai_cpu_commands + usize::from(command.is_on_ai_cpu),
            traffic_bytes: sum.traffic_bytes.saturating_add(command.bytes),
            layout_bytes: sum.layout_bytes.saturating_add(command.layout_bytes),
            ..sum
        })
    }
}

/// When each command starts and ends, in a stage that starts at `start_ms`.
fn spans_ms(start_ms: f64, commands: &[CommandReport]) -> Vec<[f64; 2]> {
    let (mut clocks, mut spans) = ([start_ms; 2], Vec::<[f64; 2]>::with_capacity(commands.len()));
    for command in commands {
        let clock = &mut clocks[usize::from(command.is_on_side_stream)];
        let start = clock.max(command.waits_for.map_or(start_ms, |index| spans[index][1]));
        *clock = start + command.modelled_ms;
        spans.push([start, *clock]);
    }
    spans
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            for stage in &self.stages {
                writeln!(f, "{}:", stage.stage)?;
                for command in &stage.commands {
                    let remark = match command.hidden_conversions {
                        0 if command.is_on_ai_cpu => "  (AI CPU)".to_owned(),
                        0 => String::new(),
                        count => format!("  (hidden conversions: {count})"),
                    };
                    let needs = command.needs(|index| &stage.commands[index].node);
                    let needs: String = needs.map(|need| format!("  ({need})")).collect();
                    writeln!(f, "  %{} = {}{remark}{needs}", command.node.escape_debug(), command.listing)?;
                }
                writeln!(f)?;
            }
        }
        let width = self.chip.len().max(12);
        let mut row = |name: &str, cells: [String; 7]| {
            let [launches, conversions, hidden, ai_cpu, traffic, layout, time] = cells;
            writeln!(
                f,
                "{name:<width$}{launches:>9}{conversions:>13}{hidden:>8}{ai_cpu:>8}{traffic:>12}{layout:>13}{time:>13}"
            )
        };
        let heads = ["launches", "conversions", "hidden", "AI CPU", "traffic", "layout only", "modelled ms"];
        row(self.chip, heads.map(Into::into))?;
        let step = (self.stages.len() != 1).then_some(("step", &self.step));
        for (name, totals) in self.stages.iter().map(|stage| (stage.stage, &stage.totals)).chain(step) {
            let counts = [totals.launches, totals.conversions, totals.hidden_conversions, totals.ai_cpu_commands];
            let [launches, conversions, hidden, ai_cpu] = counts.map(|count| count.to_string());
            let [traffic, layout] = [totals.traffic_bytes, totals.layout_bytes].map(readable_bytes);
            row(name, [launches, conversions, hidden, ai_cpu, traffic, layout, format!("{:.3}", totals.modelled_ms)])?;
        }
        let [peak, caller, constants, saved] =
            [self.peak_bytes, self.caller_bytes, self.constant_bytes, self.saved_bytes].map(readable_bytes);
        writeln!(f, "peak memory {peak}, of which inputs and outputs {caller}, constants {constants}, saved {saved}")?;
        if self.workspace_bytes > 0 {
            writeln!(f, "workspace asked for at load: {}", readable_bytes(self.workspace_bytes))?;
        }
        if let Some(relative) = self.priced_as {
            writeln!(f, "the {} is modelled with the costs of the {relative}", self.chip)?;
        }
        write!(f, "distinct commands to compile: {}", self.distinct_commands - self.prebuilt_commands)?;
        if self.prebuilt_commands > 0 {
            write!(f, ", and prebuilt: {}", self.prebuilt_commands)?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

pub(crate) fn readable_bytes(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.iter().find(|(size, _)| bytes as f64 >= *size) {
        Some((size, unit)) => format!("{:.1} {unit}", bytes as f64 / size),
        None => format!("{bytes} B"),
    }
}
