//! The values and advantages of a full rollout.

use std::ops::Range;

use thorndike_engine::prelude::*;

use super::minibatch::mean_and_squares;
use super::{HiddenState, Rollout, Scratch, check_count};
use crate::error::Result;
use crate::training::advantage::write_advantages;
use crate::{Collector, Observations, Vector};

impl Rollout {
    /// Values every step, and works out the [`generalized_advantages`](crate::generalized_advantages).
    /// `value` is given up to `batch_size` observations at a time, on any thread. Each is a sequence
    /// of one step.
    #[doc(alias = "GAE", alias = "compute_returns_and_advantage")]
    pub fn finish(
        &mut self,
        collector: &Collector,
        gae_lambda: f64,
        value: impl Fn(&Observations, Option<&HiddenState>) -> Result<Vector> + Sync,
    ) -> Result<()> {
        self.locate(collector)?;
        let (reader, device, len, envs) =
            (collector.reader(), collector.device(), self.len(), self.envs);
        let pieces = if device.is_gpu() { 1 } else { Cut::from(self.batch_size).pieces() };
        let piece_len = self.batch_size.div_ceil(pieces);
        let write =
            |seen: Observations, hidden: Option<HiddenState>, values: &mut [f64]| -> Result<()> {
                let found = value(&seen, hidden.as_ref())?;
                check_count("values", found.shape().0, values.len())?;
                Ok(found.try_copy_to(values)?)
            };

        self.values.resize(len, 0.0);
        device.for_each_piece(
            self.values.chunks_mut(piece_len).enumerate(),
            |(index, values)| {
                let steps = index * piece_len..index * piece_len + values.len();
                let seen = reader.observations_before(&self.step_positions[steps.clone()])?;
                let hidden = self.hidden.send(
                    steps.clone(),
                    Some(steps),
                    &mut self.scratch.own(device).hidden,
                    device,
                )?;
                write(seen, hidden, values)
            },
        )?;

        self.windows.clear();
        self.windows.extend(self.step_positions.iter().map(|&position| reader.window(position, 1)));
        self.windows
            .iter_mut()
            .zip(&self.extra_rewards)
            .for_each(|(step, more)| step.reward += more);
        // Within an episode the next value is known. The others are the last steps, and truncations.
        self.open_steps.clear();
        self.open_steps.extend((0..len).zip(&self.windows).filter_map(|(step, window)| {
            (window.discount > 0.0 && (window.ends_episode || step + envs >= len)).then_some(step)
        }));
        self.open_values.resize(self.open_steps.len(), 0.0);
        let pieces = self.open_steps.chunks(piece_len).zip(self.open_values.chunks_mut(piece_len));
        device.for_each_piece(pieces, |(steps, values)| {
            let mut scratch = self.scratch.own(device);
            let Scratch { positions, hidden, .. } = &mut *scratch;
            positions.clear();
            positions.extend(steps.iter().map(|&step| self.step_positions[step]));
            let after = steps.iter().map(|step| step + envs);
            let hidden = self.hidden.send(after, None::<Range<usize>>, hidden, device)?;
            let seen = reader.observations_after(positions)?;
            drop(scratch);
            write(seen, hidden, values)
        })?;
        self.next_values.clear();
        self.next_values.extend_from_slice(&self.values[envs..]);
        self.next_values.resize(len, 0.0);
        for (&step, &value) in self.open_steps.iter().zip(&self.open_values) {
            self.next_values[step] = value;
        }
        let values = [&self.values[..], &self.next_values];
        write_advantages(&self.windows, values, envs, gae_lambda, &mut self.advantages);

        let length = self.sequence_length;
        let is_real = |start: &usize| (0..length).any(|time| !self.is_idle[start + time * envs]);
        self.sequence_starts.clear();
        for first in (0..len).step_by(length * envs) {
            self.sequence_starts.extend((first..first + envs).filter(is_real));
        }
        self.finished_at = Some(collector.progress().steps);
        Ok(())
    }

    /// The share of the returns' variance that the values account for, once the rollout is finished
    /// and if the returns vary at all.
    pub fn explained_variance(&self) -> Option<f64> {
        self.finished_at?;
        let steps = self.values.iter().zip(&self.advantages).zip(&self.is_idle);
        let real = steps.filter_map(|(step, is_idle)| (!is_idle).then_some(step));
        let (_, errors) = mean_and_squares(real.clone().map(|(_, advantage)| *advantage));
        let (_, returns) = mean_and_squares(real.map(|(value, advantage)| value + advantage));
        Some(1.0 - errors / returns).filter(|share| share.is_finite())
    }
}
