//! Stochastic gradient descent.

use super::{Optimizer, OptimizerState, WeightDecay, driver::Driver};
use crate::backend::{Kernel, SgdRule};
use crate::error::Result;
use crate::gradients::Gradients;
use crate::nn::TensorCollection;
use crate::sealed::Sealed;
use crate::tensor::Total;

/// A velocity, `v = momentum * v + gradient`, that carries over between updates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Momentum {
    /// Steps along `v`.
    Classic(f64),
    /// Steps along `gradient + momentum * v`.
    Nesterov(f64),
}

/// The settings of [`Sgd`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SgdConfig {
    /// The learning rate; 1e-2 by default.
    pub lr: f64,
    /// None by default.
    pub momentum: Option<Momentum>,
    /// None by default.
    pub weight_decay: Option<WeightDecay>,
}

impl Default for SgdConfig {
    fn default() -> Self {
        Self { lr: 1e-2, momentum: None, weight_decay: None }
    }
}

/// Steps along the gradient.
#[derive(Debug)]
pub struct Sgd {
    config: SgdConfig,
    driver: Driver<1>,
}

impl Sgd {
    /// An optimiser for `model`.
    pub fn new(model: &dyn TensorCollection, config: SgdConfig) -> Self {
        Self { config, driver: Driver::new(model, ["velocity"], config.weight_decay) }
    }
}

impl Sealed for Sgd {}

impl Optimizer for Sgd {
    fn update_if_finite(
        &mut self,
        model: &mut dyn TensorCollection,
        gradients: &Gradients,
        loss: &Total,
    ) -> Result<()> {
        let rule = match self.config.momentum {
            None => SgdRule { momentum: 0.0, nesterov: false },
            Some(Momentum::Classic(momentum)) => SgdRule { momentum, nesterov: false },
            Some(Momentum::Nesterov(momentum)) => SgdRule { momentum, nesterov: true },
        };
        self.driver.update(model, gradients, loss, &[self.config.lr], |step, [velocity]| {
            Kernel::Sgd { step, rule, velocity }
        })
    }

    super::driver::shared_methods!();
}
