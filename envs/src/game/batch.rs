//! Several copies of a game behind one call.

use super::GameBatchContext;
use crate::env::{lose_state_of, unknown_parameter};
use crate::{Batch, Copies, EnvError, Frame, Space, State, StateError};

/// A player's place in a game: what PettingZoo calls an agent.
#[derive(Clone, Debug, PartialEq)]
#[doc(alias = "player", alias = "agent")]
#[non_exhaustive]
pub struct Seat {
    /// Its name in logs and messages.
    pub name: String,
    /// What it observes. One policy plays all seats, so theirs must have one form.
    pub observation_space: Space,
    /// What it can do, which must be the same for all seats.
    pub action_space: Space,
}

impl Seat {
    /// A seat with this name and these spaces.
    pub fn new(name: impl Into<String>, observation_space: Space, action_space: Space) -> Self {
        Self { name: name.into(), observation_space, action_space }
    }
}

/// Copies of a game that move in one call, as those in another process should.
/// [`Game`](super::Game) is the easy way to write one copy.
/// [`EnvConfig::build_games`](crate::EnvConfig::build_games) makes it.
///
/// Observations and actions have a row for each seat of each game: see [`GameBatchContext::row`].
/// After each call, every game that was in it must have given some seat a turn, or be over. A seat
/// that the call gives a turn or truncates must have its observation written, and no other.
///
/// An `Err` means that all games are lost. For a fault of one, call [`GameBatchContext::fail`].
pub trait GameBatch {
    /// Every seat that may play. They must never change.
    fn seats(&self) -> Vec<Seat>;

    /// Whether, from its first turn until it leaves, a seat has a turn in every step. All seats can
    /// then learn from one game. By default the game is turn-based.
    fn is_simultaneous(&self) -> bool {
        false
    }

    /// Starts each of `games` anew, whether or not it is over. `games` is in order.
    fn reset(
        &mut self,
        games: &[usize],
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError>;

    /// In each of `games`, plays the actions of the seats that
    /// [are moving](super::GameContext::is_moving). They are legal. `games` is in order, and may be
    /// any of them, or none.
    fn step(
        &mut self,
        games: &[usize],
        actions: &Batch,
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError>;

    /// See [`Env::state`](crate::Env::state). Turns, rewards and observations are saved already.
    fn state(&mut self, _game: usize, state: &mut State<'_>) -> Result<(), StateError> {
        lose_state_of::<Self>(state)
    }

    /// See [`Env::set_parameter`](crate::Env::set_parameter).
    fn set_parameter(&mut self, _game: usize, name: &str, _value: f64) -> Result<(), EnvError> {
        Err(unknown_parameter(name))
    }

    /// See [`Env::render`](crate::Env::render).
    fn render(&mut self, _game: usize) -> Result<Option<Frame>, EnvError> {
        Ok(None)
    }

    /// See [`BatchEnv::remake`](crate::BatchEnv::remake).
    fn remake(&mut self, _game: usize, _copies: &Copies) -> Result<bool, EnvError> {
        Ok(false)
    }
}
