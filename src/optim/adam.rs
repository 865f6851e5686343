//! Adam (Kingma and Ba, 2015).

use super::{Optimizer, OptimizerState, WeightDecay, driver::Driver};
use crate::backend::{AdamRule, Kernel};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::nn::TensorCollection;
use crate::sealed::Sealed;
use crate::tensor::Total;

/// The settings of [`Adam`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamConfig {
    /// The learning rate; 1e-3 by default.
    pub lr: f64,
    /// How much of the gradient's running mean and mean square is kept; 0.9 and 0.999 by default.
    pub betas: [f64; 2],
    /// Added to the root mean square before dividing by it; 1e-8 by default.
    pub eps: f64,
    /// None by default.
    pub weight_decay: Option<WeightDecay>,
}

impl Default for AdamConfig {
    fn default() -> Self {
        Self { lr: 1e-3, betas: [0.9, 0.999], eps: 1e-8, weight_decay: None }
    }
}

/// Steps along the gradient's running mean, divided by its running root mean square.
#[derive(Debug)]
pub struct Adam {
    config: AdamConfig,
    driver: Driver<2>,
}

impl Adam {
    /// An optimiser for `model`.
    pub fn new(model: &dyn TensorCollection, config: AdamConfig) -> Self {
        Self { config, driver: Driver::new(model, ["mean", "variance"], config.weight_decay) }
    }
}

impl Sealed for Adam {}

impl Optimizer for Adam {
    fn update_if_finite(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
    ) -> Result<()> {
        let AdamConfig { lr, betas, eps, .. } = self.config;
        let [first, second] =
            betas.map(|beta| 1.0 - libm::pow(beta, (self.driver.updates + 1) as f64));
        self.driver.update(
            model,
            gradients,
            loss,
            &[lr, first, second],
            |step, [mean, variance]| Kernel::Adam {
                step,
                rule: AdamRule { betas, eps },
                mean,
                variance,
            },
        )
    }

    super::driver::shared_methods!();
}
