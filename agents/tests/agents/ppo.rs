//! PPO's values at episode ends, its kinds of action, and its memory.

use thorndike_agents::network::{Gru, Linear, Lstm, Tanh, mlp};
use thorndike_agents::ppo::Ppo;
use thorndike_agents::*;
use thorndike_envs::Space;

use crate::probes::*;

fn quick() -> Ppo {
    let mut ppo = Ppo::default();
    ppo.network = mlp(&[8], Named::new(Tanh));
    ppo.optimizer = OptimizerConfig::adam(Schedule::linear(0.02, 0.0, 1.0));
    (ppo.gamma, ppo.rollout_steps, ppo.batch_size, ppo.epochs) = (0.9, 32, 64, 4);
    ppo
}

#[test]
fn values_match_the_closed_form_at_each_kind_of_ending() {
    // With real endings, the state's value is the mean of the returns from the five steps.
    let ending = (1..=5).map(|left| 10.0 * (1.0 - 0.9f64.powi(left))).sum::<f64>() / 5.0;
    for (terminates, expected) in [(false, 10.0), (true, ending)] {
        for recurrent in [false, true].into_iter().filter(|&recurrent| !(recurrent && terminates)) {
            let mut ppo = quick();
            // A shared head is part of the policy, so its value can be read. Rollouts end mid-episode.
            (ppo.shared, ppo.gae_lambda, ppo.rollout_steps, ppo.batch_size, ppo.max_grad_norm) =
                (true, 1.0, 128, 128, None);
            ppo.network.extend(recurrent.then(|| Named::new(Gru(4))));
            let envs = OneState::envs(Space::Discrete(1), terminates).num_envs(2);
            let value = outputs(&trained(&envs, &ppo, &settings(40_000)))[1];
            assert!((value - expected).abs() < 0.05, "{value}, expected {expected}");
        }
    }
}

#[test]
fn it_learns_from_every_kind_of_observation_with_either_kind_of_action() {
    for (space, continuous) in
        NameTheCue::spaces().iter().flat_map(|space| [(space, false), (space, true)])
    {
        let (envs, mut ppo) = (NameTheCue::envs(space.clone(), continuous).num_envs(4), quick());
        ppo.network = NameTheCue::network(space);
        assert_eq!(
            score(&trained(&envs, &ppo, &settings(6000)), &envs, 50),
            1.0,
            "{space} {continuous}"
        );
    }
}

#[test]
fn memory_masks_and_mixed_actions_work_together() {
    let (envs, mut settings) = (RecallTheCue::envs(true).num_envs(8), settings(30_000));
    settings.normalize.observations = true;
    let recall = |layer: Option<network::LayerSpec>, shared| {
        let mut ppo = quick();
        ppo.network = [Named::new(Linear(16)), Named::new(Tanh)].into_iter().chain(layer).collect();
        (ppo.shared, ppo.optimizer) =
            (shared, OptimizerConfig::adam(Schedule::linear(0.01, 0.0, 1.0)));
        score(&trained(&envs, &ppo, &settings), &envs, 400)
    };
    let scores = [
        recall(Some(Named::new(Gru(8))), false),
        recall(Some(Named::new(Lstm(8))), true),
        recall(None, false),
    ];
    // Guessing earns 0.325 for the door and 0.25 for the amount.
    assert!(scores[0] > 0.97 && scores[1] > 0.97 && scores[2] < 0.63, "{scores:?}");
}

#[test]
fn the_first_ratio_is_one_even_with_memory_resets_normalisation_and_clipped_actions() {
    let mut ppo = quick();
    ppo.network = vec![Named::new(Lstm(4)), Named::new(Gru(3))];
    (ppo.epochs, ppo.batch_size, ppo.sequence_length, ppo.initial_std, ppo.clip) =
        (1, 96, Some(8), 3.0, 1e-9.into());
    ppo.optimizer = OptimizerConfig::adam(0.05);
    let mut settings = settings(4000);
    (settings.precision, settings.normalize.observations) = (PRECISIONS[1], true);
    let envs = NameTheCue::envs(Space::Discrete(3), true);
    for envs in [envs, RecallTheCue::envs(true), OneState::envs(Space::Discrete(2), false)] {
        // Each update is the first on its rollout.
        assert_eq!(
            metric(&mut trained(&envs.num_envs(3), &ppo, &settings), "losses/clipfrac"),
            0.0
        );
    }
}

#[test]
fn target_kl_ends_a_round_early() {
    let (envs, mut ppo) = (NameTheCue::envs(Space::Discrete(3), false).num_envs(4), quick());
    assert_eq!(trained(&envs, &ppo, &settings(128)).updates(), 8);
    ppo.target_kl = Some(1e-7);
    assert_eq!(trained(&envs, &ppo, &settings(128)).updates(), 1);
}
