//! Sweeps that run.

#[cfg(unix)]
use std::{
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::json;

use crate::sandbox::{Sandbox, column};

const GRID: &str = r#"seeds: [1, 2], grid: {"agent.gamma": [0.9, 0.5], "agent.double": [true]}"#;

fn planned(sandbox: &Sandbox, fields: &str) -> Vec<String> {
    let listing = sandbox.sweep(fields, &["--dry-run"]).ok().stdout;
    listing.lines().map(|line| line.replace("start  out/", "")).collect()
}

#[test]
fn each_run_is_what_train_gives_whatever_the_number_of_jobs() {
    for jobs in ["1", "3"] {
        let sandbox = Sandbox::new();
        assert!(
            sandbox
                .sweep(GRID, &["--jobs", jobs])
                .ok()
                .stdout
                .starts_with("Finished 4 of 4 runs\n")
        );
        assert_eq!(sandbox.runs().len(), 4);
        for (gamma, seed) in [("0.9", "1"), ("0.5", "1"), ("0.9", "2"), ("0.5", "2")] {
            let (set, alone) = (format!("agent.gamma={gamma}"), format!("{gamma}-{seed}"));
            let settings = ["--seed", seed, "--set", &set, "--set", "agent.double=true"];
            sandbox.run(&[&["train", "e.ron", "--out", &alone], &settings[..]].concat()).ok();
            let swept = format!("out/agent.double=true,{set},seed={seed}");
            assert!(sandbox.weights(&swept) == sandbox.weights(&alone), "{swept}");
        }
    }
}

#[test]
fn a_sweep_that_is_added_to_skips_what_has_finished() {
    let sandbox = Sandbox::new();
    sandbox.sweep(GRID, &[]).ok();
    let summary = "out/agent.double=true,agent.gamma=0.9,seed=1/summary.json";
    let before = sandbox.text(summary);
    let more =
        r#"seeds: [3, 2, 1], grid: {"agent.double": [true], "agent.gamma": [0.7, 0.5, 0.9]}"#;
    let finished = sandbox.sweep(more, &[]).ok();
    assert!(
        finished.stdout.starts_with("Finished 9 of 9 runs (4 earlier)\n"),
        "{}",
        finished.stdout
    );
    assert_eq!(finished.stderr.matches(": return ").count(), 5);
    assert_eq!(sandbox.text(summary), before);
    assert_eq!(sandbox.sweep(more, &["--quiet"]).ok().stderr, "");
}

#[test]
fn a_failed_run_stops_no_other_and_is_reported_at_the_end() {
    let sandbox = Sandbox::new();
    let fields = r#"set: {"agent.optimizer": Sgd, "agent.loss": Mse, "agent.max_grad_norm": None},
        seeds: [1, 2], grid: {"agent.optimizer.lr": [1e30, 0.01]}"#;
    for _ in 0..2 {
        let finished = sandbox.sweep(fields, &["--jobs", "1"]);
        assert_eq!(finished.status, Some(1));
        assert!(finished.stdout.contains("2 failed, 0 unfinished"), "{}", finished.stdout);
        let last = finished.stderr.lines().rfind(|line| line.starts_with("error")).unwrap();
        assert!(
            last.starts_with("error: out/agent.optimizer.lr=1e30,seed=2: the run failed"),
            "{last}"
        );
    }
    let comparison = sandbox.compare(&["out"]);
    assert_eq!(
        [column(&comparison, "/failed"), column(&comparison, "/finished")],
        [json!([2, 0]), json!([0, 2])]
    );
}

#[cfg(unix)]
#[test]
fn a_sweep_that_is_stopped_resumes_to_the_same_weights() {
    let fields = r#"set: {"steps": 15000, "evaluation.every": AtEnd}, seeds: [1, 2]"#;
    let sandbox = Sandbox::new();
    sandbox.plan(fields);
    let mut command =
        sandbox.command(&["sweep", "s.ron", "--out", "out", "--jobs", "1", "--quiet"]);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    while !sandbox.path("out/seed=1/metrics.csv").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(1));
    }
    let signal = |name: &str| {
        let kill = format!("kill -{name} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    };
    signal("STOP");
    sandbox.sweep(fields, &[]).refused("another sweep is using out");
    signal("TERM");
    signal("CONT");
    assert_eq!(child.wait().unwrap().code(), Some(143));
    let stopped = sandbox.compare(&["out"]);
    assert_eq!(column(&stopped, "/unfinished"), json!([2]));
    assert_eq!(column(&stopped, "/runs/1/state"), json!(["not_started"]));
    assert_eq!(
        sandbox.sweep(fields, &["--dry-run"]).stdout,
        "resume out/seed=1\nstart  out/seed=2\n"
    );

    sandbox.sweep(fields, &[]).ok();
    sandbox.run(&["train", "e.ron", "--out", "whole", "--seed", "1", "--set", "steps=15000"]).ok();
    assert!(sandbox.weights("out/seed=1") == sandbox.weights("whole"));
}

#[cfg(unix)]
#[test]
fn a_sweep_follows_its_folder_and_leaves_another_at_the_old_path_alone() {
    for (change, status) in [("mv out moved", 0), ("rm -r out", 1)] {
        let sandbox = Sandbox::new();
        sandbox.plan(r#"set: {"steps": 15000, "evaluation.every": AtEnd}, seeds: [1, 2]"#);
        let mut command = sandbox.command(&["sweep", "s.ron", "--out", "out", "--jobs", "1"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while !sandbox.path("out/seed=1/metrics.csv").exists() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(1));
        }
        let shell = |script: String| {
            let mut shell = Command::new("sh");
            assert!(
                shell
                    .args(["-c", &script])
                    .current_dir(sandbox.path(""))
                    .status()
                    .unwrap()
                    .success()
            );
        };
        shell(format!("kill -STOP {} && {change}", child.id()));
        let other = sandbox.sweep("seeds: [3]", &[]);
        shell(format!("kill -CONT {}", child.id()));
        let output = child.wait_with_output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!((output.status.code(), other.status), (Some(status), Some(0)), "{said}");
        assert_eq!(sandbox.runs(), ["seed=3"]);
        if status == 0 {
            assert_eq!(column(&sandbox.compare(&["moved"]), "/finished"), json!([2]));
            assert!(said.contains("/moved\nCurves: "), "{said}");
        } else {
            assert!(said.contains("the sweep stopped: its folder out was deleted"), "{said}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn runs_that_fill_the_cores_start_no_threads_of_their_own() {
    let jobs = std::thread::available_parallelism().unwrap().get();
    let most_threads = |setting: &str| {
        let sandbox = Sandbox::new();
        let seeds: Vec<_> = (0..jobs).collect();
        sandbox.plan(&format!(
            r#"seeds: {seeds:?}, set: {{"agent.batch_size": 512, "num_envs": 4, {setting}}}"#
        ));
        let mut command = sandbox.command(&["sweep", "s.ron", "--out", "out", "--quiet"]);
        let mut child =
            command.arg(format!("--jobs={jobs}")).stdout(Stdio::null()).spawn().unwrap();
        let mut most = 0;
        while child.try_wait().unwrap().is_none() {
            most =
                most.max(std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count());
            std::thread::sleep(Duration::from_micros(200));
        }
        assert!(child.wait().unwrap().success());
        most
    };
    // The main thread only waits.
    assert!(most_threads("") <= 1 + jobs);
    assert!(most_threads(r#""threads": 2, "workers": 2"#) > 1 + jobs);
}

#[test]
fn more_steps_extend_the_runs() {
    let sandbox = Sandbox::new();
    sandbox.sweep("seeds: [1]", &[]).ok();
    sandbox.sweep(r#"seeds: [1], set: {"steps": 400}"#, &[]).ok();
    assert_eq!(thorndike::Summary::load(sandbox.path("out/seed=1")).unwrap().unwrap().steps, 400);
}

#[test]
fn a_random_search_keeps_its_draws_as_it_grows() {
    let sandbox = Sandbox::new();
    let sample = r#"sample: {"agent.optimizer.lr": LogUniform(1e-4, 1e-2), "agent.n_step": IntUniform(1, 5)}"#;
    let three = planned(&sandbox, &format!("{sample}, trials: 3"));
    // Folders are named after the draws, so they may never change.
    assert_eq!(three[0], "agent.n_step=4,agent.optimizer.lr=0.00208,seed=0");
    assert_eq!(planned(&sandbox, &format!("{sample}, trials: 5"))[..3], three);
    assert_ne!(planned(&sandbox, &format!("{sample}, trials: 3, sample_seed: 1")), three);
    let crossed = planned(&sandbox, &format!("{sample}, trials: 3, {GRID}"));
    assert_eq!(crossed.len(), 12);
    assert!(crossed[1].contains(three[0].trim_end_matches("seed=0")));
    // What is drawn twice is run once.
    assert_eq!(
        planned(&sandbox, r#"sample: {"agent.loss": Choice([Mse, Huber])}, trials: 50"#).len(),
        2
    );
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_whole_is_set_before_its_parts() {
    let sandbox = Sandbox::new();
    let fields = r#"set: {"agent.critic_optimizer.lr": 0.25, "steps": 16},
        grid: {"agent.gamma": [0.125], "agent": [Ppo(rollout_steps: 16, batch_size: 16, network: [])]}"#;
    sandbox.sweep(fields, &[]).ok();
    let resolved = sandbox.text(&format!("out/{}/experiment.ron", sandbox.runs()[0]));
    assert!(
        ["Ppo(", "gamma: 0.125", "lr: 0.25"].iter().all(|part| resolved.contains(part)),
        "{resolved}"
    );
}

#[test]
fn the_experiment_is_beside_the_sweep_or_else_bundled() {
    let sandbox = Sandbox::new();
    sandbox.write("dqn", "not this one");
    sandbox.write("inner/s.ron", r#"(experiment: "../e.ron")"#);
    sandbox
        .write("inner/bundled.ron", "\u{feff}sweep(EXPERIMENT: \"dqn\", // x\r\nSeeds: [1e1,],)");
    let listing = |file| sandbox.run(&["sweep", file, "--out", "out", "--dry-run"]).ok().stdout;
    assert_eq!(listing("inner/s.ron"), "start  out/seed=0\n");
    assert_eq!(listing("inner/bundled.ron"), "start  out/seed=10\n");
}

#[test]
fn each_runs_warnings_bear_its_name_even_when_quiet() {
    let sandbox = Sandbox::new();
    let fields = r#"seeds: [4], set: {"agent.target": Copy(every: 1e6), "env_timeout": 600}"#;
    let said = sandbox.sweep(fields, &["--quiet"]).ok().stderr;
    assert!(said.starts_with("warning: out/seed=4: agent.target.every: "), "{said}");
}

/// The sample is never made again.
#[test]
fn a_stored_sweep_is_compared_and_added_to() {
    fn copy(sandbox: &Sandbox, from: &std::path::Path, to: &str) {
        for entry in from.read_dir().unwrap().map(Result::unwrap) {
            let to = format!("{to}/{}", entry.file_name().display());
            match entry.path().is_dir() {
                true => copy(sandbox, &entry.path(), &to),
                false => sandbox.write(&to, std::fs::read(entry.path()).unwrap()),
            }
        }
    }
    let sandbox = Sandbox::new();
    copy(&sandbox, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/study/format-2").as_ref(), ".");
    assert_eq!(sandbox.compare(&["out"])["groups"].as_array().unwrap().len(), 2);
    let stored = sandbox.weights("out/agent.gamma=0.5,seed=1");
    sandbox.sweep(r#"seeds: [1, 2], grid: {"agent.gamma": [0.5, 0.9]}"#, &[]).ok();
    assert_eq!(sandbox.runs().len(), 4);
    assert!(sandbox.weights("out/agent.gamma=0.5,seed=1") == stored);
}
