//! Observations, actions and transitions as tensors.

use std::ops::Range;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Batch, Mask, Row};

use super::buffer::{Buffer, Stack};
use super::encoder::copy_rows;
use super::mirror::Mirror;
use super::{Encoder, Frames};
use crate::error::Result;
use crate::tensors::{Indices, Matrix, Upload, Vector};

/// Finite, so that an illegal choice's probability times its logarithm is 0 and not NaN.
const ILLEGAL: f32 = -1e30;

/// A batch of observations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Observations {
    /// `[rows, features]`, ready for a network.
    pub features: Matrix,
    /// 0 for each legal choice and [`ILLEGAL`] for the others, if the env has a mask.
    pub(crate) penalties: Option<Matrix>,
}

/// A batch of actions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Actions {
    /// A tensor for each discrete entry of an action.
    pub discrete: Vec<Indices>,
    /// `[rows, continuous entries]`, if there are any, as the agent chose them: before they were
    /// clipped to ±1 and mapped onto the env's limits.
    pub continuous: Option<Matrix>,
}

/// A batch of steps, or of windows of several steps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transitions {
    /// Where each began.
    pub observations: Observations,
    /// The first action of each.
    pub actions: Actions,
    /// The discounted sum of each one's rewards.
    pub rewards: Vector,
    /// The weight of the next observation's value: `gamma` to the power of the steps taken, or 0
    /// if the episode terminated. A truncated episode keeps its weight.
    pub discounts: Vector,
    /// Where each led. For a truncated episode this is its own final observation.
    pub next_observations: Observations,
}

impl Observations {
    /// A range of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Self, EngineError> {
        let penalties = self.penalties.as_ref().map(|penalties| penalties.try_rows(range.clone()));
        Ok(Self { features: self.features.try_rows(range)?, penalties: penalties.transpose()? })
    }

    /// Applies the action mask: illegal choices get scores so low that they never win, and have no
    /// probability. `scores` has a column for each choice of each discrete action.
    #[doc(alias = "action mask")]
    pub fn masked<T: Tape>(&self, scores: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        match &self.penalties {
            Some(penalties) => scores.try_add(penalties.clone()),
            None => Ok(scores),
        }
    }
}

impl Actions {
    /// A range of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Self, EngineError> {
        let discrete = self.discrete.iter().map(|entry| entry.try_rows(range.clone()));
        Ok(Self {
            discrete: discrete.collect::<Result<_, _>>()?,
            continuous: self
                .continuous
                .as_ref()
                .map(|entries| entries.try_rows(range))
                .transpose()?,
        })
    }
}

impl Transitions {
    /// A range of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Self, EngineError> {
        Ok(Self {
            observations: self.observations.rows(range.clone())?,
            actions: self.actions.rows(range.clone())?,
            rewards: self.rewards.try_rows(range.clone())?,
            discounts: self.discounts.try_rows(range.clone())?,
            next_observations: self.next_observations.rows(range)?,
        })
    }

    /// The TD target of each row, `reward + discount * next_value`.
    #[doc(alias = "td_target")]
    pub fn targets(&self, next_values: Vector) -> Result<Vector, EngineError> {
        self.discounts.clone().try_mul(next_values)?.try_add(self.rewards.clone())
    }
}

#[derive(Default)]
pub(crate) struct ObservationUpload {
    features: Upload<f32, (usize, usize)>,
    penalties: Upload<f32, (usize, usize)>,
}

impl ObservationUpload {
    pub fn send<'a>(
        &mut self,
        stacks: impl ExactSizeIterator<Item = impl Iterator<Item = Row<'a>> + Clone>,
        encoder: &Encoder,
        device: &AnyDevice,
    ) -> Result<Observations> {
        let rows = stacks.len();
        for stack in stacks {
            encoder.encode(stack.clone(), &mut self.features.values);
            self.add_penalties(stack, encoder);
        }
        let features = self.features.send(device, (rows, encoder.features().len))?;
        self.with_penalties(features, encoder, device)
    }

    /// Observations that the buffer keeps, which are gathered on the device if they are mirrored.
    pub(super) fn send_kept(
        &mut self,
        stacks: impl ExactSizeIterator<Item = Stack> + Clone,
        (buffer, mirror): (&Buffer, Option<&mut Mirror>),
        encoder: &Encoder,
        device: &AnyDevice,
    ) -> Result<Observations> {
        if mirror.is_none() && encoder.is_one_vector() {
            let shape = (stacks.len(), encoder.layout().width::<f32>());
            self.features.values.resize(shape.0 * shape.1, 0.0);
            encoder.encode_vectors(buffer.newest_floats(stacks), &mut self.features.values);
            return Ok(Observations {
                features: self.features.send(device, shape)?,
                penalties: None,
            });
        }
        let places = stacks.clone().map(|stack| buffer.places(stack));
        let gathered = mirror.map(|mirror| mirror.features(places, buffer, encoder));
        let stacks = stacks.map(|stack| buffer.stacked(stack));
        let Some(features) = gathered.transpose()?.flatten() else {
            return self.send(stacks, encoder, device);
        };
        stacks.for_each(|stack| self.add_penalties(stack, encoder));
        self.with_penalties(features, encoder, device)
    }

    #[inline]
    fn add_penalties<'a>(&mut self, stack: impl Iterator<Item = Row<'a>>, encoder: &Encoder) {
        if let Some(mask) = encoder.layout().mask_len().and_then(|_| Mask::of(stack.last()?)) {
            self.penalties
                .values
                .extend(mask.legal().map(|legal| if legal { 0.0 } else { ILLEGAL }));
        }
    }

    fn with_penalties(
        &mut self,
        features: Matrix,
        encoder: &Encoder,
        device: &AnyDevice,
    ) -> Result<Observations> {
        let shape = encoder.layout().mask_len().map(|choices| (features.shape().0, choices));
        let penalties = shape.map(|shape| self.penalties.send(device, shape)).transpose()?;
        Ok(Observations { features, penalties })
    }

    pub fn send_newest(
        &mut self,
        frames: &Frames,
        encoder: &Encoder,
        device: &AnyDevice,
    ) -> Result<Observations> {
        let stacks = frames.newest().map(|row| frames.stack(row).map(|row| frames.frame(row)));
        self.send(stacks, encoder, device)
    }
}

#[derive(Default)]
pub(super) struct ActionUpload {
    discrete: Vec<Upload<u32, (usize,), u32>>,
    continuous: Upload<f32, (usize, usize)>,
    /// Empty, but with room.
    spare_list: Vec<Indices>,
}

impl ActionUpload {
    /// Some rows of `all`.
    pub fn send(
        &mut self,
        all: &Batch,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        device: &AnyDevice,
    ) -> Result<Actions> {
        let (count, entries, floats) =
            (rows.len(), all.layout().width::<u32>(), all.layout().width::<f32>());
        let (choices, numbers) = (all.values::<u32>(), all.values::<f32>());
        let mut discrete = std::mem::take(&mut self.spare_list);
        self.discrete.resize_with(entries, Upload::default);
        for (at, entry) in self.discrete.iter_mut().enumerate() {
            entry.values.extend(rows.clone().map(|row| choices[row * entries + at]));
            discrete.push(entry.send(device, (count,))?);
        }
        let continuous = (floats > 0).then(|| {
            self.continuous.values.resize(count * floats, 0.0);
            copy_rows(
                rows.map(|row| &numbers[row * floats..][..floats]),
                floats,
                &mut self.continuous.values,
            );
            self.continuous.send(device, (count, floats))
        });
        Ok(Actions { discrete, continuous: continuous.transpose()? })
    }

    pub fn recycle(&mut self, actions: Actions) {
        self.spare_list = actions.discrete;
        self.spare_list.clear();
    }
}
