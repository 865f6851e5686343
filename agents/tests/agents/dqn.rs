//! DQN's values at episode ends, and its settings.

use thorndike_agents::dqn::{Dqn, Loss};
use thorndike_agents::*;
use thorndike_envs::Space;

use crate::probes::*;

fn quick() -> Dqn {
    let mut dqn = Dqn::default();
    dqn.network = network::mlp(&[8], Named::new(network::Tanh));
    dqn.optimizer = OptimizerConfig::adam(Schedule::linear(0.05, 0.0, 1.0));
    (dqn.gamma, dqn.batch_size, dqn.loss) = (0.9, 32, Loss::Mse);
    (dqn.learning_starts, dqn.train_every, dqn.target) = (50, 1, Target::Copy { every: 20 });
    dqn
}

fn learned_value(dqn: &Dqn, terminates: bool, num_envs: usize) -> f64 {
    let envs = OneState::envs(Space::Discrete(1), terminates).num_envs(num_envs);
    metric(&mut trained(&envs, dqn, &settings(3000)), "losses/q_values")
}

#[test]
fn a_time_limit_is_not_learned_as_an_ending() {
    for (n_step, double, num_envs, target) in [
        (1, false, 1, Target::Copy { every: 20 }),
        (3, true, 4, Target::Copy { every: 20 }),
        (1, true, 7, Target::Polyak { tau: 0.1 }),
    ] {
        let mut dqn = quick();
        (dqn.n_step, dqn.double, dqn.target) = (n_step, double, target);
        let value = learned_value(&dqn, false, num_envs);
        assert!((value - 10.0).abs() < 0.05, "{value} with {dqn:?}");
    }
}

#[test]
fn a_real_ending_is() {
    // One step in five ends the episode, so V = 1 + 0.9 * 0.8 * V.
    let value = learned_value(&quick(), true, 1);
    assert!((value - 1.0 / 0.28).abs() < 0.1, "{value}");
}

#[test]
fn the_huber_loss_is_not_pulled_as_far_by_rare_targets() {
    // Four targets of 1 + 0.9 V balance one of 1, whose pull is capped: 4 (1 - 0.1 V) = 1.
    let mut dqn = quick();
    dqn.loss = Loss::Huber;
    let value = learned_value(&dqn, true, 1);
    assert!((value - 7.5).abs() < 0.3, "{value}");
}

#[test]
fn targets_come_from_a_network_that_only_a_sync_changes() {
    // Never synced, the target network keeps its small initial values, and V stays near 1.
    let mut dqn = quick();
    dqn.target = Target::Copy { every: 1_000_000 };
    let value = learned_value(&dqn, false, 1);
    assert!((value - 1.0).abs() < 1.0, "{value}");
}

#[test]
fn it_learns_from_every_kind_of_observation_in_both_precisions() {
    for (space, precision) in
        NameTheCue::spaces().iter().flat_map(|space| PRECISIONS.map(|p| (space, p)))
    {
        let (envs, mut settings) = (NameTheCue::envs(space.clone(), false), settings(600));
        settings.precision = precision;
        let mut dqn = quick();
        dqn.network = NameTheCue::network(space);
        assert_eq!(score(&trained(&envs, &dqn, &settings), &envs, 50), 1.0, "{space}");
    }
}

#[test]
fn epsilon_is_the_chance_of_a_random_action() {
    let mut dqn = quick();
    dqn.epsilon = 0.3.into();
    let mut trainer =
        trained(&NameTheCue::envs(Space::Discrete(3), false).num_envs(5), &dqn, &settings(1000));
    let mut total = 0.0;
    for _ in 0..2000 {
        trainer.iterate().unwrap();
        total += trainer.episodes().map(|ended| ended.episode.total_reward).sum::<f64>();
    }
    assert!((total / 10_000.0 - 0.8).abs() < 0.015, "{total}");
}

#[test]
fn updates_episodes_and_infos_are_counted_in_env_steps() {
    let mut dqn = quick();
    (dqn.train_every, dqn.gradient_steps) = (2, 3);
    let envs = OneState::envs(Space::Discrete(2), false).num_envs(4);
    let mut trainer = trained(&envs, &dqn, &settings(398));
    assert_eq!((trainer.steps(), trainer.updates()), (400, 3 * (400 - 50) / 2));
    assert_eq!(
        trainer.episodes().map(|ended| ended.step).collect::<Vec<_>>(),
        [397, 398, 399, 400]
    );
    trainer.take_metrics().for_each(drop);
    (0..5).for_each(|_| trainer.iterate().unwrap());
    assert_eq!(metric(&mut trainer, "env/steps"), 3.0);
}

#[test]
fn evaluation_plays_exactly_the_episodes_that_were_asked_for() {
    let envs = OneState::envs(Space::Discrete(2), false);
    let policy = trained(&envs, &quick(), &settings(1)).policy().unwrap();
    let scores = evaluate(&policy, envs.num_envs(3).start().unwrap(), 7).unwrap();
    assert_eq!((scores.episodes.len(), scores.return_mean(), scores.return_std()), (7, 5.0, 0.0));
    let other = NameTheCue::envs(Space::Discrete(3), false).start().unwrap();
    assert!(
        evaluate(&policy, other, 1).unwrap_err().to_string().contains("was given 1 of Discrete(3)")
    );
}

/// Every combination of Rainbow's parts.
fn rainbows() -> impl Iterator<Item = Dqn> {
    (0..32).map(|parts| {
        let (mut dqn, has) = (quick(), |part: u32| parts >> part & 1 == 1);
        (dqn.double, dqn.dueling, dqn.noisy, dqn.n_step) =
            (has(0), has(1), has(2), if has(0) { 3 } else { 1 });
        if has(3) {
            (dqn.quantiles, dqn.loss) = (Some(5), Loss::Huber);
        }
        if has(4) {
            dqn.replay = Replay::Prioritized {
                capacity: 701,
                alpha: 0.6,
                beta: Schedule::linear(0.4, 1.0, 0.5),
            };
        }
        dqn
    })
}

#[test]
fn every_combination_bootstraps_at_a_time_limit() {
    for dqn in rainbows() {
        let value = learned_value(&dqn, false, 3);
        assert!((value - 10.0).abs() < 0.1, "{value} with {dqn:?}");
    }
}

#[test]
fn every_combination_learns_with_masks_stacked_frames_and_normalisation() {
    let (envs, mut settings) = (RecallTheCue::envs(false).num_envs(3), settings(3000));
    (settings.frame_stack, settings.normalize.observations, settings.normalize.rewards) =
        (4, true, true);
    for mut dqn in rainbows() {
        dqn.network = network::mlp(&[24], Named::new(network::Tanh));
        dqn.optimizer = OptimizerConfig::adam(Schedule::linear(0.02, 0.0, 1.0));
        assert_eq!(score(&trained(&envs, &dqn, &settings), &envs, 100), 1.0, "{dqn:?}");
    }
}

#[test]
fn importance_weights_undo_the_bias_of_priorities() {
    // Endings have the largest errors, so drawing them more often drags the value down.
    let [weighted, unweighted] = [1.0, 0.0].map(|beta| {
        let mut dqn = quick();
        dqn.replay = Replay::Prioritized { capacity: 500, alpha: 1.0, beta: beta.into() };
        learned_value(&dqn, true, 3)
    });
    assert!((weighted - 1.0 / 0.28).abs() < 0.15 && unweighted < 3.0, "{weighted} {unweighted}");
}

#[test]
fn quantiles_spread_over_the_returns() {
    let mut dqn = quick();
    (dqn.quantiles, dqn.loss) = (Some(4), Loss::Huber);
    let quantiles =
        outputs(&trained(&OneState::envs(Space::Discrete(1), true), &dqn, &settings(3000)));
    assert!(quantiles.is_sorted() && quantiles[0] < 2.0 && quantiles[3] > 5.0, "{quantiles:?}");
}

#[test]
fn noise_explores_by_itself_and_is_off_in_the_policy() {
    let mut dqn = quick();
    (dqn.noisy, dqn.epsilon) = (true, 0.0.into());
    let envs = NameTheCue::envs(Space::Discrete(3), false);
    assert_eq!(score(&trained(&envs, &dqn, &settings(600)), &envs, 50), 1.0);

    dqn.learning_starts = 1000;
    let untrained = |steps| {
        outputs(&trained(&OneState::envs(Space::Discrete(2), true), &dqn, &settings(steps)))
    };
    assert_eq!(untrained(1), untrained(2));
}
