//! What envs report at the ends of episodes, averaged over episodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thorndike_envs::Episode;

/// The name under which an env says whether an episode succeeded.
const SUCCESS: &str = "is_success";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct EpisodeStatistics {
    /// For each name, the sum and the number of episodes that reported it.
    sums: BTreeMap<String, (f64, u64)>,
    episodes: u64,
    /// Whether any episode ever has, also before the last [`Self::clear`].
    pub reports_success: bool,
}

impl EpisodeStatistics {
    pub fn of(episodes: &[Episode]) -> Self {
        let mut statistics = Self::default();
        episodes.iter().for_each(|episode| statistics.add(episode));
        statistics
    }

    pub fn add(&mut self, episode: &Episode) {
        self.episodes = self.episodes.saturating_add(1);
        for info in &episode.infos {
            let (sum, count) = self.sums.entry(info.name.to_string()).or_default();
            (*sum, *count) = (*sum + info.value, count.saturating_add(1));
            self.reports_success |= info.name == SUCCESS;
        }
    }

    /// An episode that does not say counts as a failure: some envs speak only of success, or say
    /// nothing when a time limit ends an episode.
    pub fn success_rate(&self) -> Option<f64> {
        let successes = self.sums.get(SUCCESS).map_or(0.0, |sum| sum.0);
        (self.reports_success && self.episodes > 0).then(|| successes / self.episodes as f64)
    }

    /// Of all but the success flag, each over the episodes that reported it.
    pub fn means(&self) -> BTreeMap<String, f64> {
        let others = self.sums.iter().filter(|(name, _)| *name != SUCCESS);
        others.map(|(name, (sum, count))| (name.clone(), sum / *count as f64)).collect()
    }

    pub fn clear(&mut self) {
        *self = Self { reports_success: self.reports_success, ..Self::default() };
    }
}
