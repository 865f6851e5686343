//! An agent together with its envs.

use std::borrow::Cow;
use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::{Episode, Rng, SettingError, State, VecEnvBuilder};

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::{
    Agent, AgentConfig, Collector, Device, Metrics, Normalize, Phases, Plan, Policy, Setup,
};

/// What a [`Trainer`] needs to know beyond its envs and its agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainerSettings {
    /// The env steps that the run is to take, which is what schedules are measured against.
    pub steps: u64,
    /// Seeds the agent; 0 by default. The envs have their own.
    pub seed: u64,
    /// The frames in an observation; 1 by default.
    pub frame_stack: usize,
    /// Nothing by default.
    pub normalize: Normalize,
    /// A policy whose weights and statistics begin the run.
    pub start_from: Option<Policy>,
    /// In place of `start_from`, for a trainer that is to load the state of a run that had one.
    pub resumes_fine_tuning: bool,
    /// `Cpu` by default.
    pub device: Device,
    /// `F32` by default.
    pub precision: Precision,
    /// The most compute threads; by default, one for each core.
    pub threads: Option<std::num::NonZeroUsize>,
    /// Settings that would need more bytes than this are refused; 1 TB by default.
    pub memory: u64,
}

impl TrainerSettings {
    /// A run of `steps` env steps, with the defaults.
    pub fn new(steps: u64) -> Self {
        Self {
            steps,
            seed: 0,
            frame_stack: 1,
            normalize: Normalize::default(),
            start_from: None,
            resumes_fine_tuning: false,
            device: Device::Cpu,
            precision: Precision::F32,
            threads: None,
            memory: 1_000_000_000_000,
        }
    }

    pub(crate) fn open_device(&self) -> Result<AnyDevice, SettingError> {
        let cpu = Cpu::seed_from_u64(Rng::stream(self.seed, "initialisation", 0).bits());
        let cpu = match self.threads {
            Some(threads) => cpu.with_threads(threads),
            None => cpu,
        };
        self.device.open(cpu, self.precision)
    }
}

/// An agent together with its envs, to be advanced one iteration at a time.
pub struct Trainer {
    agent: Box<dyn Agent>,
    collector: Collector,
    device: AnyDevice,
    metrics: Metrics,
    warnings: Vec<SettingError>,
    plan: Plan,
}

/// An episode that ended in training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EndedEpisode {
    /// The number of its last step. Steps are numbered from 1, env after env, so no two episodes
    /// share a number.
    pub step: u64,
    /// Its env, return and length.
    pub episode: Episode,
}

/// The mean of what was recorded under one tag.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// Such as `losses/td_loss`.
    pub tag: Cow<'static, str>,
    /// The mean.
    pub mean: f64,
}

impl Trainer {
    /// Builds the agent, and then starts the envs. The agent's settings are named as parts of `agent`.
    pub fn new(
        envs: &VecEnvBuilder,
        agent: &dyn AgentConfig,
        settings: &TrainerSettings,
    ) -> Result<Self> {
        settings.open_device()?.catching_gpu_errors(|| Self::build(envs, agent, settings))?
    }

    fn build(
        envs: &VecEnvBuilder,
        agent: &dyn AgentConfig,
        settings: &TrainerSettings,
    ) -> Result<Self> {
        // One env is enough to check every setting against, before thousands are made.
        let sample = envs.clone().num_envs(1).workers(Some(0)).start()?;
        let (agent, mut setup) = Budget::rehearsed(settings.memory, |budget| {
            let mut setup = Setup::new(&sample, envs.count(), settings, budget)?;
            let agent = agent.build(&mut setup).map_err(|error| error.within("agent"))?;
            Ok::<_, Error>((agent, setup))
        })?;
        drop(sample);
        let mut warnings: Vec<_> =
            setup.warnings.drain(..).map(|warning| warning.within("agent")).collect();
        if settings.normalize.observations && setup.encoder.layout().width::<f32>() == 0 {
            warnings.push(SettingError::new(
                "normalize.observations",
                "has no effect, since none of them is a `Box`",
            ));
        }
        let (start, plan) = (setup.start_from.clone(), setup.plan());
        let collector = Collector::new(envs.start()?, setup)?;
        let (device, metrics) = (collector.device.clone(), Metrics::default());
        let trainer = Self { agent, collector, device, metrics, warnings, plan };
        start.map_or(Ok(()), |start| start.check_taken_by(&trainer.policy()?))?;
        Ok(trainer)
    }

    /// Settings that were accepted but will not do what the user may expect.
    pub fn warnings(&self) -> &[SettingError] {
        &self.warnings
    }

    /// Its networks and its memory.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Saves or loads all that the run needs to go on exactly. Only a new trainer of the same
    /// settings may load, though its `steps` may be more. After a failed load it is of no use.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        state.within("collector", |state| self.collector.state(state))?;
        state.within("metrics", |state| self.metrics.state(state))?;
        let device = &self.device;
        let mut random = device.random_state();
        state.array("random", std::slice::from_mut(&mut random))?;
        device.set_random_state(random);
        device.catching_gpu_errors(|| {
            state.within("agent", |state| self.agent.state(state, &self.collector))
        })?
    }

    /// Runs one iteration of the agent.
    pub fn iterate(&mut self) -> Result<()> {
        let before = self.steps();
        self.collector.begin_iteration();
        let iterate = || self.agent.iterate(&mut self.collector, &mut self.metrics);
        let iterated = self.device.catching_gpu_errors(iterate);
        // A loss that was not finite came first, and explains whatever else went wrong.
        self.metrics.settle()?;
        iterated??;
        self.collector.stopwatch.lap(|phases| &mut phases.updating);
        if self.steps() == before {
            return Err(Error::Other("the agent's iteration did not step the envs".into()));
        }
        Ok(())
    }

    /// The env steps so far, summed over envs.
    pub fn steps(&self) -> u64 {
        self.collector.progress().steps
    }

    /// Where the time of the iterations so far has gone.
    pub fn phases(&self) -> Phases {
        self.collector.stopwatch.phases
    }

    /// The minibatches trained on so far.
    pub fn updates(&self) -> u64 {
        self.metrics.updates()
    }

    /// The episodes that ended in the last iteration.
    pub fn episodes(&self) -> impl Iterator<Item = EndedEpisode> {
        self.collector
            .episodes
            .iter()
            .cloned()
            .map(|(step, episode)| EndedEpisode { step, episode })
    }

    /// The mean of each tag since the last call: the agent's, and the envs' under `env/`.
    pub fn take_metrics(&mut self) -> impl Iterator<Item = Metric> {
        let infos = self.collector.infos.take_means();
        let infos = infos.map(|(name, mean)| (format!("env/{name}").into(), mean));
        self.metrics.take_means().chain(infos).map(|(tag, mean)| Metric { tag, mean })
    }

    /// A snapshot of the greedy policy.
    pub fn policy(&self) -> Result<Policy> {
        self.device.catching_gpu_errors(|| self.agent.policy(&self.collector))?
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer").field("steps", &self.steps()).finish_non_exhaustive()
    }
}
