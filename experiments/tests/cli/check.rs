//! `thorndike check`, and the refusal of whatever is too large.

use crate::sandbox::{SHORT, Sandbox};

#[test]
fn check_prints_an_experiment_file_with_its_layers_and_memory() {
    let sandbox = Sandbox::with(SHORT);
    let network = "agent.network=[Conv(channels: 3, kernel: 3), Relu, Linear(9)]";
    let finished = sandbox.thorndike(&["check", "e.ron", "--set", "env=Catch", "--set", network]);
    finished.assert_success();
    let words = finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let table = "// Network 1, from agent.network: 717 parameters // Conv [3, 8, 3] 30 \
                 // Relu [3, 8, 3] // Linear [9] 657 // head [3] 30 // // Memory: up to ";
    // 600 transitions of 50 pixels, an action, a reward and five bytes of bookkeeping.
    assert!(words.contains(table) && words.contains("40.20 kB is transitions"), "{words}");
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1);

    let trained = Sandbox::with(SHORT).train(&["env=Catch", network]);
    assert!(finished.stdout.starts_with(&trained.text("out/experiment.ron")));
    assert!(Sandbox::with(&finished.stdout).train(&[]).weights() == trained.weights());
}

/// Each of these would take minutes or all memory, if any of it were made before the refusal.
#[test]
fn what_is_past_a_limit_or_the_memory_is_refused_by_name() {
    let deep = format!("agent=Ppo(network: [{}])", "Linear(10_000), ".repeat(999));
    // Each layer is short as it is given, and over twice as long with its defaults.
    let wordy = format!("agent.network=[{}]", "MaxPool(kernel:1),".repeat(7000));
    for (settings, refusal) in [
        (&[deep.as_str()][..], ": the run would need "),
        (&["agent.network=[Linear(3e6), Linear(3e6)]"], "agent.network.1: the run would need"),
        (&["agent.batch_size=1e13"], "agent.batch_size: the run would need"),
        (
            &["env=Catch", "steps=1e12", "frame_stack=256", "num_envs=1e6"],
            "num_envs: the run would need",
        ),
        (&["agent=Ppo(rollout_steps: 4e9)", "num_envs=1e6"], "agent.rollout_steps: the run would"),
        (&[wordy.as_str()], "the experiment with its defaults is over the limit of 256 KiB"),
        (&["num_envs=2e6"], "num_envs: must be at least 1 and at most 1048576"),
        (&["workers=1025"], "workers: must be at most 1024"),
        (&["threads=1025"], "threads: must be at least 1 and at most 1024"),
        (&["checkpoint.keep=0"], "checkpoint.keep: must be at least 1"),
        (&["checkpoint.every=Seconds(0)"], "checkpoint.every: must be above 0"),
        (&["env_timeout=0"], "env_timeout: must be at least 0.001"),
        (&["env_timeout=5", "workers=0"], "env_timeout: needs the envs on workers"),
    ] {
        let sets = settings.iter().flat_map(|setting| ["--set", setting]);
        let arguments: Vec<_> = ["check", "e.ron"].into_iter().chain(sets).collect();
        Sandbox::with(SHORT).thorndike(&arguments).assert_refused(refusal);
    }
}
