//! Same seed, same bits. A change that moves a number here must say why, in a commit of its own.
//!
//! An exact value also preserves a bug, so `learning.rs` checks the same agents over many seeds.

use crate::sandbox::{SHORT, Sandbox, weights};

const DQN: &str = include_str!("../../dqn.ron");

/// The return of the last evaluation, the sum of the training returns, and an FNV-1a hash of the
/// final weights.
fn fingerprint(text: &str, settings: &[&str]) -> (f64, f64, u64) {
    let run = Sandbox::with(text).train(settings);
    let bytes = run.weights();
    let arrays = &bytes[8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize..];
    let hash = arrays.iter().fold(0xcbf2_9ce4_8422_2325, |hash: u64, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    let training = run.curve("charts/episodic_return").iter().map(|point| point.1).sum();
    (run.summary()["return_mean"].as_f64().unwrap(), training, hash)
}

#[test]
fn dqn_on_cart_pole() {
    assert_eq!(fingerprint(DQN, &["seed=1", "steps=6000"]), (127.37, 5996.0, 13170596819983270262));
}

#[test]
fn dqn_on_acrobot_in_f64_with_several_envs() {
    let settings = [
        "seed=2",
        "steps=6000",
        "env=Acrobot",
        "dtype=F64",
        "num_envs=3",
        "agent.loss=Huber",
        "agent.network=[Linear(24), Tanh]",
        "agent.target=Polyak(tau: 0.05)",
        "evaluation.episodes=10",
    ];
    assert_eq!(fingerprint(DQN, &settings), (-500.0, -5207.0, 12792620342860265531));
}

#[test]
fn settings_that_only_change_speed_change_no_weight_and_no_log() {
    let run = |setting| Sandbox::with(SHORT).train(&["num_envs=5", "agent.n_step=3", setting]);
    let curves =
        |run: &Sandbox| ["charts/episodic_return", "losses/td_loss"].map(|tag| run.curve(tag));
    let inline = run("workers=0");
    for setting in [
        "workers=1",
        "workers=3",
        "workers=7",
        "workers=None",
        "threads=1",
        "threads=2",
        "threads=3",
        "evaluation=(every: Steps(50), episodes: 5)",
    ] {
        let other = run(setting);
        assert!(
            other.weights() == inline.weights() && curves(&other) == curves(&inline),
            "{setting}"
        );
    }
    assert!(weights(SHORT, &["num_envs=5", "agent.n_step=3", "seed=1"]) != inline.weights());
}
