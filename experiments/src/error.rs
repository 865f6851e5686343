//! Why a run was refused or failed.

use std::io;
use std::path::Path;

use thorndike_envs::SettingError;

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
        move |error| Self::Failed(format!("cannot write {}: {error}", path.display()))
    }
}

impl From<thorndike_agents::Error> for Error {
    fn from(error: thorndike_agents::Error) -> Self {
        match error {
            thorndike_agents::Error::Setting(error) => Self::Setting(error),
            thorndike_agents::Error::Env(fault) => fault.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<thorndike_envs::Fault> for Error {
    fn from(fault: thorndike_envs::Fault) -> Self {
        match fault {
            thorndike_envs::Fault::Setting(error) => Self::Setting(error),
            other => Self::Failed(other.to_string()),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
