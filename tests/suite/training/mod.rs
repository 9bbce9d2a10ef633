//! The Rust API for training. `tests/python/rust` holds it to PyTorch's numbers.

mod autodiff;
mod checkpoints;
mod extensions;
mod faults;
mod host;
mod loss_scaling;
mod residence;
mod traffic;

use jumar::nn::{Conv, Model, Network};
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{DType, Device, Literal, Tensors};

const CHIPS: [&str; 2] = ["Ascend910A", "Ascend910B2"];

/// Every kind of state: padded filters and matrices, running statistics and a random seed.
fn model(net: Network) -> Model {
    let x = net.input("x", DType::F32, [4, 3, 4, 4]);
    let logits = x.conv("conv", Conv::new(20, 3)).batch_norm("bn").relu().flatten().dropout(0.25).linear("fc", 3);
    net.output("loss", logits.cross_entropy(net.input("labels", DType::I64, [4])));
    net.output("logits", logits);
    net.finish().unwrap()
}

pub fn batch(seed: u64) -> Tensors {
    let mut random = fastrand::Rng::with_seed(seed);
    let x = Literal::new(DType::F32, [4, 3, 4, 4], (0..192).map(|_| random.f32() - 0.5)).unwrap();
    Tensors::from([("x".into(), x), ("labels".into(), Literal::vector(DType::I64, (0..4).map(|_| random.i64(0..3))))])
}

pub fn recipes() -> [Recipe; 2] {
    let sgd = Optimizer::Sgd { momentum: 0.9, weight_decay: 0.01, nesterov: true };
    [sgd, Optimizer::adamw(0.1)].map(|optimizer| {
        let recipe = Recipe::new(optimizer, 0.01).without_decay(|name| name.ends_with("bias")).clip_norm(1.0);
        recipe.mixed_precision(DType::F16).loss_scaling(64.0, 3)
    })
}

pub fn device(chip: &str) -> Device {
    Device::emulator(chip.parse().unwrap()).unwrap()
}

pub fn trainer(device: &Device, recipe: &Recipe) -> Trainer {
    Trainer::new(device, &model(Network::for_training(1)), recipe).unwrap()
}

/// Takes the steps whose numbers these are, each on its own batch.
pub fn train(trainer: &mut Trainer, steps: std::ops::Range<u64>) -> Vec<f32> {
    steps.map(|step| trainer.step(&batch(step)).unwrap()).collect()
}

/// All that a checkpoint holds.
pub fn state(trainer: &Trainer) -> Tensors {
    let file = tempfile::NamedTempFile::new().unwrap();
    trainer.save(file.path()).unwrap();
    jumar::files::read_tensors(file.path()).unwrap()
}

fn numbers(tensor: &Literal) -> Vec<f32> {
    tensor.elements().map(|number| number.as_f64() as f32).collect()
}
