//! Reading the collector's stored transitions as tensors, on any thread.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use thorndike_engine::prelude::*;

use super::Collector;
use crate::error::Result;
use crate::experience::batches::ActionUpload;
use crate::experience::buffer::Stack;
use crate::experience::mirror::Mirror;
use crate::experience::moments::RewardScale;
use crate::experience::{Buffer, Encoder, ObservationUpload};
use crate::per_thread::PerThread;
use crate::{Actions, Observations, Position, Transitions, Upload, Window};

#[derive(Default)]
pub(super) struct Uploads {
    pub current: ObservationUpload,
    pub before: ObservationUpload,
    pub after: ObservationUpload,
    pub raw: ObservationUpload,
    pub actions: ActionUpload,
    pub rewards: Upload<f64, (usize,)>,
    pub discounts: Upload<f64, (usize,)>,
    /// The last step of each window.
    lasts: Vec<Position>,
}

/// The stored transitions of a [`Collector`], which threads can share. Each piece of a batch can
/// then gather its own rows. The methods are the collector's own.
#[derive(Clone, Copy)]
pub struct TransitionReader<'a> {
    device: &'a AnyDevice,
    buffer: &'a Buffer,
    encoder: &'a Encoder,
    mirror: Option<&'a Mutex<Mirror>>,
    uploads: &'a PerThread<Uploads>,
    gamma: f64,
    reward_scale: Option<&'a RewardScale>,
}

impl Collector {
    /// For reading its transitions within the pieces of a batch.
    #[inline]
    pub fn reader(&self) -> TransitionReader<'_> {
        let Self { device, buffer, encoder, mirror, uploads, gamma, reward_scale, .. } = self;
        let (mirror, reward_scale) = (mirror.as_ref(), reward_scale.as_ref());
        TransitionReader { device, buffer, encoder, mirror, uploads, gamma: *gamma, reward_scale }
    }
}

impl<'a> TransitionReader<'a> {
    /// See [`Collector::device`].
    pub fn device(&self) -> &'a AnyDevice {
        self.device
    }

    /// See [`Collector::window`].
    #[inline]
    pub fn window(&self, first: Position, n_step: usize) -> Window {
        let scaled = |reward| self.reward_scale.map_or(reward, |scale| scale.apply(reward));
        self.buffer.window(first, n_step, self.gamma, scaled)
    }

    pub(super) fn observations_now(&self) -> Result<Observations> {
        self.send(self.buffer.kept_now(), &mut self.uploads.own(self.device).current)
    }

    /// See [`Collector::observations_before`].
    pub fn observations_before(&self, steps: &[Position]) -> Result<Observations> {
        self.before(steps, &mut self.uploads.own(self.device).before)
    }

    /// See [`Collector::observations_after`].
    pub fn observations_after(&self, steps: &[Position]) -> Result<Observations> {
        self.after(steps, &mut self.uploads.own(self.device).after)
    }

    /// See [`Collector::actions`].
    pub fn actions(&self, steps: &[Position]) -> Result<Actions> {
        self.send_actions(steps, &mut self.uploads.own(self.device).actions)
    }

    /// See [`Collector::transitions`].
    pub fn transitions(&self, positions: &[Position], n_step: usize) -> Result<Transitions> {
        let Uploads { before, after, actions, rewards, discounts, lasts, .. } =
            &mut *self.uploads.own(self.device);
        let rows = positions.len();
        rewards.values.resize(rows, 0.0);
        discounts.values.resize(rows, 0.0);
        lasts.clear();
        lasts.extend_from_slice(positions);
        for ((last, reward), discount) in
            lasts.iter_mut().zip(&mut rewards.values).zip(&mut discounts.values)
        {
            let window = self.window(*last, n_step);
            (*last, *reward, *discount) = (window.last, window.reward, window.discount);
        }
        Ok(Transitions {
            rewards: rewards.send(self.device, (rows,))?,
            discounts: discounts.send(self.device, (rows,))?,
            observations: self.before(positions, before)?,
            actions: self.send_actions(positions, actions)?,
            next_observations: self.after(lasts, after)?,
        })
    }

    /// Keeps the list that held some actions, so that the next are gathered without allocating.
    pub(crate) fn recycle(&self, actions: Actions) {
        if actions.discrete.capacity() > 0 {
            self.uploads.own(self.device).actions.recycle(actions);
        }
    }

    fn before(&self, steps: &[Position], upload: &mut ObservationUpload) -> Result<Observations> {
        self.send(steps.iter().map(|&step| self.buffer.kept_before(step)), upload)
    }

    fn after(&self, steps: &[Position], upload: &mut ObservationUpload) -> Result<Observations> {
        self.send(steps.iter().map(|&step| self.buffer.kept_after(step)), upload)
    }

    fn send_actions(&self, steps: &[Position], upload: &mut ActionUpload) -> Result<Actions> {
        let all = self.buffer.actions();
        upload.send(all, steps.iter().map(|step| step.row()), self.device)
    }

    fn send(
        &self,
        stacks: impl ExactSizeIterator<Item = Stack> + Clone,
        upload: &mut ObservationUpload,
    ) -> Result<Observations> {
        let mut mirror = self.mirror.map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
        upload.send_kept(stacks, (self.buffer, mirror.as_deref_mut()), self.encoder, self.device)
    }
}

impl fmt::Debug for TransitionReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransitionReader")
            .field("stored", &self.buffer.len())
            .finish_non_exhaustive()
    }
}
