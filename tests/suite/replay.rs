//! Stages that are captured once and replayed.

use jumar::emulator::Emulator;
use jumar::train::Trainer;
use jumar::{Device, Interface};

use crate::common::assert_mentions;
use crate::training::{batch, device, recipes, state, train, trainer};

fn train_on_a_schedule(trainer: &mut Trainer) -> Vec<f32> {
    let step = |step: u64| {
        trainer.set_learning_rate(0.01 / (1 + step) as f32).unwrap();
        trainer.step(&batch(step)).unwrap()
    };
    (0..20).map(step).collect()
}

#[test]
fn twenty_replayed_steps_with_dropout_and_a_schedule_equal_twenty_launched_ones() {
    for (chip, recipe) in ["Ascend910B2", "Ascend950PR_9599"].into_iter().zip(recipes()) {
        let (emulator, recipe) = (Emulator::new(chip).unwrap(), recipe.interface(Interface::Aclnn));
        let mut launched = trainer(&device(chip), &recipe);
        let mut replayed = trainer(&Device::on_emulator(&emulator).unwrap(), &recipe.replay());
        assert_eq!(replayed.replay_obstacle(), None);
        assert_eq!(train_on_a_schedule(&mut replayed), train_on_a_schedule(&mut launched));
        assert_eq!(state(&replayed), state(&launched));

        let before = emulator.counters().calls;
        replayed.set_learning_rate(1e-4).and_then(|()| replayed.step(&batch(0))).unwrap();
        let (calls, commands) = (emulator.counters().calls - before, replayed.program().stage(jumar::Stage::Forward));
        assert!(calls < commands.commands.len() as u64, "{calls} calls");
    }
}

#[test]
fn a_step_with_aclop_commands_says_so_and_is_launched() {
    for chip in ["Ascend910A", "Ascend910B2"] {
        let [recipe, _] = recipes();
        let (mut launched, mut asked) = (trainer(&device(chip), &recipe), trainer(&device(chip), &recipe.replay()));
        assert_mentions(asked.replay_obstacle().unwrap(), &["aclop commands cannot be captured"]);
        assert_eq!(train(&mut asked, 0..3), train(&mut launched, 0..3));
    }
}

#[test]
fn a_capture_that_fails_leaks_nothing_and_leaves_the_next_step_right() {
    let (emulator, [recipe, _]) = (Emulator::new("Ascend950PR_9599").unwrap(), recipes());
    let (device, recipe) = (Device::on_emulator(&emulator).unwrap(), recipe.replay());
    let second_batch = |failing_call| {
        let mut trainer = trainer(&device, &recipe);
        trainer.compute_gradients(&batch(0)).unwrap();
        let before = emulator.counters().calls;
        emulator.fail_call(failing_call);
        let (outcome, calls) = (trainer.compute_gradients(&batch(1)), emulator.counters().calls - before);
        assert_eq!(outcome.is_err(), failing_call.is_some(), "{:?}", emulator.failed_call());
        assert!(trainer.compute_gradients(&batch(1)).unwrap().is_finite());
        calls
    };
    let (calls, handles) = (second_batch(None), emulator.counters().live_handles);
    // The calls around the capture come first and last.
    for failing_call in (0..calls).filter(|call| !(20..calls - 20).contains(call) || call % 50 == 0) {
        second_batch(Some(failing_call));
        assert_eq!(emulator.counters().live_handles, handles, "{:?}", emulator.failed_call());
    }
}
