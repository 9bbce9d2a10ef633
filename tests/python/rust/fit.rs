//! The Rust half of `test_trainer.py`: `fit FOLDER MODEL RECIPE CHIP`.
//!
//! It loads `start.safetensors`, takes a step for each `batch-N.safetensors` at a falling learning rate, prints the
//! losses, and writes `end.safetensors`. With no arguments it lists the ops with gradients, for `test_gradients.py`.

use std::error::Error;
use std::path::Path;

use jumar::ir::Op;
use jumar::nn::{Conv, Init, Network, Tensor};
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{DType, Device, files};

fn convolutional(x: Tensor<'_>) -> Tensor<'_> {
    let x = x.conv("conv1", Conv::new(12, 3).padding(1).without_bias()).batch_norm("bn").silu().max_pool2d(2, 2, 0);
    let x = x + x.conv("grouped", Conv::new(12, 3).padding(2).dilation(2).groups(3)).tanh();
    x.conv("conv2", Conv::new(20, 3).stride(2).padding(1)).gelu().avg_pool2d(2, 2, 0).flatten().linear("fc", 5)
}

fn attention(tokens: Tensor<'_>) -> Tensor<'_> {
    let net = tokens.network();
    let _ = net.parameter("unused", [3], Init::Constant(1.0));
    let x = tokens.embedding("embedding", 11, 16) + net.parameter("positions", [tokens.size(1), 16], Init::Normal(1.0));
    let packed = x.layer_norm("norm").linear_without_bias("qkv", 48);
    let [query, key, value] = [0, 16, 32].map(|start| packed.slice(-1, start..start + 16));
    let x = x + (query.matmul(key.transpose(1, 2)) / 4.0).softmax(-1).matmul(value);
    let gate = 1.0 - x.detach().sigmoid();
    x.cat(&[x * gate], -1).mean([1], false).linear("fc", 5)
}

fn recipe(name: &str) -> Recipe {
    let sgd = |nesterov| Optimizer::Sgd { momentum: 0.9, weight_decay: 0.01, nesterov };
    let exempt = |name: &str| name.ends_with("bias");
    if let Some(name) = name.strip_suffix("-vendor") {
        return recipe(name).without_generated_kernels();
    }
    match name {
        "sgd" => Recipe::new(sgd(false), 0.0),
        "nesterov" => Recipe::new(sgd(true), 0.0).clip_norm(0.5).without_decay(exempt),
        "adamw" => Recipe::new(Optimizer::adamw(0.1), 0.0),
        "adamw-clipped" => Recipe::new(Optimizer::adamw(0.1), 0.0).clip_norm(0.5).without_decay(exempt),
        "sgd-float16" => recipe("sgd").mixed_precision(DType::F16).loss_scaling(256.0, 8),
        "adamw-float16" => recipe("adamw-clipped").mixed_precision(DType::F16).loss_scaling(256.0, 8),
        "sgd-bfloat16" => recipe("sgd").mixed_precision(DType::BF16),
        _ => panic!("no recipe is called {name}"),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args.is_empty() {
        Op::all().into_iter().filter(|op| op.has_gradient()).for_each(|op| println!("{op}"));
        return Ok(());
    }
    let [folder, model, recipe_name, chip] = &args[..] else { return Err("four arguments are needed".into()) };
    let folder = Path::new(folder);
    let paths = (0..).map(|step| folder.join(format!("batch-{step}.safetensors"))).take_while(|path| path.exists());
    let batches = paths.map(files::read_tensors).collect::<Result<Vec<_>, _>>()?;

    let net = Network::for_training(0);
    let [x, labels] =
        ["x", "labels"].map(|name| net.input(name, batches[0][name].ty().dtype, &batches[0][name].ty().shape));
    let logits = if model == "attention" { attention(x) } else { convolutional(x) };
    net.output("loss", logits.cross_entropy(labels));

    let mut trainer = Trainer::new(&Device::emulator(chip.parse()?)?, &net.finish()?, &recipe(recipe_name))?;
    trainer.load(folder.join("start.safetensors"))?;
    for batch in &batches {
        trainer.set_learning_rate(0.02 * 0.95f32.powi(trainer.steps() as i32))?;
        println!("{}", trainer.step(batch)?);
    }
    Ok(trainer.save_weights(folder.join("end.safetensors"))?)
}
