//! `torch.optim.AdamW`.

use jumar_ir::{Output, Result, Value, call};

use super::{Part, Update};

pub(in crate::train) const BETA_POWERS: [&str; 2] = ["optimizer.beta1_power", "optimizer.beta2_power"];

/// The numbers of one step that all groups share.
struct Settings {
    rate: Value,
    betas: [Value; 2],
    powers: [Value; 2],
    /// The square root of the second moment's bias correction.
    correction: Value,
    /// Times `correction`, since it is added before the bias is corrected, and PyTorch's after.
    epsilon: Value,
}

impl Update<'_> {
    pub(super) fn adamw(
        &mut self,
        parts: &[Part],
        rate: Value,
        betas: (f64, f64),
        epsilon: f64,
        decay: f64,
    ) -> Result<()> {
        let [beta1, power1] = self.beta_and_power(betas.0, BETA_POWERS[0])?;
        let [beta2, power2] = self.beta_and_power(betas.1, BETA_POWERS[1])?;
        let correction = self.one_minus(power2)?;
        let correction = self.b.make(call!(aten::Sqrt(correction)))?;
        let epsilon = self.b.mul(correction, epsilon)?;
        let settings = Settings { rate, betas: [beta1, beta2], powers: [power1, power2], correction, epsilon };
        for part in parts {
            let mut kept = None;
            if decay != 0.0 && part.group.decays {
                let lost = self.b.mul(rate, -decay)?;
                kept = Some(self.b.add(lost, 1.0)?);
            }
            let rule = if self.is_fused { Self::elementwise_adamw } else { Self::vendor_adamw };
            let results = rule(self, part, &settings, kept)?;
            self.store(part, &results)?;
        }
        Ok(())
    }

    /// `kept` is the share of each weight that decay leaves.
    fn elementwise_adamw(&mut self, part: &Part, settings: &Settings, kept: Option<Value>) -> Result<[Value; 3]> {
        let first_correction = self.one_minus(settings.powers[0])?;
        let correction = self.b.div(settings.correction, first_correction)?;
        let rate = self.b.mul(settings.rate, correction)?;

        let mean = self.moving_average(part.moments[0], part.gradient, settings.betas[0])?;
        let squares = self.b.mul(part.gradient, part.gradient)?;
        let square_mean = self.moving_average(part.moments[1], squares, settings.betas[1])?;
        let deviation = self.b.make(call!(aten::Sqrt(square_mean)))?;
        let deviation = self.b.add(deviation, settings.epsilon)?;
        let direction = self.b.div(mean, deviation)?;
        let step = self.b.mul(direction, rate)?;
        let decayed = kept.map_or(Ok(part.weights), |kept| self.b.mul(part.weights, kept))?;
        Ok([self.b.sub(decayed, step)?, mean, square_mean])
    }

    /// Decaying after a longer step is decaying before the usual one, and lets both kernels work in place.
    fn vendor_adamw(&mut self, part: &Part, settings: &Settings, kept: Option<Value>) -> Result<[Value; 3]> {
        let Settings { rate, betas: [beta1, beta2], powers: [power1, power2], epsilon, .. } = *settings;
        let rate = kept.map_or(Ok(rate), |kept| self.b.div(rate, kept))?;
        let Part { weights, gradient, moments, .. } = part;
        let results = self.b.make_all(call!(prim::AdamUpdate(
            *weights, moments[0], moments[1], *gradient, power1, power2, rate, beta1, beta2, epsilon
        )))?;
        Ok([kept.map_or(Ok(results[0]), |kept| self.b.mul(results[0], kept))?, results[1], results[2]])
    }

    fn moving_average(&mut self, average: Value, sample: Value, beta: Value) -> Result<Value> {
        let (share, kept) = (self.one_minus(beta)?, self.b.mul(average, beta)?);
        self.add_scaled(kept, sample, share)
    }

    /// One of Adam's betas, and its power for this step. A skipped step does not count.
    fn beta_and_power(&mut self, beta: f64, name: &str) -> Result<[Value; 2]> {
        let (applied, earlier) = (self.setting(beta, 1.0)?, self.number(name)?);
        let (power, next) = (self.b.mul(earlier, beta)?, self.b.mul(earlier, applied)?);
        self.b.output(Output::new(name, next).updating(earlier))?;
        Ok([applied, power])
    }

    fn one_minus(&mut self, x: Value) -> Result<Value> {
        self.b.make(call!(aten::Rsub(x, 1.0)))
    }
}
