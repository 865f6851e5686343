//! `--from`.

use crate::sandbox::{Finished, SHORT, SHORT_PPO, SHORT_SAC, Sandbox, contents, weights};

/// With a finished run of `text` in `parent`.
fn with_parent(text: &str, settings: &[&str]) -> Sandbox {
    let sandbox = Sandbox::with(text).train(settings);
    std::fs::rename(sandbox.path("out"), sandbox.path("parent")).unwrap();
    sandbox
}

fn branch(sandbox: &Sandbox, settings: &[&str]) -> Finished {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    Finished::of(&mut sandbox.command_with(&["--from", "parent"], settings))
}

#[test]
fn a_branch_that_changes_nothing_has_the_weights_of_the_unbroken_run() {
    let dqn = SHORT.replace("gamma: 1.0", "epsilon: 0.2");
    for text in [&dqn, SHORT_PPO, SHORT_SAC] {
        let sandbox = with_parent(text, &["steps=400"]);
        let before = contents(&sandbox.path("parent"));
        branch(&sandbox, &["steps=800"]).assert_success();
        assert!(sandbox.weights() == weights(text, &["steps=800"]));
        assert!(contents(&sandbox.path("parent")) == before);
        assert_eq!(
            sandbox.summary()["from"],
            serde_json::json!({"run": "parent", "steps": 400, "history": "trained to step 400"})
        );
        assert_eq!(sandbox.curve("eval/return_mean").len(), 1);

        // It resumes without its parent, with or without the flag.
        std::fs::remove_dir_all(sandbox.path("parent")).unwrap();
        sandbox.resume(&["steps=1000"]).assert_success();
        let flags = ["--from", "parent", "--resume"];
        Finished::of(&mut sandbox.command_with(&flags, &["steps=1200"])).assert_success();
        assert!(sandbox.weights() == weights(text, &["steps=1200"]));
    }
}

#[test]
fn changed_settings_take_effect_from_the_branch_on() {
    let sandbox = with_parent(SHORT, &[]);
    let parent = std::fs::read(sandbox.path("parent/policy.safetensors")).unwrap();
    branch(&sandbox, &["steps=900", "agent.optimizer.lr=1e-30"]).assert_success();
    assert!(sandbox.weights() == parent);

    for shorter in ["env.max_episode_steps=3", "wrappers=[TimeLimit(3)]"] {
        branch(&sandbox, &["steps=900", shorter]).assert_success();
        let lengths = sandbox.curve("charts/episodic_length");
        assert!(lengths.len() == 100 && lengths.iter().all(|point| point.1 == 3.0), "{lengths:?}");
        assert_eq!(sandbox.summary()["inexact"], serde_json::json!([]));
    }
}

#[test]
fn a_branch_is_not_taken_for_a_run_that_had_its_settings_from_the_start() {
    let (sandbox, settings) = (with_parent(SHORT, &[]), ["steps=900", "agent.optimizer.lr=0.1"]);
    sandbox.run_with(&settings).assert_success();
    std::fs::rename(sandbox.path("out"), sandbox.path("fresh")).unwrap();
    branch(&sandbox, &settings).assert_success();
    let table = sandbox.thorndike(&["compare", "out", "fresh"]).stdout;
    assert!(
        table.contains("with agent.optimizer.lr: 0.005, to step 600")
            && !table.contains("Left out"),
        "{table}"
    );
    let other = ["--from", "fresh", "--resume"];
    Finished::of(&mut sandbox.command_with(&other, &settings))
        .assert_refused("it branched from parent");
}

#[test]
fn what_cannot_change_is_refused_with_the_difference() {
    let sandbox = with_parent(SHORT, &[]);
    let refusals = [
        ("num_envs=2", "num_envs: was 1, and is now 2"),
        ("dtype=F64", "dtype: was F32, and is now F64"),
        ("seed=1", "seed: was 0, and is now 1"),
        ("agent=Ppo", "agent: was Dqn, and is now Ppo"),
        (
            "agent.network.1=Tanh",
            "was [Linear(20), Relu, Linear(12), Tanh], and is now [Linear(20), Tanh",
        ),
        ("agent.dueling=true", "agent.dueling: is true, but was false"),
        ("env=Acrobot", "its observations are Box([6]), and the policy's are Box([4])"),
        ("steps=600", "it has taken 600 steps, and `steps`, which is 600, counts those too"),
    ];
    for (setting, refusal) in refusals {
        branch(&sandbox, &["steps=900", setting]).assert_refused(refusal);
        assert!(!sandbox.path("out").exists());
    }
    let from = |run, more: &[&str]| sandbox.run(&[&["e.ron", "--from", run], more].concat());
    from("nowhere", &[]).assert_refused("cannot branch from nowhere");
    from(".", &[]).assert_refused("it has no intact checkpoint");
    from("parent/policy.safetensors", &[]).assert_refused("`start_from`");
    from("parent", &["--out", "parent", "--resume"]).assert_refused("it is no branch");
}

#[test]
fn a_branch_that_died_before_its_first_checkpoint_is_not_started_afresh() {
    let sandbox = with_parent(SHORT, &[]);
    branch(&sandbox, &["steps=900"]).assert_success();
    let expected = sandbox.weights();
    std::fs::remove_dir_all(sandbox.path("out/checkpoints")).unwrap();
    for name in ["policy.safetensors", "best.safetensors", "summary.json"] {
        std::fs::remove_file(sandbox.path("out").join(name)).unwrap();
    }
    std::fs::write(sandbox.path("out/.branching"), "parent").unwrap();
    sandbox.resume(&["steps=900"]).assert_refused("pass --from again");
    let flags = ["--from", "parent", "--resume"];
    Finished::of(&mut sandbox.command_with(&flags, &["steps=900"])).assert_success();
    assert!(sandbox.weights() == expected && !sandbox.path("out/.branching").exists());
}
