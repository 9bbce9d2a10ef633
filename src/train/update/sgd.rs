//! `torch.optim.SGD`, without dampening.

use jumar_ir::{Result, Value, Values, call};

use super::{Part, Update};

impl Update<'_> {
    pub(super) fn sgd(&mut self, parts: &[Part], rate: Value, momentum: f64, decay: f64, nesterov: bool) -> Result<()> {
        let momentum = self.setting(momentum, 1.0)?;
        let decay = (decay != 0.0).then(|| self.setting(decay, 0.0)).transpose()?;
        for part in parts {
            let (weights, velocity, decay) = (part.weights, part.moments[0], decay.filter(|_| part.group.decays));
            let results = if self.is_fused {
                let gradient = decay.map_or(Ok(part.gradient), |it| self.add_scaled(part.gradient, weights, it))?;
                let velocity = self.add_scaled(gradient, velocity, momentum)?;
                let direction = if nesterov { self.add_scaled(gradient, velocity, momentum)? } else { velocity };
                let step = self.b.mul(direction, rate)?;
                Values::from([self.b.sub(weights, step)?, velocity])
            } else {
                self.b.make_all(call!(prim::SgdUpdate(
                    weights,
                    velocity,
                    part.gradient,
                    rate,
                    momentum,
                    decay,
                    nesterov
                )))?
            };
            self.store(part, &results)?;
        }
        Ok(())
    }
}
