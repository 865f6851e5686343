//! Drawing actions from a [`Distribution`], for many envs on several threads.

use std::ops::Range;

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Layout, Rng};

use super::distribution::{Distribution, LOG_ROOT_TAU};
use crate::error::{Error, Result};
use crate::experience::actions::{choice_columns, continuous_columns};
use crate::{Matrix, Observations};

/// Draws legal actions. It keeps its buffers from one step to the next, so it allocates nothing.
#[derive(Debug, Default)]
pub struct Sampler {
    /// `[rows, entries]`, the discrete ones first: random numbers, which become the actions.
    entries: Vec<f64>,
    normals: Vec<f64>,
    /// `[rows, inputs of the distribution]`.
    outputs: Vec<f64>,
    log_stds: Vec<f64>,
    log_probabilities: Vec<f64>,
}

/// Some consecutive rows of a [`Sampler`]'s buffers.
struct Piece<'a> {
    entries: &'a mut [f64],
    outputs: &'a mut [f64],
    log_probabilities: &'a mut [f64],
}

impl Sampler {
    /// Draws an action for each row of `outputs`, and returns the log-probability of each.
    pub fn sample(
        &mut self,
        distribution: &Distribution,
        outputs: &Matrix,
        observations: &Observations,
        rng: &mut Rng,
        actions: &mut Batch,
    ) -> Result<&[f64]> {
        self.draw_noise(distribution, actions, rng)?;
        let Self { entries, outputs: own, log_stds, log_probabilities, .. } = self;
        let piece = Piece { entries, outputs: own, log_probabilities };
        piece.sample(distribution.layout(), outputs, observations, log_stds)?;
        Ok(self.write(actions))
    }

    /// The same draws, with `actor` run on pieces of the rows, each on one of the device's threads.
    pub fn sample_in_pieces(
        &mut self,
        distribution: &Distribution,
        actor: impl Fn(Matrix) -> Result<Matrix> + Sync,
        observations: &Observations,
        device: &AnyDevice,
        rng: &mut Rng,
        actions: &mut Batch,
    ) -> Result<&[f64]> {
        let (layout, rows) = (distribution.layout(), actions.rows());
        let len = rows.div_ceil(Cut::from(rows).pieces().max(1)).max(1);
        self.draw_noise(distribution, actions, rng)?;
        let entries = self.entries.chunks_mut(len * entries_of(layout).end);
        let pieces = entries.zip(self.outputs.chunks_mut(len * distribution.inputs()));
        let pieces = pieces.zip(self.log_probabilities.chunks_mut(len)).enumerate();
        device.for_each_piece(pieces, |(index, ((entries, outputs), log_probabilities))| {
            let seen = observations.rows(index * len..index * len + log_probabilities.len())?;
            let piece = Piece { entries, outputs, log_probabilities };
            piece.sample(layout, &actor(seen.features.clone())?, &seen, &self.log_stds)
        })?;
        Ok(self.write(actions))
    }

    /// In the order of the rows, so that no draw depends on how they are cut.
    fn draw_noise(
        &mut self,
        distribution: &Distribution,
        actions: &Batch,
        rng: &mut Rng,
    ) -> Result<()> {
        let (floats, rows) = (entries_of(distribution.layout()), actions.rows());
        if entries_of(actions.layout()) != floats {
            let [drawn, given] = [distribution.layout().space(), actions.layout().space()];
            return Err(Error::Other(format!(
                "the actions are {drawn}, but the batch holds {given}"
            )));
        }
        self.entries.resize(rows * floats.end, 0.0);
        self.outputs.resize(rows * distribution.inputs(), 0.0);
        self.log_probabilities.resize(rows, 0.0);
        for row in self.entries.chunks_exact_mut(floats.end) {
            row[..floats.start].fill_with(|| rng.uniform(0.0, 1.0));
        }
        self.log_stds.resize(floats.len(), 0.0);
        if let Some(log_std) = distribution.log_std() {
            log_std.try_on_tape::<NoneTape>()?.try_copy_to(&mut self.log_stds)?;
            self.normals.resize(rows * floats.len(), 0.0);
            rng.fill_normal(&mut self.normals);
            let mut normals = self.normals.iter();
            for row in self.entries.chunks_exact_mut(floats.end) {
                row[floats.start..].iter_mut().zip(&mut normals).for_each(|(to, &z)| *to = z);
            }
        }
        Ok(())
    }

    fn write(&self, actions: &mut Batch) -> &[f64] {
        let floats = entries_of(actions.layout());
        for (row, entries) in self.entries.chunks_exact(floats.end).enumerate() {
            let (choices, numbers) = entries.split_at(floats.start);
            actions.row_mut(row).iter_mut().zip(choices).for_each(|(to, &x)| *to = x as u32);
            actions.row_mut(row).iter_mut().zip(numbers).for_each(|(to, &x)| *to = x as f32);
        }
        &self.log_probabilities
    }
}

/// The continuous entries of an action, which follow the discrete ones.
fn entries_of(layout: &Layout) -> Range<usize> {
    layout.width::<u32>()..layout.width::<u32>() + layout.width::<f32>()
}

impl Piece<'_> {
    fn sample(
        self,
        layout: &Layout,
        outputs: &Matrix,
        observations: &Observations,
        log_stds: &[f64],
    ) -> Result<()> {
        let (means, floats) = (continuous_columns(layout), entries_of(layout));
        let rows = self.log_probabilities.len();
        if outputs.shape().0 != rows {
            let given = outputs.shape().0;
            return Err(Error::Other(format!(
                "{given} rows of outputs are given for {rows} actions"
            )));
        }
        self.log_probabilities.fill(0.0);
        if means.start > 0 {
            let logits = &mut self.outputs[..rows * means.start];
            observations.masked(outputs.try_columns(0..means.start)?)?.try_copy_to(logits)?;
            let rows =
                logits.chunks_exact_mut(means.start).zip(self.entries.chunks_exact_mut(floats.end));
            for ((logits, entries), total) in rows.zip(&mut *self.log_probabilities) {
                for (entry, columns) in entries.iter_mut().zip(choice_columns(layout)) {
                    let (choice, log_probability) = categorical(&mut logits[columns], *entry);
                    (*entry, *total) = (choice as f64, *total + log_probability);
                }
            }
        }
        if !floats.is_empty() {
            let all_means = &mut self.outputs[..rows * floats.len()];
            outputs.try_columns(means)?.try_copy_to(all_means)?;
            for (entry, &log_std) in log_stds.iter().enumerate() {
                let std = libm::exp(log_std);
                for (row, total) in self.log_probabilities.iter_mut().enumerate() {
                    let mean = all_means[row * floats.len() + entry];
                    let value = &mut self.entries[row * floats.end + floats.start + entry];
                    // The action as it is stored, which is what an update will see.
                    *value = f64::from((mean + std * *value) as f32);
                    let z = (*value - mean) / std;
                    *total -= 0.5 * z * z + log_std + LOG_ROOT_TAU;
                }
            }
        }
        Ok(())
    }
}

/// The choice that `uniform` falls on, and its log-probability. The logits are overwritten.
fn categorical(logits: &mut [f64], uniform: f64) -> (usize, f64) {
    let peak = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    logits.iter_mut().for_each(|logit| *logit = libm::exp(*logit - peak));
    let (weights, total) = (&*logits, logits.iter().sum::<f64>());
    let mut left = total * uniform;
    let passed = weights.iter().position(|weight| {
        left -= weight;
        left < 0.0
    });
    // Rounding may leave a sliver over, which must not fall to an illegal last choice.
    let choice = passed.or_else(|| weights.iter().rposition(|&weight| weight > 0.0)).unwrap_or(0);
    (choice, libm::log(weights[choice] / total))
}
