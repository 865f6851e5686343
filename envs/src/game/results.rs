//! What is reported of finished games.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::referee::SeatTally;
use crate::Copies;

const RATES: [&str; 3] = ["win_rate", "draw_rate", "loss_rate"];
/// A seat is warned of if it has had no turn in this many of a batch's games.
const GAMES_WITHOUT_TURN: u64 = 20;

pub(super) struct Results {
    seats: Vec<SeatNames>,
    games: u64,
    has_ever_played: Vec<bool>,
}

struct SeatNames {
    own: String,
    total_reward: &'static str,
    rates: [&'static str; 3],
}

impl Results {
    pub fn new(seats: &[String]) -> Self {
        let names = |seat: &String| SeatNames {
            own: seat.clone(),
            total_reward: interned(format!("return/{seat}")),
            rates: RATES.map(|rate| interned(format!("{rate}/{seat}"))),
        };
        let has_ever_played = vec![false; seats.len()];
        Self { seats: seats.iter().map(names).collect(), games: 0, has_ever_played }
    }

    /// A seat has won if its return is above every other's, and drawn if it equals the highest.
    pub fn against_opponents(
        &self,
        learner: usize,
        tallies: &[SeatTally],
        mut report: impl FnMut(&'static str, f64),
    ) {
        let others = tallies.iter().enumerate().filter(|&(seat, _)| seat != learner);
        let best = others.map(|(_, tally)| tally.total_reward).fold(f64::NEG_INFINITY, f64::max);
        let (own, names) = (tallies[learner].total_reward, &self.seats[learner]);
        report(names.total_reward, own);
        for (rate, holds) in [own > best, own == best, own < best].into_iter().enumerate() {
            report(RATES[rate], holds.into());
            report(names.rates[rate], holds.into());
        }
    }

    pub fn of_team(&self, tallies: &[SeatTally], mut report: impl FnMut(&'static str, f64)) {
        for (names, tally) in self.seats.iter().zip(tallies).filter(|seat| took_part(seat.1)) {
            report(names.total_reward, tally.total_reward);
        }
        report("team_return", team_return(tallies));
    }

    /// Counts a finished game, and warns of a seat that never plays.
    pub fn count_game(&mut self, tallies: &[SeatTally], copies: &Copies) {
        self.games += 1;
        if self.games <= GAMES_WITHOUT_TURN {
            self.note_turns(tallies);
        }
        if self.games == GAMES_WITHOUT_TURN {
            self.warn_of_unplayed_seats(copies);
        }
    }

    pub fn note_turns(&mut self, tallies: &[SeatTally]) {
        for (has_played, tally) in self.has_ever_played.iter_mut().zip(tallies) {
            *has_played |= tally.has_had_turn;
        }
    }

    pub fn warn_of_unplayed_seats(&self, copies: &Copies) {
        for (seat, _) in self.seats.iter().zip(&self.has_ever_played).filter(|seat| !seat.1) {
            copies.warn(format_args!(
                "the game has never given the seat `{}` a turn, so nothing is learned from it",
                seat.own
            ));
        }
    }
}

fn took_part(tally: &SeatTally) -> bool {
    tally.has_had_turn || tally.total_reward != 0.0
}

fn team_return(tallies: &[SeatTally]) -> f64 {
    tallies.iter().map(|tally| tally.total_reward).sum()
}

/// Over the seats that took part.
pub(super) fn mean_return(tallies: &[SeatTally]) -> f64 {
    team_return(tallies) / tallies.iter().filter(|tally| took_part(tally)).count().max(1) as f64
}

/// A name that can be reported after each game with no allocation. Each is kept once, for good.
fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name.as_str()).copied().unwrap_or_else(|| {
        let name = &*name.leak();
        names.insert(name);
        name
    })
}
