//! The goals in the observations of a goal-conditioned env.

use std::ops::Range;
use std::sync::Arc;

use crate::{Batch, Entry, EnvError, Layout, Row, Space};

/// Where the parts `achieved_goal` and `desired_goal` are in a dict observation, as in
/// Gymnasium-Robotics' `GoalEnv`. See [`Env::compute_reward`](crate::Env::compute_reward).
#[derive(Clone, Debug)]
#[doc(alias = "GoalEnv")]
pub struct GoalParts {
    layout: Arc<Layout>,
    achieved: Place,
    desired: Place,
    /// Of an observation.
    widths: Place,
}

/// A part's first entry in each column of a row.
type Place = [usize; 3];

impl GoalParts {
    /// The name of the part that says which goal a state achieves.
    pub const ACHIEVED: &str = "achieved_goal";
    /// The name of the part that says which goal is wanted.
    pub const DESIRED: &str = "desired_goal";

    /// Fails unless the observations have both parts, in the same form.
    pub fn of(observations: &Layout) -> Result<Self, EnvError> {
        let [achieved, desired] = [Self::ACHIEVED, Self::DESIRED].map(|it| find(observations, it));
        let ((layout, achieved), (desired_layout, desired)) = (achieved?, desired?);
        if !layout.has_the_form_of(&desired_layout) {
            let (achieved, desired) = (layout.space(), desired_layout.space());
            return Err(format!(
                "`achieved_goal` and `desired_goal` must have the same form, but are {achieved} \
                 and {desired}"
            )
            .into());
        }
        Ok(Self { layout, achieved, desired, widths: widths(observations) })
    }

    /// The layout of one goal.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// The `achieved_goal` of each observation.
    ///
    /// # Panics
    ///
    /// This and the next two panic on observations of other widths than those it was made of.
    pub fn achieved<'a>(&self, observations: impl ExactSizeIterator<Item = Row<'a>>) -> Batch {
        self.gather(observations, self.achieved)
    }

    /// Likewise, the `desired_goal` of each.
    pub fn desired<'a>(&self, observations: impl ExactSizeIterator<Item = Row<'a>>) -> Batch {
        self.gather(observations, self.desired)
    }

    /// Replaces the `desired_goal` in one row of `observations`.
    pub fn set_desired(&self, observations: &mut Batch, row: usize, goal: Row<'_>) {
        self.check(observations.layout());
        let place = self.desired;
        observations.row_mut::<f32>(row)[self.entries::<f32>(place)].copy_from_slice(goal.all());
        observations.row_mut::<u8>(row)[self.entries::<u8>(place)].copy_from_slice(goal.all());
        observations.row_mut::<u32>(row)[self.entries::<u32>(place)].copy_from_slice(goal.all());
    }

    /// Whether the `f32` entry of an observation that has this index is part of either goal.
    pub(crate) fn has_float(&self, entry: usize) -> bool {
        [self.achieved, self.desired].iter().any(|&it| self.entries::<f32>(it).contains(&entry))
    }

    fn check(&self, layout: &Layout) {
        assert!(widths(layout) == self.widths, "these goals are not those of {}", layout.space());
    }

    fn entries<T: Entry>(&self, place: Place) -> Range<usize> {
        place[T::COLUMN]..place[T::COLUMN] + self.layout.width::<T>()
    }

    fn gather<'a>(&self, rows: impl ExactSizeIterator<Item = Row<'a>>, place: Place) -> Batch {
        let mut goals = Batch::zeros(&self.layout, rows.len());
        for (index, row) in rows.enumerate() {
            self.check(row.layout());
            goals.row_mut::<f32>(index).copy_from_slice(&row.all()[self.entries::<f32>(place)]);
            goals.row_mut::<u8>(index).copy_from_slice(&row.all()[self.entries::<u8>(place)]);
            goals.row_mut::<u32>(index).copy_from_slice(&row.all()[self.entries::<u32>(place)]);
        }
        goals
    }
}

fn widths(layout: &Layout) -> Place {
    [layout.width::<f32>(), layout.width::<u8>(), layout.width::<u32>()]
}

/// The leaves of one part are consecutive in each column, after those of the parts before it.
fn find(observations: &Layout, name: &str) -> Result<(Arc<Layout>, Place), EnvError> {
    let parts = if let Space::Dict(parts) = observations.space() { &parts[..] } else { &[] };
    let Some(at) = parts.iter().position(|part| part.0 == name) else {
        let space = observations.space();
        return Err(format!("the observation has no part `{name}`; it is {space}").into());
    };
    let mut place = [0; 3];
    let earlier = parts[..at].iter().map(|part| count_leaves(&part.1)).sum();
    observations.leaves()[..earlier].iter().for_each(|leaf| place[leaf.column] = leaf.range.end);
    Ok((Layout::of(parts[at].1.clone())?, place))
}

fn count_leaves(space: &Space) -> usize {
    match space {
        Space::Dict(parts) => parts.iter().map(|part| count_leaves(&part.1)).sum(),
        _ => 1,
    }
}

pub(crate) fn no_compute_reward() -> EnvError {
    "the env has no `compute_reward` method".into()
}
