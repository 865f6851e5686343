//! Shuffled minibatches of a finished rollout. Each piece of one gathers its own rows.

use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::Rng;

use super::{HiddenState, Rollout, Scratch, misuse};
use crate::error::Result;
use crate::{Actions, Collector, LossGradients, Observations, Position, TransitionReader, Vector};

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
    /// Normalised over the whole [`Selection`], if that was asked for.
    pub advantages: Vector,
    /// The values plus the advantages, before those were normalised.
    pub returns: Vector,
    /// What the sequences start from, if the model is recurrent.
    pub hidden: Option<HiddenState>,
}

/// Which steps of a [`Rollout`] are in one minibatch. They are gathered by [`Rollout::gradients`].
#[derive(Clone, Debug)]
pub struct Selection {
    /// Among the shuffled sequences.
    sequences: Range<usize>,
    rows: usize,
    /// The share of the rows that are not idle.
    real_share: f64,
    /// What is taken from each advantage, and what that is then multiplied by.
    normalization: [f64; 2],
}

impl Selection {
    /// The number of steps.
    pub fn rows(&self) -> usize {
        self.rows
    }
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
    pub fn select(&mut self, index: usize, normalize: bool) -> Result<Selection> {
        let (length, count) = (self.sequence_length, self.sequence_starts.len());
        let first = index.saturating_mul(self.batch_size / length);
        if first >= count {
            return Err(misuse(format!("has no minibatch {index}")));
        }
        let sequences = first..count.min(first + self.batch_size / length);
        let (starts, real) =
            (&self.sequence_starts[sequences.clone()], &mut self.selected_advantages);
        real.clear();
        if length == 1 {
            real.extend(starts.iter().map(|&step| self.advantages[step]));
        } else {
            let steps = (0..length).flat_map(|time| starts.iter().map(move |start| (start, time)));
            let steps = steps.map(|(start, time)| start + time * self.envs);
            real.extend(
                steps.filter(|&step| !self.is_idle[step]).map(|step| self.advantages[step]),
            );
        }
        let rows = length * sequences.len();
        let normalization = if normalize { normalization(real) } else { [0.0, 1.0] };
        Ok(Selection {
            sequences,
            rows,
            real_share: real.len() as f64 / rows as f64,
            normalization,
        })
    }

    /// The gradients of the mean loss over the selected steps that are not idle.
    ///
    /// `losses` is given a [branch](Cut::in_branches), a piece of the minibatch, and the range of rows
    /// that it is. A piece is whole sequences. `cut` must be for [`Selection::rows`].
    pub fn gradients<Report: Send>(
        &self,
        selection: &Selection,
        collector: &Collector,
        cut: impl Into<Cut>,
        losses: impl Fn(usize, &Minibatch, Range<usize>) -> Result<(Vector<OwnedTape>, Report)> + Sync,
    ) -> Result<LossGradients<Report>> {
        let (reader, cut) = (collector.reader(), self.fitted(selection, collector, cut.into())?);
        reader.device().branch_gradients(cut, |branch, rows| {
            let (piece, weights) = self.gather(selection, rows.clone(), reader)?;
            let (losses, report) = losses(branch, &piece, rows)?;
            reader.recycle(piece.actions);
            Ok((weights.into_iter().try_fold(losses, Vector::try_mul)?, report))
        })
    }

    /// Where each row is kept, when [`Self::gradients`] is given the same cut.
    pub fn positions(
        &self,
        selection: &Selection,
        collector: &Collector,
        cut: impl Into<Cut>,
    ) -> Result<Vec<Position>> {
        let cut = self.fitted(selection, collector, cut.into())?;
        let pieces = collector.device().map_rows(cut, |rows| {
            let mut steps = Vec::new();
            self.list_steps(self.starts(selection, rows), &mut steps);
            Ok(steps)
        })?;
        Ok(pieces.iter().flatten().map(|&step| self.step_positions[step]).collect())
    }

    fn fitted(&self, selection: &Selection, collector: &Collector, cut: Cut) -> Result<Cut> {
        let Selection { sequences, rows, .. } = selection;
        let is_own = sequences.end <= self.sequence_starts.len()
            && sequences.len() * self.sequence_length == *rows;
        if self.finished_at != Some(collector.progress().steps) || !is_own {
            return Err(misuse("has minibatches only from `finish` until the envs step again"));
        }
        if cut.rows() != *rows {
            let problem =
                format!("has a minibatch of {rows} rows, but its cut is for {}", cut.rows());
            return Err(misuse(problem));
        }
        Ok(cut.in_units_of(self.sequence_length))
    }

    /// The first step of each sequence of a piece.
    fn starts(&self, selection: &Selection, rows: Range<usize>) -> &[usize] {
        let sequences = rows.start / self.sequence_length..rows.end / self.sequence_length;
        &self.sequence_starts[selection.sequences.clone()][sequences]
    }

    /// Time-major.
    fn list_steps(&self, starts: &[usize], steps: &mut Vec<usize>) {
        steps.clear();
        for time in 0..self.sequence_length {
            steps.extend(starts.iter().map(|start| start + time * self.envs));
        }
    }

    /// A piece and, if some selected step is idle, its weights: 0 for such a step, and for the others
    /// what makes the mean 1.
    fn gather(
        &self,
        selection: &Selection,
        rows: Range<usize>,
        reader: TransitionReader<'_>,
    ) -> Result<(Minibatch, Option<Vector>)> {
        let (device, shape, starts) =
            (reader.device(), (rows.len(),), self.starts(selection, rows));
        let Scratch { steps, positions, columns, hidden } = &mut *self.scratch.own(device);
        self.list_steps(starts, steps);
        let [log_probabilities, values, advantages, returns, weights] = columns;
        let Selection { normalization: [mean, scale], real_share, .. } = *selection;
        positions.resize(steps.len(), self.step_positions[0]);
        let [old, value, advantage, target] =
            [&mut *log_probabilities, values, advantages, returns].map(|column| {
                column.values.resize(steps.len(), 0.0);
                &mut column.values[..steps.len()]
            });
        // Slices of one length, so that each step is checked once.
        let (len, places) = (self.len(), &mut positions[..steps.len()]);
        let all = (
            &self.step_positions[..len],
            &self.log_probabilities[..len],
            &self.values[..len],
            &self.advantages[..len],
        );
        for (row, &step) in steps.iter().enumerate() {
            (places[row], old[row], value[row]) = (all.0[step], all.1[step], all.2[step]);
            (advantage[row], target[row]) =
                ((all.3[step] - mean) * scale, all.2[step] + all.3[step]);
        }
        let weights = (real_share < 1.0).then(|| {
            weights
                .values
                .extend(steps.iter().map(|&step| f64::from(!self.is_idle[step]) / real_share));
            weights.send(device, shape)
        });

        let (starts, steps) = (starts.iter().copied(), steps.iter().copied());
        let piece = Minibatch {
            hidden: self.hidden.send(starts, Some(steps), hidden, device)?,
            observations: reader.observations_before(positions)?,
            actions: reader.actions(positions)?,
            log_probabilities: log_probabilities.send(device, shape)?,
            values: values.send(device, shape)?,
            advantages: advantages.send(device, shape)?,
            returns: returns.send(device, shape)?,
        };
        Ok((piece, weights.transpose()?))
    }
}

/// The mean, and the reciprocal of the sample standard deviation, as in PyTorch. A lone value is
/// left as it is.
pub(crate) fn normalization(values: &[f64]) -> [f64; 2] {
    if values.len() < 2 {
        return [0.0, 1.0];
    }
    let (mean, squares) = mean_and_squares(values.iter().copied());
    [mean, ((squares / (values.len() - 1) as f64).sqrt() + 1e-8).recip()]
}

/// The mean, and the sum of the squared distances from it.
pub(super) fn mean_and_squares(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let (sum, count) = values.clone().fold((0.0, 0usize), |(sum, count), x| (sum + x, count + 1));
    let mean = sum / count as f64;
    (mean, values.map(|value| (value - mean) * (value - mean)).sum())
}
