//! Writes the checkpoints into the current folder. It is built as an example of the release.

mod training;

fn main() -> jumar::Result<()> {
    training::trainer("sgd", 1).save_weights("start.safetensors")?;
    for name in training::CHECKPOINTS {
        let mut trainer = training::trainer(name, 1);
        trainer.set_learning_rate(0.05)?;
        for step in 0..training::STEPS_TAKEN {
            trainer.step(&training::batch(step))?;
        }
        trainer.save(format!("{name}.safetensors"))?;
    }
    Ok(())
}
