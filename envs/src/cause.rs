//! Keeping an env's own error beside the text that reports it.

use std::error::Error;
use std::fmt::Display;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::EnvError;

/// An error's [`Error::source`]. Errors are compared by their text, so any two of these are equal.
#[derive(Clone, Debug)]
pub struct Source(Arc<dyn Error + Send + Sync>);

impl From<EnvError> for Source {
    fn from(error: EnvError) -> Self {
        Self(error.into())
    }
}

impl Deref for Source {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

// It is only ever read.
impl UnwindSafe for Source {}
impl RefUnwindSafe for Source {}

/// Why an env failed. The text may say where, and the source is what the env returned.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Cause {
    pub text: String,
    pub source: Source,
}

impl Cause {
    pub fn of(error: impl Into<EnvError>) -> Self {
        match error.into().downcast() {
            Ok(cause) => *cause,
            Err(error) => Self { text: error.to_string(), source: error.into() },
        }
    }

    /// Puts `place` and a colon before the text.
    pub fn at(self, place: impl Display) -> Self {
        Self { text: format!("{place}: {}", self.text), ..self }
    }
}
