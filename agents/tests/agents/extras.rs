//! Extra rewards and loss terms in PPO and SAC.

use std::error::Error as _;
use std::io;

use serde::{Deserialize, Serialize};
use thorndike_agents::network::{BatchNorm, LayerSpec, Network, NetworkSpec, Tanh, mlp};
use thorndike_agents::{ppo::Ppo, sac::Sac, *};
use thorndike_engine::prelude::*;
use thorndike_envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Row, Space, State, VecEnv, VecEnvBuilder, native,
};

use crate::probes::{OneState, metric, outputs, settings, trained};

type Rewards = Vec<Named<dyn ExtraRewardConfig>>;
type Losses = Vec<Named<dyn ExtraLossConfig>>;

fn agents(rewards: Rewards, losses: Losses) -> [Box<dyn AgentConfig>; 3] {
    let (mut ppo, mut sac) = (Ppo::default(), Sac::default());
    (ppo.network, ppo.optimizer) = (mlp(&[8], Named::new(Tanh)), OptimizerConfig::adam(0.02));
    (sac.network, sac.optimizer) = (ppo.network.clone(), ppo.optimizer.clone());
    (ppo.rollout_steps, ppo.batch_size, ppo.gamma) = (70, 130, 0.5);
    (sac.learning_starts, sac.batch_size, sac.gamma) = (20, 130, 0.5);
    (ppo.extra_rewards, ppo.extra_losses) = (rewards.clone(), losses.clone());
    (sac.extra_rewards, sac.extra_losses) = (rewards, losses);
    let mut n_step = sac.clone();
    n_step.n_step = 3;
    [Box::new(ppo), Box::new(sac), Box::new(n_step)]
}

fn one_state() -> VecEnvBuilder {
    OneState::envs(Space::vector(&[-1.0], &[1.0]), true).num_envs(2)
}

/// The same for every step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bonus(pub f64);

impl ExtraRewardConfig for Bonus {
    fn build(&self, _: &mut Setup) -> Result<Box<dyn ExtraReward>, Error> {
        Ok(Box::new(self.clone()))
    }
}

impl ExtraReward for Bonus {
    fn rewards(&mut self, steps: &Transitions, at: &mut ExtraContext<'_>) -> Result<Vector, Error> {
        assert!(at.positions.iter().all(|&step| !at.collector.is_idle(step)));
        Ok(steps.rewards.clone() * 0.0 + self.0)
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), Error> {
        Ok(())
    }
}

/// Pays a fixed reward, terminates after five steps, and then idles for one.
struct Pays {
    reward: f64,
    steps: u32,
}

impl Env for Pays {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[5.0])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-1.0], &[1.0])
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[0.0f32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.steps = (self.steps + 1) % 6;
        context.observe(&[self.steps as f32])?;
        Ok(match self.steps {
            0 => Outcome::idle(),
            steps => Outcome::new(self.reward).terminate_if(steps == 5),
        })
    }
}

#[test]
fn extra_rewards_train_as_the_envs_own_would_in_windows_too_and_skip_idle_steps() {
    let weights = |agent: &dyn AgentConfig, reward| {
        let envs = VecEnv::builder(move || Ok::<_, EnvError>(Pays { reward, steps: 0 }));
        let mut trainer = trained(&envs.num_envs(2), agent, &settings(280));
        let logged = trainer.take_metrics().find(|metric| metric.tag == "charts/extra_reward");
        (trainer.policy().unwrap().arrays().unwrap(), logged.map(|metric| metric.mean))
    };
    let bonuses = vec![Named::new(Bonus(0.5)), Named::new(Bonus(1.5))];
    for (with, without) in agents(bonuses, vec![]).iter().zip(&agents(vec![], vec![])) {
        let ((with, logged), (same, unlogged)) = (weights(&**with, 1.0), weights(&**without, 3.0));
        assert!(with == same && with != weights(&**without, 1.0).0);
        assert_eq!((logged, unlogged), (Some(2.0), None));
    }
}

/// Pulls the actor's first output to 0.7, and a network of its own to that output.
#[derive(Serialize, Deserialize)]
pub struct Pull(pub Vec<LayerSpec>);

struct Puller {
    follower: Network,
    learner: Learner,
}

impl ExtraLossConfig for Pull {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn ExtraLoss>, Error> {
        let follower = setup.network("network", NetworkSpec::new(&self.0, 1))?;
        let learner = Learner::new("optimizer", &OptimizerConfig::adam(0.02), None, &follower)?;
        Ok(Box::new(Puller { follower, learner: learner.logging_grad_norm("charts/follower") }))
    }
}

impl ExtraLoss for Puller {
    fn losses(&self, pass: &ActorPass<'_>) -> Result<Vector<OwnedTape>, Error> {
        let first = pass.outputs.columns(0..1);
        let followed = self.follower.try_forward(pass.observations.features.clone().taped())?;
        let lag = followed - first.detach();
        Ok(((first - 0.7).square() * 100.0 + lag.square()).sum::<_, Axis<1>>())
    }

    fn update(&mut self, update: &mut ExtraUpdate<'_>) -> Result<(), Error> {
        update.step(&mut self.learner, &mut self.follower)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), Error> {
        state.model("follower", &mut self.follower)?;
        state.learner("learner", &mut self.learner, &self.follower)
    }
}

#[test]
fn an_extra_loss_trains_the_actor_and_its_own_network() {
    for layers in [vec![], vec![Named::new(BatchNorm::default())]] {
        for agent in &agents(vec![], vec![Named::new(Pull(layers.clone()))])[..2] {
            let mut trainer = trained(&one_state(), &**agent, &settings(1400));
            assert!((outputs(&trainer)[0] - 0.7).abs() < 0.05, "{:?}", outputs(&trainer));
            assert!(metric(&mut trainer, "losses/extra_loss") < 0.1);
            let fields: Vec<_> = trainer.plan().networks.iter().map(|it| &it.field[..]).collect();
            assert_eq!(fields.last(), Some(&"extra_losses.0.network"));
        }
    }
}

#[test]
fn the_state_of_an_extra_loss_is_kept() {
    let mut sac = Sac::default();
    (sac.network, sac.learning_starts, sac.batch_size) = (Vec::new(), 10, 130);
    sac.extra_losses = vec![Named::new(Pull(Vec::new()))];
    let envs = VecEnv::builder(|| native::Pendulum::default().build());
    let registry = Registry::standard().extra_loss::<Pull>();
    assert_eq!(check_agent(sac, &envs, &settings(60), &registry), [""; 0]);
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Broken {
    OwnError,
    TooShort,
    NotFinite,
    StepsTheEnvs,
}

impl Broken {
    fn give<T: Tape>(self, numbers: Vector<T>) -> Result<Vector<T>, Error> {
        match self {
            Self::OwnError => Err(Error::custom(io::Error::from(io::ErrorKind::NotFound))),
            Self::TooShort => Ok(numbers.rows(0..1)),
            _ => Ok(numbers * f64::NAN),
        }
    }
}

impl ExtraRewardConfig for Broken {
    fn build(&self, _: &mut Setup) -> Result<Box<dyn ExtraReward>, Error> {
        Ok(Box::new(*self))
    }
}

impl ExtraReward for Broken {
    fn rewards(&mut self, steps: &Transitions, at: &mut ExtraContext<'_>) -> Result<Vector, Error> {
        if let Self::StepsTheEnvs = self {
            let actions = thorndike_envs::Batch::zeros(at.collector.action_layout(), 2);
            at.collector.step(&actions)?;
        }
        self.give(steps.rewards.clone())
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), Error> {
        Ok(())
    }
}

impl ExtraLossConfig for Broken {
    fn build(&self, _: &mut Setup) -> Result<Box<dyn ExtraLoss>, Error> {
        Ok(Box::new(*self))
    }
}

impl ExtraLoss for Broken {
    fn losses(&self, pass: &ActorPass<'_>) -> Result<Vector<OwnedTape>, Error> {
        self.give(pass.values.clone())
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), Error> {
        Ok(())
    }
}

fn failures(rewards: Rewards, losses: Losses) -> [Error; 3] {
    agents(rewards, losses).map(|agent| {
        let mut trainer = Trainer::new(&one_state(), &*agent, &TrainerSettings::new(280)).unwrap();
        (0..20).find_map(|_| trainer.iterate().err()).unwrap()
    })
}

#[test]
fn a_users_own_error_is_still_itself_at_the_top() {
    let rewards = failures(vec![Named::new(Broken::OwnError)], vec![]);
    for error in rewards.into_iter().chain(failures(vec![], vec![Named::new(Broken::OwnError)])) {
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(
            (source.kind(), source.to_string()),
            (io::ErrorKind::NotFound, error.to_string())
        );
    }
}

#[test]
fn a_part_that_misbehaves_is_named() {
    let reward = |broken| failures(vec![Named::new(Bonus(1.0)), Named::new(broken)], vec![]);
    let loss = |broken| failures(vec![], vec![Named::new(broken)]);
    for (errors, expected) in [
        (reward(Broken::TooShort), "`Broken` (extra_rewards.1) gave 1 numbers for 130 rows"),
        (reward(Broken::NotFinite), "`Broken` (extra_rewards.1) gave a reward of NaN"),
        (reward(Broken::StepsTheEnvs), "`Broken` (extra_rewards.1) stepped the envs"),
        (loss(Broken::TooShort), "`Broken` (extra_losses.0) gave 1 numbers for"),
        (loss(Broken::NotFinite), "training diverged: the loss is NaN"),
    ] {
        for error in errors {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
