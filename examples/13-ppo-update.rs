//! One PPO update, of a few epochs, on bare tensors.

mod device;

use device::Dev;
use thorndike_engine::{Error, prelude::*};

const BATCH: usize = 64;
const CLIP: f64 = 0.2;

type ActorCritic = (Linear<4, 32>, Tanh, SplitInto<(Linear<32, 2>, Linear<32, 1>)>);

fn main() -> Result<(), Error> {
    let dev = Dev::default();
    let mut model = dev.build_module::<ActorCritic, f32>();
    let mut adam = Adam::new(&model, AdamConfig { lr: 0.02, ..Default::default() });
    adam.set_max_grad_norm(Some(0.5));

    // These stand for a rollout, in which action 1 paid more.
    let states: Tensor<Rank2<BATCH, 4>, f32, _> = dev.sample_normal();
    let (logits, values) = model.forward(states.clone());
    let log_policy = logits.log_softmax::<Axis<1>>();
    let chance_of_one = log_policy.clone().exp().transpose().select(dev.tensor(1));
    let actions = chance_of_one.gt(&dev.sample_uniform()).to_dtype::<u32>();
    let old_log_probs = log_policy.select(actions.clone());
    let returns = actions.clone().to_dtype::<f32>();
    let advantages = (returns.clone() - values.reshape()).normalize::<Axis<0>>(1e-8);

    for epoch in 1..=4 {
        let (logits, values) = model.forward_mut(states.clone().taped());
        let ratio =
            (logits.log_softmax::<Axis<1>>().select(actions.clone()) - old_log_probs.clone()).exp();
        let clipped = ratio.clone().clamp(1.0 - CLIP, 1.0 + CLIP);
        let share_clipped = ratio.ne(&clipped).to_dtype::<f32>().mean::<Rank0, _>().item();
        let gain =
            (ratio * advantages.clone()).minimum(clipped * advantages.clone()).mean::<Rank0, _>();
        let value_loss = mse_loss(values.reshape(), returns.clone());
        println!(
            "epoch {epoch}: gain {:.3}, value loss {:.3}, share clipped {share_clipped:.2}",
            gain.item(),
            value_loss.item()
        );
        adam.update(&mut model, &(value_loss * 0.5 - gain).backward())?;
    }
    Ok(())
}
