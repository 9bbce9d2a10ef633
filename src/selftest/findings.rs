//! Running trials, and the report of what holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jumar_ir::Op;
use serde::Serialize;

use super::{Trial, Variant, compiled_ops};
use crate::check::compare_with_emulator;
use crate::executor::all_commands;
use crate::testing::Samples;
use crate::{Device, Result};

/// The version of the serialised form.
const FINDINGS_VERSION: u32 = 1;

/// For each op type, combinations of its operands' dtypes and formats.
type Variants = BTreeMap<&'static str, BTreeSet<String>>;

/// What holds on one device. `Display` gives a report to attach to a bug.
#[derive(Serialize)]
pub(crate) struct Findings {
    version: u32,
    jumar: &'static str,
    device: String,
    software: String,
    /// The graph of the trial that has begun and not ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<String>,
    failures: Vec<Failure>,
    /// What agreed with the emulator every time.
    passed: Variants,
    /// What disagreed at least once.
    wrong: Variants,
    /// What was never compared, because the device refused its sample or faulted in it.
    not_reached: Variants,
    /// The op types that the chip has and Jumar knows, but that no sample issues on this chip.
    not_issued: BTreeSet<&'static str>,
}

#[derive(Serialize)]
struct Failure {
    /// The op type, unless the device refused or faulted, in which case the message names it.
    op: Option<&'static str>,
    message: String,
    /// A `.jir` file that shows it under `jumar run --check --random-inputs`.
    graph: String,
}

impl Findings {
    /// Nothing is found yet. `is_whole` says that no filter chose the trials.
    pub fn new(device: &Device, software: String, trials: &[Trial], is_whole: bool) -> Self {
        let mut not_reached = Variants::new();
        for command in trials.iter().flat_map(|trial| all_commands(&trial.program)) {
            insert(&mut not_reached, Variant::of(command));
        }
        let is_left_out = |op: &Op| {
            is_whole && op.kernels(&device.chip()).next().is_some() && !not_reached.contains_key(op.op_type())
        };
        Self {
            version: FINDINGS_VERSION,
            jumar: env!("CARGO_PKG_VERSION"),
            device: device.to_string(),
            software,
            running: None,
            failures: Vec::new(),
            passed: Variants::new(),
            wrong: Variants::new(),
            not_issued: compiled_ops().filter(is_left_out).map(Op::op_type).collect(),
            not_reached,
        }
    }

    /// Notes that `trial` is about to run, in case it never ends.
    pub fn announce(&mut self, trial: &Trial) {
        self.running = Some(trial.text());
    }

    /// A failure is a finding too.
    pub fn try_out(&mut self, trial: &Trial, device: &Device) {
        if let Err(error) = self.compare(trial, device) {
            self.failures.push(Failure { op: None, message: error.to_string(), graph: trial.text() });
        }
        // A kernel that is not built, or not trusted, has run as its commands.
        let unfused =
            device.take_warnings().into_iter().map(|message| Failure { op: None, message, graph: trial.text() });
        self.failures.extend(unfused);
        self.running = None;
    }

    fn compare(&mut self, trial: &Trial, device: &Device) -> Result<()> {
        let Trial { graph, program, .. } = trial;
        let names = graph.inputs().iter().map(|&input| graph.producer(input).origin.name());
        let positive = names.filter(|name| name.starts_with("positive"));
        let samples = positive.fold(Samples::new(0), |samples, name| samples.with_range(name, 1.0..4.0));
        let compiling = |_, _| {};
        compare_with_emulator(program, device, &samples.inputs(graph)?, compiling, |command, _, finding| {
            let variant = Variant::of(command);
            remove(&mut self.not_reached, &variant);
            match finding {
                // Many samples issue the same conversions, and one graph is enough to show each that is wrong.
                _ if self.wrong.get(variant.op_type).is_some_and(|wrong| wrong.contains(&variant.operands)) => {}
                None => insert(&mut self.passed, variant),
                Some(finding) => {
                    let message = format!("{}: {}", finding.op, finding.detail);
                    self.failures.push(Failure { op: Some(variant.op_type), message, graph: trial.text() });
                    remove(&mut self.passed, &variant);
                    insert(&mut self.wrong, variant);
                }
            }
            true
        })
    }

    pub fn failure_count(&self) -> usize {
        self.failures.len()
    }

    /// The counts, and the op types that are wrong.
    pub fn summary(&self) -> String {
        let (ops, variants) = (self.passed.len(), self.passed.values().map(BTreeSet::len).sum::<usize>());
        let mut summary =
            format!("{ops} op types agree with the emulator in {variants} combinations of dtypes and formats");
        for (label, variants) in [("wrong results from", &self.wrong), ("not reached", &self.not_reached)] {
            if !variants.is_empty() {
                summary += &format!("\n{label}: {}", Vec::from_iter(variants.keys().copied()).join(", "));
            }
        }
        match self.failures.iter().filter(|failure| failure.op.is_none()).count() {
            0 => summary,
            refused => format!("{summary}\nsamples that the device could not run: {refused}"),
        }
    }
}

fn insert(variants: &mut Variants, variant: Variant) {
    variants.entry(variant.op_type).or_default().insert(variant.operands);
}

fn remove(variants: &mut Variants, variant: &Variant) {
    if variants.get_mut(variant.op_type).is_some_and(|all| all.remove(&variant.operands) && all.is_empty()) {
        variants.remove(variant.op_type);
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Self-test of Jumar {}\n\nOn {} ({}):\n", self.jumar, self.device, self.software)?;
        self.summary().lines().try_for_each(|line| writeln!(f, "- {line}"))?;
        if let Some(graph) = &self.running {
            writeln!(f, "\n## Unfinished\n\nThis sample was the next to run:\n\n```\n{graph}```")?;
        }
        if !self.failures.is_empty() {
            writeln!(f, "\n## Failures\n\nTo see one again: `jumar run GRAPH.jir --check --random-inputs`.")?;
        }
        for Failure { message, graph, .. } in &self.failures {
            writeln!(f, "\n```\n# {}\n{graph}```", message.trim_end().replace('\n', "\n# "))?;
        }
        for (title, variants) in [("Not reached", &self.not_reached), ("Passed", &self.passed)] {
            if !variants.is_empty() {
                writeln!(f, "\n## {title}\n")?;
            }
            for (op, variants) in variants {
                writeln!(f, "- {op}: {}", Vec::from_iter(variants.iter().map(String::as_str)).join("; "))?;
            }
        }
        if !self.not_issued.is_empty() {
            let op_types = Vec::from_iter(self.not_issued.iter().copied());
            writeln!(f, "\n## Not issued on this chip\n\n{}", op_types.join(", "))?;
        }
        Ok(())
    }
}
