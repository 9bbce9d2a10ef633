//! The executor on a device that fails.

use std::collections::BTreeSet;
use std::fmt::Debug;

use jumar::emulator::Emulator;
use jumar::passes::Planning;
use jumar::testing::Samples;
use jumar::{Chip, DType, Device, Error, Executable, Interface, Literal, Pipeline, Program, Tensors};

use crate::common::{STEP, assert_mentions, compile, compile_for, step_inputs, step_outputs, target_of};

/// Blocked formats, host inputs, a load stage and attributes of most types.
const VARIED: &str = r#"jir 1
%x = input : f16[1,2,1,1]
%ones = aten.ones([2, 2, 1, 1], f16)
%y = aten.convolution(%x, %ones, none, [1, 1], [0, 0], [1, 1], false, [0, 0], 1) at "model.py:3"
%z = aten.leaky_relu(%y, 0.5)
output %z
backward:
%dz = input : f32[1,1,1,1,2]
%dx = aten.upsample_trilinear3d(%dz, [1, 1, 3], false, 1.0, 1.0, 1.9)
%noise = aten.rand([2], f32)
output %dx
output %noise
"#;

fn emulated() -> (Emulator, Device) {
    let emulator = Emulator::new(Chip::default().name).unwrap();
    let device = Device::on_emulator(&emulator).unwrap();
    (emulator, device)
}

fn varied() -> (Program, Tensors) {
    // `streams.rs` makes the side stream's calls fail.
    let pipeline = Pipeline::default().with_planning(Planning::default().on_one_stream());
    let program = pipeline.compile(&VARIED.parse().unwrap(), &target_of(Interface::Aclop, Chip::default())).unwrap();
    let inputs = Samples::new(0).inputs(program.graph()).unwrap();
    (program, inputs)
}

fn held(emulator: &Emulator) -> (usize, usize) {
    (emulator.counters().live_bytes, emulator.counters().live_handles)
}

/// What came of failing each call in turn.
#[derive(Default)]
pub struct Failures {
    /// The calls that gave an error, each with its message.
    seen: Vec<(&'static str, String)>,
    unseen: Vec<&'static str>,
}

impl Failures {
    /// Makes each call of `work` fail in turn. None may leak, or spoil the next `work`.
    pub fn of<T: PartialEq + Debug>(emulator: &Emulator, work: impl Fn() -> jumar::Result<T>) -> Self {
        let expected = work().unwrap();
        let (before, mut failures) = (held(emulator), Self::default());
        for position in 0.. {
            emulator.fail_call(Some(position));
            let (outcome, failed) = (work(), emulator.failed_call());
            emulator.fail_call(None);
            let Some(call) = failed else { break };
            match outcome {
                Ok(result) => {
                    assert_eq!(result, expected, "{call}, call {position}, failed unseen");
                    failures.unseen.push(call);
                }
                Err(error) => {
                    assert_mentions(&error, &[&format!("{call} failed"), &format!("{call} was made to fail")]);
                    failures.seen.push((call, error.to_string()));
                }
            }
            assert_eq!(held(emulator), before, "{call}, call {position}, leaks");
            assert_eq!(work().unwrap(), expected, "after {call}, call {position}");
        }
        failures
    }

    fn count(&self, call: &str) -> usize {
        self.seen.iter().filter(|(failed, _)| *failed == call).count()
    }

    pub fn messages(&self) -> String {
        self.seen.iter().map(|(_, message)| format!("{message}\n")).collect()
    }

    /// Dropping has nobody to tell of a failure. It makes the context current once for each allocation, stream and
    /// device, and waits once for each stream. Every other failure must have been seen.
    #[track_caller]
    fn assert_unseen_only_in_dropping(&self, streams: usize, devices: usize) {
        let count = |suffix| self.unseen.iter().filter(|call| call.ends_with(suffix)).count();
        let contexts = self.count("aclrtMalloc") + streams + devices;
        assert_eq!([count("CurrentContext"), count("SynchronizeStream")], [contexts, streams]);
        assert_eq!(self.unseen.len(), contexts + streams, "{:?}", self.unseen);
    }
}

macro_rules! used_functions {
    (used { $(fn $name:ident $args:tt -> $ret:ty;)* } provided $provided:tt) => { [$(stringify!($name)),*] };
}

#[test]
fn each_call_of_opening_loading_and_running_may_fail() {
    let (emulator, (program, inputs)) = (Emulator::new(Chip::default().name).unwrap(), varied());
    let work = || Executable::load(program.clone(), &Device::on_emulator(&emulator)?)?.run(&inputs);
    let failures = Failures::of(&emulator, work);
    failures.assert_unseen_only_in_dropping(2, 1);
    assert_eq!(held(&emulator), (0, 0));
    let convolution =
        "Conv2D(f16[1,2,1,1]@NC1HWC0, f16[2,2,1,1]@FRACTAL_Z) -> f16[1,2,1,1]@NC1HWC0(junk) at model.py:3";
    for call in ["aclSetTensorFormat", "aclopCompile", "aclopCreateHandle", "aclopExecWithHandle"] {
        assert_mentions(failures.messages(), &[&format!("{convolution}: {call} failed")]);
    }

    let releases = |call: &str| ["Destroy", "Free", "Reset"].iter().any(|word| call.contains(word));
    let used = jumar::acl::with_functions!(used_functions);
    let spared: BTreeSet<_> = used.into_iter().filter(|call| !releases(call) && failures.count(call) == 0).collect();
    let cannot_fail = ["aclGetCompileoptSize", "aclGetRecentErrMsg", "aclSetTensorDescName"];
    let of_no_device = ["aclInit", "aclrtGetDeviceCount"];
    let in_no_program = ["aclopSetAttrListBool", "aclrtMemcpyAsync", "aclrtGetMemInfo"];
    let in_the_next_tests = ["aclrtSetCurrentContext", "aclSetTensorOriginShape"];
    let with_the_side_stream = ["aclrtCreateEventExWithFlag", "aclrtRecordEvent", "aclrtStreamWaitEvent"];
    let in_replays = ["aclmdlRICaptureBegin", "aclmdlRICaptureEnd", "aclmdlRICaptureGetInfo", "aclmdlRIExecuteAsync"];
    let elsewhere = [&in_the_next_tests[..], &with_the_side_stream, &in_replays].concat();
    let expected = [&cannot_fail[..], &of_no_device, &in_no_program, &elsewhere].concat();
    assert_eq!(spared, expected.into_iter().collect());
}

#[test]
fn each_call_of_a_step_may_fail_whichever_context_is_current() {
    for is_current in [true, false] {
        let (emulator, device) = emulated();
        let executable = Executable::load(compile_for(Interface::Aclop, STEP, Chip::default()), &device).unwrap();
        // Opening a device leaves it current only if the thread has no context, and binding a stream always does.
        let others_stream = emulated().1.stream().unwrap();
        let _other = (!is_current).then(|| others_stream.bind().unwrap());
        assert_eq!(executable.run(&step_inputs()).unwrap(), step_outputs());

        let failures = Failures::of(&emulator, || executable.run(&step_inputs()));
        failures.assert_unseen_only_in_dropping(1, 0);
        assert_eq!((failures.count("aclrtSetCurrentContext") == 0, failures.count("aclopCompile")), (is_current, 0));
        let launch = "%y = Relu(f32[1,2]) -> f32[1,2] at model.py:8: aclopExecWithHandle failed";
        assert_mentions(failures.messages(), &[launch, "commands from %", "aclrtSynchronizeStream failed"]);
    }
}

#[test]
fn each_call_of_a_step_without_handles_may_fail() {
    let (emulator, (program, inputs)) = (Emulator::new(Chip::default().name).unwrap(), varied());
    let executable = Executable::load(program, &Device::from_acl(emulator.open().unwrap()).unwrap()).unwrap();
    let failures = Failures::of(&emulator, || executable.run(&inputs));
    assert_eq!(failures.count("aclopExecWithHandle"), 0);
    assert_mentions(failures.messages(), &["model.py:3: aclopExecuteV2 failed", "aclSetTensorOriginShape failed"]);
}

#[test]
fn each_call_of_aclnn_may_fail() {
    let emulator = Emulator::new("Ascend950PR_9599").unwrap();
    let program = compile(VARIED, Device::on_emulator(&emulator).unwrap().chip());
    let inputs = Samples::new(0).inputs(program.graph()).unwrap();
    let work = || Executable::load(program.clone(), &Device::on_emulator(&emulator)?)?.run(&inputs);
    let failures = Failures::of(&emulator, work);
    assert_eq!(held(&emulator), (0, 0));
    let phases = ["aclnnLeakyReluGetWorkspaceSize failed", "aclnnLeakyRelu failed", "%z = aclnnLeakyRelu("];
    assert_mentions(failures.messages(), &phases);
}

#[test]
fn a_steady_step_plans_no_aclnn_call() {
    let (emulator, device) = emulated();
    let executable = Executable::load(compile(STEP, Chip::default()), &device).unwrap();
    let failures = Failures::of(&emulator, || executable.run(&step_inputs()));
    assert_eq!((failures.count("aclnnRelu"), failures.count("aclnnReluGetWorkspaceSize")), (1, 0));
}

#[test]
fn a_fault_in_a_kernel_names_the_commands_and_keeps_the_vendors_message() {
    let text = r#"jir 1
        %t = input : f16[3,2]@FRACTAL_NZ
        %i = input : i64[1]
        %y = aten.index_select(%t, 0, %i) at "a.py:3"
        %z = aten.tanh(%y) at "a.py:4"
        output %z"#;
    let executable = Executable::load(compile(text, Chip::default()), &emulated().1).unwrap();
    let table = Literal::new(DType::F16, [3, 2], [0; 6]).unwrap();
    let run = |index| {
        executable
            .run(&Tensors::from([("t".into(), table.clone()), ("i".into(), Literal::vector(DType::I64, [index]))]))
    };
    let parts = [
        "commands from %",
        "TransData(f16[3,2]@FRACTAL_NZ) -> f16[3,2]",
        "to %z = aclnnTanh(f16[1,2]) -> f16[1,2] at a.py:4: aclrtSynchronizeStream failed with code 507015",
        "index 77 is out of range for size 3, in aclnnIndexSelect",
    ];
    assert_mentions(run(77).unwrap_err(), &parts);
    assert_eq!(run(2).unwrap()["z"].to_string(), "f16[1,2]{0.0, 0.0}");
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
fn giving_each_allocation_what_it_asks_for_ends_in_success() {
    let ((emulator, device), (program, inputs)) = (emulated(), varied());
    let (mut limit, mut purposes) = (0, String::new());
    emulator.limit_memory(limit);
    while let Err(error) = Executable::load(program.clone(), &device).and_then(|loaded| loaded.run(&inputs)) {
        let Error::OutOfMemory { purpose, needed, free: Some(free), .. } = error else { panic!("{error}") };
        assert_eq!(emulator.counters().live_bytes, 0);
        // ACL has no empty allocations.
        limit += (needed.max(1) - free) as usize;
        emulator.limit_memory(limit);
        purposes += &purpose;
    }
    assert_eq!(emulator.counters().peak_bytes, limit);
    assert_mentions(purposes, &["constants", "intermediate values"]);
}

#[test]
fn each_distinct_command_is_compiled_once() {
    let link = |at: usize| format!("%v{} = aten.{}(%v{at})\n", at + 1, ["tanh", "sin"][at % 2]);
    let text = format!("jir 1\n%v0 = input : f32[4]\n{}output %v9", (0..9).map(link).collect::<String>());
    let program = compile_for(Interface::Aclop, &text, Chip::default());
    let ((emulator, device), mut seen) = (emulated(), Vec::new());
    Executable::load_with_progress(program.clone(), &device, |done, total| seen.push((done, total))).unwrap();
    assert_eq!(seen, [(0, 2), (1, 2), (2, 2)]);
    let failures = Failures::of(&emulator, || Executable::load(program.clone(), &device).map(drop));
    assert_eq!(failures.count("aclopCompile"), 2);
}
