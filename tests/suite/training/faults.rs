use jumar::emulator::Emulator;
use jumar::ir::args;
use jumar::nn::{Init, Tensor};
use jumar::{DeviceTensor, Format};

use super::*;
use crate::faults::Failures;

#[track_caller]
fn assert_says<T>(result: jumar::Result<T>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_fault_in_a_network_names_the_callers_line() {
    type Build = for<'n> fn(Tensor<'n>) -> Tensor<'n>;
    let cases: [(u32, Build, &str); 10] = [
        (line!(), |x| x + x.transpose(0, 1), "does not broadcast"),
        (line!(), |x| x.conv("conv", Conv::new(4, 3)), "must have 3 to 5 axes"),
        (line!(), |x| x.reshape([1, 6, 1, 1]).conv("conv", Conv::new(4, 1).groups(0)), "must divide 6 channels"),
        (line!(), |x| x.cast(DType::I32).linear("fc", 2), "must hold floats, not int32"),
        (line!(), |x| x.linear("fc", -2), "negative size"),
        (line!(), |x| x.linear("fc", 4).linear("fc", 4), "is taken by the parameter f32[4,3]"),
        (line!(), |x| x.sum([], false).batch_norm("bn"), "must be in [-1, 0], not 1"),
        (line!(), |x| x.cross_entropy(x), "`target`"),
        (line!(), |x| x * Network::for_inference().input("y", DType::F32, [3]), "another network"),
        (line!(), |x| x.network().op("aten.nothing", args![x]), "unknown op"),
    ];
    for (line, build, expected) in cases {
        let net = Network::for_training(0);
        let after = build(net.input("x", DType::F32, [2, 3]));
        net.output("loss", after.conv("c", Conv::new(1, 1)).batch_norm("b").flatten().linear("l", 1).layer_norm("n"));
        let message = net.finish().unwrap_err().to_string();
        assert!(message.contains(&format!("{}:{line}: ", file!())) && message.contains(expected), "{message}");
    }
}

#[test]
fn a_model_that_cannot_be_trained_says_why() {
    let train = |build: for<'n> fn(Tensor<'n>, Tensor<'n>) -> Tensor<'n>| {
        let net = Network::for_training(0);
        net.output("loss", build(net.input("x", DType::F32, [2]), net.parameter("w", [2], Init::Normal(1.0))));
        Trainer::new(&device(CHIPS[1]), &net.finish()?, &Recipe::new(Optimizer::sgd(0.9), 0.1))
    };
    assert_says(train(|x, w| x * w), "an output `loss` of one element");
    assert_says(train(|x, w| (x * w.detach()).mean([], false)), "depends on no parameter");
    let of_backward_op = train(|x, w| x.network().op("aten.tanh_backward", args![x, w]).mean([], false));
    assert_says(of_backward_op, &format!("{}:{}: has no gradient", file!(), line!() - 1));

    let mut model = model(Network::for_training(0));
    let new = |model: &Model, recipe: Recipe| Trainer::new(&device(CHIPS[1]), model, &recipe);
    assert_says(new(&model, Recipe::new(Optimizer::sgd(1.0), 0.1)), "the momentum must be in [0, 1), not 1");
    assert_says(new(&model, Recipe::new(Optimizer::sgd(0.0), f32::NAN)), "the learning rate must be");
    assert_says(new(&model, recipes()[0].clone().clip_norm(0.0)), "the clipping norm must be positive");
    model.weights.remove("fc.bias");
    assert_says(new(&model, recipes()[0].clone()), "`fc.bias` is missing");
}

#[test]
fn misuse_is_refused_and_changes_nothing() {
    let recipe = &recipes()[0];
    let (mut trainer, other) = (trainer(&device(CHIPS[1]), recipe), trainer(&device(CHIPS[1]), recipe));
    assert_says(trainer.loss(), "no batch has been run");
    assert_says(trainer.apply_gradients(), "there are no gradients");
    let mut short = batch(0);
    short.insert("labels".into(), Literal::vector(DType::I64, [0]));
    assert_says(trainer.step(&short), "`labels` is i64[1], but the graph takes i64[4]");
    // SAFETY: it gives no address.
    assert_says(unsafe { trainer.launch_gradients(&[]) }, "`x` has no address");
    assert_says(trainer.set_stream(device(CHIPS[1]).stream().unwrap()), "another device");
    let mut evaluator = other.evaluator(&model(Network::for_inference()).graph).unwrap();
    assert_says(trainer.evaluate(&mut evaluator, &batch(0)), "another trainer");
    for (name, expected) in
        [("fc", "`fc.weight` is f32[3,80] in the trainer"), ("head", "`head.weight` is not a weight")]
    {
        let net = Network::for_inference();
        net.output("y", net.input("x", DType::F32, [1, 2]).linear(name, 3));
        assert_says(trainer.evaluator(&net.finish().unwrap().graph), expected);
    }
    assert_eq!(state(&trainer), state(&other));
}

#[test]
fn a_label_out_of_range_fails_its_step_and_updates_no_parameter() {
    let mut trainer = trainer(&device(CHIPS[1]), &recipes()[0]);
    let (before, mut bad) = (trainer.weights().unwrap(), batch(0));
    bad.insert("labels".into(), Literal::vector(DType::I64, [0, 1, 2, 3]));
    assert_says(trainer.step(&bad), "NLLLoss");
    assert_says(trainer.apply_gradients(), "there are no gradients");
    assert_eq!(trainer.weights().unwrap()["fc.weight"], before["fc.weight"]);
    assert!(train(&mut trainer, 0..1)[0].is_finite());
}

#[test]
fn a_fault_behind_a_queued_update_names_both_stages_and_needs_a_checkpoint() {
    let (device, file) = (device(CHIPS[1]), tempfile::NamedTempFile::new().unwrap());
    let (mut trainer, mut bad) = (trainer(&device, &recipes()[0]), batch(0));
    trainer.save(file.path()).unwrap();
    bad.insert("labels".into(), Literal::vector(DType::I64, [0, 1, 2, 3]));
    let [labels, x] = ["labels", "x"].map(|name| DeviceTensor::upload(&device, &bad[name], Format::Plain).unwrap());
    // SAFETY: the tensors are the batch, and outlive the wait.
    unsafe { trainer.launch_gradients(&[("x", x.address()), ("labels", labels.address())]) }.unwrap();
    trainer.apply_gradients().unwrap();

    let stages = [jumar::Stage::Forward, jumar::Stage::Backward];
    let count: usize = stages.iter().map(|&stage| trainer.program().stage(stage).commands.len()).sum();
    assert_says(trainer.synchronize(), &format!("one of the {count} commands"));
    assert_says(trainer.step(&batch(0)), "load a checkpoint");
    assert_says(trainer.save(file.path()), "load a checkpoint");
    assert_says(trainer.save_weights(file.path()), "load a checkpoint");
    trainer.load(file.path()).unwrap();
    assert_eq!(train(&mut trainer, 0..2), train(&mut super::trainer(&device, &recipes()[0]), 0..2));
}

#[test]
fn each_call_of_a_step_may_fail_and_none_lets_half_an_update_pass() {
    let net = Network::for_training(0);
    net.output("loss", net.input("x", DType::F32, [1, 2]).linear("fc", 1).sum([], false));
    let batch = Tensors::from([("x".into(), Literal::new(DType::F32, [1, 2], [1, 2]).unwrap())]);
    let (emulator, [_, recipe]) = (Emulator::new(CHIPS[0]).unwrap(), recipes());
    let first = Trainer::new(&Device::on_emulator(&emulator).unwrap(), &net.finish().unwrap(), &recipe).unwrap();
    let step = |trainer: &mut Trainer| trainer.step(&batch).and_then(|_| trainer.weights());
    Failures::of(&emulator, || step(&mut first.replica(0)?));

    let (expected, mut outcomes) = (step(&mut first.replica(0).unwrap()).unwrap(), std::collections::BTreeSet::new());
    for position in 0.. {
        let mut trainer = first.replica(0).unwrap();
        emulator.fail_call(Some(position));
        if step(&mut trainer).is_ok() {
            assert_eq!(emulator.failed_call(), None);
            break;
        }
        let later =
            if trainer.steps() == 0 { step(&mut trainer) } else { trainer.replica(0).and_then(|it| it.weights()) };
        outcomes.insert(later.is_ok());
        match later {
            Ok(weights) => assert_eq!(weights, expected, "after call {position}"),
            refused => assert_says(refused, "load a checkpoint"),
        }
    }
    assert_eq!(outcomes.len(), 2, "some failures let the trainer go on, and some do not");
}

#[test]
fn names_do_not_reach_the_trainers_memory() {
    let new = |output: &str| {
        let net = Network::for_training(0);
        let y = net.parameter("w", [64], Init::Constant(2.0)) * net.buffer("gain", [1], Init::Constant(3.0));
        net.output("loss", y.sum([], false));
        net.output(output, y);
        Trainer::new(&device(CHIPS[1]), &net.finish()?, &Recipe::new(Optimizer::sgd(0.0), 0.1))
    };
    assert_says(new("trainer.weights"), "keeps for its own tensors");
    let mut trainer = new("gain").unwrap();
    trainer.step(&Tensors::new()).unwrap();
    assert_eq!(numbers(&trainer.outputs().unwrap()["gain"]), [6.0; 64]);
    assert_eq!(numbers(&trainer.weights().unwrap()["gain"]), [3.0]);
}
