//! `jumar emulator` and `jumar audit`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use clap::Args;
use jumar_emulator::AuditError;

use super::{Outcome, console};
use crate::Error;
use crate::files::{require_distinct, write_atomically};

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
    /// Also write the modelled time as a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    chrome_trace: Option<PathBuf>,
}

impl Audit {
    pub fn execute(self) -> Outcome {
        let unreadable = |cause: AuditError| Error::file(&self.trace, cause);
        let mut file = File::open(&self.trace).map_err(|cause| unreadable(cause.into()))?;
        let audit = match &self.chrome_trace {
            None => jumar_emulator::Audit::read(BufReader::new(file)).map_err(unreadable)?,
            Some(path) => {
                require_distinct(path, &self.trace)?;
                // Once for both, since a pipe cannot be read twice.
                let mut trace = Vec::new();
                file.read_to_end(&mut trace).map_err(|cause| unreadable(cause.into()))?;
                let timeline = jumar_emulator::Audit::chrome_trace(&trace[..]).map_err(unreadable)?;
                write_atomically(path, timeline.as_bytes())?;
                jumar_emulator::Audit::read(&trace[..]).map_err(unreadable)?
            }
        };
        if self.json { console::print_json(&audit) } else { console::print(audit) }
    }
}
