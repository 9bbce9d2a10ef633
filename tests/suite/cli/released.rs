//! The release's command lines are still understood, its traces still audited, and its JSON keys still written.

use std::fs;

use serde_json::Value;

use super::desk::Desk;
use crate::released::{CHIPS, stored_text};

/// Between them, every subcommand, flag, alias and chip.
const COMMAND_LINES: &str = "
    compile g.jir --soc Ascend910A --allow-float16 --without cse,simplify --json
    compile g.jir --chip Ascend910B1 --unoptimized --after lower
    opt g.jir --soc Ascend910B2 --allow-float16 --passes cse,lower --output out
    opt g.jir --chip Ascend910B3 -o out
    grad forward.jir --of y --wrt x,w --output out
    grad forward.jir -o out
    run g.jir --soc Ascend910B4 --allow-float16 --without cse --inputs in --output out --emulate --check
    run g.jir --chip 910a --unoptimized -i in -o out --expect expected --tolerance 0.1 --absolute-tolerance 0.1
    run g.jir --random-inputs --seed 1 --device 0
    explain g.jir --soc 910A --allow-float16 --without cse --output out
    explain g.jir --chip 910B2 --unoptimized -o out
    emulator cann
    ops
    ops relu
    help run
    --version
    -V
    doctor --help
    selftest --soc 910A --emulate --only Abs --output out --help
    selftest --chip 910A --device 0 -o out -h";

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

/// Requires every key of `released` in `today`, with a value of the same kind.
fn assert_covers(today: &Value, released: &Value, path: &str) {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            // A key that is an op type is data.
            for (key, value) in released.iter().filter(|(key, _)| !key.starts_with(char::is_uppercase)) {
                let path = format!("{path}.{key}");
                assert_covers(today.get(key).unwrap_or_else(|| panic!("{path} is gone")), value, &path);
            }
        }
        (Value::Array(today), Value::Array(released)) => {
            if let Some(first) = released.first() {
                assert_covers(today.first().unwrap_or_else(|| panic!("{path} is empty")), first, &format!("{path}[0]"));
            }
        }
        _ if path.ends_with(".version") => assert_eq!(today, released, "{path}"),
        (Value::Number(today), Value::Number(released)) if today.is_f64() == released.is_f64() => {}
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) | (_, Value::Null) => {}
        _ => panic!("{path} is {today}, but was {released}"),
    }
}

#[test]
fn command_lines_are_understood() {
    let desk = Desk::new();
    desk.write("forward.jir", stored_text("graphs/relu/forward.jir"));
    for line in COMMAND_LINES.trim().lines() {
        desk.expect(line, 0, &[]);
    }
}

#[test]
fn traces_give_the_counts_that_they_gave() {
    let desk = Desk::new();
    for chip in CHIPS {
        desk.write("trace", stored_text(&format!("reports/trace-{chip}.jsonl")));
        let today = parsed(&desk.expect("audit trace --json", 0, &[]));
        let released = parsed(&stored_text(&format!("reports/audit-{chip}.json")));
        assert_covers(&today, &released, "audit");
        assert_eq!(today["soc"], released["soc"]);
        let [today, released] = [&today, &released].map(|audit| audit["sections"].as_array().unwrap());
        assert_eq!(today.len(), released.len());
        for (today, released) in today.iter().zip(released) {
            // Modelled times, and the order that they give the ops, follow today's prices.
            let counts = released.as_object().unwrap().iter().filter(|(_, it)| it.is_u64() || it.is_string());
            counts.for_each(|(key, count)| assert_eq!(&today[key], count, "`{key}` on the {chip}"));
        }
    }
}

#[test]
fn the_json_of_compile_keeps_its_keys() {
    let desk = Desk::new();
    desk.write("relu.jir", stored_text("graphs/relu/source.jir"));
    let today = parsed(&desk.expect("compile relu.jir --json", 0, &[]));
    assert_covers(&today, &parsed(&stored_text("reports/compile.json")), "compile");
}

#[test]
fn the_json_of_selftest_keeps_its_keys() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_BREAK", "Mish");
    desk.expect("selftest --only Mish --output report.json", 1, &[]);
    let today = parsed(&fs::read_to_string(desk.path("report.json")).unwrap());
    assert_covers(&today, &parsed(&stored_text("reports/selftest.json")), "selftest");
}
