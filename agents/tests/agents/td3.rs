//! TD3's values at episode ends, its delay and its noise.

use thorndike_agents::network::{Tanh, mlp};
use thorndike_agents::td3::Td3;
use thorndike_agents::*;
use thorndike_envs::*;

use crate::parts::assert_refused;
use crate::probes::*;

fn quick() -> Td3 {
    let mut td3 = Td3::default();
    td3.network = mlp(&[8], Named::new(Tanh));
    td3.optimizer = OptimizerConfig::adam(Schedule::linear(0.03, 0.0, 1.0));
    (td3.gamma, td3.batch_size, td3.target) = (0.9, 32, Target::Polyak { tau: 0.2 });
    td3
}

fn one_state(terminates: bool) -> VecEnvBuilder {
    OneState::envs(Space::vector(&[0.0], &[10.0]), terminates).num_envs(2)
}

#[test]
fn values_match_the_closed_form_at_each_kind_of_ending() {
    for (terminates, n_step, target, expected) in [
        (false, 1, Target::Polyak { tau: 0.2 }, 10.0),
        (false, 3, Target::Copy { every: 21 }, 10.0),
        (true, 1, Target::Polyak { tau: 0.2 }, 1.0 / 0.28),
    ] {
        let mut td3 = quick();
        // Wide noise shows the critics every action, so that none is valued by extrapolation.
        (td3.n_step, td3.target, td3.exploration_noise) = (n_step, target, 2.0.into());
        let mut trainer = trained(&one_state(terminates), &td3, &settings(3000));
        let value = metric(&mut trainer, "losses/qf1_values");
        assert!((value - expected).abs() < 0.15, "{value}, expected {expected}");
    }
}

#[test]
fn it_learns_from_every_kind_of_observation() {
    for space in NameTheCue::spaces() {
        let (envs, mut td3) = (NameTheCue::graded_envs(space.clone()), quick());
        (td3.network, td3.learning_starts) = (NameTheCue::network(&space), 500);
        td3.optimizer = OptimizerConfig::adam(1e-3);
        td3.critic_optimizer = Some(OptimizerConfig::adam(0.02));
        td3.replay = Replay::Prioritized { capacity: 3000, alpha: 0.6, beta: 1.0.into() };
        td3.exploration_noise = 0.5.into();
        // Taking any two cues for one would cost a sixth.
        let score = score(&trained(&envs, &td3, &settings(3000)), &envs, 50);
        assert!(score > -0.02, "{space}: {score}");
    }
}

#[test]
fn the_actor_and_the_targets_move_at_every_third_update() {
    let mut td3 = quick();
    (td3.policy_delay, td3.learning_starts) = (3, 0);
    let mut trainer = Trainer::new(&one_state(false).num_envs(1), &td3, &settings(100)).unwrap();
    let mut moves = Vec::new();
    for _ in 0..7 {
        let before = outputs(&trainer);
        trainer.iterate().unwrap();
        moves.push(outputs(&trainer) != before);
    }
    assert_eq!(moves, [false, false, true, false, false, true, false]);

    // Targets that never move keep the value near one step's reward.
    td3.policy_delay = 1000;
    let value = metric(&mut trained(&one_state(false), &td3, &settings(900)), "losses/qf1_values");
    assert!((value - 1.0).abs() < 1.0, "{value}");
}

/// Reports its action, and the square of that.
struct Square;

impl Env for Square {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[0.0])
    }

    fn action_space(&self) -> Space {
        Space::vector(&[-10.0], &[10.0])
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[0.0f32])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let action = f64::from(action.all::<f32>()[0]);
        context.info("action", action);
        context.info("square", action * action);
        Ok(Outcome::new(0.0).terminate_if(true))
    }
}

#[test]
fn exploration_noise_is_a_share_of_half_the_range() {
    let (envs, mut td3) = (VecEnv::builder(|| Ok::<_, EnvError>(Square)).num_envs(5000), quick());
    (td3.learning_starts, td3.train_every, td3.exploration_noise) = (0, 1_000_000, 0.05.into());
    let mut trainer = trained(&envs, &td3, &settings(1));
    let means: Vec<_> = trainer.take_metrics().collect();
    let [mean, square] =
        ["env/action", "env/square"].map(|tag| means.iter().find(|it| it.tag == tag).unwrap().mean);
    assert!(((square - mean * mean).sqrt() - 0.5).abs() < 0.02, "{mean} {square}");
}

#[test]
fn what_it_cannot_do_is_refused() {
    let (discrete, mut td3) = (OneState::envs(Space::Discrete(2), false), quick());
    assert_refused(Trainer::new(&discrete, &td3, &settings(1)), "needs continuous actions");
    let policy = trained(&one_state(false), &td3, &settings(1)).policy().unwrap();
    assert_refused(policy.player(1).sampling(Rng::stream(0, "", 0)), "has no distribution");
    td3.policy_delay = 0;
    let trainer = Trainer::new(&one_state(false), &td3, &settings(1));
    assert_refused(trainer, "agent.policy_delay: must be at least 1");
}
