//! One DQN update, on bare tensors.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

const BATCH: usize = 64;

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let mut online = dev.build_module::<(Linear<4, 32>, ReLU, Linear<32, 2>), f32>();
    // A clone has parameters of its own.
    let mut target = online.clone();
    let mut adam = Adam::new(&online, AdamConfig { lr: 0.01, ..Default::default() });

    // These stand for a batch from a replay buffer.
    let [states, next_states]: [Tensor<Rank2<BATCH, 4>, f32, _>; 2] =
        [dev.sample_normal(), dev.sample_normal()];
    let [rewards, coins]: [Tensor<Rank1<BATCH>, f32, _>; 2] =
        [dev.sample_uniform(), dev.sample_uniform()];
    let actions = coins.scalar_lt(0.5).to_dtype::<u32>();
    let terminated = coins.scalar_gt(0.9);

    // The target network's input has no tape, so the targets are constants.
    let best_next = target.forward(next_states).max::<Rank1<BATCH>, _>();
    let targets = terminated.choose(rewards.clone(), rewards + best_next * 0.99);

    let q = online.forward_mut(states.clone().taped()).select(actions.clone());
    let loss = huber_loss(q, targets.clone(), 1.0);
    println!("loss before the update: {:.4}", loss.item());
    adam.update(&mut online, &loss.backward())?;
    target.soft_update(&online, 0.005)?;

    println!(
        "loss after it:          {:.4}",
        huber_loss(online.forward(states).select(actions), targets, 1.0).item()
    );
    Ok(())
}
