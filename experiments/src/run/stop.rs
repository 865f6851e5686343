//! Ending a run before it has taken its steps.

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::Every;

/// Early stopping. The first of these to be met ends the run, which then counts as finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stop {
    /// An evaluation's `best_by` figure reaches this.
    pub at_least: Option<f64>,
    /// This many evaluations in a row have no strictly higher figure than the best before them.
    pub patience: Option<u64>,
    /// The run has taken this much wall time, over all of its resumes.
    pub seconds: Option<f64>,
}

/// What ended a run that finished early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoppedBy {
    /// [`Stop::at_least`].
    AtLeast,
    /// [`Stop::patience`].
    Patience,
    /// [`Stop::seconds`].
    Seconds,
    /// [`Run::stop`](crate::Run::stop).
    Caller,
}

impl Stop {
    /// `every` is when the run evaluates.
    pub(crate) fn check(&self, every: Every) -> Result<(), SettingError> {
        SettingError::check_range("at_least", self.at_least.unwrap_or(0.0), -1e300..=1e300)?;
        SettingError::check_range("patience", self.patience.unwrap_or(1), 1..)?;
        SettingError::check_positive("seconds", self.seconds.unwrap_or(1.0))?;
        let scored = [("at_least", self.at_least.is_some()), ("patience", self.patience.is_some())];
        match (scored.iter().find(|setting| setting.1), every) {
            (None, _) | (_, Every::Steps(_)) => Ok(()),
            (Some((name, _)), _) => Err(SettingError::new(
                name,
                format!("needs evaluations during the run, but `evaluation.every` is `{every:?}`"),
            )),
        }
    }

    /// `score` is the latest evaluation's, and `since_best` counts those since the best improved.
    pub(super) fn met(
        &self,
        score: Option<f64>,
        since_best: u64,
        seconds: f64,
    ) -> Option<StoppedBy> {
        if self.at_least.zip(score).is_some_and(|(least, score)| score >= least) {
            Some(StoppedBy::AtLeast)
        } else if self.patience.is_some_and(|patience| since_best >= patience) {
            Some(StoppedBy::Patience)
        } else {
            self.seconds.is_some_and(|most| seconds >= most).then_some(StoppedBy::Seconds)
        }
    }
}
