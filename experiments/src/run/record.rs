//! What a run knows beyond its trainer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thorndike_agents::Trainer;
use thorndike_envs::State;

use crate::logs::LogEnds;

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
}
