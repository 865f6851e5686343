//! `sweep` and `compare` on the command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use thorndike_agents::Registry;

use super::compare::{RETURN, XAxis};
use super::outcome::{counted, tally};
use super::sweep::{JOB_COMMAND, run_job};
use super::{RunState, Slurm, Sweep, SweepOptions, SweepReport, compare_by};
use crate::Status;
use crate::cli::{Signals, print, program_path, program_word, shell_word};
use crate::error::{Error, Result};
use crate::progress::say;

const SWEEP_EXAMPLES: &str = r#"A sweep file:
  Sweep(
      experiment: "dqn",
      seeds: [1, 2, 3, 4, 5],
      grid: {"agent.double": [false, true]},
      sample: {"agent.optimizer.lr": LogUniform(1e-4, 1e-2)}, trials: 8,
  )

Examples:
  thorndike sweep sweep.ron --out runs/double
  thorndike sweep sweep.ron --out runs/double --slurm --wait -- --time=2:00:00 --mem=4G"#;

const COMPARE_EXAMPLES: &str = "Examples:
  thorndike compare runs/double --plot curves.svg
  thorndike compare runs/reach --metric success_rate
  thorndike compare runs/baseline runs/new --json";

/// The commands that work on many runs.
#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    Sweep(SweepArguments),
    Compare(CompareArguments),
    /// Trains one run of a sweep, as a Slurm job does
    #[command(name = JOB_COMMAND, hide = true)]
    Job {
        out: PathBuf,
        index: usize,
        cores: NonZeroUsize,
    },
}

/// Trains over seeds, a grid and a random search. Run again, it skips what finished and resumes the rest
#[derive(Debug, Args)]
#[command(after_help = SWEEP_EXAMPLES)]
pub(crate) struct SweepArguments {
    /// A RON file
    sweep: PathBuf,
    /// Gets a folder for each run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The most runs at a time [default: as many as the cores hold, or as Slurm starts]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Checks every configuration and lists the runs, but starts none
    #[arg(long, conflicts_with = "slurm")]
    dry_run: bool,
    /// Submits the runs as a Slurm job array. DIR and this program must be on a shared file system
    #[arg(long)]
    slurm: bool,
    /// Waits until the Slurm jobs have ended
    #[arg(long, requires = "slurm")]
    wait: bool,
    /// Shows no progress
    #[arg(long, short)]
    quiet: bool,
    /// Passed to sbatch
    #[arg(last = true, requires = "slurm", value_name = "SBATCH_ARGS")]
    sbatch: Vec<OsString>,
}

/// Groups runs by their settings, and says how well each group did and how sure that is
#[derive(Debug, Args)]
#[command(after_help = COMPARE_EXAMPLES)]
pub(crate) struct CompareArguments {
    /// Runs, or folders of runs. Each group is tested against the first
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The eval/ tag that scores a run, with or without its prefix
    #[arg(long, value_name = "TAG", default_value = RETURN)]
    metric: String,
    /// Draws the learning curves into an SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Draws them against seconds of training, in place of env steps
    #[arg(long, requires = "plot")]
    seconds: bool,
    /// Prints JSON in place of the table
    #[arg(long)]
    json: bool,
}

impl Command {
    /// Gives the exit status.
    pub fn run(self, registry: &Registry) -> Result<u8> {
        match self {
            Self::Sweep(arguments) => arguments.run(registry),
            Self::Compare(arguments) => arguments.run(registry),
            Self::Job { out, index, cores } => {
                let signals = Signals::watch()?;
                let summary = run_job(&out, index, cores, signals.stop_flag(), registry)?;
                Ok(if summary.status == Status::Finished { 0 } else { signals.exit_status() })
            }
        }
    }
}

impl SweepArguments {
    fn run(&self, registry: &Registry) -> Result<u8> {
        let sweep = Sweep::load(&self.sweep, registry)?;
        let options = SweepOptions::new(&self.out).quiet(self.quiet);
        let options = if let Some(jobs) = self.jobs { options.jobs(jobs) } else { options };
        if self.dry_run {
            return print(listing(&sweep.check(&options)?));
        }
        let signals = Signals::watch()?;
        let options = options.stop_when(signals.stop_flag());
        let report = if self.slurm {
            let program = program_path()
                .map_err(|error| Error::Failed(format!("cannot find this program: {error}")))?;
            sweep.submit(&options, &Slurm::new(program).arguments(&self.sbatch).wait(self.wait))?
        } else {
            sweep.run(&options)?
        };
        // All of this is in the sweep's folder too, so a closed stdout loses nothing.
        let _ = print(Self::closing_words(&report));
        let stopped = signals.stop_flag().load(std::sync::atomic::Ordering::Relaxed);
        if report.queued.is_empty() {
            let notable =
                |state| state == RunState::Failed || !stopped && state != RunState::Finished;
            for run in report.runs.iter().filter(|run| notable(run.state)) {
                let cause = run.error.as_deref().unwrap_or("it did not finish");
                say(format_args!("error: {}: {cause}", run.folder.display()));
            }
        }
        Ok(match () {
            () if report.all_finished() => 0,
            () if stopped => signals.exit_status(),
            () => u8::from(report.queued.is_empty()),
        })
    }

    fn closing_words(report: &SweepReport) -> String {
        let [finished, failed, unfinished] = tally(&report.runs);
        let mut words = format!("Finished {finished} of {}", counted(report.runs.len(), "run"));
        if report.skipped > 0 {
            words += &format!(" ({} earlier)", report.skipped);
        }
        let finished_runs = report.runs.iter().filter(|run| run.state == RunState::Finished);
        let unscored = finished_runs.filter(|run| run.return_mean.is_none()).count();
        if unscored > 0 {
            words += &format!("; {unscored} with no evaluation, and so no score");
        }
        if !report.queued.is_empty() {
            words += &format!("; the rest are in Slurm's queue: {}", report.queued.join(", "));
        } else if !report.all_finished() {
            words += &format!("; {failed} failed, {unfinished} unfinished");
            words += "\nResume:  run the same command again";
        }
        if let Some(logs) = &report.slurm_logs {
            words += &format!("\nLogs:    {}", shell_word(logs));
        }
        let program = program_word();
        let out = shell_word(&report.folder);
        format!("{words}\nCompare: {program} compare {out}\nCurves:  tensorboard --logdir {out}")
    }
}

fn listing(report: &SweepReport) -> String {
    let lines = report.runs.iter().map(|run| {
        let action = match run.state {
            RunState::Finished => "skip",
            RunState::NotStarted => "start",
            RunState::Failed | RunState::Unfinished => "resume",
        };
        format!("{action:6} {}", run.folder.display())
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The shells of Windows leave `runs/dqn-*` to the program.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let found = pattern.to_str().filter(|_| !pattern.exists());
    let found = found.and_then(|text| glob::glob_with(text, options).ok());
    let found: Vec<_> = found.into_iter().flatten().flatten().collect();
    if found.is_empty() { vec![pattern.to_owned()] } else { found }
}

impl CompareArguments {
    fn run(&self, registry: &Registry) -> Result<u8> {
        let folders: Vec<_> = self.folders.iter().flat_map(|folder| expand(folder)).collect();
        let comparison = compare_by(&folders, &self.metric, registry)?;
        if let Some(path) = &self.plot {
            let x_axis = if self.seconds { XAxis::Seconds } else { XAxis::Steps };
            if let Some(note) = comparison.draw(path, x_axis)? {
                say(format_args!("warning: {note}"));
            }
        }
        if !self.json {
            return print(comparison);
        }
        let json = serde_json::to_string_pretty(&comparison);
        print(json.map_err(|error| Error::Failed(error.to_string()))?)
    }
}
