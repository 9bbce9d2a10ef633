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
