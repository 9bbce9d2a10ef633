//! What the gradients and the update cost, by the emulator's audit.

use std::io::BufReader;

use jumar::emulator::{Audit, Emulator, Section};
use jumar::nn::Init;

use super::*;

const KERNEL_CHIPS: [&str; 2] = ["Ascend910B2", "Ascend950PR_9599"];
const SGD: Optimizer = Optimizer::Sgd { momentum: 0.9, weight_decay: 0.01, nesterov: true };
const WIDTH: i64 = 512;

fn with_everything(optimizer: Optimizer) -> Recipe {
    let recipe = Recipe::new(optimizer, 0.01).without_decay(|name| name.ends_with("bias"));
    recipe.clip_norm(1.0).mixed_precision(DType::F16)
}

/// A trainer on a dry emulator, of a model whose activations are nothing beside its weights.
struct Bench {
    emulator: Emulator,
    trainer: Trainer,
    batch: Tensors,
    weight_bytes: u64,
}

impl Bench {
    fn new(chip: &str, recipe: &Recipe) -> Self {
        let net = Network::for_training(0);
        let x = net.input("x", DType::F32, [2, WIDTH]);
        let y = (0..8).fold(x, |x, layer| x.linear(&format!("fc{layer}"), WIDTH).tanh());
        net.output("loss", y.mse_loss(x));
        let (model, emulator) = (net.finish().unwrap(), Emulator::dry(chip).unwrap());
        let mut trainer = Trainer::new(&Device::on_emulator(&emulator).unwrap(), &model, recipe).unwrap();
        let x = Literal::new(DType::F32, [2, WIDTH], [0; 2 * WIDTH as usize]).unwrap();
        let batch = Tensors::from([("x".into(), x)]);
        trainer.step(&batch).unwrap();
        let weight_bytes = model.weights.values().map(|weight| weight.ty().bytes()).sum();
        Self { emulator, trainer, batch, weight_bytes }
    }

    /// The audits of computing the gradients, and of the update.
    fn step(&mut self) -> [Section; 2] {
        let trace = tempfile::NamedTempFile::new().unwrap();
        self.emulator.trace_to(trace.path());
        self.emulator.mark("gradients").unwrap();
        self.trainer.compute_gradients(&self.batch).unwrap();
        self.emulator.mark("update").unwrap();
        self.trainer.apply_gradients().and_then(|()| self.trainer.synchronize()).unwrap();
        self.emulator.mark("").unwrap();
        Audit::read(BufReader::new(trace.reopen().unwrap())).unwrap().sections.try_into().unwrap()
    }

    /// In multiples of the size of all weights.
    fn relative(&self, bytes: u64) -> f64 {
        bytes as f64 / self.weight_bytes as f64
    }
}

#[test]
fn the_update_reads_and_writes_each_vector_once_in_four_launches() {
    // Weights and moments are read and written. Gradients are read, and once more for their norm.
    let cases = [
        (Recipe::new(SGD, 0.01), 2 * 2 + 1),
        (with_everything(SGD), 2 * 2 + 2),
        (Recipe::new(Optimizer::adamw(0.1), 0.01), 3 * 2 + 1),
        (with_everything(Optimizer::adamw(0.1)), 3 * 2 + 2),
    ];
    for (chip, (recipe, passes)) in KERNEL_CHIPS.into_iter().flat_map(|chip| cases.iter().map(move |it| (chip, it))) {
        let mut bench = Bench::new(chip, recipe);
        let [_, update] = bench.step();
        assert!((bench.relative(update.traffic_bytes) - f64::from(*passes)).abs() < 0.01, "{chip}: {update:?}");
        assert!(update.launches <= 4, "{chip}: {update:?}");
        assert_eq!(bench.trainer.replay_obstacle(), None, "{chip}");
    }
}

#[test]
fn a_step_holds_and_writes_the_gradients_once() {
    for chip in KERNEL_CHIPS {
        let mut bench = Bench::new(chip, &Recipe::new(Optimizer::adamw(0.1), 0.01).clip_norm(1.0));
        let [gradients, _] = bench.step();
        // Forward and backward read the weights, and backward writes the gradients.
        assert!(bench.relative(gradients.traffic_bytes) < 3.1, "{chip}: {gradients:?}");
        // The weights, two moments and the gradients.
        let peak = bench.relative(bench.emulator.counters().peak_bytes as u64);
        assert!((4.0..4.1).contains(&peak), "{chip}: {peak}");
    }
}

#[test]
fn a_new_learning_rate_costs_one_copy_of_four_bytes() {
    for chip in KERNEL_CHIPS {
        let mut bench = Bench::new(chip, &with_everything(Optimizer::adamw(0.1)));
        let mut cost_at = |rate: f32| {
            let before = bench.emulator.counters();
            bench.trainer.set_learning_rate(rate).and_then(|()| bench.trainer.step(&bench.batch)).unwrap();
            let after = bench.emulator.counters();
            assert_eq!((after.allocations, after.live_handles), (before.allocations, before.live_handles));
            (after.launches - before.launches, after.host_copy_bytes - before.host_copy_bytes)
        };
        let (launches, bytes) = cost_at(0.01);
        assert_eq!([0.02, 0.003].map(cost_at), [(launches, bytes + 4); 2], "{chip}");
    }
}

#[test]
fn generated_kernels_can_be_switched_off() {
    for chip in KERNEL_CHIPS {
        let sections = Bench::new(chip, &with_everything(Optimizer::adamw(0.1)).without_generated_kernels()).step();
        assert_eq!(sections.map(|section| section.generated_kernels), [0, 0], "{chip}");
    }
}

#[test]
fn the_gradient_buffer_holds_each_gradient_and_zeros_between_them() {
    // Sizes that end inside a block of 32 bytes, on one, and on a multiple of 64 bytes.
    let (net, sizes) = (Network::for_training(0), [0, 3, 8, 16, 1, 21]);
    let term = |size: i64| {
        (net.parameter(&format!("w{size}"), [size], Init::Constant(0.5)).pow(2) * size as f64).sum([], false)
    };
    net.output("loss", sizes.map(term).into_iter().reduce(|left, right| left + right).unwrap());
    let model = net.finish().unwrap();
    let with_gap =
        |size: i64| (0..(size as u64).next_multiple_of(16) as i64).map(move |at| if at < size { size } else { 0 });
    let expected: Vec<f32> = sizes.into_iter().flat_map(with_gap).map(|gradient| gradient as f32).collect();

    for chip in [CHIPS[0]].into_iter().chain(KERNEL_CHIPS) {
        let recipe = Recipe::new(Optimizer::sgd(0.0), 0.0).mixed_precision(DType::F16).loss_scaling(1.0, 100);
        let device = device(chip);
        let mut trainer = Trainer::new(&device, &model, &recipe).unwrap();
        trainer.step(&Tensors::new()).and_then(|_| trainer.compute_gradients(&Tensors::new())).unwrap();
        let (address, length) = trainer.gradient_buffer();
        let (copy, stream) = (device.allocate(4 * length as u64, "a copy").unwrap(), device.stream().unwrap());
        // SAFETY: both buffers have this length, and outlive the wait.
        unsafe { stream.bind().unwrap().copy(copy.address(), address, 4 * length) }.unwrap();
        stream.synchronize().unwrap();
        let mut bytes = vec![0; 4 * length];
        copy.read(0, &mut bytes).unwrap();
        assert_eq!(numbers(&Literal::from_bytes(DType::F32, [length as i64], bytes).unwrap()), expected, "{chip}");
    }
}
