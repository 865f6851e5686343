//! The setting `stop`.

use serde_json::Value;
use thorndike::{Experiment, RunOptions, Status, StoppedBy, train};

use crate::levels::registry;
use crate::sandbox::{SHORT, Sandbox, contents, weights};

/// Its schedule does not depend on `steps`, so a shorter run is the start of a longer one.
const STEADY: [&str; 2] = ["agent.epsilon=0.3", "evaluation.every=Steps(100)"];

#[test]
fn each_rule_stops_at_the_evaluation_that_meets_it() {
    // The scores are 2, 4, 6, and then 8 for ever, at every hundredth step.
    let stopped = |stop: &str, best_by: &str| {
        let text = format!(
            r#"(env: Levels(0), steps: 900, agent: Dqn, stop: ({stop}),
                parameters: {{"level": Linear(start: 0, end: 4, steps: 400)}},
                evaluation: (every: Steps(100), best_by: "{best_by}"))"#
        );
        let (sandbox, experiment) = (Sandbox::with(""), Experiment::parse(&text, &registry()));
        let options = RunOptions::default().out(sandbox.path("out")).quiet(true).on_warning(|_| {});
        let summary = train(&experiment.unwrap(), &options)?;
        assert_eq!(summary.status, Status::Finished);
        Ok::<_, thorndike::Error>((summary.steps, summary.stopped_by))
    };
    let [at_least, patience] = [StoppedBy::AtLeast, StoppedBy::Patience].map(Some);
    assert_eq!(stopped("at_least: 4", "return_mean").unwrap(), (200, at_least));
    assert_eq!(stopped("at_least: 1", "success_rate").unwrap(), (300, at_least));
    assert_eq!(stopped("patience: 2", "return_mean").unwrap(), (600, patience));
    assert_eq!(stopped("patience: 3, at_least: 0", "ease").unwrap(), (400, patience));
    assert_eq!(stopped("at_least: 8.5, seconds: 1e6", "return_mean").unwrap(), (900, None));
    let error = stopped("at_least: 1", "sucess").unwrap_err().to_string();
    assert!(error.contains("there is no `sucess`") && error.contains("after 100 steps"), "{error}");
}

#[test]
fn a_stopped_run_is_complete_until_its_stop_is_changed() {
    let with = |more: &'static str| [STEADY[0], STEADY[1], more];
    let sandbox = Sandbox::with(SHORT).train(&with("stop.at_least=1"));
    assert_eq!(
        (&sandbox.summary()["steps"], &sandbox.summary()["stopped_by"]),
        (&100.into(), &"at_least".into())
    );
    let before = contents(&sandbox.path("out"));
    sandbox.resume(&with("stop.at_least=1")).assert_success();
    assert!(contents(&sandbox.path("out")) == before);

    // A crash before the summary, and a rule that the last score meets too, add no steps.
    std::fs::remove_file(sandbox.path("out/summary.json")).unwrap();
    for stop in ["stop.at_least=1", "stop.at_least=2"] {
        sandbox.resume(&with(stop)).assert_success();
        assert_eq!(
            (sandbox.curve("eval/return_mean").len(), &sandbox.summary()["steps"]),
            (1, &100.into())
        );
    }
    sandbox.resume(&with("stop.at_least=1e9")).assert_success();
    assert_eq!(sandbox.summary()["stopped_by"], Value::Null);
    assert!(sandbox.weights() == weights(SHORT, &STEADY));
}

#[test]
fn a_run_that_is_out_of_time_is_evaluated_with_the_weights_of_an_unbroken_one() {
    let settings =
        [STEADY[0], "steps=1_000_000_000", "agent.learning_starts=0", "stop.seconds=0.3"];
    let sandbox = Sandbox::with(SHORT).train(&settings);
    let summary = sandbox.summary();
    assert_eq!(
        (&summary["status"], &summary["stopped_by"]),
        (&"finished".into(), &"seconds".into())
    );
    let steps = summary["steps"].as_u64().unwrap();
    assert_eq!(
        sandbox.curve("eval/return_mean"),
        [(steps, summary["return_mean"].as_f64().unwrap())]
    );
    assert!(
        sandbox.weights() == weights(SHORT, &[STEADY[0], settings[2], &format!("steps={steps}")])
    );
}

#[test]
fn sweeps_and_comparisons_count_a_stopped_run_as_finished() {
    let sandbox = Sandbox::with(SHORT);
    let sweep = |stop: &str| {
        let text = format!(
            r#"(experiment: "e.ron", seeds: [0, 1], set: {{"evaluation.every": Steps(100), "stop": ({stop})}})"#
        );
        std::fs::write(sandbox.path("s.ron"), text).unwrap();
        let finished = sandbox.thorndike(&["sweep", "s.ron", "--out", "all"]);
        finished.assert_success();
        finished.stderr
    };
    assert!(sweep("at_least: 1").contains("2 runs to do"));
    assert!(sweep("at_least: 1").contains("0 runs to do"));
    let compared = sandbox.thorndike(&["compare", "all", "--plot", "curves.svg"]);
    assert!(
        compared.stdout.contains("\n1         2       0           0 ")
            && compared.stderr.is_empty(),
        "{}{}",
        compared.stdout,
        compared.stderr
    );
    assert!(sweep("at_least: 1e9").contains("2 runs to do"));

    // Runs that have taken all their steps join those that are added under a new rule.
    let text = sandbox.text("s.ron").replace("[0, 1]", "[0, 1, 2]").replace("1e9", "2e9");
    std::fs::write(sandbox.path("s.ron"), text).unwrap();
    sandbox.thorndike(&["sweep", "s.ron", "--out", "all"]).assert_success();
    assert!(sandbox.thorndike(&["compare", "all"]).stdout.contains("\n1         3 "));
}

#[test]
fn a_rule_that_could_never_act_is_refused() {
    let refusals = [
        ("stop.at_least=5", "stop.at_least: needs evaluations during the run"),
        ("stop.patience=0", "stop.patience: must be at least 1"),
        ("stop.seconds=0", "stop.seconds: must be above 0"),
        ("stop.at_least=NaN", "stop.at_least"),
    ];
    for (setting, refusal) in refusals {
        Sandbox::with(SHORT).run_with(&[setting]).assert_refused(refusal);
    }
}
