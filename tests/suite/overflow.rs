//! On a 910A a backward stage sets the overflow flag for a gradient that overflows, and for nothing else.

use jumar::{Chip, DType, Device, Executable, Literal, Pipeline, Target, Tensors};

/// Whether a backward stage, which computes `%dx` from `%x` and `%dy`, leaves the flag set.
fn sets_the_flag(body: &str, x: [f64; 2], dy: f64, was_set: bool) -> bool {
    let chip: Chip = "Ascend910A".parse().unwrap();
    let device = Device::emulator(chip).unwrap();
    let run = |text: &str, pipeline: &Pipeline, x: [f64; 2]| {
        let program = pipeline.compile(&text.parse().unwrap(), &Target::new(chip)).unwrap();
        let inputs = [("x", x), ("dy", [dy; 2])].map(|(name, it)| (name.into(), Literal::vector(DType::F16, it)));
        Executable::load(program, &device).unwrap().run(&Tensors::from(inputs)).unwrap();
    };
    let text = format!("jir 1\n%x = input : f16[2]\nbackward:\n%dy = input : f16[2]\n{body}\noutput %dx");
    let [optimized, unoptimized] = [Pipeline::default(), Pipeline::unoptimized()].map(|pipeline| {
        if was_set {
            run("jir 1\n%x = input : f16[2]\n%y = aten.mul(%x, %x)\noutput %y", &pipeline, [300.0; 2]);
        }
        run(&text, &pipeline, x);
        device.take_overflow(&device.stream().unwrap()).unwrap()
    });
    assert_eq!(optimized, unoptimized, "{body}");
    optimized
}

const RECOMPUTED: &str = "%h = aten.mul(%x, 4) recomputed\n%t = aten.tanh(%h) recomputed\n%dx = aten.mul(%dy, %t)
    %twice = aten.mul(%dx, 2)\noutput %twice";

#[test]
fn repeated_forward_work_leaves_it_as_it_was() {
    assert!(!sets_the_flag(RECOMPUTED, [-60000.0, 1.0], 1.0, false));
    assert!(sets_the_flag(RECOMPUTED, [-60000.0, 1.0], 1.0, true));
    assert!(sets_the_flag(RECOMPUTED, [-60000.0, 1.0], 60000.0, false));
}

#[test]
fn an_infinity_of_saved_values_counts_only_if_it_would_reach_a_gradient() {
    let square = |last| format!("%s = aten.mul(%x, %x)\n%dx = aten.{last}(%dy, %s)");
    assert!(!sets_the_flag(&square("div"), [300.0, 1.0], 0.001, false));
    assert!(sets_the_flag(&square("mul"), [300.0, 1.0], 0.001, false));
}

#[test]
fn a_division_by_zero_counts_only_where_it_is_not_masked() {
    let masked = "%q = aten.div(%dy, %x)\n%row = aten.view(%q, [1, 2])\n%back = aten.view(%row, [2])
        %zero = aten.eq(%x, 0)\n%dx = aten.masked_fill(%back, %zero, 0)";
    assert!(!sets_the_flag(masked, [0.0, 1.0], 1.0, false));
    assert!(sets_the_flag(masked, [0.0, 0.001], 100.0, false));
    assert!(sets_the_flag(&masked.replace("eq(%x, 0)", "eq(%x, 1)"), [0.0, 1.0], 1.0, false));
}
