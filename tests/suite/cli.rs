//! The `jumar` command, as a user runs it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use jumar::files::{read_tensors, write_tensors};

use crate::common::{STEP, assert_mentions, step_inputs, step_outputs, tensors};

/// A folder with a graph, its inputs and its outputs, on a machine without CANN unless `variables` say otherwise.
struct Desk {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Desk {
    fn new() -> Self {
        let desk = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        fs::write(desk.path("g.jir"), STEP).unwrap();
        write_tensors(desk.path("in"), &step_inputs()).unwrap();
        write_tensors(desk.path("expected"), &step_outputs()).unwrap();
        desk
    }

    fn with_drop_in(variable: &'static str, value: &str) -> Self {
        let mut desk = Self::new();
        desk.expect("emulator cann", 0, &["cann/set_env.sh"]);
        desk.variables = vec![("ASCEND_HOME_PATH", desk.path("cann")), (variable, value.into())];
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jumar"));
        command.args(line.split_whitespace()).current_dir(&self.folder).env_clear().envs(self.variables.clone());
        command
    }

    /// Checks the exit status and what is said, and returns standard output.
    #[track_caller]
    fn expect(&self, line: &str, status: i32, mentions: &[&str]) -> String {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!((output.status.code(), stderr.is_empty()), (Some(status), status == 0), "{line}: {stdout}{stderr}");
        assert_mentions(format!("{stdout}{stderr}"), mentions);
        stdout
    }
}

#[test]
fn compile_prints_commands_a_table_json_or_a_graph() {
    let desk = Desk::new();
    desk.expect("compile g.jir --soc 910b4", 0, &["%y = Relu(f32[1,2])", "Ascend910B4", "conversions", "peak memory"]);
    let launches = |switches: &str| {
        let json = desk.expect(&format!("compile g.jir --json {switches}"), 0, &[]);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["step"]["launches"].as_u64().unwrap()
    };
    assert!(launches("") < launches("--unoptimized"));
    desk.expect("compile g.jir --after cse", 0, &["aten.relu"]);
    desk.expect("compile g.jir --after lower --without cse,CSE", 0, &["ascend.Relu"]);
}

#[test]
fn what_opt_writes_runs() {
    let desk = Desk::new();
    desk.expect("opt g.jir --passes cse,lower -o lowered.jir", 0, &[]);
    desk.expect("run lowered.jir --inputs in --expect expected", 0, &["3 of 3 outputs match"]);
}

#[test]
fn float16_needs_leave() {
    let desk = Desk::new();
    fs::write(desk.path("c.jir"), "jir 1\n%x = input : f32[2,2,3,3]\n%y = aten.convolution(%x, %x, none)\noutput %y")
        .unwrap();
    desk.expect("compile c.jir --soc Ascend910A", 1, &["%y = aten.convolution", "c.jir:3", "float16"]);
    desk.expect("run c.jir --soc Ascend910A --allow-float16 --random-inputs", 0, &["y = f32[2,2,1,1]"]);
}

#[test]
fn bad_usage_is_2_and_bad_input_is_1() {
    let desk = Desk::new();
    desk.expect("--help", 0, &["selftest"]);
    desk.expect("", 2, &["Usage"]);
    desk.expect("compile g.jir --soc Ascend910B", 2, &["unknown chip"]);
    desk.expect("opt g.jir --passes nonesuch", 2, &["unknown pass `nonesuch`", "lower"]);
    desk.expect("compile g.jir --without lower", 2, &["cannot be switched off"]);
    desk.expect("run g.jir --tolerance nan", 2, &["0 or more"]);
    desk.expect("compile missing.jir", 1, &["missing.jir"]);
    desk.expect("compile in", 1, &["in"]);
    desk.expect("run g.jir", 1, &["`x` is missing", "--inputs"]);
    desk.expect("audit g.jir", 1, &["g.jir", "not a trace"]);
    fs::write(desk.path("huge.jir"), "jir 1\n%x = input : f32[1000000,1000000]\n%y = aten.neg(%x)\noutput %y").unwrap();
    desk.expect("run huge.jir --random-inputs", 1, &["out of device memory", "8000000000000 bytes"]);
}

#[test]
fn run_says_where_it_runs_and_writes_the_outputs() {
    let desk = Desk::new();
    desk.expect(
        "run g.jir --inputs in --output out --expect expected --check",
        0,
        &["built-in emulator", "agrees", "3 of 3"],
    );
    assert_eq!(read_tensors(desk.path("out")).unwrap(), step_outputs());
}

#[test]
fn the_first_example_matches_pytorch() {
    let line = "run backward.jir --inputs inputs.safetensors --expect expected.safetensors";
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/seednet");
    let output = Desk::new().command(line).current_dir(example).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_drop_in_gives_the_built_in_emulators_bits() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_SOC", "Ascend910A");
    fs::write(desk.path("s.jir"), include_str!("../../examples/seednet/backward.jir")).unwrap();
    desk.expect("run s.jir --random-inputs --output loaded", 0, &["Ascend910A in"]);
    desk.expect("run s.jir --random-inputs --output linked --emulate --soc 910A", 0, &["built-in"]);
    assert!(fs::read(desk.path("loaded")).unwrap() == fs::read(desk.path("linked")).unwrap());
}

#[test]
fn bad_tensors_are_refused_by_name_and_the_old_output_survives() {
    let desk = Desk::new();
    fs::write(desk.path("out"), "precious").unwrap();
    let whole = fs::read(desk.path("in")).unwrap();
    fs::write(desk.path("short"), &whole[..whole.len() - 1]).unwrap();
    let mut wrong = step_inputs();
    wrong.extend(tensors(&[("w", &[4], &[0.; 4])]));
    write_tensors(desk.path("wrong"), &wrong).unwrap();
    write_tensors(desk.path("other"), &tensors(&[("y", &[1, 2], &[15., f64::NAN])])).unwrap();
    for (arguments, message) in [
        ("--inputs short", "tensor `x` is cut short"),
        ("--inputs wrong", "tensor `w` is f32[4]"),
        ("--inputs expected", "tensor `x` is missing"),
        ("--inputs g.jir", "not a whole safetensors file"),
        ("--inputs in --expect in", "tensor `count` is no output"),
        ("--inputs in --expect other", "MISMATCH: element 1 is 0.0, not NaN"),
    ] {
        desk.expect(&format!("run g.jir --output out {arguments}"), 1, &[message]);
        assert_eq!(fs::read_to_string(desk.path("out")).unwrap(), "precious");
    }
    desk.expect("run g.jir --inputs in --output nowhere/out", 1, &["nowhere/out: cannot be written"]);
}

#[test]
fn a_closed_pipe_stops_nothing() {
    let desk = Desk::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = desk.command("run g.jir --inputs in --output out").stdout(Stdio::from(writer)).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    assert!(desk.path("out").exists());
}

#[test]
fn a_broken_cann_is_an_error_and_no_reason_to_emulate() {
    let mut desk = Desk::new();
    desk.expect("doctor", 0, &["not installed", "built-in emulator"]);
    desk.variables.push(("ASCEND_HOME_PATH", desk.path("gone")));
    desk.expect("run g.jir --inputs in", 1, &["gone/lib64/libascendcl.so"]);
    desk.expect("doctor", 1, &["FAULT", "libascendcl.so"]);
    desk.expect("run g.jir --inputs in --emulate", 0, &["built-in emulator"]);
}

#[test]
fn an_installed_device_is_used_and_its_trace_audited() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_TRACE", "trace");
    desk.expect("doctor", 0, &["Jumar's emulator, in", "Ascend910B2, with"]);
    desk.expect("run g.jir --inputs in --soc 910B1", 1, &["is for the Ascend910B1, but the device is an Ascend910B2"]);
    desk.expect("run g.jir --inputs in --expect expected", 0, &["cann/lib64", "3 of 3"]);
    desk.expect("audit trace", 0, &["MatMulV2", "hidden conversions"]);
    desk.expect("audit trace --json", 0, &["\"sections\""]);
}

#[test]
fn check_and_selftest_name_a_kernel_that_is_wrong_on_purpose() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_BREAK", "Relu");
    desk.expect("run g.jir --inputs in --check", 1, &["%y = Relu", "model.py:8"]);
    desk.expect("selftest", 1, &["wrong results from: Relu\n", "jumar-selftest.md"]);
    let report = fs::read_to_string(desk.path("jumar-selftest.md")).unwrap();
    assert_mentions(&report, &["Relu(f16[2,18,6,6]@NC1HWC0)", "aten.relu", "- Conv2D: ", "f16@FRACTAL_Z"]);
    assert!(!report.contains("could not run"), "{report}");
}

#[test]
fn selftest_passes_on_the_first_generation() {
    Desk::new().expect("selftest --soc 910A --output report.json", 0, &["says nothing of any hardware"]);
}

#[test]
fn explain_writes_a_page() {
    let desk = Desk::new();
    desk.expect("explain g.jir", 0, &["g.html"]);
    assert_mentions(
        fs::read_to_string(desk.path("g.html")).unwrap(),
        &["<title>g.jir on the Ascend910B2", "model.py:7"],
    );
}
