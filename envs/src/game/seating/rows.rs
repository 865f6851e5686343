//! The learning seats as the rows of a batch env. The chunk resets all rows of a game together, and
//! a seat that has left, or has yet to join, waits.

use super::{Games, allow_every_action, opponent_rng};
use crate::game::SeatStatus;
use crate::game::results::mean_return;
use crate::{
    Batch, BatchContext, BatchEnv, Copies, EnvError, Frame, Mask, Outcome, Purpose, Space, State,
    StateError,
};

impl Games {
    fn games_of(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().step_by(self.rows_per_game).map(|row| row / self.rows_per_game).collect()
    }

    /// Each learner's row in the batch env, and in the referee's lists.
    #[inline]
    fn rows(&self, game: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let first = self.seat_row(game, self.learners(game).start);
        (game * self.rows_per_game..).zip(first..first + self.rows_per_game)
    }

    #[inline]
    fn show(&self, (row, seat_row): (usize, usize), context: &mut BatchContext<'_>) {
        context.observations_mut().set_row(row, self.referee.boards.observations.row(seat_row));
    }

    /// Passes on what the games reported. A game's figures go to one row that has taken a step, and
    /// to one whose episode goes on if there is any, since an ended one's count as the game's last.
    fn pass_on_reports(&mut self, is_reset: bool, context: &mut BatchContext<'_>) {
        let (boards, per_game) = (&mut self.referee.boards, self.rows_per_game);
        for info in boards.infos.drain(..) {
            let rows = (info.env * per_game..).take(per_game);
            let stepped = rows.filter(|&row| is_reset || !context.outcome(row).idle);
            if let Some(row) = stepped.min_by_key(|&row| !is_reset && context.outcome(row).ended())
            {
                context.info(row, info.name, info.value);
            }
        }
        for (game, cause) in boards.failures.drain(..) {
            (game * per_game..).take(per_game).for_each(|row| context.fail(row, cause.clone()));
        }
    }

    /// Completes the outcomes that `step` began.
    fn write_outcomes(&mut self, game: usize, context: &mut BatchContext<'_>) {
        let (has_ended, is_cut) = (self.has_ended(game), self.tables[game].is_cut);
        let mut ended_row = None;
        for (row, seat_row) in self.rows(game) {
            let (status, begun) = (self.referee.boards.statuses[seat_row], context.outcome(row));
            let has_turn = status == SeatStatus::ToMove;
            if begun.idle {
                if has_turn {
                    self.show((row, seat_row), context)
                } else {
                    context.wait(row)
                }
                continue;
            }
            let truncated = status == SeatStatus::Truncated || (has_turn && is_cut);
            if has_turn || truncated {
                self.show((row, seat_row), context);
            }
            // Many games mask all actions of a seat that has no turn, but a value needs some.
            let actions = self.referee.actions.layout();
            if truncated && Mask::check_choice(context.observations().row(row), actions).is_err() {
                allow_every_action(context.observations_mut(), row);
            }
            let raw = std::mem::take(&mut self.referee.tallies[seat_row].new_reward);
            let reward = self.reward_shapers.iter().fold(raw, |reward, shape| shape(reward));
            let outcome = Outcome { raw_reward: begun.raw_reward + raw, ..Outcome::new(reward) };
            let outcome = outcome.truncate_if(truncated).terminate_if(!has_turn && !truncated);
            context.set_outcome(row, outcome);
            if outcome.ended() && !has_ended {
                context.wait(row);
            }
            ended_row = ended_row.or(has_ended.then_some(row));
        }

        let tallies = &self.referee.tallies[self.referee.boards.rows(game)];
        if self.is_shared && self.rows_per_game == 1 && self.copies.purpose() == Purpose::Evaluation
        {
            // The row stands for all seats.
            let raw_reward = if has_ended { mean_return(tallies) } else { 0.0 };
            context.set_outcome(game, Outcome { raw_reward, ..context.outcome(game) });
        }
        if let Some(row) = ended_row {
            let report = |name, value| context.info(row, name, value);
            match self.is_shared {
                true => self.results.of_team(tallies, report),
                false => self.results.against_opponents(self.tables[game].learner, tallies, report),
            }
            self.count_game(game);
        }
    }

    fn game_state(&mut self, game: usize, state: &mut State<'_>) -> Result<(), StateError> {
        let (mut table, seats) = (self.tables[game].clone(), self.referee.boards.seats);
        state.value("table", &mut table)?;
        if table.learner >= seats || table.seat_moves.len() != seats {
            return Err(state.refuse("table", format!("it is not that of {seats} seats")));
        }
        self.tables[game] = table;
        state.value("opponent_rng", &mut self.opponent_rngs[game])?;
        for (seat, row) in self.referee.boards.rows(game).enumerate() {
            state.within(&format!("opponents.{seat}"), |state| self.opponents.state(row, state))?;
        }
        self.referee.state(game, state)
    }
}

impl BatchEnv for Games {
    fn observation_space(&self) -> Space {
        self.placeholder.layout().space().clone()
    }

    fn action_space(&self) -> Space {
        self.referee.actions.layout().space().clone()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        let games = self.games_of(rows);
        self.deal(&games, context.rngs)?;
        // Frames of later resets would follow those of the game that has just ended.
        self.is_keeping_frames = false;
        for (row, seat_row) in games.iter().flat_map(|&game| self.rows(game)) {
            if self.referee.has_turn(seat_row) {
                self.show((row, seat_row), context);
                continue;
            }
            context.observations_mut().set_row(row, self.placeholder.row(0));
            // A lone row's game is over already, and its next step gives the result.
            if self.rows_per_game > 1 {
                context.wait(row);
            }
        }
        self.pass_on_reports(true, context);
        Ok(())
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        let games = self.games_of(rows);
        self.is_keeping_frames = self.copies.is_rendering();
        for &game in &games {
            self.frames[game].clear();
            for (row, seat_row) in self.rows(game) {
                if !context.outcome(row).idle {
                    self.referee.actions.set_row(seat_row, actions.row(row));
                    // What came before a seat's first move is part of its return, but no action's result.
                    let raw_reward = std::mem::take(&mut self.referee.tallies[seat_row].new_reward);
                    context.set_outcome(row, Outcome { raw_reward, ..Outcome::default() });
                }
            }
        }
        let live: Vec<_> = games.iter().copied().filter(|&game| !self.has_ended(game)).collect();
        self.play(&live, context.rngs)?;
        self.play_until_learners(&live, context.rngs)?;
        self.is_keeping_frames = false;
        for &game in &games {
            if !self.referee.boards.has_failed(game) {
                self.write_outcomes(game, context);
            }
        }
        self.pass_on_reports(false, context);
        Ok(())
    }

    fn time_limit(&self) -> Option<u64> {
        self.time_limit
    }

    /// A game's state and parameters go with its first row.
    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        match row % self.rows_per_game {
            0 => self.game_state(row / self.rows_per_game, state),
            _ => Ok(()),
        }
    }

    fn set_parameter(&mut self, row: usize, name: &str, value: f64) -> Result<(), EnvError> {
        match row % self.rows_per_game {
            0 => self.referee.batch.set_parameter(row / self.rows_per_game, name, value),
            _ => Ok(()),
        }
    }

    fn render(&mut self, row: usize) -> Result<Option<Frame>, EnvError> {
        self.referee.batch.render(row / self.rows_per_game)
    }

    fn remake(&mut self, row: usize, copies: &Copies) -> Result<bool, EnvError> {
        let game = row / self.rows_per_game;
        self.opponent_rngs[game] = opponent_rng(copies, game);
        self.referee.batch.remake(game, copies)
    }
}
