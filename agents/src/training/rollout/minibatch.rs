//! Shuffled minibatches of a finished rollout.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use thorndike_engine::prelude::*;
use thorndike_envs::Rng;

use super::{HiddenState, Rollout, misuse};
use crate::error::Result;
use crate::{Actions, Collector, Observations, Position, Vector, loss_gradients};

/// Steps of a [`Rollout`] to train on. For a recurrent model they are time-major sequences.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minibatch {
    /// What each step was taken from.
    pub observations: Observations,
    /// What was done.
    pub actions: Actions,
    /// Of those actions, when they were taken.
    pub log_probabilities: Vector,
    /// Of the observations, when the rollout was finished.
    pub values: Vector,
    /// Normalised within the minibatch, if that was asked for.
    pub advantages: Vector,
    /// The values plus the advantages, before those were normalised.
    pub returns: Vector,
    /// What the sequences start from, if the model is recurrent.
    pub hidden: Option<HiddenState>,
    /// If a sequence has idle steps: 0 for those, and for the others what makes the mean 1.
    pub(crate) weights: Option<Vector>,
}

impl Rollout {
    /// Begins an epoch: shuffles the sequences, and gives the indices of its minibatches. The last
    /// may be smaller than the others.
    pub fn shuffle(&mut self, rng: &mut Rng) -> Result<Range<usize>> {
        self.finished_at.ok_or_else(|| misuse("was shuffled before `finish`"))?;
        rng.shuffle(&mut self.sequence_starts);
        Ok(0..self.sequence_starts.len().div_ceil(self.batch_size / self.sequence_length))
    }

    /// One of the epoch's minibatches. `normalize` gives its advantages mean 0 and variance 1.
    pub fn minibatch(
        &mut self,
        index: usize,
        normalize: bool,
        collector: &mut Collector,
    ) -> Result<Minibatch> {
        if self.finished_at != Some(collector.progress().steps) {
            return Err(misuse("has minibatches only from `finish` until the envs step again"));
        }
        let length = self.sequence_length;
        let starts = self.sequence_starts.chunks(self.batch_size / length).nth(index);
        let starts = starts.ok_or_else(|| misuse(format!("has no minibatch {index}")))?;
        let mut steps = Vec::with_capacity(length * starts.len());
        for time in 0..length {
            steps.extend(starts.iter().map(|start| start + time * self.envs));
        }

        let [log_probabilities, values, advantages, returns, weights] = &mut self.uploads;
        log_probabilities.values.extend(steps.iter().map(|&step| self.log_probabilities[step]));
        values.values.extend(steps.iter().map(|&step| self.values[step]));
        advantages.values.extend(steps.iter().map(|&step| self.advantages[step]));
        returns.values.extend(values.values.iter().zip(&advantages.values).map(|(v, a)| v + a));
        let is_real = |row: &usize| !self.is_idle[steps[*row]];
        let real = (0..steps.len()).filter(is_real);
        let share = real.clone().count() as f64 / steps.len() as f64;
        if share < 1.0 {
            weights.values.extend((0..steps.len()).map(|row| f64::from(is_real(&row)) / share));
        }
        if normalize && share < 1.0 {
            let mut own: Vec<_> = real.clone().map(|row| advantages.values[row]).collect();
            standardize(&mut own);
            real.zip(own).for_each(|(row, advantage)| advantages.values[row] = advantage);
        } else if normalize {
            standardize(&mut advantages.values);
        }

        let (positions, rows) = (&mut self.minibatch_positions, (steps.len(),));
        positions.clear();
        positions.extend(steps.iter().map(|&step| self.step_positions[step]));
        let (starts, steps) = (starts.iter().copied(), steps.iter().copied());
        Ok(Minibatch {
            hidden: self.hidden.send(starts, Some(steps), collector.device())?,
            observations: collector.observations_before(positions)?,
            actions: collector.actions(positions)?,
            log_probabilities: log_probabilities.send(collector.device(), rows)?,
            values: values.send(collector.device(), rows)?,
            advantages: advantages.send(collector.device(), rows)?,
            returns: returns.send(collector.device(), rows)?,
            weights: (share < 1.0).then(|| weights.send(collector.device(), rows)).transpose()?,
        })
    }

    /// Where each row of the last minibatch is kept.
    pub fn positions(&self) -> &[Position] {
        &self.minibatch_positions
    }
}

impl Minibatch {
    /// The number of steps.
    pub fn num_rows(&self) -> usize {
        self.returns.shape().0
    }

    /// The [`loss_gradients`] of the steps that are not idle. `losses` is given a piece of the
    /// minibatch, and the range of rows that it is. `cut` must be for [`Self::num_rows`].
    pub fn gradients<Report: Send>(
        &self,
        device: &AnyDevice,
        cut: impl Into<Cut>,
        losses: impl Fn(&Self, Range<usize>) -> Result<(Vector<OwnedTape>, Report)> + Sync,
    ) -> Result<BatchGradients<AnyFloat, AnyDevice, Report>> {
        if self.hidden.is_none() {
            let covered = AtomicUsize::new(0);
            let gradients = loss_gradients(device, cut, |rows| {
                covered.fetch_add(rows.len(), Relaxed);
                losses(&self.rows(rows.clone())?, rows)
            })?;
            return match (covered.into_inner(), self.num_rows()) {
                (covered, rows) if covered == rows => Ok(gradients),
                (covered, rows) => Err(misuse(format!(
                    "has a minibatch of {rows} rows, but its cut is for {covered}"
                ))),
            };
        }
        // Sequences are interleaved, so they cannot be cut by rows: the batch is one piece.
        loss_gradients(device, 1, |_| {
            let (mut losses, report) = losses(self, 0..self.num_rows())?;
            if let Some(weights) = &self.weights {
                losses = losses.try_mul(weights.clone())?;
            }
            Ok((losses.try_mean::<Rank0, _>()?.reshape_like(&(1,)), report))
        })
    }

    fn rows(&self, range: Range<usize>) -> Result<Self> {
        Ok(Self {
            observations: self.observations.rows(range.clone())?,
            actions: self.actions.rows(range.clone())?,
            log_probabilities: self.log_probabilities.try_rows(range.clone())?,
            values: self.values.try_rows(range.clone())?,
            advantages: self.advantages.try_rows(range.clone())?,
            returns: self.returns.try_rows(range)?,
            hidden: None,
            weights: None,
        })
    }
}

/// With the sample standard deviation, as in PyTorch. A lone value is left as it is.
pub(crate) fn standardize(values: &mut [f64]) {
    let count = values.len() as f64;
    if count > 1.0 {
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0);
        let scale = (variance.sqrt() + 1e-8).recip();
        values.iter_mut().for_each(|value| *value = (*value - mean) * scale);
    }
}
