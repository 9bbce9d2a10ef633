//! Where the tests run the command.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jumar::files::write_tensors;

use crate::common::{STEP, assert_mentions, step_inputs, step_outputs};

/// A folder with a graph, its inputs and its outputs, on a machine without CANN unless `variables` say otherwise.
pub struct Desk {
    folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        fs::write(desk.path("g.jir"), STEP).unwrap();
        write_tensors(desk.path("in"), &step_inputs()).unwrap();
        write_tensors(desk.path("expected"), &step_outputs()).unwrap();
        desk
    }

    pub fn with_drop_in(variable: &'static str, value: &str) -> Self {
        let mut desk = Self::new();
        desk.expect("emulator cann", 0, &["cann/set_env.sh"]);
        desk.variables = vec![("ASCEND_HOME_PATH", desk.path("cann")), (variable, value.into())];
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// It has 4 GB of address space.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"ulimit -v 4000000 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_jumar")]);
        // Each thread reserves address space, and the cap should mean the same on any number of cores.
        let variables = self.variables.iter().cloned().chain([("RAYON_NUM_THREADS", "2".into())]);
        command.args(line.split_whitespace()).current_dir(&self.folder).env_clear().envs(variables);
        command
    }

    /// Checks the exit status and what is said, and returns standard output.
    #[track_caller]
    pub fn expect(&self, line: &str, status: i32, mentions: &[&str]) -> String {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!((output.status.code(), stderr.is_empty()), (Some(status), status == 0), "{line}: {stdout}{stderr}");
        assert!(stderr.len() < 10_000, "{line}: the message is too long to read");
        assert_mentions(format!("{stdout}{stderr}"), mentions);
        stdout
    }
}
