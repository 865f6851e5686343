//! What a run leaves behind and prints, whether it finishes, fails or is stopped.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use thorndike::agents::{Agent, AgentConfig, Collector, Error, Metrics, Policy, Setup, dqn::Dqn};
use thorndike::envs::{State, native::CartPole};
use thorndike::{CheckpointInterval, Every, Experiment, RunOptions, train};

use crate::sandbox::{SHORT, Sandbox};

#[test]
fn a_finished_run_has_its_files_and_its_numbers_agree() {
    let run =
        Sandbox::with(SHORT).train(&["steps=1001", "num_envs=4", "evaluation.every=Steps(400)"]);
    let mut names: Vec<_> =
        run.path("out").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert!(names.remove(3).to_string_lossy().starts_with("events.out.tfevents."));
    assert_eq!(
        names,
        [
            ".lock",
            "best.safetensors",
            "checkpoints",
            "experiment.ron",
            "metrics.csv",
            "policy.safetensors",
            "summary.json"
        ]
    );

    let summary = run.summary();
    assert_eq!(
        (&summary["status"], &summary["version"]),
        (&"finished".into(), &env!("CARGO_PKG_VERSION").into())
    );
    let number = |key: &str| summary[key].as_f64().unwrap();
    assert_eq!((number("steps"), number("updates")), (1004.0, 201.0));
    assert_eq!(number("steps_per_second"), 1004.0 / number("train_seconds"));

    let phases =
        [("envs", "env"), ("acting", "acting"), ("updating", "updating")].map(|(key, tag)| {
            let seconds = summary["phase_seconds"][key].as_f64().unwrap();
            assert_eq!(run.curve(&format!("time/{tag}_seconds")).last(), Some(&(1004, seconds)));
            seconds
        });
    assert!(
        phases.iter().all(|&part| part > 0.0)
            && phases.iter().sum::<f64>() < number("train_seconds")
    );

    let steps = |tag| run.curve(tag).into_iter().map(|point| point.0).collect::<Vec<_>>();
    assert_eq!(steps("eval/return_mean"), [400, 800, 1004]);
    assert_eq!(run.curve("eval/return_mean")[2].1, number("return_mean"));
    assert_eq!(run.curve("eval/return_std")[2].1, number("return_std"));
    for tag in [
        "charts/SPS",
        "charts/epsilon",
        "charts/learning_rate",
        "losses/td_loss",
        "losses/q_values",
    ] {
        assert_eq!(steps(tag), [500, 1000, 1004], "{tag}");
    }
    // CartPole pays 1 a step.
    assert_eq!(run.curve("charts/episodic_return"), run.curve("charts/episodic_length"));
    let episodes = steps("charts/episodic_return");
    assert!(episodes.len() > 10 && episodes.is_sorted_by(|a, b| a < b));
}

#[test]
fn runs_get_new_folders_and_say_where_they_are() {
    let sandbox = Sandbox::with(SHORT);
    for folder in ["e-1", "e-2"] {
        let finished = sandbox.run(&["e.ron"]);
        assert!(
            finished.stdout.starts_with("Finished 600 steps and 100 updates in "),
            "{}",
            finished.stdout
        );
        assert!(
            finished.stdout.contains(folder)
                && finished.stdout.ends_with("tensorboard --logdir runs\n")
        );
        assert_eq!(
            finished.stderr.lines().filter(|line| line.contains("/600 steps, ")).count(),
            10
        );
        assert!(sandbox.path("runs").join(folder).join("summary.json").exists());
    }
    let finished =
        sandbox.run(&["dqn", "--set", "steps=1200", "--seed", "7", "--quiet", "--out", "it's 试"]);
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""));
    assert!(finished.stdout.ends_with("tensorboard --logdir \"it's 试\"\n"), "{}", finished.stdout);
    assert!(sandbox.text("it's 试/experiment.ron").contains("seed: 7,"));
}

#[test]
fn the_thorndike_command_trains_the_same_weights() {
    let sandbox = Sandbox::with(SHORT);
    sandbox.thorndike(&["train", "e.ron", "--out", "out"]).assert_success();
    assert!(sandbox.weights() == crate::sandbox::weights(SHORT, &[]));
}

#[test]
fn a_folder_that_holds_a_run_is_never_overwritten() {
    let run = Sandbox::with(SHORT).train(&[]);
    let before = (run.weights(), run.text("out/experiment.ron"), run.text("out/metrics.csv"));
    let finished = run.run_with(&["seed=1"]);
    assert!(finished.status == Some(2) && finished.stderr.contains("out already holds a run"));
    assert!(before == (run.weights(), run.text("out/experiment.ron"), run.text("out/metrics.csv")));
}

#[test]
fn a_setting_that_can_have_no_effect_is_warned_about() {
    for (setting, warning) in [
        (
            "agent.learning_starts=600",
            "agent.learning_starts: the run ends at step 600, before any update is due",
        ),
        (
            "agent.train_every=601",
            "agent.train_every: the run ends at step 600, before any update is due",
        ),
        (
            "evaluation.max_episode_steps=3",
            "evaluation.max_episode_steps: an episode reached 3 steps",
        ),
        (
            "agent.target.every=601",
            "agent.target.every: the run ends at step 600, before any update reaches the target",
        ),
        (
            "agent=Ppo(network: [Gru(2)], rollout_steps: 250, epochs: 1)",
            "agent.sequence_length: memory is trained through only 2 steps: no larger number divides both `rollout_steps` and `batch_size`",
        ),
    ] {
        let finished = Sandbox::with(SHORT).run_with(&[setting]);
        assert_eq!((finished.status, finished.stderr), (Some(0), format!("warning: {warning}\n")));
    }
}

#[test]
fn divergence_fails_the_run_and_saves_no_policy() {
    // With 204 steps, the only update is the last thing that happens, and no later loss shows it.
    for (steps, cause) in
        [("steps=600", "training diverged: "), ("steps=204", "training diverged: an entry of `")]
    {
        let sandbox = Sandbox::with(SHORT);
        let finished =
            sandbox.run_with(&[steps, "agent.optimizer=Sgd(lr: 1e38, weight_decay: 1e9)"]);
        assert!(
            finished.status == Some(1) && finished.stderr.contains(cause),
            "{}",
            finished.stderr
        );
        assert_eq!(sandbox.summary()["status"], "failed");
        assert!(finished.stderr.contains(sandbox.summary()["error"].as_str().unwrap()));
        assert!(!sandbox.path("out/policy.safetensors").exists());
    }
}

#[test]
fn all_that_falls_on_one_step_shares_one_snapshot_of_the_policy() {
    static SNAPSHOTS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

    #[derive(Serialize, Deserialize)]
    struct Watched;

    impl AgentConfig for Watched {
        fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, Error> {
            Ok(Box::new(Watching(Dqn::default().build(setup)?)))
        }
    }

    struct Watching(Box<dyn Agent>);

    impl Agent for Watching {
        fn iterate(
            &mut self,
            collector: &mut Collector,
            metrics: &mut Metrics,
        ) -> Result<(), Error> {
            self.0.iterate(collector, metrics)
        }

        fn policy(&self, collector: &Collector) -> Result<Policy, Error> {
            SNAPSHOTS.lock().unwrap().push(collector.progress().steps);
            self.0.policy(collector)
        }

        fn state(&mut self, state: &mut State<'_>, collector: &Collector) -> Result<(), Error> {
            self.0.state(state, collector)
        }
    }

    let mut experiment = Experiment::new(CartPole::default(), Watched, 3);
    (experiment.evaluation.every, experiment.evaluation.episodes) = (Every::Steps(1), 1);
    experiment.checkpoint.every = CheckpointInterval::Steps(1);
    let sandbox = Sandbox::with("");
    let options = RunOptions::default().out(sandbox.path("out")).quiet(true);
    train(&experiment, &options.on_warning(|_| {})).unwrap();
    assert_eq!(*SNAPSHOTS.lock().unwrap(), [0, 1, 2, 3]);
}
