//! An optimiser in an agent's hands.

use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use crate::error::Result;
use crate::{Metrics, OptimizerConfig, Progress, Schedule};

/// An optimiser that follows its learning-rate schedule, and never trains on a loss that is not finite.
pub struct Learner {
    pub(crate) optimizer: Box<dyn Optimizer>,
    lr: Schedule,
}

impl Learner {
    /// A learner for `model`. Errors name the settings `field` and `max_grad_norm`.
    pub fn new(
        field: &str,
        config: &OptimizerConfig,
        max_grad_norm: Option<f64>,
        model: &dyn TensorCollection,
    ) -> Result<Self> {
        let (mut optimizer, lr) = config.build(model).map_err(|error| error.within(field))?;
        max_grad_norm
            .map_or(Ok(()), |limit| SettingError::check_positive("max_grad_norm", limit))?;
        optimizer.set_max_grad_norm(max_grad_norm);
        Ok(Self { optimizer, lr })
    }

    /// Takes one step, and returns the loss. A loss that is not finite moves nothing, and is an
    /// error: at once or, on a GPU, by way of `metrics` when the iteration ends.
    pub fn update<Report>(
        &mut self,
        model: &mut dyn TensorCollection,
        batch: &BatchGradients<AnyFloat, AnyDevice, Report>,
        progress: Progress,
        metrics: &mut Metrics,
    ) -> Result<Total> {
        let loss = batch.loss.try_total()?;
        metrics.require_finite(&loss)?;
        self.optimizer.set_learning_rate(self.learning_rate(progress));
        self.optimizer.update_if_finite(model, &batch.gradients, &loss)?;
        Ok(loss)
    }

    /// The learning rate at this point of the run.
    pub fn learning_rate(&self, progress: Progress) -> f64 {
        self.lr.at(progress)
    }
}

impl fmt::Debug for Learner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Learner").field("lr", &self.lr).finish_non_exhaustive()
    }
}
