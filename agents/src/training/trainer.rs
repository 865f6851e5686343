//! An agent together with its envs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::{Episode, Rng, SettingError, State, VecEnvBuilder};

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::training::self_play::OtherSeats;
use crate::training::setup::FixedSettings;
use crate::{
    Agent, AgentConfig, Collector, Device, Metrics, Normalize, Phases, Plan, Policy, Progress,
    Schedule, SelfPlay, Setup,
};

/// What a [`Trainer`] needs to know beyond its envs and its agent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainerSettings {
    /// The env steps that the run is to take, which is what schedules are measured against. A
    /// trainer may go on past them.
    pub steps: u64,
    /// Seeds the agent; 0 by default. The envs have their own.
    pub seed: u64,
    /// The frames in an observation; 1 by default.
    pub frame_stack: usize,
    /// Whether observations and rewards are normalised; neither by default.
    pub normalize: Normalize,
    /// The dotted names of the parts of a dict observation that only critics see: privileged
    /// information for an asymmetric actor-critic. The policy does not take them. None by default.
    pub critic_only: Vec<String>,
    /// Env parameters, which each env is given before each reset; none by default.
    pub parameters: BTreeMap<String, Schedule>,
    /// For a game: the opponents. Without them, as by default, the policy plays every seat.
    pub self_play: Option<SelfPlay>,
    /// A policy whose weights and statistics begin the run.
    pub start_from: Option<Policy>,
    /// In place of `start_from`, for a trainer that is to load the state of a run that had one.
    pub resumes_fine_tuning: bool,
    /// Where the networks run; `Cpu` by default.
    pub device: Device,
    /// The dtype of the networks; `F32` by default.
    pub precision: Precision,
    /// The most compute threads; by default, one for each core.
    pub threads: Option<std::num::NonZeroUsize>,
    /// Settings that are certain to need more bytes than this are refused, and those that may are
    /// warned of; 1 TB by default.
    pub memory: u64,
    /// What sets `memory`, as the words before its size in a message; `there is` by default.
    #[doc(hidden)]
    pub memory_source: String,
}

impl TrainerSettings {
    /// A run of `steps` env steps, with the defaults.
    pub fn new(steps: u64) -> Self {
        Self {
            steps,
            seed: 0,
            frame_stack: 1,
            normalize: Normalize::default(),
            critic_only: Vec::new(),
            parameters: BTreeMap::new(),
            self_play: None,
            start_from: None,
            resumes_fine_tuning: false,
            device: Device::Cpu,
            precision: Precision::F32,
            threads: None,
            memory: 1_000_000_000_000,
            memory_source: "there is".into(),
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
    fixed: FixedSettings,
    other_seats: Option<OtherSeats>,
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
        let start = Progress::new(0, settings.steps);
        let first_values = settings.parameters.iter().map(|(name, rate)| (name, rate.at(start)));
        let envs =
            first_values.fold(envs.clone(), |envs, (name, value)| envs.parameter(name, value));
        let (envs, other_seats) = OtherSeats::join(envs, settings)?;
        // One env is enough to check every setting against, before thousands are made.
        let mut sample = envs.spare().map_err(|fault| OtherSeats::blame(fault, settings))?;
        let (agent, mut setup) = Budget::with_dry_run(settings.memory, |budget| {
            let mut setup = Setup::new(&sample, envs.count(), settings, budget)?;
            let agent = agent.build(&mut setup).map_err(|error| error.within("agent"))?;
            setup.check_critic_only()?;
            other_seats.iter().try_for_each(|seats| seats.reserve(&mut setup))?;
            Ok::<_, Error>((agent, setup))
        })?;
        setup.check_compute_reward(&mut sample)?;
        let envs = envs.timed_on(sample);
        let mut warnings: Vec<_> =
            setup.warnings.drain(..).map(|warning| warning.within("agent")).collect();
        if settings.normalize.observations && setup.encoder.layout().width::<f32>() == 0 {
            warnings.push(SettingError::new(
                "normalize.observations",
                "has no effect, since none of them is a `Box`",
            ));
        }
        warnings.extend(other_seats.as_ref().and_then(|seats| seats.warning(settings.steps)));
        let (start, plan) = (setup.start_from.clone(), setup.plan());
        warnings.extend(setup.budget.warning(plan.final_observation_bytes));
        let layers = plan.networks.iter().flat_map(|network| &network.layers);
        let axes = layers.map(|layer| layer.shape.len()).filter(|&axes| axes > 1);
        let envs = envs.grid_axes(axes).start()?;
        let fixed = setup.fixed.clone();
        let mut collector = setup.into_collector(envs)?;
        collector.schedules.clone_from(&settings.parameters);
        let (device, metrics) = (collector.device.clone(), Metrics::default());
        let trainer =
            Self { agent, collector, device, metrics, warnings, plan, fixed, other_seats };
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

    /// Saves or loads all that the run needs to go on exactly. Only a new trainer may load, and
    /// after a failed load it is of no use.
    ///
    /// Its `steps` and its agent's hyperparameters may differ from those that were saved, and apply
    /// from then on. The generators are loaded, so its `seed` has no effect. A difference in the
    /// spaces, the number of envs, `frame_stack`, `normalize`, `critic_only`, the layers, the kind of
    /// an optimiser or whatever the agent gave to [`Setup::cannot_change`] is an
    /// [`Error::Setting`] that names it.
    pub fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        self.fixed.state(state)?;
        if let Some(seats) = self.other_seats.as_mut().filter(|_| state.has("self_play.snapshots"))
        {
            let policy =
                || self.device.catching_gpu_errors(|| self.agent.policy(&self.collector))?;
            state.within("self_play", |state| seats.state(policy, state))?;
        }
        state.within("collector", |state| self.collector.state(state))?;
        state.within("metrics", |state| self.metrics.state(state))?;
        let device = &self.device;
        let mut random = device.random_state();
        state.array("random", std::slice::from_mut(&mut random))?;
        device.set_random_state(random);
        device
            .catching_gpu_errors(|| {
                state.within("agent", |state| self.agent.state(state, &self.collector))
            })?
            .map_err(|error| error.within("agent"))
    }

    /// Runs one iteration of the agent.
    pub fn iterate(&mut self) -> Result<()> {
        let before = self.collector.pushed();
        self.collector.begin_iteration();
        // A game with several rows has no other seats.
        if let Some(seats) = &mut self.other_seats
            && self.collector.envs.rows_per_copy() == 1
        {
            let policy =
                self.device.catching_gpu_errors(|| self.agent.policy(&self.collector))??;
            seats.update(policy, self.collector.progress().steps)?;
        }
        let iterate = || self.agent.iterate(&mut self.collector, &mut self.metrics);
        let iterated = self.device.catching_gpu_errors(iterate);
        // A loss that was not finite came first, and explains whatever else went wrong.
        self.metrics.flush()?;
        iterated??;
        self.collector.stopwatch.lap(|phases| &mut phases.updating);
        if self.collector.has_idled && !self.agent.skips_idle_steps() {
            self.collector.envs.supervisor().warn(
                "some steps hold no transition, since an env waited to be reset or was made anew, \
                 and this agent learns from them all the same; see `Agent::skips_idle_steps`",
            );
        }
        if self.collector.pushed() == before {
            return Err(Error::Other("the agent's iteration did not step the envs".into()));
        }
        Ok(())
    }

    /// The env steps so far, summed over envs. In games, they are the learning seats' moves.
    pub fn steps(&self) -> u64 {
        self.collector.progress().steps
    }

    /// The number of env worker threads; 0 if the envs step inline.
    pub fn workers(&self) -> usize {
        self.collector.envs.workers()
    }

    /// Has each env given this value before each of its resets. It is part of the state. A
    /// parameter that is in the settings follows them, and is refused.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> Result<()> {
        if self.collector.schedules.contains_key(name) {
            let problem = "it follows the settings, which would overwrite this value";
            return Err(SettingError::new(name, problem).within("parameters").into());
        }
        self.collector.envs.set_parameter(name, value);
        Ok(())
    }

    /// Whether the last step of any episode so far has reported `is_success`.
    #[doc(hidden)]
    pub fn reports_success(&self) -> bool {
        self.collector.figures.reports_success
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

    /// The mean of each tag since the last call: the agent's, the envs' over steps under `env/`
    /// and over episodes under `episode/`, and `charts/success_rate`. Env parameters are under
    /// `parameters/`, as they stand.
    pub fn take_metrics(&mut self) -> impl Iterator<Item = Metric> {
        let progress = self.collector.progress();
        let Collector { figures, infos, schedules, .. } = &mut self.collector;
        let mut tags: Vec<_> =
            infos.take_means().map(|it| (format!("env/{}", it.0), it.1)).collect();
        tags.extend(figures.means().into_iter().map(|it| (format!("episode/{}", it.0), it.1)));
        tags.extend(figures.success_rate().map(|rate| ("charts/success_rate".into(), rate)));
        tags.extend(schedules.iter().map(|it| (format!("parameters/{}", it.0), it.1.at(progress))));
        figures.clear();
        let tags = tags.into_iter().map(|(tag, mean)| (tag.into(), mean));
        self.metrics.take_means().chain(tags).map(|(tag, mean)| Metric { tag, mean })
    }

    /// A snapshot of the greedy policy.
    pub fn policy(&self) -> Result<Policy> {
        let mut policy =
            self.device.catching_gpu_errors(|| self.agent.policy(&self.collector))??;
        if !self.collector.schedules.is_empty() {
            policy.keep_steps(self.steps());
        }
        Ok(policy)
    }
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer").field("steps", &self.steps()).finish_non_exhaustive()
    }
}
