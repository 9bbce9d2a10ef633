//! Trains a small convolutional network in mixed precision on the UCI handwritten digits, by E. Alpaydin and
//! C. Kaynak (see README.md). It runs on an NPU if CANN is installed, and otherwise on the emulator.

use std::error::Error;
use std::f32::consts::PI;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};
use jumar::nn::{Conv, Model, Network};
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{Chip, DType, Device, Literal, Tensors};

const EPOCHS: usize = 8;
const BATCH: usize = 32;
const LEARNING_RATE: f32 = 5e-3;

struct Digit {
    label: i64,
    pixels: Vec<f32>,
}

fn digits() -> impl Iterator<Item = Digit> {
    include_str!("digits.txt").lines().map(|line| {
        let mut numbers = line.chars().filter_map(|symbol| symbol.to_digit(17));
        Digit { label: numbers.next().unwrap_or(0).into(), pixels: numbers.map(|pixel| pixel as f32 / 16.0).collect() }
    })
}

fn batch(digits: &[Digit]) -> jumar::Result<Tensors> {
    let pixels = digits.iter().flat_map(|digit| digit.pixels.iter().copied());
    let images = Literal::new(DType::F32, [digits.len() as i64, 1, 8, 8], pixels)?;
    let labels = Literal::vector(DType::I64, digits.iter().map(|digit| digit.label));
    Ok(Tensors::from([("images".into(), images), ("labels".into(), labels)]))
}

fn model(net: Network, batch: usize) -> jumar::Result<Model> {
    let conv = |channels| Conv::new(channels, 3).padding(1).without_bias();
    let x = net.input("images", DType::F32, [batch as i64, 1, 8, 8]);
    let x = x.conv("conv1", conv(16)).batch_norm("bn1").relu();
    let x = x.conv("conv2", conv(32)).batch_norm("bn2").relu().max_pool2d(2, 2, 0);
    let logits = x.flatten().dropout(0.2).linear("fc", 10);
    if net.is_training() {
        net.output("loss", logits.cross_entropy(net.input("labels", DType::I64, [batch as i64])));
    } else {
        net.output("guesses", logits.argmax(1));
    }
    net.finish()
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let device = match std::env::args().nth(1) {
        Some(chip) => Device::open(chip.parse()?)?,
        None => Device::find(0)?.map_or_else(|| Device::emulator(Chip::default()), Ok)?,
    };
    let (mut training, mut held_out) = (Vec::new(), Vec::new());
    for (position, digit) in digits().enumerate() {
        if position % 5 == 0 { &mut held_out } else { &mut training }.push(digit);
    }
    println!("Training on {} digits, on {device}.", training.len());

    let recipe = Recipe::new(Optimizer::adamw(0.01), LEARNING_RATE).clip_norm(5.0).mixed_precision(DType::F16);
    let kernels = ProgressBar::no_length().with_style(ProgressStyle::with_template("{bar:40} kernel {pos}/{len}")?);
    let compiled = |done, total| {
        kernels.set_length(total as u64);
        kernels.set_position(done as u64);
    };
    let mut trainer = Trainer::new_with_progress(&device, &model(Network::for_training(0), BATCH)?, &recipe, compiled)?;
    kernels.finish_and_clear();
    let (batches, mut random) = (training.len() / BATCH, fastrand::Rng::with_seed(0));
    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}, {msg}, {eta} left")?;
    let progress = ProgressBar::new((EPOCHS * batches) as u64).with_style(style);
    for epoch in 1..=EPOCHS {
        random.shuffle(&mut training);
        let mut total = 0.0;
        for digits in training.chunks_exact(BATCH) {
            let done = trainer.steps() as f32 / (EPOCHS * batches) as f32;
            trainer.set_learning_rate(LEARNING_RATE * (1.0 + (PI * done).cos()) / 2.0)?;
            let loss = trainer.step(&batch(digits)?)?;
            total += loss;
            progress.set_message(format!("loss {loss:.3}"));
            progress.inc(1);
        }
        let (loss, scale) = (total / batches as f32, trainer.loss_scale()?);
        progress.suspend(|| println!("epoch {epoch}: mean loss {loss:.4}, loss scale {scale}"));
    }
    progress.finish_and_clear();

    let mut evaluator = trainer.evaluator(&model(Network::for_inference(), held_out.len())?.graph)?;
    let outputs = trainer.evaluate(&mut evaluator, &batch(&held_out)?)?;
    let right =
        outputs["guesses"].elements().zip(&held_out).filter(|(guess, digit)| guess.as_i64() == digit.label).count();
    println!("{right} of {} held-out digits are right.", held_out.len());
    println!("held-out accuracy: {:.2}%", 100.0 * right as f64 / held_out.len() as f64);
    Ok(())
}
