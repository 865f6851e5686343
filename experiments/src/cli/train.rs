//! `train`.

use std::path::{Path, PathBuf};

use indicatif::HumanCount;
use thorndike_agents::{Phases, Registry};

use super::choice::Choice;
use super::{Signals, print, program_word, shell_word};
use crate::error::Result;
use crate::evaluation::SUCCESS_RATE;
use crate::progress::say;
use crate::run::rebuild;
use crate::{Every, RunOptions, Status, StoppedBy, Summary, folder, train};

const EXAMPLES: &str = "Examples:
  train experiments/dqn.ron
  train dqn --seed 3 --out runs/third
  train dqn --set env=Acrobot --set agent.optimizer.lr=5e-4
  train dqn --seed 3 --out runs/third --resume --set steps=200_000
  train dqn --seed 3 --from runs/third --set steps=300_000 --set agent.optimizer.lr=1e-4";

/// Trains an agent from an experiment file, into a folder that TensorBoard reads
#[derive(Debug, clap::Parser)]
#[command(name = "train", version, after_help = EXAMPLES)]
pub(super) struct Train {
    #[command(flatten)]
    choice: Choice,
    /// The run's folder [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continues the run in --out, or starts it if it has no checkpoint yet
    #[arg(long)]
    resume: bool,
    /// Branches from the last checkpoint of another run; `steps` counts that run's too
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    /// Shows no progress
    #[arg(long, short)]
    quiet: bool,
}

impl Train {
    /// `subcommand` is the word that led here, if any.
    pub fn run(&self, subcommand: Option<&str>, registry: &Registry) -> Result<u8> {
        let signals = Signals::watch()?;
        if let Some(out) = self.out.as_ref().filter(|_| self.resume)
            && let Some(warning) = rebuild::own_experiment(&self.choice.experiment, out, registry)?
        {
            say(format_args!("warning: {warning}"));
        }
        let name = self.choice.experiment.file_stem().unwrap_or_default().to_string_lossy();
        let mut options = RunOptions::default();
        if let Some(out) = &self.out {
            options = options.out(out);
        }
        if let Some(run) = &self.from {
            options = options.branch_from(run);
        }
        let options = options.name(name.into()).resume(self.resume).quiet(self.quiet);
        let options = options.stop_when(signals.stop_flag()).registry(registry);
        let (summary, evaluation) = self.choice.with(registry, |experiment| {
            Ok((
                train(experiment, &options)?,
                (experiment.evaluation.every, experiment.evaluation.sample),
            ))
        })?;

        // All of this is in the run's folder too, so a closed stdout loses nothing.
        let _ = print(self.closing_words(&summary, evaluation));
        if summary.status != Status::Interrupted {
            return Ok(0);
        }
        let _ = print(format_args!("Resume: {}", resume_command(subcommand, &summary.folder)));
        Ok(signals.exit_status())
    }

    fn closing_words(&self, summary: &Summary, (every, sample): (Every, bool)) -> String {
        let verb =
            if summary.status == Status::Finished { "Finished" } else { "Interrupted after" };
        let [steps, updates, speed] =
            [summary.steps, summary.updates, summary.steps_per_second as u64].map(HumanCount);
        let score = match summary.return_mean.zip(summary.return_std) {
            Some((mean, spread)) => {
                let kind = if sample { "sampled" } else { "greedy" };
                let rate = summary.evaluation.get(SUCCESS_RATE);
                let rate = rate.map(|rate| format!(", with {:.0}% success", 100.0 * rate));
                let rate = rate.unwrap_or_default();
                format!("{mean:.1} ± {spread:.1} in the last {kind} evaluation{rate}")
            }
            None if every == Every::Never => {
                "not evaluated; `thorndike eval` scores the run".into()
            }
            None => "not yet evaluated".to_owned(),
        };
        let Phases { envs, acting, updating, .. } = summary.phase_seconds;
        let [envs, acting, updating] =
            [envs, acting, updating].map(|seconds| 100.0 * seconds / summary.train_seconds);
        let restarts = match summary.env_restarts {
            0 => String::new(),
            1 => "Faults: an env was restarted once\n".into(),
            count => format!("Faults: envs were restarted {count} times\n"),
        };
        let reason = match summary.stopped_by {
            Some(StoppedBy::AtLeast) => "Stop:   the score reached `stop.at_least`\n",
            Some(StoppedBy::Patience) => {
                "Stop:   the score had not risen for `stop.patience` evaluations\n"
            }
            Some(StoppedBy::Seconds) => "Stop:   the time reached `stop.seconds`\n",
            _ => "",
        };
        let wall = summary.wall_seconds.max(summary.train_seconds);
        let parent = Path::new(folder::DEFAULT_PARENT);
        let is_numbered = self.out.is_none() && summary.folder.starts_with(parent);
        let logs = if is_numbered { parent } else { &summary.folder };
        format!(
            "{verb} {steps} steps and {updates} updates in {wall:.1} s ({speed} steps/s)\n\
             Return: {score}\n\
             Time:   {envs:.0}% envs, {acting:.0}% acting, {updating:.0}% updating, of {:.1} s in \
             training; {:.1} s in evaluation\n\
             {restarts}{reason}\
             Run:    {}\n\
             Curves: tensorboard --logdir {}",
            summary.train_seconds,
            summary.evaluation_seconds,
            summary.folder.display(),
            shell_word(logs),
        )
    }
}

/// The resolved experiment holds every `--set`, and stays as it is if the user's file is edited.
fn resume_command(subcommand: Option<&str>, run: &Path) -> String {
    let program = program_word();
    let [experiment, run] = [&run.join(folder::EXPERIMENT), run].map(shell_word);
    let subcommand = subcommand.map(|word| format!(" {word}")).unwrap_or_default();
    format!("{program}{subcommand} {experiment} --out {run} --resume")
}
