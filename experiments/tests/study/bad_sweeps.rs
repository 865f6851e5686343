//! Sweeps that are refused before any run starts.

use crate::sandbox::{SHORT, Sandbox, finish};

#[test]
fn a_bad_sweep_file_is_refused_with_its_cause_and_place() {
    let long = format!("{:?}", (1..=100).collect::<Vec<_>>());
    let huge = (0..30).map(|axis| format!("\"a{axis}\": {long},")).collect::<String>();
    for (fields, expected) in [
        (
            r#"grid: {"agent.gama": [0.9]}"#,
            "s.ron:2:8: agent: unknown field `gama`; did you mean `gamma`?",
        ),
        (r#"grid: {"agnet.gamma": [0.9]}"#, "s.ron:2:8: unknown field `agnet`"),
        (r#"grid: {"agent.network.7": [Relu]}"#, "has no part `7`"),
        (r#"grid: {"agent..gamma": [0.9]}"#, "s.ron:2:8: expected a setting's path"),
        (r#"grid: {"agent.gamma": [0.9, 0.8, 7]}"#, "s.ron:2:34: agent.gamma: must be at least 0"),
        (r#"grid: {"agent.gamma": [0.9, "x"]}"#, "in the configuration agent.gamma=\"x\""),
        (r#"grid: {"env": [CartPole, Pendulum]}"#, "in the configuration env=Pendulum"),
        (r#"grid: {"agent.gamma": 0.9}"#, "grid.agent.gamma: expected a list"),
        (r#"grid: {agent: [Dqn]}"#, "expected a string in double quotes"),
        ("grid: {}", "s.ron:2:7: grid: is empty"),
        (r#"grid: {"agent.gamma": []}"#, r#"grid: the list for "agent.gamma" is empty"#),
        (
            r#"grid: {"agent.gamma": [1, 1.0]}"#,
            "`agent.gamma=1` and `agent.gamma=1.0` are the same",
        ),
        (r#"grid: {"steps": [1], "steps": [2]}"#, r#"the key "steps" is given twice"#),
        (r#"set: {"steps": 1}, grid: {"Steps": [2]}"#, r#""Steps" is given twice"#),
        (r#"grid: {"seed": [1, 2]}"#, "give seeds as `seeds:"),
        ("seeds: []", "seeds: is empty"),
        ("seeds: [1, 2, 1]", "s.ron:2:15: seeds.2: this seed is given twice"),
        ("seeds: [-1]", "expected a whole number from 0"),
        ("seeds: 5", "seeds: expected a list"),
        ("seed: [1]", "did you mean `seeds`?"),
        ("trials: 3", "trials: has no effect without `sample`"),
        ("sample_seed: 3", "sample_seed: has no effect without `sample`"),
        (r#"sample: {"steps": IntUniform(1, 2)}"#, "sample: needs `trials`"),
        (r#"sample: {"steps": IntUniform(1, 2)}, trials: 0"#, "trials: must be at least 1"),
        (r#"sample: {"agent.gamma": LogUniform(0, 1)}, trials: 1"#, "both ends must be above 0"),
        (r#"sample: {"agent.gamma": Uniform(1, 0)}, trials: 1"#, "must be below the second"),
        (r#"sample: {"agent.gamma": Normal(1, 0)}, trials: 1"#, "unknown name `Normal`"),
        (r#"sample: {"agent.gamma": Choice([])}, trials: 1"#, "there is no choice"),
        (r#"sample: {"steps": Uniform(100, 200)}, trials: 9"#, "steps: expected a whole number"),
        (r#"sample: {"steps": IntUniform(1, 2)}, trials: 1e15"#, "over the limit of 20000"),
        (
            &format!("seeds: {long}, grid: {{\"steps\": {long}, \"num_envs\": [1, 2, 3]}}"),
            "30000 runs",
        ),
        (&format!("grid: {{{huge}}}"), "over the limit of 20000"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.sweep(fields, &[]).refused(expected);
        assert!(!sandbox.path("out").exists(), "{fields}");
    }
}

#[test]
fn bad_arguments_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("lost.ron", r#"(experiment: "nowhere.ron")"#);
    sandbox.run(&["train", "e.ron", "--out", "run"]).ok();
    sandbox.plan("");
    for (arguments, expected) in [
        ("none.ron --out out", "cannot read none.ron"),
        ("e.ron --out out", "e.ron is an experiment; a sweep names one"),
        ("lost.ron --out out", "lost.ron:1:14: experiment: cannot read nowhere.ron"),
        ("s.ron --out run", "run is a file or a single run"),
        ("s.ron --out e.ron/inner", "e.ron/inner"),
        ("s.ron --out out --jobs 0", "--jobs"),
        ("s.ron --out out --wait", "--slurm"),
        ("s.ron --out out -- --time=1", "--slurm"),
        ("s.ron --out out --slurm -- --array=1-3", "the sweep chooses the array"),
        ("s.ron --out out --slurm -- --wait", "give --wait before the `--`"),
        ("s.ron --out out --slurm -- --quiet", "reads the job's id"),
        ("s.ron --out out --slurm", "cannot run sbatch, which a sweep on Slurm needs"),
    ] {
        let mut command = sandbox.command(&["sweep"]);
        finish(command.args(arguments.split(' ')).env("PATH", sandbox.path("run")))
            .refused(expected);
        assert!(!sandbox.path("out").exists(), "{arguments}");
    }
}

#[test]
fn runs_with_other_settings_are_never_taken_for_the_sweeps_own() {
    let sandbox = Sandbox::new();
    sandbox.sweep("seeds: [1]", &[]).ok();
    sandbox.sweep(r#"seeds: [1], set: {"threads": 3}"#, &[]).ok();
    sandbox
        .sweep(r#"seeds: [1], set: {"steps": 200}"#, &[])
        .refused("steps: was 300, and is now 200");
    sandbox.write("e.ron", SHORT.replace("batch_size: 8", "batch_size: 9"));
    sandbox
        .sweep("seeds: [2, 1]", &[])
        .refused("out/seed=1 holds a run with other settings:\n  agent.batch_size: was 8");
    assert_eq!(sandbox.runs(), ["seed=1"]);
}
