//! One game, played move by move.

use std::fmt;
use std::sync::Arc;

use super::referee::Referee;
use crate::{Batch, Copies, EnvConfig, EnvError, Frame, Layout, Rng, Row};

/// One copy of a game whose caller plays every seat, as a user interface or a test does.
///
/// # Panics
/// Like a slice, each method that takes a seat does if there is no such seat.
pub struct Match {
    referee: Referee,
    rng: [Rng; 1],
}

impl Match {
    /// Makes the game and starts it. All its random numbers follow from `seed`.
    pub fn new(config: impl EnvConfig, seed: u64) -> Result<Self, EnvError> {
        let batch = Arc::new(config).build_games(&Copies::alone(seed))?;
        let mut game =
            Self { referee: Referee::new(batch, 1)?, rng: [Rng::stream(seed, "env", 0)] };
        game.reset().map(|()| game)
    }

    /// Starts another game.
    pub fn reset(&mut self) -> Result<(), EnvError> {
        self.referee.reset(&[0], &mut self.rng)?;
        self.finish_call()
    }

    /// The seats' names.
    pub fn seat_names(&self) -> &[String] {
        &self.referee.seat_names
    }

    /// The layout of each seat's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        self.referee.actions.layout()
    }

    /// The seats that have turns, in order.
    pub fn to_move(&self) -> Vec<usize> {
        (0..self.seat_names().len()).filter(|&seat| self.referee.has_turn(seat)).collect()
    }

    /// Whether no seat has a turn.
    pub fn is_over(&self) -> bool {
        self.referee.is_over(0)
    }

    /// What a seat saw at its latest turn, as a batch of one row.
    ///
    /// # Panics
    ///
    /// If the game has no such seat.
    pub fn observation(&self, seat: usize) -> Batch {
        let all = &self.referee.boards.observations;
        let mut own = Batch::zeros(all.layout(), 1);
        own.set_row(0, all.row(seat));
        own
    }

    /// Plays an action for each of [`Self::to_move`]. An illegal one is refused, and changes nothing.
    pub fn play(&mut self, actions: &[Row<'_>]) -> Result<(), EnvError> {
        let (seats, layout) = (self.to_move(), Arc::clone(self.action_layout()));
        if seats.is_empty() {
            return Err("the game is over".into());
        }
        if actions.len() != seats.len() || actions.iter().any(|it| *it.layout() != *layout) {
            let (count, space) = (seats.len(), layout.space());
            return Err(format!("this step takes {count} of the actions {space}").into());
        }
        for (seat, &action) in seats.into_iter().zip(actions) {
            self.referee.actions.set_row(seat, action);
        }
        self.referee.step(&[0], &mut self.rng)?;
        self.finish_call()
    }

    /// [`Self::play`] where one seat is to move, and its action is one discrete value.
    pub fn play_discrete(&mut self, choice: u32) -> Result<(), EnvError> {
        let mut action = Batch::zeros(self.action_layout(), 1);
        action.row(0).discrete()?;
        action.values_mut()[0] = choice;
        self.play(&[action.row(0)])
    }

    /// Each seat's reward in the last step.
    pub fn rewards(&self) -> &[f64] {
        &self.referee.boards.rewards
    }

    /// The sum of each seat's rewards in this game.
    pub fn returns(&self) -> Vec<f64> {
        self.referee.tallies.iter().map(|tally| tally.total_reward).collect()
    }

    /// See [`Game::render`](super::Game::render).
    pub fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        self.referee.batch.render(0)
    }

    fn finish_call(&mut self) -> Result<(), EnvError> {
        self.referee.boards.infos.clear();
        self.referee.boards.failures.pop().map_or(Ok(()), |(_, cause)| Err(cause.into()))
    }
}

impl fmt::Debug for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Match").field("to_move", &self.to_move()).finish_non_exhaustive()
    }
}
