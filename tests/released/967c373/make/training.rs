//! What the checkpoints were trained with. `expected.py` has the same in PyTorch.

use jumar::nn::{Conv, Network};
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{DType, Device, Literal, Tensors};

pub const CHECKPOINTS: [&str; 3] = ["sgd", "adamw", "sgd-float16"];
pub const STEPS_TAKEN: u64 = 3;

/// Its state has padded filters and matrices, running statistics and a random seed.
pub fn trainer(checkpoint: &str, weights_seed: u64) -> Trainer {
    let net = Network::for_training(weights_seed);
    let x = net.input("x", DType::F32, [4, 3, 4, 4]);
    let logits = x.conv("conv", Conv::new(6, 3).without_bias()).batch_norm("bn").tanh().flatten().linear("fc", 3);
    net.output("loss", logits.cross_entropy(net.input("labels", DType::I64, [4])));
    // PyTorch draws other bits, so the loss does not depend on them.
    net.output("dropped", x.dropout(0.5));

    let sgd = Recipe::new(Optimizer::Sgd { momentum: 0.9, weight_decay: 0.01, nesterov: false }, 0.5);
    let (chip, recipe) = match checkpoint {
        "sgd" => ("Ascend910B2", sgd),
        "adamw" => ("Ascend910B2", Recipe::new(Optimizer::adamw(0.1), 0.5)),
        "sgd-float16" => ("Ascend910A", sgd.mixed_precision(DType::F16).loss_scaling(64.0, 2)),
        _ => panic!("no checkpoint is called {checkpoint}"),
    };
    Trainer::new(&Device::emulator(chip.parse().unwrap()).unwrap(), &net.finish().unwrap(), &recipe).unwrap()
}

pub fn batch(step: u64) -> Tensors {
    let x = (0..192).map(|at| ((at * at + 31 * at * step + step) % 67) as f64 / 32.0 - 1.0);
    let labels = Literal::vector(DType::I64, (0..4).map(|at| ((at + step) % 3) as i64));
    Tensors::from([("x".into(), Literal::new(DType::F32, [4, 3, 4, 4], x).unwrap()), ("labels".into(), labels)])
}
