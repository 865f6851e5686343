//! Scoring a policy.

use std::f64::consts::FRAC_PI_2;

use thorndike_envs::{Episode, VecEnv};

use crate::Policy;
use crate::error::Result;

/// The episodes of an evaluation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scores {
    /// In the order in which they ended.
    pub episodes: Vec<Episode>,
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
    let count = envs.num_envs();
    let mut owed: Vec<_> = (0..count).map(|env| (episodes + env) / count).collect();
    let mut player = policy.player(count);
    let mut scores = Scores { episodes: Vec::new() };
    while scores.episodes.len() < episodes && go_on() {
        let actions = player.act(&envs.last().observations)?;
        for episode in &envs.step(actions)?.episodes {
            player.restart(episode.env);
            if owed[episode.env] > 0 {
                owed[episode.env] -= 1;
                scores.episodes.push(episode.clone());
            }
        }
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
