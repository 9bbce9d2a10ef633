//! Runs the vendor's `bishengir-compile`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use jumar_ir::Chip;

const PROGRAM: &str = "bishengir-compile";
/// Where a toolkit has it, beside the `hivmc` that it runs.
const IN_TOOLKIT: &str = "tools/bishengir/bin";
const SWITCHES: [&str; 3] =
    ["--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true", "--enable-auto-multi-buffer=true"];
const MOST_CHARACTERS_SHOWN: usize = 400;

#[derive(Debug)]
pub(super) struct Compiler {
    program: PathBuf,
    flags: Vec<String>,
    /// All that decides a binary, beside the kernel's text.
    pub identity: String,
}

impl Compiler {
    /// That of the toolkit in the folder `home`, or else the first on `PATH`.
    pub fn find(home: Option<&Path>, chip: &Chip) -> Result<Self, String> {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = home.map(|home| home.join(IN_TOOLKIT)).into_iter().chain(env::split_paths(&path));
        let program = folders.filter(|folder| folder.is_absolute()).map(|it| it.join(PROGRAM)).find(|it| it.is_file());
        let program =
            program.ok_or(format!("{PROGRAM} is neither in CANN's toolkit nor on PATH; it comes with CANN 8.5"))?;

        let mut flags =
            Vec::from_iter([format!("--target={}", chip.name)].into_iter().chain(SWITCHES.map(String::from)));
        flags.extend((!chip.capabilities().has_sync_address).then(|| "--disable-ffts".to_owned()));
        let mut compiler = Self { program, flags, identity: String::new() };
        let version = compiler.run(compiler.command().arg("--version"))?.stdout;
        compiler.identity = format!("{}\n{}\n", String::from_utf8_lossy(&version).trim(), compiler.flags.join(" "));
        Ok(compiler)
    }

    pub fn build(&self, text: &str) -> Result<Vec<u8>, String> {
        let unwritable = |cause: std::io::Error| format!("a temporary folder cannot be written: {cause}");
        let folder = tempfile::tempdir().map_err(unwritable)?;
        fs::write(folder.path().join("kernel.mlir"), text).map_err(unwritable)?;
        self.run(self.command().current_dir(&folder).arg("kernel.mlir").args(&self.flags).args(["-o", "kernel"]))?;
        let binary = fs::read(folder.path().join("kernel.o")).ok().filter(|binary| !binary.is_empty());
        binary.ok_or(format!("{PROGRAM} wrote no binary"))
    }

    fn command(&self) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = self.program.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited));
        let path: OsString = env::join_paths(folders).unwrap_or(inherited);
        let mut command = Command::new(&self.program);
        command.env("PATH", path).stdin(Stdio::null());
        command
    }

    fn run(&self, command: &mut Command) -> Result<Output, String> {
        let output = command.output().map_err(|cause| format!("{} cannot be run: {cause}", self.program.display()))?;
        if output.status.success() {
            return Ok(output);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let line = said.lines().find(|line| line.contains("error")).or(said.lines().next()).unwrap_or_default();
        Err(format!(
            "{PROGRAM} failed ({}): {}",
            output.status,
            String::from_iter(line.chars().take(MOST_CHARACTERS_SHOWN))
        ))
    }
}
