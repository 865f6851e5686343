//! From an experiment's settings, by way of their checks, to a trainer and envs.

use std::num::NonZeroUsize;
use std::time::Duration;

use thorndike_agents::{Registry, Trainer, TrainerSettings};
use thorndike_engine::shapes::Precision;
use thorndike_envs::wrappers::{TimeLimit, WrapperConfig};
use thorndike_envs::{Env, Rng, SettingError, VecEnv, VecEnvBuilder};

use crate::error::{Error, Result};
use crate::file::{self, Document};
use crate::{Dtype, Evaluation, Every, Experiment};

const MOST_ENVS: usize = 1 << 20;
const MOST_THREADS: usize = 1024;
const MOST_WRAPPERS: usize = 100;
const MOST_EPISODES: usize = 1_000_000;
/// Fixed, because how episodes are shared among envs decides which ones are played.
const EVALUATION_ENVS: usize = 16;

impl Experiment {
    /// Checks every setting, starts the envs and builds the agent. Nothing is written to disk.
    /// `registry` must know the layers of the policy that it starts from, if any.
    pub fn trainer(&self, registry: &Registry) -> Result<Trainer> {
        let mut settings = self.trainer_settings()?;
        let start_from = self.start_from.as_ref().map(|path| crate::load_policy(path, registry));
        settings.start_from =
            start_from.transpose().map_err(|error| SettingError::new("start_from", error))?;
        self.trainer_with(&settings)
    }

    /// A trainer to load a checkpoint into. That has all that `start_from` gave, so the file is not read.
    pub(crate) fn trainer_to_resume(&self) -> Result<Trainer> {
        let mut settings = self.trainer_settings()?;
        settings.resumes_fine_tuning = self.start_from.is_some();
        self.trainer_with(&settings)
    }

    fn trainer_with(&self, settings: &TrainerSettings) -> Result<Trainer> {
        Ok(Trainer::new(&self.envs(self.num_envs, self.seed, None), &*self.agent, settings)?)
    }

    fn trainer_settings(&self) -> Result<TrainerSettings> {
        self.check()?;
        self.check_readable()?;
        let mut settings = TrainerSettings::new(self.steps);
        (settings.seed, settings.frame_stack, settings.normalize) =
            (self.seed, self.frame_stack, self.normalize);
        settings.precision = match self.dtype {
            Dtype::F32 => Precision::F32,
            Dtype::F64 => Precision::F64,
        };
        settings.device = self.device;
        settings.threads = self.threads.or(self.cores).and_then(NonZeroUsize::new);
        settings.memory = crate::machine::memory().unwrap_or(settings.memory);
        Ok(settings)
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
