//! What several modules of tests share.

use jumar::{Chip, DType, Interface, Literal, Pipeline, Program, Target, Tensors};

/// Both stages, a constant, and an updated input, in numbers small enough to work out by hand.
pub const STEP: &str = r#"jir 1
%x = input : f32[1,2]
%w = parameter : f32[2,2]
%count = input : f32[1]
%offset = constant(f32[2]{1, -20})
%h = aten.mm(%x, %w) at "model.py:7"
%doubled = aten.mul(%offset, 2)
%shifted = aten.add(%h, %doubled) at "model.py:7"
%y = aten.relu(%shifted) at "model.py:8"
%next = aten.add(%count, 1)
output %y
output %next updates %count
backward:
%dy = input : f32[1,2]
%dh = aten.threshold_backward(%dy, %y, 0)
%xt = aten.t(%x)
%dw = aten.mm(%xt, %dh)
output %dw
"#;

pub fn step_inputs() -> Tensors {
    tensors(&[
        ("x", &[1, 2], &[1., 2.]),
        ("w", &[2, 2], &[3., 4., 5., 6.]),
        ("count", &[1], &[9.]),
        ("dy", &[1, 2], &[7., 8.]),
    ])
}

pub fn step_outputs() -> Tensors {
    tensors(&[("y", &[1, 2], &[15., 0.]), ("next", &[1], &[10.]), ("dw", &[2, 2], &[7., 0., 14., 0.])])
}

pub fn tensors(entries: &[(&str, &[i64], &[f64])]) -> Tensors {
    let tensor = |shape, elements: &[f64]| Literal::new(DType::F32, shape, elements.iter().copied()).unwrap();
    entries.iter().map(|&(name, shape, elements)| (name.to_owned(), tensor(shape, elements))).collect()
}

pub fn compile(text: &str, chip: Chip) -> Program {
    Pipeline::default().compile(&text.parse().unwrap(), &Target::new(chip)).unwrap()
}

/// For the tests of one interface's own behaviour.
pub fn compile_for(interface: Interface, text: &str, chip: Chip) -> Program {
    Pipeline::default().compile(&text.parse().unwrap(), &target_of(interface, chip)).unwrap()
}

pub fn target_of(interface: Interface, chip: Chip) -> Target {
    let mut target = Target::new(chip);
    target.interface = Some(interface);
    target
}

/// For the tests that look at the vendor's commands one by one.
pub fn ungrouped(mut target: Target) -> Target {
    target.generate_kernels = false;
    target
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "`{part}` is not in: {message}"));
}
