//! Every vendor op that Jumar issues, on a device against the emulator.

mod samples;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jumar_ir::{Chip, Dialect, Format, Graph, Op, Target};
use jumar_passes::{Command, Pipeline, Program};
use serde::Serialize;

use crate::check::compare_with_emulator;
use crate::executor::{all_commands, device_operands};
use crate::testing::Samples;
use crate::{Device, Result};

/// The version of the serialised form.
const SELFTEST_VERSION: u32 = 1;

/// What holds on one device. `Display` gives a report to attach to a bug.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Selftest {
    version: u32,
    jumar: &'static str,
    device: String,
    /// Each op type, and the dtypes and formats of its operands in which it agreed with the emulator.
    passed: BTreeMap<&'static str, BTreeSet<String>>,
    pub failures: Vec<Failure>,
    /// The op types that the chip has and Jumar knows, but that no sample issues on this chip.
    not_exercised: Vec<&'static str>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Failure {
    /// The op type, unless the device refused or faulted, in which case the message names it.
    op: Option<&'static str>,
    message: String,
    /// A `.jir` file that shows it under `jumar run --check --random-inputs`.
    graph: String,
}

/// A sample that issues a command in dtypes or formats that no earlier one does.
struct Trial {
    graph: Graph,
    program: Program,
}

impl Selftest {
    /// Runs the samples whose text or op types contain `filter`, and goes on after a failure.
    pub fn run(device: &Device, filter: &str, mut progress: impl FnMut(usize, usize)) -> Self {
        let trials = plan(device.chip(), filter);
        let issued: BTreeSet<_> = trials.iter().flat_map(|trial| all_commands(&trial.program)).map(op_type).collect();
        let is_left_out = |op: &Op| {
            let is_offered = op.kernels(&device.chip()).next().is_some();
            filter.is_empty() && is_offered && !issued.contains(op.op_type())
        };
        let mut report = Self {
            version: SELFTEST_VERSION,
            jumar: env!("CARGO_PKG_VERSION"),
            device: device.to_string(),
            passed: BTreeMap::new(),
            failures: Vec::new(),
            not_exercised: compiled_ops().filter(is_left_out).map(Op::op_type).collect(),
        };
        report.not_exercised.sort_unstable();
        for (done, trial) in trials.iter().enumerate() {
            progress(done, trials.len());
            if let Err(error) = report.try_out(trial, device) {
                report.failures.push(Failure { op: None, message: error.to_string(), graph: trial.graph.to_string() });
            }
        }
        report
    }

    fn try_out(&mut self, Trial { graph, program }: &Trial, device: &Device) -> Result<()> {
        let names = graph.inputs().iter().map(|&input| graph.producer(input).origin.name());
        let positive = names.filter(|name| name.starts_with("positive"));
        let inputs =
            positive.fold(Samples::new(0), |samples, name| samples.with_range(name, 1.0..4.0)).inputs(graph)?;
        compare_with_emulator(program, device, &inputs, |command, _, finding| {
            match finding {
                None => drop(self.passed.entry(op_type(command)).or_default().insert(variant(command))),
                Some(finding) => {
                    let message = format!("{}: {}", finding.op, finding.detail);
                    self.failures.push(Failure { op: Some(op_type(command)), message, graph: graph.to_string() });
                }
            }
            true
        })
    }

    pub fn is_empty(&self) -> bool {
        self.passed.is_empty() && self.failures.is_empty()
    }

    /// The counts, and the op types that are wrong.
    pub fn summary(&self) -> String {
        let (ops, variants) = (self.passed.len(), self.passed.values().map(BTreeSet::len).sum::<usize>());
        let mut summary =
            format!("{ops} op types agree with the emulator in {variants} combinations of dtypes and formats");
        let wrong: BTreeSet<_> = self.failures.iter().filter_map(|failure| failure.op).collect();
        if !wrong.is_empty() {
            summary += &format!("\nwrong results from: {}", Vec::from_iter(wrong).join(", "));
        }
        match self.failures.iter().filter(|failure| failure.op.is_none()).count() {
            0 => summary,
            refused => format!("{summary}\nsamples that the device could not run: {refused}"),
        }
    }
}

fn plan(chip: Chip, filter: &str) -> Vec<Trial> {
    let (pipeline, target) = (Pipeline::default().verifying(false), Target::new(chip));
    let is_wanted = |text: &str| text.to_lowercase().contains(&filter.to_lowercase());
    let (mut trials, mut seen) = (Vec::new(), BTreeSet::new());
    for sample in samples::all().iter().filter(|sample| chip.has_dtype(sample.dtype)) {
        // What an op or the chip refuses is never issued, so needs no test.
        let Ok(plain) = sample.graph() else { continue };
        let blocked: Vec<_> =
            Format::ALL[1..].iter().filter_map(|&format| samples::in_format(&plain, format)).collect();
        for graph in [plain].into_iter().chain(blocked) {
            let Ok(program) = pipeline.compile(&graph, &target) else { continue };
            let wanted = all_commands(&program).filter(|it| is_wanted(&sample.title) || is_wanted(op_type(it)));
            if wanted.filter(|command| seen.insert((op_type(command), variant(command)))).count() > 0 {
                trials.push(Trial { graph, program });
            }
        }
    }
    trials
}

/// The vendor ops that programs are made of. Those of the overflow flag are issued by the executor alone.
fn compiled_ops() -> impl Iterator<Item = Op> {
    Op::all().into_iter().filter(|op| op.dialect() == Dialect::Ascend && !op.name().ends_with("FloatStatus"))
}

fn op_type(command: &Command) -> &'static str {
    command.op.op_type()
}

/// The dtypes and formats of its operands.
fn variant(command: &Command) -> String {
    let operand = |(_, ty, _): (_, &jumar_ir::TensorType, _)| match ty.format {
        Format::Plain => ty.dtype.short_name().to_owned(),
        format => format!("{}@{format}", ty.dtype.short_name()),
    };
    device_operands(command).map(operand).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Selftest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Self-test of Jumar {}\n\nOn {}:\n\n{}", self.jumar, self.device, self.summary())?;
        if !self.failures.is_empty() {
            writeln!(f, "\n## Failures")?;
        }
        for Failure { message, graph, .. } in &self.failures {
            writeln!(f, "\n{message}\n\n```\n{graph}```")?;
        }
        writeln!(f, "\n## Passed\n")?;
        for (op, variants) in &self.passed {
            writeln!(f, "- {op}: {}", Vec::from_iter(variants.iter().map(String::as_str)).join("; "))?;
        }
        if !self.not_exercised.is_empty() {
            writeln!(f, "\n## Not issued on this chip\n\n{}", self.not_exercised.join(", "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_issue_every_vendor_op() {
        let trials: Vec<_> = [Chip::ALL[0], Chip::default()].into_iter().flat_map(|chip| plan(chip, "")).collect();
        let issued: BTreeSet<_> = trials.iter().flat_map(|trial| all_commands(&trial.program)).map(op_type).collect();
        let vendor_ops = compiled_ops().map(Op::op_type);
        let missing: Vec<_> = vendor_ops.filter(|op| !issued.contains(op)).collect();
        assert!(missing.is_empty(), "add a line to samples.txt for {missing:?}");
    }
}
