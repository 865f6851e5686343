//! The summary of a run, whether or not it went well.

use std::time::Instant;

use super::record::{Record, Shown};
use super::training::Training;
use crate::checkpoint::Checkpoints;
use crate::error::{RunError, RunResult};
use crate::{Every, Status, Summary};

pub(super) struct Ended {
    pub summary: Summary,
    pub shown: Shown,
    pub error: Option<RunError>,
}

impl Training {
    /// Ends a run that could not begin.
    pub(super) fn fail(self, error: RunError) -> RunError {
        self.conclude(Err(error)).error.expect("it was given one")
    }

    /// Writes the summary, and closes the envs.
    pub(super) fn conclude(mut self, outcome: RunResult<Status>) -> Ended {
        if self.experiment.evaluation.every == Every::Never {
            (self.record.last_score, self.record.evaluation) = Default::default();
        }
        // A folder that is gone is the cause of any write that failed.
        let confirmed = self.folder.confirm();
        let is_own = confirmed.is_ok();
        let (steps, ended_at) = (self.trainer.steps(), Instant::now());
        let outcome = confirmed.and(outcome).map_err(|error| {
            error.failed(|error| format!("the run failed after {steps} steps: {error}"))
        });
        let wall_seconds = self.wall_seconds(ended_at);
        let Record { seconds, last_score, evaluation, inexact, shown, .. } = self.record;
        let status = *outcome.as_ref().unwrap_or(&Status::Failed);
        let mut summary = Summary {
            status,
            error: outcome.as_ref().err().map(ToString::to_string),
            stopped_by: self.record.stopped_by.filter(|_| status == Status::Finished),
            steps,
            updates: self.trainer.updates(),
            train_seconds: seconds.training,
            phase_seconds: self.trainer.phases(),
            evaluation_seconds: seconds.evaluation,
            checkpoint_seconds: seconds.checkpoints,
            wall_seconds,
            steps_per_second: if steps == 0 { 0.0 } else { steps as f64 / seconds.training },
            return_mean: last_score.map(|score| score.mean),
            return_std: last_score.map(|score| score.std),
            evaluation,
            env_restarts: self.record.env_restarts,
            inexact,
            from: self.record.origin,
            version: env!("CARGO_PKG_VERSION").into(),
            folder: self.folder.path.clone(),
        };
        self.folder.release_room();
        let save = |summary: &Summary| if is_own { summary.save(&self.folder) } else { Ok(()) };
        let mut saved = save(&summary);
        // Closing the envs may take long, or never end, so the summary does not wait for it.
        drop(self.trainer);
        let closing = ended_at.elapsed().as_secs_f64();
        if closing > 0.05 {
            summary.wall_seconds += closing;
            saved = save(&summary);
        }
        let kept = self
            .checkpointed_steps
            .filter(|&steps| Checkpoints(&self.folder).has(steps))
            .map(|steps| format!("\nThe checkpoint of step {steps} is kept."))
            .unwrap_or_default();
        let outcome = outcome.map_err(|error| error.failed(|error| format!("{error}{kept}")));
        Ended { summary, shown, error: outcome.and(saved).err() }
    }
}
