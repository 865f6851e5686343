//! A run as its caller sees it: opened, advanced one iteration at a time, and finished.

mod branch;
pub(crate) mod differences;
mod ending;
mod opening;
mod options;
pub(crate) mod rebuild;
mod record;
mod scoring;
mod stop;
mod training;

pub use options::RunOptions;
pub use record::Origin;
pub use stop::{Stop, StoppedBy};

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};
use thorndike_agents::{EndedEpisode, Policy};
use thorndike_envs::{Snapshot, State};

use crate::error::{Error, RunError, RunResult};
use crate::logs::Logs;
use crate::{Experiment, Status, Summary, folder, load_policy};
use opening::Opening;
use record::{Record, Shown};
use training::{Step, Training};

/// Runs an experiment into a folder. Bad settings are refused before anything is written.
pub fn train(experiment: &Experiment, options: &RunOptions) -> Result<Summary, Error> {
    let mut run = Run::open(experiment, options)?;
    while run.advance()?.is_some() {}
    Ok(run.finish()?)
}

/// A run whose loop is the caller's. It logs, evaluates and checkpoints just as [`train`] does.
///
/// A checkpoint holds what the caller did before the next call to [`Self::advance`]. So a loop that
/// keeps its own state by [`Self::keep`] resumes exactly. Dropping a run [finishes](Self::finish) it,
/// but then that state may be a turn behind, and a resume says so.
///
/// ```
/// use thorndike::{Experiment, Registry, Run, RunOptions, StoppedBy};
///
/// let text = "(env: CartPole, steps: 50_000, agent: Ppo, evaluation: (every: Steps(2048)))";
/// let experiment = Experiment::parse(text, &Registry::standard())?;
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path();
/// let mut run = Run::open(&experiment, &RunOptions::default().out(folder).quiet(true))?;
/// while let Some(advance) = run.advance()? {
///     if advance.is_evaluated && run.evaluation()["length_mean"] > 50.0 {
///         run.stop();
///     }
/// }
/// assert_eq!(run.finish()?.stopped_by, Some(StoppedBy::Caller));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Run {
    stage: Stage,
    options: RunOptions,
}

enum Stage {
    Going(Box<(Training, Logs)>),
    Over(Box<(Summary, Shown)>),
    /// Only while the one is turned into the other.
    Ending,
}

/// What one [`Run::advance`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advance {
    /// The env steps so far.
    pub steps: u64,
    /// Whether it ended with an evaluation, whose figures are now [`Run::evaluation`].
    pub is_evaluated: bool,
    /// Whether the run takes no more steps, so that this is the last chance to log or keep anything.
    pub is_last: bool,
}

impl Run {
    /// Starts, resumes or branches a run. Bad settings are refused before anything is written.
    pub fn open(experiment: &Experiment, options: &RunOptions) -> RunResult<Self> {
        let options = options.clone().registry(&options.registry.including(experiment));
        let (ready, start) = match opening::open(experiment, &options)? {
            Opening::Ready(ready, start) => (ready, start),
            Opening::AlreadyFinished(over) => {
                return Ok(Self { stage: Stage::Over(over), options });
            }
        };
        let (mut training, pending) = Training::new(*ready, *start, experiment, &options)?;
        let logs = match training.open_logs(&pending) {
            Ok(logs) => logs,
            Err(error) => return Err(training.fail(error)),
        };
        let mut run = Self { stage: Stage::Going(Box::new((training, logs))), options };
        if pending.is_all_saved {
            run.end(Ok(Status::Finished))?;
        } else if pending.needs_checkpoint {
            run.guarded(Training::checkpoint)?;
        }
        Ok(run)
    }

    /// Runs one iteration of the agent, and the evaluation that is then due, if any.
    ///
    /// Gives `None` once the run has ended: its last checkpoint and its summary are then written.
    /// An error ends it too.
    pub fn advance(&mut self) -> RunResult<Option<Advance>> {
        match self.guarded(Training::advance)? {
            Some(Step::Advanced(advance)) => Ok(Some(advance)),
            Some(Step::Ended(status)) => self.end(Ok(status)).map(|()| None),
            None => Ok(None),
        }
    }

    /// Ends the run at this step as finished. The next [`Self::advance`], or [`Self::finish`],
    /// evaluates it there, unless that has just been done.
    pub fn stop(&mut self) {
        if let Stage::Going(going) = &mut self.stage {
            going.0.record.stopped_by.get_or_insert(StoppedBy::Caller);
        }
    }

    /// Ends the run with a checkpoint, if it has not ended. One that has steps left, and was not
    /// stopped, is [`Status::Interrupted`], and can be resumed.
    pub fn finish(mut self) -> RunResult<Summary> {
        self.close()?;
        match self.summary() {
            Some(Summary { error: Some(error), .. }) => Err(Error::Failed(error.clone()).into()),
            summary => Ok(summary.expect("it has ended").clone()),
        }
    }

    /// What the run came to, once it has ended.
    pub fn summary(&self) -> Option<&Summary> {
        if let Stage::Over(over) = &self.stage { Some(&over.0) } else { None }
    }

    /// The env steps so far, summed over envs.
    pub fn steps(&self) -> u64 {
        self.either(|training| training.trainer.steps(), |summary, _| summary.steps)
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        self.either(|training| &training.folder.path, |summary, _| &summary.folder)
    }

    /// The last value of each `eval/` tag, without the prefix. It is empty before the first evaluation.
    pub fn evaluation(&self) -> &BTreeMap<String, f64> {
        self.either(|training| &training.record.evaluation, |summary, _| &summary.evaluation)
    }

    /// The last value that was logged under each tag.
    pub fn last_metrics(&self) -> &BTreeMap<String, f64> {
        &self.shown().metrics
    }

    /// The training episodes that ended in the last iteration.
    pub fn episodes(&self) -> impl Iterator<Item = EndedEpisode> {
        let trainer = self.either(|it| it.has_iterated.then_some(&it.trainer), |_, _| None);
        trainer.into_iter().flat_map(|trainer| trainer.episodes())
    }

    /// A snapshot of the policy. Once the run has ended, it is that of its last checkpoint.
    pub fn policy(&mut self) -> RunResult<Policy> {
        match &mut self.stage {
            Stage::Going(going) => Ok(Policy::clone(&*going.0.policy()?)),
            _ => Ok(load_policy(self.folder().join(folder::POLICY), &self.options.registry)?),
        }
    }

    /// Logs a number at the present step, to TensorBoard and to `metrics.csv`.
    pub fn log(&mut self, tag: &str, value: f64) -> RunResult<()> {
        let (training, logs) = self.going("log")?;
        let problem = if tag.is_empty() || tag.contains(char::is_control) {
            "a tag must have some text, and no control characters"
        } else if tag.starts_with("eval/") || tag.starts_with("charts/episodic_") {
            "scores are read from such tags, so only the run logs them"
        } else {
            return training.record.shown.log(logs, training.trainer.steps(), tag, value);
        };
        Err(Error::Input(format!("cannot log {tag:?}: {problem}")).into())
    }

    /// Writes out what has been logged, for a reader of the run's folder. That otherwise happens once a second.
    pub fn flush(&mut self) -> RunResult<()> {
        self.guarded(Training::keep_folder_whole).map(drop)
    }

    /// Has each env given this value before each of its resets, in evaluation too unless
    /// `evaluation.parameters` is set. A name that is in the experiment's `parameters` is refused.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> RunResult<()> {
        self.going("set a parameter")?.0.set_parameter(name, value)
    }

    /// What [`Self::set_parameter`] last set, in this process or before a resume.
    pub fn parameter(&self, name: &str) -> Option<f64> {
        self.shown().parameters.get(name).copied()
    }

    /// Keeps a small state of the caller's in every checkpoint from now on.
    pub fn keep<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        mut value: T,
    ) -> RunResult<()> {
        let mut saved = Snapshot::default();
        State::saving(&mut saved).value(name, &mut value).map_err(RunError::input)?;
        self.going("keep a state")?.0.record.shown.kept.insert(name.into(), saved);
        Ok(())
    }

    /// What [`Self::keep`] last kept, in this process or before a resume; else `first`.
    pub fn kept_or<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        mut first: T,
    ) -> RunResult<T> {
        if let Some(mut saved) = self.shown().kept.get(name).cloned() {
            State::loading(&mut saved).value(name, &mut first).map_err(RunError::input)?;
        }
        Ok(first)
    }

    fn either<'a, T>(
        &'a self,
        going: impl FnOnce(&'a Training) -> T,
        over: impl FnOnce(&'a Summary, &'a Shown) -> T,
    ) -> T {
        match &self.stage {
            Stage::Going(parts) => going(&parts.0),
            Stage::Over(parts) => over(&parts.0, &parts.1),
            Stage::Ending => unreachable!("no call comes in between"),
        }
    }

    fn shown(&self) -> &Shown {
        self.either(|training| &training.record.shown, |_, shown| shown)
    }

    fn going(&mut self, action: &str) -> RunResult<&mut (Training, Logs)> {
        match &mut self.stage {
            Stage::Going(going) => Ok(going),
            _ => Err(Error::Input(format!("cannot {action}: the run has ended")).into()),
        }
    }

    /// Does some work, unless the run has ended. An error or a panic in it ends the run.
    fn guarded<T>(
        &mut self,
        work: impl FnOnce(&mut Training, &mut Logs) -> RunResult<T>,
    ) -> RunResult<Option<T>> {
        let Stage::Going(going) = &mut self.stage else { return Ok(None) };
        // A user's agent or layer may panic. The panic's own message has been printed by then.
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut going.0, &mut going.1)))
            .unwrap_or_else(|_| Err(Error::Failed("the program panicked".into()).into()));
        result.map(Some).or_else(|error| self.end(Err(error)).map(|()| None))
    }

    fn close(&mut self) -> RunResult<()> {
        while self.either(Training::is_at_end, |_, _| false) {
            self.advance()?;
        }
        self.guarded(Training::checkpoint)?;
        self.end(Ok(Status::Interrupted))
    }

    fn end(&mut self, outcome: RunResult<Status>) -> RunResult<()> {
        let (training, mut logs) = match std::mem::replace(&mut self.stage, Stage::Ending) {
            Stage::Going(going) => *going,
            over => {
                self.stage = over;
                return Ok(());
            }
        };
        let status = *outcome.as_ref().unwrap_or(&Status::Failed);
        let closed = logs.finish(training.trainer.steps(), status);
        let ended = training.conclude(outcome.and_then(|status| closed.map(|()| status)));
        self.stage = Stage::Over(Box::new((ended.summary, ended.shown)));
        ended.error.map_or(Ok(()), Err)
    }
}

impl Drop for Run {
    /// After a panic, the caller's state may be half changed, so the last checkpoint stays the last.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.end(Err(Error::Failed("the program panicked".into()).into()));
        }
        if let Stage::Going(going) = &mut self.stage {
            let Record { shown, was_dropped, .. } = &mut going.0.record;
            *was_dropped = !(shown.kept.is_empty() && shown.parameters.is_empty());
        }
        if let Err(error) = self.close() {
            self.options.warn(&error.to_string());
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Run");
        fields.field("folder", &self.folder()).field("steps", &self.steps()).finish_non_exhaustive()
    }
}
