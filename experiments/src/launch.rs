//! From an experiment's settings, by way of their checks, to a trainer and envs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use thorndike_agents::{Named, Policy, Registry, Schedule, Trainer, TrainerSettings};
use thorndike_engine::shapes::Precision;
use thorndike_envs::wrappers::WrapperConfig;
use thorndike_envs::{EnvConfig, SettingError, Supervisor, VecEnv, VecEnvBuilder};

use crate::error::{Error, Result, RunResult};
use crate::file::{self, Document};
use crate::{Dtype, Every, Experiment};

const MOST_ENVS: usize = 1 << 20;
const MOST_THREADS: usize = 1024;
const MOST_WRAPPERS: usize = 100;

impl Experiment {
    /// Checks every setting, starts the envs and builds the agent. Nothing is written to disk.
    /// `registry` must know the layers of the policy that it starts from, if any.
    pub fn trainer(&self, registry: &Registry) -> Result<Trainer> {
        self.check_readable(&registry.including(self))?;
        Ok(self.supervised_trainer(registry, &self.supervisor(Supervisor::default()))?)
    }

    /// The supervisor, with this experiment's restarts.
    pub(crate) fn supervisor(&self, supervisor: Supervisor) -> Supervisor {
        supervisor.allow_restarts(self.env_restarts);
        supervisor
    }

    pub(crate) fn supervised_trainer(
        &self,
        registry: &Registry,
        supervisor: &Supervisor,
    ) -> RunResult<Trainer> {
        let mut settings = self.trainer_settings();
        let start_from = self
            .start_from
            .as_ref()
            .map(|path| crate::load_policy(crate::policy_file::at(path), registry));
        settings.start_from =
            start_from.transpose().map_err(|error| SettingError::new("start_from", error))?;
        self.trainer_with(&settings, settings.start_from.as_ref(), false, supervisor)
    }

    /// A trainer to load a checkpoint into. That has all that `start_from` gave, so the file is not
    /// read. `stored` is the run's policy, by whose spaces the env is read. If it
    /// `has_other_envs` than the checkpoint, they begin new episodes.
    pub(crate) fn trainer_to_resume(
        &self,
        stored: Option<&Policy>,
        has_other_envs: bool,
        supervisor: &Supervisor,
    ) -> RunResult<Trainer> {
        let mut settings = self.trainer_settings();
        settings.resumes_fine_tuning = self.start_from.is_some();
        self.trainer_with(&settings, stored, has_other_envs, supervisor)
    }

    fn trainer_with(
        &self,
        settings: &TrainerSettings,
        stored: Option<&Policy>,
        has_other_envs: bool,
        supervisor: &Supervisor,
    ) -> RunResult<Trainer> {
        let recorded = stored.map(|policy| policy.training_observation_layout().space().clone());
        let envs = self.envs(&self.env, &self.wrappers, supervisor).recorded_space(recorded);
        let envs = envs.replacing_saved(has_other_envs);
        let trainer =
            Trainer::new(&envs.num_envs(self.num_envs).seed(self.seed), &*self.agent, settings)?;
        if self.evaluation.every != Every::Never {
            self.check_evaluation(|| Ok(trainer.policy()?), supervisor)?;
        }
        Ok(trainer)
    }

    fn trainer_settings(&self) -> TrainerSettings {
        let mut settings = TrainerSettings::new(self.steps);
        (settings.seed, settings.frame_stack, settings.normalize) =
            (self.seed, self.frame_stack, self.normalize);
        settings.precision = match self.dtype {
            Dtype::F32 => Precision::F32,
            Dtype::F64 => Precision::F64,
        };
        (settings.device, settings.parameters) = (self.device, self.parameters.clone());
        settings.critic_only.clone_from(&self.critic_only);
        settings.self_play.clone_from(&self.self_play);
        settings.threads = self.threads.or(self.cores).and_then(NonZeroUsize::new);
        if let Some(limit) = crate::machine::memory_limit() {
            (settings.memory, settings.memory_source) = (limit.bytes, limit.source);
        }
        settings
    }

    /// What the envs of training and of evaluation have in common.
    pub(crate) fn envs(
        &self,
        env: &Named<dyn EnvConfig>,
        wrappers: &[Named<dyn WrapperConfig>],
        supervisor: &Supervisor,
    ) -> VecEnvBuilder {
        let timeout =
            self.env_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let envs = VecEnv::of(env.shared()).supervisor(supervisor.clone());
        let envs = wrappers.iter().fold(envs, |envs, wrapper| envs.wrapper(wrapper.shared()));
        envs.workers(self.workers).cores(self.cores).timeout(timeout)
    }

    /// With its defaults written out, an experiment must be within the limits of a file, and read
    /// back as itself. Otherwise its run could never be resumed or opened.
    pub(crate) fn check_readable(&self, registry: &Registry) -> Result<()> {
        self.check()?;
        let (name, text) = ("the experiment with its defaults", self.to_ron()?);
        if text.len() as u64 > file::MOST_BYTES {
            let limit = file::MOST_BYTES / 1024;
            return Err(Error::Input(format!("{name} is over the limit of {limit} KiB")));
        }
        let refuse = |problem: &dyn std::fmt::Display| {
            Error::Input(format!("the settings cannot be read back, as a resume must: {problem}"))
        };
        let document = Document::parse(name, &text)?;
        let again = document.read::<Self>(registry).map_err(|error| refuse(&error))?.to_ron()?;
        match text.lines().zip(again.lines()).find(|(written, read)| written != read) {
            Some((written, read)) => {
                Err(refuse(&format_args!("`{}` became `{}`", written.trim(), read.trim())))
            }
            None => Ok(()),
        }
    }

    /// The settings that belong to no agent.
    fn check(&self) -> Result<(), SettingError> {
        SettingError::check_range("num_envs", self.num_envs, 1..=MOST_ENVS)?;
        SettingError::check_range("threads", self.threads.unwrap_or(1), 1..=MOST_THREADS)?;
        self.stop.check(self.evaluation.every).map_err(|error| error.within("stop"))?;
        self.checkpoint.check().map_err(|error| error.within("checkpoint"))?;
        self.check_envs()
    }

    /// All that an evaluation needs. An env's own settings are checked by making one.
    pub(crate) fn check_envs(&self) -> Result<(), SettingError> {
        SettingError::check_range("workers", self.workers.unwrap_or(0), ..=MOST_THREADS)?;
        check_wrappers(&self.wrappers)?;
        check_parameters(&self.parameters)?;
        let is_game = self.evaluated_env().is_game();
        self.evaluation.check(is_game).map_err(|error| error.within("evaluation"))?;
        self.check_opponent()?;
        if let Some(seconds) = self.env_timeout {
            SettingError::check_range("env_timeout", seconds, 1e-3..=1e9)?;
            if self.workers == Some(0) {
                let problem = "needs the envs on workers, but `workers` is 0";
                return Err(SettingError::new("env_timeout", problem));
            }
        }
        Ok(())
    }
}

pub(crate) fn check_wrappers(wrappers: &[Named<dyn WrapperConfig>]) -> Result<(), SettingError> {
    match wrappers.len() {
        ..=MOST_WRAPPERS => Ok(()),
        _ => Err(SettingError::new("wrappers", format!("there are over {MOST_WRAPPERS}"))),
    }
}

pub(crate) fn check_parameters(
    parameters: &BTreeMap<String, Schedule>,
) -> Result<(), SettingError> {
    let checked = parameters.iter().try_for_each(|(name, rate)| rate.check(name, -1e300..=1e300));
    checked.map_err(|error| error.within("parameters"))
}
