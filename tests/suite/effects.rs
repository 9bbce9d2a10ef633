//! No pass drops, merges, hoists or reorders commands that have an effect.

use jumar::{Device, Executable, Stage};

use crate::common::{compile, tensors};

#[test]
fn effects_keep_their_number_their_stage_and_their_order() {
    // Were they pure, the first two would merge and move to the load stage, the third would run first because it frees
    // its operand, the fourth would move to the stage that reads it, and the last would go.
    let text = "jir 1
        %x = input : f32[8]
        %zeros = constant(f32[8]{0, 0, 0, 0, 0, 0, 0, 0})
        %negated = aten.neg(%x)
        %first = ascend.NPUClearFloatStatus(%zeros) : f32[8]
        %second = ascend.NPUClearFloatStatus(%zeros) : f32[8]
        %third = ascend.NPUGetFloatStatus(%negated) : f32[8]
        %fourth = ascend.NPUClearFloatStatus(%x) : f32[8]
        output %first, %second, %third
        backward:
        %dy = input : f32[8]
        %dx = aten.add(%dy, %fourth)
        %last = ascend.NPUClearFloatStatus(%dy) : f32[8]
        output %dx";
    let program = compile(text, "910A".parse().unwrap());
    let effects = |stage| {
        let commands = program.stage(stage).commands.iter().filter(|command| command.op.has_effect());
        commands.map(|command| command.origin.name()).collect::<Vec<_>>()
    };
    assert_eq!(effects(Stage::Forward), ["first", "second", "third", "fourth"]);
    assert_eq!(effects(Stage::Backward), ["last"]);
}

#[test]
fn an_effect_that_nothing_reads_reaches_the_device() {
    let chip = "910A".parse().unwrap();
    let overflows = |last: &str| {
        let text = format!(
            "jir 1\n%x = input : f32[8]\n%half = aten._to_copy(%x, f16)\n%y = aten.mul(%half, %half)\n{last}\noutput %y"
        );
        let device = Device::emulator(chip).unwrap();
        Executable::load(compile(&text, chip), &device).unwrap().run(&tensors(&[("x", &[8], &[300.0; 8])])).unwrap();
        device.take_overflow(&device.stream().unwrap()).unwrap()
    };
    assert!(overflows(""));
    assert!(!overflows("_ = ascend.NPUClearFloatStatus(%x) : f32[8]"));
}
