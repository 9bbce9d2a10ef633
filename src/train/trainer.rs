//! Running the steps.

use std::sync::Arc;

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{Graph, Literal, Stage};
use jumar_passes::Program;

use super::Recipe;
use super::layout::Layout;
use super::runner::Runner;
use super::state::{self, Directory, State};
use super::step::{self, GRADIENTS, LOSS, LOSS_SCALE};
use super::update::LEARNING_RATE;
use crate::nn::Model;
use crate::{Device, Error, Executable, Result, Tensors};

/// How many learning rates can be queued before a change of rate has to wait for the device.
const RATE_SLOTS: usize = 64;
/// Room for one rate and the slack that kernels need after it.
const RATE_STRIDE: usize = 64;

/// What replicas share.
#[derive(Debug)]
pub(super) struct Plan {
    pub recipe: Recipe,
    pub directory: Directory,
    layout: Layout,
}

/// A model in training on one device. The [module](super) has an example.
#[derive(Debug)]
pub struct Trainer {
    pub(super) plan: Arc<Plan>,
    pub(super) state: State,
    pub(super) steps: u64,
    /// Whether there are gradients that have not been applied.
    pub(super) has_gradients: bool,
    has_outputs: bool,
    runner: Runner,
    stream: Stream,
    learning_rate: f32,
    /// A new rate goes into the next slot, since queued updates may yet read the earlier ones.
    rates: Memory,
    rate_slot: usize,
}

/// A graph that runs on a trainer's weights where they are. [`Trainer::evaluator`] makes one.
#[derive(Debug)]
pub struct Evaluator {
    plan: Arc<Plan>,
    runner: Runner,
}

impl Trainer {
    /// Compiles the step that minimises the model's output `loss`, and moves its weights to the device.
    pub fn new(device: &Device, model: &Model, recipe: &Recipe) -> Result<Self> {
        let (program, layout) = step::compile(model, recipe, device.chip())?;
        let plan = Plan { recipe: recipe.clone(), directory: Directory::new(&layout, recipe), layout };
        Self::with_plan(Arc::new(plan), Arc::new(Executable::load(program, device)?), &model.weights)
    }

    /// Trains on one batch, and returns the loss that the weights had before. The update may still be running then.
    pub fn step(&mut self, batch: &Tensors) -> Result<f32> {
        let loss = self.compute_gradients(batch)?;
        self.apply_gradients().map(|()| loss)
    }

    /// The learning rate of the next update.
    pub fn learning_rate(&self) -> f32 {
        self.learning_rate
    }

    /// Sets the learning rate of the updates to come. It compiles nothing, and leaves queued updates their own rate.
    pub fn set_learning_rate(&mut self, rate: f32) -> Result<()> {
        self.plan.recipe.optimizer.check_rate(rate)?;
        if rate != self.learning_rate {
            let slot = (self.rate_slot + 1) % RATE_SLOTS;
            if slot == 0 {
                self.synchronize()?;
            }
            self.rates.write(slot * RATE_STRIDE, &rate.to_le_bytes())?;
            (self.learning_rate, self.rate_slot) = (rate, slot);
        }
        Ok(())
    }

    /// How many steps there have been, those that loss scaling skipped included. A checkpoint keeps it.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// What the next loss is multiplied by: 1 unless training is in float16.
    pub fn loss_scale(&self) -> Result<f32> {
        self.synchronize()?;
        self.plan
            .directory
            .optimizer
            .get(LOSS_SCALE)
            .map_or(Ok(1.0), |slot| Ok(only_number(&self.state.read_one(slot)?)))
    }

    /// The parameters and buffers, in plain layouts.
    pub fn weights(&self) -> Result<Tensors> {
        self.synchronize()?;
        self.state.read(&self.plan.directory.weights)
    }

    /// The model's outputs for the last batch.
    pub fn outputs(&self) -> Result<Tensors> {
        self.download(|_| true)
    }

    /// The compiled step, for a [`Report`](crate::Report). Its backward stage is the update.
    pub fn program(&self) -> &Program {
        self.runner.executable.program()
    }

    /// Compiles another graph over the same weights, in the same precision: as a rule the network for inference.
    pub fn evaluator(&self, graph: &Graph) -> Result<Evaluator> {
        let (Plan { recipe, layout, directory }, device) = (&*self.plan, self.runner.executable.device());
        let executable = Executable::load(step::compile_reader(graph, layout, recipe, device.chip())?, device)?;
        Ok(Evaluator { plan: self.plan.clone(), runner: Runner::new(executable.into(), |name| directory.holds(name))? })
    }

    /// Runs an evaluator of this trainer, or of a replica, on the weights as they are now.
    pub fn evaluate(&self, evaluator: &mut Evaluator, batch: &Tensors) -> Result<Tensors> {
        if !Arc::ptr_eq(&self.plan, &evaluator.plan) {
            return Err(Error::Misuse("the evaluator was made by another trainer".into()));
        }
        let runner = &evaluator.runner;
        runner.upload(batch)?;
        // SAFETY: the state has the layout that the evaluator was compiled for, and the wait follows even a failure.
        let launched = unsafe { runner.launch(Stage::Forward, &self.stream, |name| self.state.address(name)) };
        launched.and(runner.executable.synchronize(Stage::Forward, &self.stream))?;
        runner.download(|_| true)
    }

    fn with_plan(plan: Arc<Plan>, executable: Arc<Executable>, weights: &Tensors) -> Result<Self> {
        let (device, learning_rate) = (executable.device().clone(), plan.recipe.learning_rate);
        let rates = device.allocate((RATE_SLOTS * RATE_STRIDE) as u64, "the learning rate")?;
        rates.write(0, &learning_rate.to_le_bytes())?;
        Ok(Self {
            state: State::new(&device, &plan.directory, weights)?,
            runner: Runner::new(executable, |name| name == LEARNING_RATE || plan.directory.holds(name))?,
            stream: device.stream()?,
            plan,
            steps: 0,
            has_gradients: false,
            has_outputs: false,
            learning_rate,
            rates,
            rate_slot: 0,
        })
    }

    fn download(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Tensors> {
        if !self.has_outputs {
            return Err(Error::Misuse("no batch has been run yet".into()));
        }
        self.synchronize()?;
        self.runner.download(is_wanted)
    }
}

/// The parts of a step, for a host framework that has its own streams, memory or all-reduce.
impl Trainer {
    /// Runs forward and backward on one batch, and returns the loss. Of the weights only the buffers change.
    pub fn compute_gradients(&mut self, batch: &Tensors) -> Result<f32> {
        self.synchronize()?;
        self.runner.upload(batch)?;
        // SAFETY: no address is the caller's.
        unsafe { self.launch_forward(&[]) }?;
        self.loss().inspect_err(|_| (self.has_gradients, self.has_outputs) = (false, false))
    }

    /// Like [`compute_gradients`](Self::compute_gradients) for a batch that is already on the device. It only queues.
    ///
    /// # Safety
    /// Each address must hold its input as [`Executable::launch`] requires, until the stream has run the work.
    pub unsafe fn launch_gradients(&mut self, batch: &[(&str, Address)]) -> Result<()> {
        self.runner.check_addresses(batch)?;
        // SAFETY: the caller's promise.
        unsafe { self.launch_forward(batch) }
    }

    /// Queues the update from the gradients as they are when it runs, and returns without waiting.
    pub fn apply_gradients(&mut self) -> Result<()> {
        self.require_gradients()?;
        let rate = self.rates.address().offset(self.rate_slot * RATE_STRIDE);
        let elsewhere = |name: &str| if name == LEARNING_RATE { Some(rate) } else { self.state.address(name) };
        // SAFETY: all of the memory is the trainer's, which waits for the stream before it reads, writes or frees any.
        unsafe { self.runner.launch(Stage::Backward, &self.stream, elsewhere) }?;
        (self.steps, self.has_gradients) = (self.steps + 1, false);
        Ok(())
    }

    /// Waits, and returns the loss of the last batch.
    pub fn loss(&self) -> Result<f32> {
        Ok(only_number(&self.download(|name| name == LOSS)?[LOSS]))
    }

    /// The one vector of float32 that holds every gradient, and its length: what an all-reduce should average.
    /// Replicas, and trainers of one model, recipe and chip, lay it out alike.
    pub fn gradient_buffer(&self) -> (Address, usize) {
        (self.state.address(GRADIENTS).unwrap_or_default(), self.plan.layout.gradients().numel() as usize)
    }

    /// The gradient of each parameter that has one, in a plain layout and times the [loss scale](Self::loss_scale).
    pub fn gradients(&self) -> Result<Tensors> {
        self.require_gradients().and(self.synchronize())?;
        self.state.read(&self.plan.directory.gradients)
    }

    /// Replaces the [gradients](Self::gradients) before they are applied.
    pub fn set_gradients(&mut self, gradients: &Tensors) -> Result<()> {
        let (slots, mut given) = (&self.plan.directory.gradients, gradients.clone());
        let gradients = state::take(slots, &mut given)?;
        state::refuse_rest(&given).and(self.require_gradients()).and(self.synchronize())?;
        self.state.write(slots, &gradients)
    }

    /// Queues all further work on `stream`, which may be [borrowed](Device::borrow_stream) from the host.
    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        if stream.device() != self.stream.device() {
            return Err(Error::Misuse("the stream is of another device".into()));
        }
        self.synchronize()?;
        self.stream = stream;
        Ok(())
    }

    /// Waits for all that is queued. A kernel's fault surfaces here.
    pub fn synchronize(&self) -> Result<()> {
        let stage = if self.has_gradients { Stage::Forward } else { Stage::Backward };
        self.runner.executable.synchronize(stage, &self.stream)
    }

    /// A trainer with a copy of this one's state and a stream of its own, which shares its compiled program. It can
    /// go to another thread. `seed` seeds its random ops.
    pub fn replica(&self, seed: u32) -> Result<Self> {
        let mut snapshot = self.snapshot()?;
        snapshot.insert(step::SEED.to_owned(), state::first_seed(seed));
        let mut replica = Self::with_plan(self.plan.clone(), self.runner.executable.clone(), &Tensors::new())?;
        replica.restore(snapshot).map(|()| replica)
    }

    /// # Safety
    /// As for [`launch_gradients`](Self::launch_gradients).
    unsafe fn launch_forward(&mut self, batch: &[(&str, Address)]) -> Result<()> {
        (self.has_gradients, self.has_outputs) = (false, false);
        let given = |name: &str| batch.iter().find(|(own, _)| *own == name).map(|&(_, address)| address);
        // SAFETY: the caller vouches for the batch, and the rest is the trainer's.
        unsafe { self.runner.launch(Stage::Forward, &self.stream, |name| given(name).or(self.state.address(name))) }?;
        (self.has_gradients, self.has_outputs) = (true, true);
        Ok(())
    }

    fn require_gradients(&self) -> Result<()> {
        if self.has_gradients {
            Ok(())
        } else {
            Err(Error::Misuse("there are no gradients since the last update".into()))
        }
    }
}

impl Drop for Trainer {
    /// Queued work uses the trainer's memory, and a borrowed stream would not wait for it.
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
    }
}

pub(super) fn only_number(tensor: &Literal) -> f32 {
    tensor.elements().next().map_or(f32::NAN, |number| number.as_f64() as f32)
}
