//! From a network's outputs to greedy actions, and between the agent's scale and the env's.
//!
//! A network's outputs are a score for each choice of each discrete entry, and then a number for
//! each continuous entry. Any outputs after those are the agent's own business.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Batch, Layout};

use crate::{Matrix, Observations};

/// How a policy turns its network's outputs into an action.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Greedy {
    /// The best-scored legal choice for each discrete entry, and each continuous entry as it is.
    Mode,
    /// As `Mode`, with continuous entries passed through `tanh`.
    Squashed,
    /// The outputs are this many rows of action values, and the best legal one of their means wins.
    Values(usize),
}

/// Each discrete entry's columns among the outputs.
pub(crate) fn choice_columns(layout: &Layout) -> impl Iterator<Item = Range<usize>> {
    layout.discrete_sizes().iter().scan(0, |end, &size| {
        *end += size as usize;
        Some(*end - size as usize..*end)
    })
}

/// The continuous entries' columns among the outputs.
pub(crate) fn continuous_columns(layout: &Layout) -> Range<usize> {
    let choices = layout.discrete_sizes().iter().map(|&size| size as usize).sum();
    choices..choices + layout.width::<f32>()
}

/// From `[rows, count * columns]` to the mean of each row's `count` parts.
pub(crate) fn mean_of<T: Tape>(outputs: Matrix<T>, count: usize) -> Result<Matrix<T>, EngineError> {
    let (rows, width) = outputs.shape();
    if count == 1 {
        return Ok(outputs);
    }
    outputs.try_reshape_like(&(rows, count, width / count.max(1)))?.try_mean::<_, Axis<1>>()
}

impl Greedy {
    /// Writes the action for each row of `outputs`, on the agent's scale.
    pub fn choose(
        self,
        outputs: Matrix,
        observations: &Observations,
        actions: &mut Batch,
    ) -> Result<(), EngineError> {
        let layout = actions.layout().clone();
        let outputs =
            if let Self::Values(count) = self { mean_of(outputs, count)? } else { outputs };
        let continuous = continuous_columns(&layout);
        let scores = observations.masked(outputs.try_columns(0..continuous.start)?)?;
        for (entry, columns) in choice_columns(&layout).enumerate() {
            let places =
                actions.values_mut::<u32>()[entry..].iter_mut().step_by(layout.width::<u32>());
            places
                .zip(scores.try_columns(columns)?.try_argmax()?.as_vec())
                .for_each(|(place, best)| *place = best);
        }
        if !continuous.is_empty() {
            let means = outputs.try_columns(continuous)?;
            let values = if self == Self::Squashed { means.try_tanh()? } else { means }.as_vec();
            actions
                .values_mut::<f32>()
                .iter_mut()
                .zip(values)
                .for_each(|(place, value)| *place = value as f32);
        }
        Ok(())
    }
}

/// The middle of an entry's range and half of its width. Without two finite limits, the agent's
/// scale is the env's own.
pub(crate) fn centre_and_reach([low, high]: [f32; 2]) -> (f64, f64) {
    let (low, high) = (f64::from(low), f64::from(high));
    if (high - low).is_finite() { (low.midpoint(high), (high - low) / 2.0) } else { (0.0, 1.0) }
}

/// The actions as the env takes them, within its limits. `scaled` is room for them, if it is needed.
pub(crate) fn to_env_scale<'a>(actions: &'a Batch, scaled: &'a mut Batch) -> &'a Batch {
    let layout = actions.layout();
    if layout.width::<f32>() == 0 {
        return actions;
    }
    // A batch that does not fit the envs is left for them to refuse.
    if actions.rows() != scaled.rows() || !Arc::ptr_eq(layout, scaled.layout()) {
        *scaled = Batch::zeros(layout, actions.rows());
    }
    scaled.copy_rows(0, actions, 0..actions.rows());
    for row in 0..actions.rows() {
        for (value, limits) in scaled.row_mut::<f32>(row).iter_mut().zip(layout.limits()) {
            let (centre, reach) = centre_and_reach(limits);
            *value = ((centre + reach * f64::from(*value)) as f32).clamp(limits[0], limits[1]);
        }
    }
    scaled
}

pub(crate) fn from_env_scale(actions: &mut Batch, row: usize) {
    let layout = actions.layout().clone();
    for (value, limits) in actions.row_mut::<f32>(row).iter_mut().zip(layout.limits()) {
        let (centre, reach) = centre_and_reach(limits);
        *value = if reach > 0.0 { ((f64::from(*value) - centre) / reach) as f32 } else { 0.0 };
    }
}

#[cfg(test)]
mod tests {
    use thorndike_envs::Space;

    use super::*;

    #[test]
    fn actions_are_mapped_onto_any_limits_once() {
        let space = Space::vector(
            &[0.0, -1.0, 3.0, 0.0, f32::NEG_INFINITY],
            &[10.0, 1.0, 3.0, f32::INFINITY, f32::INFINITY],
        );
        let [mut actions, mut scaled] =
            [(); 2].map(|()| Batch::zeros(&Layout::of(space.clone()).unwrap(), 1));
        actions.values_mut().copy_from_slice(&[0.5f32, 2.0, 0.7, -4.0, -4.0]);
        assert_eq!(to_env_scale(&actions, &mut scaled).values::<f32>(), [7.5, 1.0, 3.0, 0.0, -4.0]);
        from_env_scale(&mut scaled, 0);
        assert_eq!(scaled.values::<f32>(), [0.5, 1.0, 0.0, 0.0, -4.0]);
    }
}
