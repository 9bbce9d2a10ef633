//! The stage that turns gradients into new weights: unscaling, clipping, the optimiser, and the next loss scale.
//!
//! A step whose gradients overflowed is skipped without asking the host: its gradient and learning rate become 0, and
//! its moments keep all of themselves.

use jumar_ir::{Builder, Chip, DType, Format, InputKind, Origin, Output, Result, Stage, TensorType, Value, call};

use super::layout::{Group, Layout};
use super::step::{GRADIENTS, LOSS_SCALE};
use super::{Optimizer, Recipe};

pub(super) const LEARNING_RATE: &str = "optimizer.learning_rate";
pub(super) const GOOD_STEPS: &str = "optimizer.good_steps";
pub(super) const BETA_POWERS: [&str; 2] = ["optimizer.beta1_power", "optimizer.beta2_power"];

/// The 910A gives 65504 where float16 overflows, never Inf, and the [watch](super::saturation) on its flag makes the
/// gradients huge instead. Another stream may clear that flag, so a scaled norm of a quarter of 65504 is already too much.
const SATURATED_NORM: f64 = 16384.0;
/// The range of the loss scale, which must neither vanish nor overflow however long a run goes wrong.
const SCALE_RANGE: [f64; 2] = [1.0 / 16384.0, 16_777_216.0];
/// What `clip_grad_norm_` adds to the norm.
const NORM_EPSILON: f64 = 1e-6;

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
    let mut gradients = b.input(GRADIENTS, InputKind::Data, layout.gradients())?;
    let mut update = Update { b, is_good: None };
    if scale.is_some() || recipe.max_norm.is_some() {
        gradients = update.unscale_and_clip(gradients, scale, recipe, chip)?;
    }
    let rate = update.number(LEARNING_RATE)?;
    let rate = update.unless_skipped(rate, 0.0)?;
    let mut parts = Vec::new();
    for (group, &weights) in layout.groups.iter().zip(vectors) {
        let gradient = update.b.make(call!(prim::Unpack(gradients, group.start, [group.len], Format::Plain.name())))?;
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
}

impl Update<'_> {
    fn unscale_and_clip(
        &mut self,
        gradients: Value,
        scale: Option<Value>,
        recipe: &Recipe,
        chip: Chip,
    ) -> Result<Value> {
        let squares = self.b.make(call!(prim::SquareSum(gradients)))?;
        let mut factor = None;
        if let Some(scale) = scale {
            let limit = if chip.capabilities().saturates { SATURATED_NORM.powi(2) } else { f32::MAX.into() };
            self.is_good = Some(self.b.make(call!(aten::Lt(squares, limit)))?);
            self.adjust_scale(scale, recipe.growth_interval)?;
            factor = Some(self.b.make(call!(aten::Reciprocal(scale)))?);
        }
        let b = &mut *self.b;
        let times = |b: &mut Builder, x: Value| factor.map_or(Ok(x), |factor| b.mul(x, factor));
        let factor = match recipe.max_norm {
            None => factor.expect("the loss is scaled"),
            Some(max_norm) => {
                let scaled_norm = b.make(call!(aten::Sqrt(squares)))?;
                let norm = times(b, scaled_norm)?;
                let norm = b.add(norm, NORM_EPSILON)?;
                let ratio = b.make(call!(aten::Div(max_norm, norm)))?;
                let ratio = b.make(call!(aten::ClampMax(ratio, 1.0)))?;
                times(b, ratio)?
            }
        };
        let factor = self.unless_skipped(factor, 0.0)?;
        self.b.make(call!(prim::MulNoNan(gradients, factor)))
    }

    /// Halves the scale after an overflow, and doubles it after `interval` good steps in a row.
    fn adjust_scale(&mut self, scale: Value, interval: u32) -> Result<()> {
        let good_steps = self.number(GOOD_STEPS)?;
        let count = self.b.add(good_steps, 1)?;
        let count = self.unless_skipped(count, 0.0)?;
        let grows = self.b.make(call!(aten::Ge(count, i64::from(interval))))?;
        let count = self.b.make(call!(aten::WhereScalar(grows, 0.0, count)))?;
        let change = self.b.make(call!(aten::WhereScalar(grows, 2.0, 1.0)))?;
        let change = self.unless_skipped(change, 0.5)?;
        let next = self.b.mul(scale, change)?;
        let next = self.b.make(call!(aten::Clamp(next, SCALE_RANGE[0], SCALE_RANGE[1])))?;
        self.b.output(Output::new(GOOD_STEPS, count).updating(good_steps))?;
        self.b.output(Output::new(LOSS_SCALE, next).updating(scale))
    }

    fn sgd(&mut self, parts: &[Part], rate: Value, momentum: f64, decay: f64, nesterov: bool) -> Result<()> {
        let momentum = self.setting(momentum, 1.0)?;
        let decay = (decay != 0.0).then(|| self.setting(decay, 0.0)).transpose()?;
        for part in parts {
            let decay = decay.filter(|_| part.group.decays);
            let step =
                call!(prim::SgdUpdate(part.weights, part.moments[0], part.gradient, rate, momentum, decay, nesterov));
            let results = self.b.make_all(step)?;
            self.store(part, &results)?;
        }
        Ok(())
    }

    fn adamw(&mut self, parts: &[Part], rate: Value, betas: (f64, f64), epsilon: f64, decay: f64) -> Result<()> {
        let [beta1, power1] = self.beta_and_power(betas.0, BETA_POWERS[0])?;
        let [beta2, power2] = self.beta_and_power(betas.1, BETA_POWERS[1])?;
        // The kernel adds epsilon before it corrects the bias, and PyTorch after.
        let correction = self.b.make(call!(aten::Rsub(power2, 1.0)))?;
        let correction = self.b.make(call!(aten::Sqrt(correction)))?;
        let epsilon = self.b.mul(correction, epsilon)?;
        for part in parts {
            // Decaying after a longer step is decaying before the usual one, and lets both kernels work in place.
            let mut kept = None;
            if decay != 0.0 && part.group.decays {
                let lost = self.b.mul(rate, -decay)?;
                kept = Some(self.b.add(lost, 1.0)?);
            }
            let rate = kept.map_or(Ok(rate), |kept| self.b.div(rate, kept))?;
            let Part { weights, gradient, moments, .. } = part;
            let step = call!(prim::AdamUpdate(
                *weights, moments[0], moments[1], *gradient, power1, power2, rate, beta1, beta2, epsilon
            ));
            let mut results = self.b.make_all(step)?;
            results[0] = kept.map_or(Ok(results[0]), |kept| self.b.mul(results[0], kept))?;
            self.store(part, &results)?;
        }
        Ok(())
    }

    /// One of Adam's betas, and its power for this step. A skipped step does not count.
    fn beta_and_power(&mut self, beta: f64, name: &str) -> Result<[Value; 2]> {
        let (applied, earlier) = (self.setting(beta, 1.0)?, self.number(name)?);
        let (power, next) = (self.b.mul(earlier, beta)?, self.b.mul(earlier, applied)?);
        self.b.output(Output::new(name, next).updating(earlier))?;
        Ok([applied, power])
    }

    fn store(&mut self, part: &Part, results: &[Value]) -> Result<()> {
        for (&input, &result) in [part.weights].iter().chain(&part.moments).zip(results) {
            let name = self.b.producer(input).origin.name().to_owned();
            self.b.output(Output::new(name, result).updating(input))?;
        }
        Ok(())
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
