//! A reward and a loss term that are added to PPO.

use serde::{Deserialize, Serialize};
use thorndike::agents::losses::td_loss;
use thorndike::agents::network::{Network, NetworkSpec};
use thorndike::agents::{
    ActorPass, AgentState, Error, ExtraContext, ExtraLoss, ExtraLossConfig, ExtraReward,
    ExtraRewardConfig, ExtraUpdate, Learner, OptimizerConfig, Setup, Transitions, Vector,
};
use thorndike::engine::prelude::*;
use thorndike::envs::State;
use thorndike::{Experiment, Registry, Run, RunOptions};

/// The same reward for every step.
#[derive(Serialize, Deserialize)]
struct Bonus(f64);

impl ExtraRewardConfig for Bonus {
    fn build(&self, _: &mut Setup) -> Result<Box<dyn ExtraReward>, Error> {
        Ok(Box::new(Self(self.0)))
    }
}

impl ExtraReward for Bonus {
    fn rewards(&mut self, steps: &Transitions, at: &mut ExtraContext<'_>) -> Result<Vector, Error> {
        assert_eq!(steps.rewards.shape(), (at.positions.len(),));
        Ok(steps.rewards.clone() * 0.0 + self.0)
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), Error> {
        Ok(())
    }
}

/// Trains a network of its own to give the critic's values.
#[derive(Serialize, Deserialize)]
struct Distil;

struct Student {
    network: Network,
    learner: Learner,
}

impl ExtraLossConfig for Distil {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn ExtraLoss>, Error> {
        let network = setup.network("", NetworkSpec::new(&[], 1))?;
        let learner = Learner::new("", &OptimizerConfig::adam(0.01), None, &network)?;
        Ok(Box::new(Student { network, learner: learner.logging_grad_norm("student/grad_norm") }))
    }
}

impl ExtraLoss for Student {
    fn losses(&self, pass: &ActorPass<'_>) -> Result<Vector<OwnedTape>, Error> {
        let values = self.network.try_forward(pass.observations.features.clone().taped())?;
        Ok(td_loss(values.reshape_like(&(pass.rows.len(),)), &pass.values.detach(), None)?.losses)
    }

    fn update(&mut self, update: &mut ExtraUpdate<'_>) -> Result<(), Error> {
        update.step(&mut self.learner, &mut self.network)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), Error> {
        state.model("network", &mut self.network)?;
        state.learner("learner", &mut self.learner, &self.network)
    }
}

#[test]
fn ppo_takes_an_extra_reward_and_an_extra_loss() -> super::Checked {
    let text = "(env: CartPole, steps: 16, evaluation: (every: Never), agent: Ppo(
        rollout_steps: 16, batch_size: 8, extra_rewards: [Bonus(0.5)], extra_losses: [Distil],
    ))";
    let registry = Registry::standard().extra_reward::<Bonus>().extra_loss::<Distil>();
    let (experiment, scratch) = (Experiment::parse(text, &registry)?, tempfile::tempdir()?);
    let mut run = Run::open(&experiment, &RunOptions::default().out(scratch.path()).quiet(true))?;
    while run.advance()?.is_some() {}
    let metrics = run.last_metrics();
    assert!((metrics["charts/extra_reward"] - 0.5).abs() < 1e-6);
    assert!(metrics["losses/extra_loss"] > 0.0 && metrics["student/grad_norm"] > 0.0);
    Ok(())
}
