use std::path::Path;

use tempfile::TempDir;
use thorndike::agents::network::{LayerSpec, Relu, mlp};
use thorndike::agents::{Named, Replay, StoredArray, TrainerSettings, check_agent};
use thorndike::agents::{ppo::Ppo, sac::Sac};
use thorndike::envs::{EnvConfig, VecEnv, native::Pendulum};
use thorndike::{Experiment, RunOptions, Summary, Trained, Which, load_policy, train};

use super::*;

const CROSS_Q: &str = include_str!("cross-q.ron");
const RND: &str = include_str!("rnd.ron");

fn run(text: &str, steps: Option<u64>, folder: &Path) -> Summary {
    let registry = registry();
    let mut experiment = Experiment::parse(text, &registry).unwrap();
    experiment.steps = steps.unwrap_or(experiment.steps);
    let options = RunOptions::default().out(folder).resume(true).quiet(true).registry(&registry);
    train(&experiment, &options).unwrap()
}

fn weights(folder: &TempDir) -> Vec<StoredArray> {
    load_policy(folder.path().join("policy.safetensors"), &registry()).unwrap().arrays().unwrap()
}

fn assert_resumes_exactly(text: &str, [stop, end]: [u64; 2]) {
    let [unbroken, resumed] = [(); 2].map(|()| TempDir::new().unwrap());
    run(text, Some(end), unbroken.path());
    run(text, Some(stop), resumed.path());
    assert!(weights(&resumed) != weights(&unbroken));
    assert!(run(text, Some(end), resumed.path()).inexact.is_empty());
    assert!(weights(&resumed) == weights(&unbroken));
}

#[test]
fn the_methods_are_short() {
    assert!(include_str!("cross_q.rs").lines().count() < 200);
    assert!(include_str!("rnd.rs").lines().count() < 60);
}

#[test]
fn cross_q_learns_pendulum_with_prioritised_replay_and_exports() {
    let folder = TempDir::new().unwrap();
    let score = run(CROSS_Q, None, folder.path()).return_mean.unwrap();
    // Random torques score about -1,200.
    assert!(score > -250.0, "{score}");

    let trained = Trained::open(folder.path(), Which::Best, &registry()).unwrap();
    let file = folder.path().join("policy.onnx");
    trained.export_onnx(&file).unwrap();
    let model = std::fs::read(file).unwrap();
    let holds = |bytes: &[u8]| model.windows(bytes.len()).any(|window| window == bytes);
    let arrays = trained.policy.arrays().unwrap();
    let bias = &arrays.iter().find(|array| array.name == "0.bias").unwrap().values;
    let bias: Vec<_> = bias.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect();
    assert!(holds(b"Tanh") && holds(&bias));
}

#[test]
fn cross_q_resumes_exactly() {
    assert_resumes_exactly(CROSS_Q, [601, 700]);
}

#[test]
fn the_bonus_leads_ppo_to_a_reward_that_it_seldom_finds_alone() {
    let solved = |text: &str| {
        let seeded =
            (0..4).map(|seed| text.replace("num_envs:", &format!("seed: {seed}, num_envs:")));
        let scores =
            seeded.map(|text| run(&text, None, TempDir::new().unwrap().path()).return_mean);
        scores.filter(|&score| score == Some(1.0)).count()
    };
    assert_eq!(solved(RND), 4);
    assert!(solved(&RND.replace("Rnd(coef: 0.03)", "")) <= 2);
}

#[test]
fn ppo_with_the_bonus_resumes_exactly() {
    assert_resumes_exactly(RND, [1024, 2048]);
}

#[test]
fn the_smoothness_loss_falls_further_the_more_it_weighs() {
    let change = |coef: f64| {
        let agent = format!("Ppo(rollout_steps: 512, extra_losses: [Smoothness(coef: {coef:?})])");
        let text = format!("(env: Pendulum, steps: 4096, agent: {agent})");
        let experiment = Experiment::parse(&text, &registry()).unwrap();
        let mut trainer = experiment.trainer(&registry()).unwrap();
        while trainer.steps() < experiment.steps {
            trainer.iterate().unwrap();
        }
        trainer.take_metrics().find(|it| it.tag == "losses/extra_loss").unwrap().mean / coef
    };
    assert!(change(100.0) < 0.2 * change(1e-6));
}

#[test]
fn all_three_pass_the_checker() {
    let envs = VecEnv::builder(|| Pendulum::default().build()).num_envs(2);
    let (settings, small) = (TrainerSettings::new(160), mlp(&[8], LayerSpec::new(Relu)));
    let replay = Replay::Prioritized { capacity: 100, alpha: 0.6, beta: 0.4.into() };
    let cross_q =
        cross_q::CrossQ { batch_size: 8, learning_starts: 20, replay, ..Default::default() };
    assert_eq!(check_agent(cross_q, &envs, &settings, &registry()), [""; 0]);

    let (mut ppo, mut sac) = (Ppo::default(), Sac::default());
    (ppo.rollout_steps, ppo.batch_size) = (10, 10);
    (sac.network, sac.batch_size, sac.learning_starts, sac.n_step) = (small, 130, 20, 3);
    ppo.extra_rewards = vec![Named::new(rnd::Rnd { coef: 1.0 })];
    ppo.extra_losses = vec![Named::new(smoothness::Smoothness { coef: 1.0 })];
    (sac.extra_rewards, sac.extra_losses) = (ppo.extra_rewards.clone(), ppo.extra_losses.clone());
    assert_eq!(check_agent(ppo, &envs, &settings, &registry()), [""; 0]);
    assert_eq!(check_agent(sac, &envs, &settings, &registry()), [""; 0]);
}

#[test]
fn a_parts_settings_are_checked_like_any_other() {
    let experiment = Experiment::parse(&RND.replace("0.03", "-1"), &registry()).unwrap();
    let error = experiment.trainer(&registry()).unwrap_err().to_string();
    assert!(error.contains("agent.extra_rewards.0.coef: must be at least 0"), "{error}");
    let error = Experiment::parse(RND, &Registry::standard()).unwrap_err().to_string();
    assert!(error.contains("unknown name `Rnd`"), "{error}");
}
