//! `thorndike eval` and `thorndike export`.

use std::path::PathBuf;

use serde_json::json;
use thorndike_agents::{OnnxOptions, Output, Registry, Scores};

use super::matchup::Matchup;
use super::print;
use crate::error::{Error, Result};
use crate::file::{Document, Override};
use crate::progress::say;
use crate::trained::export_onnx;
use crate::{Device, Experiment, Opponent, Status, Summary, Trained, Which};

/// The settings that decide what an evaluation plays, and how.
const PLAYED_BY: [&str; 8] = [
    "env",
    "wrappers",
    "parameters",
    "evaluation",
    "seed",
    "workers",
    "env_timeout",
    "env_restarts",
];

const EVAL_EXAMPLES: &str = "Examples:
  thorndike eval runs/dqn-1
  thorndike eval runs/dqn-1 --best --episodes 1000 --seed 7 --json
  thorndike eval runs/shop-1 --set env.args.split='\"test\"'
  thorndike eval runs/dqn-1 --gif cartpole.gif
  thorndike eval runs/four-1 --against runs/four-2 --episodes 1000 --set evaluation.opening_moves=4";

const EXPORT_EXAMPLES: &str = "Examples:
  thorndike export runs/dqn-1 --best --onnx policy.onnx
  thorndike export runs/ppo-1 --onnx policy.onnx --outputs probabilities,value";

#[derive(Debug, clap::Args)]
struct RunPolicy {
    /// A run's folder
    run: PathBuf,
    /// Takes the best evaluated policy, in place of the last
    #[arg(long)]
    best: bool,
}

/// Scores a run's policy, and can record one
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
    /// Changes what is played; `env` is the env that the run's evaluations played
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Draws actions from the policy, in place of the greedy ones
    #[arg(long)]
    sample: bool,
    /// In a game, plays another run's last policy, a policy file or `Random`, from each seat in turn
    #[arg(long, value_name = "RUN")]
    against: Option<PathBuf>,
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
    /// Adds outputs beside the action: probabilities, value or q_values
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outputs: Vec<Output>,
    /// Draws the action from the policy, by the uniform numbers in the input `noise`
    #[arg(long)]
    sample: bool,
}

impl RunPolicy {
    fn which(&self) -> Which {
        if self.best { Which::Best } else { Which::Last }
    }
}

impl Eval {
    pub fn run(&self, registry: &Registry) -> Result<u8> {
        let mut trained = Trained::open(&self.policy.run, self.policy.which(), registry)?;
        let document = self.edited(&mut trained.experiment, registry)?;
        self.score(trained).map_err(|error| match (error, document) {
            (Error::Setting(error), Some(document)) => document.locate(&error),
            (other, _) => other,
        })
    }

    /// Applies `--set`, and gives the document that came of it.
    fn edited(&self, experiment: &mut Experiment, registry: &Registry) -> Result<Option<Document>> {
        if self.set.is_empty() {
            return Ok(None);
        }
        let edits = self.set.iter().map(|assignment| {
            let edit = Override::parse(&format!("--set {assignment}"), assignment)?;
            let is_given_twice = (edit.is_within(&["seed"]) && self.seed.is_some())
                || (edit.is_within(&["evaluation", "episodes"]) && self.episodes.is_some())
                || (edit.is_within(&["evaluation", "opponent"]) && self.against.is_some());
            let is_unused =
                ["every", "best_by"].iter().any(|it| edit.is_within(&["evaluation", it]));
            let problem = if is_given_twice {
                "an option sets this too".to_owned()
            } else if is_unused || !PLAYED_BY.iter().any(|it| edit.is_within(&[it])) {
                format!("it would change no score; `eval` reads {}", PLAYED_BY.join(", "))
            } else {
                return Ok(edit);
            };
            Err(Error::Input(format!("--set {assignment}: {problem}")))
        });
        let edits = edits.collect::<Result<Vec<_>>>()?;
        experiment.adopt_evaluation_env();
        let mut document = Document::parse("the run's settings", &experiment.to_ron()?)?;
        document.apply::<Experiment>(&edits, registry)?;
        *experiment = document.read(registry)?;
        Ok(Some(document))
    }

    /// Says so if these are the episodes of the run's last evaluation, and their score is another.
    fn check_repeats(&self, experiment: &Experiment, scores: &Scores) {
        let is_changed =
            self.policy.best || self.sample || !self.set.is_empty() || self.against.is_some();
        let is_same = !is_changed && self.seed.is_none() && self.episodes.is_none();
        let summary = Summary::load(&self.policy.run).ok().flatten().filter(|summary| {
            summary.status == Status::Finished && summary.version == env!("CARGO_PKG_VERSION")
        });
        let recorded = summary.and_then(|summary| summary.return_mean);
        if let Some(recorded) = recorded.filter(|&recorded| recorded != scores.return_mean())
            && is_same
            && experiment.device == Device::Cpu
        {
            say(format_args!(
                "warning: this does not repeat the run's own score of {recorded}. Either the policy \
                 file is another run's, or the env does not repeat its episodes: it reseeds \
                 itself, keeps state outside its copies, or has changed"
            ));
        }
    }

    fn score(&self, mut trained: Trained) -> Result<u8> {
        let experiment = &mut trained.experiment;
        experiment.seed = self.seed.unwrap_or(experiment.seed);
        let evaluation = &mut experiment.evaluation;
        evaluation.episodes = self.episodes.map_or(evaluation.episodes, |count| count as usize);
        evaluation.sample |= self.sample;
        if let Some(other) = &self.against {
            let is_random = other.as_os_str() == "Random" && !other.exists();
            evaluation.opponent =
                Some(if is_random { Opponent::Random } else { Opponent::Policy(other.clone()) });
        }
        let has_fixed_players = matches!(evaluation.opponent, Some(Opponent::Policy(_)))
            && !evaluation.sample
            && evaluation.opening_moves == 0;
        let limit = evaluation.max_episode_steps;

        if let Some(path) = &self.gif {
            let recording = trained.record_gif(path)?;
            let part =
                if recording.is_whole { "the first episode" } else { "the start of an episode" };
            say(format_args!("Recorded {part}, {} steps, in {}", recording.steps, path.display()));
        }
        let scores = trained.evaluate()?;
        self.check_repeats(&trained.experiment, &scores);
        let cut = scores.episodes.iter().filter(|episode| episode.length == limit).count();
        if cut > 0 {
            say(format_args!(
                "warning: evaluation.max_episode_steps: {cut} episodes reached {limit} steps"
            ));
        }

        let mut infos = scores.info_means();
        let matchup = Matchup::take(&scores, &mut infos);
        if has_fixed_players && matchup.as_ref().is_some_and(|it| it.is_repetitive) {
            say(format_args!(
                "warning: from each seat every game ended alike, so it may be one game repeated, and \
                 the intervals may mean nothing; vary it with --set evaluation.opening_moves=2"
            ));
        }

        let returns: Vec<_> = scores.episodes.iter().map(|episode| episode.total_reward).collect();
        let (mean, std, interval) =
            (scores.return_mean(), scores.return_std(), scores.return_interval());
        let [min, max] = [f64::min, f64::max].map(|pick| returns.iter().copied().fold(mean, pick));
        if self.json {
            let mut report = json!({
                "episodes": returns.len(),
                "return_mean": mean,
                "return_std": std,
                "return_interval": interval,
                "return_min": min,
                "return_max": max,
                "length_mean": scores.length_mean(),
                "returns": returns,
                "success_rate": scores.success_rate(),
                "info": scores.info_means(),
            });
            for (name, value) in matchup.iter().flat_map(Matchup::to_json) {
                report[name] = value;
            }
            return print(format_args!("{report:#}"));
        }
        let interval = interval
            .map_or("needs two episodes".into(), |[low, high]| format!("{low:.2} to {high:.2}"));
        let success = scores.success_rate().map(|rate| format!("\nSuccess rate: {rate:.3}"));
        let infos = infos
            .into_iter()
            .map(|(name, mean)| format!("\nMean {}: {mean:.4}", name.escape_debug()));
        let more: String =
            success.into_iter().chain(matchup.map(|it| it.to_text())).chain(infos).collect();
        print(format_args!(
            "Episodes:     {}, of {:.1} steps on average\n\
             Mean return:  {mean:.2}\n\
             95% interval: {interval}\n\
             Spread:       {std:.2} (standard deviation), from {min:.2} to {max:.2}{more}",
            returns.len(),
            scores.length_mean(),
        ))
    }
}

impl Export {
    pub fn run(&self, registry: &Registry) -> Result<u8> {
        let options = OnnxOptions::default().outputs(&self.outputs).sample(self.sample);
        export_onnx(&self.policy.run, self.policy.which(), registry, &self.onnx, &options)?;
        print(format_args!("Wrote {}", self.onnx.display()))
    }
}
