//! Audits one steady training step of ResNet-18 on an emulator that counts commands and computes nothing.
//!
//!     cargo run --release --example resnet18 [CHIP] [sgd|adamw]
//!
//! `benches/eager_step.py` audits the same step of eager torch_npu.

mod model;

use std::error::Error;
use std::fs::File;
use std::io::BufReader;
use std::process::ExitCode;

use jumar::emulator::{Audit, Emulator};
use jumar::train::{Optimizer, Recipe, Trainer};
use jumar::{Chip, DType, Device, Literal, Tensors};

const BATCH: i64 = 32;
const SIDE: i64 = 224;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let chip: Chip = args.next().map_or(Ok(Chip::default()), |name| name.parse())?;
    let (emulator, trace) = (Emulator::dry(chip.name)?, tempfile::NamedTempFile::new()?);
    emulator.trace_to(trace.path());
    let optimizer = match args.next().as_deref() {
        None | Some("sgd") => Optimizer::Sgd { momentum: 0.9, weight_decay: 1e-4, nesterov: false },
        Some("adamw") => Optimizer::adamw(0.01),
        Some(other) => return Err(format!("the optimiser must be sgd or adamw, not `{other}`").into()),
    };
    let recipe = Recipe::new(optimizer, 0.01).clip_norm(1.0).mixed_precision(DType::F16);
    let mut trainer = Trainer::new(&Device::on_emulator(&emulator)?, &model::resnet18(BATCH, SIDE)?, &recipe)?;

    let images =
        Literal::from_bytes(DType::F32, [BATCH, 3, SIDE, SIDE], vec![0; (4 * BATCH * 3 * SIDE * SIDE) as usize])?;
    let batch = Tensors::from([("images".into(), images), ("labels".into(), Literal::vector(DType::I64, 0..BATCH))]);
    trainer.step(&batch)?;
    emulator.mark("resnet18")?;
    trainer.step(&batch)?;
    trainer.synchronize()?;
    emulator.mark("")?;
    println!("{}", Audit::read(BufReader::new(File::open(trace.path())?))?);
    Ok(())
}
