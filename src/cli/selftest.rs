//! `jumar selftest`.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;

use super::options::DeviceChoice;
use super::{Outcome, console, doctor};
use crate::files::{require_writable, write_atomically};
use crate::selftest::{self, Findings, Trial};
use crate::{Chip, Device};

/// How often the draft of the report is renewed on the emulator, where a sample takes less time than writing it.
const DRAFT_INTERVAL: Duration = Duration::from_secs(2);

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
        require_writable(&self.output)?;
        let device = self.device.open(self.soc)?;
        console::print(format_args!("Testing {device}."))?;
        if device.is_emulated() {
            console::print("The emulator is compared with itself, which says nothing of any hardware.")?;
        }
        let mut target = device.target();
        if let Err(lack) = device.can_run_generated_kernels() {
            target.generate_kernels = false;
            console::print(format_args!("Generated kernels are not tested: {lack}."))?;
        }
        let trials = console::waiting_for("choosing samples", || selftest::plan(&target, &self.only));
        if trials.is_empty() {
            return Err(format!("no op is named like `{}`", self.only).into());
        }
        let findings = self.try_out(&trials, &device)?;
        console::print(findings.summary())?;
        match findings.failure_count() {
            0 => console::print(format_args!("The report is in {}.", self.output.display())),
            count => Err(format!("failures: {count}; please attach {} to a bug report", self.output.display()).into()),
        }
    }

    /// On a device this takes long and may crash, so until the report is written a draft stands beside it.
    fn try_out(&self, trials: &[Trial], device: &Device) -> Result<Findings, Box<dyn Error>> {
        let mut findings = Findings::new(device, doctor::software(device), trials, self.only.is_empty());
        let mut draft = self.output.clone().into_os_string();
        draft.push(".unfinished");
        let (draft, mut progress, mut drafted) = (PathBuf::from(draft), console::progress(), None::<Instant>);
        let is_file = self.output.is_file() || !self.output.exists();
        for (done, trial) in trials.iter().enumerate() {
            progress("testing", done, trials.len());
            findings.announce(trial);
            if is_file && (!device.is_emulated() || drafted.is_none_or(|time| time.elapsed() > DRAFT_INTERVAL)) {
                // The draft is a precaution, and no reason to stop.
                let _ = write_atomically(&draft, self.render(&findings)?.as_bytes());
                drafted = Some(Instant::now());
            }
            findings.try_out(trial, device);
        }
        write_atomically(&self.output, self.render(&findings)?.as_bytes())?;
        if drafted.is_some() {
            let _ = fs::remove_file(draft);
        }
        Ok(findings)
    }

    fn render(&self, findings: &Findings) -> serde_json::Result<String> {
        let is_json = self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if is_json { serde_json::to_string_pretty(findings) } else { Ok(findings.to_string()) }
    }
}
