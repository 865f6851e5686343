//! How `thorndike eval` reports games against an opponent.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use thorndike_agents::Scores;

const RATES: [(&str, &str); 3] =
    [("win_rate", "Wins:"), ("draw_rate", "Draws:"), ("loss_rate", "Losses:")];

pub(super) struct Matchup {
    games: usize,
    /// Wins, draws and losses, as shares of the games.
    rates: [f64; 3],
    seats: Vec<(String, [f64; 3])>,
    /// Whether, from each seat, all games had one length and one return.
    pub is_repetitive: bool,
}

impl Matchup {
    /// Takes the rates of wins, draws and losses out of `means`, if the episodes were such games.
    pub fn take(scores: &Scores, means: &mut BTreeMap<String, f64>) -> Option<Self> {
        let rates_of = |suffix: &str| {
            let [wins, draws, losses] = RATES.map(|rate| means.get(&format!("{}{suffix}", rate.0)));
            Some([*wins?, *draws?, *losses?])
        };
        let rates = rates_of("")?;
        let names = means.keys().filter_map(|name| name.strip_prefix("win_rate/"));
        let seats: Vec<_> = names
            .filter_map(|seat| Some((seat.to_owned(), rates_of(&format!("/{seat}"))?)))
            .collect();
        let repeats = |(seat, _): &(String, _)| {
            let tag = format!("win_rate/{seat}");
            let own = scores.episodes.iter().filter(|it| it.infos.iter().any(|it| it.name == tag));
            let endings: Vec<_> = own.map(|game| (game.length, game.total_reward)).collect();
            endings.len() > 1 && endings.iter().all(|ending| *ending == endings[0])
        };
        let is_repetitive = seats.iter().all(repeats);
        means.retain(|name, _| RATES.iter().all(|rate| name.split('/').next() != Some(rate.0)));
        Some(Self { games: scores.episodes.len(), rates, seats, is_repetitive })
    }

    pub fn to_json(&self) -> Map<String, Value> {
        let fields = RATES.iter().zip(self.rates).flat_map(|((name, _), rate)| {
            let interval = json!(wilson_interval(rate, self.games));
            [(name.to_string(), json!(rate)), (format!("{name}_interval"), interval)]
        });
        fields.collect()
    }

    /// Each line begins with a line break.
    pub fn to_text(&self) -> String {
        let overall = RATES.iter().zip(self.rates).map(|((_, label), rate)| {
            let [low, high] = wilson_interval(rate, self.games).map(percent);
            format!("\n{label:13} {} (95% interval: {low} to {high})", percent(rate))
        });
        let by_seat = self.seats.iter().map(|(seat, rates)| {
            let [wins, draws, losses] = rates.map(percent);
            format!("\nAs {}: {wins} wins, {draws} draws, {losses} losses", seat.escape_debug())
        });
        overall.chain(by_seat).collect()
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Wilson's 95% score interval, which stays within 0 and 1 and is not empty at either.
fn wilson_interval(share: f64, trials: usize) -> [f64; 2] {
    const Z: f64 = 1.959_963_984_540_054;
    let pull = Z * Z / trials as f64;
    let reach = (pull * (share * (1.0 - share) + pull / 4.0)).sqrt();
    [-reach, reach].map(|side| ((share + pull / 2.0 + side) / (1.0 + pull)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limits are the roots in `p` of `(share - p)² = z² p (1 - p) / trials`.
    #[test]
    fn the_interval_has_the_limits_of_the_score_test() {
        for (share, trials, expected) in [(0.5, 100, [0.4038, 0.5962]), (1.0, 20, [0.8389, 1.0])] {
            let found = wilson_interval(share, trials);
            assert!((0..2).all(|end| (found[end] - expected[end]).abs() < 1e-4), "{found:?}");
        }
    }
}
