//! Observations and transitions as tensors.

use std::ops::Range;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::Row;

use super::buffer::Window;
use super::{Buffer, Encoder, Frames, Position};
use crate::error::Result;
use crate::tensors::{Indices, Matrix, Upload, Vector};

/// A batch of observations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Observations {
    /// `[rows, features]`, ready for a network.
    pub features: Matrix,
}

/// A batch of steps, or of windows of several steps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transitions {
    /// Where each began.
    pub observations: Observations,
    /// The first action of each: a tensor for each discrete entry of an action.
    pub discrete_actions: Vec<Indices>,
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
        Ok(Self { features: self.features.try_rows(range)? })
    }
}

impl Transitions {
    /// A range of the rows.
    pub fn rows(&self, range: Range<usize>) -> Result<Self, EngineError> {
        let actions = self.discrete_actions.iter().map(|entry| entry.try_rows(range.clone()));
        Ok(Self {
            observations: self.observations.rows(range.clone())?,
            discrete_actions: actions.collect::<Result<_, _>>()?,
            rewards: self.rewards.try_rows(range.clone())?,
            discounts: self.discounts.try_rows(range.clone())?,
            next_observations: self.next_observations.rows(range)?,
        })
    }

    /// `reward + discount * next_value` for each row: what its value should have been.
    pub fn targets(&self, next_values: Vector) -> Vector {
        self.rewards.clone() + self.discounts.clone() * next_values
    }
}

#[derive(Default)]
pub(crate) struct ObservationUpload {
    features: Upload<f32, (usize, usize)>,
    rows: usize,
}

impl ObservationUpload {
    fn push<'a>(&mut self, encoder: &Encoder, stack: impl Iterator<Item = Row<'a>> + Clone) {
        encoder.encode(stack, &mut self.features.values);
        self.rows += 1;
    }

    fn send(&mut self, encoder: &Encoder, device: &AnyDevice) -> Result<Observations> {
        let rows = std::mem::take(&mut self.rows);
        Ok(Observations { features: self.features.send(device, (rows, encoder.features()))? })
    }

    pub fn send_newest(
        &mut self,
        encoder: &Encoder,
        frames: &Frames,
        device: &AnyDevice,
    ) -> Result<Observations> {
        frames.newest().for_each(|row| self.push(encoder, frames.stack(row)));
        self.send(encoder, device)
    }
}

#[derive(Default)]
pub(super) struct TransitionUpload {
    observations: ObservationUpload,
    discrete_actions: Vec<Upload<u32, (usize,), u32>>,
    rewards: Upload<f64, (usize,)>,
    discounts: Upload<f64, (usize,)>,
    next_observations: ObservationUpload,
}

impl TransitionUpload {
    pub fn push(&mut self, encoder: &Encoder, buffer: &Buffer, first: Position, window: &Window) {
        self.observations.push(encoder, buffer.stack_before(first));
        let action = buffer.action(first).all::<u32>();
        self.discrete_actions.resize_with(action.len(), Upload::default);
        for (entry, &choice) in self.discrete_actions.iter_mut().zip(action) {
            entry.values.push(choice);
        }
        self.rewards.values.push(window.reward);
        self.discounts.values.push(window.discount);
        self.next_observations.push(encoder, buffer.stack_after(window.last));
    }

    pub fn send(&mut self, encoder: &Encoder, device: &AnyDevice) -> Result<Transitions> {
        let rows = (self.rewards.values.len(),);
        let actions = self.discrete_actions.iter_mut().map(|entry| entry.send(device, rows));
        Ok(Transitions {
            observations: self.observations.send(encoder, device)?,
            discrete_actions: actions.collect::<Result<_>>()?,
            rewards: self.rewards.send(device, rows)?,
            discounts: self.discounts.send(device, rows)?,
            next_observations: self.next_observations.send(encoder, device)?,
        })
    }
}
