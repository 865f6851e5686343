//! RMSprop (Tieleman and Hinton, 2012).

use super::{Optimizer, OptimizerState, WeightDecay, driver::Driver};
use crate::backend::{Kernel, RmsPropRule};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::nn::TensorCollection;
use crate::sealed::Sealed;
use crate::tensor::Total;

/// The settings of [`RMSprop`]. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RMSpropConfig {
    /// The learning rate; 1e-2 by default.
    pub lr: f64,
    /// How much of the running mean square is kept; 0.99 by default.
    pub alpha: f64,
    /// Added to the root mean square before dividing by it; 1e-8 by default.
    pub eps: f64,
    /// How much of the last step carries over; none by default.
    pub momentum: Option<f64>,
    /// Divides by the gradient's running standard deviation instead; off by default.
    pub centered: bool,
    /// None by default.
    pub weight_decay: Option<WeightDecay>,
}

impl Default for RMSpropConfig {
    fn default() -> Self {
        Self {
            lr: 1e-2,
            alpha: 0.99,
            eps: 1e-8,
            momentum: None,
            centered: false,
            weight_decay: None,
        }
    }
}

/// Steps along the gradient, divided by its running root mean square.
#[derive(Debug)]
pub struct RMSprop {
    config: RMSpropConfig,
    driver: Driver<3>,
}

impl RMSprop {
    /// An optimiser for `model`.
    pub fn new(model: &dyn TensorCollection, config: RMSpropConfig) -> Self {
        Self {
            config,
            driver: Driver::new(model, ["square", "mean", "velocity"], config.weight_decay),
        }
    }
}

impl Sealed for RMSprop {}

impl Optimizer for RMSprop {
    fn update_if_finite(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
    ) -> Result<()> {
        let RMSpropConfig { lr, alpha, eps, momentum, centered, .. } = self.config;
        let rule = RmsPropRule { alpha, eps, momentum: momentum.unwrap_or(0.0), centered };
        self.driver.update(model, gradients, loss, &[lr], |step, moments| Kernel::RmsProp {
            step,
            rule,
            moments,
        })
    }

    super::driver::shared_methods!();
}
