//! The trait for one copy of a game, and the batch that loops over such copies.

use std::sync::Arc;

use super::{Boards, GameBatch, GameBatchContext, GameContext, Seat, SeatStatus, not_an_env};
use crate::batch_env::catching_panics;
use crate::env::{lose_state_of, unknown_parameter};
use crate::{
    Batch, Context, Copies, Env, EnvConfig, EnvError, Frame, Row, SettingError, State, StateError,
};

/// A game with several seats. After a reset and after each step it says, through its
/// [`GameContext`], whose turn is next, who has earned what, and who has left. It is over when no
/// seat has a turn, and by then every seat that has played must have left.
#[doc(alias = "multi-agent", alias = "AECEnv", alias = "ParallelEnv")]
pub trait Game {
    /// Every seat that may play. They must never change.
    fn seats(&self) -> Vec<Seat>;

    /// See [`GameBatch::is_simultaneous`]. By default the game is turn-based.
    fn is_simultaneous(&self) -> bool {
        false
    }

    /// Starts a game, and gives the first turns.
    fn reset(&mut self, context: &mut GameContext<'_>) -> Result<(), EnvError>;

    /// Plays the actions of the seats that had turns. Their masks allow them.
    fn step(&mut self, moves: Moves<'_>, context: &mut GameContext<'_>) -> Result<(), EnvError>;

    /// Writes what a seat sees, with its mask. It is called when the seat is given a turn or is
    /// truncated. One policy plays all seats, so it should be from the seat's own point of view.
    fn observe(&self, seat: usize, context: &mut Context<'_>) -> Result<(), EnvError>;

    /// See [`Env::state`]. Turns, rewards and observations are saved already.
    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        lose_state_of::<Self>(state)
    }

    /// See [`Env::render`].
    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        Ok(None)
    }

    /// See [`Env::set_parameter`].
    fn set_parameter(&mut self, name: &str, _value: f64) -> Result<(), EnvError> {
        Err(unknown_parameter(name))
    }
}

/// The settings of a game. They are an [`EnvConfig`], and are registered and named as one.
pub trait GameConfig: Send + Sync + 'static {
    /// One copy, or the reason why these settings cannot be used.
    fn build_game(&self) -> Result<Box<dyn Game>, SettingError>;

    /// See [`EnvConfig::may_hang`].
    fn may_hang(&self) -> bool {
        true
    }
}

impl<C: GameConfig> EnvConfig for C {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Err(not_an_env())
    }

    fn is_game(&self) -> bool {
        true
    }

    fn build_games(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn GameBatch>, SettingError> {
        let games: Vec<_> =
            (0..copies.count()).map(|_| self.build_game()).collect::<Result<_, _>>()?;
        let seats = games[0].seats();
        if games.iter().any(|game| game.seats() != seats) {
            return Err(SettingError::new("", "its seats differ from one copy to another"));
        }
        Ok(Box::new(Each { games, config: self, copies: copies.clone(), had_left: Vec::new() }))
    }

    fn may_hang(&self) -> bool {
        GameConfig::may_hang(self)
    }
}

/// The actions of one step of a game.
#[derive(Clone, Copy, Debug)]
pub struct Moves<'a> {
    actions: &'a Batch,
    first_row: usize,
    seats: usize,
}

impl<'a> Moves<'a> {
    /// A seat's action. It means nothing unless the seat [is moving](GameContext::is_moving).
    #[inline]
    pub fn of(self, seat: usize) -> Row<'a> {
        assert!(seat < self.seats, "the game has no seat {seat}");
        self.actions.row(self.first_row + seat)
    }
}

struct Each {
    games: Vec<Box<dyn Game>>,
    config: Arc<dyn GameConfig>,
    copies: Copies,
    /// Whether each seat of the game that is being called had left before the call.
    had_left: Vec<bool>,
}

impl Each {
    /// Calls one game, and has it write the observations that are then due.
    fn call(
        &mut self,
        index: usize,
        context: &mut GameBatchContext<'_>,
        call: impl FnOnce(&mut dyn Game, &mut GameContext<'_>) -> Result<(), EnvError>,
    ) {
        self.copies.set_active_row(index);
        let (game, rows) = (&mut *self.games[index], context.boards.rows(index));
        self.had_left.clear();
        self.had_left.extend(context.boards.statuses[rows.clone()].iter().map(|it| it.has_left()));
        let result = catching_panics(|| {
            call(game, &mut context.game(index))?;
            let Boards { statuses, observations, infos, rng_stride, .. } = &mut *context.boards;
            for (seat, row) in rows.enumerate().filter(|&(seat, _)| !self.had_left[seat]) {
                if matches!(statuses[row], SeatStatus::ToMove | SeatStatus::Truncated) {
                    let rng = &mut context.rngs[index * *rng_stride];
                    let mut own = Context::new(rng, infos, index, observations, row);
                    game.observe(seat, &mut own).and_then(|()| own.check_written())?;
                }
            }
            Ok(())
        });
        result.flatten().unwrap_or_else(|cause| context.fail(index, cause));
    }
}

impl GameBatch for Each {
    fn seats(&self) -> Vec<Seat> {
        self.games[0].seats()
    }

    fn is_simultaneous(&self) -> bool {
        self.games[0].is_simultaneous()
    }

    fn reset(
        &mut self,
        games: &[usize],
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError> {
        games.iter().for_each(|&index| self.call(index, context, |game, own| game.reset(own)));
        Ok(())
    }

    fn step(
        &mut self,
        games: &[usize],
        actions: &Batch,
        context: &mut GameBatchContext<'_>,
    ) -> Result<(), EnvError> {
        for &index in games {
            let moves = Moves {
                actions,
                first_row: context.row(index, 0),
                seats: context.boards.rows(index).len(),
            };
            self.call(index, context, |game, own| game.step(moves, own));
        }
        Ok(())
    }

    fn state(&mut self, game: usize, state: &mut State<'_>) -> Result<(), StateError> {
        self.games[game].state(state)
    }

    fn set_parameter(&mut self, game: usize, name: &str, value: f64) -> Result<(), EnvError> {
        self.games[game].set_parameter(name, value)
    }

    fn render(&mut self, game: usize) -> Result<Option<Frame>, EnvError> {
        self.games[game].render()
    }

    fn remake(&mut self, game: usize, _: &Copies) -> Result<bool, EnvError> {
        // The old copy goes first, since it may hold what only one can.
        drop(self.games.remove(game));
        self.games.insert(game, self.config.build_game()?);
        Ok(true)
    }
}
