//! Evaluation's settings, parameters and restarts, on envs written in Rust.

use thorndike::{Experiment, RunOptions, Summary, Trained, Which, train};

use crate::levels::registry;
use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC, Sandbox};

fn run(sandbox: &Sandbox, settings: &str) -> Summary {
    let experiment = Experiment::parse(&format!("({settings})"), &registry()).unwrap();
    let options = RunOptions::default().out(sandbox.path("out")).resume(true).quiet(true);
    train(&experiment, &options.registry(&registry()).on_warning(|_| {})).unwrap()
}

#[test]
fn a_curriculum_is_followed_scored_and_resumed() {
    let settings = r#"env: Levels(0), parameters: {"level": Linear(start: 0, end: 4, steps: 1000)},
        agent: Dqn(learning_starts: 900, epsilon: 0.5), evaluation: (every: Steps(250), best_by: "eval/ease")"#;
    let [whole, parts] = [&[1000][..], &[250, 1000]].map(|stops| {
        let sandbox = Sandbox::with("");
        stops.iter().for_each(|steps| drop(run(&sandbox, &format!("steps: {steps}, {settings}"))));
        sandbox
    });
    assert!(whole.weights() == parts.weights());
    let values = |tag| -> Vec<_> { whole.curve(tag).iter().map(|point| point.1).collect() };
    assert_eq!(values("eval/return_mean"), [2.0, 4.0, 6.0, 8.0]);
    assert_eq!(values("eval/success_rate"), [0.0, 0.0, 1.0, 1.0]);
    // Half of the second 250 episodes begin at step 750 or later.
    assert_eq!(values("charts/success_rate"), [0.0, 0.5]);
    for (which, score) in [(Which::Best, 2.0), (Which::Last, 8.0)] {
        let trained = Trained::open(whole.path("out"), which, &registry()).unwrap();
        assert_eq!(trained.evaluate().unwrap().return_mean(), score);
    }
}

#[test]
fn a_mistake_in_the_settings_of_a_resume_does_not_lose_the_best_policy() {
    let sandbox = Sandbox::with("");
    // The first policy is the best by `ease`, which only falls.
    let settings = |steps: u64, best_by: &str| {
        format!(
            r#"env: Levels(0), steps: {steps}, parameters: {{"level": Linear(start: 0, end: 4, steps: 400)}},
               agent: Dqn(learning_starts: 50), evaluation: (every: Steps(100), best_by: "{best_by}")"#
        )
    };
    run(&sandbox, &settings(200, "ease"));
    let best = || std::fs::read(sandbox.path("out/best.safetensors")).unwrap();
    let (first, mistaken) = (best(), format!("({})", settings(400, "eese")));
    let options = RunOptions::default().out(sandbox.path("out")).resume(true).quiet(true);
    train(&Experiment::parse(&mistaken, &registry()).unwrap(), &options).unwrap_err();
    run(&sandbox, &settings(400, "ease"));
    assert!(best() == first);
    run(&sandbox, &settings(500, "length_mean"));
    assert!(best() == sandbox.weights());
}

#[test]
fn an_episode_that_a_restart_cuts_is_truncated_and_its_failed_step_is_not_learned() {
    let sandbox = Sandbox::with("");
    let summary = run(
        &sandbox,
        "env: Levels(0.2), env_restarts: 9999, steps: 3000, num_envs: 4,
         agent: Dqn(network: [], gamma: 0.5, n_step: 2, epsilon: 1, learning_starts: 50, loss: Mse,
                    target: Copy(every: 100), optimizer: Adam(lr: Linear(start: 0.05, end: 0)))",
    );
    assert!(summary.env_restarts > 400 && summary.inexact.len() as u64 == summary.env_restarts);
    assert_eq!((summary.return_mean, summary.evaluation["length_mean"]), (Some(2.0), 2.0));
    let policy = Trained::open(sandbox.path("out"), Which::Last, &registry()).unwrap().policy;
    let arrays = policy.arrays().unwrap();
    let array = |name| &arrays.iter().find(|array| array.name == name).unwrap().values;
    for (place, expected) in [1.5, 1.0].into_iter().enumerate() {
        let value = array("0.weight")[place] + array("0.bias")[0];
        assert!((value - expected).abs() < 0.01, "{value}");
    }
}

#[test]
fn sampled_actions_repeat_and_are_refused_where_there_is_no_distribution() {
    for text in [SHORT_PPO, SHORT_SAC] {
        let sandbox = Sandbox::with(text).train(&["evaluation.sample=true"]);
        let score = |more: &[&str]| {
            let printed = sandbox.thorndike(&[&["eval", "out", "--json"], more].concat()).stdout;
            serde_json::from_str::<serde_json::Value>(&printed).unwrap()["return_mean"].clone()
        };
        assert_eq!(score(&[]), sandbox.summary()["return_mean"]);
        assert_ne!(score(&[]), score(&["--set", "evaluation.sample=false"]));
        assert!(sandbox.weights() == Sandbox::with(text).train(&[]).weights());
    }
    let refusal = "evaluation.sample: the policy has no distribution";
    Sandbox::with(SHORT).run_with(&["evaluation.sample=true"]).assert_refused(refusal);
    Sandbox::with(SHORT).train(&[]).thorndike(&["eval", "out", "--sample"]).assert_refused(refusal);
}

#[test]
fn evaluation_has_its_own_env_and_wrappers_or_is_never_done() {
    let own = ["evaluation.env.max_episode_steps=3", "evaluation.env.sutton_barto_reward=true"];
    let summary = Sandbox::with(SHORT).train(&own).summary();
    assert_eq!(
        summary["evaluation"],
        serde_json::json!({"return_mean": 0.0, "return_std": 0.0, "length_mean": 3.0})
    );
    let wrappers = ["wrappers=[TimeLimit(5)]", "evaluation.wrappers.0=TimeLimit(4)"];
    let sandbox = Sandbox::with(SHORT).train(&wrappers);
    assert_eq!(sandbox.summary()["return_mean"], 4.0);
    assert!(sandbox.curve("charts/episodic_length").iter().all(|point| point.1 == 5.0));

    let refusal = "evaluation.env: its observations are Box([6]), and the policy's are Box([4])";
    Sandbox::with(SHORT).run_with(&["evaluation.env=Acrobot"]).assert_refused(refusal);
    let never = Sandbox::with(SHORT).train(&["evaluation.every=Never"]);
    assert!(never.summary()["return_mean"].is_null() && never.curve("eval/return_mean").is_empty());
    assert!(never.weights() == Sandbox::with(SHORT).train(&[]).weights());
}
