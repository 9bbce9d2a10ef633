//! The graph under construction, and its weights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::f32::consts::TAU;
use std::panic::Location;

use jumar_ir::{Args, Builder, DType, Error, Graph, InputKind, Literal, Origin, Output, TensorType, Value, Values};

use super::Tensor;
use crate::{Result, Tensors};

/// A graph, and the values of those of its inputs that last from step to step.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Model {
    /// The forward graph.
    pub graph: Graph,
    /// Its parameters and buffers by name, as in a `state_dict`.
    pub weights: Tensors,
}

impl Model {
    /// A model from a graph that was made some other way than by a [`Network`].
    pub fn new(graph: Graph, weights: Tensors) -> Self {
        Self { graph, weights }
    }
}

/// The first values of a weight.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// This number everywhere.
    Constant(f32),
    /// Uniform between this bound and its negative.
    Uniform(f32),
    /// Normal around zero, with this standard deviation.
    Normal(f32),
}

impl Init {
    fn draw(self, random: &mut fastrand::Rng) -> f32 {
        match self {
            Self::Constant(value) => value,
            Self::Uniform(bound) => bound * (2.0 * random.f32() - 1.0),
            Self::Normal(deviation) => {
                deviation * (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (TAU * random.f32()).cos()
            }
        }
    }
}

/// Builds a [`Model`] from operations on [`Tensor`]s. The [module](super) has an example.
#[derive(Debug)]
pub struct Network {
    is_training: bool,
    state: RefCell<State>,
}

#[derive(Debug)]
struct State {
    builder: Builder,
    fault: Option<Error>,
    /// The name of the layer being built, or nothing.
    layer: String,
    random: fastrand::Rng,
    weights: BTreeMap<String, Weight>,
}

#[derive(Debug)]
struct Weight {
    input: Value,
    /// What it holds after the assignments so far.
    latest: Value,
    first_values: Literal,
}

/// A layer that is being built.
pub(super) struct Layer<'n>(&'n Network);

impl Drop for Layer<'_> {
    fn drop(&mut self) {
        self.0.state.borrow_mut().layer.clear();
    }
}

impl Network {
    /// A network whose dropout drops and whose batch norms use the batch. `seed` decides the first weights.
    pub fn for_training(seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let state =
            State { builder: Builder::new(), fault: None, layer: String::new(), random, weights: BTreeMap::new() };
        Self { is_training: true, state: RefCell::new(state) }
    }

    /// A network without dropout, whose batch norms use their running statistics.
    pub fn for_inference() -> Self {
        Self { is_training: false, ..Self::for_training(0) }
    }

    /// Whether it was made [for training](Self::for_training).
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// Declares a tensor that each batch gives.
    #[track_caller]
    pub fn input(&self, name: &str, dtype: DType, shape: impl AsRef<[i64]>) -> Tensor<'_> {
        self.build(name, |b| b.input(name, InputKind::Data, TensorType::new(dtype, shape)))
    }

    /// Declares a float32 weight to be trained. Declaring a name again shares the weight.
    #[track_caller]
    pub fn parameter(&self, name: &str, shape: impl AsRef<[i64]>, init: Init) -> Tensor<'_> {
        self.weight(name, InputKind::Parameter, shape.as_ref(), init)
    }

    /// Declares a float32 weight that is not trained, but is saved with the others.
    #[track_caller]
    pub fn buffer(&self, name: &str, shape: impl AsRef<[i64]>, init: Init) -> Tensor<'_> {
        self.weight(name, InputKind::Data, shape.as_ref(), init)
    }

    /// Gives the [buffer](Self::buffer) called `name` a new value, which lasts into the next step.
    #[track_caller]
    pub fn assign(&self, name: &str, value: Tensor<'_>) {
        self.attempt(name, |State { builder, weights, .. }| {
            let is_buffer = |weight: &&mut Weight| builder.producer(weight.input).input_kind() == Some(InputKind::Data);
            let buffer = weights.get_mut(name).filter(is_buffer).ok_or(Error::Invalid("is not a buffer".into()))?;
            let value = value.value_in(self)?;
            jumar_ir::check!(
                builder.ty(value) == builder.ty(buffer.input),
                "value",
                "must be {}, not {}",
                builder.ty(buffer.input),
                builder.ty(value)
            );
            buffer.latest = value;
            Ok(())
        });
    }

    /// A tensor whose elements are known.
    #[track_caller]
    pub fn constant(&self, literal: Literal) -> Tensor<'_> {
        self.build("constant", |b| b.constant(literal))
    }

    /// Adds any op, users' own included, and gives its first result. Its tensors must be of this network.
    ///
    /// ```
    /// # use jumar::{DType, ir::args, nn::Network};
    /// let net = Network::for_inference();
    /// let x = net.input("x", DType::F32, [3, 4]);
    /// assert_eq!(net.op("aten.repeat", args![x, [2, 1]]).shape(), [6, 4]);
    /// ```
    #[track_caller]
    pub fn op(&self, op: &str, args: Args) -> Tensor<'_> {
        let [first] = self.results(op, args);
        first
    }

    /// Like [`op`](Self::op), and gives the first `N` results.
    #[track_caller]
    pub fn results<const N: usize>(&self, op: &str, args: Args) -> [Tensor<'_>; N] {
        let results = self.attempt(op.split('.').nth(1).unwrap_or(op), |state| {
            let results: Values = state.builder.call(op, args)?;
            if results.len() < N {
                Err(Error::Invalid(format!("has {} results, not {N}", results.len())))
            } else {
                Ok(results)
            }
        });
        std::array::from_fn(|position| Tensor::new(self, results.as_ref().map(|results| results[position])))
    }

    /// Declares an output. A [`Trainer`](crate::train::Trainer) minimises the one called `loss`.
    #[track_caller]
    pub fn output(&self, name: &str, tensor: Tensor<'_>) {
        self.attempt(name, |state| state.builder.output(Output::new(name, tensor.value_in(self)?)));
    }

    /// The model, or the first fault.
    pub fn finish(self) -> Result<Model> {
        let State { mut builder, fault, weights, .. } = self.state.into_inner();
        fault.map_or(Ok(()), Err)?;
        for (name, weight) in weights.iter().filter(|(_, weight)| weight.latest != weight.input) {
            builder.output(Output::new(name, weight.latest).updating(weight.input))?;
        }
        let weights = weights.into_iter().map(|(name, weight)| (name, weight.first_values)).collect();
        Ok(Model::new(builder.finish(), weights))
    }

    /// Adds ops for the caller's line, under the node name `name`.
    #[track_caller]
    pub(super) fn build(&self, name: &str, add: impl FnOnce(&mut Builder) -> Result<Value, Error>) -> Tensor<'_> {
        Tensor::new(self, self.attempt(name, |state| add(&mut state.builder)))
    }

    /// Until the result is dropped, new nodes belong to the module `name`.
    pub(super) fn enter_layer(&self, name: &str) -> Layer<'_> {
        name.clone_into(&mut self.state.borrow_mut().layer);
        Layer(self)
    }

    pub(super) fn ty(&self, value: Value) -> TensorType {
        self.state.borrow().builder.ty(value).clone()
    }

    #[track_caller]
    fn weight(&self, name: &str, kind: InputKind, shape: &[i64], init: Init) -> Tensor<'_> {
        let declared = self.attempt(name, |State { builder, weights, random, .. }| {
            let ty = TensorType::new(DType::F32, shape);
            if let Some(weight) = weights.get(name) {
                let earlier = builder.producer(weight.input);
                let is_same = earlier.types[0] == ty && earlier.input_kind() == Some(kind);
                jumar_ir::check!(is_same, "name", "is taken by the {} {}", earlier.op(), earlier.types[0]);
                return Ok(weight.latest);
            }
            let input = builder.input(name, kind, ty.clone())?;
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(ty.bytes() as usize).map_err(|cause| Error::Invalid(format!("{ty}: {cause}")))?;
            (0..ty.numel()).for_each(|_| bytes.extend_from_slice(&init.draw(random).to_le_bytes()));
            let first_values = Literal::from_bytes(ty.dtype, shape, bytes)?;
            weights.insert(name.to_owned(), Weight { input, latest: input, first_values });
            Ok(input)
        });
        Tensor::new(self, declared)
    }

    /// Runs `change` unless there has been a fault, and keeps its own.
    #[track_caller]
    fn attempt<T>(&self, name: &str, change: impl FnOnce(&mut State) -> Result<T, Error>) -> Option<T> {
        let (mut state, caller) = (self.state.borrow_mut(), Location::caller());
        if state.fault.is_some() {
            return None;
        }
        let origin = Origin::new(name).at(format!("{}:{}", caller.file(), caller.line())).in_module(&state.layer);
        state.builder.set_origin(origin.clone());
        let located = |fault| if let Error::Node { .. } = fault { fault } else { origin.blame(name, fault) };
        change(&mut state).map_err(|fault| state.fault = Some(located(fault))).ok()
    }
}
