//! Deep Q-learning (Mnih et al., 2015), with double Q-learning (van Hasselt et al., 2016) and
//! n-step returns.

mod config;

pub use config::{Dqn, Loss};

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Batch, Rng, SettingError};

use crate::error::Result;
use crate::network::{Network, NetworkSpec};
use crate::off_policy::{Cadence, Due, Sampler};
use crate::{
    Agent, AgentConfig, Collector, Learner, Matrix, Metrics, Policy, Setup, Transitions, Vector,
};

struct DqnAgent {
    config: Dqn,
    online: Network,
    target: Network,
    learner: Learner,
    cadence: Cadence,
    sampler: Sampler,
    exploration: Rng,
    action_count: usize,
    actions: Batch,
}

impl AgentConfig for Dqn {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>> {
        let action_count = setup.discrete_actions()?;
        SettingError::check_range("gamma", self.gamma, 0.0..=1.0)?;
        self.epsilon.check("epsilon", 0.0..=1.0)?;
        let Self { learning_starts, train_every, gradient_steps, .. } = *self;
        let cadence =
            Cadence { learning_starts, train_every, gradient_steps, target: self.target.clone() };
        cadence.check(setup)?;
        let online = setup.network("network", NetworkSpec::new(&self.network, action_count))?;
        setup.reserve_batch("batch_size", self.batch_size, &online)?;
        Ok(Box::new(DqnAgent {
            config: self.clone(),
            target: online.clone(),
            learner: Learner::new("optimizer", &self.optimizer, self.max_grad_norm, &online)?,
            online,
            cadence,
            sampler: Sampler::new(&self.replay, self.n_step, setup)?,
            exploration: setup.rng("acting"),
            action_count,
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        }))
    }
}

impl Agent for DqnAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()> {
        let before = collector.progress();
        let epsilon = self.config.epsilon.at(before);
        self.choose_actions(collector, epsilon)?;
        collector.step(&self.actions)?;
        metrics.record("charts/epsilon", epsilon);

        for due in self.cadence.due(before.steps, collector.progress().steps) {
            match due {
                Due::Update => self.update(collector, metrics)?,
                Due::Sync(tau) => self.target.soft_update(&self.online, tau)?,
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy> {
        Policy::new(collector, &self.online)
    }
}

impl DqnAgent {
    /// Epsilon-greedy. The network runs only if some env is not exploring.
    fn choose_actions(&mut self, collector: &mut Collector, epsilon: f64) -> Result<()> {
        let mut greedy = Vec::new();
        for (env, action) in self.actions.values_mut::<u32>().iter_mut().enumerate() {
            if self.exploration.chance(epsilon) {
                *action = self.exploration.below(self.action_count) as u32;
                continue;
            }
            if greedy.is_empty() {
                greedy = self
                    .online
                    .try_forward(collector.observations()?.features)?
                    .try_argmax()?
                    .as_vec();
            }
            *action = greedy[env];
        }
        Ok(())
    }

    fn update(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<()> {
        let Dqn { batch_size, n_step, gamma, .. } = self.config;
        let batch =
            collector.transitions(self.sampler.draw(collector, batch_size), n_step, gamma)?;
        let gradients = collector
            .device()
            .batch_gradients(batch_size, |rows| self.losses(&batch.rows(rows)?))?;
        let loss = self.learner.update(&mut self.online, &gradients, collector.progress())?;

        metrics.count_update();
        metrics.record("losses/td_loss", loss);
        metrics
            .record("losses/q_values", gradients.reports.iter().sum::<f64>() / batch_size as f64);
        metrics.record("charts/learning_rate", self.learner.learning_rate(collector.progress()));
        Ok(())
    }

    /// Each row's loss, and the sum of the rows' Q-values.
    fn losses(&self, batch: &Transitions) -> Result<(Vector<OwnedTape>, f64), EngineError> {
        let next = &batch.next_observations.features;
        let chooser =
            self.config.double.then(|| self.online.try_forward(next.clone())).transpose()?;
        let targets = batch.targets(next_values(self.target.try_forward(next.clone())?, chooser));

        let all_q = self.online.try_forward(batch.observations.features.clone().taped())?;
        let q = all_q.select(batch.discrete_actions[0].clone());
        let q_sum = q.as_vec().iter().sum();
        let losses = match self.config.loss {
            Loss::Huber => (q - targets).huber(1.0),
            Loss::Mse => (q - targets).square(),
        };
        Ok((losses, q_sum))
    }
}

/// The target network's value of the best next action, as `chooser` sees it or else as it does itself.
fn next_values(target_q: Matrix, chooser: Option<Matrix>) -> Vector {
    let best = chooser.as_ref().unwrap_or(&target_q).argmax();
    target_q.select(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn double_q_values_the_online_choice_with_the_target_network() {
        let device = AnyDevice::cpu(Cpu::default(), Precision::F32);
        let [online, target]: [Matrix; 2] =
            [[1.0, 2.0], [5.0, 3.0]].map(|q| device.tensor_from_slice(&q, (1, 2)));
        assert_eq!(next_values(target.clone(), Some(online)).as_vec(), [3.0]);
        assert_eq!(next_values(target, None).as_vec(), [5.0]);
    }
}
