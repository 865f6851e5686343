//! `Run`, advanced by a caller.

use std::collections::HashSet;
use std::io;

use serde::{Deserialize, Serialize};
use thorndike::agents::ppo::Ppo;
use thorndike::agents::{Agent, AgentConfig, Setup};
use thorndike::{Error, Experiment, Run, RunOptions, Status, StoppedBy, Trained, Which, train};

use crate::levels::{Levels, registry};
use crate::sandbox::{SHORT, Sandbox};

const LEVELS: &str = "(env: Levels(0), steps: 600, num_envs: 2, agent: Dqn(learning_starts: 50),
    evaluation: (every: Steps(100)), checkpoint: (every: Steps(100)))";

fn options(sandbox: &Sandbox) -> RunOptions {
    RunOptions::default().out(sandbox.path("out")).resume(true).quiet(true)
}

fn open(sandbox: &Sandbox, text: &str) -> Run {
    Run::open(&Experiment::parse(text, &registry()).unwrap(), &options(sandbox)).unwrap()
}

/// Raises the level after each evaluation, up to `last_step`.
fn climb(run: &mut Run, last_step: u64) {
    while run.steps() < last_step
        && let Some(advance) = run.advance().unwrap()
    {
        let mut seen: Vec<f64> = run.kept_or("seen", Vec::new()).unwrap();
        if advance.is_evaluated {
            seen.push(run.evaluation()["return_mean"]);
            run.log("mine/total", seen.iter().sum()).unwrap();
            run.set_parameter("level", run.parameter("level").unwrap_or(1.0) + 1.0).unwrap();
        }
        run.keep("seen", seen).unwrap();
    }
}

#[test]
fn what_a_loop_sets_keeps_and_logs_survives_pauses_and_crashes() {
    let whole = Sandbox::with("");
    climb(&mut open(&whole, LEVELS), u64::MAX);
    let totals: Vec<_> = whole.curve("mine/total").iter().map(|point| point.1).collect();
    assert_eq!(totals, [2.0, 6.0, 12.0, 20.0, 30.0, 42.0]);
    let best = Trained::open(whole.path("out"), Which::Best, &registry()).unwrap();
    assert_eq!(best.evaluate().unwrap().return_mean(), 12.0);

    let broken = Sandbox::with("");
    assert_eq!(open(&broken, LEVELS).finish().unwrap().status, Status::Interrupted);
    let mut paused = open(&broken, LEVELS);
    climb(&mut paused, 200);
    paused.finish().unwrap();
    assert_eq!(broken.summary()["status"], "interrupted");
    for crash_at in [300, 450] {
        let crashed = std::panic::catch_unwind(|| {
            let mut run = open(&broken, LEVELS);
            climb(&mut run, crash_at);
            panic!("the caller has a bug");
        });
        assert!(crashed.is_err() && broken.summary()["status"] == "failed");
    }
    let mut last = open(&broken, LEVELS);
    climb(&mut last, u64::MAX);
    drop(last);
    assert!(broken.results() == whole.results());

    let mut finished = open(&broken, LEVELS);
    assert!(finished.advance().unwrap().is_none());
    assert_eq!(finished.kept_or("seen", vec![0.0]).unwrap().len(), 6);
    assert_eq!((finished.last_metrics()["mine/total"], finished.steps()), (42.0, 600));
    assert!(finished.policy().unwrap().to_bytes().unwrap() == whole.weights());
    assert!(finished.log("late", 1.0).unwrap_err().to_string().contains("the run has ended"));
}

#[test]
fn a_dropped_run_is_saved_and_its_resume_says_that_the_callers_state_may_be_behind() {
    let sandbox = Sandbox::with("");
    climb(&mut open(&sandbox, LEVELS), 250);
    let mut run = open(&sandbox, LEVELS);
    assert_eq!(run.steps(), 250);
    climb(&mut run, u64::MAX);
    let inexact = run.finish().unwrap().inexact;
    assert!(inexact.len() == 1 && inexact[0].contains("dropped without `finish`"), "{inexact:?}");
}

#[test]
fn a_loop_that_stops_leaves_a_finished_run() {
    let sandbox = Sandbox::with("");
    let (mut run, mut episodes) = (open(&sandbox, SHORT), 0);
    while run.advance().unwrap().is_some_and(|advance| advance.steps < 321) {
        episodes += run.episodes().count();
    }
    episodes += run.episodes().count();
    run.stop();
    assert!(run.advance().unwrap().is_none());
    let summary = run.finish().unwrap();
    assert_eq!((summary.status, summary.stopped_by), (Status::Finished, Some(StoppedBy::Caller)));
    assert_eq!(sandbox.curve("eval/return_mean"), [(321, summary.return_mean.unwrap())]);
    assert_eq!(sandbox.curve("charts/episodic_return").len(), episodes);
    assert_eq!(open(&sandbox, SHORT).summary().map(|summary| summary.steps), Some(321));
    assert!(open(&sandbox, &SHORT.replace("600", "700")).advance().unwrap().is_some());
}

#[test]
fn a_refused_call_leaves_the_run_going() {
    let sandbox = Sandbox::with("");
    let mut run = open(&sandbox, LEVELS);
    run.keep("count", 3).unwrap();
    let refusals = [
        (run.set_parameter("levle", 1.0), "parameters.levle: there is only `level`"),
        (run.set_parameter("level", f64::NAN), "parameters.level: must be"),
        (run.log("eval/return_mean", 1.0), "only the run logs them"),
        (run.log("", 1.0), "a tag must have some text"),
        (run.kept_or("count", String::new()).map(drop), "`count`"),
    ];
    for (result, refusal) in refusals {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(refusal) && error.kind().exit_status() == 2, "{error}");
    }
    while run.advance().unwrap().is_some() {}
    assert_eq!(run.finish().unwrap().return_mean, Some(2.0));
}

#[test]
fn errors_keep_their_sources() {
    for workers in [0, 2] {
        let text =
            format!("(env: Levels(0.1), steps: 600, num_envs: 2, workers: {workers}, agent: Dqn)");
        let sandbox = Sandbox::with("");
        let mut run = open(&sandbox, &text);
        let error = std::iter::repeat_with(|| run.advance()).find_map(Result::err).unwrap();
        assert_eq!(error.find::<io::Error>().unwrap().to_string(), "it blew up");
        assert!(matches!(error.into(), Error::Failed(text) if text.contains("it blew up")));
        assert!(run.advance().unwrap().is_none() && run.finish().is_err());
    }
    let (sandbox, experiment) = (Sandbox::with(""), Experiment::parse(SHORT, &registry()).unwrap());
    let error = Run::open(&experiment, &RunOptions::default().out(sandbox.path("e.ron/out")));
    let kind = error.unwrap_err().find::<io::Error>().map(io::Error::kind);
    assert_eq!(kind, Some(io::ErrorKind::NotADirectory));
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tagged {
    #[serde(flatten)]
    ppo: Ppo,
    tags: HashSet<String>,
    #[serde(deserialize_with = "forget")]
    forgotten: u32,
}

fn forget<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    u32::deserialize(from).map(|_| 0)
}

impl AgentConfig for Tagged {
    fn build(&self, setup: &mut Setup) -> Result<Box<dyn Agent>, thorndike::agents::Error> {
        self.ppo.build(setup)
    }
}

#[test]
fn own_types_need_no_registry_and_those_that_cannot_be_read_back_are_refused() {
    let agent = |forgotten| {
        let mut agent = Tagged { forgotten, ..Tagged::default() };
        (agent.ppo.rollout_steps, agent.tags) = (64, "abcdef".chars().map(Into::into).collect());
        agent
    };
    let sandbox = Sandbox::with("");
    let refused = train(&Experiment::new(Levels(0.0), agent(7), 64), &options(&sandbox));
    let error = refused.unwrap_err().to_string();
    assert!(error.contains("cannot be read back") && error.contains("forgotten"), "{error}");
    assert!(!sandbox.path("out").exists());
    for steps in [64, 128] {
        let mut experiment = Experiment::new(Levels(0.0), agent(0), 1);
        experiment.set("steps", steps, &thorndike::Registry::standard()).unwrap();
        assert_eq!(train(&experiment, &options(&sandbox)).unwrap().steps, steps);
    }
}
