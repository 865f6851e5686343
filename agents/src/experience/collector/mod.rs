//! The agent's side of the envs: steps them, keeps what happened, and hands it over as tensors.

mod capacity;
mod checkpoint;
mod goals;
mod raw;
mod reader;
mod stored;

pub(crate) use capacity::{Capacity, can_allocate};
pub use reader::TransitionReader;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Episode, GoalParts, Layout, Outcome, Rng, VecEnv};

use super::episodes::EpisodeStatistics;
use super::mirror::Mirror;
use super::moments::RewardScale;
use super::phases::Stopwatch;
use super::{Buffer, Encoder, Moments, Observations, actions};
use crate::error::Result;
use crate::per_thread::PerThread;
use crate::{Metrics, Progress, Schedule};
use goals::Goals;
use reader::Uploads;

/// Steps the envs for an agent, and keeps the latest transitions: it is the replay buffer of an
/// off-policy agent, and the rollout buffer of an on-policy one.
///
/// It stacks frames, normalises observations and rewards as they are read, and maps continuous
/// actions from ±1 onto the env's limits, so that an agent need know of none of that.
#[doc(alias = "replay buffer", alias = "ReplayBuffer", alias = "RolloutBuffer")]
pub struct Collector {
    pub(crate) envs: VecEnv,
    /// The env parameters that follow the run's progress.
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) device: AnyDevice,
    pub(crate) encoder: Encoder,
    /// The observations' statistics up to now. The encoder has them as the iteration found them.
    latest_moments: Option<Moments>,
    /// A new run has no statistics to hold still, so its first iteration uses them as they come.
    is_gathering_first_moments: bool,
    pub(crate) reward_scale: Option<RewardScale>,
    buffer: Buffer,
    capacity: Capacity,
    goals: Option<Goals>,
    /// On a GPU, its copy of the frames.
    mirror: Option<Mutex<Mirror>>,
    gamma: f64,
    progress: Progress,
    /// The stored steps that `progress` leaves out: those of seats that were not in their games.
    absent_steps: u64,
    env_actions: Batch,
    /// Those that ended in this iteration, each with the number of its last step.
    pub(crate) episodes: Vec<(u64, Episode)>,
    pub(crate) infos: Metrics,
    pub(crate) figures: EpisodeStatistics,
    /// Whether some step of this iteration was idle.
    pub(crate) has_idled: bool,
    pub(crate) stopwatch: Stopwatch,
    uploads: PerThread<Uploads>,
}

/// What a collector is made of, beside its envs.
pub(crate) struct CollectorParts {
    pub device: AnyDevice,
    pub encoder: Encoder,
    pub return_moments: Option<Moments>,
    /// Whether the statistics are those of an earlier policy.
    pub has_moments: bool,
    pub gamma: f64,
    pub total_steps: u64,
    pub capacity: Capacity,
    /// If transitions will be relabelled.
    pub goals: Option<GoalParts>,
}

impl Collector {
    pub(crate) fn new(envs: VecEnv, parts: CollectorParts) -> Result<Self> {
        let (first, count) = (&envs.last().observations, envs.num_envs());
        let mut collector = Self {
            buffer: Buffer::new(
                first,
                envs.action_layout(),
                parts.capacity.initial,
                parts.encoder.depth(),
            ),
            capacity: parts.capacity,
            goals: parts.goals.map(Goals::new),
            mirror: None,
            env_actions: Batch::zeros(envs.action_layout(), count),
            envs,
            device: parts.device,
            latest_moments: parts.encoder.moments.clone(),
            is_gathering_first_moments: !parts.has_moments,
            encoder: parts.encoder,
            reward_scale: parts
                .return_moments
                .map(|moments| RewardScale::new(moments, parts.gamma, count)),
            gamma: parts.gamma,
            progress: Progress { steps: 0, total: parts.total_steps },
            absent_steps: 0,
            episodes: Vec::new(),
            infos: Metrics::default(),
            figures: EpisodeStatistics::default(),
            has_idled: false,
            schedules: BTreeMap::new(),
            stopwatch: Stopwatch::new(),
            uploads: PerThread::default(),
        };
        collector.renew_mirror()?;
        collector.record_last_step();
        Ok(collector)
    }

    fn renew_mirror(&mut self) -> Result<()> {
        if self.device.is_gpu() {
            // The old one's memory is given back first.
            self.mirror = None;
            self.mirror = Mirror::new(&self.buffer, &self.encoder, &self.device)?.map(Mutex::new);
            self.note_written(self.buffer.used_rows());
        }
        Ok(())
    }

    /// Tells the mirror that the newest `rows` of the frames have changed.
    fn note_written(&mut self, rows: usize) {
        if let Some(mirror) = &mut self.mirror {
            mirror.get_mut().unwrap_or_else(PoisonError::into_inner).note_written(rows);
        }
    }

    /// Where the tensors live.
    pub fn device(&self) -> &AnyDevice {
        &self.device
    }

    /// The number of envs that step together.
    pub fn num_envs(&self) -> usize {
        self.envs.num_envs()
    }

    /// One env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        self.envs.action_layout()
    }

    /// The discount of returns, which [`Setup::discount`](crate::Setup::discount) set.
    #[doc(alias = "gamma")]
    pub fn discount(&self) -> f64 {
        self.gamma
    }

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// The steps that have been stored so far, whether or not they still are. They are the run's
    /// steps, and in games also the idle ones of seats that had left or had yet to join.
    pub fn pushed(&self) -> u64 {
        self.progress.steps + self.absent_steps
    }

    /// What each env observes now, a row for each.
    pub fn observations(&mut self) -> Result<Observations> {
        self.reader().observations_now()
    }

    /// Makes one env's row of `actions` a uniformly random legal action.
    pub fn randomize(&self, actions: &mut Batch, env: usize, rng: &mut Rng) {
        actions.randomize(env, self.envs.last().observations.row(env), rng);
        actions::from_env_scale(actions, env);
    }

    /// Steps each env with its row of `actions`, and keeps the transitions. A continuous entry
    /// with finite limits runs from -1 to 1 here; it is kept as it is, and clipped for the env.
    pub fn step(&mut self, actions: &Batch) -> Result<&[Outcome]> {
        self.stopwatch.lap(|phases| &mut phases.acting);
        let (rows, absent) = (self.num_envs() as u64, self.absent_seats());
        // An episode that this step ends is followed by one that begins after it.
        let after = Progress { steps: self.progress.steps + rows - absent, ..self.progress };
        if self.buffer.capacity() < self.capacity.most * self.num_envs() {
            self.make_room(self.pushed() / rows + 1)?;
        }
        self.schedules
            .iter()
            .for_each(|(name, rate)| self.envs.set_parameter(name, rate.at(after)));
        let steps = self.envs.step(actions::to_env_scale(actions, &mut self.env_actions))?;
        self.stopwatch.lap(|phases| &mut phases.envs);
        self.buffer.push(actions, steps, self.goals.is_some());
        if let Some(scale) = &mut self.reward_scale {
            scale.add(&steps.outcomes);
        }
        self.note_written(actions.rows());
        self.record_last_step();
        (self.progress, self.absent_steps) = (after, self.absent_steps + absent);
        Ok(&self.envs.last().outcomes)
    }

    fn absent_seats(&self) -> u64 {
        match self.envs.rows_per_copy() {
            1 => 0,
            _ => self.envs.last().waiting.iter().filter(|&&waits| waits).count() as u64,
        }
    }

    /// Observations are normalised in one way for a whole iteration, so that an on-policy agent
    /// trains on exactly what it acted on.
    pub(crate) fn begin_iteration(&mut self) {
        self.stopwatch.restart();
        self.episodes.clear();
        self.has_idled = false;
        self.is_gathering_first_moments &= self.progress.steps == 0;
        self.encoder.moments.clone_from(&self.latest_moments);
    }

    fn record_last_step(&mut self) {
        let steps = self.envs.last();
        if let Some(moments) = &mut self.latest_moments {
            // A network is shown achieved goals as desired ones, so every other step counts as that.
            let is_odd = self.progress.steps / steps.outcomes.len() as u64 % 2 == 1;
            let goals = self.goals.as_ref().filter(|_| is_odd);
            let relabelled = goals.map(|goals| goals.as_achieved(&steps.observations));
            let observations = relabelled.as_ref().unwrap_or(&steps.observations);
            moments.add_but(observations.values::<f32>(), |env| steps.waiting[env]);
            if self.is_gathering_first_moments {
                self.encoder.moments = Some(moments.clone());
            }
        }
        self.has_idled |= steps.outcomes.iter().any(|outcome| outcome.idle);
        // The rows before `counted`, and how many of them took a step that counts.
        let (mut counted, mut taken, are_seats) = (0, 0, self.envs.rows_per_copy() > 1);
        for episode in &steps.episodes {
            self.figures.add(episode);
            let rows = steps.outcomes.iter().take(episode.env + 1).skip(counted);
            taken += rows.filter(|outcome| !(are_seats && outcome.idle)).count() as u64;
            counted = episode.env + 1;
            self.episodes.push((self.progress.steps + taken, episode.clone()));
        }
        for info in &steps.infos {
            self.infos.record(info.name.clone(), info.value);
        }
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").field("progress", &self.progress).finish_non_exhaustive()
    }
}
