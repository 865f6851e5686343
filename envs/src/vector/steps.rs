//! What a step of many envs gives.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::{Batch, Layout, Outcome};

/// What one step of every env gave, in the order of the envs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Steps {
    /// What to act on next. Where an episode ended, this is the start of the next one.
    pub observations: Batch,
    /// Where an episode ended, its last observation. The other rows mean nothing.
    pub final_observations: Batch,
    /// Rewards, and whether episodes ended.
    pub outcomes: Vec<Outcome>,
    /// The episodes that ended.
    pub episodes: Vec<Episode>,
    /// What the envs reported.
    pub infos: Vec<Info>,
    /// The envs whose next step will be [idle](Outcome::idle). Their observations mean nothing.
    pub waiting: Vec<bool>,
    /// The index of each env that failed, and the cause.
    pub(crate) failures: Vec<(usize, Cause)>,
}

/// A finished episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    /// The index of its env.
    pub env: usize,
    /// The sum of its raw rewards.
    pub total_reward: f64,
    /// Its number of steps.
    pub length: u64,
    /// What the env reported in its last step, with each name once.
    #[serde(default)]
    pub infos: Vec<Info>,
}

/// A number that an env reported through [`Context::info`](crate::Context::info).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    /// What it is.
    pub name: Cow<'static, str>,
    /// The number.
    pub value: f64,
    /// The index of the env that reported it.
    #[serde(default)]
    pub env: usize,
}

impl Steps {
    pub(crate) fn new(layout: &Arc<Layout>, envs: usize) -> Self {
        Self {
            observations: Batch::zeros(layout, envs),
            final_observations: Batch::zeros(layout, envs),
            outcomes: vec![Outcome::default(); envs],
            episodes: Vec::new(),
            infos: Vec::new(),
            waiting: vec![false; envs],
            failures: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn clear_reports(&mut self) {
        self.episodes.clear();
        self.infos.clear();
        self.failures.clear();
    }

    /// The last value of each name that an env reported. The infos must be in the order of the envs.
    pub(super) fn latest_infos(&self, env: usize) -> Vec<Info> {
        let own = &self.infos[self.infos.partition_point(|info| info.env < env)..];
        let mut latest: Vec<Info> = Vec::new();
        for info in own.iter().take_while(|info| info.env == env) {
            match latest.iter_mut().find(|earlier| earlier.name == info.name) {
                Some(earlier) => earlier.value = info.value,
                None => latest.push(info.clone()),
            }
        }
        latest
    }

    /// Takes in the results of a chunk whose first env is `first`.
    pub(super) fn merge(&mut self, first: usize, chunk: &mut Self) {
        let envs = chunk.outcomes.len();
        self.copy_observations(first, chunk, 0..envs);
        self.outcomes[first..][..envs].copy_from_slice(&chunk.outcomes);
        for episode in &chunk.episodes {
            let row = episode.env - first;
            self.final_observations.copy_rows(episode.env, &chunk.final_observations, row..row + 1);
        }
        self.episodes.append(&mut chunk.episodes);
        self.infos.append(&mut chunk.infos);
        self.failures.append(&mut chunk.failures);
    }

    /// Copies what some envs are to act on, to the rows from `first` on.
    pub(super) fn copy_observations(&mut self, first: usize, from: &Self, rows: Range<usize>) {
        self.waiting[first..][..rows.len()].copy_from_slice(&from.waiting[rows.clone()]);
        self.observations.copy_rows(first, &from.observations, rows);
    }

    /// Drops whatever these envs gave in this step, which is then idle for them.
    pub(super) fn discard(&mut self, envs: Range<usize>) {
        self.episodes.retain(|episode| !envs.contains(&episode.env));
        self.infos.retain(|info| !envs.contains(&info.env));
        self.failures.retain(|failure| !envs.contains(&failure.0));
        self.outcomes[envs].fill(Outcome::idle());
    }
}
