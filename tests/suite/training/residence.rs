use jumar::emulator::Emulator;
use jumar::passes::Operand;
use jumar::{Executable, Format, Pipeline, Stage, Target};

use super::*;

#[path = "../../../examples/resnet18/model.rs"]
mod resnet18;

#[test]
fn a_steady_step_of_resnet18_converts_no_filter_and_copies_only_the_batch_and_the_loss() {
    let model = resnet18::resnet18(2, 64).unwrap();
    let images = Literal::new(DType::F32, [2, 3, 64, 64], vec![0; 2 * 3 * 64 * 64]).unwrap();
    let batch = Tensors::from([("images".into(), images), ("labels".into(), Literal::vector(DType::I64, [0, 1]))]);
    for (chip, recipe) in CHIPS.into_iter().zip(recipes()) {
        let emulator = Emulator::dry(chip).unwrap();
        let mut trainer = Trainer::new(&Device::on_emulator(&emulator).unwrap(), &model, &recipe).unwrap();
        trainer.step(&batch).unwrap();
        let before = emulator.counters();
        trainer.step(&batch).unwrap();
        let after = emulator.counters();
        let batch_bytes: usize = batch.values().map(|tensor| tensor.bytes().len()).sum();
        assert_eq!(after.host_copy_bytes - before.host_copy_bytes, batch_bytes as u64 + 4);
        assert_eq!((after.allocations, after.hidden_conversions, after.hidden_casts), (before.allocations, 0, 0));

        let commands = [Stage::Forward, Stage::Backward].map(|stage| &trainer.program().stage(stage).commands);
        let has_filter = |command: &&jumar::passes::Command| {
            let mut operands = command.inputs.iter().map(|(_, input)| input).chain(&command.outputs);
            operands.any(|operand| matches!(operand, Operand::Device(ty, _) if ty.format == Format::FractalZ))
        };
        let on_filters: Vec<_> = commands.into_iter().flatten().filter(has_filter).map(|c| c.op.op_type()).collect();
        assert_eq!(on_filters.iter().filter(|op| **op == "Conv2D").count(), 20);
        assert!(on_filters.iter().all(|op| *op == "Cast" || op.starts_with("Conv2D")), "{on_filters:?}");
        assert!(commands.into_iter().flatten().all(|command| command.op.op_type() != "Transpose"));
        let copies_vector = |c: &&jumar::passes::Command| {
            c.op.op_type() == "TensorMove" && matches!(&c.outputs[0], Operand::Device(ty, _) if ty.numel() > 1)
        };
        assert_eq!(commands[1].iter().find(copies_vector), None, "the update runs in place");
    }
}

#[test]
fn an_evaluator_reads_the_weights_as_they_are_now() {
    let (device, inference) = (device(CHIPS[1]), model(Network::for_inference()).graph);
    let mut trainer = trainer(&device, &Recipe::new(Optimizer::sgd(0.9), 0.1));
    let mut evaluator = trainer.evaluator(&inference).unwrap();
    let program = Pipeline::default().compile(&inference, &Target::new(device.chip())).unwrap();
    let on_host_weights = Executable::load(program, &device).unwrap();
    for step in 0..2 {
        train(&mut trainer, step..step + 1);
        let inputs = trainer.weights().unwrap().into_iter().chain(batch(9)).collect();
        assert_eq!(trainer.evaluate(&mut evaluator, &batch(9)).unwrap(), on_host_weights.run(&inputs).unwrap());
    }
}

#[test]
fn optimisation_does_not_change_what_is_learnt() {
    let [recipe, _] = recipes();
    let net = Network::for_training(0);
    let logits =
        net.input("x", DType::F32, [4, 3, 4, 4]).conv("conv", Conv::new(20, 3)).tanh().flatten().linear("fc", 3);
    net.output("loss", logits.cross_entropy(net.input("labels", DType::I64, [4])));
    let model = net.finish().unwrap();
    let [fast, plain] = [Pipeline::default(), Pipeline::unoptimized()].map(|pipeline| {
        train(&mut Trainer::new(&device(CHIPS[0]), &model, &recipe.clone().pipeline(pipeline)).unwrap(), 0..5)
    });
    assert!(fast.iter().zip(&plain).all(|(fast, plain)| (fast - plain).abs() < 2e-3), "{fast:?} {plain:?}");
}

#[test]
fn each_step_drops_other_elements() {
    let mut trainer = trainer(&device(CHIPS[1]), &Recipe::new(Optimizer::sgd(0.0), 0.0));
    assert_ne!(train(&mut trainer, 0..1), train(&mut trainer, 0..1));
}
