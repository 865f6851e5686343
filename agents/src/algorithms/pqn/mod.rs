//! The parallelised Q-network (Gallici et al., 2025): Q(λ) on fresh rollouts.

mod config;

pub use config::Pqn;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng, State};

use crate::losses::{greedy_actions, td_loss};
use crate::network::{Network, NetworkSpec};
use crate::{
    Agent, AgentConfig, AgentState, Collector, Error, Greedy, Learner, Metrics, Minibatch, Policy,
    Progress, Rollout, Selection, Setup, Vector,
};

struct PqnAgent {
    config: Pqn,
    network: Network,
    learner: Learner,
    rollout: Rollout,
    exploration: Rng,
    shuffling: Rng,
    actions: Batch,
    /// The rollout takes one for each env, and Q-learning reads none.
    log_probabilities: Vec<f64>,
}

impl AgentConfig for Pqn {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        let actions = setup.discrete_actions()?;
        setup.discount(self.gamma)?;
        self.check()?;
        let rollout = Rollout::new(self.rollout_steps, self.batch_size, setup)?;
        let network = setup.policy_network("network", NetworkSpec::new(&self.network, actions))?;
        setup.reserve_batch("batch_size", self.batch_size, &network)?;
        Ok(Box::new(PqnAgent {
            config: self.clone(),
            learner: Learner::new("optimizer", &self.optimizer, self.max_grad_norm, &network)?
                .logging_grad_norm("charts/grad_norm"),
            network,
            rollout,
            exploration: setup.rng("acting"),
            shuffling: setup.rng("minibatches"),
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
            log_probabilities: vec![0.0; setup.num_envs()],
        }))
    }
}

impl Agent for PqnAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        // The rate is that of the rollout's start, so that the last one still has a rate above zero.
        let progress = collector.progress();
        self.collect(collector, metrics)?;

        // With `max Q` as the value, the λ-return of GAE is Peng's Q(λ) target.
        self.rollout.finish(collector, self.config.q_lambda, |observations, _| {
            let q = self.network.try_forward(observations.features.clone())?;
            Ok(q.clone().try_select(greedy_actions(q, 1, observations)?)?)
        })?;
        for _ in 0..self.config.epochs {
            for index in self.rollout.shuffle(&mut self.shuffling)? {
                let batch = self.rollout.select(index, false)?;
                // An epoch's last minibatch may be one row, which has no batch statistics.
                if batch.rows() > 1 || !self.network.has_batch_statistics() {
                    self.update(&batch, progress, collector, metrics)?;
                }
            }
        }
        metrics.record("charts/learning_rate", self.learner.learning_rate(progress));
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.network, Greedy::Values(1))
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("network", &mut self.network)?;
        state.learner("learner", &mut self.learner, &self.network)?;
        state.value("exploration", &mut self.exploration)?;
        state.value("shuffling", &mut self.shuffling)?;
        self.rollout.state(state, collector)
    }
}

impl PqnAgent {
    /// One rollout of epsilon-greedy actions.
    fn collect(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        self.rollout.clear();
        for _ in 0..self.config.rollout_steps {
            let observations = collector.observations()?;
            let q = self.network.try_forward(observations.features.clone())?;
            greedy_actions(q, 1, &observations)?.try_copy_to(self.actions.values_mut::<u32>())?;
            let epsilon = self.config.epsilon.at(collector.progress());
            for env in 0..collector.num_envs() {
                if self.exploration.chance(epsilon) {
                    collector.randomize(&mut self.actions, env, &mut self.exploration);
                }
            }
            self.rollout.push(&self.log_probabilities, None, collector.step(&self.actions)?)?;
            metrics.record("charts/epsilon", epsilon);
        }
        Ok(())
    }

    fn update(
        &mut self,
        batch: &Selection,
        progress: Progress,
        collector: &Collector,
        metrics: &mut Metrics,
    ) -> Result<(), Error> {
        let cut = self.network.cut(batch.rows());
        let gradients =
            self.rollout.gradients(batch, collector, cut, |_, piece, _| self.losses(piece))?;
        let loss = self.learner.update(&mut self.network, &gradients, progress, metrics)?;
        let q_sum: Total = gradients.reports.iter().sum();
        metrics.count_update();
        metrics.record("losses/td_loss", loss);
        metrics.record("losses/q_values", q_sum / batch.rows() as f64);
        Ok(())
    }

    /// Half of each row's squared TD error, and the sum of its values.
    fn losses(&self, batch: &Minibatch) -> Result<(Vector<OwnedTape>, Total), Error> {
        let q = self.network.try_forward(batch.observations.features.clone().taped())?;
        let q: Vector<_> = q.try_select(batch.actions.discrete[0].clone())?;
        let q_sum = q.total();
        Ok((td_loss(q, &batch.returns, None)?.losses * 0.5, q_sum))
    }
}
