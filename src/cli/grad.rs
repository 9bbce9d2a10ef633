//! `jumar grad`.

use std::path::PathBuf;

use clap::Args;

use super::Outcome;
use super::compile::print_graph;
use crate::{files, passes};

#[derive(Args)]
pub struct Grad {
    /// The forward graph, a .jir file
    graph: PathBuf,
    /// The outputs to differentiate [default: all float outputs that update no input]
    #[arg(long, value_name = "OUTPUT,...", value_delimiter = ',')]
    of: Vec<String>,
    /// The inputs whose gradients are wanted [default: all float inputs that are not updated]
    #[arg(long, value_name = "INPUT,...", value_delimiter = ',')]
    wrt: Vec<String>,
    /// Write the graph here instead of printing it
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Grad {
    pub fn execute(self) -> Outcome {
        let [of, wrt] = [&self.of, &self.wrt]
            .map(|names| names.iter().map(|name| name.trim().trim_start_matches('%')).collect::<Vec<_>>());
        print_graph(&passes::differentiate(&files::read_graph(&self.graph)?, &of, &wrt)?, self.output)
    }
}
