//! When a run's state is saved.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

/// When the run's whole state is saved. It is also saved when the run finishes or is stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The interval between checkpoints; `Auto` by default.
    pub every: CheckpointInterval,
    /// How many of the newest are kept; 2 by default, so that a damaged one can be passed over.
    pub keep: usize,
}

/// The time from one checkpoint to the next. Each comes at the end of an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CheckpointInterval {
    /// A minute, or a hundred times as long as the last save took if that is longer.
    Auto,
    /// This long after the end of the last save.
    Seconds(f64),
    /// Each time that the env steps pass a multiple of this.
    Steps(u64),
    /// Only when the run finishes or is stopped.
    AtEnd,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { every: CheckpointInterval::Auto, keep: 2 }
    }
}

impl Checkpoint {
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        match self.every {
            CheckpointInterval::Seconds(seconds) => SettingError::check_positive("every", seconds)?,
            CheckpointInterval::Steps(steps) => SettingError::check_range("every", steps, 1..)?,
            CheckpointInterval::Auto | CheckpointInterval::AtEnd => {}
        }
        SettingError::check_range("keep", self.keep, 1..)
    }

    /// `passed` says whether the last iteration passed a multiple of some number of steps.
    pub(crate) fn is_due(
        &self,
        passed: impl Fn(u64) -> bool,
        since_last: Duration,
        last_took: Duration,
    ) -> bool {
        match self.every {
            CheckpointInterval::Auto => since_last >= Duration::from_secs(60).max(100 * last_took),
            CheckpointInterval::Seconds(seconds) => since_last.as_secs_f64() >= seconds,
            CheckpointInterval::Steps(steps) => passed(steps),
            CheckpointInterval::AtEnd => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_a_slow_save_puts_off_the_next() {
        let due = |since_last, last_took| {
            let [since_last, last_took] = [since_last, last_took].map(Duration::from_secs_f64);
            Checkpoint::default().is_due(|_| true, since_last, last_took)
        };
        assert!(!due(59.0, 0.01) && due(60.0, 0.01));
        assert!(!due(2999.0, 30.0) && due(3000.0, 30.0));
    }
}
