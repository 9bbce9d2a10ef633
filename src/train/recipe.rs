//! How to train.

use jumar_ir::{DType, Interface, Target};
use jumar_passes::Pipeline;

use crate::{Device, Error, Result};

/// A rule for updating the weights, with the arithmetic of `torch.optim`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Optimizer {
    /// `torch.optim.SGD`, without dampening.
    Sgd {
        /// The share of the velocity that a step keeps.
        momentum: f64,
        /// The multiple of a weight that is added to its gradient.
        weight_decay: f64,
        /// Whether the step looks ahead along the velocity.
        nesterov: bool,
    },
    /// `torch.optim.AdamW`.
    AdamW {
        /// The shares that a step keeps of the gradient's running mean, and of its square's.
        betas: (f64, f64),
        /// What is added to the divisor.
        epsilon: f64,
        /// The share of a weight that a step takes away, at a learning rate of 1.
        weight_decay: f64,
    },
}

impl Optimizer {
    /// SGD with this momentum and no weight decay.
    pub fn sgd(momentum: f64) -> Self {
        Self::Sgd { momentum, weight_decay: 0.0, nesterov: false }
    }

    /// AdamW with this weight decay, and PyTorch's betas and epsilon.
    pub fn adamw(weight_decay: f64) -> Self {
        Self::AdamW { betas: (0.9, 0.999), epsilon: 1e-8, weight_decay }
    }

    /// PyTorch's names for what it keeps for each weight.
    pub(super) fn moments(self) -> &'static [&'static str] {
        match self {
            Self::Sgd { .. } => &["momentum_buffer"],
            Self::AdamW { .. } => &["exp_avg", "exp_avg_sq"],
        }
    }

    pub(super) fn check_rate(self, rate: f32) -> Result<()> {
        require(rate.is_finite() && rate >= 0.0, "the learning rate", "finite and not negative", rate)?;
        let Self::AdamW { weight_decay, .. } = self else { return Ok(()) };
        let share = rate * weight_decay as f32;
        require(share < 1.0, "the learning rate times the weight decay", "below 1", share)
    }
}

/// An optimiser and everything else that is compiled into a step.
///
/// ```
/// # use jumar::{DType, train::{Optimizer, Recipe}};
/// let recipe = Recipe::new(Optimizer::adamw(0.01), 3e-4)
///     .without_decay(|name| name.ends_with(".bias"))
///     .clip_norm(1.0)
///     .mixed_precision(DType::F16);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Recipe {
    pub(super) optimizer: Optimizer,
    pub(super) learning_rate: f32,
    pub(super) is_exempt_from_decay: fn(&str) -> bool,
    pub(super) max_norm: Option<f64>,
    pub(super) compute_dtype: DType,
    pub(super) first_loss_scale: f64,
    pub(super) growth_interval: u32,
    pub(super) seed: u32,
    pub(super) pipeline: Pipeline,
    pub(super) replays: bool,
    allow_float16: bool,
    generates_kernels: bool,
    interface: Option<Interface>,
}

impl Recipe {
    /// Training in float32, with no clipping. [`Trainer::set_learning_rate`](super::Trainer::set_learning_rate)
    /// changes the rate later.
    pub fn new(optimizer: Optimizer, learning_rate: f32) -> Self {
        Self {
            optimizer,
            learning_rate,
            is_exempt_from_decay: |_| false,
            max_norm: None,
            compute_dtype: DType::F32,
            first_loss_scale: 65536.0,
            growth_interval: 2000,
            seed: 0,
            pipeline: Pipeline::default(),
            replays: false,
            allow_float16: false,
            generates_kernels: true,
            interface: None,
        }
    }

    /// Spares from weight decay the parameters whose names pass the test.
    pub fn without_decay(self, is_exempt: fn(&str) -> bool) -> Self {
        Self { is_exempt_from_decay: is_exempt, ..self }
    }

    /// Scales the gradients down to this joint norm, as `clip_grad_norm_` does.
    pub fn clip_norm(self, max_norm: f64) -> Self {
        Self { max_norm: Some(max_norm), ..self }
    }

    /// Runs convolutions and matrix products in float16 or bfloat16, from float32 master weights.
    /// Float16 brings dynamic loss scaling with it.
    pub fn mixed_precision(self, dtype: DType) -> Self {
        Self { compute_dtype: dtype, ..self }
    }

    /// Sets the first loss scale, and how many steps in a row must be good for it to double. The defaults are
    /// `GradScaler`'s 65536 and 2000.
    pub fn loss_scaling(self, first_scale: f64, growth_interval: u32) -> Self {
        Self { first_loss_scale: first_scale, growth_interval, ..self }
    }

    /// Seeds dropout and the other random ops.
    pub fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }

    /// Compiles with these passes. They see the whole step.
    pub fn pipeline(self, pipeline: Pipeline) -> Self {
        Self { pipeline, ..self }
    }

    /// Downcasts a float32 op to float16 if the chip has only a float16 kernel for it.
    pub fn allow_float16(self) -> Self {
        Self { allow_float16: true, ..self }
    }

    /// Issues only the vendor's operators, and none of the kernels that Jumar generates.
    pub fn without_generated_kernels(self) -> Self {
        Self { generates_kernels: false, ..self }
    }

    /// Uses only this interface of the vendor's. By default each op gets the better one.
    pub fn interface(self, interface: Interface) -> Self {
        Self { interface: Some(interface), ..self }
    }

    /// Captures the step and replays it, so that the host makes two calls for it.
    /// [`Trainer::replay_obstacle`](super::Trainer::replay_obstacle) says if that cannot be done.
    pub fn replay(self) -> Self {
        Self { replays: true, ..self }
    }

    pub(super) fn scales_loss(&self) -> bool {
        self.compute_dtype == DType::F16
    }

    /// Whether elementwise ops in the update would run as generated kernels. Apart, they are slower than the vendor's
    /// optimiser kernels.
    pub(super) fn fuses_update(&self, device: &Device) -> bool {
        let makes_groups = self.pipeline.passes().iter().any(|pass| pass.name() == "group-kernels");
        makes_groups && self.target(device).has_kernels() && device.can_run_generated_kernels().is_ok()
    }

    pub(super) fn target(&self, device: &Device) -> Target {
        let mut target = device.target();
        target.interface = self.interface.or(target.interface);
        target.allow_float16 = self.allow_float16;
        target.generate_kernels &= self.generates_kernels;
        target
    }

    pub(super) fn check(&self) -> Result<()> {
        let share = |name, value: f64| require((0.0..1.0).contains(&(value as f32)), name, "in [0, 1)", value);
        let positive = |name, value: f64| require(value > 0.0 && (value as f32).is_normal(), name, "positive", value);
        let decay = match self.optimizer {
            Optimizer::Sgd { momentum, weight_decay, .. } => share("the momentum", momentum).map(|()| weight_decay),
            Optimizer::AdamW { betas, epsilon, weight_decay } => {
                share("a beta", betas.0).and(share("a beta", betas.1))?;
                positive("epsilon", epsilon).map(|()| weight_decay)
            }
        }?;
        require((decay as f32).is_finite() && decay >= 0.0, "the weight decay", "finite and not negative", decay)?;
        self.max_norm.map_or(Ok(()), |norm| positive("the clipping norm", norm))?;
        positive("the loss scale", self.first_loss_scale)?;
        positive("the growth interval", self.growth_interval.into())?;
        require(self.compute_dtype.is_float(), "the dtype of mixed precision", "a float", self.compute_dtype)?;
        self.optimizer.check_rate(self.learning_rate)
    }
}

fn require(holds: bool, what: &str, rule: &str, value: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Misuse(format!("{what} must be {rule}, not {value}"))) }
}
