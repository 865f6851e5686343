//! A batch of games as a batch env, with a row for each seat that learns.
//!
//! All seats of a simultaneous game learn, unless it has opponents. Otherwise one seat of each game
//! does, a different one each time: the agent acts in all rows at once, and a turn-based seat cannot
//! choose before the seat ahead of it has moved.

mod playing;
mod rows;

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::referee::Referee;
use super::results::Results;
use super::{GameBatch, OpponentConfig, OpponentSeats, Opponents, RandomOpponents};
use crate::{Batch, Copies, EnvError, Frame, Purpose, Rng, SettingError};

/// A batch of games as a vector env plays it. A wrapper changes it in
/// [`WrapperConfig::wrap_games`](crate::wrappers::WrapperConfig::wrap_games).
pub struct Games {
    referee: Referee,
    copies: Copies,
    opponents: Box<dyn Opponents>,
    /// Whether the learner's policy plays every seat.
    is_shared: bool,
    rows_per_game: usize,
    time_limit: Option<u64>,
    reward_shapers: Vec<Box<dyn Fn(f64) -> f64>>,
    /// These three have an entry for each game. The generators are not the games' own, so that
    /// what a game draws does not change what its opponents do.
    tables: Vec<Table>,
    opponent_rngs: Vec<Rng>,
    frames: Vec<Vec<Option<Frame>>>,
    is_keeping_frames: bool,
    results: Results,
    /// A valid observation, for rows that have none.
    placeholder: Batch,
    /// Room for the rows that the opponents are to move for.
    opponent_rows: Vec<usize>,
}

/// How far one game has come.
#[derive(Clone, Serialize, Deserialize)]
struct Table {
    /// The seat that learns, where only one does.
    learner: usize,
    /// The game's steps so far.
    moves: u64,
    /// Each seat's moves since the opening.
    seat_moves: Vec<u64>,
    /// Whether a time limit has ended the game.
    is_cut: bool,
}

impl Games {
    /// An error is the game's own if it is named `env`, and otherwise the opponents'.
    pub(crate) fn new(batch: Box<dyn GameBatch>, copies: &Copies) -> Result<Self, SettingError> {
        let mut referee = Referee::new(batch, copies.count()).map_err(|it| it.within("env"))?;
        let (lineup, seats) = (&copies.common.lineup, referee.boards.seats);
        lineup.check_seats(seats)?;
        // An evaluation's episode is a whole game.
        let is_scored_whole = lineup.others.is_some() && copies.purpose() == Purpose::Evaluation;
        let has_all_rows = referee.is_simultaneous && !lineup.has_opponents() && !is_scored_whole;
        let rows_per_game = if has_all_rows { seats } else { 1 };
        referee.boards.rng_stride = rows_per_game;

        let (observations, actions) = (referee.boards.observations.layout(), &referee.actions);
        let others: &dyn OpponentConfig = lineup.others.as_deref().unwrap_or(&RandomOpponents);
        let mut placeholder = Batch::zeros(observations, 1);
        allow_every_action(&mut placeholder, 0);
        let table = |game: usize| Table {
            // The first reset moves on by one.
            learner: (game + seats - 1) % seats,
            moves: 0,
            seat_moves: vec![0; seats],
            is_cut: false,
        };
        Ok(Self {
            opponents: others.build(&OpponentSeats { observations, actions })?,
            is_shared: lineup.is_shared || has_all_rows || seats == 1,
            rows_per_game,
            time_limit: None,
            reward_shapers: Vec::new(),
            tables: copies.envs.clone().map(table).collect(),
            opponent_rngs: (0..copies.count()).map(|game| opponent_rng(copies, game)).collect(),
            frames: vec![Vec::new(); copies.count()],
            is_keeping_frames: copies.is_rendering(),
            results: Results::new(&referee.seat_names),
            placeholder,
            opponent_rows: Vec::new(),
            copies: copies.clone(),
            referee,
        })
    }

    /// Truncates a game when a learning seat that has made this many moves gets another turn. The
    /// shortest limit holds.
    pub fn limit_moves(&mut self, moves: u64) {
        self.time_limit = Some(self.time_limit.unwrap_or(u64::MAX).min(moves.max(1)));
    }

    /// Changes the reward of each transition that an agent learns from. Logs keep the raw one.
    pub fn shape_rewards(&mut self, shape: impl Fn(f64) -> f64 + 'static) {
        self.reward_shapers.push(Box::new(shape));
    }

    pub(crate) fn rows_per_game(&self) -> usize {
        self.rows_per_game
    }

    /// The picture after each move of the last step or, before any, of the first reset. There
    /// are none if the game cannot draw itself, and the list is empty if no move was made.
    pub(crate) fn last_frames(&self, row: usize) -> Option<Vec<Frame>> {
        self.frames[row / self.rows_per_game].iter().cloned().collect()
    }

    /// The seats that learn. The first has the game's first row, and so on.
    #[inline]
    fn learners(&self, game: usize) -> Range<usize> {
        let first = if self.rows_per_game > 1 { 0 } else { self.tables[game].learner };
        first..first + self.rows_per_game
    }

    /// A seat's row in the referee's lists.
    #[inline]
    fn seat_row(&self, game: usize, seat: usize) -> usize {
        game * self.referee.boards.seats + seat
    }

    #[inline]
    fn has_ended(&self, game: usize) -> bool {
        self.tables[game].is_cut || self.referee.is_over(game)
    }

    fn keep_frames(&mut self, games: &[usize]) -> Result<(), EnvError> {
        for &game in games.iter().filter(|_| self.is_keeping_frames) {
            if !self.referee.boards.has_failed(game) {
                self.frames[game].push(self.referee.batch.render(game)?);
            }
        }
        Ok(())
    }
}

fn opponent_rng(copies: &Copies, game: usize) -> Rng {
    Rng::stream(copies.seed, "opponents", (copies.envs.start + game) as u64)
}

fn allow_every_action(observations: &mut Batch, row: usize) {
    if let Some(mask) = observations.layout().mask.clone() {
        observations.row_mut::<u8>(row)[mask].fill(1);
    }
}

impl fmt::Debug for Games {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Games").field("seats", &self.referee.seat_names).finish_non_exhaustive()
    }
}
