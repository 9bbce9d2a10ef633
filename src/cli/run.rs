//! `jumar run`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::Args;
use jumar_ir::InputKind;

use super::options::{DeviceChoice, Source, Switches};
use super::{Outcome, console};
use crate::executor::{check_inputs, with_seed};
use crate::files::TensorFile;
use crate::testing::{Difference, Samples, Tolerance};
use crate::{Error, Executable, Graph, Literal, Report, Result, Tensors, files, host_memory};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    switches: Switches,
    /// A safetensors file with a tensor for each input
    #[arg(long, short, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Generate random inputs: floats in -1..1 and integers in 0..2
    #[arg(long, conflicts_with = "inputs")]
    random_inputs: bool,
    /// The seed of random inputs, and of the graph's random ops unless the inputs hold one
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Write the outputs to this safetensors file, unless the run fails
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A safetensors file of tensors that the outputs of the same names must match
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,
    /// The allowed error, relative to each tensor's largest magnitude [default: set by the least precise float]
    #[arg(long, value_name = "RELATIVE", value_parser = allowance)]
    tolerance: Option<f64>,
    /// An extra absolute error allowed in every element, for results near zero
    #[arg(long, value_name = "ABSOLUTE", value_parser = allowance, default_value_t = 0.0)]
    absolute_tolerance: f64,
    /// First check each command, and name the first node that diverges or turns NaN
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    device: DeviceChoice,
}

fn allowance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value)).ok_or("it must be a number, 0 or more")
}

impl Run {
    pub fn execute(self) -> Outcome {
        let graph = self.source.read()?;
        self.output.as_deref().map_or(Ok(()), files::require_writable)?;
        let device = self.device.open(self.source.soc)?;
        let (target, pipeline) = (self.source.target_on(&device), self.switches.pipeline()?);
        let program = pipeline.compile(&graph, &target)?;
        let report = Report::new(&program);
        device.require_memory(report.peak_bytes, "this program")?;
        host_memory::require_for_run(&program, device.is_emulated().into())?;
        let inputs = self.inputs(&graph)?;
        let expected = self.expect.as_deref().map(|path| read_expected(path, &graph)).transpose()?;
        let mut tolerance = Tolerance::of_graph(program.graph());
        tolerance.relative = self.tolerance.unwrap_or(tolerance.relative);
        tolerance.absolute = self.absolute_tolerance;

        console::print(format_args!("{report}\n\nRunning on {device}."))?;
        if self.check {
            match crate::check(&graph, &target, &pipeline, &device, &inputs, tolerance, console::progress())? {
                Some(finding) => return Err(finding.to_string().into()),
                None => console::print(
                    "Each command agrees with the emulator, and the outputs with the unoptimised graph.",
                )?,
            }
        }
        let executable = Executable::load_with_progress(program, &device, console::kernel_progress())?;
        device.take_warnings().into_iter().for_each(console::remark);
        let outputs = console::waiting_for("running", || executable.run(&inputs))?;
        match &expected {
            Some(expected) => compare(&graph, &outputs, expected, tolerance)?,
            None => graph.outputs().iter().try_for_each(|output| summarise(&output.name, &outputs[&output.name]))?,
        }
        Ok(self.output.map_or(Ok(()), |path| files::write_tensors(path, &outputs))?)
    }

    fn inputs(&self, graph: &Graph) -> Result<Tensors> {
        if self.random_inputs {
            return Samples::new(self.seed.into()).inputs(graph);
        }
        let tensors = self.inputs.as_deref().map_or(Ok(Tensors::new()), |path| read_inputs(path, graph))?;
        check_inputs(graph, &tensors, |_| true).map_err(|fault| match &self.inputs {
            Some(path) => Error::file(path, fault),
            None => Error::Misuse(format!("{fault}: give --inputs FILE or --random-inputs")),
        })?;
        Ok(with_seed(graph, &tensors, Some(self.seed.into())))
    }
}

fn read_inputs(path: &Path, graph: &Graph) -> Result<Tensors> {
    let inputs = || graph.inputs().iter().map(|&input| graph.producer(input));
    let (file, names) = (TensorFile::open(path)?, inputs().map(|node| node.origin.name()).collect::<HashSet<_>>());
    let Some(extra) = file.names().find(|name| !names.contains(name)) else { return file.read(files::literal) };
    // A name that is misspelt is both extra and missing.
    let given: HashSet<_> = file.names().collect();
    let missing = inputs().find(|it| it.input_kind() != Some(InputKind::Seed) && !given.contains(it.origin.name()));
    let missing = missing.map(|node| format!(", and tensor `{}` is missing", node.origin.name())).unwrap_or_default();
    Err(file.refuse(extra, format_args!("is not an input of the graph{missing}")))
}

fn read_expected(path: &Path, graph: &Graph) -> Result<Tensors> {
    let names: HashSet<_> = graph.outputs().iter().map(|output| output.name.as_str()).collect();
    let file = TensorFile::open(path)?;
    if let Some(extra) = file.names().find(|name| !names.contains(name)) {
        return Err(file.refuse(extra, "is not an output of the graph"));
    }
    let expected = file.read(files::reference_literal)?;
    if expected.is_empty() { Err(Error::file(path, "holds no tensor to compare with")) } else { Ok(expected) }
}

fn compare(graph: &Graph, outputs: &Tensors, expected: &Tensors, tolerance: Tolerance) -> Outcome {
    let width = outputs.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    let mut mismatches = Vec::new();
    for name in graph.outputs().iter().map(|output| &output.name) {
        let verdict = match expected.get(name).map(|tensor| Difference::named(name, outputs, tensor)).transpose()? {
            None => "not compared: nothing of this name is expected".to_owned(),
            Some(difference) if difference.is_within(tolerance) => format!("error {:.1e}", difference.relative()),
            Some(difference) => {
                mismatches.push(format!("`{name}`"));
                format!("MISMATCH: {difference}")
            }
        };
        console::print(format_args!("  {name:width$}  {:20}  {verdict}", outputs[name].ty().to_string()))?;
    }
    let allowed = format!("within a relative error of {:e}", tolerance.relative);
    if !mismatches.is_empty() {
        return Err(format!("these outputs do not match {allowed}: {}", mismatches.join(", ")).into());
    }
    console::print(format_args!("{} of {} outputs match {allowed}.", expected.len(), outputs.len()))
}

fn summarise(name: &str, tensor: &Literal) -> Outcome {
    const MOST_ELEMENTS_SHOWN: i64 = 8;
    if tensor.ty().numel() <= MOST_ELEMENTS_SHOWN {
        return console::print(format_args!("  {name} = {tensor}"));
    }
    let elements = || tensor.elements().map(|element| element.as_f64() as f32);
    let (least, most) = (elements().fold(f32::NAN, f32::min), elements().fold(f32::NAN, f32::max));
    let nan = if elements().any(f32::is_nan) { ", and NaN" } else { "" };
    console::print(format_args!("  {name} = {} from {least:?} to {most:?}{nan}", tensor.ty()))
}
