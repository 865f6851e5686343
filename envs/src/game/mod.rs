//! Games: envs with several seats.

mod batch;
mod context;

pub use batch::{GameBatch, Seat};
pub use context::{GameBatchContext, GameContext};
#[allow(unused_imports)]
pub(crate) use context::{Boards, SeatStatus};

use crate::SettingError;

/// What [`EnvConfig::build`](crate::EnvConfig::build) gives for a game.
pub fn not_an_env() -> SettingError {
    SettingError::new("", "it is a game with several seats, which `VecEnv::of` can play")
}
