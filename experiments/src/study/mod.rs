//! Many runs: sweeping over settings, and comparing what came of them.

use thorndike_agents::Registry;

use crate::error::Result;

/// The commands that work on many runs.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    /// Gives the exit status.
    pub fn run(self, _: &Registry) -> Result<u8> {
        match self {}
    }
}
