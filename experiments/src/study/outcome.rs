//! Where one run of many stands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::{Status, Summary, folder};

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// It took all of its steps, or was stopped early.
    Finished,
    /// It met an error.
    Failed,
    /// It is going on, was interrupted, or was killed.
    Unfinished,
    /// A sweep plans it.
    NotStarted,
}

/// Where one run stands.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's folder.
    #[serde(serialize_with = "as_text")]
    pub folder: PathBuf,
    /// The run's seed.
    pub seed: u64,
    /// How far it has come.
    pub state: RunState,
    /// The mean return of the last evaluation, if the run finished and had one.
    pub return_mean: Option<f64>,
    /// The last value of each `eval/` tag, without the prefix, if the run finished.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub evaluation: BTreeMap<String, f64>,
    /// Why it failed, if it did, or which of its files cannot be read.
    pub error: Option<String>,
    /// The env steps that it finished with.
    #[serde(skip)]
    pub(super) steps: u64,
}

impl Outcome {
    /// Of a run that is to take `steps`. One that took all of fewer is yet to be extended.
    pub(super) fn load(folder: &Path, seed: u64, steps: u64) -> Self {
        let mut outcome = Self::new(folder, seed, RunState::Unfinished);
        match Summary::load(folder) {
            Ok(Some(summary)) => return Self::of(summary, seed, steps),
            Ok(None) if folder.join(folder::EXPERIMENT).exists() || folder::is_run(folder) => {}
            Ok(None) => outcome.state = RunState::NotStarted,
            Err(error) => outcome.error = Some(error.to_string()),
        }
        outcome
    }

    pub(super) fn of(summary: Summary, seed: u64, steps: u64) -> Self {
        let new = |state| Self::new(&summary.folder, seed, state);
        match summary.status {
            Status::Finished if summary.steps >= steps || summary.stopped_by.is_some() => Self {
                return_mean: summary.return_mean,
                evaluation: summary.evaluation,
                steps: summary.steps,
                ..new(RunState::Finished)
            },
            Status::Failed => Self { error: summary.error, ..new(RunState::Failed) },
            _ => new(RunState::Unfinished),
        }
    }

    pub(super) fn new(folder: &Path, seed: u64, state: RunState) -> Self {
        Self {
            folder: folder.to_owned(),
            seed,
            state,
            return_mean: None,
            evaluation: BTreeMap::new(),
            error: None,
            steps: 0,
        }
    }
}

/// The numbers of runs that finished, that failed, and that did neither.
pub(super) fn tally(outcomes: &[Outcome]) -> [usize; 3] {
    let [finished, failed] = [RunState::Finished, RunState::Failed]
        .map(|state| outcomes.iter().filter(|outcome| outcome.state == state).count());
    [finished, failed, outcomes.len() - finished - failed]
}

/// `1 run` or `2 runs`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Serde refuses a path that is not Unicode.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
