//! The agent's side of the envs: steps them, keeps what happened, and hands it over as tensors.

mod batches;
mod buffer;
#[cfg(test)]
mod buffer_tests;
mod encoder;
mod frames;

pub use batches::{Observations, Transitions};
pub use buffer::Position;
pub(crate) use {batches::ObservationUpload, buffer::Buffer, encoder::Encoder, frames::Frames};

use std::fmt;
use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Episode, Layout, VecEnv};

use crate::error::Result;
use crate::{Metrics, Progress, Setup};
use batches::TransitionUpload;

/// Steps the envs for an agent, and keeps the latest transitions.
pub struct Collector {
    envs: VecEnv,
    pub(crate) device: AnyDevice,
    pub(crate) encoder: Encoder,
    buffer: Buffer,
    progress: Progress,
    /// Those that ended in this iteration, each with the number of its last step.
    pub(crate) episodes: Vec<(u64, Episode)>,
    pub(crate) infos: Metrics,
    current: ObservationUpload,
    gathered: TransitionUpload,
}

impl Collector {
    pub(crate) fn new(envs: VecEnv, setup: Setup) -> Result<Self> {
        let first = &envs.last().observations;
        let mut collector = Self {
            buffer: Buffer::new(
                first,
                envs.action_layout(),
                setup.kept_steps,
                setup.encoder.depth(),
            ),
            envs,
            device: setup.device,
            encoder: setup.encoder,
            progress: Progress { steps: 0, total: setup.total_steps },
            episodes: Vec::new(),
            infos: Metrics::default(),
            current: ObservationUpload::default(),
            gathered: TransitionUpload::default(),
        };
        collector.take_in_reports();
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
        self.current.send_newest(&self.encoder, self.buffer.frames(), &self.device)
    }

    /// Steps each env with its row of `actions`, and keeps the transitions.
    pub fn step(&mut self, actions: &Batch) -> Result<()> {
        self.buffer.push(actions, self.envs.step(actions)?);
        self.take_in_reports();
        self.progress.steps += self.num_envs() as u64;
        Ok(())
    }

    /// The number of transitions that are kept.
    pub fn stored(&self) -> usize {
        self.buffer.len()
    }

    /// The transition that is `index` in `0..stored()`, counting from the oldest, env after env.
    pub fn position(&self, index: usize) -> Position {
        self.buffer.position(index)
    }

    /// The transitions from these positions, each up to `n_step` steps long and discounted by
    /// `gamma`. One is shorter where its episode ended or the stored steps run out.
    pub fn transitions(
        &mut self,
        positions: &[Position],
        n_step: usize,
        gamma: f64,
    ) -> Result<Transitions> {
        for &position in positions {
            let window = self.buffer.window(position, n_step, gamma);
            self.gathered.push(&self.encoder, &self.buffer, position, &window);
        }
        self.gathered.send(&self.encoder, &self.device)
    }

    fn take_in_reports(&mut self) {
        let steps = self.envs.last();
        for episode in &steps.episodes {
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
