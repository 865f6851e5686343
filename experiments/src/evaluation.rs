//! How a policy is scored: the settings, the envs that they make, and the figures that come of it.

use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_agents::{
    EvaluationProgress, Named, Player, Policy, Progress, Schedule, Scores, evaluate_player,
};
use thorndike_envs::game::Games;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::{
    BatchEnv, Copies, Env, EnvConfig, Fault, Layout, Rng, SettingError, Supervisor, VecEnv,
    VecEnvBuilder,
};

use crate::error::{Result, RunError, RunResult};
use crate::launch::{check_parameters, check_wrappers};
use crate::{Every, Experiment, Opponent};

const MOST_EPISODES: usize = 1_000_000;
const MOST_OPENING_MOVES: u64 = 1000;
/// The copies that version 0.1 played every env in.
const FORMAT_1_COPIES: usize = 16;
/// An episode with no time limit of its own is warned of at this length.
const LONG_EPISODE: u64 = 10_000;
/// The figures of every evaluation.
const STANDARD: [&str; 3] = ["return_mean", "return_std", "length_mean"];
pub(crate) const SUCCESS_RATE: &str = "success_rate";

/// How the policy is scored. It plays in envs of its own, so it never affects training.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evaluation {
    /// When it happens; every 10,000 steps by default.
    pub every: Every,
    /// The episodes in each, which start from the same states each time; 20 by default.
    pub episodes: usize,
    /// Cuts short an episode that would otherwise never end; 100,000 by default.
    pub max_episode_steps: u64,
    /// What is played, which must have the spaces of the training env; that env by default.
    pub env: Option<Named<dyn EnvConfig>>,
    /// What goes around it; the training wrappers by default.
    pub wrappers: Option<Vec<Named<dyn WrapperConfig>>>,
    /// Its env parameters; the training ones by default.
    pub parameters: Option<BTreeMap<String, Schedule>>,
    /// The copies that share the episodes; by default, [`EnvConfig::evaluation_copies`].
    pub num_envs: Option<usize>,
    /// Whether actions are drawn from the policy, in place of the greedy ones.
    pub sample: bool,
    /// The `eval/` tag whose highest value chooses the best policy; `return_mean` by default.
    pub best_by: String,
    /// For a game: whom the policy plays. By default it is `Random` with `self_play`, and otherwise
    /// the policy plays every seat.
    pub opponent: Option<Opponent>,
    /// For a game: its first steps, in which all seats play at random, so that players who always
    /// choose alike meet many positions; 0 by default.
    pub opening_moves: u64,
}

// Its parts are settings, which nothing changes through a shared reference.
impl UnwindSafe for Evaluation {}
impl RefUnwindSafe for Evaluation {}

impl Default for Evaluation {
    fn default() -> Self {
        Self {
            every: Every::Steps(10_000),
            episodes: 20,
            max_episode_steps: 100_000,
            env: None,
            wrappers: None,
            parameters: None,
            num_envs: None,
            sample: false,
            best_by: STANDARD[0].into(),
            opponent: None,
            opening_moves: 0,
        }
    }
}

impl Evaluation {
    pub(crate) fn check(&self, is_game: bool) -> Result<(), SettingError> {
        let for_games =
            [("opponent", self.opponent.is_some()), ("opening_moves", self.opening_moves > 0)];
        if let Some((name, _)) = for_games.iter().find(|setting| setting.1 && !is_game) {
            let problem = "needs a game with two or more seats, and this env has one player";
            return Err(SettingError::new(name, problem));
        }
        SettingError::check_range("opening_moves", self.opening_moves, ..=MOST_OPENING_MOVES)?;
        if let Every::Steps(steps) = self.every {
            SettingError::check_range("every", steps, 1..)?;
        }
        SettingError::check_range("episodes", self.episodes, 1..=MOST_EPISODES)?;
        SettingError::check_range("max_episode_steps", self.max_episode_steps, 1..)?;
        SettingError::check_range("num_envs", self.num_envs.unwrap_or(1), 1..=MOST_EPISODES)?;
        self.wrappers.as_deref().map_or(Ok(()), check_wrappers)?;
        self.parameters.as_ref().map_or(Ok(()), check_parameters)
    }

    /// The same settings from any working folder.
    pub(crate) fn absolute(&self) -> Self {
        Self { opponent: self.opponent.clone().map(Opponent::absolute), ..self.clone() }
    }

    /// [`Self::best_by`] without its prefix, which may be written.
    pub(crate) fn deciding_figure(&self) -> &str {
        self.best_by.strip_prefix("eval/").unwrap_or(&self.best_by)
    }

    /// Names a setting that was refused as evaluation's, if that is whose it is.
    fn blame(&self, fault: Fault) -> RunError {
        let Fault::Setting(error) = fault else { return fault.into() };
        if error.path().is_empty() {
            return error.within("evaluation.opponent").into();
        }
        let is_own = match error.path().split('.').next() {
            Some("env") => self.env.is_some(),
            Some("wrappers") => self.wrappers.is_some(),
            _ => self.parameters.is_some(),
        };
        if is_own { error.within("evaluation") } else { error }.into()
    }
}

impl Experiment {
    /// For a run that version 0.1 began, whose scores must stay comparable.
    pub(crate) fn keep_format_1_evaluation(&mut self) {
        if self.evaluated_env().evaluation_copies() != FORMAT_1_COPIES {
            self.evaluation.num_envs.get_or_insert(FORMAT_1_COPIES);
        }
    }

    /// Makes what evaluation plays the experiment's own env, wrappers and parameters.
    pub(crate) fn adopt_evaluation_env(&mut self) {
        if let Some(env) = self.evaluation.env.take() {
            self.env = env;
        }
        if let Some(wrappers) = self.evaluation.wrappers.take() {
            self.wrappers = wrappers;
        }
        if let Some(parameters) = self.evaluation.parameters.take() {
            self.parameters = parameters;
        }
    }

    pub(crate) fn evaluated_env(&self) -> &Named<dyn EnvConfig> {
        self.evaluation.env.as_ref().unwrap_or(&self.env)
    }

    /// Fresh envs to score `policy` in, whose episodes are the same each time.
    pub(crate) fn evaluation_envs(
        &self,
        policy: &Policy,
        supervisor: &Supervisor,
    ) -> Result<VecEnvBuilder> {
        let (evaluation, env) = (&self.evaluation, self.evaluated_env());
        let wrappers = evaluation.wrappers.as_ref().unwrap_or(&self.wrappers);
        let copies = evaluation.num_envs.unwrap_or_else(|| env.evaluation_copies());
        let envs = self
            .envs(env, wrappers, supervisor)
            .wrapper(Arc::new(AtMost(evaluation.max_episode_steps)))
            .num_envs(copies.min(evaluation.episodes))
            .seed(Rng::stream(self.seed, "evaluation", 0).bits())
            .evaluating(self.num_envs)
            .recorded_space(Some(policy.training_observation_layout().space().clone()));
        let set_by_caller = policy.env_parameters().filter(|_| evaluation.parameters.is_none());
        let envs = set_by_caller.fold(envs, |envs, (name, value)| envs.parameter(name, value));
        let progress = Progress::new(policy.steps().unwrap_or(self.steps), self.steps);
        let parameters = evaluation.parameters.as_ref().unwrap_or(&self.parameters);
        let envs = parameters
            .iter()
            .fold(envs, |envs, (name, rate)| envs.parameter(name, rate.at(progress)));
        self.with_other_seats(envs, policy)
    }

    /// Starts envs, and refuses them unless `policy` can play them.
    pub(crate) fn start_evaluation(
        &self,
        policy: &Policy,
        start: impl FnOnce() -> Result<VecEnv, Fault>,
    ) -> RunResult<VecEnv> {
        let envs = start().map_err(|fault| self.evaluation.blame(fault))?;
        let Some(problem) = misfit(policy, [envs.observation_layout(), envs.action_layout()])
        else {
            return Ok(envs);
        };
        let is_wrappers = self.evaluation.env.is_none() && self.evaluation.wrappers.is_some();
        let setting = SettingError::new(if is_wrappers { "wrappers" } else { "env" }, problem);
        Err(self.evaluation.blame(Fault::Setting(setting)))
    }

    /// Refuses, before any training, an evaluation that could not score this agent's policy.
    pub(crate) fn check_evaluation(
        &self,
        policy: impl FnOnce() -> RunResult<Policy>,
        supervisor: &Supervisor,
    ) -> RunResult<()> {
        let Evaluation { env, wrappers, parameters, sample, opponent, .. } = &self.evaluation;
        let has_own_envs =
            env.is_some() || wrappers.is_some() || parameters.is_some() || opponent.is_some();
        if !has_own_envs && !sample {
            return Ok(());
        }
        let policy = &policy()?;
        self.player(policy, 1)?;
        if has_own_envs {
            let envs = self.evaluation_envs(policy, supervisor)?;
            self.start_evaluation(policy, || envs.spare())?;
        }
        Ok(())
    }

    pub(crate) fn player<'a>(&self, policy: &'a Policy, envs: usize) -> Result<Player<'a>> {
        if !self.evaluation.sample {
            return Ok(policy.player(envs));
        }
        let sampling = policy.player(envs).sampling(Rng::stream(self.seed, "sampling", 0));
        Ok(sampling.map_err(|error| SettingError::new("evaluation.sample", error))?)
    }

    /// Plays the evaluation, or as much of it as `go_on` allows.
    pub(crate) fn score(
        &self,
        policy: &Policy,
        mut envs: VecEnv,
        mut go_on: impl FnMut(EvaluationProgress) -> bool,
    ) -> RunResult<Scores> {
        let Evaluation { episodes, max_episode_steps: most, .. } = self.evaluation;
        let supervisor = envs.supervisor().clone();
        let has_no_limit = envs.time_limit() == Some(most) && most > LONG_EPISODE;
        let watch = |playing: EvaluationProgress| {
            if has_no_limit && playing.longest == LONG_EPISODE {
                supervisor.warn(format_args!(
                    "evaluation.max_episode_steps: an episode has run for {LONG_EPISODE} steps, \
                     and each of the {episodes} may run for {most}; lower it, or give the env a \
                     time limit"
                ));
            }
            go_on(playing)
        };
        let scores =
            evaluate_player(self.player(policy, envs.num_envs())?, &mut envs, episodes, watch)?;
        self.warn_of_zero_sum(&scores, &supervisor);
        Ok(scores)
    }
}

/// Why `policy` cannot play an env that has these observations and actions, if it cannot.
pub(crate) fn misfit(
    policy: &Policy,
    [observations, actions]: [&Arc<Layout>; 2],
) -> Option<String> {
    let (what, trained, found) = if !policy.accepts(observations) {
        ("observations", policy.training_observation_layout(), observations)
    } else if policy.action_layout() != actions {
        ("actions", policy.action_layout(), actions)
    } else {
        return None;
    };
    let [trained, found] = [trained, found].map(|layout| layout.space().to_string());
    Some(match trained == found {
        true => format!("its {what}, {found}, have other limits or types than the policy's"),
        false => format!("its {what} are {found}, and the policy's are {trained}"),
    })
}

/// Each figure under its tag, without `eval/`. A name of the env's that is taken gets `info/` before it.
pub(crate) fn figures(scores: &Scores, success_rate: Option<f64>) -> Vec<(String, f64)> {
    let standard = [scores.return_mean(), scores.return_std(), scores.length_mean()];
    let mut figures: Vec<_> = STANDARD.map(String::from).into_iter().zip(standard).collect();
    figures.extend(success_rate.map(|rate| (SUCCESS_RATE.into(), rate)));
    for (name, mean) in scores.info_means() {
        let is_taken = figures.iter().any(|figure| figure.0 == name);
        figures.push((if is_taken { format!("info/{name}") } else { name }, mean));
    }
    figures
}

/// A time limit, unless the env has one that is as short.
struct AtMost(u64);

impl WrapperConfig for AtMost {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        TimeLimit(self.0).wrap(env)
    }

    fn wrap_batch(
        self: Arc<Self>,
        batch: Box<dyn BatchEnv>,
        copies: &Copies,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        match batch.time_limit() {
            Some(own) if own <= self.0 => Ok(batch),
            _ => Arc::new(TimeLimit(self.0)).wrap_batch(batch, copies),
        }
    }

    fn wrap_games(&self, games: &mut Games) -> Result<(), SettingError> {
        games.limit_moves(self.0);
        Ok(())
    }
}
