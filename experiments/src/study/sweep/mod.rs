//! A sweep: one experiment over seeds, a grid and a random search.

mod check;
mod display;
mod file;
mod jobs;
mod local;
mod names;
mod plan;
mod queue;
mod sample;
mod sbatch;
mod slurm;

pub(super) use plan::Plan;
pub use slurm::Slurm;
pub(super) use slurm::{JOB_COMMAND, run_job};

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use thorndike_agents::Registry;

use super::outcome::tally;
use super::{Outcome, RunState};
use crate::Experiment;
use crate::error::{Error, Result};
use crate::file::Document;
use plan::Planned;

/// The configurations of a sweep file, each to be trained with each of its seeds.
pub struct Sweep {
    configurations: Vec<Configuration>,
    seeds: Vec<u64>,
    registry: Registry,
}

struct Configuration {
    /// The settings that the sweep varies. It is empty if there are none.
    label: String,
    stem: String,
    /// Gives errors their places, in the sweep file or the experiment's.
    document: Document,
    /// Only for reading. What builds an env takes [`Sweep::experiment`].
    experiment: Experiment,
    resolved: String,
}

/// Where a sweep goes and how it is run. None of this changes its results.
#[derive(Clone, Debug)]
#[must_use]
pub struct SweepOptions {
    out: PathBuf,
    jobs: Option<NonZeroUsize>,
    quiet: bool,
    stop: Arc<AtomicBool>,
}

impl SweepOptions {
    /// `out` gets a folder for each run. Runs that it holds already are skipped or resumed.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: out.into(), jobs: None, quiet: false, stop: Arc::default() }
    }

    /// The most runs at a time. By default it is as many as the cores hold, or as Slurm starts.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Shows no progress.
    pub fn quiet(self, quiet: bool) -> Self {
        Self { quiet, ..self }
    }

    /// Once `flag` is set, runs stop at a checkpoint and no more start. Slurm's jobs go on.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

/// Where a sweep stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SweepReport {
    /// The sweep's folder, where it now is.
    pub folder: PathBuf,
    /// Every run, seed after seed.
    pub runs: Vec<Outcome>,
    /// How many of them had finished earlier.
    pub skipped: usize,
    /// The ids of the Slurm job arrays that have yet to end.
    pub queued: Vec<String>,
    /// The folder with the output of the Slurm jobs, if there were any.
    pub slurm_logs: Option<PathBuf>,
}

impl SweepReport {
    /// Whether nothing failed, and nothing is left to do.
    pub fn all_finished(&self) -> bool {
        self.runs.iter().all(|run| run.state == RunState::Finished)
    }

    /// The places in `runs` of those that have not finished.
    fn pending(&self) -> Vec<usize> {
        (0..self.runs.len()).filter(|&index| self.runs[index].state != RunState::Finished).collect()
    }
}

impl Sweep {
    /// Reads a sweep file and its experiment. Ranges are checked when it is run.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        file::load(path.as_ref(), registry)
    }

    /// Where the runs stand, by their summaries.
    fn survey(&self, out: &Path) -> SweepReport {
        let plan = self.plan();
        let runs = plan.runs().map(|run| {
            let steps = self.configurations[run.configuration].experiment.steps;
            Outcome::load(&out.join(&run.name), run.seed, steps)
        });
        let (runs, folder): (Vec<_>, _) = (runs.collect(), out.to_owned());
        SweepReport { folder, skipped: tally(&runs)[0], runs, queued: Vec::new(), slurm_logs: None }
    }

    fn plan(&self) -> Plan {
        let planned = self.configurations.iter().map(|configuration| Planned {
            stem: configuration.stem.clone(),
            experiment: configuration.resolved.clone(),
        });
        Plan::new(self.seeds.clone(), planned.collect())
    }

    /// Of the run at this place in the plan.
    fn configuration_of(&self, index: usize) -> &Configuration {
        &self.configurations[index % self.configurations.len()]
    }

    /// One run's, read afresh. An env's settings may hold on to what it starts, as Gymnasium's do
    /// to Python, and that must neither pile up nor pass from one run to the next.
    fn experiment(&self, of: &Configuration, seed: u64, cores: usize) -> Result<Experiment> {
        Ok(Experiment { seed, cores: Some(cores), ..of.document.read(&self.registry)? })
    }

    /// The most cores that any configuration asks for by its `threads` or `workers`, or else 1.
    fn cores_per_run(&self) -> usize {
        let experiments = self.configurations.iter().map(|configuration| &configuration.experiment);
        let workers =
            |experiment: &Experiment| experiment.workers.map(|most| most.min(experiment.num_envs));
        experiments
            .flat_map(|experiment| [experiment.threads, workers(experiment)])
            .flatten()
            .fold(1, usize::max)
    }
}

fn in_configuration(label: &str, error: Error) -> Error {
    match error {
        _ if label.is_empty() => error,
        Error::Failed(error) => Error::Failed(format!("{error}\n  in the configuration {label}")),
        _ => Error::Input(format!("{error}\n  in the configuration {label}")),
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = self.configurations.iter().map(|each| &each.label).collect();
        f.debug_struct("Sweep")
            .field("configurations", &labels)
            .field("seeds", &self.seeds)
            .finish()
    }
}
