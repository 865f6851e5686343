//! SAC's values at episode ends, and its temperature.

use thorndike_agents::network::{Tanh, mlp};
use thorndike_agents::sac::{Sac, Support, Temperature};
use thorndike_agents::*;
use thorndike_envs::Space;

use crate::probes::*;

fn quick() -> Sac {
    let mut sac = Sac::default();
    sac.network = mlp(&[8], Named::new(Tanh));
    sac.optimizer = OptimizerConfig::adam(Schedule::linear(0.03, 0.0, 1.0));
    (sac.gamma, sac.batch_size, sac.target) = (0.9, 32, Target::Polyak { tau: 0.1 });
    sac
}

#[test]
fn values_match_the_closed_form_at_each_kind_of_ending() {
    for (terminates, n_step, expected) in
        [(false, 1, 10.0), (false, 3, 10.0), (true, 1, 1.0 / 0.28)]
    {
        let mut sac = quick();
        (sac.alpha, sac.n_step) = (Temperature::Fixed(1e-6), n_step);
        let envs = OneState::envs(Space::vector(&[0.0], &[10.0]), terminates).num_envs(2);
        let value = metric(&mut trained(&envs, &sac, &settings(3000)), "losses/qf1_values");
        assert!((value - expected).abs() < 0.15, "{value}, expected {expected}");
    }
}

#[test]
fn categorical_critics_find_a_value_anywhere_in_their_support_and_count_those_beyond_it() {
    // Without an ending the value is 10.
    for (terminates, (low, high), expected, clipped) in [
        (false, (-5.0, 20.0), 10.0, 0.0),
        (true, (-5.0, 20.0), 1.0 / 0.28, 0.0),
        (false, (-15.0, 10.2), 10.0, 0.0),
        (false, (0.0, 4.0), 4.0, 1.0),
    ] {
        let mut sac = quick();
        (sac.alpha, sac.categorical) = (Temperature::Fixed(1e-6), Some(Support::new(low, high)));
        let envs = OneState::envs(Space::vector(&[0.0], &[10.0]), terminates).num_envs(2);
        let logged: Vec<_> = trained(&envs, &sac, &settings(3000)).take_metrics().collect();
        let [value, share] = ["losses/qf1_values", "charts/clipped_targets"]
            .map(|tag| logged.iter().find(|metric| metric.tag == tag).unwrap().mean);
        assert!((value - expected).abs() < 0.15, "{value}, expected {expected}");
        assert_eq!(share, clipped, "from {low} to {high}");
    }
}

#[test]
fn an_actor_learns_from_categorical_critics_with_prioritised_replay() {
    let space = NameTheCue::spaces().into_iter().next().unwrap();
    let (envs, mut sac) = (NameTheCue::envs(space.clone(), true), quick());
    (sac.network, sac.categorical) = (NameTheCue::network(&space), Some(Support::new(-2.0, 12.0)));
    sac.replay = Replay::Prioritized { capacity: 1000, alpha: 0.6, beta: 1.0.into() };
    assert_eq!(score(&trained(&envs, &sac, &settings(3000)), &envs, 50), 1.0);
}

#[test]
fn a_support_that_holds_no_values_is_refused() {
    let envs = OneState::envs(Space::vector(&[0.0], &[10.0]), false);
    for (low, high, atoms, expected) in [
        (1.0, 1.0, 32, "agent.categorical.high: must be above `low`"),
        (f64::NAN, 1.0, 32, "agent.categorical.low: "),
        (0.0, 1.0, 5, "agent.categorical.atoms: must be at least 8"),
    ] {
        let (mut sac, mut support) = (quick(), Support::new(low, high));
        support.atoms = atoms;
        sac.categorical = Some(support);
        let error = Trainer::new(&envs, &sac, &settings(1)).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn entropy_adds_to_the_value() {
    // The most random policy on [-1, 1] is uniform, and earns ln 2 from the next step on.
    let mut sac = quick();
    sac.alpha = Temperature::Fixed(1.0);
    let envs = OneState::envs(Space::vector(&[0.0], &[10.0]), false);
    let value = metric(&mut trained(&envs, &sac, &settings(3000)), "losses/qf2_values");
    assert!((value - 10.0 * (1.0 + 0.9 * 2f64.ln())).abs() < 0.3, "{value}");
}

#[test]
fn it_learns_from_every_kind_of_observation_at_the_target_entropy() {
    for space in NameTheCue::spaces() {
        let (envs, mut sac) = (NameTheCue::envs(space.clone(), true), quick());
        sac.network = NameTheCue::network(&space);
        sac.optimizer = OptimizerConfig::adam(Schedule::linear(0.02, 0.002, 1.0));
        sac.replay = Replay::Prioritized { capacity: 1000, alpha: 0.6, beta: 1.0.into() };
        let mut trainer = trained(&envs, &sac, &settings(3000));
        assert_eq!(score(&trainer, &envs, 50), 1.0, "{space}");
        let entropy = metric(&mut trainer, "losses/entropy");
        assert!((entropy + 1.0).abs() < 0.2, "{space}: {entropy}");
    }
}

#[test]
fn actions_without_limits_are_refused() {
    let envs = OneState::envs(Space::vector(&[0.0], &[f32::INFINITY]), false);
    let error = Trainer::new(&envs, &quick(), &settings(1)).unwrap_err().to_string();
    assert!(error.starts_with("agent: this agent needs actions with finite limits"), "{error}");
}

#[test]
fn a_delayed_actor_is_updated_once_for_so_many_updates_of_the_critics() {
    let mut sac = quick();
    (sac.policy_delay, sac.learning_starts) = (3, 10);
    let envs = OneState::envs(Space::vector(&[0.0], &[10.0]), false);
    let mut trainer = Trainer::new(&envs, &sac, &settings(20)).unwrap();
    let mut updated_at = Vec::new();
    while trainer.steps() < 20 {
        trainer.iterate().unwrap();
        if trainer.take_metrics().filter(|metric| metric.tag == "losses/actor_loss").count() > 0 {
            updated_at.push(trainer.updates());
        }
    }
    assert_eq!((updated_at, trainer.updates()), (vec![3, 6, 9], 10));
}
