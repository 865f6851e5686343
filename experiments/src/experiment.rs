//! The schema of an experiment file, and the checks that turn one into a trainer.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use thorndike_agents::Device;
use thorndike_agents::{
    AgentConfig, Named, Normalize, Registry, Settings, Trainer, TrainerSettings,
};
use thorndike_engine::shapes::Precision;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::{Env, EnvConfig, Rng, SettingError, VecEnv, VecEnvBuilder};

use crate::Checkpoint;
use crate::error::{Error, Result};
use crate::file::{self, Document};

const MOST_ENVS: usize = 1 << 20;
const MOST_THREADS: usize = 1024;
const MOST_WRAPPERS: usize = 100;
const MOST_EPISODES: usize = 1_000_000;
/// Fixed, because how episodes are shared among envs decides which ones are played.
const EVALUATION_ENVS: usize = 16;

/// Everything that decides a run's result, and a few settings that only decide its speed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Experiment {
    /// The source of all randomness; 0 by default.
    #[serde(default)]
    pub seed: u64,
    /// Where the networks run.
    #[serde(default)]
    pub device: Device,
    /// The precision of the networks.
    #[serde(default)]
    pub dtype: Dtype,
    /// Env steps in all, summed over envs. A run ends with the iteration that reaches it.
    pub steps: u64,
    /// The task.
    pub env: Named<dyn EnvConfig>,
    /// Copies of the env; 1 by default.
    #[serde(default = "one")]
    pub num_envs: usize,
    /// Applied to each env, the first innermost.
    #[serde(default)]
    pub wrappers: Vec<Named<dyn WrapperConfig>>,
    /// Running statistics that belong to the agent.
    #[serde(default)]
    pub normalize: Normalize,
    /// The frames in an observation; 1 by default.
    #[serde(default = "one")]
    pub frame_stack: usize,
    /// A policy file whose weights and statistics begin the run. It is relative to the working folder.
    #[serde(default)]
    pub start_from: Option<PathBuf>,
    /// The most env worker threads; 0 steps inline. By default it follows from the env's speed.
    #[serde(default)]
    pub workers: Option<usize>,
    /// The most compute threads; by default, one for each core.
    #[serde(default)]
    pub threads: Option<usize>,
    /// The seconds that an env may take over one step or reset; unlimited by default. Setting it
    /// puts the envs on workers.
    #[serde(default)]
    pub env_timeout: Option<f64>,
    /// The learning algorithm.
    pub agent: Named<dyn AgentConfig>,
    /// How the greedy policy is scored.
    #[serde(default)]
    pub evaluation: Evaluation,
    /// When the run's state is saved.
    #[serde(default)]
    pub checkpoint: Checkpoint,
    /// This run's share of the machine, for what `threads` and `workers` leave to the program.
    #[serde(skip)]
    pub(crate) cores: Option<usize>,
}

fn one() -> usize {
    1
}

/// The precision of the networks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Dtype {
    /// 32-bit floats.
    #[default]
    F32,
    /// 64-bit floats.
    F64,
}

/// How often something happens. It also happens at the end of the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Every {
    /// Each time that the env steps pass a multiple of this.
    Steps(u64),
    /// Only at the end.
    AtEnd,
}

/// How the greedy policy is scored. It plays in envs of its own, so it never affects training.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evaluation {
    /// Every 10,000 steps by default.
    pub every: Every,
    /// 20 by default. Each evaluation starts them from the same states.
    pub episodes: usize,
    /// Cuts short an episode that would otherwise never end; 100,000 by default.
    pub max_episode_steps: u64,
}

impl Default for Evaluation {
    fn default() -> Self {
        Self { every: Every::Steps(10_000), episodes: 20, max_episode_steps: 100_000 }
    }
}

impl Experiment {
    /// An experiment with the defaults for everything else.
    pub fn new(
        env: impl EnvConfig + Settings,
        agent: impl AgentConfig + Settings,
        steps: u64,
    ) -> Self {
        Self {
            seed: 0,
            device: Device::default(),
            dtype: Dtype::default(),
            steps,
            env: Named::new(env),
            num_envs: one(),
            wrappers: Vec::new(),
            normalize: Normalize::default(),
            frame_stack: one(),
            start_from: None,
            workers: None,
            threads: None,
            env_timeout: None,
            agent: Named::new(agent),
            evaluation: Evaluation::default(),
            checkpoint: Checkpoint::default(),
            cores: None,
        }
    }

    /// Reads an experiment file. Ranges are checked when it is run.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        Document::load(path.as_ref())?.read(registry)
    }

    /// Reads the text of an experiment file. Ranges are checked when it is run.
    pub fn parse(text: &str, registry: &Registry) -> Result<Self> {
        Document::parse("experiment", text)?.read(registry)
    }

    /// The text of an experiment file, with every default written out.
    pub fn to_ron(&self) -> Result<String> {
        // An absolute path lets the text repeat the run from any folder.
        let start_from =
            self.start_from.as_ref().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
        Ok(format!("Experiment{}\n", file::write(&Self { start_from, ..self.clone() })?))
    }

    /// Checks every setting, starts the envs and builds the agent. Nothing is written to disk.
    /// `registry` must know the layers of the policy that it starts from, if any.
    pub fn trainer(&self, registry: &Registry) -> Result<Trainer> {
        self.check()?;
        self.check_readable()?;
        let mut settings = TrainerSettings::new(self.steps);
        (settings.seed, settings.frame_stack, settings.normalize) =
            (self.seed, self.frame_stack, self.normalize);
        let start_from = self.start_from.as_ref().map(|path| crate::load_policy(path, registry));
        settings.start_from =
            start_from.transpose().map_err(|error| SettingError::new("start_from", error))?;
        settings.precision = match self.dtype {
            Dtype::F32 => Precision::F32,
            Dtype::F64 => Precision::F64,
        };
        settings.device = self.device;
        settings.threads = self.threads.or(self.cores).and_then(NonZeroUsize::new);
        settings.memory = crate::machine::memory().unwrap_or(settings.memory);
        Ok(Trainer::new(&self.envs(self.num_envs, self.seed, None), &*self.agent, &settings)?)
    }

    /// Fresh envs for an evaluation, which are the same each time.
    pub(crate) fn evaluation_envs(&self) -> VecEnvBuilder {
        let Evaluation { episodes, max_episode_steps, .. } = self.evaluation;
        let seed = Rng::stream(self.seed, "evaluation", 0).bits();
        self.envs(episodes.min(EVALUATION_ENVS), seed, Some(max_episode_steps))
    }

    fn envs(&self, count: usize, seed: u64, most_steps: Option<u64>) -> VecEnvBuilder {
        let experiment = self.clone();
        let factory = move || {
            let env = experiment.build_env()?;
            match most_steps.filter(|&most| env.time_limit().is_none_or(|limit| most < limit)) {
                Some(most) => TimeLimit(most).wrap(env),
                None => Ok(env),
            }
        };
        let timeout =
            self.env_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        VecEnv::builder(factory)
            .num_envs(count)
            .seed(seed)
            .workers(self.workers)
            .cores(self.cores)
            .timeout(timeout)
    }

    fn build_env(&self) -> Result<Box<dyn Env>, SettingError> {
        let env = self.env.build().map_err(|error| error.within("env"))?;
        self.wrappers.iter().enumerate().try_fold(env, |env, (index, wrapper)| {
            wrapper.wrap(env).map_err(|error| error.within(index).within("wrappers"))
        })
    }

    /// With its defaults written out, an experiment must still be within the limits of a file.
    fn check_readable(&self) -> Result<()> {
        let (name, text) = ("the experiment with its defaults", self.to_ron()?);
        if text.len() as u64 > file::MOST_BYTES {
            let limit = file::MOST_BYTES / 1024;
            return Err(Error::Input(format!("{name} is over the limit of {limit} KiB")));
        }
        Document::parse(name, &text).map(drop)
    }

    /// The settings that belong to no agent.
    fn check(&self) -> Result<(), SettingError> {
        SettingError::check_range("num_envs", self.num_envs, 1..=MOST_ENVS)?;
        SettingError::check_range("threads", self.threads.unwrap_or(1), 1..=MOST_THREADS)?;
        self.checkpoint.check().map_err(|error| error.within("checkpoint"))?;
        self.check_envs()
    }

    /// All that an evaluation needs. An env's own settings are checked by making one.
    pub(crate) fn check_envs(&self) -> Result<(), SettingError> {
        SettingError::check_range("workers", self.workers.unwrap_or(0), ..=MOST_THREADS)?;
        if self.wrappers.len() > MOST_WRAPPERS {
            return Err(SettingError::new("wrappers", format!("there are over {MOST_WRAPPERS}")));
        }
        let Evaluation { every, episodes, max_episode_steps } = self.evaluation;
        if let Every::Steps(steps) = every {
            SettingError::check_range("evaluation.every", steps, 1..)?;
        }
        SettingError::check_range("evaluation.episodes", episodes, 1..=MOST_EPISODES)?;
        SettingError::check_range("evaluation.max_episode_steps", max_episode_steps, 1..)?;
        if let Some(seconds) = self.env_timeout {
            SettingError::check_range("env_timeout", seconds, 1e-3..=1e9)?;
            if self.workers == Some(0) {
                let problem = "needs the envs on workers, but `workers` is 0";
                return Err(SettingError::new("env_timeout", problem));
            }
        }
        self.build_env().map(drop)
    }
}
