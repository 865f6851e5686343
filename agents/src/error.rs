//! Why an agent could not be built or could not go on.

use std::ops::Deref;
use std::panic::AssertUnwindSafe;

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
    /// An error of a user's own type, made by [`Error::custom`].
    #[error("{}", .0.to_string())]
    Custom(#[source] CustomError),
}

/// The error inside [`Error::Custom`]. It dereferences to it, so `downcast_ref` finds its type.
#[derive(Debug)]
pub struct CustomError(AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>);

impl CustomError {
    /// The error itself.
    pub fn into_inner(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.0.0
    }
}

impl Deref for CustomError {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &**self.0
    }
}

impl Error {
    /// Wraps any error. It keeps its message, and is this one's [`source`](std::error::Error::source).
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Custom(CustomError(AssertUnwindSafe(error.into())))
    }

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
