//! The command lines. They are here, and not in the binaries, so that a user's `main` can run
//! them with a registry of its own.

mod signals;

pub(crate) use signals::Signals;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use indicatif::HumanCount;
use thorndike_agents::Registry;

use crate::error::{Error, Result};
use crate::file::Override;
use crate::progress::say;
use crate::{Experiment, RunOptions, Status, Summary, bundled, folder, study, train};

const EXAMPLES: &str = "Examples:
  train experiments/dqn.ron
  train dqn --seed 3 --out runs/third
  train dqn --set env=Acrobot --set agent.optimizer.lr=5e-4";

/// Trains an agent from an experiment file, into a folder that TensorBoard reads.
#[derive(Debug, Parser)]
#[command(name = "train", version, after_help = EXAMPLES)]
struct Train {
    /// A RON file, or the name of a bundled one
    experiment: PathBuf,
    /// The run's folder [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replaces the file's seed
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<String>,
    /// Replaces or adds a setting; VALUE is RON
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Shows no progress
    #[arg(long, short)]
    quiet: bool,
}

/// A fast, reproducible reinforcement-learning trainer.
#[derive(Debug, Parser)]
#[command(name = "thorndike", version)]
enum Thorndike {
    Train(Train),
    #[command(flatten)]
    Study(study::Command),
}

/// Runs the `train` command on this process's arguments.
pub fn train_main(registry: &Registry) -> ExitCode {
    exit_code(Train::parse().run(registry))
}

/// Runs the `thorndike` command on this process's arguments.
pub fn thorndike_main(registry: &Registry) -> ExitCode {
    exit_code(match Thorndike::parse() {
        Thorndike::Train(train) => train.run(registry),
        Thorndike::Study(command) => command.run(registry),
    })
}

fn exit_code(result: Result<u8>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        error.exit_status()
    }))
}

impl Train {
    fn run(&self, registry: &Registry) -> Result<u8> {
        let mut document = bundled::find(&self.experiment)?;
        document.apply::<Experiment>(&self.overrides()?, registry)?;
        let experiment: Experiment = document.read(registry)?;

        let signals = Signals::watch()?;
        let name = self.experiment.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let options = RunOptions::default()
            .name(name)
            .quiet(self.quiet)
            .stop_when(signals.stop_flag())
            .registry(registry);
        let options = self.out.iter().fold(options, RunOptions::out);
        let summary = train(&experiment, &options).map_err(|error| match error {
            Error::Setting(error) => document.locate(&error),
            other => other,
        })?;
        // All of this is in the run's folder too, so a closed stdout loses nothing.
        let _ = writeln!(stdout(), "{}", self.closing_words(&summary));
        Ok(if summary.status == Status::Interrupted { signals.exit_status() } else { 0 })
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

    fn closing_words(&self, summary: &Summary) -> String {
        let verb =
            if summary.status == Status::Finished { "Finished" } else { "Interrupted after" };
        let [steps, updates, speed] =
            [summary.steps, summary.updates, summary.steps_per_second as u64].map(HumanCount);
        let score = match summary.return_mean.zip(summary.return_std) {
            Some((mean, spread)) => {
                format!("{mean:.1} ± {spread:.1} in the last greedy evaluation")
            }
            None => "not yet evaluated".to_owned(),
        };
        let logdir =
            self.out.as_deref().unwrap_or(folder::DEFAULT_PARENT.as_ref()).to_string_lossy();
        format!(
            "{verb} {steps} steps and {updates} updates in {:.1} s ({speed} steps/s)\n\
             Return: {score}\n\
             Run:    {}\n\
             Curves: tensorboard --logdir {}",
            summary.train_seconds,
            summary.folder.display(),
            shlex::try_quote(&logdir).unwrap_or_default(),
        )
    }
}
