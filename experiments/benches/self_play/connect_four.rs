//! Scripted Connect Four players.

use std::sync::Arc;

use thorndike::agents::{Error, Policy, Scores, evaluate};
use thorndike::envs::game::{OpponentConfig, OpponentSeats, Opponents, Turns};
use thorndike::envs::native::ConnectFour;
use thorndike::envs::{EnvError, SettingError, VecEnv};

const ROWS: usize = 6;
const COLUMNS: usize = 7;

/// Each chooses at random among its best columns.
#[derive(Clone, Copy)]
pub enum Scripted {
    /// Takes a win, or else a column in which the other seat would win.
    WinOrBlock,
    /// Searches this many plies, its own move included. It prefers a sooner win and a later loss.
    Minimax(u32),
}

/// The greedy policy's games, half of them from each seat.
pub fn score(policy: &Policy, opponent: Scripted, games: usize) -> Result<Scores, Error> {
    let envs = VecEnv::of(Arc::new(ConnectFour::default())).opponents(Arc::new(opponent));
    evaluate(policy, envs.num_envs(20).evaluating(0).start()?, games)
}

impl Scripted {
    pub fn best_columns(self, board: Board) -> Vec<usize> {
        let value = |column| match self {
            Self::WinOrBlock if board.wins(column) => 2,
            Self::WinOrBlock => board.passed().wins(column).into(),
            Self::Minimax(plies) => board.value_of(column, plies),
        };
        let values: Vec<_> = board.open_columns().map(|column| (column, value(column))).collect();
        let best = values.iter().map(|choice| choice.1).max();
        values.iter().filter(|choice| Some(choice.1) == best).map(|choice| choice.0).collect()
    }
}

impl OpponentConfig for Scripted {
    fn build(&self, _: &OpponentSeats<'_>) -> Result<Box<dyn Opponents>, SettingError> {
        Ok(Box::new(*self))
    }
}

impl Opponents for Scripted {
    fn act(&mut self, turns: &mut Turns<'_>) -> Result<(), EnvError> {
        for &row in turns.rows() {
            let best = self.best_columns(Board::of(turns.observations().row(row).all()));
            let column = best[turns.rng(row).below(best.len())];
            turns.actions_mut().row_mut(row)[0] = column as u32;
        }
        Ok(())
    }
}

/// Bit `7 * column + height` is a square. The seventh of each column stays empty, so that no line
/// runs on into the next.
#[derive(Clone, Copy)]
pub struct Board {
    mover: u64,
    other: u64,
}

impl Board {
    /// From the mover's observation.
    pub fn of(planes: &[f32]) -> Self {
        let pieces = |plane: usize| {
            let squares = (0..ROWS * COLUMNS).filter(|square| planes[2 * square + plane] > 0.0);
            squares.map(|square| 1 << (7 * (square % COLUMNS) + ROWS - 1 - square / COLUMNS)).sum()
        };
        Self { mover: pieces(0), other: pieces(1) }
    }

    fn height(self, column: usize) -> usize {
        ((self.mover | self.other) >> (7 * column)).trailing_ones() as usize
    }

    fn open_columns(self) -> impl Iterator<Item = usize> {
        (0..COLUMNS).filter(move |&column| self.height(column) < ROWS)
    }

    fn passed(self) -> Self {
        Self { mover: self.other, other: self.mover }
    }

    fn after(self, column: usize) -> Self {
        Self { mover: self.mover | 1 << (7 * column + self.height(column)), ..self }.passed()
    }

    fn wins(self, column: usize) -> bool {
        let pieces = self.after(column).other;
        [1, 6, 7, 8].into_iter().any(|step| {
            let pairs = pieces & pieces >> step;
            pairs & pairs >> (2 * step) != 0
        })
    }

    /// For the mover: the plies to spare at a forced win, their negative at a forced loss, or 0.
    fn value_of(self, column: usize, plies: u32) -> i32 {
        if self.wins(column) {
            return plies as i32;
        }
        let next = self.after(column);
        let replies = next.open_columns().take_while(|_| plies > 1);
        -replies.map(|reply| next.value_of(reply, plies - 1)).max().unwrap_or(0)
    }
}
