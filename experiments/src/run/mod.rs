//! A run from start to end: iterations, logs, evaluation and checkpoints.

pub(crate) mod opening;
mod options;
pub(crate) mod rebuild;
mod record;
mod scoring;

pub use options::RunOptions;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use thorndike_agents::{EndedEpisode, Phases, Policy, Trainer};
use thorndike_envs::Supervisor;

use crate::checkpoint::{Checkpoints, Saving};
use crate::error::{Error, Result};
use crate::folder::{self, Locked};
use crate::logs::Logs;
use crate::progress::Progress;
use crate::{Every, Experiment, Status, Summary};
use opening::{Opening, Ready};
use record::{Record, Seconds};

/// Env steps between the points of a loss curve. Each is the mean since the one before.
const LOG_EVERY: u64 = 500;
const HISTOGRAMS_PER_RUN: u64 = 20;
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Runs an experiment into a folder. Bad settings are refused before anything is written.
pub fn train(experiment: &Experiment, options: &RunOptions) -> Result<Summary> {
    let began = Instant::now();
    let mut progress = Progress::new(experiment.steps, options.quiet, options.on_warning.clone());
    let supervisor = experiment.supervisor(progress.supervisor());
    let Ready { mut folder, trainer, mut record, warnings, logged_settings, is_all_saved } =
        match opening::open(experiment, options, &supervisor)? {
            Opening::Ready(ready) => *ready,
            Opening::AlreadyFinished(summary, warnings) => {
                warnings.iter().for_each(|warning| progress.warn(warning));
                return Ok(*summary);
            }
        };
    let mut experiment = experiment.clone();
    if record.began_in_format_1 {
        experiment.keep_format_1_evaluation();
    }
    let (experiment, resolved) = (&experiment, experiment.to_ron()?);
    let are_settings_logged = logged_settings.as_ref() == Some(&resolved);
    record.is_evaluation_due &= experiment.evaluation.every != Every::Never;
    let Seconds { training, evaluation, checkpoints, wall } = record.seconds;

    folder.remove(folder::SUMMARY)?;
    folder.replace(folder::EXPERIMENT, resolved.as_bytes())?;
    folder.reserve_room();
    progress.begin(trainer.steps(), &record.evaluation);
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
        supervisor,
        began,
        earlier_seconds: wall.max(training + evaluation + checkpoints),
        clock: now,
        last_save: (now, Duration::ZERO),
        has_warned_of_losses: false,
    };
    run.note_restarts(false);
    run.supervisor.allow_restarts(experiment.env_restarts.saturating_sub(run.record.env_restarts));
    let outcome = run.open_logs(are_settings_logged).and_then(|mut logs| {
        if is_all_saved {
            return logs.finish(run.trainer.steps(), Status::Finished).map(|()| Status::Finished);
        }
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
    folder: Locked,
    progress: Progress,
    supervisor: Supervisor,
    /// When this process took the run up, and the wall time that it had taken before.
    began: Instant,
    earlier_seconds: f64,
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
        let steps = self.trainer.steps();
        match self.record.best_policy.as_slice() {
            [] => self.folder.remove(folder::BEST_POLICY)?,
            best => self.folder.replace(folder::BEST_POLICY, best)?,
        }
        let warn = |warning| self.progress.warn(warning);
        let mut logs = Logs::open(&self.folder, steps, self.record.log_ends, warn)?;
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
                self.iterate()?;
            }
            let steps = self.trainer.steps();
            let passed = |interval: u64| steps / interval > before / interval;
            if is_caught_up {
                self.log_iteration(logs, passed)?;
                self.record.is_evaluation_due = match self.experiment.evaluation.every {
                    Every::Steps(interval) => steps >= total || passed(interval),
                    Every::AtEnd => steps >= total,
                    Every::Never => false,
                };
            }
            if self.record.is_evaluation_due {
                self.evaluate(logs)?;
            }

            let now = Instant::now();
            self.progress.advance(steps, now);
            self.options.on_progress.iter().for_each(|report| report(steps));
            let ending = match steps >= total && !self.record.is_evaluation_due {
                true => Some(Status::Finished),
                false => self.options.is_stopped().then_some(Status::Interrupted),
            };
            let (saved_at, took) = self.last_save;
            if ending.is_some() || self.experiment.checkpoint.is_due(passed, now - saved_at, took) {
                self.checkpoint(logs)?;
            } else if now - flushed_at >= FLUSH_EVERY {
                self.keep_folder_whole(logs)?;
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

    /// Records the faults that envs were restarted for.
    fn note_restarts(&mut self, is_evaluation: bool) {
        for fault in self.supervisor.take_restarts() {
            let (fault, record) = (fault.to_string(), &mut self.record);
            let place = if is_evaluation { "in the evaluation at" } else { "by" };
            // A traceback ends with what was raised, and is shown in full only the first time.
            let brief = match fault.split_once('\n') {
                Some((first, rest)) => format!("{first} ({})", rest.lines().last().unwrap_or("")),
                None => fault.clone(),
            };
            let (steps, allowed) = (self.trainer.steps(), self.experiment.env_restarts);
            record.inexact.push(format!("{place} step {steps}, an env was restarted: {brief}"));
            record.env_restarts = record.env_restarts.saturating_add(1);
            let (count, shown) =
                (record.env_restarts, if record.env_restarts == 1 { fault } else { brief });
            self.progress.warn(format_args!("env restart {count} of {allowed}: {shown}"));
        }
    }

    fn iterate(&mut self) -> Result<()> {
        self.snapshot = None;
        let iterated = self.trainer.iterate();
        if self.experiment.env_restarts > 0 {
            self.note_restarts(false);
        }
        iterated.map_err(|error| match (error, self.experiment.env_restarts) {
            (thorndike_agents::Error::Env(fault), 0) => Error::Failed(format!(
                "{fault}\nIf the env fails now and then, `env_restarts` lets a run go on."
            )),
            (thorndike_agents::Error::Env(fault), allowed) => {
                Error::Failed(format!("{fault}\nAll {allowed} `env_restarts` have been used."))
            }
            (other, _) => other.into(),
        })
    }

    fn checkpoint(&mut self, logs: &mut Logs) -> Result<()> {
        self.count_time(|seconds| &mut seconds.training);
        let (began, steps) = (self.clock, self.trainer.steps());
        let (_saving, policy) = (Saving::begin(), self.policy()?);
        self.keep_folder_whole(logs)?;
        self.record.log_ends = logs.sync()?;
        self.record.seconds.wall = self.earlier_seconds + self.began.elapsed().as_secs_f64();
        let losses = Checkpoints(&self.folder).save(
            steps,
            self.experiment.checkpoint.keep,
            &self.resolved,
            &policy,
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

    /// Flushes the logs. Follows the folder if it was moved, puts back what was removed from it, and
    /// fails if it is gone.
    fn keep_folder_whole(&mut self, logs: &mut Logs) -> Result<()> {
        if let Some(earlier) = self.folder.confirm()? {
            let [earlier, now] = [&earlier, &self.folder.path].map(|path| path.display());
            self.progress.warn(format_args!("{earlier} was moved, and the run goes on in {now}"));
        }
        logs.flush_into(&self.folder, |warning| self.progress.warn(warning))?;
        let best = (folder::BEST_POLICY, &self.record.best_policy[..]);
        for (name, bytes) in [(folder::EXPERIMENT, self.resolved.as_bytes()), best] {
            if !bytes.is_empty() && !self.folder.has(name)? {
                self.folder.replace(name, bytes)?;
            }
        }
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
        if self.experiment.evaluation.every == Every::Never {
            (self.record.last_score, self.record.evaluation) = Default::default();
        }
        // A folder that is gone is the cause of any write that failed.
        let confirmed = self.folder.confirm();
        let is_own = confirmed.is_ok();
        let outcome = confirmed.and(outcome);
        let (steps, Record { seconds, last_score, evaluation, inexact, env_restarts, .. }) =
            (self.trainer.steps(), self.record);
        let wall_seconds = || self.earlier_seconds + self.began.elapsed().as_secs_f64();
        let kept = self
            .checkpointed_steps
            .filter(|&steps| Checkpoints(&self.folder).has(steps))
            .map(|steps| format!("\nThe checkpoint of step {steps} is kept."));
        let mut summary = Summary {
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
            wall_seconds: wall_seconds(),
            steps_per_second: steps as f64 / seconds.training,
            return_mean: last_score.map(|score| score.mean),
            return_std: last_score.map(|score| score.std),
            evaluation,
            env_restarts,
            inexact,
            version: env!("CARGO_PKG_VERSION").into(),
            folder: self.folder.path.clone(),
        };
        self.folder.release_room();
        let save = |summary: &Summary| if is_own { summary.save(&self.folder) } else { Ok(()) };
        let mut saved = save(&summary);
        // Closing the envs may take long, or never end, so the summary does not wait for it.
        drop(self.trainer);
        if wall_seconds() - summary.wall_seconds > 0.05 {
            summary.wall_seconds = wall_seconds();
            saved = save(&summary);
        }
        match summary.error {
            Some(error) => Err(Error::Failed(error + &kept.unwrap_or_default())),
            None => saved.map(|()| summary),
        }
    }
}
