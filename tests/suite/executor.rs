//! The executor on whichever device is installed, and once more on the emulator loaded as CANN would be.

use jumar::testing::Samples;
use jumar::{Address, Bindings, Chip, DType, Device, DeviceTensor, Executable, Format, Stage, TensorType, Tensors};

use crate::common::{STEP, assert_mentions, compile, step_inputs, step_outputs, tensors};

const ON_DROP_IN: &str = "JUMAR_TEST_ON_DROP_IN";

fn load(text: &str) -> Executable {
    let device = Device::find(0).unwrap().unwrap_or_else(|| Device::emulator(Chip::default()).unwrap());
    assert!(!is_on_drop_in() || !device.to_string().contains("built-in"), "{device}");
    Executable::load(compile(text, device.chip()), &device).unwrap()
}

#[test]
fn runs_both_stages_again_and_again() {
    let executable = load(STEP);
    for _ in 0..2 {
        assert_eq!(executable.run(&step_inputs()).unwrap(), step_outputs());
    }
}

#[test]
fn two_forward_calls_may_come_before_their_backward_ones() {
    let (executable, mut negated) = (load(STEP), step_inputs());
    negated.extend(tensors(&[("x", &[1, 2], &[-1., -2.])]));
    let (_, first) = executable.forward(&step_inputs()).unwrap();
    let (_, second) = executable.forward(&negated).unwrap();
    assert_eq!(first.backward(&negated).unwrap()["dw"], step_outputs()["dw"]);
    assert!(second.backward(&negated).unwrap()["dw"].elements().all(|element| element.as_f64() == 0.0));
}

#[test]
fn threads_share_a_loaded_program() {
    let executable = load("jir 1\n%x = input : f32[1]\n%y = aten.mul(%x, %x)\n%z = aten.mul(%y, %y)\noutput %z");
    std::thread::scope(|scope| {
        for x in [2.0, 3.0, 4.0f64] {
            let (executable, inputs) = (&executable, tensors(&[("x", &[1], &[x])]));
            let expected = tensors(&[("z", &[1], &[x.powi(4)])]);
            scope.spawn(move || (0..50).for_each(|_| assert_eq!(executable.run(&inputs).unwrap(), expected)));
        }
    });
}

#[test]
fn the_host_and_the_device_agree_on_every_format() {
    let shapes = ["[2,18,3,2]", "[2,18,2,3,2]", "[17,18,3,2]", "[17,18,2,3,2]", "[2,17,35]"];
    for (format, shape) in Format::ALL[1..].iter().zip(shapes) {
        for (input, output) in [(format, &Format::Plain), (&Format::Plain, format)] {
            let executable = load(&format!("jir 1\n%x = input : f16{shape}@{input}\noutput y = %x @{output}"));
            let inputs = Samples::new(0).inputs(executable.program().graph()).unwrap();
            assert!(executable.run(&inputs).unwrap()["y"] == inputs["x"], "{input} to {output}");
        }
    }
}

#[test]
fn a_seed_decides_the_draws_and_a_missing_one_is_new_each_time() {
    let executable = load("jir 1\n%y = aten.rand([64], f32)\noutput %y");
    let run = |inputs: &Tensors| executable.run(inputs).unwrap();
    let seeded = Samples::new(0).inputs(executable.program().graph()).unwrap();
    assert_eq!(run(&seeded), run(&seeded));
    assert_ne!(run(&Tensors::new()), run(&Tensors::new()));
}

#[test]
fn launches_on_the_callers_stream_and_memory() {
    let executable = load("jir 1\n%x = input : f32[2]\n%y = aten.add(%x, %x)\noutput %y updates %x");
    let (device, stream) = (executable.device(), executable.device().stream().unwrap());
    let x = DeviceTensor::upload(device, &tensors(&[("x", &[2], &[1., 3.])])["x"], Format::Plain).unwrap();
    let scratch = device.allocate(executable.program().stage(Stage::Forward).scratch_bytes, "scratch").unwrap();
    let launch = |input| {
        // SAFETY: the buffers outlive the synchronize below.
        unsafe {
            executable.launch(Stage::Forward, &stream, &Bindings::new(&[input], &[], Address(0), scratch.address()))
        }
    };
    (0..3).for_each(|_| launch(x.address()).unwrap());
    assert_mentions(launch(Address(0)).unwrap_err(), &["no address for input `x`"]);
    let stranger = Device::emulator(device.chip()).unwrap().stream().unwrap();
    // SAFETY: it gives no address.
    let refused =
        unsafe { executable.launch(Stage::Forward, &stranger, &Bindings::new(&[], &[], Address(0), Address(0))) };
    assert_mentions(refused.unwrap_err(), &["the stream is of another device"]);
    executable.synchronize(Stage::Forward, &stream).unwrap();
    assert_eq!(x.download().unwrap().to_string(), "f32[2]{8.0, 24.0}");
}

#[test]
fn refuses_tensors_by_name() {
    let (executable, mut inputs) = (load(STEP), step_inputs());
    inputs.remove("dy");
    assert_mentions(executable.run(&inputs).unwrap_err(), &["`dy` is missing", "f32[1,2]"]);
    inputs.extend(tensors(&[("dy", &[2], &[0., 0.])]));
    assert_mentions(executable.run(&inputs).unwrap_err(), &["`dy` is f32[2], but the graph takes f32[1,2]"]);
}

#[test]
fn refuses_a_tensor_that_cannot_exist() {
    let device = load(STEP).device().clone();
    for (shape, format, cause) in [
        ([-1, 2], Format::Plain, "negative size"),
        ([i64::MAX, 2], Format::FractalNz, "past the limit"),
        ([2, 2], Format::FractalZ, "rank 2"),
    ] {
        let ty = TensorType::new(DType::F32, shape).with_format(format);
        assert_mentions(DeviceTensor::new(&device, &ty).unwrap_err(), &[cause]);
    }
}

#[test]
fn refuses_a_program_for_another_chip() {
    let device = load(STEP).device().clone();
    let other = *Chip::ALL.iter().rfind(|&&chip| chip != device.chip()).unwrap();
    assert_mentions(Executable::load(compile(STEP, other), &device).unwrap_err(), &[other.name, device.chip().name]);
}

#[cfg(feature = "cli")]
#[test]
fn all_of_that_holds_through_libloading() {
    run_on_drop_in("Ascend910B3", &["executor::", "--skip", "through_libloading"]);
}

pub fn is_on_drop_in() -> bool {
    std::env::var_os(ON_DROP_IN).is_some()
}

/// Runs some tests in another process, because a loaded ACL is what every later test in this one would find.
#[cfg(feature = "cli")]
pub fn run_on_drop_in(soc: &str, filter: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    jumar::emulator::lay_out_toolkit(folder.path()).unwrap();
    run_on_toolkit(folder.path(), soc, filter);
}

#[cfg(feature = "cli")]
pub fn run_on_toolkit(home: &std::path::Path, soc: &str, filter: &[&str]) {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(filter)
        .env("ASCEND_HOME_PATH", home)
        .envs([("JUMAR_EMULATOR_SOC", soc), (ON_DROP_IN, "1")])
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && stdout.contains("... ok"), "{stdout}{stderr}");
}
