//! An agent: advantage actor-critic (Mnih et al., 2016).
//!
//! Nothing here mentions masks, images, frame stacks, normalisation, the scale of actions, threads
//! or files. The collector, the distribution and the runner see to all of those.

use serde::{Deserialize, Serialize};
use thorndike::agents::network::{LayerSpec, Network, NetworkSpec, Tanh, mlp};
use thorndike::agents::{
    Agent, AgentConfig, AgentState, Collector, Distribution, Error, Greedy, Learner, Metrics,
    OptimizerConfig, Policy, Setup, Vector, generalized_advantages,
};
use thorndike::engine::prelude::*;
use thorndike::envs::{Batch, Rng, SettingError, State};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct A2c {
    network: Vec<LayerSpec>,
    optimizer: OptimizerConfig,
    gamma: f64,
    rollout_steps: usize,
    entropy_coef: f64,
}

impl Default for A2c {
    fn default() -> Self {
        let network = mlp(&[64, 64], LayerSpec::new(Tanh));
        Self {
            network,
            optimizer: OptimizerConfig::adam(3e-3),
            gamma: 0.95,
            rollout_steps: 5,
            entropy_coef: 0.01,
        }
    }
}

struct A2cAgent {
    config: A2c,
    /// The actor, its distribution and the critic. A tuple is a model that one optimiser can train.
    model: (Network, Distribution, Network),
    learner: Learner,
    rng: Rng,
    actions: Batch,
}

impl AgentConfig for A2c {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        SettingError::check_range("rollout_steps", self.rollout_steps, 1..)?;
        setup.discount(self.gamma)?;
        setup.keep_steps("rollout_steps", self.rollout_steps)?;
        let distribution = Distribution::new(setup.action_layout(), 1.0, setup.device())?;
        // Small outputs start the policy near uniform, so that it explores.
        let outputs = distribution.inputs();
        let spec = NetworkSpec::new(&self.network, outputs).orthogonal(vec![0.01; outputs]);
        let actor = setup.policy_network("network", spec)?;
        let critic = setup.network("network", NetworkSpec::new(&self.network, 1))?;
        let model = (actor, distribution, critic);
        Ok(Box::new(A2cAgent {
            config: self.clone(),
            learner: Learner::new("optimizer", &self.optimizer, Some(0.5), &model)?,
            model,
            rng: setup.rng("acting"),
            actions: Batch::zeros(setup.action_layout(), setup.num_envs()),
        }))
    }
}

impl Agent for A2cAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let (actor, distribution, critic) = &self.model;

        // Collect.
        for _ in 0..self.config.rollout_steps {
            let observations = collector.observations()?;
            let outputs = actor.try_forward(observations.features.clone())?;
            distribution.sample(&outputs, &observations, &mut self.rng, &mut self.actions)?;
            collector.step(&self.actions)?;
        }

        // Work out the targets.
        let rows = collector.stored();
        let positions: Vec<_> = (0..rows).map(|index| collector.position(index)).collect();
        let steps: Vec<_> =
            positions.iter().map(|&position| collector.window(position, 1)).collect();
        let batch = collector.transitions(&positions, 1)?;
        let values = critic.try_forward(batch.observations.features.clone())?.as_vec();
        let next_values = critic.try_forward(batch.next_observations.features.clone())?.as_vec();
        let advantages =
            generalized_advantages(&steps, &values, &next_values, collector.num_envs(), 1.0);
        let [advantages, values]: [Vector; 2] = [advantages, values]
            .map(|column| collector.device().tensor_from_slice(&column, (rows,)));
        let returns = advantages.clone() + values;

        // The loss is written for some rows of the batch, so that the engine can use every core.
        let gradients = collector.device().batch_gradients(rows, |piece| {
            let batch = batch.rows(piece.clone())?;
            let features = batch.observations.features.clone().taped();
            let outputs = actor.try_forward(features.clone())?;
            let likelihood =
                distribution.likelihood(&outputs, &batch.observations, &batch.actions)?;
            let errors = critic.try_forward(features)?.reshape_like(&(piece.len(),))
                - returns.rows(piece.clone());
            let value_losses = errors.square();
            let value_loss = value_losses.total();
            let objective = likelihood.log_probability * advantages.rows(piece)
                + likelihood.entropy * self.config.entropy_coef;
            Ok((value_losses * 0.5 - objective, value_loss))
        })?;
        self.learner.update(&mut self.model, &gradients, collector.progress(), metrics)?;

        metrics.count_update();
        metrics.record("losses/value_loss", gradients.reports.iter().sum::<Total>() / rows as f64);
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.model.0, Greedy::Mode)
    }

    fn state(&mut self, state: &mut State<'_>, _: &Collector) -> Result<(), Error> {
        state.model("model", &mut self.model)?;
        state.learner("learner", &mut self.learner, &self.model)?;
        Ok(state.value("rng", &mut self.rng)?)
    }
}
