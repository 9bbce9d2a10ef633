//! `jumar emulator` and `jumar audit`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use clap::Args;

use super::{Outcome, console};
use crate::Error;

#[derive(Args)]
pub struct LayOut {
    /// The folder: new, empty, or one that this command made
    dir: PathBuf,
}

impl LayOut {
    pub fn execute(self) -> Outcome {
        let script = jumar_emulator::lay_out_toolkit(&self.dir)?;
        console::print(format_args!("To put the emulator in the place of CANN, source {}", script.display()))
    }
}

#[derive(Args)]
pub struct Audit {
    /// A file that the emulator wrote under JUMAR_EMULATOR_TRACE
    trace: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub fn execute(self) -> Outcome {
        let file = File::open(&self.trace).map_err(|cause| Error::file(&self.trace, cause))?;
        let audit =
            jumar_emulator::Audit::read(BufReader::new(file)).map_err(|cause| Error::file(&self.trace, cause))?;
        if self.json { console::print_json(&audit) } else { console::print(audit) }
    }
}
