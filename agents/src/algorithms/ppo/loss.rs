//! PPO's loss: `value_coef * value_loss - surrogate - entropy_coef * entropy` for each row.

use std::ops::Range;

use thorndike_engine::{fused, prelude::*};

use super::{ActorCritic, Ppo, Prediction};
use crate::losses::{clipped_surrogate, clipped_values, value_loss};
use crate::{
    ActorPass, Error, ExtraLosses, Likelihood, Matrix, Minibatch, Progress, ScalarTensor, Vector,
};

/// The schedules' values at the start of a rollout, so that the last one still has a rate above zero.
pub(crate) struct Coefficients {
    pub progress: Progress,
    pub ratio_limits: [ScalarTensor; 2],
    pub entropy_coef: ScalarTensor,
}

/// Sums over the rows of a piece of a minibatch.
#[derive(Default)]
pub(crate) struct Report {
    pub policy_loss: Total,
    pub value_loss: Total,
    pub entropy: Total,
    pub approx_kl: Total,
    pub clip_count: Total,
    pub extra_loss: Total,
}

pub(crate) struct Objective<'a> {
    pub config: &'a Ppo,
    pub coefficients: &'a Coefficients,
    pub model: &'a ActorCritic,
    pub extra_losses: &'a ExtraLosses,
}

impl Objective<'_> {
    /// Whether the actor's terms and the critic's are two branches. An extra loss sees both networks.
    fn has_branches(&self) -> bool {
        self.model.trains_apart() && self.extra_losses.is_empty()
    }

    pub fn cut(&self, rows: usize) -> Cut {
        let cut = self.model.cut(rows).whole_if(self.extra_losses.has_batch_statistics());
        cut.in_branches(if self.has_branches() { 2 } else { 1 })
    }

    pub fn losses(
        &self,
        branch: usize,
        batch: &Minibatch,
        rows: Range<usize>,
    ) -> Result<(Vector<OwnedTape>, Report), Error> {
        let (Minibatch { observations, actions, .. }, hidden) = (batch, batch.hidden.as_ref());
        let (model, mut report) = (self.model, Report::default());
        if self.has_branches() {
            let losses = match branch {
                0 => {
                    self.policy_losses(&model.outputs(observations, hidden)?, batch, &mut report)?.0
                }
                _ => self.value_losses(model.values(observations, hidden)?, batch, &mut report)?,
            };
            return Ok((losses, report));
        }
        let Prediction { outputs, values } = model.predict(observations, hidden)?;
        let (policy_losses, log_p) = self.policy_losses(&outputs, batch, &mut report)?;
        let losses = policy_losses + self.value_losses(values.clone(), batch, &mut report)?;
        let pass =
            ActorPass::new(rows, model.actor(), observations, actions, &outputs, &log_p, &values);
        let added = self.extra_losses.add_to(losses, &pass)?;
        Ok((added.losses, Report { extra_loss: added.sum, ..report }))
    }

    /// It also gives the log-probability of each row's action.
    fn policy_losses(
        &self,
        outputs: &Matrix<OwnedTape>,
        batch: &Minibatch,
        report: &mut Report,
    ) -> Result<(Vector<OwnedTape>, Vector<OwnedTape>), Error> {
        let Coefficients { ratio_limits, entropy_coef, .. } = self.coefficients;
        let Likelihood { log_probability, entropy, .. } =
            self.model.distribution().likelihood(outputs, &batch.observations, &batch.actions)?;
        let log_ratio = log_probability.clone() - batch.log_probabilities.clone();
        let surrogate = clipped_surrogate(log_ratio, &batch.advantages, ratio_limits)?;

        (report.policy_loss, report.entropy) = (-surrogate.objective.total(), entropy.total());
        (report.approx_kl, report.clip_count) = (surrogate.approx_kl, surrogate.clip_count);
        Ok((-(surrogate.objective + fused::scale(entropy, entropy_coef)?), log_probability))
    }

    fn value_losses(
        &self,
        mut values: Vector<OwnedTape>,
        batch: &Minibatch,
        report: &mut Report,
    ) -> Result<Vector<OwnedTape>, Error> {
        if let Some(limit) = self.config.value_clip {
            values = clipped_values(values, &batch.values, limit)?;
        }
        let losses = value_loss(values, &batch.returns)?;
        report.value_loss = losses.total();
        Ok(losses * self.config.value_coef)
    }
}
