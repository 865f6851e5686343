//! What can be done with a run's policy: scoring, recording and exporting it.

mod last_picture;
mod recording;
mod released;

pub use recording::Recording;

use std::path::{Path, PathBuf};

use thorndike_agents::{OnnxOptions, Policy, Registry, Scores};
use thorndike_envs::Supervisor;

use crate::error::{Error, Result};
use crate::file::Document;
use crate::{Experiment, damage, folder, load_policy};

/// One of a run's two policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// That of its last checkpoint.
    Last,
    /// That of its best evaluation.
    Best,
}

/// A policy, with the experiment that trained it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// Its `env`, `wrappers`, `parameters`, `seed` and `evaluation` decide which episodes are played.
    pub experiment: Experiment,
    /// It runs on the CPU, wherever it was trained.
    pub policy: Policy,
    run: PathBuf,
}

impl Trained {
    /// Reads from a run's folder. The run may still be going on.
    pub fn open(run: impl AsRef<Path>, which: Which, registry: &Registry) -> Result<Self> {
        let run = run.as_ref();
        let read = || {
            let file = policy_file_of(run, which)?;
            let document = Document::load(&run.join(folder::EXPERIMENT))?;
            let mut experiment: Experiment = document.read(registry)?;
            // A run writes every setting out, so only one of format 1 lacks this.
            if document.part("evaluation").is_some_and(|it| it.part("num_envs").is_none()) {
                experiment.keep_format_1_evaluation();
            }
            let policy = released::with_value(load_policy(file, registry)?, &document, registry);
            Ok(Self { experiment, policy, run: run.into() })
        };
        read().map_err(|error| damage::with_remedy(error, run))
    }

    /// Plays the experiment's evaluation. Unless that was changed, these are the run's own episodes.
    pub fn evaluate(&self) -> Result<Scores> {
        let Self { experiment, policy, .. } = self;
        experiment.check_envs()?;
        experiment.player(policy, 1)?;
        let supervisor = experiment.supervisor(Supervisor::default());
        let envs = experiment.evaluation_envs(policy, &supervisor)?;
        let scores = experiment.start_evaluation(policy, || envs.start());
        let scores = scores.and_then(|envs| experiment.score(policy, envs, |_| true));
        for (number, fault) in (1..).zip(supervisor.take_restarts()) {
            supervisor
                .warn(format_args!("env restart {number} of {}: {fault}", experiment.env_restarts));
        }
        Ok(scores?)
    }

    /// Writes [`Policy::to_onnx`] to a file.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        self.export_onnx_with(path, &OnnxOptions::default())
    }

    /// Writes [`Policy::to_onnx_with`] to a file.
    pub fn export_onnx_with(&self, path: impl AsRef<Path>, options: &OnnxOptions) -> Result<()> {
        write_onnx(&self.policy, &self.run, path.as_ref(), options)
    }
}

/// Exports a run's policy without building its experiment, so `registry` need know only its layers.
pub(crate) fn export_onnx(
    run: &Path,
    which: Which,
    registry: &Registry,
    path: &Path,
    options: &OnnxOptions,
) -> Result<()> {
    let policy = policy_file_of(run, which).and_then(|file| load_policy(file, registry));
    let mut policy = policy.map_err(|error| damage::with_remedy(error, run))?;
    if let Ok(experiment) = Document::load(&run.join(folder::EXPERIMENT)) {
        policy = released::with_value(policy, &experiment, registry);
    }
    write_onnx(&policy, run, path, options)
}

/// The path of one of a run's policies, if the folder is a run's and has it.
fn policy_file_of(run: &Path, which: Which) -> Result<PathBuf> {
    let (file, when) = match which {
        Which::Last => (folder::POLICY, "checkpoint"),
        Which::Best => (folder::BEST_POLICY, "evaluation"),
    };
    let problem = if !run.join(folder::EXPERIMENT).exists() {
        format!("is not a run's folder: there is no {} in it", folder::EXPERIMENT)
    } else if !run.join(file).exists() {
        format!("has no {file}, which a run writes at its first {when}")
    } else {
        return Ok(run.join(file));
    };
    Err(Error::Input(format!("{} {problem}", run.display())))
}

fn write_onnx(policy: &Policy, run: &Path, path: &Path, options: &OnnxOptions) -> Result<()> {
    let refuse = |error| Error::Input(format!("cannot export the policy: {error}"));
    write(run, path, || policy.to_onnx_with(options).map_err(refuse))
}

/// The path is checked before the work. It is written through, since it may be a link or a pipe.
fn write(run: &Path, path: &Path, contents: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
    folder::check_output(path, [run])?;
    std::fs::write(path, contents()?).map_err(Error::writing(path))
}
