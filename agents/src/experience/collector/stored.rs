//! Reading the collector's stored transitions as tensors.

use super::Collector;
use crate::error::Result;
use crate::{Actions, Observations, Position, Transitions, Window};

impl Collector {
    /// The number of transitions that are kept.
    #[inline]
    pub fn stored(&self) -> usize {
        self.buffer.len()
    }

    /// The most transitions that there is room for now. It rises if a run goes on past its steps;
    /// see [`Setup::keep_steps_up_to`](crate::Setup::keep_steps_up_to).
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// The transition that is `index` in `0..stored()`, counting from the oldest, env after env.
    ///
    /// # Panics
    /// Like a slice, if `index` is out of range.
    #[inline]
    pub fn position(&self, index: usize) -> Position {
        self.buffer.position(index)
    }

    /// The inverse of [`Self::position`], if a transition is stored there.
    #[inline]
    pub fn index_of(&self, step: Position) -> Option<usize> {
        self.buffer.index(step)
    }

    /// Whether a stored step holds no transition, so that nothing may be learned from it: its env
    /// was waiting to be reset, or was made anew. See [`Outcome::idle`](thorndike_envs::Outcome::idle).
    #[inline]
    pub fn is_idle(&self, step: Position) -> bool {
        self.buffer.is_idle(step)
    }

    /// Whether any stored step is not idle.
    pub fn has_transitions(&self) -> bool {
        (0..self.stored()).rev().any(|index| !self.is_idle(self.position(index)))
    }

    /// Up to `n_step` steps from a position. It is shorter where the episode or the stored steps end.
    #[inline]
    pub fn window(&self, first: Position, n_step: usize) -> Window {
        self.reader().window(first, n_step)
    }

    /// The observations that these steps were taken from.
    pub fn observations_before(&mut self, steps: &[Position]) -> Result<Observations> {
        self.reader().observations_before(steps)
    }

    /// The observations that these steps led to. A truncated episode's is its own final one.
    pub fn observations_after(&mut self, steps: &[Position]) -> Result<Observations> {
        self.reader().observations_after(steps)
    }

    /// The actions of these steps.
    pub fn actions(&mut self, steps: &[Position]) -> Result<Actions> {
        self.reader().actions(steps)
    }

    /// The [`Self::window`] from each position, with everything in it.
    pub fn transitions(&mut self, positions: &[Position], n_step: usize) -> Result<Transitions> {
        self.reader().transitions(positions, n_step)
    }
}
