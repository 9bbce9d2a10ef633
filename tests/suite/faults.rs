//! The executor on a device that fails, and on one that belongs to someone else.

use jumar::acl::CompileOption;
use jumar::emulator::Emulator;
use jumar::{Chip, DType, Device, Executable, Literal, Tensors};

use crate::common::{STEP, assert_mentions, compile, step_inputs, step_outputs};

/// Calls that are also made while releasing something, when a failure has nobody to go to.
const MADE_IN_DROP: [&str; 3] = ["aclrtGetCurrentContext", "aclrtSetCurrentContext", "aclrtSynchronizeStream"];

fn emulated() -> (Emulator, Device) {
    let emulator = Emulator::new(Chip::default().name).unwrap();
    let device = Device::on_emulator(&emulator).unwrap();
    (emulator, device)
}

/// Makes each call of `work` fail in turn, and returns the errors.
fn fail_each_call(emulator: &Emulator, work: impl Fn() -> jumar::Result<Tensors>) -> Vec<String> {
    let live = || (emulator.counters().live_bytes, emulator.counters().live_handles);
    let (before, mut errors) = (live(), Vec::new());
    for position in 0.. {
        emulator.fail_call(Some(position));
        let (outcome, failed) = (work(), emulator.failed_call());
        emulator.fail_call(None);
        let Some(call) = failed else { break };
        match outcome {
            Ok(outputs) => assert!(MADE_IN_DROP.contains(&call) && outputs == step_outputs(), "{call} failed unseen"),
            Err(error) => errors.push(error.to_string()),
        }
        assert_eq!(live(), before, "{call}, call {position}, leaks");
        assert_eq!(work().unwrap(), step_outputs(), "after {call}, call {position}");
    }
    errors
}

#[test]
fn each_call_of_a_load_may_fail() {
    let ((emulator, device), program) = (emulated(), compile(STEP, Chip::default()));
    let errors = fail_each_call(&emulator, || Executable::load(program.clone(), &device)?.run(&step_inputs()));
    let relu = "%y = Relu(f32[1,2]) -> f32[1,2] at model.py:8";
    assert_mentions(errors.join("\n"), &[&format!("{relu}: aclopCompile failed"), "aclopCreateHandle", "aclrtMemcpy"]);
}

#[test]
fn each_call_of_a_step_may_fail() {
    let (emulator, device) = emulated();
    let executable = Executable::load(compile(STEP, Chip::default()), &device).unwrap();
    let errors = fail_each_call(&emulator, || executable.run(&step_inputs()));
    assert_mentions(
        errors.join("\n"),
        &["at model.py:8: aclopExecWithHandle failed", "commands from %", "aclrtSynchronizeStream"],
    );
}

#[test]
fn a_fault_in_a_kernel_names_the_commands_and_keeps_the_vendors_message() {
    let text = "jir 1\n%i = input : i64[1]\n%t = aten.ones([3, 2], f32)\n%y = aten.index_select(%t, 0, %i) at \"a.py:3\"\noutput %y";
    let executable = Executable::load(compile(text, Chip::default()), &emulated().1).unwrap();
    let error = executable.run(&Tensors::from([("i".into(), Literal::vector(DType::I64, [77]))])).unwrap_err();
    assert_mentions(error, &["%y = Gather", "f32[3,2]", "a.py:3", "77"]);
}

#[test]
fn running_out_of_memory_says_how_much_was_needed() {
    let (emulator, device) = emulated();
    let program = compile("jir 1\n%x = input : f32[1]\n%y = aten.expand(%x, [250000])\noutput %y", Chip::default());
    let executable = Executable::load(program, &device).unwrap();
    emulator.limit_memory(100_000);
    let error = executable.run(&Tensors::from([("x".into(), Literal::vector(DType::F32, [1.0]))])).unwrap_err();
    assert_mentions(error, &["out of device memory: 1000000 bytes", "f32[250000]", "are free"]);
}

#[test]
fn each_distinct_command_is_compiled_once() {
    let chain: String = (0..9).map(|link| format!("%v{} = aten.tanh(%v{link})\n", link + 1)).collect();
    let program = compile(&format!("jir 1\n%v0 = input : f32[4]\n{chain}output %v9"), Chip::default());
    let mut seen = Vec::new();
    Executable::load_with_progress(program, &emulated().1, |done, total| seen.push((done, total))).unwrap();
    assert_eq!(seen, [(0, 1), (1, 1)]);
}

#[test]
fn a_hosts_options_are_left_alone_and_their_loss_of_precision_is_reported() {
    let host = Emulator::new(Chip::default().name).unwrap().open().unwrap();
    for (mode, hf32, blamed) in [
        ("allow_fp32_to_fp16", "00", Some("allow_fp32_to_fp16")),
        ("must_keep_origin_dtype", "11", Some("HF32")),
        ("must_keep_origin_dtype", "10", None),
    ] {
        host.set_compile_option(CompileOption::PRECISION_MODE, mode).unwrap();
        host.set_compile_option(CompileOption::ALLOW_HF32, hf32).unwrap();
        let device = Device::from_acl(host.clone()).unwrap();
        let executable = Executable::load(compile(STEP, Chip::default()), &device).unwrap();
        match blamed {
            Some(option) => assert_mentions(executable.precision_loss().unwrap(), &[option, "model.py:7"]),
            None => assert_eq!(executable.precision_loss(), None),
        }
        assert_eq!(host.compile_option(CompileOption::PRECISION_MODE).unwrap().as_deref(), Some(mode));
    }
}

#[test]
fn a_910a_tells_of_saturation_once() {
    let device = Device::emulator(Chip::ALL[0]).unwrap();
    let program = compile("jir 1\n%x = input : f16[1]\n%y = aten.mul(%x, %x)\noutput %y", device.chip());
    let (executable, stream) = (Executable::load(program, &device).unwrap(), device.stream().unwrap());
    for (x, overflows) in [(2.0, false), (300.0, true), (2.0, false)] {
        executable.run(&Tensors::from([("x".into(), Literal::vector(DType::F16, [x]))])).unwrap();
        assert_eq!(device.take_overflow(&stream).unwrap(), overflows);
    }
}
