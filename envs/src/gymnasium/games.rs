//! Copies of a PettingZoo env, as a [`GameBatch`]. `games.py` is the other end.

use super::batch::{PythonBatch, Receiver, draw_seed, with_mask};
use super::wire::{Call, Exception, Failure, Reader, Status};
use crate::game::{GameBatch, GameBatchContext, Seat};
use crate::{Batch, BatchEnv, Copies, EnvError, Frame, SettingError, State, StateError};

pub(super) struct PythonGames {
    /// With a row for each game.
    batch: PythonBatch,
    seats: Vec<Seat>,
}

impl PythonGames {
    pub fn of(batch: PythonBatch) -> Result<Self, SettingError> {
        let seats = batch.description.seats.iter().map(|(name, spaces)| {
            let [observations, actions] = with_mask(spaces, batch.is_masked)?;
            Ok(Seat::new(name, observations, actions))
        });
        Ok(Self { seats: seats.collect::<Result<_, SettingError>>()?, batch })
    }
}

impl Receiver for GameBatchContext<'_> {
    fn seed(&mut self, game: usize) -> u32 {
        draw_seed(self.game(game).rng())
    }

    fn result(&mut self, game: usize, _: Call, mut result: Reader<'_>) -> Result<(), Failure> {
        while let Some((seat, reward, status)) = result.seat()? {
            let mut own = self.game(game);
            own.reward(seat, reward);
            match status {
                Status::Waiting => {}
                Status::ToMove => own.give_turn(seat),
                Status::Terminated => own.terminate(seat),
                Status::Truncated => own.truncate(seat),
            }
            if matches!(status, Status::ToMove | Status::Truncated) {
                let (row, observations) = (self.row(game, seat), self.observations_mut());
                observations.set_leaf_bytes(row, result.bytes(observations.layout().row_bytes())?);
            }
        }
        Ok(())
    }

    fn fail(&mut self, game: usize, cause: Exception) {
        GameBatchContext::fail(self, game, cause);
    }

    fn info(&mut self, game: usize, name: String, value: f64) {
        self.game(game).info(name, value);
    }
}

impl GameBatch for PythonGames {
    fn seats(&self) -> Vec<Seat> {
        self.seats.clone()
    }

    fn is_simultaneous(&self) -> bool {
        self.batch.description.is_simultaneous
    }

    fn reset(
        &mut self,
        games: &[usize],
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError> {
        Ok(self.batch.begin_episodes(games, context)?)
    }

    /// Every seat's row is sent. Python knows whose turn it is, and reads only those.
    fn step(
        &mut self,
        games: &[usize],
        actions: &Batch,
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError> {
        let seats = self.seats.len();
        Ok(self.batch.step_rows(games, context, |game, bytes| {
            let rows = game * seats..(game + 1) * seats;
            rows.for_each(|row| actions.row(row).append_leaf_bytes(bytes));
        })?)
    }

    fn state(&mut self, game: usize, state: &mut State<'_>) -> Result<(), StateError> {
        self.batch.state(game, state)
    }

    fn set_parameter(&mut self, game: usize, name: &str, value: f64) -> Result<(), EnvError> {
        self.batch.set_parameter(game, name, value)
    }

    fn render(&mut self, game: usize) -> Result<Option<Frame>, EnvError> {
        self.batch.render(game)
    }

    fn remake(&mut self, game: usize, copies: &Copies) -> Result<bool, EnvError> {
        self.batch.remake(game, copies)
    }
}
