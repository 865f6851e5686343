//! Folders that are moved, emptied, deleted or copied under a run.
#![cfg(unix)]

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use thorndike::{Error, Experiment, Registry, RunOptions, Summary, train};

use crate::sandbox::{SHORT, Sandbox, contents};

const SETTINGS: [&str; 2] = ["checkpoint.every=Steps(200)", "evaluation.every=Steps(150)"];

fn shell(sandbox: &Sandbox, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).env("TRAIN", env!("CARGO_BIN_EXE_train"));
    let output = command.current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Trains `unbroken`'s experiment into `out`, and runs `script` at step 330. Gives the warnings too.
fn disturbed(
    unbroken: &Sandbox,
    script: &'static str,
) -> (Arc<Sandbox>, Result<Summary, Error>, String) {
    let path = unbroken.path("out/experiment.ron");
    let experiment = Experiment::load(path, &Registry::standard()).unwrap();
    let (sandbox, warnings) = (Arc::new(Sandbox::with(SHORT)), Arc::<Mutex<String>>::default());
    let (place, said) = (Arc::clone(&sandbox), Arc::clone(&warnings));
    let options = RunOptions::default().out(sandbox.path("out")).quiet(true);
    let options = options.on_warning(move |warning| *said.lock().unwrap() += warning);
    let options = options.on_progress(move |steps| {
        if steps == 330 {
            shell(&place, script);
        }
    });
    let outcome = train(&experiment, &options);
    let warnings = warnings.lock().unwrap().clone();
    (sandbox, outcome, warnings)
}

#[test]
fn a_run_whose_folder_is_deleted_says_so_and_leaves_its_successor_alone() {
    let unbroken = Sandbox::with(SHORT).train(&SETTINGS);
    let (run, outcome, _) =
        disturbed(&unbroken, "rm -r out; $TRAIN e.ron --out out --seed 7; cp -r out copy");
    let error = outcome.unwrap_err();
    assert!(
        error.to_string().ends_with("out was deleted, or moved to another file system"),
        "{error}"
    );
    assert!(error.exit_status() == 1 && contents(&run.path("out")) == contents(&run.path("copy")));

    let (run, outcome, _) = disturbed(&unbroken, "rm -r out");
    assert!(outcome.is_err() && !run.path("out").exists());
}

#[test]
fn a_run_follows_its_folder_when_that_is_moved() {
    let unbroken = Sandbox::with(SHORT).train(&SETTINGS);
    let (run, outcome, warnings) =
        disturbed(&unbroken, "mv out moved; $TRAIN e.ron --out out --seed 7; cp -r out copy");
    assert_eq!(outcome.unwrap().folder, run.path("moved").canonicalize().unwrap());
    assert!(warnings.contains("out was moved, and the run goes on in "), "{warnings}");
    assert!(contents(&run.path("out")) == contents(&run.path("copy")));
    shell(&run, "rm -r out; mv moved out");
    assert!(run.results() == unbroken.results() && run.checkpoints() == unbroken.checkpoints());
}

#[test]
fn a_run_keeps_a_folder_that_is_emptied_and_makes_it_whole_again() {
    let unbroken = Sandbox::with(SHORT).train(&SETTINGS);
    for script in [
        "rm -r out/*",
        "find out -mindepth 1 -delete; $TRAIN e.ron --out out 2>&1 | grep 'in use by another run'",
        "mkdir old; mv out/* old",
        "echo mine >new; mv new out/metrics.csv",
    ] {
        let (run, outcome, warnings) = disturbed(&unbroken, script);
        outcome.unwrap();
        assert!(warnings.contains("metrics.csv was "), "{script}: {warnings}");
        assert!(run.results() == unbroken.results(), "{script}");
        assert_eq!(run.text("out/experiment.ron"), unbroken.text("out/experiment.ron"));
        // A resume would warn of any log that is not whole.
        assert_eq!(run.resume(&[&SETTINGS[..], &["steps=610"]].concat()).stderr, "");
        assert!(!script.contains("mine") || run.text("out/metrics.csv.other") == "mine\n");
    }
}

/// As on a network file system, which does not lock folders.
#[test]
fn a_run_stops_when_another_process_has_taken_its_lock_file() {
    let unbroken = Sandbox::with(SHORT).train(&SETTINGS);
    let (run, outcome, _) = disturbed(&unbroken, "rm out/.lock; touch out/.lock; cp -r out copy");
    assert!(outcome.unwrap_err().to_string().contains("has another process's .lock"));
    let results = |folder| {
        let mut files = contents(&run.path(folder));
        // The run still flushes the logs that it has open.
        files.retain(|name, _| name != "metrics.csv" && !name.starts_with("events"));
        files
    };
    assert!(results("out") == results("copy"));
}

#[test]
fn resuming_a_copy_made_of_links_leaves_the_original_alone() {
    for copy in ["cp -al first out", r#"cp -as "$PWD/first" out"#] {
        let run = Sandbox::with(SHORT).train(&SETTINGS);
        shell(&run, &format!("mv out first; {copy}; rm out/checkpoints/*600*"));
        let before = contents(&run.path("first"));
        let finished = run.resume(&[&SETTINGS[..], &["steps=900"]].concat());
        finished.assert_success();
        assert!(finished.stderr.contains("of step 600 is gone; falling back to step 400"));
        assert!(contents(&run.path("first")) == before, "{copy}");
    }
}

#[test]
fn a_killed_run_whose_checkpoints_were_removed_is_refused_and_left_as_it_is() {
    for removal in ["checkpoints/*", "checkpoints", "checkpoints/* policy.safetensors"] {
        let run = Sandbox::with(SHORT).train(&SETTINGS);
        shell(&run, &format!("cd out; rm -r summary.json {removal}"));
        let before = contents(&run.path("out"));
        run.resume(&SETTINGS).assert_refused("its checkpoints are gone");
        assert!(contents(&run.path("out")) == before, "{removal}");
    }
}

#[test]
fn a_run_whose_first_checkpoint_failed_keeps_its_policy_and_starts_again() {
    let run =
        Sandbox::with(SHORT.replace("Linear(20), Relu, Linear(12)", "Linear(90), Linear(90)"));
    shell(&run, "ulimit -f 200; $TRAIN e.ron --out out 2>&1 | grep 'cannot write out/checkpoints'");
    let policy = run.weights();
    run.resume(&[]).assert_success();
    assert!(run.weights() == policy && run.checkpoints().len() == 1);
}

#[test]
fn no_result_is_written_over_a_file_of_any_run() {
    let run = Sandbox::with(SHORT).train(&[]);
    shell(&run, "$TRAIN e.ron --out other");
    let before = contents(&run.path("other"));
    for name in before.keys() {
        let path = format!("other/{name}");
        run.thorndike(&["export", "out", "--onnx", &path]).assert_refused("another run's files");
    }
    fs::write(run.path("other/policy.onnx"), "").unwrap();
    run.thorndike(&["export", "out", "--onnx", "other/policy.onnx"]).assert_success();
}
