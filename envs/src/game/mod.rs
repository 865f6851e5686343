//! Games: envs with several seats, turn-based or simultaneous.
//!
//! A vector env of a game has a row for each seat that learns, so that agents see a single-agent
//! task. A row's step runs from the seat's move to its next turn, with the rewards between added up.
//!
//! ```
//! use thorndike_envs::{game::Match, native::TicTacToe};
//!
//! let mut game = Match::new(TicTacToe::default(), 0)?;
//! for square in [0, 3, 1, 4, 2] {
//!     game.play_discrete(square)?;
//! }
//! assert!(game.is_over() && game.returns() == [1.0, -1.0]);
//! # Ok::<(), thorndike_envs::EnvError>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | A game of your own | [`Game`], [`GameConfig`], and [`check_game`] to test it |
//! | One that moves many copies at once | [`GameBatch`] |
//! | Who plays the other seats | [`Opponents`] |
//! | Playing move by move | [`Match`] |

mod batch;
mod by_move;
mod context;
mod each;
mod opponents;
mod referee;
mod results;
mod seating;

pub use crate::check::check_game;
pub use batch::{GameBatch, Seat};
pub use by_move::Match;
pub(crate) use context::{Boards, SeatStatus};
pub use context::{GameBatchContext, GameContext};
pub use each::{Game, GameConfig, Moves};
pub(crate) use opponents::Lineup;
pub use opponents::{OpponentConfig, OpponentSeats, Opponents, RandomOpponents, Turns};
pub use seating::Games;

use crate::SettingError;

/// What [`EnvConfig::build`](crate::EnvConfig::build) gives for a game.
pub fn not_an_env() -> SettingError {
    SettingError::new("", "it is a game with several seats, which `VecEnv::of` can play")
}
