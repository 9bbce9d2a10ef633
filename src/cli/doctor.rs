//! `jumar doctor`.

use std::fmt::Display;
use std::path::Path;
use std::{env, fs, iter};

use jumar_acl::{Acl, Interface};
use jumar_ir::{Generation, Op};

use super::{Outcome, console};
use crate::testing::{Samples, Tolerance};
use crate::{Chip, Device, Executable, Graph, Pipeline, Result, Target, report};

const DRIVER_VERSION_FILE: &str = "/usr/local/Ascend/driver/version.info";
const UNKNOWN_VERSION: &str = "of an unknown version";
const TEST_GRAPH: &str = "jir 1\n%x = input : f16[20,20]\n%y = aten.mm(%x, %x)\noutput %y";

/// What the rows printed so far have found.
#[derive(Default)]
struct Examination {
    failed_checks: Vec<&'static str>,
    has_npu: bool,
}

pub fn execute() -> Outcome {
    let mut examination = Examination::default();
    examination.examine()?;
    if examination.failed_checks.is_empty() {
        return console::print(if examination.has_npu {
            "\nNothing is wrong. `jumar selftest` tries every op."
        } else {
            "\nJumar works, on its emulator. An NPU needs the Ascend driver, and CANN with its set_env.sh sourced."
        });
    }
    Err(format!("something is wrong with: {}", examination.failed_checks.join(", ")).into())
}

impl Examination {
    fn examine(&mut self) -> Outcome {
        note("Jumar", env!("CARGO_PKG_VERSION"))?;
        for (subject, generation) in iter::once("chips").chain(iter::repeat("")).zip(Generation::ALL) {
            note(subject, generation.chips().map(|chip| chip.name).collect::<Vec<_>>().join(", "))?;
        }
        // Opened before anything else loads ACL, which would make Jumar take the compile options for another client's.
        let first = Device::find(0);
        let acl = match Acl::find() {
            Ok(Some(acl)) => acl,
            Ok(None) => {
                let absence = "not installed: neither ASCEND_HOME_PATH nor LD_LIBRARY_PATH leads to it";
                match version(Path::new(DRIVER_VERSION_FILE)) {
                    Some(driver) => self.row("CANN", Err::<&str, _>(format!("{absence}, but driver {driver} is")))?,
                    None => note("CANN", absence)?,
                }
                return self.row("test run", Device::emulator(Chip::default()).and_then(|device| try_out(&device)));
            }
            Err(broken) => return self.row("CANN", Err::<&str, _>(broken)),
        };
        let libraries = acl.directory().unwrap_or(Path::new(""));
        if acl.is_emulated() {
            note("CANN", format_args!("Jumar's emulator, in {}", libraries.display()))?;
        } else {
            self.has_npu = true;
            self.examine_toolkit(libraries)?;
        }
        for &interface in Interface::ALL {
            // The test run shows whether programs need it.
            if let Err(lack) = acl.require(interface) {
                note(interface.name(), format_args!("missing: {lack}"))?;
            }
        }
        let count = jumar_acl::Device::count(&acl).map_err(|error| error.to_string());
        self.row("devices", count.and_then(|count| if count > 0 { Ok(count) } else { Err("there are none".into()) }))?;
        let device = match first.transpose() {
            Some(Ok(device)) => device,
            Some(Err(error)) => return self.row("device 0", Err::<&str, _>(error)),
            None => return Ok(()),
        };
        let memory = device.context().memory_info().map(|(free, total)| {
            let [free, total] = [free, total].map(|bytes| report::readable_bytes(bytes as u64));
            format!("{:#}, with {free} of {total} free", device.chip())
        });
        self.row("device 0", memory)?;
        self.examine_functions(&device)?;
        self.row("test run", try_out(&device))
    }

    /// Names the aclnn functions that the chip has in a later CANN. Their ops take other ways, or are refused.
    fn examine_functions(&mut self, device: &Device) -> Outcome {
        let (latest, Ok(library)) = (Target::new(device.chip()), device.aclnn()) else { return Ok(()) };
        let functions = Op::all().into_iter().filter(|&op| !op.c_parameters().is_empty() && latest.has(op));
        let missing = functions.filter(|op| library.function(op.op_type()).is_none());
        let missing: Vec<_> = missing.map(|op| format!("{} (CANN {})", op.op_type(), op.first_cann())).collect();
        if missing.is_empty() { Ok(()) } else { note("aclnn", format_args!("lacks {}", missing.join(", "))) }
    }

    /// What CANN's operator compiler needs besides the libraries.
    fn examine_toolkit(&mut self, libraries: &Path) -> Outcome {
        note("CANN", format_args!("{}, in {}", cann_version(libraries), libraries.display()))?;
        note("driver", version(Path::new(DRIVER_VERSION_FILE)).unwrap_or(format!("no {DRIVER_VERSION_FILE}")))?;
        let search = |variable: &str, entry: &str| {
            let folders = env::var_os(variable).unwrap_or_default();
            let found = env::split_paths(&folders).map(|folder| folder.join(entry)).find(|path| path.is_dir());
            found.map(|path| path.display().to_string()).ok_or(format!("{variable} has no {entry}: source set_env.sh"))
        };
        self.row("operators", search("ASCEND_OPP_PATH", "built-in"))?;
        self.row("compiler", search("PYTHONPATH", "tbe"))
    }

    fn row(&mut self, subject: &'static str, state: Result<impl Display, impl Display>) -> Outcome {
        self.failed_checks.extend(state.is_err().then_some(subject));
        state.map_or_else(|error| note(subject, format_args!("ERROR: {error}")), |state| note(subject, state))
    }
}

fn note(subject: &str, state: impl Display) -> Outcome {
    console::print(format_args!("{subject:<11}{state}"))
}

/// What a bug report should say of the machine that has `device`.
pub fn software(device: &Device) -> String {
    let system = format!("{} {}", env::consts::OS, env::consts::ARCH);
    let Some(libraries) = device.context().acl().directory().filter(|_| !device.is_emulated()) else { return system };
    let driver = version(Path::new(DRIVER_VERSION_FILE)).unwrap_or(UNKNOWN_VERSION.into());
    format!("{system}, CANN {}, driver {driver}", cann_version(libraries))
}

fn cann_version(libraries: &Path) -> String {
    version(&libraries.with_file_name("compiler/version.info")).unwrap_or(UNKNOWN_VERSION.into())
}

fn version(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("Version="))?.trim().to_owned())
}

fn try_out(device: &Device) -> Result<String> {
    let graph: Graph = TEST_GRAPH.parse()?;
    let program = Pipeline::default().compile(&graph, &device.target())?;
    let inputs = Samples::new(0).inputs(&graph)?;
    let expected = Executable::load(program.clone(), &Device::emulator(device.chip())?)?.run(&inputs)?;
    let executable = Executable::load_with_progress(program, device, console::kernel_progress())?;
    Tolerance::of_graph(&graph).require(&executable.run(&inputs)?, &expected)?;
    Ok(format!("a matmul ran on {device}"))
}
