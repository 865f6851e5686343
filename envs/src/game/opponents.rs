//! Who plays the seats that have no row in the vector env.

use std::fmt;
use std::sync::Arc;

use crate::{Batch, EnvError, Layout, Rng, SettingError, State, StateError};

/// Makes the [`Opponents`] of each batch of games, on the thread that steps it.
pub trait OpponentConfig: Send + Sync + 'static {
    /// Players for these seats, or the reason why they do not fit.
    fn build(&self, seats: &OpponentSeats<'_>) -> Result<Box<dyn Opponents>, SettingError>;
}

/// The seats that an [`OpponentConfig`] makes players for.
#[derive(Debug)]
pub struct OpponentSeats<'a> {
    pub(super) observations: &'a Arc<Layout>,
    pub(super) actions: &'a Batch,
}

impl<'a> OpponentSeats<'a> {
    /// The layout of what each observes.
    pub fn observation_layout(&self) -> &'a Arc<Layout> {
        self.observations
    }

    /// The layout of each one's actions.
    pub fn action_layout(&self) -> &'a Arc<Layout> {
        self.actions.layout()
    }

    /// How many there are: a row for each seat of each game.
    pub fn rows(&self) -> usize {
        self.actions.rows()
    }
}

/// The players of a batch's other seats. Each seat of each game is a row. What they play in one row
/// must not depend on the others, or results would depend on the number of workers.
pub trait Opponents {
    /// A game begins in which they play this row.
    fn begin(&mut self, _row: usize, _rng: &mut Rng) {}

    /// Writes a legal action for each of [`Turns::rows`].
    fn act(&mut self, turns: &mut Turns<'_>) -> Result<(), EnvError>;

    /// Names what they remember of one row's game; nothing by default.
    fn state(&mut self, _row: usize, _state: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }
}

/// The seats that [`Opponents`] are to move for.
#[derive(Debug)]
pub struct Turns<'a> {
    pub(super) rows: &'a [usize],
    pub(super) seats: usize,
    pub(super) observations: &'a Batch,
    pub(super) actions: &'a mut Batch,
    /// One for each game.
    pub(super) rngs: &'a mut [Rng],
}

impl<'a> Turns<'a> {
    /// The rows that have turns, in order.
    pub fn rows(&self) -> &'a [usize] {
        self.rows
    }

    /// What each seat observes.
    pub fn observations(&self) -> &'a Batch {
        self.observations
    }

    /// Each seat's action, for writing.
    pub fn actions_mut(&mut self) -> &mut Batch {
        self.actions
    }

    /// The random numbers of the opponents in a row's game. They are saved with it.
    pub fn rng(&mut self, row: usize) -> &mut Rng {
        &mut self.rngs[row / self.seats]
    }

    /// Makes a row's action a uniformly random legal one.
    pub fn randomize(&mut self, row: usize) {
        self.actions.randomize(row, self.observations.row(row), &mut self.rngs[row / self.seats]);
    }
}

/// Opponents that play uniformly random legal actions.
#[derive(Clone, Copy, Debug, Default)]
pub struct RandomOpponents;

impl OpponentConfig for RandomOpponents {
    fn build(&self, _: &OpponentSeats<'_>) -> Result<Box<dyn Opponents>, SettingError> {
        Ok(Box::new(Self))
    }
}

impl Opponents for RandomOpponents {
    fn act(&mut self, turns: &mut Turns<'_>) -> Result<(), EnvError> {
        turns.rows().iter().for_each(|&row| turns.randomize(row));
        Ok(())
    }
}

/// How a vector env's games are played.
#[derive(Clone, Default)]
pub(crate) struct Lineup {
    pub others: Option<Arc<dyn OpponentConfig>>,
    /// Whether `others` stand for the learner's own policy.
    pub is_shared: bool,
    pub opening_moves: u64,
}

impl Lineup {
    pub fn has_opponents(&self) -> bool {
        self.others.is_some() && !self.is_shared
    }

    /// Refuses opponents for an env with this many seats.
    pub fn check_seats(&self, seats: usize) -> Result<(), SettingError> {
        if self.has_opponents() && seats < 2 {
            // The Python package's `OTHER_KIND` matches these words.
            let problem = "needs a game with two or more seats, and this env has one player";
            return Err(SettingError::new("", problem));
        }
        Ok(())
    }
}

impl fmt::Debug for Lineup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lineup").field("is_shared", &self.is_shared).finish_non_exhaustive()
    }
}
