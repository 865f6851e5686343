//! What a run came to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use thorndike_agents::Phases;

use crate::error::{Error, Result, RunResult};
use crate::{Origin, StoppedBy, folder};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It took all of its steps, or was [stopped early](Summary::stopped_by).
    Finished,
    /// It was asked to pause, as by a signal, and can be resumed.
    Interrupted,
    /// It met an error.
    Failed,
}

/// What a run came to. It is also the run's `summary.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub status: Status,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What ended it, if it finished and a rule or its caller did.
    #[serde(default)]
    pub stopped_by: Option<StoppedBy>,
    /// Env steps taken, summed over envs.
    pub steps: u64,
    /// Minibatches trained on.
    pub updates: u64,
    /// The time in the training loop with its logging, less evaluation and checkpoints. A resumed
    /// run's includes the time up to its checkpoint.
    pub train_seconds: f64,
    /// The parts of `train_seconds`. The rest is logging.
    #[serde(default)]
    pub phase_seconds: Phases,
    /// The time spent on evaluation.
    #[serde(default)]
    pub evaluation_seconds: f64,
    /// The time spent on checkpoints.
    #[serde(default)]
    pub checkpoint_seconds: f64,
    /// All of the run's time, with making and closing its envs. A resumed run's includes the time
    /// up to its checkpoint.
    #[serde(default)]
    pub wall_seconds: f64,
    /// `steps / train_seconds`.
    pub steps_per_second: f64,
    /// The mean raw return of the last evaluation, if there was one.
    pub return_mean: Option<f64>,
    /// The standard deviation of those returns.
    pub return_std: Option<f64>,
    /// The last value of each `eval/` tag, without the prefix. Runs of version 0.1 have none.
    #[serde(default)]
    pub evaluation: BTreeMap<String, f64>,
    /// The faults of envs that the run survived.
    #[serde(default)]
    pub env_restarts: u64,
    /// For each resume that could not be exact, and each restart of an env, the reason. It is empty
    /// if the run is that of an unbroken one.
    #[serde(default)]
    pub inexact: Vec<String>,
    /// The run that it branched from, if any. Its steps, updates and times include that run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Origin>,
    /// The version of Thorndike.
    pub version: String,
    /// The run's folder.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Summary {
    /// Reads the summary of the run in `folder`. A run that is going on, or was killed, has none.
    pub fn load(folder: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = folder.as_ref().join(folder::SUMMARY);
        let summary = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice::<Self>(&bytes)?)),
        };
        summary
            .map(|summary| Some(Self { folder: folder.as_ref().to_owned(), ..summary }))
            .map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))
    }

    pub(crate) fn save(&self, run: &folder::Directory) -> RunResult<()> {
        let json =
            serde_json::to_string_pretty(self).map_err(|error| Error::Failed(error.to_string()))?;
        run.replace(folder::SUMMARY, format!("{json}\n").as_bytes())
    }
}
