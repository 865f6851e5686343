//! How long a loaded 64x64 policy takes to answer one observation: `cargo bench --bench latency`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use thorndike::envs::{EnvConfig, VecEnv};
use thorndike::{Experiment, Registry, RunOptions, Trained, Which, train};

const CALLS: u32 = 20_000;
const ROUNDS: usize = 21;

fn main() -> Result<(), Box<dyn Error>> {
    let registry = Registry::standard();
    for (name, settings) in [
        ("DQN, ReLU, CartPole", "env: CartPole, steps: 2000, agent: Dqn"),
        ("PPO, tanh, CartPole", "env: CartPole, steps: 2048, agent: Ppo"),
        (
            "PPO, tanh, Pendulum, normalised",
            "env: Pendulum, steps: 2048, normalize: (observations: true), agent: Ppo",
        ),
    ] {
        let folder = tempfile::tempdir()?;
        let experiment = Experiment::parse(&format!("({settings})"), &registry)?;
        train(&experiment, &RunOptions::default().out(folder.path()).quiet(true))?;
        let Trained { policy, .. } = Trained::open(folder.path(), Which::Last, &registry)?;
        let env = VecEnv::builder(move || EnvConfig::build(&*experiment.env)).start()?;

        let mut player = policy.player(1);
        let mut micros = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            for _ in 0..CALLS {
                black_box(player.act(black_box(&env.last().observations))?);
            }
            micros.push((began.elapsed() / CALLS).as_secs_f64() * 1e6);
        }
        micros.sort_by(f64::total_cmp);
        println!("{name}: {:.2} µs, the median of {ROUNDS} rounds", micros[ROUNDS / 2]);
    }
    Ok(())
}
