//! Why an agent could not be built or could not go on.

use thorndike_envs::{Fault, SettingError, StateError};

/// Why an agent could not be built or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// An env failed.
    #[error(transparent)]
    Env(#[from] Fault),
    /// State could not be saved or loaded.
    #[error(transparent)]
    State(#[from] StateError),
    /// A tensor operation failed.
    #[error(transparent)]
    Engine(#[from] thorndike_engine::Error),
    /// A loss or a weight is no longer a finite number.
    #[error(
        "training diverged: {what} is {value}; try a lower learning rate, `max_grad_norm`, or \
         smaller rewards and observations"
    )]
    #[non_exhaustive]
    Diverged {
        /// Which number.
        what: String,
        /// NaN or an infinity.
        value: f64,
    },
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// If this is about a setting, names it as a part of the field `parent`.
    #[must_use]
    pub fn within(self, parent: impl std::fmt::Display) -> Self {
        match self {
            Self::Setting(error) => Self::Setting(error.within(parent)),
            other => other,
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
