//! Scoring a policy.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

use thorndike_envs::{Episode, VecEnv};

use crate::error::{Error, Result};
use crate::experience::episodes::EpisodeStatistics;
use crate::{Player, Policy};

/// An env that owes an episode is given up on after this many idle steps in a row.
const MOST_IDLE_STEPS: u64 = 100_000;

/// The episodes of an evaluation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scores {
    /// In the order in which they ended.
    pub episodes: Vec<Episode>,
}

/// How far an evaluation has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct EvaluationProgress {
    /// The episodes that have been scored.
    pub episodes: usize,
    /// The env steps so far, summed over envs.
    pub steps: u64,
    /// The length of the longest episode that is going on.
    pub longest: u64,
}

impl Scores {
    /// The mean of the episodes' raw returns.
    pub fn return_mean(&self) -> f64 {
        self.mean(|episode| episode.total_reward)
    }

    /// The standard deviation of the returns, as NumPy computes it.
    pub fn return_std(&self) -> f64 {
        let mean = self.return_mean();
        self.mean(|episode| (episode.total_reward - mean) * (episode.total_reward - mean)).sqrt()
    }

    /// Student's 95% confidence interval for the policy's mean return. It needs two episodes.
    pub fn return_interval(&self) -> Option<[f64; 2]> {
        let freedom = self.episodes.len().checked_sub(1).filter(|&freedom| freedom > 0)?;
        let reach = student_95(freedom) * self.return_std() / (freedom as f64).sqrt();
        Some([self.return_mean() - reach, self.return_mean() + reach])
    }

    /// The mean number of steps.
    pub fn length_mean(&self) -> f64 {
        self.mean(|episode| episode.length as f64)
    }

    /// The share of episodes whose last step reported `is_success`, unless none reported on it.
    pub fn success_rate(&self) -> Option<f64> {
        EpisodeStatistics::of(&self.episodes).success_rate()
    }

    /// The mean of each other number that last steps reported, over the episodes that did.
    pub fn info_means(&self) -> BTreeMap<String, f64> {
        EpisodeStatistics::of(&self.episodes).means()
    }

    fn mean(&self, of: impl Fn(&Episode) -> f64) -> f64 {
        self.episodes.iter().map(of).sum::<f64>() / self.episodes.len() as f64
    }
}

/// The `t` within which 95% of Student's distribution lies. With `t = √freedom · tan θ`, the share
/// within `±t` is a finite series in `cos θ`, which rises with `θ`.
fn student_95(freedom: usize) -> f64 {
    let share_within = |angle: f64| {
        let ((sin, cos), is_odd) = (libm::sincos(angle), freedom % 2 == 1);
        let (mut sum, mut term) = (0.0, if is_odd { cos } else { 1.0 });
        for power in (freedom % 2..freedom - 1).step_by(2) {
            sum += term;
            term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
        }
        if is_odd { (angle + sin * sum) / FRAC_PI_2 } else { sin * sum }
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        *(if share_within(middle) < 0.95 { &mut low } else { &mut high }) = middle;
    }
    (freedom as f64).sqrt() * libm::tan(low)
}

/// Plays `episodes` greedy episodes in freshly started envs, whose episodes must end.
///
/// Each env owes a fixed share of them. Taking the first to finish would favour short episodes.
/// It is an error if one is idle for 100,000 steps in a row, as a seat that never plays is.
pub fn evaluate(policy: &Policy, envs: VecEnv, episodes: usize) -> Result<Scores> {
    evaluate_while(policy, envs, episodes, || true)
}

/// Like [`evaluate`], but it ends early, with fewer episodes, once `go_on` returns false.
pub fn evaluate_while(
    policy: &Policy,
    mut envs: VecEnv,
    episodes: usize,
    go_on: impl Fn() -> bool,
) -> Result<Scores> {
    evaluate_player(policy.player(envs.num_envs()), &mut envs, episodes, |_| go_on())
}

/// Like [`evaluate_while`], with a new player that may be [sampling](Player::sampling). An episode
/// that a restart of its env cuts short is not scored, and another is played.
pub fn evaluate_player(
    mut player: Player<'_>,
    envs: &mut VecEnv,
    episodes: usize,
    mut go_on: impl FnMut(EvaluationProgress) -> bool,
) -> Result<Scores> {
    let count = envs.num_envs();
    let mut owed: Vec<_> = (0..count).map(|env| (episodes + env) / count).collect();
    let (mut lengths, mut playing) = (vec![0; count], EvaluationProgress::default());
    let mut idle_steps = vec![0; count];
    let mut scores = Scores { episodes: Vec::new() };
    while scores.episodes.len() < episodes && go_on(playing) {
        let steps = envs.step(player.act(&envs.last().observations)?)?;
        for (env, (outcome, length)) in steps.outcomes.iter().zip(&mut lengths).enumerate() {
            idle_steps[env] = if outcome.idle { idle_steps[env] + 1 } else { 0 };
            if idle_steps[env] == MOST_IDLE_STEPS && owed[env] > 0 {
                return Err(Error::Other(format!(
                    "env {env} cannot be scored: it has been idle for {MOST_IDLE_STEPS} steps; in \
                     a game, that is a seat that gets no turn"
                )));
            }
            *length += 1;
            if outcome.ended() {
                player.restart(env);
                *length = 0;
            }
        }
        for episode in &steps.episodes {
            if owed[episode.env] > 0 {
                owed[episode.env] -= 1;
                scores.episodes.push(episode.clone());
            }
        }
        playing = EvaluationProgress {
            episodes: scores.episodes.len(),
            steps: playing.steps + count as u64,
            longest: lengths.iter().copied().max().unwrap_or(0),
        };
    }
    Ok(scores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_values_are_those_of_the_tables() {
        for (freedom, t) in
            [(1, 12.7062), (2, 4.3027), (3, 3.1824), (19, 2.0930), (100, 1.9840), (99_999, 1.9600)]
        {
            assert!((student_95(freedom) - t).abs() < 1e-4, "{freedom}");
        }
    }
}
