//! What a run came to.

use std::path::PathBuf;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::folder;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It took all of its steps.
    Finished,
    /// It was asked to stop.
    Interrupted,
    /// It met an error.
    Failed,
}

/// What a run came to. It is also the run's `summary.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub status: Status,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Env steps taken, summed over envs.
    pub steps: u64,
    /// Minibatches trained on.
    pub updates: u64,
    /// The time in the training loop with its logging, less evaluation and saving.
    pub train_seconds: f64,
    /// `steps / train_seconds`.
    pub steps_per_second: f64,
    /// The mean raw return of the last evaluation, if there was one.
    pub return_mean: Option<f64>,
    /// The standard deviation of those returns.
    pub return_std: Option<f64>,
    /// The version of Thorndike.
    pub version: &'static str,
    /// The run's folder.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Summary {
    pub(crate) fn save(&self) -> Result<()> {
        let json =
            serde_json::to_string_pretty(self).map_err(|error| Error::Failed(error.to_string()))?;
        folder::replace(&self.folder.join(folder::SUMMARY), format!("{json}\n").as_bytes())
    }
}
