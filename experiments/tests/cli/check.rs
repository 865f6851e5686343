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

/// 100,000 images take 706 MB, and as much again if each is a final observation.
#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_the_process_refuses_what_is_certain_and_warns_of_what_is_possible() {
    let sandbox = Sandbox::with(
        "(env: Catch(rows: 84, columns: 84), steps: 1e5, threads: 1, workers: 0, agent: Dqn(network: []))",
    );
    for flag in ["-v", "-d"] {
        let check = |megabytes: u32| {
            let script = format!(r#"ulimit {flag} {} && exec "$0" check e.ron"#, 1000 * megabytes);
            let mut shell = std::process::Command::new("bash");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_thorndike")]);
            crate::sandbox::Finished::of(shell.current_dir(sandbox.path("")))
        };
        let limit = format!(", and `ulimit {flag}` leaves ");
        let refused = check(600);
        refused.assert_refused(&limit);
        refused.assert_refused("agent.replay.capacity: the run would need 7");

        let [warned, fitting] = [1000, 2000].map(check);
        let warning = format!("keeps a final observation{limit}");
        assert!(warned.status == Some(0) && warned.stderr.contains(&warning), "{}", warned.stderr);
        assert_eq!((fitting.status, fitting.stderr.as_str()), (Some(0), ""));
        assert!(fitting.stdout.contains(&limit[5..]), "{}", fitting.stdout);
    }
}

/// `benchmarks/memory.py` has larger cases, and more of them.
#[cfg(target_os = "linux")]
#[test]
fn the_peak_memory_of_a_run_is_between_what_is_certain_and_the_estimate() {
    use std::process::Stdio;

    use thorndike::{Experiment, Registry};

    let images = "env: Catch(rows: 84, columns: 84)";
    let agent = |network, every| {
        let learning = format!("batch_size: 4, learning_starts: 0, train_every: {every}");
        format!("agent: Dqn(network: {network}, epsilon: 0, {learning})")
    };
    for settings in [
        format!(
            "{images}, num_envs: 64, steps: 128, {}",
            agent("[Conv(channels: 32, kernel: 1)]", 100)
        ),
        format!(
            "env: CartPole, num_envs: 2e4, steps: 4e4, {}",
            agent("[Linear(512), Linear(512)]", 10_000)
        ),
        format!(
            "{images}, wrappers: [TimeLimit(1)], num_envs: 8, steps: 8000, {}",
            agent("[]", 100)
        ),
    ] {
        let text =
            format!("({settings}, evaluation: (every: AtEnd, episodes: 1, max_episode_steps: 2))");
        let (sandbox, registry) = (Sandbox::with(&text), Registry::standard());
        let plan =
            Experiment::parse(&text, &registry).unwrap().trainer(&registry).unwrap().plan().clone();
        let mut command = sandbox.command_with(&[], &[]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut peak = 0;
        while child.try_wait().unwrap().is_none() {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let mark = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
            peak = mark.map_or(peak, |kibibytes| 1024 * kibibytes.parse::<u64>().unwrap());
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(child.wait().unwrap().success() && peak > 80_000_000, "{peak}");
        assert!((plan.certain_bytes..plan.total_bytes).contains(&peak), "{peak}: {plan:?}");
    }
}
