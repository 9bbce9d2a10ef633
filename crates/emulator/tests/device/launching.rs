//! JIT compilation, handles and `aclopExecuteV2`.

use jumar_acl::{CompileOption, DataType, Status};
use jumar_emulator::Emulator;

use crate::bench::Bench;
use crate::bench::Input::{Ints, On};
use crate::raw::Raw;

fn set_jit(bench: &Bench, setting: &str) {
    bench.device.set_compile_option(CompileOption::JIT_COMPILE, setting).unwrap();
}

#[track_caller]
fn assert_no_handle(command: &Raw, reason: &str) {
    let (status, message) = command.try_handle().unwrap_err();
    assert!(status == Status::API_NOT_SUPPORTED && message.contains(reason), "{message}");
}

#[test]
fn jit_starts_on_only_in_the_first_generation() {
    let chips = ["Ascend910A", "Ascend910B", "Ascend910B2", "Ascend910_9382"];
    assert_eq!(chips.map(|soc| Emulator::new(soc).unwrap().is_jit_on()), [true, true, false, false]);
}

#[test]
fn the_first_compilation_settles_whether_a_command_may_have_a_handle() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.floats(&[1]).filled(&[-2.0]), bench.floats(&[1]));
    let [mut fixed, mut dynamic] = [c"Abs", c"Square"].map(|op_type| Raw::new(op_type, &[On(&x)], &y, &[]));
    set_jit(&bench, "enable");
    fixed.compile().unwrap();
    set_jit(&bench, "disable");
    for setting in ["disable", "enable"] {
        set_jit(&bench, setting);
        assert_eq!(bench.emulator.is_jit_on(), setting == "enable");
        fixed.compile().and(dynamic.compile()).and(fixed.try_handle()).unwrap();
        assert_no_handle(&dynamic, "JIT off");
        assert_eq!([&mut fixed, &mut dynamic].map(|it| it.execute().map(|()| y.values()[0])), [Ok(2.0), Ok(4.0)]);
    }
}

#[test]
fn an_ai_cpu_op_has_no_handle_even_with_jit_on() {
    let bench = Bench::new("Ascend910A");
    let (x, y) = (bench.floats(&[2]).filled(&[0.0, 0.5]), bench.array(DataType::BOOL, &[2], None));
    let mut cast = Raw::new(c"Cast", &[On(&x)], &y, &[(c"dst_type", DataType::BOOL.0.into())]);
    cast.compile().unwrap();
    assert_no_handle(&cast, "AI CPU");
    cast.execute().unwrap();
    assert_eq!(y.values(), [0.0, 1.0]);
}

#[test]
fn a_launch_finds_only_what_was_compiled_down_to_the_last_constant() {
    let bench = Bench::new("Ascend910B2");
    let (x, y) = (bench.floats(&[2]).filled(&[3.0, 4.0]), bench.floats(&[100]));
    let [mut first, mut second] = [0, 1].map(|index| Raw::new(c"Gather", &[On(&x), Ints(&[index; 100])], &y, &[]));
    first.compile().unwrap();
    assert_eq!(second.execute().unwrap_err().0, Status::OP_NOT_FOUND);
    second.compile().and(first.execute()).unwrap();
    assert_eq!(y.values(), [3.0; 100]);
}

#[test]
fn a_dynamic_model_overwrites_the_description_of_a_blocked_output() {
    for (setting, again) in [("enable", Ok(())), ("disable", Err(Status::OP_NOT_FOUND))] {
        let bench = Bench::new("Ascend910B2");
        set_jit(&bench, setting);
        let x = bench.pixel(2).filled(&[1.0]);
        let mut neg = Raw::new(c"Neg", &[On(&x)], &x, &[]);
        neg.compile().and(neg.execute()).unwrap();
        assert_eq!(neg.execute().map_err(|(status, _)| status), again);
    }
}
