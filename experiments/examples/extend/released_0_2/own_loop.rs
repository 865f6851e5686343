//! A run whose loop is the caller's.

use thorndike::envs::SettingError;
use thorndike::{Error, Experiment, Registry, Run, RunOptions, Status, StoppedBy, train};

use super::Checked;
use super::batch_env::Countdown;

const EXPERIMENT: &str = "(
    env: Countdown, steps: 64, num_envs: 2, evaluation: (every: Steps(16), episodes: 2),
    agent: Ppo(network: [], rollout_steps: 8, batch_size: 16, epochs: 1),
)";

#[test]
fn a_run_is_steered_resumed_branched_and_stopped() -> Checked {
    let (scratch, registry) = (tempfile::tempdir()?, Registry::standard().env::<Countdown>());
    let (trunk, branch) = (scratch.path().join("trunk"), scratch.path().join("branch"));
    let mut experiment = Experiment::parse(EXPERIMENT, &registry)?;
    let options = RunOptions::default().out(&trunk).resume(true).quiet(true);

    let mut run = Run::open(&experiment, &options)?;
    let advance = run.advance()?.ok_or("it has ended")?;
    assert_eq!((advance.steps, advance.is_evaluated, advance.is_last), (16, true, false));
    assert_eq!((run.episodes().count(), run.evaluation()["length_mean"]), (4, 3.0));
    run.log("mine/level", 2.0)?;
    run.set_parameter("length", 5.0)?;
    assert!(run.log("eval/mine", 1.0).is_err() && run.set_parameter("width", 1.0).is_err());
    assert_eq!(run.kept_or("level", 1)?, 1);
    run.keep("level", 2)?;
    assert_eq!(run.finish()?.status, Status::Interrupted);

    experiment.set("agent.optimizer.lr", 0.01, &registry)?;
    assert!(experiment.set("agent.gama", 0.9, &registry).is_err());
    let branched = train(&experiment, &options.clone().out(branch).branch_from(&trunk))?;
    assert_eq!((branched.steps, branched.from.map(|origin| origin.steps)), (64, Some(16)));

    let mut run = Run::open(&Experiment::parse(EXPERIMENT, &registry)?, &options)?;
    assert_eq!((run.steps(), run.parameter("length")), (16, Some(5.0)));
    assert_eq!((run.kept_or("level", 1)?, run.last_metrics()["mine/level"]), (2, 2.0));
    while run.advance()?.is_some() {
        run.stop();
    }
    let summary = run.finish()?;
    assert_eq!((summary.status, summary.stopped_by), (Status::Finished, Some(StoppedBy::Caller)));
    assert_eq!((summary.steps, summary.evaluation["length_mean"]), (32, 5.0));
    assert!(summary.inexact.is_empty());
    Ok(())
}

#[test]
fn a_refusal_keeps_its_cause() -> Checked {
    let (scratch, registry) = (tempfile::tempdir()?, Registry::standard().env::<Countdown>());
    let mut experiment = Experiment::parse(EXPERIMENT, &registry)?;
    experiment.set("agent.gamma", 2.0, &registry)?;
    let error = Run::open(&experiment, &RunOptions::default().out(scratch.path())).unwrap_err();
    assert!(matches!(error.kind(), Error::Setting(_)));
    assert_eq!(error.find::<SettingError>().map(SettingError::path), Some("agent.gamma"));
    Ok(())
}
