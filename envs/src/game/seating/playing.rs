//! Playing games on until a seat that learns has its turn.

use super::Games;
use crate::game::Turns;
use crate::{EnvError, Purpose, Rng};

/// The most moves in a row that a learning seat waits for its turn.
const MOST_MOVES: u64 = 10_000;
/// The most games in a row that may end before a learning seat has had a turn.
const MOST_DEALS: usize = 1000;

impl Games {
    /// Starts a game in each of `games`, with the next seat as the learner. One that ends before the
    /// learner's first turn has no transition, so another is started. An evaluation must count it.
    pub(super) fn deal(&mut self, games: &[usize], rngs: &mut [Rng]) -> Result<(), EnvError> {
        // Only an evaluation, or a spare copy of one, has opening moves.
        let has_opening = self.copies.common.lineup.opening_moves > 0;
        let is_scored = self.copies.purpose() == Purpose::Evaluation || has_opening;
        let counts_every_game = is_scored && self.rows_per_game == 1;
        let mut games = games.to_vec();
        for _ in 0..MOST_DEALS {
            games.iter().for_each(|&game| self.change_seats(game));
            self.referee.reset(&games, rngs)?;
            self.keep_frames(&games)?;
            self.play_until_learners(&games, rngs)?;
            games.retain(|&game| !self.referee.boards.has_failed(game) && self.has_ended(game));
            let is_all_random =
                |&game: &usize| self.tables[game].seat_moves.iter().all(|&moves| moves == 0);
            if has_opening && games.iter().any(is_all_random) {
                self.copies.warn(
                    "evaluation.opening_moves: some games end within their random opening, so their \
                     results say nothing of the policy; lower it",
                );
            }
            if games.is_empty() || counts_every_game {
                return Ok(());
            }
            games.iter().for_each(|&game| self.count_game(game));
        }
        for game in games {
            let cause = format!("{MOST_DEALS} games in a row ended before the learner had a turn");
            self.referee.boards.fail(game, cause);
        }
        Ok(())
    }

    fn change_seats(&mut self, game: usize) {
        let (table, seats) = (&mut self.tables[game], self.referee.boards.seats);
        (table.learner, table.moves, table.is_cut) = ((table.learner + 1) % seats, 0, false);
        table.seat_moves.fill(0);
        let learners = self.learners(game);
        for seat in (0..seats).filter(|seat| !learners.contains(seat)) {
            self.opponents.begin(self.seat_row(game, seat), &mut self.opponent_rngs[game]);
        }
    }

    pub(super) fn count_game(&mut self, game: usize) {
        let tallies = &self.referee.tallies[self.referee.boards.rows(game)];
        self.results.count_game(tallies, &self.copies);
    }

    /// One step of each game. The learners' actions have been written, and the others are chosen here.
    pub(super) fn play(&mut self, games: &[usize], rngs: &mut [Rng]) -> Result<(), EnvError> {
        self.opponent_rows.clear();
        for &game in games {
            let (learners, is_opening) = (self.learners(game), self.is_opening(game));
            let (referee, table) = (&mut self.referee, &mut self.tables[game]);
            for (seat, row) in referee.boards.rows(game).enumerate() {
                if !referee.has_turn(row) {
                    continue;
                }
                if is_opening {
                    let observation = referee.boards.observations.row(row);
                    referee.actions.randomize(row, observation, &mut self.opponent_rngs[game]);
                    continue;
                }
                table.seat_moves[seat] = table.seat_moves[seat].saturating_add(1);
                if !learners.contains(&seat) {
                    self.opponent_rows.push(row);
                }
            }
            table.moves = table.moves.saturating_add(1);
            if table.moves == MOST_MOVES {
                self.results.note_turns(&referee.tallies[referee.boards.rows(game)]);
                self.results.warn_of_unplayed_seats(&self.copies);
            }
        }
        if !self.opponent_rows.is_empty() {
            self.opponents.act(&mut Turns {
                rows: &self.opponent_rows,
                seats: self.referee.boards.seats,
                observations: &self.referee.boards.observations,
                actions: &mut self.referee.actions,
                rngs: &mut self.opponent_rngs,
            })?;
        }
        self.referee.step(games, rngs)?;
        self.keep_frames(games)
    }

    /// A game whose learner has left is played to its end, since the others' returns decide its result.
    pub(super) fn play_until_learners(
        &mut self,
        games: &[usize],
        rngs: &mut [Rng],
    ) -> Result<(), EnvError> {
        let mut games = games.to_vec();
        for moves in 0.. {
            games.retain(|&game| self.goes_on_without_learners(game, moves));
            if games.is_empty() {
                break;
            }
            self.play(&games, rngs)?;
        }
        Ok(())
    }

    /// Applies the time limit too. `moves` have been played since a learner's last.
    fn goes_on_without_learners(&mut self, game: usize, moves: u64) -> bool {
        if self.referee.boards.has_failed(game) || self.has_ended(game) {
            return false;
        }
        if self.is_opening(game) {
            return true;
        }
        let has_turn = |seat: &usize| self.referee.has_turn(self.seat_row(game, *seat));
        let is_out_of_time = |seat: usize| {
            self.time_limit.is_some_and(|limit| self.tables[game].seat_moves[seat] >= limit)
        };
        let learners = self.learners(game);
        if learners.clone().any(|seat| has_turn(&seat)) {
            self.tables[game].is_cut = learners.filter(has_turn).any(is_out_of_time);
            return false;
        }
        // Were there several learners, they would be all the seats, and one would have a turn.
        let learner = learners.start;
        if self.referee.boards.statuses[self.seat_row(game, learner)].has_left() {
            let mut movers = (0..self.referee.boards.seats).filter(has_turn);
            self.tables[game].is_cut = moves >= MOST_MOVES || movers.any(is_out_of_time);
            return !self.tables[game].is_cut;
        }
        if moves >= MOST_MOVES {
            let name = &self.referee.seat_names[learner];
            let cause = format!("the game has not given the seat `{name}` a turn in {moves} moves");
            self.referee.boards.fail(game, cause);
        }
        moves < MOST_MOVES
    }

    #[inline]
    fn is_opening(&self, game: usize) -> bool {
        self.tables[game].moves < self.copies.common.lineup.opening_moves
    }
}
