//! The bundled experiments reach their marks, as they are shipped, over many seeds.

use crate::sandbox::Sandbox;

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
