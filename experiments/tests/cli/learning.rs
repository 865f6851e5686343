//! The bundled experiments reach their marks, as they are shipped, over many seeds.

use serde::{Deserialize, Serialize};
use thorndike::agents::Named;
use thorndike::envs::wrappers::{Wrapped, Wrapper, WrapperConfig};
use thorndike::envs::{Context, Env, EnvError, Mask, Outcome, Row, SettingError};
use thorndike::{Experiment, Registry, RunOptions, train};

use crate::sandbox::Sandbox;

const PPO: &str = include_str!("../../ppo.ron");

/// The last policy's mean return over 100 greedy episodes, for each seed, in increasing order.
fn scores(text: &str, most_steps: u64, seeds: u64, settings: &[&str]) -> Vec<f64> {
    let score = |seed| {
        let seed = format!("seed={seed}");
        let fixed = [&seed, "threads=1", "evaluation=(every: AtEnd, episodes: 100)"];
        let summary = Sandbox::with(text).train(&[&fixed, settings].concat()).summary();
        assert!(summary["steps"].as_u64().unwrap() <= most_steps);
        summary["return_mean"].as_f64().unwrap()
    };
    let mut scores: Vec<_> = (1001..=1000 + seeds).map(score).collect();
    scores.sort_by(f64::total_cmp);
    scores
}

#[test]
fn dqn_solves_cart_pole_on_nine_seeds_of_ten() {
    let scores = scores(include_str!("../../dqn.ron"), 100_000, 10, &[]);
    assert!(scores[1] >= 475.0, "{scores:?}");
}

#[test]
fn ppo_solves_cart_pole_on_nine_seeds_of_ten() {
    let scores = scores(PPO, 100_000, 10, &[]);
    assert!(scores[1] >= 475.0, "{scores:?}");
}

#[test]
fn sac_swings_the_pendulum_up() {
    let scores = scores(include_str!("../../sac.ron"), 20_000, 10, &[]);
    assert!(scores[2..8].iter().sum::<f64>() / 6.0 >= -165.0, "{scores:?}");
}

#[test]
fn memory_solves_cart_pole_without_velocities_and_no_memory_does_not() {
    let text = include_str!("../../ppo-memory.ron");
    let [with, without] = [&[][..], &["agent.network.2=Linear(32)"]]
        .map(|settings| scores(text, 200_000, 3, settings));
    assert!(with[1] >= 475.0 && without[2] < 100.0, "{with:?} {without:?}");
}

/// Fails the run if an action is ever one that the last observation's mask forbade.
#[derive(Serialize, Deserialize)]
struct Referee {
    #[serde(skip)]
    legal: Vec<bool>,
}

impl Referee {
    fn note_mask(&mut self, context: &Context<'_>) {
        self.legal = Mask::of(context.observation()).unwrap().legal().collect();
    }
}

impl WrapperConfig for Referee {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        Ok(Wrapped::boxed(Self { legal: Vec::new() }, env))
    }
}

impl Wrapper for Referee {
    fn reset(&mut self, env: &mut Box<dyn Env>, context: &mut Context<'_>) -> Result<(), EnvError> {
        env.reset(context).inspect(|()| self.note_mask(context))
    }

    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        if !self.legal[action.discrete()?] {
            return Err("an illegal action was played".into());
        }
        env.step(action, context).inspect(|_| self.note_mask(context))
    }
}

#[test]
fn masked_agents_learn_taxi_and_never_play_an_illegal_action() {
    for text in [include_str!("../../zoo/dqn-taxi.ron"), include_str!("../../ppo-taxi.ron")] {
        let mut experiment = Experiment::parse(text, &Registry::standard()).unwrap();
        (experiment.seed, experiment.threads, experiment.evaluation.episodes) =
            (1001, Some(1), 100);
        experiment.wrappers.push(Named::new(Referee { legal: Vec::new() }));
        let folder = tempfile::tempdir().unwrap();
        let summary =
            train(&experiment, &RunOptions::default().out(folder.path()).quiet(true)).unwrap();
        assert!(summary.return_mean.unwrap() >= 7.0, "{summary:?}");
    }
}

#[test]
fn both_agents_learn_catch_from_pixels() {
    let text = include_str!("../../dqn-catch.ron");
    let ppo = "agent=Ppo(network: [Conv(channels: 8, kernel: 3), Relu, Flatten, Linear(32), Relu],
        optimizer: Adam(lr: 3e-3), rollout_steps: 32, batch_size: 64, epochs: 4, entropy_coef: 0.1)";
    for settings in [&[][..], &[ppo, "num_envs=8"]] {
        assert_eq!(scores(text, 21_000, 3, settings), [1.0; 3], "{settings:?}");
    }
}
