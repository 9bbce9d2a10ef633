//! Compiles a model and a recipe into one program.
//!
//! Its forward stage takes a batch, gives the loss, and writes each gradient straight into its part of one vector. Its
//! update stage takes that vector and updates the weights. A host's all-reduce fits between the two.

use std::collections::HashMap;

use jumar_ir::{
    Builder, Chip, DType, Graph, InputKind, Node, Origin, Output, Rewriter, Stage, TensorType, Value, call,
};
use jumar_passes::{Program, differentiate};

use super::autocast::autocast;
use super::layout::{self, Group, Layout, Member};
use super::{Recipe, update};
use crate::executor::BLOCK_BYTES;
use crate::nn::Model;
use crate::{Device, Error, Result};

pub(super) const LOSS: &str = "loss";
pub(super) const WEIGHTS: &str = "weights";
pub(super) const GRADIENTS: &str = "trainer.gradients";
pub(super) const LOSS_SCALE: &str = "optimizer.loss_scale";
pub(super) const SEED: &str = "optimizer.random_seed";
const LOSS_GRADIENT: &str = "grad_loss";

pub(super) fn compile(model: &Model, recipe: &Recipe, device: &Device) -> Result<(Program, Layout)> {
    recipe.check()?;
    let mut trained = layout::parameters(&model.graph, &model.weights)?;
    let loss = model.graph.outputs().iter().find(|output| output.name == LOSS);
    if trained.is_empty() || loss.is_none_or(|loss| model.graph.ty(loss.value).numel() != 1) {
        return Err(Error::Misuse("a model to train needs parameters, and an output `loss` of one element".into()));
    }
    let both_ways = differentiate(&autocast(&model.graph, recipe.compute_dtype)?, &[LOSS], &trained)?;
    // As in PyTorch, a parameter that gets no gradient is left alone, and does not decay.
    let gradients = gradients_of(&both_ways);
    trained.retain(|name| gradients.contains_key(name));
    if trained.is_empty() {
        return Err(Error::Misuse("the loss depends on no parameter".into()));
    }

    let (target, mut formatted) = (recipe.target(device), None);
    let last = recipe.pipeline.run(&both_ways, &target, |pass, graph| {
        if pass.name() == "propagate-formats" {
            formatted = Some(graph.clone());
        }
    })?;
    let layout = Layout::new(&formatted.unwrap_or(last), &model.weights, &trained, recipe, recipe.fuses_update(device));
    let whole = whole_step(&both_ways, &layout, recipe, target.chip)?;
    Ok((recipe.pipeline.compile(&whole, &target)?, layout))
}

/// Compiles a graph that only reads the weights of `layout`.
pub(super) fn compile_reader(graph: &Graph, layout: &Layout, recipe: &Recipe, device: &Device) -> Result<Program> {
    let graph = autocast(graph, recipe.compute_dtype)?;
    let mut resident = Resident::new(&graph, layout)?;
    resident.copy_nodes(None)?;
    Ok(recipe.pipeline.compile(&resident.b.into_builder().finish(), &recipe.target(device))?)
}

/// Whether an output of the step is a parameter's gradient. No output of a model may have such a name.
pub(super) fn is_gradient(output: &str) -> bool {
    output.starts_with(GRADIENTS)
}

/// The gradient of each input that has one, by that input's name.
fn gradients_of(both_ways: &Graph) -> HashMap<&str, Value> {
    let outputs = both_ways.outputs().iter().filter(|output| output.stage == Stage::Backward);
    outputs.filter_map(|output| Some((output.name.strip_prefix("grad_")?, output.value))).collect()
}

fn whole_step(both_ways: &Graph, layout: &Layout, recipe: &Recipe, chip: Chip) -> Result<Graph> {
    let mut resident = Resident::new(both_ways, layout)?;
    let number = TensorType::new(DType::F32, [1]);
    let scale = recipe.scales_loss().then(|| resident.b.input(LOSS_SCALE, InputKind::Data, number)).transpose()?;
    let loss_gradient = scale.map_or_else(|| resident.b.full([1], 1, DType::F32), Ok)?;
    resident.copy_nodes(Some(loss_gradient))?;

    let (Resident { mut b, vectors, .. }, gradients) = (resident, gradients_of(both_ways));
    for (_, member) in layout.members() {
        let gradient = b.mapped(gradients[member.name.as_str()]);
        output_gradient(&mut b, member, gradient)?;
    }
    let mut b: Builder = b.into_builder();
    update::add(&mut b, layout, &vectors, scale, recipe, chip)?;
    Ok(b.finish())
}

/// The gaps in the vector must keep their zeros, and kernels store whole blocks. So a gradient that ends inside a block
/// is joined with its gap, at the price of a copy.
fn output_gradient(b: &mut Builder, member: &Member, gradient: Value) -> Result<()> {
    b.set_origin(Origin::new(format!("grad_{}", member.name)));
    let mut stored = b.make(call!(prim::Pack(gradient, member.ty.format.name())))?;
    if !member.ty.bytes().is_multiple_of(BLOCK_BYTES) {
        let gap = b.full([layout::stored_len(&member.ty) - b.ty(stored).numel()], 0, DType::F32)?;
        stored = b.cat(&[stored, gap], 0)?;
    }
    Ok(b.output(Output::new(member.gradient_name(), stored))?)
}

/// Rewrites a graph so that it reads its weights where the trainer keeps them.
struct Resident<'g> {
    b: Rewriter<'g>,
    layout: &'g Layout,
    /// The input for each group's weights.
    vectors: Vec<Value>,
}

impl<'g> Resident<'g> {
    fn new(graph: &'g Graph, layout: &'g Layout) -> Result<Self> {
        // Memory is bound by name.
        let inputs = graph.inputs().iter().map(|&input| graph.producer(input).origin.name());
        let mut names = inputs.chain(graph.outputs().iter().map(|output| output.name.as_str()));
        if let Some(name) = names.find(|name| name.starts_with("trainer.") || name.starts_with("optimizer.")) {
            return Err(Error::tensor(name, "has a name that the trainer keeps for its own tensors"));
        }
        let mut b = Rewriter::new(graph);
        let declare = |group: &Group| b.input(&group.input_name(WEIGHTS), InputKind::Parameter, group.ty());
        let vectors = layout.groups.iter().map(declare).collect::<Result<_, _>>()?;
        Ok(Self { b, layout, vectors })
    }

    /// Copies every node into the forward stage, with the outputs of that stage.
    fn copy_nodes(&mut self, loss_gradient: Option<Value>) -> Result<()> {
        let graph = self.b.old();
        let groups = self.layout.groups.iter().zip(&self.vectors);
        let members: HashMap<_, _> = groups
            .flat_map(|(group, &vector)| group.members.iter().map(move |m| (m.name.as_str(), (vector, m))))
            .collect();
        for (id, node) in graph.nodes() {
            let Some(kind) = node.input_kind() else {
                self.b.keep_in(id, Stage::Forward)?;
                continue;
            };
            let (b, name, ty) = (&mut self.b, node.origin.name(), &node.types[0]);
            b.set_origin(node.origin.clone());
            b.set_stage(Stage::Forward);
            let value = if let Some(&(vector, member)) = members.get(name) {
                check_type(node, &member.ty)?;
                b.make(call!(prim::Unpack(vector, member.offset, &ty.shape, member.ty.format.name())))?
            } else if let Some(stored) = self.layout.buffers.get(name) {
                check_type(node, stored)?;
                b.input(name, kind, stored.clone())?
            } else if let Some(gradient) = loss_gradient.filter(|_| name == LOSS_GRADIENT) {
                let shaped = b.reshape(gradient, &ty.shape)?;
                b.cast(shaped, ty.dtype)?
            } else if kind == InputKind::Seed {
                renewed_seed(b, ty)?
            } else if kind == InputKind::Parameter {
                return Err(Error::tensor(name, "is not a weight of the trainer"));
            } else {
                b.input(name, kind, ty.clone())?
            };
            b.replace(id, value.into());
        }
        self.b.set_stage(Stage::Forward);
        for mut output in graph.outputs().iter().filter(|output| output.stage == Stage::Forward).cloned() {
            (output.value, output.updates) = (self.b.mapped(output.value), output.updates.map(|x| self.b.mapped(x)));
            self.b.output(output)?;
        }
        Ok(())
    }
}

/// The seed counts up on the device, so that no step has to upload one.
fn renewed_seed(b: &mut Builder, ty: &TensorType) -> Result<Value> {
    let seed = b.input(SEED, InputKind::Seed, ty.clone())?;
    let next = b.add(seed, 1)?;
    b.output(Output::new(SEED, next).updating(seed))?;
    Ok(seed)
}

fn check_type(input: &Node, stored: &TensorType) -> Result<()> {
    let [declared, stored] = [&input.types[0], stored].map(|ty| ty.with_dtype(ty.dtype));
    if declared == stored {
        return Ok(());
    }
    Err(Error::tensor(input.origin.name(), format_args!("is {stored} in the trainer, but the graph takes {declared}")))
}
