//! `thorndike eval` and `thorndike export`.

use std::path::PathBuf;

use serde_json::json;
use thorndike_agents::Registry;

use super::print;
use crate::error::Result;
use crate::progress::say;
use crate::{Trained, Which};

const EVAL_EXAMPLES: &str = "Examples:
  thorndike eval runs/dqn-1
  thorndike eval runs/dqn-1 --best --episodes 1000 --seed 7 --json
  thorndike eval runs/dqn-1 --gif cartpole.gif";

const EXPORT_EXAMPLES: &str = "Example:
  thorndike export runs/dqn-1 --best --onnx policy.onnx";

#[derive(Debug, clap::Args)]
struct RunPolicy {
    /// A run's folder
    run: PathBuf,
    /// Takes the best evaluated policy, in place of the last
    #[arg(long)]
    best: bool,
}

/// Scores a run's policy on greedy episodes, and can record one
#[derive(Debug, clap::Args)]
#[command(after_help = EVAL_EXAMPLES)]
pub(super) struct Eval {
    #[command(flatten)]
    policy: RunPolicy,
    /// How many to play [default: the run's evaluation.episodes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    episodes: Option<u32>,
    /// Chooses the episodes [default: the run's, which gives those of its own evaluations]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Records the first episode
    #[arg(long, value_name = "FILE")]
    gif: Option<PathBuf>,
    /// Prints the result as JSON, with each episode's return
    #[arg(long)]
    json: bool,
}

/// Writes a run's policy as one model, from raw observations to actions
#[derive(Debug, clap::Args)]
#[command(after_help = EXPORT_EXAMPLES)]
pub(super) struct Export {
    #[command(flatten)]
    policy: RunPolicy,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
}

impl RunPolicy {
    fn open(&self, registry: &Registry) -> Result<Trained> {
        Trained::open(&self.run, if self.best { Which::Best } else { Which::Last }, registry)
    }
}

impl Eval {
    pub fn run(&self, registry: &Registry) -> Result<u8> {
        let mut trained = self.policy.open(registry)?;
        let experiment = &mut trained.experiment;
        experiment.seed = self.seed.unwrap_or(experiment.seed);
        let evaluation = &mut experiment.evaluation;
        evaluation.episodes = self.episodes.map_or(evaluation.episodes, |count| count as usize);
        let limit = evaluation.max_episode_steps;

        if let Some(path) = &self.gif {
            let recording = trained.record_gif(path)?;
            let part =
                if recording.is_whole { "the first episode" } else { "the start of an episode" };
            say(format_args!("Recorded {part}, {} steps, in {}", recording.steps, path.display()));
        }
        let scores = trained.evaluate()?;
        let cut = scores.episodes.iter().filter(|episode| episode.length == limit).count();
        if cut > 0 {
            say(format_args!(
                "warning: evaluation.max_episode_steps: {cut} episodes reached {limit} steps"
            ));
        }

        let returns: Vec<_> = scores.episodes.iter().map(|episode| episode.total_reward).collect();
        let (mean, std, interval) =
            (scores.return_mean(), scores.return_std(), scores.return_interval());
        let [min, max] = [f64::min, f64::max].map(|pick| returns.iter().copied().fold(mean, pick));
        if self.json {
            let report = json!({
                "episodes": returns.len(),
                "return_mean": mean,
                "return_std": std,
                "return_interval": interval,
                "return_min": min,
                "return_max": max,
                "length_mean": scores.length_mean(),
                "returns": returns,
            });
            return print(format_args!("{report:#}"));
        }
        let interval = interval
            .map_or("needs two episodes".into(), |[low, high]| format!("{low:.2} to {high:.2}"));
        print(format_args!(
            "Episodes:     {}, of {:.1} steps on average\n\
             Mean return:  {mean:.2}\n\
             95% interval: {interval}\n\
             Spread:       {std:.2} (standard deviation), from {min:.2} to {max:.2}",
            returns.len(),
            scores.length_mean(),
        ))
    }
}

impl Export {
    pub fn run(&self, registry: &Registry) -> Result<u8> {
        self.policy.open(registry)?.export_onnx(&self.onnx)?;
        print(format_args!("Wrote {}", self.onnx.display()))
    }
}
