//! Holds a batch of games to the rules of its interface, and adds up each seat's rewards.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Boards, GameBatch, GameBatchContext, Seat, SeatStatus};
use crate::{Batch, EnvError, Layout, Mask, Rng, SettingError, State, StateError};

pub(super) struct Referee {
    pub batch: Box<dyn GameBatch>,
    pub seat_names: Vec<String>,
    pub is_simultaneous: bool,
    pub boards: Boards,
    /// What the seats that have turns are to play. Like `tallies`, it has a row for each seat of
    /// each game.
    pub actions: Batch,
    pub tallies: Vec<SeatTally>,
    /// Room for the games whose actions are legal.
    legal_games: Vec<usize>,
}

/// One seat's part in the present game.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SeatTally {
    pub total_reward: f64,
    /// The rewards since they were last taken.
    pub new_reward: f64,
    pub has_had_turn: bool,
    has_left: bool,
}

impl Referee {
    pub fn new(batch: Box<dyn GameBatch>, games: usize) -> Result<Self, SettingError> {
        let seats = batch.seats();
        let [observations, actions] = shared_layouts(&seats)?;
        let rows = games * seats.len();
        Ok(Self {
            is_simultaneous: batch.is_simultaneous(),
            batch,
            boards: Boards::new(&observations, games, seats.len()),
            seat_names: seats.into_iter().map(|seat| seat.name).collect(),
            actions: Batch::zeros(&actions, rows),
            tallies: vec![SeatTally::default(); rows],
            legal_games: Vec::new(),
        })
    }

    #[inline]
    pub fn has_turn(&self, row: usize) -> bool {
        self.boards.statuses[row] == SeatStatus::ToMove
    }

    #[inline]
    pub fn is_over(&self, game: usize) -> bool {
        !self.boards.rows(game).any(|row| self.has_turn(row))
    }

    /// The faults of single games are left in `boards`, here and in [`Self::step`].
    pub fn reset(&mut self, games: &[usize], rngs: &mut [Rng]) -> Result<(), EnvError> {
        for &game in games {
            self.boards.begin_reset(game);
            self.tallies[self.boards.rows(game)].fill(SeatTally::default());
        }
        self.batch.reset(games, &mut GameBatchContext { boards: &mut self.boards, rngs })?;
        games.iter().for_each(|&game| self.take_results(game));
        Ok(())
    }

    /// Plays `actions`. A game in which one is illegal fails, and is not given it.
    pub fn step(&mut self, games: &[usize], rngs: &mut [Rng]) -> Result<(), EnvError> {
        let mut legal = std::mem::take(&mut self.legal_games);
        legal.clear();
        for &game in games {
            match self.check_actions(game) {
                Ok(()) => legal.push(game),
                Err(cause) => self.boards.fail(game, cause),
            }
        }
        legal.iter().for_each(|&game| self.boards.begin_step(game));
        let mut context = GameBatchContext { boards: &mut self.boards, rngs };
        self.batch.step(&legal, &self.actions, &mut context)?;
        legal.iter().for_each(|&game| self.take_results(game));
        self.legal_games = legal;
        Ok(())
    }

    pub fn check_actions(&self, game: usize) -> Result<(), EnvError> {
        let seats = self.seat_names.iter().zip(self.boards.rows(game));
        for (name, row) in seats.filter(|&(_, row)| self.has_turn(row)) {
            let action = self.actions.row(row);
            action.layout().check("action", action).map_err(|cause| of_seat(name, cause))?;
            if Mask::of(self.boards.observations.row(row)).is_some_and(|mask| !mask.allows(action))
            {
                let choices = action.all::<u32>();
                return Err(of_seat(name, format!("its mask forbids the action {choices:?}")));
            }
        }
        Ok(())
    }

    fn take_results(&mut self, game: usize) {
        if !self.boards.has_failed(game) {
            self.count_and_check(game).unwrap_or_else(|cause| self.boards.fail(game, cause));
        }
    }

    fn count_and_check(&mut self, game: usize) -> Result<(), EnvError> {
        let is_over = self.is_over(game);
        for (seat, row) in self.boards.rows(game).enumerate() {
            let checked = self.count_seat(row, is_over);
            checked.map_err(|cause| of_seat(&self.seat_names[seat], cause))?;
        }
        if is_over && !self.tallies[self.boards.rows(game)].iter().any(|tally| tally.has_left) {
            return Err("the game gave no seat a turn".into());
        }
        Ok(())
    }

    #[inline]
    fn count_seat(&mut self, row: usize, is_over: bool) -> Result<(), EnvError> {
        let (status, reward) = (self.boards.statuses[row], self.boards.rewards[row]);
        let tally = &mut self.tallies[row];
        if !reward.is_finite() {
            return Err(format!("the reward is {reward}").into());
        }
        if tally.has_left && reward != 0.0 {
            return Err(format!("it was given a reward of {reward} after it had left").into());
        }
        tally.total_reward += reward;
        tally.new_reward += reward;
        tally.has_left = status.has_left();
        tally.has_had_turn |= status == SeatStatus::ToMove;
        match status {
            SeatStatus::ToMove => self.check_observation(row),
            SeatStatus::Waiting if tally.has_had_turn && is_over => {
                Err("it has not left, but the game gave no seat a turn".into())
            }
            SeatStatus::Waiting if tally.has_had_turn && self.is_simultaneous => {
                Err("it has not left, so a simultaneous game must give it a turn".into())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_observation(&self, row: usize) -> Result<(), EnvError> {
        let observation = self.boards.observations.row(row);
        observation.layout().check("observation", observation)?;
        Mask::check_choice(observation, self.actions.layout())
    }

    pub fn state(&mut self, game: usize, state: &mut State<'_>) -> Result<(), StateError> {
        let (rows, seats) = (self.boards.rows(game), self.boards.seats);
        let mut saved: Vec<_> =
            rows.clone().map(|row| (self.boards.statuses[row], self.tallies[row])).collect();
        state.value("seats", &mut saved)?;
        let is_finite = |tally: &SeatTally| (tally.total_reward + tally.new_reward).is_finite();
        if saved.len() != seats || !saved.iter().all(|seat| is_finite(&seat.1)) {
            return Err(state.refuse("seats", format!("they are not {seats} with finite rewards")));
        }
        let mut observations = Batch::zeros(self.boards.observations.layout(), seats);
        observations.copy_rows(0, &self.boards.observations, rows.clone());
        state.within("observations", |state| observations.state(seats, state))?;
        self.boards.observations.copy_rows(rows.start, &observations, 0..seats);
        for (row, (status, tally)) in rows.zip(saved) {
            (self.boards.statuses[row], self.tallies[row]) = (status, tally);
            if self.has_turn(row) {
                self.check_observation(row).map_err(|cause| state.refuse("observations", cause))?;
            }
        }
        state.within("game", |state| self.batch.state(game, state))
    }
}

#[cold]
fn of_seat(name: &str, cause: impl std::fmt::Display) -> EnvError {
    format!("the seat `{name}`: {cause}").into()
}

/// The layouts of observations and actions, unless one policy cannot play all the seats.
fn shared_layouts(seats: &[Seat]) -> Result<[Arc<Layout>; 2], SettingError> {
    let layouts_of =
        |seat: &Seat| Layout::of_env(seat.observation_space.clone(), seat.action_space.clone());
    let first = seats.first().ok_or_else(|| SettingError::new("", "the game has no seats"))?;
    let shared = layouts_of(first)?;
    for (index, seat) in seats.iter().enumerate().skip(1) {
        if seats[..index].iter().any(|earlier| earlier.name == seat.name) {
            return Err(SettingError::new("", format!("two seats are called `{}`", seat.name)));
        }
        let own = layouts_of(seat)?;
        let (what, side) = match (shared[0].has_the_form_of(&own[0]), shared[1] == own[1]) {
            (true, true) => continue,
            (_, false) => ("actions", 1),
            (false, _) => ("observations", 0),
        };
        let [expected, found] = [&shared, &own].map(|layouts| layouts[side].space().to_string());
        let limits = if expected == found { " with other limits or types" } else { "" };
        let problem = format!(
            "one policy plays all seats, but their spaces differ: the {what} of `{}` are \
             {expected}, and those of `{}` are {found}{limits}; pad them to one size, as \
             PettingZoo's wrappers `PadObservationsV1` and `PadActionSpaceV1` do, or \
             `PadObservationsParallelV1` and `PadActionSpaceParallelV1` for a parallel env",
            first.name, seat.name
        );
        return Err(SettingError::new("", problem));
    }
    Ok(shared)
}
