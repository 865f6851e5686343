//! The agent's side of the envs: steps them, keeps what happened, and hands it over as tensors.

mod batches;
mod buffer;
#[cfg(test)]
mod buffer_tests;
mod encoder;
mod frames;
mod mirror;
mod moments;

pub use batches::{Actions, Observations, Transitions};
pub use buffer::{Position, Window};
pub(crate) use encoder::{Encoder, Features};
pub use moments::Normalize;
pub(crate) use {batches::ObservationUpload, buffer::Buffer, frames::Frames, moments::Moments};

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Episode, Layout, Outcome, Rng, State, VecEnv};

use crate::error::Result;
use crate::figures::Figures;
use crate::phases::Stopwatch;
use crate::tensors::Upload;
use crate::{Metrics, Progress, Schedule, Setup, actions, state};
use batches::ActionUpload;
use mirror::Mirror;
use moments::RewardScale;

/// Steps the envs for an agent, and keeps the latest transitions.
///
/// It stacks frames, normalises observations and rewards as they are read, and maps continuous
/// actions from ±1 onto the env's limits, so that an agent need know of none of that.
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
    /// On a GPU, its copy of the frames.
    mirror: Option<Mirror>,
    gamma: f64,
    progress: Progress,
    env_actions: Batch,
    /// Those that ended in this iteration, each with the number of its last step.
    pub(crate) episodes: Vec<(u64, Episode)>,
    pub(crate) infos: Metrics,
    pub(crate) figures: Figures,
    /// Whether some step of this iteration was idle.
    pub(crate) has_idled: bool,
    pub(crate) stopwatch: Stopwatch,
    uploads: Uploads,
}

#[derive(Default)]
struct Uploads {
    current: ObservationUpload,
    before: ObservationUpload,
    after: ObservationUpload,
    actions: ActionUpload,
    rewards: Upload<f64, (usize,)>,
    discounts: Upload<f64, (usize,)>,
}

impl Collector {
    pub(crate) fn new(envs: VecEnv, setup: Setup) -> Result<Self> {
        let (first, count) = (&envs.last().observations, envs.num_envs());
        let mut collector = Self {
            buffer: Buffer::new(
                first,
                envs.action_layout(),
                setup.kept_steps,
                setup.encoder.depth(),
            ),
            mirror: None,
            env_actions: Batch::zeros(envs.action_layout(), count),
            envs,
            device: setup.device,
            latest_moments: setup.encoder.moments.clone(),
            is_gathering_first_moments: setup.start_from.is_none(),
            encoder: setup.encoder,
            reward_scale: setup
                .return_moments
                .map(|moments| RewardScale::new(moments, setup.gamma, count)),
            gamma: setup.gamma,
            progress: Progress { steps: 0, total: setup.total_steps },
            episodes: Vec::new(),
            infos: Metrics::default(),
            figures: Figures::default(),
            has_idled: false,
            schedules: BTreeMap::new(),
            stopwatch: Stopwatch::new(),
            uploads: Uploads::default(),
        };
        if collector.device.is_gpu() {
            collector.mirror =
                Mirror::new(&collector.buffer, &collector.encoder, &collector.device)?;
        }
        collector.take_in_last_step();
        Ok(collector)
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

    /// How far the run has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// What each env observes now, a row for each.
    pub fn observations(&mut self) -> Result<Observations> {
        let stores = (&self.buffer, self.mirror.as_mut());
        self.uploads.current.send_kept(self.buffer.kept_now(), stores, &self.encoder, &self.device)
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
        // An episode that this step ends is followed by one that begins after it.
        let after =
            Progress { steps: self.progress.steps + self.num_envs() as u64, ..self.progress };
        self.schedules
            .iter()
            .for_each(|(name, rate)| self.envs.set_parameter(name, rate.at(after)));
        let steps = self.envs.step(actions::to_env_scale(actions, &mut self.env_actions))?;
        self.stopwatch.lap(|phases| &mut phases.envs);
        self.buffer.push(actions, steps);
        self.mirror.iter_mut().for_each(|mirror| mirror.note_written(actions.rows()));
        if let Some(scale) = &mut self.reward_scale {
            scale.add(&steps.outcomes);
        }
        self.take_in_last_step();
        self.progress.steps += self.num_envs() as u64;
        Ok(&self.envs.last().outcomes)
    }

    /// The number of transitions that are kept.
    #[inline]
    pub fn stored(&self) -> usize {
        self.buffer.len()
    }

    /// The transition that is `index` in `0..stored()`, counting from the oldest, env after env.
    #[inline]
    pub fn position(&self, index: usize) -> Position {
        self.buffer.position(index)
    }

    /// Whether a stored step holds no transition, so that nothing may be learned from it: its env
    /// was waiting to be reset, or was made anew. See [`Outcome::idle`].
    #[inline]
    pub fn is_idle(&self, step: Position) -> bool {
        self.buffer.is_idle(step)
    }

    /// Whether any stored step is not idle.
    pub fn has_transitions(&self) -> bool {
        (0..self.stored()).rev().any(|index| !self.is_idle(self.position(index)))
    }

    /// Up to `n_step` steps from a position. It is shorter where the episode or the stored steps end.
    #[inline]
    pub fn window(&self, first: Position, n_step: usize) -> Window {
        let scaled =
            |reward| self.reward_scale.as_ref().map_or(reward, |scale| scale.apply(reward));
        self.buffer.window(first, n_step, self.gamma, scaled)
    }

    /// The observations that these steps were taken from.
    pub fn observations_before(&mut self, steps: &[Position]) -> Result<Observations> {
        let stacks = steps.iter().map(|&step| self.buffer.kept_before(step));
        let stores = (&self.buffer, self.mirror.as_mut());
        self.uploads.before.send_kept(stacks, stores, &self.encoder, &self.device)
    }

    /// The observations that these steps led to. A truncated episode's is its own final one.
    pub fn observations_after(&mut self, steps: &[Position]) -> Result<Observations> {
        let stacks = steps.iter().map(|&step| self.buffer.kept_after(step));
        let stores = (&self.buffer, self.mirror.as_mut());
        self.uploads.after.send_kept(stacks, stores, &self.encoder, &self.device)
    }

    /// The actions of these steps.
    pub fn actions(&mut self, steps: &[Position]) -> Result<Actions> {
        let rows = steps.iter().map(|&step| self.buffer.action(step));
        self.uploads.actions.send(rows, self.envs.action_layout(), &self.device)
    }

    /// The [`Self::window`] from each position, with everything in it.
    pub fn transitions(&mut self, positions: &[Position], n_step: usize) -> Result<Transitions> {
        let mut lasts = Vec::with_capacity(positions.len());
        for &position in positions {
            let window = self.window(position, n_step);
            self.uploads.rewards.values.push(window.reward);
            self.uploads.discounts.values.push(window.discount);
            lasts.push(window.last);
        }
        Ok(Transitions {
            rewards: self.uploads.rewards.send(&self.device, (positions.len(),))?,
            discounts: self.uploads.discounts.send(&self.device, (positions.len(),))?,
            observations: self.observations_before(positions)?,
            actions: self.actions(positions)?,
            next_observations: self.observations_after(&lasts)?,
        })
    }

    /// While state is being loaded, the envs whose episodes could not be restored. Their last
    /// steps now count as truncated, and an agent with memory must forget their past.
    pub fn restarted(&self) -> &[usize] {
        self.envs.restarted()
    }

    pub(crate) fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        let mut pushes = self.progress.steps / self.num_envs() as u64;
        state::count(state, "vector_steps", &mut pushes)?;
        self.progress.steps = pushes.saturating_mul(self.num_envs() as u64);
        state::check_count(state, "vector_steps", self.progress.steps)?;
        state.within("envs", |state| self.envs.state(state))?;
        state.within("buffer", |state| self.buffer.state(pushes, state))?;
        state.value("seconds", &mut self.stopwatch.phases)?;
        state.within("infos", |state| self.infos.state(state))?;
        if state.has("figures") {
            state.value("figures", &mut self.figures)?;
        }
        for (name, moments) in [
            ("observations", &mut self.encoder.moments),
            ("latest_observations", &mut self.latest_moments),
        ] {
            moments
                .iter_mut()
                .try_for_each(|kept| state.within(name, |state| kept.state(state)))?;
        }
        if let Some(scale) = &mut self.reward_scale {
            state.within("returns", |state| scale.state(state))?;
        }
        if state.is_loading() {
            // The first observations were noted when the mirror was made.
            let rows = self.buffer.frames().used_rows(pushes);
            self.mirror.iter_mut().for_each(|mirror| mirror.note_written(rows));
            for &env in self.envs.restarted() {
                self.buffer.restart(env, &self.envs.last().observations);
                self.reward_scale.iter_mut().for_each(|scale| scale.end_episode(env));
            }
        }
        Ok(())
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

    fn take_in_last_step(&mut self) {
        let steps = self.envs.last();
        if let Some(moments) = &mut self.latest_moments {
            moments.add_but(steps.observations.values::<f32>(), |env| steps.waiting[env]);
            if self.is_gathering_first_moments {
                self.encoder.moments = Some(moments.clone());
            }
        }
        self.has_idled |= steps.outcomes.iter().any(|outcome| outcome.idle);
        for episode in &steps.episodes {
            self.figures.add(episode);
            self.episodes.push((self.progress.steps + episode.env as u64 + 1, episode.clone()));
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
