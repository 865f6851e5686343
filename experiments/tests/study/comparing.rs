//! `compare`, on runs whose scores are made up.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, column};

impl Sandbox {
    /// A run whose curve rises from 0 to `score`. `settings` are its env and its agent.
    fn record(&self, folder: &str, settings: &str, seed: u64, status: &str, score: f64) {
        self.write(
            &format!("{folder}/experiment.ron"),
            format!("(seed: {seed}, steps: 20, {settings})"),
        );
        let table = format!("step,tag,value\n10,eval/return_mean,0\n20,eval/return_mean,{score}\n");
        self.write(&format!("{folder}/metrics.csv"), table);
        let summary = json!({"status": status, "steps": 20, "updates": 0, "train_seconds": 1,
            "phase_seconds": {"envs": 0, "acting": 0, "updating": 0}, "evaluation_seconds": 0,
            "checkpoint_seconds": 0, "inexact": [],
            "steps_per_second": 20, "return_mean": score, "return_std": 0, "version": "0.1.0"});
        if status != "running" {
            self.write(&format!("{folder}/summary.json"), summary.to_string());
        }
    }

    fn record_group(&self, folder: &str, agent: &str, scores: &[f64]) {
        for (seed, &score) in (0..).zip(scores) {
            let settings = format!("env: CartPole, agent: {agent}");
            self.record(&format!("{folder}/{seed}"), &settings, seed, "finished", score);
        }
    }
}

#[test]
fn the_statistics_are_rliables() {
    let recorded: Value = serde_json::from_str(include_str!("fixtures/rliable.json")).unwrap();
    let cases = recorded["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let sandbox = Sandbox::new();
        let [first, second]: [Vec<f64>; 2] =
            serde_json::from_value(case["scores"].clone()).unwrap();
        sandbox.record_group("a", "Dqn", &first);
        sandbox.record_group("b", "Ppo", &second);
        let groups = &sandbox.compare(&["a", "b"])["groups"];
        for (ours, theirs) in [
            (&groups[0]["iqm"], &case["iqm"][0]),
            (&groups[1]["iqm"], &case["iqm"][1]),
            (&groups[1]["probability_of_improvement"], &case["improvement"]),
        ] {
            let numbers = |estimate: &Value| {
                ["/value", "/interval/0", "/interval/1"]
                    .map(|at| estimate.pointer(at).unwrap().as_f64().unwrap())
            };
            let (ours, theirs) = (numbers(ours), numbers(theirs));
            // The ends carry the noise of two bootstraps. A 90% interval would be 8% of the width off.
            let slack = 0.03 * (theirs[2] - theirs[1]);
            let agree = [1e-12, slack, slack]
                .iter()
                .enumerate()
                .all(|(at, most)| (ours[at] - theirs[at]).abs() <= *most);
            assert!(agree, "{}: {ours:?} and {theirs:?}", case["name"]);
        }
    }
}

#[test]
fn the_table_counts_every_run_and_says_when_seeds_are_too_few() {
    let sandbox = Sandbox::new();
    // The mean is 1,016, and the interquartile mean 20.
    sandbox.record_group("runs/9", "Dqn", &[20.0, 20.0, 20.0, 20.0, 5000.0]);
    let other = "env: CartPole, agent: Dqn(gamma: 0.5)";
    for (seed, status) in (0..).zip(["finished", "failed", "interrupted", "running"]) {
        sandbox.record(&format!("runs/10/{seed}"), other, seed, status, 20.0 + seed as f64);
    }
    let expected = "\
Return on CartPole in the last evaluation: interquartile mean (IQM) over seeds

#  Finished  Failed  Unfinished    IQM      95% interval  P(beats #1)  95% interval  Settings
1         5       0           0  20.00  [20.00, 3340.00]            -             -  agent.gamma=0.99
2         1       1           2  20.00                 -         0.40             -  agent.gamma=0.5 (too few seeds)

Too few seeds to conclude anything in 1 of 2 groups: a group needs 5 finished runs, and 10 are better.
The statistics leave out 1 failed and 2 unfinished runs, which may flatter their groups.
";
    assert_eq!(sandbox.run(&["compare", "runs"]).ok().stdout, expected);
}

#[test]
fn a_seed_counts_once_however_often_it_was_run_or_named() {
    let sandbox = Sandbox::new();
    sandbox.record("runs/a", "env: CartPole, agent: Dqn", 0, "failed", 0.0);
    sandbox.record(
        "runs/b",
        "env: cartpole(), agent: DQN(gamma: 0.99), threads: 2",
        0,
        "finished",
        7.0,
    );
    sandbox.record("runs/c", "env: CartPole, agent: Dqn, workers: 1", 0, "finished", 7.0);
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", sandbox.path("runs/up")).unwrap();
    let comparison = sandbox.compare(&["runs", "./runs/b", "runs"]);
    assert_eq!(
        column(&comparison, "/runs"),
        json!([[
            {"folder": "runs/b", "seed": 0, "state": "finished", "return_mean": 7.0, "error": null}
        ]])
    );
    assert_eq!(
        comparison["notes"][1],
        "Left out for repeating the settings and seed of another: 2 runs."
    );
}

#[test]
fn seeds_of_any_size_are_told_apart() {
    let sandbox = Sandbox::new();
    let seeds = [0, 1 << 60, (1 << 60) + 1, u64::MAX];
    for seed in seeds {
        sandbox.record(&format!("runs/{seed}"), "env: CartPole, agent: Dqn", seed, "finished", 1.0);
    }
    let runs = column(&sandbox.compare(&["runs"]), "/runs");
    assert_eq!([0, 1, 2, 3].map(|index| runs[0][index]["seed"].as_u64()), seeds.map(Some));
}

#[test]
fn labels_hold_only_what_tells_the_groups_apart() {
    let sandbox = Sandbox::new();
    let agents = [
        "Ppo",
        "Dqn",
        "Dqn(optimizer: Adam(lr: Linear(start: 1, end: 0)))",
        "Dqn(network: [Relu])",
    ];
    for (index, agent) in agents.iter().enumerate() {
        sandbox.record_group(&format!("runs/{index}"), agent, &[1.0]);
    }
    let labels = column(&sandbox.compare(&["runs"]), "/label");
    assert_eq!(labels[0], "agent=Ppo");
    assert!(labels[2].as_str().unwrap().ends_with("], agent.optimizer.lr=Linear"), "{labels}");
    assert!(
        labels[3]
            .as_str()
            .unwrap()
            .starts_with("agent=Dqn, agent.network=[Relu], agent.optimizer.lr=0.0")
    );
}

#[test]
fn groups_come_in_the_order_of_their_sweep() {
    let sandbox = Sandbox::new();
    sandbox.sweep(r#"grid: {"agent.n_step": [3, 1, 2]}"#, &[]).ok();
    assert_eq!(
        column(&sandbox.compare(&["out"]), "/settings/agent.n_step"),
        json!(["3", "1", "2"])
    );
}

#[test]
fn a_plot_has_a_line_and_a_band_for_the_first_group_and_the_best_others() {
    let sandbox = Sandbox::new();
    for group in 1..=10 {
        let score = f64::from(group);
        sandbox.record_group(
            &format!("runs/{group}"),
            &format!("Dqn(n_step: {group})"),
            &[score, score + 1.0],
        );
    }
    sandbox.run(&["compare", "runs", "--plot", "curves.svg"]).ok();
    let svg = sandbox.text("curves.svg");
    let named = (1..=10)
        .filter(|group| svg.contains(&format!("#{group} agent.n_step={group} (2 of 2 seeds)")));
    assert_eq!(named.collect::<Vec<_>>(), [1, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!(
        [svg.matches("<polygon").count(), svg.matches("stroke-width=\"2\"").count()],
        [8, 8]
    );
    assert!(svg.contains("8 of 10 groups are drawn") && svg.contains("Evaluation return"));
}

#[test]
fn level_curves_and_runs_with_one_evaluation_are_plotted() {
    let sandbox = Sandbox::new();
    sandbox.record_group("level", "Dqn", &[0.0]);
    sandbox.sweep(r#"set: {"evaluation.every": AtEnd}"#, &[]).ok();
    for (folder, axis) in [("level", "Evaluation return"), ("out", "Training return")] {
        sandbox.run(&["compare", folder, "--plot", "curves.svg"]).ok();
        assert!(sandbox.text("curves.svg").contains(axis));
    }
}

#[test]
fn a_plot_over_seconds_ends_when_the_run_did() {
    let sandbox = Sandbox::new();
    sandbox.record_group("runs", "Dqn", &[1.0]);
    let arguments = ["compare", "runs", "--plot", "p.svg", "--seconds"];
    sandbox.run(&arguments).refused("it has no charts/SPS");
    let table = "runs/0/metrics.csv";
    sandbox.write(table, sandbox.text(table) + "20,charts/SPS,0.025\n");
    sandbox.run(&arguments).ok();
    let svg = sandbox.text("p.svg");
    let has = |label| svg.lines().any(|line| line == label);
    assert_eq!(["Seconds of training", "700", "900"].map(has), [true, true, false]);
}

/// Adds a tag to a recorded run, with `value` in its last evaluation.
fn add_tag(sandbox: &Sandbox, folder: &str, tag: &str, value: f64, is_in_summary: bool) {
    let [table, summary] = ["metrics.csv", "summary.json"].map(|file| format!("{folder}/{file}"));
    let rows = format!("10,eval/{tag},0.125\n20,eval/{tag},{value}\n");
    sandbox.write(&table, sandbox.text(&table) + &rows);
    if is_in_summary {
        let mut fields: Value = serde_json::from_str(&sandbox.text(&summary)).unwrap();
        fields["evaluation"] = json!({"return_mean": fields["return_mean"], tag: value});
        sandbox.write(&summary, fields.to_string());
    }
}

#[test]
fn any_evaluation_tag_scores_the_table_the_json_and_the_plot() {
    let sandbox = Sandbox::new();
    // The group with the higher returns has the lower success rates.
    sandbox.record_group("runs/a", "Dqn", &[900.0, 800.0]);
    sandbox.record_group("runs/b", "Ppo", &[100.0, 200.0, 300.0]);
    // Version 0.1.0 has its tags only in the table.
    for (run, rate, is_in_summary) in
        [("a/0", 0.25, true), ("a/1", 0.5, true), ("b/0", 0.5, false), ("b/1", 1.0, false)]
    {
        add_tag(&sandbox, &format!("runs/{run}"), "success_rate", rate, is_in_summary);
    }
    for tag in ["success_rate", "eval/success_rate"] {
        let comparison = sandbox.compare(&["runs", "--metric", tag]);
        assert_eq!(comparison["metric"], "success_rate");
        assert_eq!(column(&comparison, "/iqm/value"), json!([0.375, 0.75]));
        assert_eq!(column(&comparison, "/probability_of_improvement/value"), json!([null, 0.875]));
        assert_eq!(column(&comparison, "/scored"), json!([2, 2]));
    }
    let finished =
        sandbox.run(&["compare", "runs", "--metric", "success_rate", "--plot", "p.svg"]).ok();
    let table = finished.stdout;
    assert!(table.starts_with("success_rate on CartPole") && table.contains(" 0.7500 "), "{table}");
    let note = "no eval/success_rate: 1 finished run (runs/b/2); the tags there are return_mean.";
    assert!(table.contains(note) && table.contains("Ppo (1 with no score)"), "{table}");
    let svg = sandbox.text("p.svg");
    assert!(svg.contains("Evaluation success_rate") && svg.contains("Ppo (2 of 3 seeds)"));
    assert!(svg.contains("\n0.5\n") && !svg.contains("\n500\n"), "the axis is not of rates");

    sandbox.run(&["compare", "runs", "--metric", "sucess_rate"]).refused(
        "no finished run has eval/sucess_rate (runs/a/0, runs/a/1, runs/b/0 and 2 more); \
         the tags there are return_mean, success_rate",
    );
}

#[test]
fn a_released_run_is_scored_by_the_tags_in_its_table() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1/dqn");
    let table = std::fs::read_to_string(format!("{run}/metrics.csv")).unwrap();
    let (_, last) = table.rsplit_once("eval/length_mean,").unwrap();
    let sandbox = Sandbox::new();
    for file in ["experiment.ron", "summary.json", "metrics.csv"] {
        sandbox.write(&format!("run/{file}"), std::fs::read(format!("{run}/{file}")).unwrap());
    }
    sandbox.write("run/metrics.csv", table.trim_end());
    sandbox
        .run(&["compare", "run", "--metric", "length_mean"])
        .refused("run/metrics.csv cannot be read");
    let comparison = sandbox.compare(&[run, "--metric", "length_mean"]);
    assert_eq!(column(&comparison, "/iqm/value"), json!([last.trim().parse::<f64>().unwrap()]));
}

#[test]
fn finished_runs_that_were_never_evaluated_are_counted_and_have_no_score() {
    let sandbox = Sandbox::new();
    sandbox.sweep("seeds: [1, 2]", &[]).ok();
    for run in sandbox.runs() {
        let [table, summary] = ["metrics.csv", "summary.json"].map(|it| format!("out/{run}/{it}"));
        let rows = sandbox.text(&table);
        let rows = rows.split_inclusive('\n').filter(|row| !row.contains(",eval/"));
        sandbox.write(&table, rows.collect::<String>());
        let mut fields: Value = serde_json::from_str(&sandbox.text(&summary)).unwrap();
        (fields["return_mean"], fields["evaluation"]) = (Value::Null, json!({}));
        sandbox.write(&summary, fields.to_string());
    }
    let said = sandbox.sweep("seeds: [1, 2]", &[]).ok().stdout;
    assert!(said.contains("(2 earlier); 2 with no evaluation, and so no score"), "{said}");
    let comparison = sandbox.compare(&["out", "--plot", "p.svg"]);
    let [finished, scored, iqm] =
        ["/finished", "/scored", "/iqm"].map(|it| column(&comparison, it));
    assert_eq!([finished, scored, iqm], [json!([2]), json!([0]), json!([null])]);
    assert!(comparison["notes"][1].as_str().unwrap().contains("no evaluation was made"));
    assert!(sandbox.text("p.svg").contains("Training return"));
    sandbox.run(&["compare", "out", "--metric", "length_mean"]).refused("no evaluation was made");
}

#[test]
fn a_plot_names_the_runs_whose_tables_are_not_whole() {
    for (table, cause) in [
        ("step,tag,value\n", "it ends before the run did"),
        ("step,tag,value\n10,eval/return_mean,0\n20,charts/SPS,9\n", "it ends before the run did"),
        ("step,tag,value\n10,eval/return_mean,0\n20,eval/return_mean,30", "it is damaged"),
        ("\0\0\0\0", "it is damaged"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.record_group("runs", "Dqn", &[100.0, 200.0, 300.0]);
        sandbox.write("runs/2/metrics.csv", table);
        let said = sandbox.run(&["compare", "runs", "--plot", "p.svg"]).ok().stderr;
        let note = format!("leave out 1 finished run: cannot read runs/2/metrics.csv: {cause}");
        let svg = sandbox.text("p.svg");
        assert!(said.contains(&note) && svg.contains(&note), "{said}");
        assert!(svg.contains("(2 of 3 seeds)") && svg.matches("<polygon").count() == 1);
    }
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.record("pole", "env: CartPole, agent: Dqn", 0, "finished", 1.0);
    sandbox.record("taxi", "env: Taxi, agent: Dqn", 0, "failed", 1.0);
    sandbox.record("gym/a", r#"env: Other(id: "A-v0"), agent: Dqn"#, 0, "finished", 1.0);
    sandbox.record("gym/b", r#"env: Other(id: "B-v0"), agent: Dqn"#, 0, "finished", 1.0);
    sandbox.record("zoo/a", r#"env: PettingZoo(module: "a"), agent: Dqn"#, 0, "finished", 1.0);
    sandbox.record("zoo/b", r#"env: PettingZoo(module: "b"), agent: Dqn"#, 0, "finished", 1.0);
    for (folder, file) in [("cut", "summary.json"), ("table", "metrics.csv")] {
        sandbox.record(folder, "env: CartPole, agent: Dqn", 0, "finished", 1.0);
        sandbox.write(&format!("{folder}/{file}"), "{\n\"x\n");
    }
    sandbox.write("notes/experiment.ron", "");
    for (arguments, expected) in [
        ("pole missing", "cannot read missing"),
        ("pole notes", "notes is not a run, and holds none"),
        ("e.ron", "e.ron is a file"),
        (
            "pole taxi",
            "different envs cannot be compared: pole is on CartPole, and taxi is on Taxi",
        ),
        ("gym", r#"gym/b is on Other(id: "B-v0")"#),
        ("zoo", r#"zoo/b is on PettingZoo(module: "b")"#),
        ("cut", "cannot read cut/summary.json"),
        ("table --plot p.svg", "cannot read table/metrics.csv"),
        ("taxi --plot p.svg", "there is nothing to plot"),
        ("pole --plot p.png", "p.png must end in .svg"),
        ("pole --plot no/p.svg", "its folder does not exist"),
    ] {
        sandbox
            .run(&["compare"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
            .refused(expected);
    }
}

#[test]
fn a_wildcard_that_the_shell_left_is_expanded() {
    let sandbox = Sandbox::new();
    for (folder, agent) in [("dqn-a", "Dqn"), ("dqn-b", "Dqn(double: true)"), ("ppo", "Ppo")] {
        sandbox.record_group(folder, agent, &[1.0, 2.0]);
    }
    assert_eq!(sandbox.compare(&["dqn-*"]), sandbox.compare(&["dqn-a", "dqn-b"]));
    sandbox.run(&["compare", "sac-*"]).refused("cannot read sac-*");
}
