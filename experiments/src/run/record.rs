//! What a run knows beyond its trainer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thorndike_agents::{Policy, Trainer};
use thorndike_envs::{Snapshot, State};

use crate::error::RunResult;
use crate::logs::{LogEnds, Logs};
use crate::{Experiment, StoppedBy};

/// It is part of each checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub seconds: Seconds,
    pub last_score: Option<Score>,
    /// The last value of each `eval/` tag, without the prefix.
    #[serde(default)]
    pub evaluation: BTreeMap<String, f64>,
    /// The highest value so far of `evaluation.best_by`.
    pub best_return: Option<f64>,
    /// The file of the best policy, since the one in the folder may come from past the checkpoint.
    #[serde(skip)]
    pub best_policy: Vec<u8>,
    /// An evaluation that a signal or a fault cut short is the first thing that a resume does.
    pub is_evaluation_due: bool,
    /// Why the run may differ from an unbroken one.
    pub inexact: Vec<String>,
    pub log_ends: LogEnds,
    #[serde(default)]
    pub env_restarts: u64,
    /// Only that format lacks this field.
    #[serde(default = "yes")]
    pub began_in_format_1: bool,
    /// The evaluation settings that `best_return` was found under, while a resume has others. Their
    /// scores replace it only once they have given one, so a mistake in them loses nothing.
    #[serde(default)]
    pub outdated_scoring: Option<String>,
    /// Of the policy file that the last evaluation was played against.
    #[serde(default)]
    pub opponent_checksum: Option<u32>,
    /// Whether the checkpoint was written by a drop, which may have come in the middle of a caller's turn.
    #[serde(default)]
    pub was_dropped: bool,
    /// Those since `best_return` last rose.
    #[serde(default)]
    pub evaluations_since_best: u64,
    #[serde(default)]
    pub stopped_by: Option<StoppedBy>,
    /// The steps of the last evaluation, and of the last logged means and histograms.
    #[serde(default)]
    pub evaluated_at: Option<u64>,
    #[serde(default)]
    pub means_at: u64,
    #[serde(default)]
    pub histograms_at: u64,
    #[serde(default)]
    pub origin: Option<Origin>,
    /// The part of the wall time that `stop` does not count.
    #[serde(default)]
    pub seconds_before_branch: f64,
    #[serde(default)]
    pub shown: Shown,
}

/// Where a branch began.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The other run's folder, as it was named.
    pub run: String,
    /// The steps of its checkpoint.
    pub steps: u64,
    /// The settings that were otherwise up to there, and up to any earlier branching.
    pub history: String,
}

/// What a caller's loop can read back, and so must find again after a resume.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shown {
    /// The last value of each tag.
    pub metrics: BTreeMap<String, f64>,
    /// The env parameters and the states that the caller has set.
    pub parameters: BTreeMap<String, f64>,
    pub kept: BTreeMap<String, Snapshot>,
}

impl Shown {
    pub fn log(&mut self, logs: &mut Logs, step: u64, tag: &str, value: f64) -> RunResult<()> {
        match self.metrics.get_mut(tag) {
            Some(last) => *last = value,
            None => drop(self.metrics.insert(tag.into(), value)),
        }
        logs.scalar(step, tag, value)
    }
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Seconds {
    pub training: f64,
    pub evaluation: f64,
    pub checkpoints: f64,
    /// Everything, up to the last checkpoint.
    #[serde(default)]
    pub wall: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Score {
    pub mean: f64,
    pub std: f64,
    /// Whether some episode reached `evaluation.max_episode_steps`.
    pub was_cut: bool,
}

impl Record {
    /// The whole state of a run.
    pub fn state(
        &mut self,
        trainer: &mut Trainer,
        state: &mut State<'_>,
    ) -> Result<(), thorndike_agents::Error> {
        state.value("run", self)?;
        state.list("best_policy", &mut self.best_policy)?;
        trainer.state(state)
    }

    /// The trainer's policy, with the env parameters that it is to be scored under.
    pub fn policy(&self, trainer: &Trainer) -> RunResult<Policy> {
        let with = |policy: Policy, (name, value): (&String, &f64)| {
            policy.with_env_parameter(name, *value)
        };
        Ok(self.shown.parameters.iter().fold(trainer.policy()?, with))
    }

    /// Has the best policy, and `stop`, go by later evaluations alone.
    pub fn forget_scores(&mut self) {
        (self.best_return, self.evaluations_since_best, self.evaluated_at) = (None, 0, None);
        self.evaluation.clear();
        self.outdated_scoring = None;
    }

    /// A branch has logs, scores and a best policy of its own.
    pub fn for_branch(mut self, origin: Origin) -> Self {
        self.forget_scores();
        let Seconds { training, evaluation, checkpoints, wall } = self.seconds;
        Self {
            origin: Some(origin),
            seconds_before_branch: wall.max(training + evaluation + checkpoints),
            last_score: None,
            best_policy: Vec::new(),
            log_ends: LogEnds::default(),
            env_restarts: 0,
            stopped_by: None,
            ..self
        }
    }

    /// Records why the run may differ from an unbroken one from `steps` on, and gives the warnings.
    /// `version` wrote the checkpoint, under the `earlier` settings.
    pub fn note_losses(
        &mut self,
        mut losses: Vec<String>,
        version: &str,
        earlier: &Experiment,
        now: &Experiment,
        steps: u64,
    ) -> Vec<String> {
        if version != env!("CARGO_PKG_VERSION") {
            losses.push(format!("version {} wrote the checkpoint", version.escape_debug()));
        }
        if std::mem::take(&mut self.was_dropped) {
            let loss = "the `Run` was dropped without `finish`, so its caller's state may be a turn behind";
            losses.push(loss.into());
        }
        if earlier.device != now.device {
            losses.push(format!("the checkpoint was trained on {:?}", earlier.device));
        }
        self.inexact.extend(losses.iter().map(|loss| format!("at step {steps}, {loss}")));
        let warning = "the run may not go on exactly as an unbroken one would";
        losses.iter().map(|loss| format!("{warning}: {loss}")).collect()
    }
}
