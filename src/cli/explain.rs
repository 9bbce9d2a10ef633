//! `jumar explain`.

use std::path::PathBuf;

use clap::Args;

use super::options::{Source, Switches};
use super::{Outcome, console};
use crate::files::{require_distinct, write_atomically};

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    switches: Switches,
    /// Where to write the page [default: the graph's name with .html, in the current folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Explain {
    pub fn execute(self) -> Outcome {
        let (graph, name) = (self.source.read()?, self.source.graph.file_name().unwrap_or_default());
        let path = self.output.unwrap_or_else(|| {
            let mut stem = self.source.graph.file_stem().unwrap_or_default().to_owned();
            stem.push(".html");
            stem.into()
        });
        require_distinct(&path, &self.source.graph)?;
        let page = crate::explain(&graph, &self.source.target(), &self.switches.pipeline()?, &name.to_string_lossy())?;
        write_atomically(&path, page.as_bytes())?;
        console::print(format_args!("Wrote {}.", path.display()))
    }
}
