//! Scoring a policy.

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

    /// The mean number of steps.
    pub fn length_mean(&self) -> f64 {
        self.mean(|episode| episode.length as f64)
    }

    fn mean(&self, of: impl Fn(&Episode) -> f64) -> f64 {
        self.episodes.iter().map(of).sum::<f64>() / self.episodes.len() as f64
    }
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
