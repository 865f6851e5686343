//! A run that is going on: its iterations, logs and checkpoints.

use std::rc::Rc;
use std::time::{Duration, Instant};

use thorndike_agents::{EndedEpisode, Phases, Policy, Trainer};
use thorndike_envs::{Fault, SettingError, Supervisor};

use super::opening::{Ready, Start};
use super::record::{Record, Seconds};
use super::{Advance, RunOptions, branch};
use crate::checkpoint::{Checkpoints, Saving};
use crate::error::{RunError, RunResult};
use crate::folder::{self, Locked};
use crate::logs::Logs;
use crate::progress::Progress;
use crate::{Every, Experiment, Status};

/// Env steps between the points of a loss curve. Each is the mean since the one before.
const LOG_EVERY: u64 = 500;
const HISTOGRAMS_PER_RUN: u64 = 20;
const FLUSH_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Training {
    pub experiment: Experiment,
    resolved: String,
    pub options: RunOptions,
    pub trainer: Trainer,
    /// The policy as the last iteration left it, if anything has asked for it since.
    snapshot: Option<Rc<Policy>>,
    pub record: Record,
    pub folder: Locked,
    pub progress: Progress,
    pub supervisor: Supervisor,
    /// When this process took the run up, and the wall time that it had taken before.
    began: Instant,
    earlier_seconds: f64,
    /// Time up to this has been counted in the record.
    clock: Instant,
    /// When it ended, and how long it took.
    last_save: (Instant, Duration),
    flushed_at: Instant,
    pub checkpointed_steps: Option<u64>,
    /// The steps before this process's last advance.
    steps_before: Option<u64>,
    /// Whether the last advance stepped the envs, and did not only evaluate.
    pub has_iterated: bool,
    has_warned_of_losses: bool,
}

/// What is left to do once a run has been opened.
pub(super) struct Pending {
    are_settings_logged: bool,
    /// See [`Ready::is_all_saved`].
    pub is_all_saved: bool,
    /// A branch saves at once, so that it can be resumed without the run that it came from.
    pub needs_checkpoint: bool,
}

pub(super) enum Step {
    Advanced(Advance),
    Ended(Status),
}

impl Training {
    pub fn new(
        ready: Ready,
        start: Start,
        experiment: &Experiment,
        options: &RunOptions,
    ) -> RunResult<(Self, Pending)> {
        let Ready { mut folder, trainer, mut record, warnings, logged_settings, is_all_saved } =
            ready;
        let Start { began, mut progress, supervisor } = start;
        let mut experiment = experiment.clone();
        if record.began_in_format_1 {
            experiment.keep_format_1_evaluation();
        }
        let (resolved, steps) = (experiment.to_ron()?, trainer.steps());
        record.is_evaluation_due &= experiment.evaluation.every != Every::Never;
        let Seconds { training, evaluation, checkpoints, wall } = record.seconds;
        let new_branch = record.origin.as_ref().filter(|_| logged_settings.is_none());
        let pending = Pending {
            are_settings_logged: logged_settings.as_ref() == Some(&resolved),
            is_all_saved,
            needs_checkpoint: new_branch.is_some(),
        };

        new_branch.map_or(Ok(()), |origin| branch::mark(&folder, origin))?;
        folder.remove(folder::SUMMARY)?;
        folder.replace(folder::EXPERIMENT, resolved.as_bytes())?;
        folder.reserve_room();
        progress.begin(steps, &record.evaluation);
        warnings.iter().for_each(|warning| progress.warn(warning));

        let now = Instant::now();
        let mut run = Self {
            experiment,
            resolved,
            options: options.clone(),
            checkpointed_steps: Some(steps).filter(|_| logged_settings.is_some()),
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
            flushed_at: now,
            steps_before: None,
            has_iterated: false,
            has_warned_of_losses: false,
        };
        run.note_restarts(false);
        let restarts_left = run.experiment.env_restarts.saturating_sub(run.record.env_restarts);
        run.supervisor.allow_restarts(restarts_left);
        if logged_settings.is_some() && !run.record.is_evaluation_due {
            run.apply_stop(now);
        }
        Ok((run, pending))
    }

    /// Brings the logs and the best policy back to where the checkpoint left them.
    pub fn open_logs(&mut self, pending: &Pending) -> RunResult<Logs> {
        let steps = self.trainer.steps();
        match self.record.best_policy.as_slice() {
            [] => self.folder.remove(folder::BEST_POLICY)?,
            best => self.folder.replace(folder::BEST_POLICY, best)?,
        }
        let warn = |warning| self.progress.warn(warning);
        let mut logs = Logs::open(&self.folder, steps, self.record.log_ends, warn)?;
        if !pending.are_settings_logged {
            logs.settings(steps, &self.resolved, self.experiment.flatten()?)?;
        }
        if steps == 0 && self.checkpointed_steps.is_none() {
            logs.weights(0, &*self.policy()?)?;
        }
        Ok(logs)
    }

    /// Whether it is to take no more steps.
    pub fn is_at_end(&self) -> bool {
        self.record.stopped_by.is_some() || self.trainer.steps() >= self.experiment.steps
    }

    /// A checkpoint comes at the start of the next advance, so that it holds the caller's answer to
    /// this one. A signal adds nothing to the logs, so that a resumed run's are an unbroken one's.
    pub fn advance(&mut self, logs: &mut Logs) -> RunResult<Step> {
        self.clock = Instant::now();
        if let Some(status) = self.settle(logs)? {
            self.checkpoint(logs)?;
            return Ok(Step::Ended(status));
        }
        let before = *self.steps_before.insert(self.trainer.steps());
        self.has_iterated = !self.record.is_evaluation_due;
        if self.has_iterated {
            self.iterate()?;
            self.log_iteration(logs, before)?;
        }
        let (steps, is_evaluated) = (self.trainer.steps(), self.record.is_evaluation_due);
        if is_evaluated {
            self.evaluate(logs)?;
        }
        self.count_time(|seconds| &mut seconds.training);
        self.progress.advance(steps, self.clock);
        if let Some(report) = &self.options.on_progress {
            report(steps);
        }
        if self.record.is_evaluation_due {
            self.checkpoint(logs)?;
            return Ok(Step::Ended(Status::Interrupted));
        }
        self.apply_stop(self.clock);
        Ok(Step::Advanced(Advance { steps, is_evaluated, is_last: self.is_at_end() }))
    }

    /// Does what the last advance has made due. Gives how the run ends, if it ends here.
    fn settle(&mut self, logs: &mut Logs) -> RunResult<Option<Status>> {
        let steps = self.trainer.steps();
        if self.record.stopped_by.is_some() {
            self.log_means(logs, |_| true)?;
            self.record.is_evaluation_due = self.experiment.evaluation.every != Every::Never
                && self.record.evaluated_at != Some(steps);
            if self.record.is_evaluation_due {
                self.evaluate(logs)?;
            }
            let is_cut_short = self.record.is_evaluation_due;
            return Ok(Some(if is_cut_short { Status::Interrupted } else { Status::Finished }));
        }
        if self.is_at_end() && !self.record.is_evaluation_due {
            return Ok(Some(Status::Finished));
        }
        let Some(before) = self.steps_before else { return Ok(None) };
        let (saved_at, took) = self.last_save;
        let passed = |interval: u64| steps / interval > before / interval;
        if self.options.is_stopped() {
            return Ok(Some(Status::Interrupted));
        } else if self.experiment.checkpoint.is_due(passed, self.clock - saved_at, took) {
            self.checkpoint(logs)?;
        } else if self.clock - self.flushed_at >= FLUSH_EVERY {
            self.keep_folder_whole(logs)?;
        }
        Ok(None)
    }

    fn apply_stop(&mut self, now: Instant) {
        let (Experiment { stop, evaluation, .. }, record) = (&self.experiment, &self.record);
        let is_scored = record.best_return.is_some() && record.outdated_scoring.is_none();
        let score = stop.at_least.filter(|_| is_scored);
        let score =
            score.and_then(|_| record.evaluation.get(evaluation.deciding_figure()).copied());
        let since_best = if is_scored { record.evaluations_since_best } else { 0 };
        let met =
            stop.met(score, since_best, self.wall_seconds(now) - record.seconds_before_branch);
        self.record.stopped_by = self.record.stopped_by.or(met);
    }

    fn iterate(&mut self) -> RunResult<()> {
        self.snapshot = None;
        let iterated = self.trainer.iterate();
        if self.experiment.env_restarts > 0 {
            self.note_restarts(false);
        }
        iterated.map_err(|error| {
            let advice = match (&error, self.experiment.env_restarts) {
                (thorndike_agents::Error::Env(_), 0) => {
                    "\nIf the env fails now and then, `env_restarts` lets a run go on.".into()
                }
                (thorndike_agents::Error::Env(_), allowed) => {
                    format!("\nAll {allowed} `env_restarts` have been used.")
                }
                _ => String::new(),
            };
            RunError::from(error).failed(|error| format!("{error}{advice}"))
        })
    }

    fn log_iteration(&mut self, logs: &mut Logs, before: u64) -> RunResult<()> {
        for EndedEpisode { step, episode, .. } in self.trainer.episodes() {
            self.record.shown.log(logs, step, "charts/episodic_return", episode.total_reward)?;
            self.record.shown.log(logs, step, "charts/episodic_length", episode.length as f64)?;
            self.progress.episode(episode.total_reward);
        }
        let steps = self.trainer.steps();
        let is_last = steps >= self.experiment.steps;
        let is_due = |interval: u64| is_last || steps / interval > before / interval;
        self.record.is_evaluation_due = match self.experiment.evaluation.every {
            Every::Steps(interval) => is_due(interval),
            Every::AtEnd => is_last,
            Every::Never => false,
        };
        self.log_means(logs, is_due)
    }

    /// Logs what `is_due` by its interval, unless it has been logged at this step.
    fn log_means(&mut self, logs: &mut Logs, is_due: impl Fn(u64) -> bool) -> RunResult<()> {
        let steps = self.trainer.steps();
        if is_due(LOG_EVERY) && std::mem::replace(&mut self.record.means_at, steps) < steps {
            self.count_time(|seconds| &mut seconds.training);
            let Record { shown, seconds, .. } = &mut self.record;
            shown.log(logs, steps, "charts/SPS", (steps as f64 / seconds.training).round())?;
            let mut metrics = self.trainer.take_metrics();
            metrics.try_for_each(|metric| shown.log(logs, steps, &metric.tag, metric.mean))?;
        }
        if is_due(self.experiment.steps.div_ceil(HISTOGRAMS_PER_RUN))
            && std::mem::replace(&mut self.record.histograms_at, steps) < steps
        {
            logs.weights(steps, &*self.policy()?)?;
            let Phases { envs, acting, updating, .. } = self.trainer.phases();
            self.record.shown.log(logs, steps, "time/env_seconds", envs)?;
            self.record.shown.log(logs, steps, "time/acting_seconds", acting)?;
            self.record.shown.log(logs, steps, "time/updating_seconds", updating)?;
        }
        Ok(())
    }

    /// Records the faults that envs were restarted for.
    pub fn note_restarts(&mut self, is_evaluation: bool) {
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
            let repeats = match is_evaluation {
                true => {
                    "\nIt was in evaluation, where an env that goes through a list now plays its first cases again."
                }
                false => "",
            };
            self.progress.warn(format_args!("env restart {count} of {allowed}: {shown}{repeats}"));
        }
    }

    /// A new name is tried on a spare env, so that no checkpoint comes to hold one that fails.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> RunResult<()> {
        SettingError::check_range(name, value, -1e300..=1e300)
            .map_err(|error| error.within("parameters"))?;
        if !self.record.shown.parameters.contains_key(name) {
            let Experiment { env, wrappers, .. } = &self.experiment;
            let spare = self.experiment.envs(env, wrappers, &Supervisor::new(|_| {}));
            // Any other fault may only mean that there is no room for one more copy.
            if let Err(Fault::Setting(error)) = spare.parameter(name, value).spare()
                && error.path().starts_with("parameters")
            {
                return Err(error.into());
            }
        }
        self.trainer.set_parameter(name, value)?;
        self.record.shown.parameters.insert(name.into(), value);
        self.snapshot = None;
        Ok(())
    }

    pub fn checkpoint(&mut self, logs: &mut Logs) -> RunResult<()> {
        let (began, steps) = (Instant::now(), self.trainer.steps());
        self.clock = began;
        let (_saving, policy) = (Saving::begin(), self.policy()?);
        self.keep_folder_whole(logs)?;
        self.record.log_ends = logs.sync()?;
        self.record.seconds.wall = self.wall_seconds(Instant::now());
        let losses = Checkpoints(&self.folder).save(
            steps,
            self.experiment.checkpoint.keep,
            &self.resolved,
            &policy,
            &mut |state| self.record.state(&mut self.trainer, state),
        )?;
        if self.checkpointed_steps.replace(steps).is_none() {
            branch::unmark(&self.folder)?;
        }
        if !self.is_at_end() && !std::mem::replace(&mut self.has_warned_of_losses, true) {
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
    pub fn keep_folder_whole(&mut self, logs: &mut Logs) -> RunResult<()> {
        if let Some(earlier) = self.folder.confirm()? {
            let [earlier, now] = [&earlier, &self.folder.path].map(|path| path.display());
            self.progress.warn(format_args!("{earlier} was moved, and the run goes on in {now}"));
        }
        logs.flush_into(&self.folder, |warning| self.progress.warn(warning))?;
        self.flushed_at = self.clock;
        let best = (folder::BEST_POLICY, &self.record.best_policy[..]);
        for (name, bytes) in [(folder::EXPERIMENT, self.resolved.as_bytes()), best] {
            if !bytes.is_empty() && !self.folder.has(name)? {
                self.folder.replace(name, bytes)?;
            }
        }
        Ok(())
    }

    /// Histograms, an evaluation and a checkpoint that fall on one step share a snapshot.
    pub fn policy(&mut self) -> RunResult<Rc<Policy>> {
        match &self.snapshot {
            Some(policy) => Ok(Rc::clone(policy)),
            None => {
                Ok(Rc::clone(self.snapshot.insert(Rc::new(self.record.policy(&self.trainer)?))))
            }
        }
    }

    /// Adds the time since the last call to one of the totals.
    pub fn count_time(&mut self, total: fn(&mut Seconds) -> &mut f64) {
        let since = std::mem::replace(&mut self.clock, Instant::now());
        *total(&mut self.record.seconds) += (self.clock - since).as_secs_f64();
    }

    pub fn wall_seconds(&self, now: Instant) -> f64 {
        self.earlier_seconds + (now - self.began).as_secs_f64()
    }
}
