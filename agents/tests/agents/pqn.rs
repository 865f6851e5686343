//! PQN's values at episode ends, and its masks.

use thorndike_agents::network::{Gru, Tanh, mlp};
use thorndike_agents::pqn::Pqn;
use thorndike_agents::*;
use thorndike_envs::*;

use crate::parts::assert_refused;
use crate::probes::*;

fn quick() -> Pqn {
    let mut pqn = Pqn::default();
    pqn.network = mlp(&[8], Named::new(Tanh));
    pqn.optimizer = OptimizerConfig::adam(Schedule::linear(0.03, 0.0, 1.0));
    (pqn.gamma, pqn.max_grad_norm) = (0.9, None);
    pqn
}

#[test]
fn values_match_the_closed_form_at_each_kind_of_ending() {
    for (terminates, lambda) in
        [(false, 0.0), (false, 0.65), (true, 0.0), (true, 0.65), (true, 1.0)]
    {
        // From an ending backwards, each λ-return is `reward + weight * value`.
        let (mut reward, mut weight, mut sums) = (1.0, 0.0, [0.0; 2]);
        for _ in 0..5 {
            sums = [sums[0] + reward, sums[1] + weight];
            (reward, weight) =
                (1.0 + 0.9 * lambda * reward, 0.9 * (1.0 - lambda + lambda * weight));
        }
        let expected = if terminates { sums[0] / (5.0 - sums[1]) } else { 10.0 };
        let mut pqn = quick();
        // Rollouts end in mid-episode, unless that would change the answer.
        (pqn.q_lambda, pqn.rollout_steps) = (lambda, if terminates { 30 } else { 32 });
        pqn.batch_size = 2 * pqn.rollout_steps;
        let envs = OneState::envs(Space::Discrete(1), terminates).num_envs(2);
        let value = outputs(&trained(&envs, &pqn, &settings(30_000)))[0];
        assert!((value - expected).abs() < 0.02, "{value}, expected {expected} at {lambda}");
    }
}

#[test]
fn it_learns_from_every_kind_of_observation_and_explores_by_epsilon() {
    for space in NameTheCue::spaces() {
        let (envs, mut pqn) = (NameTheCue::envs(space.clone(), false).num_envs(4), quick());
        (pqn.network, pqn.epsilon) = (NameTheCue::network(&space), 0.3.into());
        let mut trainer = trained(&envs, &pqn, &settings(2000));
        assert_eq!(score(&trainer, &envs, 50), 1.0, "{space}");
        let mut total = 0.0;
        for _ in 0..40 {
            trainer.iterate().unwrap();
            total += trainer.episodes().map(|ended| ended.episode.total_reward).sum::<f64>();
        }
        assert!((total / 5120.0 - 0.8).abs() < 0.02, "{total}");
    }
}

/// Its first step allows both actions, and its second only the first. Only the other pays, and then
/// only in the first step. The mask is no feature, so both steps look the same to a network.
struct Barred(bool);

impl Barred {
    fn observe(&self, context: &mut Context<'_>) -> Result<(), EnvError> {
        context.observe(&[1.0f32])?;
        context.observe(&[1, u8::from(!self.0)])
    }
}

impl Env for Barred {
    fn observation_space(&self) -> Space {
        Space::dict([("one", Space::vector(&[1.0], &[1.0])), ("mask", Space::Mask(2))])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.0 = false;
        self.observe(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let (was_barred, action) = (std::mem::replace(&mut self.0, true), action.discrete()?);
        if was_barred && action == 1 {
            return Err("an illegal action was played".into());
        }
        self.observe(context)?;
        Ok(Outcome::new(action as f64).terminate_if(was_barred))
    }
}

#[test]
fn an_illegal_action_is_never_played_and_gives_no_target_its_value() {
    let (envs, mut pqn) = (VecEnv::builder(|| Ok::<_, EnvError>(Barred(false))), quick());
    (pqn.q_lambda, pqn.epsilon) = (0.0, 0.5.into());
    let values = outputs(&trained(&envs, &pqn, &settings(8000)));
    assert!(values[0].abs() < 0.01 && (values[1] - 1.0).abs() < 0.01, "{values:?}");
}

#[test]
fn what_it_cannot_do_is_refused() {
    let refused = |actions, change: fn(&mut Pqn), expected| {
        let mut pqn = quick();
        change(&mut pqn);
        assert_refused(Trainer::new(&OneState::envs(actions, false), &pqn, &settings(1)), expected);
    };
    refused(Space::vector(&[0.0], &[1.0]), |_| (), "needs Discrete actions");
    refused(Space::Discrete(2), |pqn| pqn.q_lambda = 1.5, "agent.q_lambda: must be");
    refused(Space::Discrete(2), |pqn| pqn.batch_size = 33, "a rollout has only 32 steps");
    refused(Space::Discrete(2), |pqn| pqn.network.push(Named::new(Gru(2))), "agent.network.2");
}
