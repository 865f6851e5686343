//! Why a run was refused or failed.

use std::error::Error as StdError;
use std::path::Path;
use std::{fmt, io};

use thorndike_envs::{Fault, SettingError};

/// Why a run was refused or failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used. No work was done.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A file, a folder or an argument cannot be used. No work was done.
    #[error("{0}")]
    Input(String),
    /// Something went wrong while running.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The exit status that the commands give: 2 for a refusal, and 1 for a failure.
    pub fn exit_status(&self) -> u8 {
        if matches!(self, Self::Failed(_)) { 1 } else { 2 }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| RunError::writing(path)(error).into()
    }
}

impl From<thorndike_agents::Error> for Error {
    fn from(error: thorndike_agents::Error) -> Self {
        RunError::from(error).into()
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        RunError::from(fault).into()
    }
}

/// An [`Error`] that keeps what caused it, such as an env's own error or an [`io::Error`].
#[derive(Debug)]
pub struct RunError {
    error: Error,
    cause: Option<Box<dyn StdError + Send + Sync>>,
}

impl RunError {
    /// Whether it is a refusal or a failure, with the whole message.
    pub fn kind(&self) -> &Error {
        &self.error
    }

    /// The first error of this type among its sources.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        let mut sources = std::iter::successors(self.source(), |&error| error.source());
        sources.find_map(|error| error.downcast_ref())
    }

    pub(crate) fn input(cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::from(Error::Input(cause.to_string())).caused_by(cause)
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            let problem = format!("cannot write {}: {error}", path.display());
            Self::from(Error::Failed(problem)).caused_by(error)
        }
    }

    pub(crate) fn caused_by(self, cause: impl StdError + Send + Sync + 'static) -> Self {
        Self { cause: Some(Box::new(cause)), ..self }
    }

    /// A failure with the same cause, whose message is made from this one.
    pub(crate) fn failed(self, message: impl FnOnce(&Error) -> String) -> Self {
        Self { error: Error::Failed(message(&self.error)), ..self }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl StdError for RunError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        error.error
    }
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        match error {
            Error::Setting(error) => error.into(),
            error => Self { error, cause: None },
        }
    }
}

impl From<SettingError> for RunError {
    fn from(error: SettingError) -> Self {
        Self { error: Error::Setting(error.clone()), cause: Some(Box::new(error)) }
    }
}

impl From<Fault> for RunError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Setting(error) => error.into(),
            other => Self::from(Error::Failed(other.to_string())).caused_by(other),
        }
    }
}

impl From<thorndike_agents::Error> for RunError {
    fn from(error: thorndike_agents::Error) -> Self {
        match error {
            thorndike_agents::Error::Setting(error) => error.into(),
            thorndike_agents::Error::Env(fault) => fault.into(),
            other => Self::from(Error::Failed(other.to_string())).caused_by(other),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
pub(crate) type RunResult<T> = Result<T, RunError>;
