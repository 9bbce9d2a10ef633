//! Running the steps.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use jumar_acl::{Address, Memory, Stream};
use jumar_ir::{Graph, Literal, Stage};
use jumar_passes::Program;

use super::layout::Layout;
use super::runner::Runner;
use super::state::{self, Directory, State};
use super::step::{self, GRADIENTS, LOSS, LOSS_SCALE};
use super::update::LEARNING_RATE;
use super::{Recipe, saturation};
use crate::executor::blame;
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
    /// What [`Trainer::program`] shows, made when it is first asked for.
    in_two_stages: OnceLock<Program>,
}

/// How far the latest step has got. Waiting changes it, since that is when faults surface.
#[derive(Debug, Default)]
pub(super) struct Progress {
    has_outputs: Cell<bool>,
    /// Whether there are gradients that have not been applied.
    pub has_gradients: Cell<bool>,
    /// Since the last wait.
    queued_forward: Cell<bool>,
    queued_update: Cell<bool>,
    /// Whether an update or a load has failed halfway, and left some of the state old and some new.
    pub is_torn: Cell<bool>,
}

/// A model in training on one device. The [module](super) has an example.
///
/// A batch that fails changes no parameter, though it may have changed buffers. After an update that fails, or one that
/// was queued behind such a batch, the trainer neither steps nor saves until it has [loaded](Self::load) a checkpoint.
#[derive(Debug)]
pub struct Trainer {
    pub(super) plan: Arc<Plan>,
    pub(super) state: State,
    pub(super) steps: u64,
    pub(super) progress: Progress,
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
        Self::new_with_progress(device, model, recipe, |_, _| {})
    }

    /// Like [`new`](Self::new), and tells `progress` how many kernels are compiled and how many there are.
    /// On a real device one can take seconds.
    pub fn new_with_progress(
        device: &Device,
        model: &Model,
        recipe: &Recipe,
        progress: impl FnMut(usize, usize),
    ) -> Result<Self> {
        let (program, layout) = step::compile(model, recipe, device)?;
        let directory = Directory::new(&layout, recipe);
        let plan = Plan { recipe: recipe.clone(), directory, layout, in_two_stages: OnceLock::new() };
        let mut executable = Executable::load_with_progress(program, device, progress)?;
        saturation::watch(&mut executable);
        let executable = if recipe.replays { executable.with_replay() } else { executable };
        Self::with_plan(Arc::new(plan), Arc::new(executable), &model.weights)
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
        self.plan.in_two_stages.get_or_init(|| self.loaded_program().clone().with_update_as_backward())
    }

    /// Why a part of the step cannot be [replayed](Recipe::replay), and so is launched command by command.
    pub fn replay_obstacle(&self) -> Option<String> {
        [Stage::Forward, Stage::Update].into_iter().find_map(|stage| self.runner.executable.replay_obstacle(stage))
    }

    /// The same commands as they are loaded, with the update in [`Stage::Update`].
    #[doc(hidden)]
    pub fn loaded_program(&self) -> &Program {
        self.runner.executable.program()
    }

    /// Compiles another graph over the same weights, in the same precision: as a rule the network for inference.
    pub fn evaluator(&self, graph: &Graph) -> Result<Evaluator> {
        let (Plan { recipe, layout, directory, .. }, device) = (&*self.plan, self.runner.executable.device());
        let executable = Executable::load(step::compile_reader(graph, layout, recipe, device)?, device)?;
        Ok(Evaluator { plan: self.plan.clone(), runner: Runner::new(executable.into(), |name| directory.holds(name))? })
    }

    /// Runs an evaluator of this trainer, or of a replica, on the weights as they are now.
    pub fn evaluate(&self, evaluator: &mut Evaluator, batch: &Tensors) -> Result<Tensors> {
        if !Arc::ptr_eq(&self.plan, &evaluator.plan) {
            return Err(Error::Misuse("the evaluator was made by another trainer".into()));
        }
        let _turn = self.runner.executable.device().turns().take();
        self.synchronize()?;
        let (runner, elsewhere) = (&evaluator.runner, |name: &str| self.state.address(name));
        runner.upload(batch)?;
        // SAFETY: the state has the layout that the evaluator was compiled for, and the wait follows even a failure.
        let launched = unsafe { runner.launch(Stage::Forward, &self.stream, elsewhere) };
        launched.and(runner.executable.synchronize(Stage::Forward, &self.stream))?;
        runner.download(|_| true)
    }

    fn with_plan(plan: Arc<Plan>, executable: Arc<Executable>, weights: &Tensors) -> Result<Self> {
        let (device, learning_rate) = (executable.device().clone(), plan.recipe.learning_rate);
        let rates = device.allocate((RATE_SLOTS * RATE_STRIDE) as u64, "the learning rate")?;
        rates.write(0, &learning_rate.to_le_bytes())?;
        let state = State::new(&device, &plan.directory, weights)?;
        Ok(Self {
            state,
            runner: Runner::new(executable, |name| name == LEARNING_RATE || plan.directory.holds(name))?,
            stream: device.stream()?,
            plan,
            steps: 0,
            progress: Progress::default(),
            learning_rate,
            rates,
            rate_slot: 0,
        })
    }

    fn download(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Tensors> {
        self.synchronize()?;
        if !self.progress.has_outputs.get() {
            return Err(Error::Misuse("no batch has been run yet, or the last one failed".into()));
        }
        self.runner.download(is_wanted)
    }
}

/// The parts of a step, for a host framework that has its own streams, memory or all-reduce.
impl Trainer {
    /// Runs forward and backward on one batch, and returns the loss. Of the weights only the buffers change.
    pub fn compute_gradients(&mut self, batch: &Tensors) -> Result<f32> {
        let turns = self.runner.executable.device().turns().clone();
        let _turn = turns.take();
        self.synchronize()?;
        self.runner.upload(batch)?;
        // SAFETY: no address is the caller's.
        unsafe { self.launch_forward(&[]) }?;
        self.loss().inspect_err(|_| self.forget_batch())
    }

    /// Like [`compute_gradients`](Self::compute_gradients) for a batch that is already on the device. It only queues.
    ///
    /// A 910A has one overflow flag, so there the caller must see to it that no other stream works at the same time.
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
        self.require_whole().and(self.require_gradients())?;
        self.progress.has_gradients.set(false);
        self.progress.queued_update.set(true);
        let rate = self.rates.address().offset(self.rate_slot * RATE_STRIDE);
        let elsewhere = |name: &str| if name == LEARNING_RATE { Some(rate) } else { self.state.address(name) };
        // SAFETY: all of the memory is the trainer's, which waits for the stream before it reads, writes or frees any.
        unsafe { self.runner.launch(Stage::Update, &self.stream, elsewhere) }
            .inspect_err(|_| self.progress.is_torn.set(true))?;
        self.steps += 1;
        Ok(())
    }

    /// Waits, and returns the loss of the last batch.
    pub fn loss(&self) -> Result<f32> {
        Ok(only_number(&self.download(|name| name == LOSS)?[LOSS]))
    }

    /// The one vector of float32 that holds every gradient, and its length: what an all-reduce should average.
    /// The backward pass writes straight into it. Replicas, and trainers of one model, recipe and chip, lay it out
    /// alike. The gaps between gradients hold zeros, and must keep them.
    pub fn gradient_buffer(&self) -> (Address, usize) {
        (self.state.address(GRADIENTS).unwrap_or_default(), self.plan.layout.gradients().numel() as usize)
    }

    /// The gradient of each parameter that has one, in a plain layout and times the [loss scale](Self::loss_scale).
    /// After an overflow some are infinite or NaN, or on a 910A huge.
    pub fn gradients(&self) -> Result<Tensors> {
        self.synchronize().and(self.require_gradients())?;
        self.state.read(&self.plan.directory.gradients)
    }

    /// Replaces the [gradients](Self::gradients) before they are applied.
    pub fn set_gradients(&mut self, gradients: &Tensors) -> Result<()> {
        let (slots, mut given) = (&self.plan.directory.gradients, gradients.clone());
        let gradients = state::take(slots, &mut given)?;
        state::refuse_rest(&given)?;
        self.synchronize().and(self.require_gradients())?;
        self.state.write(slots, &gradients)
    }

    /// Queues all further work on `stream`, which may be [borrowed](Device::borrow_stream) from the host.
    pub fn set_stream(&mut self, stream: Stream) -> Result<()> {
        self.runner.executable.device().require_own(&stream)?;
        self.synchronize()?;
        self.stream = stream;
        Ok(())
    }

    /// Waits for all that is queued. A kernel's fault surfaces here.
    pub fn synchronize(&self) -> Result<()> {
        let stream = self.stream.bind()?;
        let (forward, update) = (self.progress.queued_forward.take(), self.progress.queued_update.take());
        self.runner.executable.wait(&stream).map_err(|cause| {
            if forward {
                self.forget_batch();
            }
            if update {
                self.progress.is_torn.set(true);
            }
            let stages = forward.then_some(Stage::Forward).into_iter().chain(update.then_some(Stage::Update));
            blame(stages.flat_map(|stage| self.runner.executable.commands(stage)), cause)
        })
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
        self.require_whole()?;
        self.forget_batch();
        let Self { runner, stream, state, progress, .. } = self;
        progress.queued_forward.set(true);
        let given = |name: &str| batch.iter().find(|(own, _)| *own == name).map(|&(_, address)| address);
        // SAFETY: the caller vouches for the batch, and the rest is the trainer's.
        unsafe { runner.launch(Stage::Forward, stream, |name| given(name).or(state.address(name))) }?;
        progress.has_gradients.set(true);
        progress.has_outputs.set(true);
        Ok(())
    }

    fn forget_batch(&self) {
        self.progress.has_gradients.set(false);
        self.progress.has_outputs.set(false);
    }

    pub(super) fn require_whole(&self) -> Result<()> {
        if self.progress.is_torn.get() {
            return Err(Error::Misuse(
                "an error has left the weights partly updated: load a checkpoint to continue".into(),
            ));
        }
        Ok(())
    }

    fn require_gradients(&self) -> Result<()> {
        if self.progress.has_gradients.get() {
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
