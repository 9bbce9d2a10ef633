//! The `jumar` command, as a user runs it.

mod bad_input;
mod desk;
mod devices;
mod ops;
mod released;

use std::fs;

use jumar::files::read_tensors;

use crate::common::{assert_mentions, step_outputs};
use desk::Desk;

#[test]
fn compile_prints_commands_a_table_json_or_a_graph() {
    let desk = Desk::new();
    desk.expect(
        "compile g.jir --soc 910b4",
        0,
        &["%y = aclnnRelu(f32[1,2])", "Ascend910B4", "conversions", "peak memory"],
    );
    let launches = |switches: &str| {
        let json = desk.expect(&format!("compile g.jir --json {switches}"), 0, &[]);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["step"]["launches"].as_u64().unwrap()
    };
    assert!(launches("") < launches("--unoptimized"));
    desk.expect("compile g.jir --after cse", 0, &["aten.relu"]);
    desk.expect("compile g.jir --after lower --without cse,CSE", 0, &["ascend.aclnnRelu"]);
    desk.expect("compile g.jir --interface aclop", 0, &["%y = Relu(f32[1,2])"]);
    desk.expect("compile g.jir --soc 950PR_9599", 0, &["%y = aclnnRelu(f32[1,2])", "Ascend950PR_9599"]);
    desk.expect("compile g.jir --soc 950PR_9599 --interface aclop", 1, &["Ascend950PR_9599", "aclop"]);
    desk.expect("compile g.jir --soc 910A --interface aclnn", 1, &["Ascend910A", "aclnn"]);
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
    desk.expect("compile g.jir --soc Ascend950", 2, &["unknown chip"]);
    desk.expect("opt g.jir --passes nonesuch", 2, &["unknown pass `nonesuch`", "lower"]);
    desk.expect("compile g.jir --without lower", 2, &["cannot be switched off"]);
    desk.expect("run g.jir --tolerance nan", 2, &["0 or more"]);
    desk.expect("compile missing.jir", 1, &["missing.jir"]);
    desk.expect("compile in", 1, &["in"]);
    desk.expect("run g.jir", 1, &["`x` is missing", "--inputs"]);
    desk.expect("audit g.jir", 1, &["g.jir", "not a trace"]);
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
fn explain_writes_a_page() {
    let desk = Desk::new();
    desk.expect("explain g.jir", 0, &["g.html"]);
    assert_mentions(
        fs::read_to_string(desk.path("g.html")).unwrap(),
        &["<title>g.jir on the Ascend910B2", "model.py:7"],
    );
}

#[test]
fn compile_and_audit_write_chrome_traces() {
    let desk = Desk::new();
    desk.write("trace", "{\"jumar_trace\":1,\"soc\":\"Ascend910A\"}\n{\"fill\":64}\n");
    for (line, slice) in [("compile g.jir", "model.py:7"), ("audit trace", "memset")] {
        assert_eq!(desk.expect(&format!("{line} --chrome-trace t.json"), 0, &[]), desk.expect(line, 0, &[]));
        let trace: serde_json::Value = serde_json::from_slice(&fs::read(desk.path("t.json")).unwrap()).unwrap();
        assert_mentions(&trace["traceEvents"], &[slice, "modelled time"]);
    }
    desk.expect("audit g.jir --chrome-trace none.json", 1, &["not a trace"]);
    assert!(!desk.path("none.json").exists());
}

#[test]
fn a_page_or_a_trace_never_replaces_its_input() {
    let desk = Desk::new();
    let graph = fs::read(desk.path("g.jir")).unwrap();
    std::os::unix::fs::symlink("g.jir", desk.path("g.html")).unwrap();
    for line in [
        "explain g.jir -o g.jir",
        "explain g.jir -o ./g.jir",
        "explain g.jir",
        "compile g.jir --chrome-trace g.jir",
        "audit g.jir --chrome-trace g.jir",
    ] {
        desk.expect(line, 1, &["is the input"]);
        assert_eq!(fs::read(desk.path("g.jir")).unwrap(), graph);
    }
}
