//! `thorndike eval`, `export`, `list` and `completions`.

use serde_json::Value;

use crate::sandbox::{SHORT, SHORT_PPO, Sandbox};

fn eval(run: &Sandbox, arguments: &[&str]) -> Value {
    let finished = run.thorndike(&[&["eval", "out", "--json"], arguments].concat());
    finished.assert_success();
    serde_json::from_str(&finished.stdout).unwrap()
}

#[test]
fn eval_repeats_the_runs_own_evaluations_unless_it_is_asked_for_others() {
    let run = Sandbox::with(SHORT).train(&[
        "steps=3000",
        "agent.optimizer.lr=0.05",
        "evaluation.every=Steps(100)",
    ]);
    let last = eval(&run, &[]);
    assert_eq!(last["return_mean"], run.summary()["return_mean"]);
    assert_eq!(last["return_std"], run.summary()["return_std"]);
    let best = run.curve("eval/return_mean").into_iter().map(|point| point.1).fold(0.0, f64::max);
    assert!(eval(&run, &["--best"])["return_mean"] == best && last["return_mean"] != best);

    let [first, second] = ["1", "2"].map(|seed| eval(&run, &["--episodes", "37", "--seed", seed]));
    assert_eq!(first["returns"].as_array().unwrap().len(), 37);
    assert_ne!(first["returns"], second["returns"]);
    assert_eq!(eval(&run, &["--episodes", "1"])["return_interval"], Value::Null);

    let [low, high] = [0, 1].map(|end| last["return_interval"][end].as_f64().unwrap());
    let words = run.thorndike(&["eval", "out"]).stdout;
    assert!(words.contains(&format!("95% interval: {low:.2} to {high:.2}")), "{words}");
}

#[test]
fn a_recording_plays_at_the_envs_own_speed() {
    let run = Sandbox::with(SHORT_PPO).train(&["wrappers=[TimeLimit(31)]"]);
    let finished = run.thorndike(&["eval", "out", "--gif", "swing.gif"]);
    assert_eq!(finished.stderr, "Recorded the first episode, 31 steps, in swing.gif\n");
    let file = std::fs::File::open(run.path("swing.gif")).unwrap();
    let frames: Vec<_> = gif::Decoder::new(file).unwrap().into_iter().map(Result::unwrap).collect();
    // 31 steps at Pendulum's 20 a second, and a second on the last picture.
    assert_eq!((frames.len(), frames.iter().map(|frame| frame.delay).sum()), (32, 255u16));
    assert!(frames[0].buffer != frames[30].buffer);
}

#[test]
fn a_recording_ends_on_the_last_state_and_not_on_the_next_episode() {
    let run = Sandbox::with(SHORT).train(&["env=Acrobot", "wrappers=[TimeLimit(3)]"]);
    let film = || {
        run.thorndike(&["eval", "out", "--gif", "arm.gif"]).assert_success();
        let frames = gif::Decoder::new(std::fs::File::open(run.path("arm.gif")).unwrap()).unwrap();
        Vec::from_iter(frames.into_iter().map(|frame| frame.unwrap().buffer))
    };
    let short = film();
    let longer = run.text("out/experiment.ron").replace("TimeLimit(3)", "TimeLimit(4)");
    std::fs::write(run.path("out/experiment.ron"), longer).unwrap();
    assert!(short == film()[..4]);
}

#[test]
fn a_recording_keeps_the_colours_of_small_parts() {
    let run = Sandbox::with(SHORT).train(&["env=Acrobot", "wrappers=[TimeLimit(8)]"]);
    run.thorndike(&["eval", "out", "--gif", "arm.gif"]).assert_success();
    let file = std::fs::File::open(run.path("arm.gif")).unwrap();
    // The arm hangs from a small pin in the middle of the picture.
    let pins = gif::Decoder::new(file).unwrap().into_iter().map(Result::unwrap).map(|frame| {
        let (width, height) = (usize::from(frame.width), usize::from(frame.height));
        let index = usize::from(frame.buffer[height / 2 * width + width / 2]);
        frame.palette.unwrap()[3 * index..][..3].to_vec()
    });
    let pins: Vec<_> = pins.collect();
    assert!(pins.len() == 9 && pins.iter().all(|pin| *pin == pins[0]), "{pins:?}");
}

#[test]
fn what_is_no_run_or_has_no_policy_is_refused() {
    let run = Sandbox::with(SHORT).train(&[]);
    run.thorndike(&["eval", "nowhere"]).assert_refused("nowhere is not a run's folder");
    run.thorndike(&["eval", "out", "--episodes", "0"]).assert_refused("0 is not in 1..=1000000");
    for (path, refusal) in [
        ("no/such.onnx", "cannot write no/such.onnx: its folder does not exist"),
        ("out", "it is a folder"),
        ("out/../out/policy.safetensors", "it is one of the run's files"),
    ] {
        run.thorndike(&["export", "out", "--onnx", path]).assert_refused(refusal);
        run.thorndike(&["eval", "out", "--gif", path]).assert_refused(refusal);
    }

    let edited = run.text("out/experiment.ron").replace("wrappers: []", "wrappers: [TimeLimit(0)]");
    std::fs::write(run.path("out/experiment.ron"), edited).unwrap();
    run.thorndike(&["eval", "out"]).assert_refused("wrappers.0: must be at least 1");
    std::fs::remove_file(run.path("out/best.safetensors")).unwrap();
    run.thorndike(&["export", "out", "--best", "--onnx", "p.onnx"])
        .assert_refused("has no best.safetensors");
}

#[test]
fn list_names_what_a_file_may_use_and_each_experiment_in_it_is_bundled() {
    let sandbox = Sandbox::with("");
    let listed = sandbox.thorndike(&["list"]).stdout;
    for name in ["CartPole, ", "TimeLimit, ", "Dqn, Ppo, Sac", "Linear, ", "Residual"] {
        assert!(listed.contains(name), "{name}: {listed}");
    }
    for file in std::fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file.strip_suffix(".ron") {
            assert!(listed.contains(&format!("\n  {name} ")), "{name}: {listed}");
            sandbox.thorndike(&["check", name]).assert_success();
        }
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_and_flags() {
    let script = Sandbox::with("").thorndike(&["completions", "bash"]).stdout;
    let ask = "COMP_WORDS=(thorndike eval --gi); COMP_CWORD=2; _thorndike thorndike --gi eval; echo $COMPREPLY";
    let bash =
        std::process::Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output();
    assert_eq!(String::from_utf8(bash.unwrap().stdout).unwrap(), "--gif\n");
}
