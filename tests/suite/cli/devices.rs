//! The command on an installed device, for which the emulator's drop-in library stands.

use std::fs;
use std::path::Path;

use jumar::acl::Interface;
use jumar::{Device, DeviceTensor, Format};

use super::Desk;
use crate::common::{assert_mentions, step_inputs};
use crate::executor::{is_on_drop_in, run_on_toolkit};

#[test]
fn the_drop_in_gives_the_built_in_emulators_bits() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_SOC", "Ascend910A");
    fs::write(desk.path("s.jir"), include_str!("../../../examples/seednet/backward.jir")).unwrap();
    desk.expect("run s.jir --random-inputs --output loaded", 0, &["Ascend910A in"]);
    desk.expect("run s.jir --random-inputs --output linked --emulate --soc 910A", 0, &["built-in"]);
    assert!(fs::read(desk.path("loaded")).unwrap() == fs::read(desk.path("linked")).unwrap());
}

#[test]
fn a_broken_cann_is_an_error_and_no_reason_to_emulate() {
    let mut desk = Desk::new();
    desk.expect("doctor", 0, &["not installed", "built-in emulator", "An NPU needs"]);
    desk.variables.push(("ASCEND_HOME_PATH", desk.path("gone")));
    desk.expect("run g.jir --inputs in", 1, &["gone/lib64/libascendcl.so"]);
    desk.expect("doctor", 1, &["ERROR", "libascendcl.so"]);
    desk.expect("run g.jir --inputs in --emulate", 0, &["built-in emulator"]);
}

#[test]
fn an_installed_device_is_used_and_its_trace_audited() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_TRACE", "trace");
    desk.expect("doctor", 0, &["Jumar's emulator, in", "Ascend910B2, with"]);
    desk.expect("run g.jir --inputs in --soc 910B1", 1, &["is for the Ascend910B1, but the device is an Ascend910B2"]);
    desk.expect("run g.jir --inputs in --expect expected", 0, &["cann/lib64", "3 of 3"]);
    desk.expect("audit trace", 0, &["aclnn calls", "hidden conversions"]);
    desk.expect("audit trace --json", 0, &["\"sections\""]);
}

#[test]
fn check_and_selftest_name_a_kernel_that_is_wrong_on_purpose() {
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_BREAK", "Relu");
    desk.expect("run g.jir --inputs in --check", 1, &["%y = aclnnRelu", "model.py:8"]);
    desk.expect("selftest", 1, &["wrong results from: Relu, aclnnRelu\n", "jumar-selftest.md"]);
    let report = fs::read_to_string(desk.path("jumar-selftest.md")).unwrap();
    assert_mentions(&report, &["Relu(f16[2,18,6,6]@NC1HWC0)", "aten.relu", "- Conv2D: ", "f16@FRACTAL_Z"]);
    assert_mentions(&report, &["Relu(f16[2,18,2,3,6]@NDC1HWC0)", std::env::consts::ARCH]);
    assert!(
        ["could not run", "Not reached", "Unfinished", "- Relu: "].iter().all(|it| !report.contains(it)),
        "{report}"
    );
    assert!(!desk.path("jumar-selftest.md.unfinished").exists());

    desk.write("failure.jir", report.split("```\n").nth(1).unwrap());
    desk.expect("run failure.jir --check --random-inputs", 1, &["Relu(", "differs from the emulator's"]);
}

#[test]
fn selftest_passes_on_the_first_generation() {
    let desk = Desk::new();
    desk.expect("selftest --soc 910A --output report.json", 0, &["says nothing of any hardware"]);
    let report: serde_json::Value = serde_json::from_slice(&fs::read(desk.path("report.json")).unwrap()).unwrap();
    assert_mentions(&report["passed"]["MatMulV2"], &["f16@FRACTAL_NZ"]);
    assert_eq!(report["not_reached"].to_string(), "{}");
}

/// Renames some functions in the table of symbols of a toolkit's library, where their names stand first.
fn remove_functions(toolkit: &Path, names: &[&str]) {
    let path = toolkit.join("lib64/libascendcl.so");
    let mut library = fs::read(&path).unwrap();
    for name in names.iter().map(|name| format!("{name}\0")) {
        let at = library.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
        library[at] = b'_';
    }
    fs::write(path, library).unwrap();
}

#[test]
fn a_cann_that_lacks_some_functions_loses_only_what_needs_them() {
    if is_on_drop_in() {
        let (device, x) = (Device::find(0).unwrap().unwrap(), &step_inputs()["x"]);
        let source = DeviceTensor::upload(&device, x, Format::Plain).unwrap();
        let (target, stream) = (DeviceTensor::new(&device, x.ty()).unwrap(), device.stream().unwrap());
        // SAFETY: both tensors have these bytes, and outlive the wait.
        unsafe { stream.bind().unwrap().copy(target.address(), source.address(), x.bytes().len()) }.unwrap();
        stream.synchronize().unwrap();
        return assert_eq!(target.download().unwrap(), *x);
    }
    let desk = Desk::with_drop_in("JUMAR_EMULATOR_SOC", "Ascend910B2");
    remove_functions(&desk.path("cann"), Interface::Events.functions());
    desk.expect("doctor", 0, &["events     missing", "aclrtCreateEventExWithFlag", "a matmul ran"]);

    remove_functions(&desk.path("cann"), Interface::Aclop.functions());
    desk.expect("doctor", 0, &["aclop      missing", "no function aclopCompile", "a matmul ran"]);
    desk.expect("run g.jir --inputs in --expect expected", 0, &["3 of 3"]);
    desk.expect("run g.jir --inputs in --interface aclop", 1, &["cann/lib64 have no function aclopCompile"]);
    run_on_toolkit(&desk.path("cann"), "Ascend910B2", &["a_cann_that_lacks"]);

    remove_functions(&desk.path("cann"), &["aclrtSetDevice"]);
    desk.expect("doctor", 1, &["no function aclrtSetDevice", "with: CANN"]);
}
