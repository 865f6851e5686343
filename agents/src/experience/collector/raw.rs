//! Stored transitions as the env gave them, and the way from there to tensors. An agent can change
//! them in between, as hindsight replay changes goals and rewards.

use std::sync::Arc;

use thorndike_envs::{Batch, Layout, Row};

use super::Collector;
use crate::error::{Error, Result};
use crate::experience::buffer::{Buffer, Stack};
use crate::{Observations, Position};

impl Collector {
    /// One frame of one env's observations.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.encoder.layout()
    }

    /// The frames in an observation.
    pub fn frame_stack(&self) -> usize {
        self.encoder.depth()
    }

    /// The raw observations that these steps were taken from: [`Self::frame_stack`] rows for each,
    /// oldest first.
    pub fn raw_observations_before(&self, steps: &[Position]) -> Result<Batch> {
        self.raw_observations(steps, Buffer::kept_before)
    }

    /// Likewise, those that they led to. After a termination it is the next episode's first frame,
    /// unless [`Self::has_next_observation`].
    pub fn raw_observations_after(&self, steps: &[Position]) -> Result<Batch> {
        self.raw_observations(steps, Buffer::kept_after)
    }

    /// The actions of these steps, on the agent's scale.
    pub fn raw_actions(&self, steps: &[Position]) -> Result<Batch> {
        self.check_stored(steps)?;
        let rows = steps.iter().map(|&step| self.buffer.action(step));
        Ok(gather(self.action_layout(), steps.len(), rows))
    }

    /// The rewards of these steps, before they are normalised.
    pub fn raw_rewards(&self, steps: &[Position]) -> Result<Vec<f64>> {
        self.check_stored(steps)?;
        Ok(steps.iter().map(|&step| self.buffer.reward(step)).collect())
    }

    /// Stacks, normalises and encodes raw observations as it does its own. `frames` has
    /// [`Self::frame_stack`] rows for each, oldest first.
    pub fn encode(&mut self, frames: &Batch) -> Result<Observations> {
        let (layout, depth, rows) = (self.encoder.layout(), self.frame_stack(), frames.rows());
        if !layout.has_the_form_of(frames.layout()) || !rows.is_multiple_of(depth) {
            let (expected, given) = (layout.space(), frames.layout().space());
            return Err(Error::Other(format!(
                "`encode` takes stacks of {depth} frames of {expected}, but was given {rows} of {given}"
            )));
        }
        for row in 0..rows {
            let valid = layout.check("observation", frames.row(row));
            valid.map_err(|cause| Error::Other(format!("`encode`: row {row}: {cause}")))?;
        }
        let stack = |first| (first..first + depth).map(|row| frames.row(row));
        self.uploads.own(&self.device).raw.send(
            (0..rows).step_by(depth).map(stack),
            &self.encoder,
            &self.device,
        )
    }

    /// A raw reward as the agent learns from it: normalised, if the run normalises rewards.
    #[inline]
    pub fn scale_reward(&self, reward: f64) -> f64 {
        self.reward_scale.as_ref().map_or(reward, |scale| scale.apply(reward))
    }

    fn raw_observations(
        &self,
        steps: &[Position],
        stack: impl Fn(&Buffer, Position) -> Stack,
    ) -> Result<Batch> {
        self.check_stored(steps)?;
        let frames = steps.iter().flat_map(|&step| self.buffer.stacked(stack(&self.buffer, step)));
        Ok(gather(self.encoder.layout(), steps.len() * self.frame_stack(), frames))
    }

    pub(crate) fn check_stored(&self, steps: &[Position]) -> Result<()> {
        match steps.iter().find(|&&step| !self.buffer.holds(step)) {
            Some(step) => Err(Error::Other(format!("no transition is stored at {step:?}"))),
            None => Ok(()),
        }
    }
}

fn gather<'a>(layout: &Arc<Layout>, count: usize, rows: impl Iterator<Item = Row<'a>>) -> Batch {
    let mut batch = Batch::zeros(layout, count);
    for (index, row) in rows.enumerate() {
        batch.row_mut::<f32>(index).copy_from_slice(row.all());
        batch.row_mut::<u8>(index).copy_from_slice(row.all());
        batch.row_mut::<u32>(index).copy_from_slice(row.all());
    }
    batch
}
