use std::fs;

use jumar::files;

use super::*;

#[test]
fn resuming_gives_the_same_bits_as_not_stopping() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (chip, recipe) in CHIPS.iter().flat_map(|chip| recipes().map(|recipe| (chip, recipe))) {
        let mut unbroken = trainer(&device(chip), &recipe);
        train(&mut unbroken, 0..2);
        unbroken.set_learning_rate(0.003).unwrap();
        train(&mut unbroken, 2..4);
        unbroken.save(file.path()).unwrap();

        let mut resumed = Trainer::new(&device(chip), &model(Network::for_training(2)), &recipe).unwrap();
        resumed.load(file.path()).unwrap();
        assert_eq!(resumed.steps(), 4);
        let halfway = resumed.weights().unwrap();
        assert_eq!(train(&mut resumed, 4..8), train(&mut unbroken, 4..8));
        assert_eq!(state(&resumed), state(&unbroken));
        assert!(resumed.weights().unwrap().iter().all(|(name, weight)| *weight != halfway[name]));
    }
}

#[test]
fn a_checkpoint_moves_between_chips() {
    let (file, [recipe, _]) = (tempfile::NamedTempFile::new().unwrap(), recipes());
    let [mut first, mut second] = CHIPS.map(|chip| trainer(&device(chip), &recipe));
    train(&mut first, 0..2);
    first.save(file.path()).unwrap();
    second.load(file.path()).unwrap();
    assert_eq!(state(&second), state(&first));
}

#[test]
fn a_state_dict_in_half_precision_starts_training_afresh() {
    let (file, [_, recipe]) = (tempfile::NamedTempFile::new().unwrap(), recipes());
    let mut start = model(Network::for_training(5));
    let retyped = |tensor: &Literal, dtype| Literal::new(dtype, &tensor.ty().shape, tensor.elements()).unwrap();
    let mut halves: Tensors = start.weights.iter().map(|(name, w)| (name.clone(), retyped(w, DType::F16))).collect();
    start.weights = halves.iter().map(|(name, w)| (name.clone(), retyped(w, DType::F32))).collect();
    halves.insert("bn.num_batches_tracked".into(), Literal::scalar(DType::I64, 7));
    files::write_tensors(file.path(), &halves).unwrap();

    let mut used = trainer(&device(CHIPS[0]), &recipe);
    train(&mut used, 0..2);
    used.load(file.path()).unwrap();
    assert_eq!(state(&used), state(&Trainer::new(&device(CHIPS[0]), &start, &recipe).unwrap()));
}

#[test]
fn a_bad_file_is_refused_by_name_and_changes_nothing() {
    let (folder, [sgd, adamw]) = (tempfile::tempdir().unwrap(), recipes());
    let path = folder.path().join("bad.safetensors");
    let (other, mut trainer) = (trainer(&device(CHIPS[1]), &sgd), trainer(&device(CHIPS[1]), &adamw));
    trainer.save(&path).unwrap();
    let (good, tensors) = (fs::read(&path).unwrap(), state(&trainer));
    train(&mut trainer, 0..2);
    let before = state(&trainer);
    let mut refuses = |expected: &str| {
        let message = trainer.load(&path).unwrap_err().to_string();
        assert!(message.contains("bad.safetensors: ") && message.contains(expected), "{message}");
        assert_eq!(state(&trainer), before);
    };

    let mut flipped = good.clone();
    let weight = tensors["fc.weight"].bytes();
    flipped[good.windows(weight.len()).position(|bytes| bytes == weight).unwrap() + 9] ^= 1;
    let mut newer = good.clone();
    let version = br#"version\":1"#;
    newer[good.windows(version.len()).position(|bytes| bytes == version).unwrap() + version.len() - 1] = b'2';
    for (bytes, expected) in [
        (&flipped[..], "`fc.weight` is damaged"),
        (&newer[..], "of version 2"),
        (&good[..good.len() - 1], "is cut short"),
        (&[][..], "not a whole safetensors file"),
    ] {
        fs::write(&path, bytes).unwrap();
        refuses(expected);
    }
    for (name, tensor, expected) in [
        ("fc.bias", None, "`fc.bias` is missing"),
        ("fc.bias", Some(Literal::vector(DType::F32, [0; 4])), "`fc.bias` is f32[4], but the trainer has f32[3]"),
        ("fc2.bias", Some(Literal::vector(DType::F32, [0; 3])), "`fc2.bias` is not a tensor of the trainer"),
        ("optimizer.learning_rate", Some(Literal::scalar(DType::F32, -1.0)), "the learning rate must be"),
        ("optimizer.steps", Some(Literal::scalar(DType::I64, -1)), "`optimizer.steps` is -1"),
        ("optimizer.loss_scale", Some(Literal::vector(DType::F32, [f32::NAN])), "`optimizer.loss_scale` is NaN"),
    ] {
        let mut changed = tensors.clone();
        changed.remove(name);
        changed.extend(tensor.map(|tensor| (name.to_owned(), tensor)));
        files::write_tensors(&path, &changed).unwrap();
        refuses(expected);
    }
    other.save(&path).unwrap();
    refuses("`optimizer.beta1_power` is missing");
}

#[test]
fn damage_to_any_byte_is_refused_or_harmless() {
    let net = Network::for_training(0);
    net.output("loss", net.input("x", DType::F32, [1, 2]).linear("fc", 1).sum([], false));
    let recipe = Recipe::new(Optimizer::sgd(0.9), 0.1);
    let mut trainer = Trainer::new(&device(CHIPS[1]), &net.finish().unwrap(), &recipe).unwrap();
    let (file, weights) = (tempfile::NamedTempFile::new().unwrap(), trainer.weights().unwrap());
    trainer.save(file.path()).unwrap();
    let (good, mut refused) = (fs::read(file.path()).unwrap(), 0);
    for position in 0..good.len() {
        let mut damaged = good.clone();
        damaged[position] ^= 1 << (position % 8);
        fs::write(file.path(), damaged).unwrap();
        refused += usize::from(trainer.load(file.path()).is_err());
        assert_eq!((&trainer.weights().unwrap(), trainer.steps(), trainer.learning_rate()), (&weights, 0, 0.1));
    }
    // Without its key the seal is not found, and the tensors are whole.
    assert!(good.len() - refused <= "jumar".len(), "{refused} of {}", good.len());
}

#[test]
fn a_save_that_fails_leaves_the_old_file() {
    let (folder, emulator) = (tempfile::tempdir().unwrap(), jumar::emulator::Emulator::new(CHIPS[1]).unwrap());
    let (path, mut trainer) =
        (folder.path().join("only"), trainer(&Device::on_emulator(&emulator).unwrap(), &recipes()[0]));
    trainer.save(&path).unwrap();
    let old = fs::read(&path).unwrap();
    train(&mut trainer, 0..1);
    emulator.fail_call(Some(10));
    trainer.save(&path).unwrap_err();
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(folder.path()).unwrap().count()), (old, 1));
}
