//! A run that is stopped, killed or extended comes to what an unbroken one does.

use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
#[cfg(unix)]
use std::{
    io::{BufRead, BufReader, Read},
    process::Command,
};

use thorndike::envs::Rng;
use thorndike::{Experiment, Registry, RunOptions, Status, train};

use crate::sandbox::{SHORT, SHORT_PPO, SHORT_SAC, Sandbox};
use crate::variants;

const OFTEN: [&str; 2] = [
    "evaluation=(every: Steps(150), episodes: 2, max_episode_steps: 30)",
    "checkpoint.every=Steps(50)",
];

/// Resumes `experiment` in `out`, and stops it once it has `steps`.
pub fn run_until(sandbox: &Sandbox, experiment: &Experiment, steps: u64) -> Status {
    let stop = Arc::<AtomicBool>::default();
    let options = RunOptions::default().out(sandbox.path("out")).resume(true).quiet(true);
    let options = options.stop_when(stop.clone()).on_warning(|warning| println!("{warning}"));
    let options = options.on_progress(move |done| stop.store(done >= steps, Relaxed));
    train(experiment, &options).unwrap().status
}

#[test]
fn every_variant_resumes_exactly_under_other_workers_and_threads() {
    for (text, settings) in variants::all() {
        let unbroken = Sandbox::with(text).train(&[&settings, &OFTEN[..1]].concat());
        let path = unbroken.path("out/experiment.ron");
        let mut experiment = Experiment::load(path, &Registry::standard()).unwrap();
        let broken = Sandbox::with(text);
        for (tenths, workers, threads) in [(0, 0, 1), (3, 3, 2), (6, 1, 3)] {
            (experiment.workers, experiment.threads) = (Some(workers), Some(threads));
            let status = run_until(&broken, &experiment, experiment.steps * tenths / 10);
            assert_eq!(status, Status::Interrupted);
            assert!(broken.weights() != unbroken.weights());
        }
        assert_eq!(run_until(&broken, &experiment, u64::MAX), Status::Finished);
        assert!(broken.results() == unbroken.results(), "{settings:?}");
    }
}

/// SAC is stopped before `learning_starts`, where only a fine-tuned policy acts for itself.
#[test]
fn a_fine_tuned_run_resumes_exactly_without_the_file_that_it_started_from() {
    let normalized = "normalize=(observations: true, rewards: true)";
    for text in [SHORT, SHORT_PPO, SHORT_SAC] {
        let first = Sandbox::with(text).train(&[normalized]);
        let start_from = format!("start_from={:?}", first.path("out/policy.safetensors"));
        let unbroken = Sandbox::with(text).train(&[normalized, &start_from]);
        let path = unbroken.path("out/experiment.ron");
        let experiment = Experiment::load(path, &Registry::standard()).unwrap();
        let broken = Sandbox::with(text);
        assert_eq!(run_until(&broken, &experiment, 20), Status::Interrupted);
        drop(first);
        assert_eq!(run_until(&broken, &experiment, u64::MAX), Status::Finished);
        assert!(broken.results() == unbroken.results(), "{text}");
    }
}

#[test]
fn an_evaluation_that_was_cut_short_is_done_on_resuming() {
    let unbroken = Sandbox::with(SHORT).train(&["evaluation.every=Steps(1)", "steps=5"]);
    let path = unbroken.path("out/experiment.ron");
    let experiment = Experiment::load(path, &Registry::standard()).unwrap();
    let broken = Sandbox::with(SHORT);
    let stopped = RunOptions::default().out(broken.path("out")).quiet(true);
    let summary = train(&experiment, &stopped.stop_when(Arc::new(true.into()))).unwrap();
    assert_eq!((summary.steps, summary.return_mean), (1, None));
    run_until(&broken, &experiment, u64::MAX);
    assert!(broken.results() == unbroken.results());
}

#[test]
fn processes_that_are_killed_at_any_moment_resume_to_the_unbroken_run() {
    let (mut rng, mut kills_while_saving) = (Rng::stream(0, "kills", 0), 0);
    let variants = variants::all();
    for (text, settings) in [1, 6, 9].map(|index| &variants[index]) {
        let settings = [settings, &OFTEN[..], &["checkpoint.every=Steps(20)"]].concat();
        let (unbroken, broken) = (Sandbox::with(text).train(&settings), Sandbox::with(text));
        let is_saving = || broken.checkpoints().iter().any(|name| name.ends_with(".partial"));
        for attempt in 0..24 {
            let mut command = broken.command_with(&["--resume"], &settings);
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            // Kills fall in turn on start-up, on the time after a save, and on a save itself.
            let before = broken.checkpoints();
            let has_saved = || broken.checkpoints() != before && !is_saving();
            if attempt % 3 > 0 {
                wait_for(&mut child, has_saved);
            }
            match attempt % 3 {
                2 => wait_for(&mut child, is_saving),
                _ => std::thread::sleep(Duration::from_micros(rng.below(8000) as u64)),
            }
            child.kill().unwrap();
            assert!(matches!(child.wait().unwrap().code(), None | Some(0)));
            kills_while_saving += u32::from(is_saving());
        }
        broken.resume(&settings).assert_success();
        assert!(broken.results() == unbroken.results(), "{settings:?}");
        assert_eq!(broken.checkpoints().last(), unbroken.checkpoints().last());
        assert!(!is_saving());
    }
    assert!(kills_while_saving > 0, "no kill fell on a save");
}

fn wait_for(child: &mut Child, condition: impl Fn() -> bool) {
    while !condition() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(50));
    }
}

#[test]
fn more_steps_extend_a_run_to_the_weights_of_a_longer_one() {
    // At first a replay is only as large as the run is long, unless it has come round.
    for replay in [
        "agent.replay=Uniform(capacity: 1000)",
        "agent.replay=Prioritized(capacity: 300)",
        "agent.replay=Prioritized(capacity: 1400)",
    ] {
        let settings = |steps| {
            let epsilon = "agent.epsilon=Linear(start: 1, end: 0.1, steps: 900)";
            [steps, replay, epsilon, "frame_stack=2", "wrappers=[TimeLimit(12)]"]
        };
        let extended = Sandbox::with(SHORT).train(&settings("steps=600"));
        extended.resume(&settings("steps=1500")).assert_success();
        let longer = Sandbox::with(SHORT).train(&settings("steps=1500"));
        assert!(extended.weights() == longer.weights(), "{replay}");
        let returns = "charts/episodic_return";
        assert_eq!(extended.curve(returns), longer.curve(returns));
        assert_eq!(extended.text("out/experiment.ron"), longer.text("out/experiment.ron"));
    }
}

#[test]
fn a_finished_run_is_left_as_it_is() {
    let run = Sandbox::with(SHORT);
    run.resume(&[]).assert_success();
    let before = (run.text("out/summary.json"), run.text("out/metrics.csv"));
    run.resume(&["threads=1"]).assert_success();
    std::fs::remove_dir_all(run.path("out/checkpoints")).unwrap();
    run.resume(&[]).assert_success();
    run.resume(&["steps=700"]).assert_refused("its checkpoints are gone");
    assert!(before == (run.text("out/summary.json"), run.text("out/metrics.csv")));
}

#[test]
fn nothing_of_a_run_or_of_the_user_is_replaced_by_a_new_start() {
    let run = Sandbox::with(SHORT);
    let experiment = Experiment::parse(SHORT, &Registry::standard()).unwrap();
    run_until(&run, &experiment, 300);
    let (table, remove) =
        (run.text("out/metrics.csv"), |name| std::fs::remove_file(run.path(name)).unwrap());
    std::fs::rename(run.path("out/checkpoints"), run.path("elsewhere")).unwrap();
    run.resume(&[]).assert_refused("its checkpoints are gone");
    remove("out/summary.json");
    run.resume(&[]).assert_refused("its checkpoints are gone");
    assert_eq!(run.text("out/metrics.csv"), table);

    // A checkpoint is enough to go on from.
    std::fs::rename(run.path("elsewhere"), run.path("out/checkpoints")).unwrap();
    remove("out/experiment.ron");
    run.resume(&[]).assert_success();
    assert!(run.results() == Sandbox::with(SHORT).train(&[]).results());

    let own = Sandbox::with(SHORT);
    std::fs::create_dir(own.path("out")).unwrap();
    std::fs::write(own.path("out/events.out.tfevents.1.thorndike"), "").unwrap();
    own.run_with(&[]).assert_refused("already holds a run (it has TensorBoard's logs)");
    std::fs::rename(own.path("out/events.out.tfevents.1.thorndike"), own.path("events")).unwrap();
    std::fs::write(own.path("out/experiment.ron"), SHORT).unwrap();
    own.resume(&[]).assert_refused("no run wrote its experiment.ron");
    assert_eq!(own.text("out/experiment.ron"), SHORT);
}

#[test]
fn scores_of_other_episodes_do_not_decide_the_best_policy() {
    // Five steps of Pendulum cost far less than two hundred.
    let run = Sandbox::with(SHORT_PPO).train(&["steps=200", "evaluation.max_episode_steps=5"]);
    let finished = run.resume(&["steps=400"]);
    assert!(finished.stderr.contains("the best policy is chosen afresh"), "{}", finished.stderr);
    assert!(run.results().1 == run.weights());
}

#[test]
fn any_other_changed_setting_is_refused_with_the_difference() {
    let run = Sandbox::with(SHORT).train(&[]);
    let before = (run.results(), run.text("out/experiment.ron"), run.text("out/summary.json"));
    for (settings, difference) in [
        (&["steps=599"][..], ":\n  steps: was 600, and is now 599\nA resumed"),
        (&["agent=Ppo"], ":\n  agent: was Dqn, and is now Ppo\nA resumed"),
        (&["wrappers=[TimeLimit(9)]"], "wrappers: was [], and is now [TimeLimit(9)]"),
        (&["seed=18446744073709551615"], "seed: was 0, and is now 18446744073709551615"),
        (
            &["steps=900", "agent.optimizer.lr=0.01", "dtype=F64"],
            ":\n  agent.optimizer.lr: was 0.005, and is now 0.01\n  dtype: was F32, and is now F64\n",
        ),
    ] {
        run.resume(settings).assert_refused(difference);
    }
    run.run(&["e.ron", "--resume"]).assert_refused("--resume needs the run's folder as --out");
    assert!(
        before == (run.results(), run.text("out/experiment.ron"), run.text("out/summary.json"))
    );

    let edited = run.text("out/experiment.ron").replace("gamma: 1.0", "gamma: 0.5");
    std::fs::write(run.path("out/experiment.ron"), edited).unwrap();
    run.run(&["out/experiment.ron", "--out", "out", "--resume"])
        .assert_refused("agent.gamma: was 1, and is now 0.5");
}

#[test]
fn a_run_goes_on_when_its_logs_are_gone() {
    let run = Sandbox::with(SHORT).train(&[]);
    std::fs::remove_file(run.path("out/metrics.csv")).unwrap();
    let finished = run.resume(&["steps=1000"]);
    finished.assert_success();
    assert!(finished.stderr.contains("metrics.csv has lost some of its points up to step 600"));
    assert_eq!(run.curve("losses/td_loss").len(), 1);
}

#[cfg(unix)]
pub fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Starts a run, and waits until it has begun.
#[cfg(unix)]
pub fn started(mut command: Command) -> Child {
    // This setting brings a warning, once signals are being handled.
    command.args(["--set", "normalize.observations=true", "--set", "env=FrozenLake"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_a_checkpoint_and_prints_the_command_that_resumes() {
    // The second run spends all of its time on its evaluation.
    for (name, status, long) in
        [("INT", 130, "steps=1e12"), ("TERM", 143, "evaluation.episodes=1e6")]
    {
        let sandbox = Sandbox::with(SHORT);
        let arguments = ["e.ron", "--out=-it's $(here)", "--set", long];
        let mut child = started(sandbox.command(&arguments));
        sandbox
            .run(&[&arguments[..], &["--resume"]].concat())
            .assert_refused("in use by another run");
        sandbox.run(&arguments).assert_refused("in use by another run");

        let mut steps = 0;
        for _ in 0..2 {
            signal(&child, name);
            let mut stdout = String::new();
            child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
            assert_eq!(child.wait().unwrap().code(), Some(status));
            let summary = thorndike::Summary::load(sandbox.path("-it's $(here)")).unwrap().unwrap();
            assert!(summary.status == Status::Interrupted && summary.steps >= steps);
            steps = summary.steps;
            let checkpoint = format!("checkpoints/step-{steps:012}.safetensors");
            assert!(summary.folder.join(checkpoint).exists());

            let (_, command) = stdout.trim_end().rsplit_once("Resume: ").unwrap();
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec {command}")]).current_dir(sandbox.path(""));
            child = started(shell);
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_second_ctrl_c_does_not_wait_for_the_iteration() {
    let sandbox = Sandbox::with(SHORT);
    let endless = ["agent=Ppo(rollout_steps: 4096, epochs: 1e6)"];
    let mut child = started(sandbox.command_with(&[], &endless));
    // Two signals that come together count as one.
    while child.try_wait().unwrap().is_none() {
        signal(&child, "INT");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!((child.wait().unwrap().code(), sandbox.checkpoints()), (Some(130), Vec::new()));
}
