//! Same seed, same bits. A change that moves a number here must say why, in a commit of its own.
//!
//! An exact value also preserves a bug, so `learning.rs` checks the same agents over many seeds.

use crate::sandbox::{SHORT, SHORT_PPO, Sandbox};
use crate::variants::{self, RAINBOW, RECURRENT};

const DQN: &str = include_str!("../../dqn.ron");

/// The return of the last evaluation, the sum of the training returns, and an FNV-1a hash of the
/// final weights.
fn fingerprint(text: &str, settings: &[&str]) -> (f64, f64, u64) {
    let run = Sandbox::with(text).train(settings);
    let training = run.curve("charts/episodic_return").iter().map(|point| point.1).sum();
    (run.summary()["return_mean"].as_f64().unwrap(), training, run.weights_hash())
}

#[test]
fn dqn_on_cart_pole() {
    assert_eq!(fingerprint(DQN, &["seed=1", "steps=6000"]), (127.37, 5996.0, 701906845645312657));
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
    assert_eq!(fingerprint(DQN, &settings), (-500.0, -5207.0, 7605020812524945239));
}

#[test]
fn rainbow_on_catch() {
    assert_eq!(
        fingerprint(SHORT, &[&RAINBOW[..], &["steps=1500"]].concat()),
        (0.0, -88.0, 2712919793612326408)
    );
}

#[test]
fn ppo_on_cart_pole() {
    assert_eq!(
        fingerprint(include_str!("../../ppo.ron"), &["seed=1", "steps=6000"]),
        (284.87, 4801.0, 610800812565364284)
    );
}

#[test]
fn recurrent_normalised_ppo_on_pendulum() {
    assert_eq!(
        fingerprint(SHORT_PPO, &[&RECURRENT[..], &["steps=3000"]].concat()),
        (-1324.1139118403605, -18101.94466738588, 16659281342043918195)
    );
}

#[test]
fn sac_on_pendulum() {
    assert_eq!(
        fingerprint(include_str!("../../sac.ron"), &["seed=1", "steps=1500"]),
        (-1175.9355749231647, -9084.229162380316, 3232064905057074062)
    );
}

#[test]
fn td3_on_pendulum() {
    let text = "(env: Pendulum, steps: 1000, seed: 1, agent: Td3(network: [Linear(32), Relu]))";
    assert_eq!(
        fingerprint(text, &[]),
        (-1505.1151532563774, -7427.24108681761, 8531268067272819302)
    );
}

#[test]
fn pqn_on_cart_pole() {
    let text = "(env: CartPole, steps: 6000, seed: 1, num_envs: 4, agent: Pqn)";
    assert_eq!(fingerprint(text, &[]), (51.45, 5887.0, 5782750460681295560));
}

#[test]
fn settings_that_only_change_speed_change_no_weight_and_no_log() {
    for (text, variant) in variants::all() {
        let run = |setting| {
            let run = Sandbox::with(text).train(&[&variant[..], &[setting]].concat());
            let lines = run.untimed_table();
            let logged: Vec<_> = lines.lines().filter(|line| !line.contains("eval/")).collect();
            (run.weights(), logged.join("\n"))
        };
        let inline = run("workers=0");
        for setting in [
            "workers=1",
            "workers=3",
            "workers=7",
            "workers=None",
            "threads=1",
            "threads=2",
            "threads=3",
            "env_timeout=100",
            "checkpoint.every=Steps(100)",
            "evaluation=(every: Steps(50), episodes: 5)",
        ] {
            assert!(run(setting) == inline, "{setting} with {variant:?}");
        }
        assert!(run("seed=1").0 != inline.0);
    }
}
