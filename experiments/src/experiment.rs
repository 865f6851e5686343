//! The schema of an experiment file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
pub use thorndike_agents::Device;
use thorndike_agents::{AgentConfig, Named, Normalize, Registry, Schedule, SelfPlay, Settings};
use thorndike_envs::EnvConfig;
use thorndike_envs::wrappers::WrapperConfig;

use crate::error::Result;
use crate::file::{self, Document, Flat, Override};
use crate::{Checkpoint, Evaluation, Stop};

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
    /// Copies of the env or game; 1 by default.
    #[serde(default = "one")]
    pub num_envs: usize,
    /// Applied to each env, the first innermost.
    #[serde(default)]
    pub wrappers: Vec<Named<dyn WrapperConfig>>,
    /// Named numbers that each env is given before each reset, such as a curriculum's level.
    #[serde(default)]
    pub parameters: BTreeMap<String, Schedule>,
    /// Running statistics that belong to the agent.
    #[serde(default)]
    pub normalize: Normalize,
    /// The frames in an observation; 1 by default.
    #[serde(default = "one")]
    pub frame_stack: usize,
    /// The parts of a dict observation that only critics see; none by default.
    #[serde(default)]
    pub critic_only: Vec<String>,
    /// For a game: the opponents. Without them, as by default, the policy plays every seat.
    #[serde(default)]
    pub self_play: Option<SelfPlay>,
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
    /// How many faults of envs the run may survive, by making them anew; none by default.
    #[serde(default)]
    pub env_restarts: u64,
    /// The learning algorithm.
    pub agent: Named<dyn AgentConfig>,
    /// How the policy is scored.
    #[serde(default)]
    pub evaluation: Evaluation,
    /// What ends the run before its `steps`; nothing by default.
    #[serde(default)]
    pub stop: Stop,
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

/// How often something happens. Unless that is never, it also happens at the end of the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Every {
    /// Each time that the env steps pass a multiple of this.
    Steps(u64),
    /// Only at the end.
    AtEnd,
    /// Not even at the end.
    Never,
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
            parameters: BTreeMap::new(),
            normalize: Normalize::default(),
            frame_stack: one(),
            critic_only: Vec::new(),
            self_play: None,
            start_from: None,
            workers: None,
            threads: None,
            env_timeout: None,
            env_restarts: 0,
            agent: Named::new(agent),
            evaluation: Evaluation::default(),
            stop: Stop::default(),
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

    /// Changes the setting at a dotted path, as `--set` does. `value` is RON, so text is in quotes.
    /// An error leaves the experiment as it was.
    ///
    /// ```
    /// # use thorndike::{Experiment, Registry};
    /// let registry = Registry::standard();
    /// let mut experiment = Experiment::parse("(env: CartPole, steps: 1000, agent: Ppo)", &registry)?;
    /// experiment.set("agent.optimizer.lr", 5e-4, &registry)?;
    /// experiment.set("agent.network", "[Linear(32), Tanh]", &registry)?;
    /// assert!(experiment.set("agent.gama", 0.9, &registry).is_err());
    /// # Ok::<(), thorndike::Error>(())
    /// ```
    pub fn set(&mut self, path: &str, value: impl Display, registry: &Registry) -> Result<()> {
        let (assignment, registry) = (format!("{path}={value}"), registry.including(self));
        let mut document = self.document()?;
        document.apply::<Self>(&[Override::parse(&assignment, &assignment)?], &registry)?;
        *self = Self { cores: self.cores, ..document.read(&registry)? };
        Ok(())
    }

    /// Every setting under its dotted path.
    pub(crate) fn flatten(&self) -> Result<Vec<(String, Flat)>> {
        Ok(self.document()?.flatten())
    }

    /// The settings as a tree, which can be edited and compared by path whatever their types.
    pub(crate) fn document(&self) -> Result<Document> {
        Document::parse("the experiment", &self.to_ron()?)
    }

    /// The text of an experiment file, with every default written out.
    pub fn to_ron(&self) -> Result<String> {
        // An absolute path lets the text repeat the run from any folder.
        let start_from =
            self.start_from.as_ref().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
        let whole = Self { start_from, evaluation: self.evaluation.absolute(), ..self.clone() };
        Ok(format!("Experiment{}\n", file::write(&whole)?))
    }
}
