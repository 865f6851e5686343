//! The arguments that choose an experiment and change it.

use std::path::PathBuf;

use thorndike_agents::Registry;

use crate::error::{Error, Result};
use crate::file::Override;
use crate::{Experiment, bundled};

#[derive(Debug, clap::Args)]
pub(super) struct Choice {
    /// A RON file, or the name of a bundled one
    pub experiment: PathBuf,
    /// Replaces the file's seed
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<String>,
    /// Replaces or adds a setting; VALUE is RON
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

impl Choice {
    /// Runs `work` on the experiment. A setting that it refuses is shown at its place in the file.
    pub fn with<R>(
        &self,
        registry: &Registry,
        work: impl FnOnce(&Experiment) -> Result<R>,
    ) -> Result<R> {
        let mut document = bundled::find(&self.experiment)?;
        document.apply::<Experiment>(&self.overrides()?, registry)?;
        work(&document.read(registry)?).map_err(|error| match error {
            Error::Setting(error) => document.locate(&error),
            other => other,
        })
    }

    fn overrides(&self) -> Result<Vec<Override>> {
        let parse =
            |assignment: &String| Override::parse(&format!("--set {assignment}"), assignment);
        let mut overrides = self.set.iter().map(parse).collect::<Result<Vec<_>>>()?;
        if let Some(seed) = &self.seed {
            if overrides.iter().any(|edit| edit.sets("seed")) {
                return Err(Error::Input("give --seed or --set seed=N, not both".into()));
            }
            overrides.push(Override::parse(&format!("--seed {seed}"), &format!("seed={seed}"))?);
        }
        Ok(overrides)
    }
}
