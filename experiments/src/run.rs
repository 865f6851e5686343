//! A run from start to end: iterations, logs, evaluation and saving.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use thorndike_agents::{Registry, Scores, Trainer, evaluate_while};

use crate::error::{Error, Result};
use crate::logs::Logs;
use crate::progress::Progress;
use crate::{Every, Experiment, Status, Summary, folder, save_policy};

/// Env steps between the points of a loss curve. Each is the mean since the one before.
const LOG_EVERY: u64 = 500;
const HISTOGRAMS_PER_RUN: u64 = 20;
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Where a run goes and how it is watched. None of this changes its result.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    out: Option<PathBuf>,
    name: Option<String>,
    resume: bool,
    quiet: bool,
    on_progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
    stop: Arc<AtomicBool>,
    registry: Registry,
}

impl RunOptions {
    /// The run's folder, which must not hold a run already. By default it is a new one in `runs/`.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        Self { out: Some(folder.into()), ..self }
    }

    /// Continues the run in the folder from its last checkpoint, or starts it if there is none.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Calls `report` with the env steps so far, after each iteration.
    pub fn on_progress(self, report: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Shows no progress.
    pub fn quiet(self, quiet: bool) -> Self {
        Self { quiet, ..self }
    }

    /// Ends the run early, as [`Status::Interrupted`], after the iteration in which `flag` is set.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    /// Knows the layers of the policy that the run starts from; the standard one by default.
    pub fn registry(self, registry: &Registry) -> Self {
        Self { registry: registry.clone(), ..self }
    }

    /// What a new folder in `runs/` is named after, instead of the agent.
    pub(crate) fn name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }
}

/// Runs an experiment into a folder. Bad settings are refused before anything is written.
pub fn train(experiment: &Experiment, options: &RunOptions) -> Result<Summary> {
    let trainer = experiment.trainer(&options.registry)?;
    let _ = options.resume;
    let resolved = experiment.to_ron()?;
    let name = options.name.clone().unwrap_or_else(|| experiment.agent.name().to_lowercase());
    let folder = folder::claim(options.out.as_deref(), &name, &resolved)?;
    let mut run = Run {
        experiment,
        stop: &options.stop,
        options,
        trainer,
        logs: Logs::create(&folder, &resolved)?,
        folder,
        progress: Progress::new(experiment.steps, options.quiet),
        started: Instant::now(),
        paused: Duration::ZERO,
        last_scores: None,
        best_return: f64::NEG_INFINITY,
    };
    run.trainer.warnings().iter().for_each(|warning| run.progress.warn(warning));
    if experiment.checkpoint.is_some() {
        run.progress.warn("checkpoint: this version saves the policy, but no state to resume from");
    }
    let outcome = run.go();
    run.conclude(outcome)
}

struct Run<'a> {
    experiment: &'a Experiment,
    stop: &'a AtomicBool,
    options: &'a RunOptions,
    trainer: Trainer,
    folder: PathBuf,
    logs: Logs,
    progress: Progress,
    started: Instant,
    /// Spent on evaluation and saving.
    paused: Duration,
    last_scores: Option<Scores>,
    best_return: f64,
}

impl Run<'_> {
    fn go(&mut self) -> Result<Status> {
        let total = self.experiment.steps;
        let mut flushed_at = Instant::now();
        self.logs.weights(0, &self.trainer.policy()?)?;
        loop {
            let before = self.trainer.steps();
            self.trainer.iterate()?;
            let steps = self.trainer.steps();
            let last = steps >= total || self.stop.load(Relaxed);
            let passed = |interval: u64| steps / interval > before / interval;

            self.log_episodes()?;
            if last || passed(LOG_EVERY) {
                self.log_metrics()?;
            }
            if last || passed(total.div_ceil(HISTOGRAMS_PER_RUN)) {
                self.logs.weights(steps, &self.trainer.policy()?)?;
            }
            if last {
                let path = self.folder.join(folder::POLICY);
                self.off_the_clock(|run| save_policy(&run.trainer.policy()?, path))?;
            }
            let is_due =
                matches!(self.experiment.evaluation.every, Every::Steps(every) if passed(every));
            let mut evaluated = false;
            if is_due || steps >= total {
                evaluated = self.off_the_clock(Self::evaluate)?;
            }

            let now = Instant::now();
            self.progress.advance(steps, now);
            self.options.on_progress.iter().for_each(|report| report(steps));
            if now - flushed_at >= FLUSH_EVERY {
                self.logs.flush()?;
                flushed_at = now;
            }
            if last {
                return Ok(if steps >= total && evaluated {
                    Status::Finished
                } else {
                    Status::Interrupted
                });
            }
        }
    }

    fn log_episodes(&mut self) -> Result<()> {
        for (step, episode) in self.trainer.episodes() {
            self.logs.scalar(step, "charts/episodic_return", episode.total_reward)?;
            self.logs.scalar(step, "charts/episodic_length", episode.length as f64)?;
            self.progress.episode(episode.total_reward);
        }
        Ok(())
    }

    fn log_metrics(&mut self) -> Result<()> {
        let steps = self.trainer.steps();
        self.logs.scalar(steps, "charts/SPS", (steps as f64 / self.train_seconds()).round())?;
        self.trainer.take_metrics().try_for_each(|(tag, mean)| self.logs.scalar(steps, &tag, mean))
    }

    /// Returns whether it ran to its end. One that a signal cuts short is not logged.
    fn evaluate(&mut self) -> Result<bool> {
        let (steps, policy) = (self.trainer.steps(), self.trainer.policy()?);
        let settings = &self.experiment.evaluation;
        let scores = self.experiment.evaluation_envs().and_then(|envs| {
            Ok(evaluate_while(&policy, envs, settings.episodes, || !self.stop.load(Relaxed))?)
        });
        let scores = scores.map_err(|error| Error::Failed(format!("in evaluation: {error}")))?;
        if scores.episodes.len() < settings.episodes {
            return Ok(false);
        }
        self.logs.scalar(steps, "eval/return_mean", scores.return_mean())?;
        self.logs.scalar(steps, "eval/return_std", scores.return_std())?;
        self.logs.scalar(steps, "eval/length_mean", scores.length_mean())?;

        let cut = |scores: &Scores| {
            scores.episodes.iter().any(|episode| episode.length == settings.max_episode_steps)
        };
        if cut(&scores) && !self.last_scores.as_ref().is_some_and(cut) {
            let limit = settings.max_episode_steps;
            self.progress.warn(format_args!(
                "evaluation.max_episode_steps: an episode reached {limit} steps"
            ));
        }
        // Of two policies that tie, the later has had more training.
        if scores.return_mean() >= self.best_return {
            self.best_return = scores.return_mean();
            save_policy(&policy, self.folder.join(folder::BEST_POLICY))?;
        }
        self.last_scores = Some(scores);
        Ok(true)
    }

    fn off_the_clock<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let began = Instant::now();
        let result = work(self);
        self.paused += began.elapsed();
        result
    }

    fn train_seconds(&self) -> f64 {
        self.started.elapsed().saturating_sub(self.paused).as_secs_f64()
    }

    /// Closes the logs and writes the summary, whether or not the run went well.
    fn conclude(mut self, outcome: Result<Status>) -> Result<Summary> {
        let steps = self.trainer.steps();
        let closed = self.logs.finish(steps, *outcome.as_ref().unwrap_or(&Status::Failed));
        let outcome = outcome.and_then(|status| closed.map(|()| status));
        let train_seconds = self.train_seconds();
        let summary = Summary {
            status: *outcome.as_ref().unwrap_or(&Status::Failed),
            error: outcome
                .err()
                .map(|error| format!("the run failed after {steps} steps: {error}")),
            steps,
            updates: self.trainer.updates(),
            train_seconds,
            steps_per_second: steps as f64 / train_seconds,
            return_mean: self.last_scores.as_ref().map(Scores::return_mean),
            return_std: self.last_scores.as_ref().map(Scores::return_std),
            version: env!("CARGO_PKG_VERSION").into(),
            folder: self.folder,
        };
        let saved = summary.save();
        match summary.error {
            Some(error) => Err(Error::Failed(error)),
            None => saved.map(|()| summary),
        }
    }
}
