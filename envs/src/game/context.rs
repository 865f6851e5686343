//! What a game is lent for one call: random numbers, and places for turns, rewards and observations.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::{Batch, EnvError, Info, Layout, Rng};

/// Where a seat stands after a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SeatStatus {
    /// It has not left, and it is not its turn.
    #[default]
    Waiting,
    ToMove,
    Terminated,
    Truncated,
}

impl SeatStatus {
    pub fn has_left(self) -> bool {
        matches!(self, Self::Terminated | Self::Truncated)
    }
}

/// What the games of a batch write into. Each list but the last two has an entry for each seat of
/// each game.
#[derive(Debug)]
pub(crate) struct Boards {
    pub seats: usize,
    /// How far apart the games' generators are in the list that a context lends.
    pub rng_stride: usize,
    pub observations: Batch,
    pub statuses: Vec<SeatStatus>,
    pub is_moving: Vec<bool>,
    /// Those of the last call.
    pub rewards: Vec<f64>,
    /// Each bears its game's place in the batch.
    pub infos: Vec<Info>,
    pub failures: Vec<(usize, Cause)>,
}

impl Boards {
    pub fn new(observations: &Arc<Layout>, games: usize, seats: usize) -> Self {
        let rows = games * seats;
        Self {
            seats,
            rng_stride: 1,
            observations: Batch::zeros(observations, rows),
            statuses: vec![SeatStatus::Waiting; rows],
            is_moving: vec![false; rows],
            rewards: vec![0.0; rows],
            infos: Vec::new(),
            failures: Vec::new(),
        }
    }

    #[inline]
    pub fn rows(&self, game: usize) -> Range<usize> {
        game * self.seats..(game + 1) * self.seats
    }

    pub fn begin_reset(&mut self, game: usize) {
        let rows = self.rows(game);
        self.statuses[rows].fill(SeatStatus::Waiting);
        self.begin_step(game);
    }

    /// The seats that have turns become the moving ones.
    #[inline]
    pub fn begin_step(&mut self, game: usize) {
        for row in self.rows(game) {
            self.is_moving[row] = self.statuses[row] == SeatStatus::ToMove;
            if self.is_moving[row] {
                self.statuses[row] = SeatStatus::Waiting;
            }
            self.rewards[row] = 0.0;
        }
    }

    #[inline]
    pub fn has_failed(&self, game: usize) -> bool {
        self.failures.iter().any(|failure| failure.0 == game)
    }

    #[cold]
    pub fn fail(&mut self, game: usize, cause: impl Into<EnvError>) {
        if !self.has_failed(game) {
            self.failures.push((game, Cause::of(cause)));
        }
    }
}

/// A [`GameBatch`](super::GameBatch)'s connection to whatever is running it.
#[derive(Debug)]
pub struct GameBatchContext<'a> {
    pub(crate) boards: &'a mut Boards,
    pub(crate) rngs: &'a mut [Rng],
}

impl GameBatchContext<'_> {
    /// The context of one game.
    #[inline]
    pub fn game(&mut self, game: usize) -> GameContext<'_> {
        GameContext { boards: self.boards, rngs: self.rngs, game }
    }

    /// A seat's row of the observations and of the actions.
    #[inline]
    pub fn row(&self, game: usize, seat: usize) -> usize {
        let rows = self.boards.rows(game);
        assert!(seat < rows.len(), "the game has no seat {seat}");
        rows.start + seat
    }

    /// The observations, for writing.
    #[inline]
    pub fn observations_mut(&mut self) -> &mut Batch {
        &mut self.boards.observations
    }

    /// Reports a fault of one game, which need write nothing more.
    pub fn fail(&mut self, game: usize, cause: impl Into<EnvError>) {
        self.boards.fail(game, cause);
    }

    /// Whether [`Self::fail`] was called for a game.
    pub fn has_failed(&self, game: usize) -> bool {
        self.boards.has_failed(game)
    }
}

/// One game's connection to whatever is running it.
///
/// # Panics
/// Like a slice, each method that takes a seat does if there is no such seat.
#[derive(Debug)]
pub struct GameContext<'a> {
    boards: &'a mut Boards,
    rngs: &'a mut [Rng],
    game: usize,
}

impl GameContext<'_> {
    /// This game's own random numbers. A game that uses no others is reproducible.
    #[inline]
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rngs[self.game * self.boards.rng_stride]
    }

    /// Whether this step plays an action of the seat.
    #[inline]
    pub fn is_moving(&self, seat: usize) -> bool {
        self.boards.is_moving[self.row(seat)]
    }

    /// Has the seat move in the next step, unless it has left.
    #[inline]
    pub fn give_turn(&mut self, seat: usize) {
        self.set_status(seat, SeatStatus::ToMove);
    }

    /// Adds to a seat's reward, whoever has moved.
    #[inline]
    pub fn reward(&mut self, seat: usize, reward: f64) {
        let row = self.row(seat);
        self.boards.rewards[row] += reward;
    }

    /// The seat leaves for good, and can earn nothing after this step.
    #[inline]
    pub fn terminate(&mut self, seat: usize) {
        self.set_status(seat, SeatStatus::Terminated);
    }

    /// The seat's play is cut short, as by a time limit, so its last observation still has a value.
    #[inline]
    pub fn truncate(&mut self, seat: usize) {
        self.set_status(seat, SeatStatus::Truncated);
    }

    /// Terminates every seat that has not left.
    pub fn end(&mut self) {
        (0..self.boards.seats).for_each(|seat| self.terminate(seat));
    }

    /// See [`Context::info`](crate::Context::info).
    pub fn info(&mut self, name: impl Into<Cow<'static, str>>, value: f64) {
        self.boards.infos.push(Info { name: name.into(), value, env: self.game });
    }

    /// The first way in which a seat leaves is the one that counts.
    #[inline]
    fn set_status(&mut self, seat: usize, status: SeatStatus) {
        let row = self.row(seat);
        if !self.boards.statuses[row].has_left() {
            self.boards.statuses[row] = status;
        }
    }

    #[inline]
    fn row(&self, seat: usize) -> usize {
        let seats = self.boards.seats;
        assert!(seat < seats, "there is no seat {seat} among {seats}");
        self.game * seats + seat
    }
}
