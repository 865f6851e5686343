//! The bundled experiments reach their marks, as they are shipped, over many seeds.

use crate::sandbox::Sandbox;

const PPO: &str = include_str!("../../ppo.ron");

/// The last policy's mean return over 100 greedy episodes, for each seed, in increasing order.
fn scores(text: &str, most_steps: u64, seeds: u64, settings: &[&str]) -> Vec<f64> {
    let score = |seed| {
        let seed = format!("seed={seed}");
        let fixed = [&seed, "threads=1", "evaluation=(every: AtEnd, episodes: 100)"];
        let summary = Sandbox::with(text).train(&[&fixed, settings].concat()).summary();
        assert!(summary["steps"].as_u64().unwrap() <= most_steps);
        summary["return_mean"].as_f64().unwrap()
    };
    let mut scores: Vec<_> = (1001..=1000 + seeds).map(score).collect();
    scores.sort_by(f64::total_cmp);
    scores
}

#[test]
fn dqn_solves_cart_pole_on_nine_seeds_of_ten() {
    let scores = scores(include_str!("../../dqn.ron"), 100_000, 10, &[]);
    assert!(scores[1] >= 475.0, "{scores:?}");
}

#[test]
fn ppo_solves_cart_pole_on_nine_seeds_of_ten() {
    let scores = scores(PPO, 100_000, 10, &[]);
    assert!(scores[1] >= 475.0, "{scores:?}");
}

#[test]
fn sac_swings_the_pendulum_up() {
    let scores = scores(include_str!("../../sac.ron"), 20_000, 10, &[]);
    assert!(scores[2..8].iter().sum::<f64>() / 6.0 >= -165.0, "{scores:?}");
}

#[test]
fn memory_solves_cart_pole_without_velocities_and_no_memory_does_not() {
    let text = include_str!("../../ppo-memory.ron");
    let [with, without] = [&[][..], &["agent.network.2=Linear(32)"]]
        .map(|settings| scores(text, 200_000, 3, settings));
    assert!(with[1] >= 475.0 && without[2] < 100.0, "{with:?} {without:?}");
}

#[test]
fn masked_agents_learn_taxi_and_never_play_an_illegal_action() {
    for text in [include_str!("../../dqn-taxi.ron"), include_str!("../../ppo-taxi.ron")] {
        let run = Sandbox::with(text).train(&[
            "seed=1001",
            "threads=1",
            "evaluation=(every: AtEnd, episodes: 100)",
        ]);
        assert!(run.summary()["return_mean"].as_f64().unwrap() >= 7.0, "{}", run.summary());
        // A legal step costs 1, and a delivery pays 21 on top. A wrong pick-up or drop-off costs 9 more.
        let episodes = run
            .curve("charts/episodic_return")
            .into_iter()
            .zip(run.curve("charts/episodic_length"));
        assert!(
            episodes
                .into_iter()
                .all(|((_, total), (_, length))| [0.0, 21.0].contains(&(total + length)))
        );
    }
}

#[test]
fn both_agents_learn_catch_from_pixels() {
    let text = include_str!("../../dqn-catch.ron");
    let ppo = "agent=Ppo(network: [Conv(channels: 8, kernel: 3), Relu, Flatten, Linear(32), Relu],
        optimizer: Adam(lr: 3e-3), rollout_steps: 32, batch_size: 64, epochs: 4, entropy_coef: 0.1)";
    for settings in [&[][..], &[ppo, "num_envs=8"]] {
        assert_eq!(scores(text, 21_000, 3, settings), [1.0; 3], "{settings:?}");
    }
}
