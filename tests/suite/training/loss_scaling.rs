use super::*;

#[test]
fn an_overflow_changes_only_the_scale_and_the_running_statistics() {
    for (chip, recipe) in CHIPS.iter().flat_map(|chip| recipes().map(|recipe| (chip, recipe))) {
        let mut trainer = trainer(&device(chip), &recipe);
        train(&mut trainer, 0..1);
        let (file, mut before) = (tempfile::NamedTempFile::new().unwrap(), state(&trainer));
        before.insert("optimizer.loss_scale".into(), Literal::vector(DType::F32, [1 << 24]));
        jumar::files::write_tensors(file.path(), &before).unwrap();
        trainer.load(file.path()).unwrap();

        train(&mut trainer, 1..2);
        let changed: Vec<_> = state(&trainer).into_iter().filter(|(name, tensor)| before[name] != *tensor).collect();
        let counters = ["good_steps", "loss_scale", "random_seed", "steps"].map(|name| format!("optimizer.{name}"));
        let expected = [&["bn.running_mean".into(), "bn.running_var".into()], &counters[..]].concat();
        assert_eq!(changed.into_iter().map(|(name, _)| name).collect::<Vec<_>>(), expected, "on the {chip}");
        assert_eq!(trainer.loss_scale().unwrap(), (1 << 23) as f32);
    }
}

#[test]
fn the_scale_falls_until_steps_are_good_and_then_doubles_at_each_interval() {
    for chip in CHIPS {
        let [_, recipe] = recipes();
        let mut trainer = trainer(&device(chip), &recipe.loss_scaling(f64::from(1 << 20), 2));
        let (start, mut scales) = (trainer.weights().unwrap(), Vec::new());
        while trainer.weights().unwrap()["fc.weight"] == start["fc.weight"] {
            scales.push(trainer.loss_scale().unwrap());
            train(&mut trainer, 0..1);
        }
        assert!(scales.len() > 2 && scales.windows(2).all(|pair| pair[0] == 2.0 * pair[1]), "{scales:?}");
        assert!(trainer.weights().unwrap().values().flat_map(numbers).all(f32::is_finite));

        let mut trainer = super::trainer(&device(chip), &recipes()[0]);
        let scales = [0; 6].map(|_| (train(&mut trainer, 0..1), trainer.loss_scale().unwrap()).1);
        assert_eq!(scales, [64.0, 64.0, 128.0, 128.0, 128.0, 256.0]);
    }
}

/// The loss is `gain` times a product with inputs so small that no gradient of a weight is large.
fn faint(chip: &str, gain: f32, masks: bool) -> (Trainer, Tensors) {
    let net = Network::for_training(0);
    let y = net.input("x", DType::F32, [1, 2]).linear_without_bias("fc", 1);
    net.output("loss", y.sum([], false) * gain);
    if masks {
        net.output("masked", (y - 60000.0) * 4.0);
    }
    let recipe = Recipe::new(Optimizer::sgd(0.0), 0.1).mixed_precision(DType::F16).loss_scaling(1024.0, 100);
    let batch = Tensors::from([("x".into(), Literal::new(DType::F32, [1, 2], [1e-3, 2e-3]).unwrap())]);
    (Trainer::new(&device(chip), &net.finish().unwrap(), &recipe).unwrap(), batch)
}

#[test]
fn an_overflow_that_reaches_the_weights_only_faintly_is_seen_but_one_of_the_forward_pass_is_not() {
    for (chip, masks) in CHIPS.into_iter().flat_map(|chip| [(chip, false), (chip, true)]) {
        // 1024 and 512 times the gain are too much for float16, and 256 times is not.
        let (mut trainer, batch) = faint(chip, 200.0, masks);
        let scales = [0; 4].map(|_| trainer.step(&batch).and_then(|_| trainer.loss_scale()).unwrap());
        assert_eq!(scales, [512.0, 256.0, 256.0, 256.0], "on the {chip}");
    }
}

#[test]
fn an_overflow_on_one_rank_reaches_another_through_the_gradients() {
    for chip in CHIPS {
        let [(mut overflowing, batch), (mut other, _)] = [200.0, 1.0].map(|gain| faint(chip, gain, false));
        overflowing.compute_gradients(&batch).and(other.compute_gradients(&batch)).unwrap();
        let before = other.weights().unwrap();
        other.set_gradients(&overflowing.gradients().unwrap()).and_then(|()| other.apply_gradients()).unwrap();
        assert_eq!((other.weights().unwrap(), other.loss_scale().unwrap()), (before, 512.0), "on the {chip}");
    }
}

#[test]
fn a_910a_tells_of_saturation_once() {
    let device = device(CHIPS[0]);
    let program = crate::common::compile("jir 1\n%x = input : f16[1]\n%y = aten.mul(%x, %x)\noutput %y", device.chip());
    let (executable, stream) = (jumar::Executable::load(program, &device).unwrap(), device.stream().unwrap());
    for (x, overflows) in [(2.0, false), (300.0, true), (2.0, false)] {
        executable.run(&Tensors::from([("x".into(), Literal::vector(DType::F16, [x]))])).unwrap();
        assert_eq!(device.take_overflow(&stream).unwrap(), overflows);
    }
}
