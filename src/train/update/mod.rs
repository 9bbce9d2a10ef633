//! The stage that turns gradients into new weights: unscaling, clipping, the optimiser, and the next loss scale.
//!
//! A step whose gradients overflowed is skipped without asking the host: its gradient and learning rate become 0, and
//! its moments keep all of themselves.

mod adamw;
mod scaling;
mod sgd;

use jumar_ir::{Builder, Chip, DType, Format, InputKind, Origin, Output, Result, Stage, TensorType, Value, call};

pub(super) use self::adamw::BETA_POWERS;
pub(super) use self::scaling::GOOD_STEPS;
use super::layout::{Group, Layout};
use super::step::GRADIENTS;
use super::{Optimizer, Recipe};

pub(super) const LEARNING_RATE: &str = "optimizer.learning_rate";

/// Adds the update stage. `vectors` holds the weights of each group.
pub(super) fn add(
    b: &mut Builder,
    layout: &Layout,
    vectors: &[Value],
    scale: Option<Value>,
    recipe: &Recipe,
    chip: Chip,
) -> Result<()> {
    b.set_stage(Stage::Update);
    b.set_origin(Origin::new("update"));
    let gradients = b.input(GRADIENTS, InputKind::Data, layout.gradients())?;
    let mut update = Update { b, is_good: None, is_fused: layout.is_fused };
    let factor = update.gradient_factor(gradients, scale, recipe, chip)?;
    let rate = update.number(LEARNING_RATE)?;
    let rate = update.unless_skipped(rate, 0.0)?;
    let mut parts = Vec::new();
    for (group, &weights) in layout.groups.iter().zip(vectors) {
        let gradient = update.b.make(call!(prim::Unpack(gradients, group.start, [group.len], Format::Plain.name())))?;
        let gradient = factor.map_or(Ok(gradient), |factor| update.scaled(gradient, factor))?;
        let declare = |moment: &&str| update.b.input(&group.input_name(moment), InputKind::Data, group.ty());
        let moments = recipe.optimizer.moments().iter().map(declare).collect::<Result<_>>()?;
        parts.push(Part { group, weights, gradient, moments });
    }
    match recipe.optimizer {
        Optimizer::Sgd { momentum, weight_decay, nesterov } => {
            update.sgd(&parts, rate, momentum, weight_decay, nesterov)
        }
        Optimizer::AdamW { betas, epsilon, weight_decay } => update.adamw(&parts, rate, betas, epsilon, weight_decay),
    }
}

/// The vectors of one group.
struct Part<'l> {
    group: &'l Group,
    weights: Value,
    gradient: Value,
    moments: Vec<Value>,
}

struct Update<'b> {
    b: &'b mut Builder,
    /// Whether the gradients did not overflow, if that is checked.
    is_good: Option<Value>,
    /// Whether to write elementwise ops, which become one generated kernel for each group. The vendor's optimiser
    /// kernels need another pass over memory to scale the gradients, and another for the weight decay.
    is_fused: bool,
}

impl Update<'_> {
    /// `results` are the new weights and then the new moments.
    fn store(&mut self, part: &Part, results: &[Value]) -> Result<()> {
        for (&input, &result) in [part.weights].iter().chain(&part.moments).zip(results) {
            let name = self.b.producer(input).origin.name().to_owned();
            self.b.output(Output::new(name, result).updating(input))?;
        }
        Ok(())
    }

    /// `x + factor * other`.
    fn add_scaled(&mut self, x: Value, other: Value, factor: Value) -> Result<Value> {
        let scaled = self.b.mul(other, factor)?;
        self.b.add(x, scaled)
    }

    fn number(&mut self, name: &str) -> Result<Value> {
        self.b.input(name, InputKind::Data, TensorType::new(DType::F32, [1]))
    }

    fn setting(&mut self, value: f64, if_skipped: f64) -> Result<Value> {
        let value = self.b.full([1], value, DType::F32)?;
        self.unless_skipped(value, if_skipped)
    }

    fn unless_skipped(&mut self, value: Value, if_skipped: f64) -> Result<Value> {
        self.is_good.map_or(Ok(value), |is_good| self.b.make(call!(aten::WhereScalar(is_good, value, if_skipped))))
    }
}
