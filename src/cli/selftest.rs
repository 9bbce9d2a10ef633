//! `jumar selftest`.

use std::path::PathBuf;

use clap::Args;

use super::options::DeviceChoice;
use super::{Outcome, console};
use crate::Chip;
use crate::files::write_atomically;

#[derive(Args)]
pub struct Selftest {
    /// The chip [default: the installed one, or Ascend910B2]
    #[arg(long, visible_alias = "chip", value_name = "CHIP")]
    soc: Option<Chip>,
    #[command(flatten)]
    device: DeviceChoice,
    /// Test only the ops whose names contain this, such as Conv2D or aten.relu
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// Where to write the report: as JSON if the name ends in .json, and otherwise as Markdown
    #[arg(long, short, value_name = "FILE", default_value = "jumar-selftest.md")]
    output: PathBuf,
}

impl Selftest {
    pub fn execute(self) -> Outcome {
        let device = self.device.open(self.soc)?;
        console::print(format_args!("Testing {device}."))?;
        if device.is_emulated() {
            console::print("The emulator is compared with itself, which says nothing of any hardware.")?;
        }
        let report = crate::selftest::Selftest::run(&device, &self.only, console::progress("testing"));
        if report.is_empty() {
            return Err(format!("no op is named like `{}`", self.only).into());
        }
        console::print(report.summary())?;
        let is_json = self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let text = if is_json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
        write_atomically(&self.output, text.as_bytes())?;
        match report.failures.len() {
            0 => console::print(format_args!("The report is in {}.", self.output.display())),
            count => Err(format!("failures: {count}; please attach {} to a bug report", self.output.display()).into()),
        }
    }
}
