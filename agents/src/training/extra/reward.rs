//! A reward from a user's code, beside the env's.

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::State;

use super::{ExtraContext, Parts};
use crate::error::Result;
use crate::registry::Kind;
use crate::{
    Collector, Metrics, Named, Position, Registry, ReplaySampler, Rollout, Settings, Setup,
    Transitions, Upload, Vector,
};

/// An intrinsic or shaping reward, which an agent adds to the env's after that is normalised.
/// Logged returns and evaluation leave it out.
#[doc(alias = "intrinsic reward", alias = "reward shaping", alias = "exploration bonus")]
pub trait ExtraReward {
    /// A reward for each of these single steps, none of which is idle. It may train its own
    /// networks on them here.
    ///
    /// PPO shows each step of a rollout once, in order. SAC shows each batch that it samples, so an
    /// old step gets the reward of today. Where `steps.discounts` is 0 the episode terminated, and
    /// the next observation may be the first of another.
    fn rewards(&mut self, steps: &Transitions, context: &mut ExtraContext<'_>) -> Result<Vector>;

    /// Names all that it changes during a run: models, learners, generators and statistics.
    fn state(&mut self, state: &mut State<'_>) -> Result<()>;
}

/// The settings of an [`ExtraReward`].
pub trait ExtraRewardConfig: Send + Sync + 'static {
    /// Like [`AgentConfig::build`](crate::AgentConfig::build). Settings are named as its own fields.
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn ExtraReward>>;
}

impl<C: ExtraRewardConfig> Kind<C> for dyn ExtraRewardConfig {
    fn erase(config: Arc<C>) -> Arc<Self> {
        config
    }
}

impl Registry {
    /// Adds something that an agent's `extra_rewards` may list.
    pub fn extra_reward<C: ExtraRewardConfig + Settings>(self) -> Self {
        self.with::<dyn ExtraRewardConfig, C>()
    }
}

/// An agent's [`ExtraReward`]s. The mean of their sum is logged as `charts/extra_reward`.
#[derive(Debug)]
pub struct ExtraRewards {
    parts: Parts<dyn ExtraReward>,
    upload: Upload<f64, (usize,)>,
}

impl ExtraRewards {
    /// Builds those that the setting `field` lists.
    pub fn new(
        field: &str,
        configs: &[Named<dyn ExtraRewardConfig>],
        setup: &mut Setup,
    ) -> Result<Self> {
        let parts = Parts::new(field, configs, setup, |config, setup| config.build(setup))?;
        Ok(Self { parts, upload: Upload::default() })
    }

    /// Adds them to a full rollout, before it is finished.
    pub fn add_to_rollout(
        &mut self,
        rollout: &mut Rollout,
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<()> {
        if self.parts.0.is_empty() {
            return Ok(());
        }
        rollout.add_rewards(collector, |positions, collector| {
            self.of_steps(positions, collector, metrics)
        })
    }

    /// Adds them to the batch that `sampler` drew last: discounted, for each step of each window.
    pub fn add_to_batch(
        &mut self,
        sampler: &mut ReplaySampler,
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<()> {
        if self.parts.0.is_empty() {
            return Ok(());
        }
        collector.check_stored(sampler.positions())?;
        let steps = sampler.batch_mut(collector)?.transitions.clone();
        let positions = sampler.positions();
        let extra = if sampler.n_step() == 1 {
            self.sum(&steps, &mut ExtraContext { collector, metrics, positions })?
        } else {
            self.of_windows(positions, sampler.n_step(), collector, metrics)?
        };
        sampler.batch_mut(collector)?.transitions.rewards = steps.rewards.try_add(extra)?;
        Ok(())
    }

    /// Saves or loads each, under its place in the setting.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        self.parts.state(state, |part, state| part.state(state))
    }

    fn of_windows(
        &mut self,
        starts: &[Position],
        n_step: usize,
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<Vector> {
        let mut sums = vec![0.0; starts.len()];
        // The rows whose windows go on, and the step that each has come to.
        let (mut rows, mut steps) = ((0..starts.len()).collect::<Vec<_>>(), starts.to_vec());
        let mut weight = 1.0;
        for _ in 0..n_step {
            if steps.is_empty() {
                break;
            }
            let rewards = self.of_steps(&steps, collector, metrics)?;
            rows.iter().zip(rewards).for_each(|(&row, reward)| sums[row] += weight * reward);
            weight *= collector.discount();
            let next = |step| Some(collector.window(step, 2).last).filter(|&next| next != step);
            let going_on = rows.iter().zip(&steps).filter_map(|(&row, &at)| Some((row, next(at)?)));
            (rows, steps) = going_on.unzip();
        }
        self.upload.values = sums;
        self.upload.send(collector.device(), (starts.len(),))
    }

    fn of_steps(
        &mut self,
        positions: &[Position],
        collector: &mut Collector,
        metrics: &mut Metrics,
    ) -> Result<Vec<f64>> {
        let steps = collector.transitions(positions, 1)?;
        Ok(self.sum(&steps, &mut ExtraContext { collector, metrics, positions })?.try_as_vec()?)
    }

    fn sum(&mut self, steps: &Transitions, context: &mut ExtraContext<'_>) -> Result<Vector> {
        let rows = context.positions.len();
        let mut sum: Vector = context.collector.device().try_zeros_like(&(rows,))?;
        for part in &mut self.parts.0 {
            let rewards =
                part.with_context(context, |part, context| part.rewards(steps, context))?;
            part.check_rows(rewards.shape().0, rows)?;
            if let Some(total) = rewards.try_total()?.known().filter(|total| !total.is_finite()) {
                return Err(part.blame(format!("gave a reward of {total}")));
            }
            sum = sum.try_add(rewards)?;
        }
        context.metrics.record("charts/extra_reward", sum.try_total()? / rows as f64);
        Ok(sum)
    }
}
