//! Unscaling and clipping, which together multiply the gradients by one number, and the next loss scale.

use jumar_ir::{Chip, Output, Result, Value, call};

use super::Update;
use crate::train::Recipe;
use crate::train::step::LOSS_SCALE;

pub(in crate::train) const GOOD_STEPS: &str = "optimizer.good_steps";

/// The 910A gives 65504 where float16 overflows, never Inf, and the [watch](crate::train::saturation) on its flag makes
/// the gradients huge instead. Another stream may clear that flag, so a scaled norm of a quarter of 65504 is too much.
const SATURATED_NORM: f64 = 16384.0;
/// The range of the loss scale, which must neither vanish nor overflow however long a run goes wrong.
const SCALE_RANGE: [f64; 2] = [1.0 / 16384.0, 16_777_216.0];
/// What `clip_grad_norm_` adds to the norm.
const NORM_EPSILON: f64 = 1e-6;

impl Update<'_> {
    /// What unscales and clips the gradients, if the recipe does either. With a loss scale it also decides whether
    /// the step is skipped.
    pub(super) fn gradient_factor(
        &mut self,
        gradients: Value,
        scale: Option<Value>,
        recipe: &Recipe,
        chip: Chip,
    ) -> Result<Option<Value>> {
        if scale.is_none() && recipe.max_norm.is_none() {
            return Ok(None);
        }
        let (squares, mut factor) = (self.sum_of_squares(gradients)?, None);
        if let Some(scale) = scale {
            let limit = if chip.capabilities().saturates { SATURATED_NORM.powi(2) } else { f32::MAX.into() };
            self.is_good = Some(self.b.make(call!(aten::Lt(squares, limit)))?);
            self.adjust_scale(scale, recipe.growth_interval)?;
            factor = Some(self.b.make(call!(aten::Reciprocal(scale)))?);
        }
        if let Some(max_norm) = recipe.max_norm {
            factor = Some(self.clipping_factor(squares, factor, max_norm)?);
        }
        factor.map(|factor| self.unless_skipped(factor, 0.0)).transpose()
    }

    /// A product that is zero if `factor` is, even where the gradient is Inf or NaN.
    pub(super) fn scaled(&mut self, gradient: Value, factor: Value) -> Result<Value> {
        if !self.is_fused {
            return self.b.make(call!(prim::MulNoNan(gradient, factor)));
        }
        let (product, is_zero) = (self.b.mul(gradient, factor)?, self.b.make(call!(aten::Eq(factor, 0.0)))?);
        self.b.make(call!(aten::WhereScalar(is_zero, 0.0, product)))
    }

    fn sum_of_squares(&mut self, gradients: Value) -> Result<Value> {
        if !self.is_fused {
            return self.b.make(call!(prim::SquareSum(gradients)));
        }
        let squares = self.b.mul(gradients, gradients)?;
        self.b.sum(squares, [0], true)
    }

    /// It includes `unscaling`.
    fn clipping_factor(&mut self, squares: Value, unscaling: Option<Value>, max_norm: f64) -> Result<Value> {
        let b = &mut *self.b;
        let scaled_norm = b.make(call!(aten::Sqrt(squares)))?;
        let norm = unscaling.map_or(Ok(scaled_norm), |factor| b.mul(scaled_norm, factor))?;
        let norm = b.add(norm, NORM_EPSILON)?;
        let ratio = b.make(call!(aten::Div(max_norm, norm)))?;
        let ratio = b.make(call!(aten::ClampMax(ratio, 1.0)))?;
        unscaling.map_or(Ok(ratio), |factor| b.mul(ratio, factor))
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
}
