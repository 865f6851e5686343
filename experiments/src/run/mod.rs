//! A run from start to end: iterations, logs, evaluation and checkpoints.

pub(crate) mod opening;
mod options;
mod record;

pub use options::RunOptions;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use thorndike_agents::{EndedEpisode, Phases, Policy, Scores, Trainer, evaluate_while};

use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result};
use crate::folder::{self, RunFolder};
use crate::logs::Logs;
use crate::progress::Progress;
use crate::{Every, Experiment, Status, Summary, policy_file, save_policy};
use opening::{Opening, Ready};
use record::{Record, Score, Seconds};

/// Env steps between the points of a loss curve. Each is the mean since the one before.
const LOG_EVERY: u64 = 500;
const HISTOGRAMS_PER_RUN: u64 = 20;
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Runs an experiment into a folder. Bad settings are refused before anything is written.
pub fn train(experiment: &Experiment, options: &RunOptions) -> Result<Summary> {
    let resolved = experiment.to_ron()?;
    let Ready { mut folder, trainer, record, warnings, are_settings_logged } =
        match opening::open(experiment, options)? {
            Opening::Ready(ready) => *ready,
            Opening::AlreadyFinished(summary) => return Ok(summary),
        };
    folder::remove(&folder.path.join(folder::SUMMARY))?;
    folder::replace(&folder.path.join(folder::EXPERIMENT), resolved.as_bytes())?;
    folder.reserve_room();
    let progress =
        Progress::new(trainer.steps(), experiment.steps, options.quiet, options.on_warning.clone());
    warnings.iter().for_each(|warning| progress.warn(warning));

    let now = Instant::now();
    let mut run = Run {
        experiment,
        resolved,
        options,
        checkpointed_steps: Some(trainer.steps()).filter(|&steps| steps > 0),
        trainer,
        snapshot: None,
        record,
        folder,
        progress,
        clock: now,
        last_save: (now, Duration::ZERO),
        has_warned_of_losses: false,
    };
    let outcome = run.open_logs(are_settings_logged).and_then(|mut logs| {
        // A user's agent or layer may panic. The panic's own message has been printed by then.
        let outcome = catch_unwind(AssertUnwindSafe(|| run.go(&mut logs)))
            .unwrap_or_else(|_| Err(Error::Failed("the program panicked".into())));
        let status = *outcome.as_ref().unwrap_or(&Status::Failed);
        let closed = logs.finish(run.trainer.steps(), status);
        outcome.and_then(|status| closed.map(|()| status))
    });
    run.conclude(outcome)
}

struct Run<'a> {
    experiment: &'a Experiment,
    resolved: String,
    options: &'a RunOptions,
    trainer: Trainer,
    /// The policy as the last iteration left it, if anything has asked for it since.
    snapshot: Option<Rc<Policy>>,
    record: Record,
    folder: RunFolder,
    progress: Progress,
    /// Time up to this has been counted in the record.
    clock: Instant,
    /// When it ended, and how long it took.
    last_save: (Instant, Duration),
    checkpointed_steps: Option<u64>,
    has_warned_of_losses: bool,
}

impl Run<'_> {
    /// Brings the logs and the best policy back to where the checkpoint left them.
    fn open_logs(&mut self, are_settings_logged: bool) -> Result<Logs> {
        let (path, steps) = (&self.folder.path, self.trainer.steps());
        match self.record.best_policy.as_slice() {
            [] => folder::remove(&path.join(folder::BEST_POLICY))?,
            best => folder::replace(&path.join(folder::BEST_POLICY), best)?,
        }
        let warn = |warning| self.progress.warn(warning);
        let mut logs = Logs::open(path, steps, self.record.log_ends, warn)?;
        if !are_settings_logged {
            logs.settings(steps, &self.resolved)?;
        }
        if steps == 0 {
            logs.weights(0, &*self.policy()?)?;
        }
        Ok(logs)
    }

    /// A stop adds nothing to the logs, so that a resumed run's are those of an unbroken one.
    fn go(&mut self, logs: &mut Logs) -> Result<Status> {
        let total = self.experiment.steps;
        let mut flushed_at = Instant::now();
        self.clock = flushed_at;
        loop {
            let before = self.trainer.steps();
            let is_caught_up = !self.record.is_evaluation_due && before < total;
            if is_caught_up {
                self.snapshot = None;
                self.trainer.iterate()?;
            }
            let steps = self.trainer.steps();
            let passed = |interval: u64| steps / interval > before / interval;
            if is_caught_up {
                self.log_iteration(logs, passed)?;
                self.record.is_evaluation_due = steps >= total
                    || matches!(self.experiment.evaluation.every, Every::Steps(n) if passed(n));
            }
            if self.record.is_evaluation_due {
                self.evaluate(logs)?;
            }

            let now = Instant::now();
            self.progress.advance(steps, now);
            self.options.on_progress.iter().for_each(|report| report(steps));
            let ending = match steps >= total && !self.record.is_evaluation_due {
                true => Some(Status::Finished),
                false => self.options.stop.load(Relaxed).then_some(Status::Interrupted),
            };
            let (saved_at, took) = self.last_save;
            if ending.is_some() || self.experiment.checkpoint.is_due(passed, now - saved_at, took) {
                self.checkpoint(logs)?;
            } else if now - flushed_at >= FLUSH_EVERY {
                logs.flush()?;
                flushed_at = now;
            }
            if let Some(status) = ending {
                return Ok(status);
            }
        }
    }

    fn log_iteration(&mut self, logs: &mut Logs, passed: impl Fn(u64) -> bool) -> Result<()> {
        for EndedEpisode { step, episode, .. } in self.trainer.episodes() {
            logs.scalar(step, "charts/episodic_return", episode.total_reward)?;
            logs.scalar(step, "charts/episodic_length", episode.length as f64)?;
            self.progress.episode(episode.total_reward);
        }
        let (steps, total) = (self.trainer.steps(), self.experiment.steps);
        if steps >= total || passed(LOG_EVERY) {
            self.count_time(|seconds| &mut seconds.training);
            let speed = steps as f64 / self.record.seconds.training;
            logs.scalar(steps, "charts/SPS", speed.round())?;
            self.trainer
                .take_metrics()
                .try_for_each(|metric| logs.scalar(steps, &metric.tag, metric.mean))?;
        }
        if steps >= total || passed(total.div_ceil(HISTOGRAMS_PER_RUN)) {
            logs.weights(steps, &*self.policy()?)?;
            let Phases { envs, acting, updating, .. } = self.trainer.phases();
            logs.scalar(steps, "time/env_seconds", envs)?;
            logs.scalar(steps, "time/acting_seconds", acting)?;
            logs.scalar(steps, "time/updating_seconds", updating)?;
        }
        Ok(())
    }

    /// One that a signal cuts short is not logged, and stays due.
    fn evaluate(&mut self, logs: &mut Logs) -> Result<()> {
        self.count_time(|seconds| &mut seconds.training);
        let (policy, episodes) = (self.policy()?, self.experiment.evaluation.episodes);
        let go_on = || !self.options.stop.load(Relaxed);
        let envs = self.experiment.evaluation_envs().start().map_err(Into::into);
        match envs.and_then(|envs| evaluate_while(&policy, envs, episodes, go_on)) {
            Ok(scores) if scores.episodes.len() < episodes => {}
            Ok(scores) => self.take_scores(logs, &policy, &scores)?,
            Err(error) => {
                // The training is sound, so it is worth keeping. The first error is the cause.
                let _ = self.checkpoint(logs);
                return Err(Error::Failed(format!("in evaluation: {error}")));
            }
        }
        self.count_time(|seconds| &mut seconds.evaluation);
        Ok(())
    }

    fn take_scores(&mut self, logs: &mut Logs, policy: &Policy, scores: &Scores) -> Result<()> {
        let (steps, limit) = (self.trainer.steps(), self.experiment.evaluation.max_episode_steps);
        let was_cut = scores.episodes.iter().any(|episode| episode.length == limit);
        let score = Score { mean: scores.return_mean(), std: scores.return_std(), was_cut };
        let figures = [
            ("return_mean", score.mean),
            ("return_std", score.std),
            ("length_mean", scores.length_mean()),
        ];
        for (name, value) in figures {
            logs.scalar(steps, &format!("eval/{name}"), value)?;
            self.record.evaluation.insert(name.into(), value);
        }

        let record = &mut self.record;
        if was_cut && !record.last_score.is_some_and(|last| last.was_cut) {
            self.progress.warn(format_args!(
                "evaluation.max_episode_steps: an episode reached {limit} steps"
            ));
        }
        // Of two policies that tie, the later has had more training.
        if record.best_return.is_none_or(|best| score.mean >= best) {
            (record.best_return, record.best_policy) =
                (Some(score.mean), policy_file::encode(policy)?);
            folder::replace(&self.folder.path.join(folder::BEST_POLICY), &record.best_policy)?;
        }
        (record.last_score, record.is_evaluation_due) = (Some(score), false);
        Ok(())
    }

    fn checkpoint(&mut self, logs: &mut Logs) -> Result<()> {
        self.count_time(|seconds| &mut seconds.training);
        let (began, steps) = (self.clock, self.trainer.steps());
        let (checkpoints, policy) = (Checkpoints::of(&self.folder.path), self.policy()?);
        // The folder comes first, so that a policy without one shows that it has been removed.
        checkpoints.create_folder()?;
        save_policy(&policy, self.folder.path.join(folder::POLICY))?;
        self.record.log_ends = logs.sync()?;
        let losses = checkpoints.save(
            steps,
            self.experiment.checkpoint.keep,
            &self.resolved,
            &mut |state| self.record.state(&mut self.trainer, state),
        )?;
        self.checkpointed_steps = Some(steps);
        if steps < self.experiment.steps && !std::mem::replace(&mut self.has_warned_of_losses, true)
        {
            for loss in losses {
                self.progress.warn(format_args!("a resume would not be exact: {loss}"));
            }
        }
        self.count_time(|seconds| &mut seconds.checkpoints);
        self.last_save = (self.clock, self.clock - began);
        Ok(())
    }

    /// Histograms, an evaluation and a checkpoint that fall on one step share a snapshot.
    fn policy(&mut self) -> Result<Rc<Policy>> {
        match &self.snapshot {
            Some(policy) => Ok(Rc::clone(policy)),
            None => Ok(Rc::clone(self.snapshot.insert(Rc::new(self.trainer.policy()?)))),
        }
    }

    /// Adds the time since the last call to one of the totals.
    fn count_time(&mut self, total: fn(&mut Seconds) -> &mut f64) {
        let since = std::mem::replace(&mut self.clock, Instant::now());
        *total(&mut self.record.seconds) += (self.clock - since).as_secs_f64();
    }

    /// Writes the summary, whether or not the run went well.
    fn conclude(mut self, outcome: Result<Status>) -> Result<Summary> {
        self.count_time(|seconds| &mut seconds.training);
        let (steps, Record { seconds, last_score, evaluation, inexact, .. }) =
            (self.trainer.steps(), self.record);
        let kept = self
            .checkpointed_steps
            .map(|steps| format!("\nThe checkpoint of step {steps} is kept."));
        let summary = Summary {
            status: *outcome.as_ref().unwrap_or(&Status::Failed),
            error: outcome
                .err()
                .map(|error| format!("the run failed after {steps} steps: {error}")),
            steps,
            updates: self.trainer.updates(),
            train_seconds: seconds.training,
            phase_seconds: self.trainer.phases(),
            evaluation_seconds: seconds.evaluation,
            checkpoint_seconds: seconds.checkpoints,
            steps_per_second: steps as f64 / seconds.training,
            return_mean: last_score.map(|score| score.mean),
            return_std: last_score.map(|score| score.std),
            evaluation,
            inexact,
            version: env!("CARGO_PKG_VERSION").into(),
            folder: self.folder.path.clone(),
        };
        self.folder.release_room();
        let saved = summary.save();
        match summary.error {
            Some(error) => Err(Error::Failed(error + &kept.unwrap_or_default())),
            None => saved.map(|()| summary),
        }
    }
}
