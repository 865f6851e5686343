//! The batch interface: several copies of an env behind one call.

mod context;
mod copies;
mod packed;
mod rows;
mod shared;
mod watchdog;

pub use context::BatchContext;
pub use copies::{Copies, Purpose};
pub(crate) use {
    copies::Common, packed::Packed, rows::Rows, watchdog::Watchdog, watchdog::catching_panics,
};

use std::any::Any;

use crate::env::{lose_state_of, unknown_parameter};
use crate::goals::no_compute_reward;
use crate::{Batch, EnvError, Frame, Outcome, Space, State, StateError};

/// Copies of an env that step in one call, each in a row of its own. [`Env`](crate::Env) is the
/// easy way to write an env. This is for one that gains from batching: a simulator in another
/// process, or one that keeps its copies in arrays. [`EnvConfig::build_batch`] makes it.
///
/// An `Err` means that all rows are lost, as when their process has crashed. For a fault of one
/// row, call [`BatchContext::fail`] and go on with the others.
///
/// [`EnvConfig::build_batch`]: crate::EnvConfig::build_batch
pub trait BatchEnv: Any {
    /// What one row observes. It must never change.
    fn observation_space(&self) -> Space;

    /// What one row accepts. It must never change.
    fn action_space(&self) -> Space;

    /// Starts an episode in each of `rows`, and writes its first observation.
    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError>;

    /// Steps each of `rows` with its row of `actions`, and writes its outcome and next observation.
    /// `rows` is in order, and may be any of them unless [`Self::is_lockstep`].
    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError>;

    /// Whether [`Self::step`] must be given all rows. Wrappers that step a row alone are then refused.
    fn is_lockstep(&self) -> bool {
        false
    }

    /// See [`Env::time_limit`](crate::Env::time_limit).
    fn time_limit(&self) -> Option<u64> {
        None
    }

    /// See [`Env::state`](crate::Env::state). It is kept by row, so that a checkpoint does not
    /// depend on how the copies are shared among batches.
    fn state(&mut self, _row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        lose_state_of::<Self>(state)
    }

    /// See [`Env::set_parameter`](crate::Env::set_parameter).
    fn set_parameter(&mut self, _row: usize, name: &str, _value: f64) -> Result<(), EnvError> {
        Err(unknown_parameter(name))
    }

    /// See [`Env::render`](crate::Env::render).
    fn render(&mut self, _row: usize) -> Result<Option<Frame>, EnvError> {
        Ok(None)
    }

    /// See [`Env::compute_reward`](crate::Env::compute_reward). The copy in row 0 answers.
    fn compute_reward(
        &mut self,
        _achieved: &Batch,
        _desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        Err(no_compute_reward())
    }

    /// Replaces the copy in a row that has failed, and returns whether it could. `copies` has a
    /// new seed. By default it cannot, and the whole batch is made anew.
    fn remake(&mut self, _row: usize, _copies: &Copies) -> Result<bool, EnvError> {
        Ok(false)
    }
}
