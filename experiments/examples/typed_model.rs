//! Trains DQN from code, with no experiment file, on a model whose shapes the compiler checks.
//! Then it loads the saved policy and plays an episode: `cargo run --example typed_model`.

use std::error::Error;

use serde::{Deserialize, Serialize};
use thorndike::agents::dqn::{Dqn, Loss};
use thorndike::agents::network::{Layer, LayerConfig, LayerSpec, Site};
use thorndike::agents::{self, OptimizerConfig, Replay, Schedule};
use thorndike::engine::prelude::*;
use thorndike::envs::{EnvConfig, VecEnv, native::CartPole};
use thorndike::{Experiment, Registry, RunOptions, load_policy, train};

/// The hidden layers. The agent adds its head.
type Body = (Linear<4, 64>, Tanh, Linear<64, 64>, ReLU);

/// The name that the model goes by in the run's files.
#[derive(Serialize, Deserialize)]
struct PoleNet;

impl LayerConfig for PoleNet {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, agents::Error> {
        site.module(site.device().try_build_module::<Body, AnyFloat>()?)
    }
}

/// Returns the total reward of one episode.
fn train_and_play(options: &RunOptions) -> Result<f64, Box<dyn Error>> {
    let mut dqn = Dqn::default();
    dqn.network = vec![LayerSpec::new(PoleNet)];
    dqn.optimizer = OptimizerConfig::adam(Schedule::linear(5e-3, 0.0, 1.0));
    dqn.replay = Replay::Uniform { capacity: 20_000 };
    (dqn.train_every, dqn.n_step, dqn.loss, dqn.double, dqn.max_grad_norm) =
        (8, 8, Loss::Mse, true, None);
    let summary = train(&Experiment::new(CartPole::default(), dqn, 100_000), options)?;

    let registry = Registry::standard().layer::<PoleNet>();
    let policy = load_policy(summary.folder.join("policy.safetensors"), &registry)?;
    let mut env = VecEnv::builder(|| CartPole::default().build()).seed(7).start()?;
    let mut player = policy.player(1);
    loop {
        let action = player.act(&env.last().observations)?;
        if let Some(episode) = env.step(action)?.episodes.first() {
            return Ok(episode.total_reward);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("The loaded policy scored {}", train_and_play(&RunOptions::default())?);
    Ok(())
}

#[test]
fn the_loaded_policy_balances_the_pole() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        train_and_play(&RunOptions::default().out(folder.path()).quiet(true)).unwrap(),
        500.0
    );
    // Only a layer that describes itself to ONNX can be exported.
    let registry = Registry::standard().layer::<PoleNet>();
    let policy = load_policy(folder.path().join("policy.safetensors"), &registry).unwrap();
    let refusal = policy.to_onnx().unwrap_err().to_string();
    assert_eq!(refusal, "its layer `PoleNet` has no `LayerConfig::export`");
}
