//! Prints the steps a second of 4,096 CartPoles on one thread. `benchmarks/env_rate.py` runs it
//! beside Gymnasium's.

use std::time::Instant;

use thorndike_envs::{Batch, EnvConfig, EnvError, Rng, VecEnv, native::CartPole};

const ENVS: usize = 4096;

fn main() -> Result<(), EnvError> {
    let builder = VecEnv::builder(|| CartPole::default().build());
    let mut envs = builder.num_envs(ENVS).workers(Some(0)).start()?;
    let mut rng = Rng::stream(0, "actions", 0);
    let mut actions = vec![Batch::zeros(envs.action_layout(), ENVS); 256];
    for batch in &mut actions {
        batch.values_mut::<u32>().fill_with(|| rng.below(2) as u32);
    }
    let (began, mut calls) = (Instant::now(), 0);
    while began.elapsed().as_secs() < 1 {
        envs.step(&actions[calls % actions.len()])?;
        calls += 1;
    }
    println!("{:.0}", (calls * ENVS) as f64 / began.elapsed().as_secs_f64());
    Ok(())
}
