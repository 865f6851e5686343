//! Every setting of TD3, PQN and hindsight replay.

use thorndike::agents::{OptimizerConfig, Replay, Schedule, Target, pqn::Pqn, td3::Td3};
use thorndike::envs::native::{BitFlipping, CartPole};
use thorndike::{Every, Experiment, RunOptions, train};

use super::Checked;

fn count_updates(mut experiment: Experiment) -> Checked<u64> {
    experiment.evaluation.every = Every::Never;
    let scratch = tempfile::tempdir()?;
    Ok(train(&experiment, &RunOptions::default().out(scratch.path()).quiet(true))?.updates)
}

#[test]
fn td3_trains_with_hindsight_replay() -> Checked {
    let (mut env, mut td3) = (BitFlipping::default(), Td3::default());
    (env.bits, env.continuous) = (3, true);
    (td3.network, td3.critic_network) = (Vec::new(), None);
    (td3.optimizer, td3.critic_optimizer) = (OptimizerConfig::adam(1e-3), None);
    (td3.gamma, td3.batch_size, td3.max_grad_norm, td3.n_step) = (0.9, 4, None, 1);
    (td3.replay, td3.target) = (Replay::hindsight(50, 4), Target::Polyak { tau: 0.1 });
    (td3.learning_starts, td3.train_every, td3.gradient_steps, td3.policy_delay) = (10, 2, 1, 2);
    (td3.exploration_noise, td3.target_noise, td3.target_noise_clip) = (0.2.into(), 0.1, 0.3);
    assert!(matches!(td3.replay, Replay::Hindsight { capacity: 50, goals: 4, .. }));
    assert_eq!(count_updates(Experiment::new(env, td3, 30))?, 10);
    Ok(())
}

#[test]
fn pqn_trains_on_each_minibatch_in_each_epoch() -> Checked {
    let mut pqn = Pqn::default();
    (pqn.network, pqn.optimizer) = (Vec::new(), OptimizerConfig::adam(1e-3));
    (pqn.gamma, pqn.batch_size, pqn.max_grad_norm, pqn.q_lambda) = (0.9, 4, None, 0.5);
    (pqn.rollout_steps, pqn.epochs, pqn.epsilon) = (8, 3, Schedule::linear(1.0, 0.1, 0.5));
    assert_eq!(count_updates(Experiment::new(CartPole::default(), pqn, 16))?, 12);
    Ok(())
}
