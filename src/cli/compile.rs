//! `jumar compile` and `jumar opt`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::options::{self, Source, Switches};
use super::{Outcome, console};
use crate::executor::kernel_texts;
use crate::files::{require_distinct, write_atomically};
use crate::{Error, Graph, Pipeline, Program, Report};

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    switches: Switches,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print the graph after the first run of this pass, instead of the report
    #[arg(long, value_name = "PASS", value_parser = options::pass, conflicts_with = "json")]
    after: Option<String>,
    /// Also write the MLIR of each distinct generated kernel into this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "after")]
    kernels: Option<PathBuf>,
    /// Also write a step's modelled time as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE", conflicts_with = "after")]
    chrome_trace: Option<PathBuf>,
}

impl Compile {
    pub fn execute(self) -> Outcome {
        let (graph, target, pipeline) = (self.source.read()?, self.source.target(), self.switches.pipeline()?);
        let Some(wanted) = self.after else {
            self.chrome_trace.iter().try_for_each(|path| require_distinct(path, &self.source.graph))?;
            let program = pipeline.compile(&graph, &target)?;
            self.kernels.map_or(Ok(()), |folder| write_kernels(&program, &folder))?;
            let report = Report::new(&program);
            self.chrome_trace.iter().try_for_each(|path| write_atomically(path, report.chrome_trace().as_bytes()))?;
            return if self.json { console::print_json(&report) } else { console::print(format_args!("{report:#}")) };
        };
        let names: Vec<_> = pipeline.passes().iter().map(|pass| pass.name()).collect();
        let last = names.iter().position(|name| *name == wanted).ok_or(format!("the pass `{wanted}` is off"))?;
        print_graph(&pipeline.only(&names[..=last])?.run(&graph, &target, |_, _| {})?, None)
    }
}

fn write_kernels(program: &Program, folder: &Path) -> crate::Result<()> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::file(folder, cause))?;
    let mut files = kernel_texts(program).into_iter().enumerate();
    files.try_for_each(|(number, text)| write_atomically(&folder.join(format!("{number}.mlir")), text.as_bytes()))
}

#[derive(Args)]
pub struct Opt {
    #[command(flatten)]
    source: Source,
    /// The passes to run, in this order [default: the whole pipeline]
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = options::pass)]
    passes: Option<Vec<String>>,
    /// Write the graph here instead of printing it
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Opt {
    pub fn execute(self) -> Outcome {
        let standard = Pipeline::default().verifying(true);
        let pipeline = if let Some(names) = self.passes { standard.only(names)? } else { standard };
        print_graph(&pipeline.run(&self.source.read()?, &self.source.target(), |_, _| {})?, self.output)
    }
}

pub fn print_graph(graph: &Graph, file: Option<PathBuf>) -> Outcome {
    let text = graph.to_string();
    match file {
        Some(path) => Ok(write_atomically(&path, text.as_bytes())?),
        None => console::print(text.trim_end()),
    }
}
