//! Starting a run from a saved policy, and policies that carry more than weights.

use thorndike::agents::evaluate;
use thorndike::envs::{EnvConfig, Rng, VecEnv, native::Pendulum};
use thorndike::{Registry, load_policy};

use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC, Sandbox};

const NORMALIZED: &str = "normalize=(observations: true, rewards: true)";

fn start_from(run: &Sandbox) -> String {
    format!("start_from={:?}", run.path("out/policy.safetensors"))
}

#[test]
fn a_policy_file_carries_its_statistics_frames_memory_and_scaling() {
    for (text, network) in [(SHORT_PPO, "agent.network=[Lstm(5)]"), (SHORT_SAC, "agent.network=[]")]
    {
        let run = Sandbox::with(text).train(&[
            NORMALIZED,
            network,
            "frame_stack=3",
            "evaluation=(every: Steps(100), episodes: 20)",
        ]);
        let scores: Vec<_> =
            run.curve("eval/return_mean").into_iter().map(|point| point.1).collect();
        let best = scores.iter().copied().fold(f64::MIN, f64::max);
        for (file, expected) in
            [("out/policy.safetensors", scores[scores.len() - 1]), ("out/best.safetensors", best)]
        {
            let policy = load_policy(run.path(file), &Registry::standard()).unwrap();
            let envs = VecEnv::builder(|| Pendulum::default().build())
                .num_envs(16)
                .seed(Rng::stream(0, "evaluation", 0).bits());
            // Twice, since playing must not move the statistics.
            for _ in 0..2 {
                assert_eq!(
                    evaluate(&policy, envs.start().unwrap(), 20).unwrap().return_mean(),
                    expected
                );
            }
        }
    }
}

#[test]
fn a_run_begins_with_the_old_weights_and_statistics() {
    for text in [SHORT, SHORT_PPO, SHORT_SAC] {
        let first = Sandbox::with(text).train(&[NORMALIZED]);
        let second = Sandbox::with(text).train(&[
            NORMALIZED,
            &start_from(&first),
            "seed=1",
            "agent.optimizer.lr=0",
        ]);
        let [old, new] = [&first, &second].map(|run| {
            load_policy(run.path("out/policy.safetensors"), &Registry::standard())
                .unwrap()
                .arrays()
                .unwrap()
        });
        assert!(old.iter().any(|array| array.name == "returns.count"));
        assert_eq!(
            old.iter().any(|array| array.name.starts_with("training.critic")),
            text != SHORT
        );
        for (old, new) in old.iter().zip(&new) {
            match old.name.rsplit('.').next().unwrap() {
                "count" => assert!(new.values[0] >= 2.0 * old.values[0]),
                "mean" | "variance" => assert_ne!(new.values, old.values),
                _ => assert_eq!(new, old),
            }
        }
    }
}

#[test]
fn a_policy_that_does_not_fit_is_refused_with_the_difference() {
    let first = Sandbox::with(SHORT).train(&[]);
    for (setting, expected) in [
        ("env=Acrobot", "its observations are Box([4]), and the env's are Box([6])"),
        ("frame_stack=2", "it needs `frame_stack: 1`"),
        (NORMALIZED, "it needs `normalize: (observations: false, rewards: false)`"),
        (
            "agent.network=[Linear(9)]",
            "its layers are [Linear(20), Relu, Linear(12), Tanh], and the agent's are [Linear(9)]",
        ),
        ("agent.dueling=true", "it needs `dueling: false`"),
        ("agent.noisy=true", "it needs `noisy: false`"),
        (
            "agent.quantiles=3",
            "its outputs are action values, and the agent's are 3 `quantiles` of action values",
        ),
        (
            "agent=Ppo(network: [Linear(20), Relu, Linear(12), Tanh])",
            "its outputs are action values, and the agent's are logits or means",
        ),
    ] {
        let finished = Sandbox::with(SHORT).run_with(&[&start_from(&first), setting]);
        assert!(
            finished.status == Some(2)
                && finished.stderr.contains(&format!(": start_from: {expected}")),
            "{}",
            finished.stderr
        );
    }
}

#[test]
fn a_critic_that_does_not_fit_starts_afresh_with_a_warning() {
    let first = Sandbox::with(SHORT_SAC).train(&[]);
    let finished =
        Sandbox::with(SHORT_SAC).run_with(&[&start_from(&first), "agent.critic_network=[]"]);
    let warning =
        "warning: agent: `start_from` has no critics of this form, so training begins without\n";
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), warning));
}

#[test]
fn a_runs_folder_stands_for_its_last_policy() {
    let first = Sandbox::with(SHORT).train(&[]);
    let [by_file, by_folder] = [start_from(&first), format!("start_from={:?}", first.path("out"))]
        .map(|setting| Sandbox::with(SHORT).train(&[&setting]).weights());
    assert!(by_file == by_folder && by_file != first.weights());
}

#[test]
fn a_path_with_single_backslashes_is_refused_with_how_to_write_it() {
    for path in [r"C:\Users\me\policy.safetensors", r"runs\new\test"] {
        let setting = format!("start_from=\"{path}\"");
        Sandbox::with(SHORT).run_with(&[&setting]).assert_refused("write / or two backslashes");
    }
}
