//! An off-policy agent made of the public parts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike::agents::losses::{greedy_actions, select_atoms, td_loss};
use thorndike::agents::network::{Network, NetworkSpec};
use thorndike::agents::{
    Agent, AgentConfig, AgentState, Cadence, Collector, Error, Greedy, Learner, Metrics,
    OptimizerConfig, Policy, Replay, ReplaySampler, Setup, Target, TrainerSettings, check_agent,
};
use thorndike::engine::prelude::*;
use thorndike::envs::{Batch, Rng, State, VecEnv};

use super::batch_env::Countdown;

const BATCH_SIZE: usize = 8;

/// Linear Q-learning from uniformly random play.
#[derive(Serialize, Deserialize)]
struct QLearning(Replay);

struct QAgent {
    online: Network,
    target: Network,
    learner: Learner,
    cadence: Cadence,
    replay: ReplaySampler,
    rng: Rng,
}

impl AgentConfig for QLearning {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
        setup.discount(0.9)?;
        let spec = NetworkSpec::new(&[], setup.discrete_actions()?);
        let online = setup.policy_network("network", spec)?;
        Ok(Box::new(QAgent {
            target: online.clone(),
            learner: Learner::new("optimizer", &OptimizerConfig::adam(0.01), None, &online)?,
            online,
            cadence: Cadence::new(10, 2, 1, Some(&Target::Polyak { tau: 0.1 }), setup)?,
            replay: ReplaySampler::new(&self.0, 2, setup)?,
            rng: setup.rng("acting"),
        }))
    }
}

impl Agent for QAgent {
    fn iterate(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        let (before, envs) = (collector.progress(), collector.num_envs());
        let mut actions = Batch::zeros(collector.action_layout(), envs);
        (0..envs).for_each(|env| collector.randomize(&mut actions, env, &mut self.rng));
        collector.step(&actions)?;
        for due in self.cadence.due(before, collector) {
            if due.update {
                self.update(collector, metrics)?;
            }
            if let Some(tau) = due.tau {
                self.target.soft_update(&self.online, tau)?;
            }
        }
        Ok(())
    }

    fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
        Policy::new(collector, &self.online, Greedy::Values(1))
    }

    fn skips_idle_steps(&self) -> bool {
        true
    }

    fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
        state.model("online", &mut self.online)?;
        state.model("target", &mut self.target)?;
        state.learner("learner", &mut self.learner, &self.online)?;
        state.value("rng", &mut self.rng)?;
        self.replay.state(state, collector)
    }
}

impl QAgent {
    fn update(&mut self, collector: &mut Collector, metrics: &mut Metrics) -> Result<(), Error> {
        self.replay.draw(collector, BATCH_SIZE)?;
        let gradients = self.replay.gradients(collector, BATCH_SIZE, |batch, rows| {
            let (steps, shape) = (&batch.transitions, (rows.len(),));
            let q_next = self.target.try_forward(steps.next_observations.features.clone())?;
            let best = greedy_actions(q_next.clone(), 1, &steps.next_observations)?;
            let targets = steps.targets(select_atoms(q_next, 1, best)?.reshape_like(&shape))?;
            let q = self.online.try_forward(steps.observations.features.clone().taped())?;
            let q = select_atoms(q, 1, steps.actions.discrete[0].clone())?.reshape_like(&shape);
            let td = td_loss(q, &targets, Some(1.0))?;
            Ok((batch.weigh(td.losses)?, batch.priority_errors(&[&td.errors])?))
        })?;
        self.learner.update(&mut self.online, &gradients, collector.progress(), metrics)?;
        metrics.count_update();
        self.replay.update_priorities(gradients.reports.iter().flatten())
    }
}

#[test]
fn an_agent_of_public_parts_passes_the_checker() {
    let agent = QLearning(Replay::Prioritized { capacity: 40, alpha: 0.5, beta: 0.5.into() });
    let (envs, settings) = (VecEnv::of(Arc::new(Countdown)).num_envs(2), TrainerSettings::new(60));
    assert_eq!(check_agent(agent, &envs, &settings, &thorndike::Registry::standard()), [""; 0]);
}
