//! Numbers that an agent reports as it learns.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use thorndike_envs::State;

use crate::error::Result;
use crate::state;

/// Gathers the numbers of many iterations. What is logged is each tag's mean since the last log.
#[derive(Debug, Default)]
pub struct Metrics {
    totals: Vec<Total>,
    updates: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Total {
    tag: Cow<'static, str>,
    sum: f64,
    count: u64,
}

impl Metrics {
    /// Adds a value under a tag such as `losses/td_loss`.
    pub fn record(&mut self, tag: impl Into<Cow<'static, str>>, value: f64) {
        let tag = tag.into();
        match self.totals.iter_mut().find(|total| total.tag == tag) {
            Some(total) => (total.sum, total.count) = (total.sum + value, total.count + 1),
            None => self.totals.push(Total { tag, sum: value, count: 1 }),
        }
    }

    /// Counts one minibatch that was trained on.
    pub fn count_update(&mut self) {
        self.updates += 1;
    }

    pub(crate) fn updates(&self) -> u64 {
        self.updates
    }

    pub(crate) fn state(&mut self, state: &mut State<'_>) -> Result<()> {
        state.value("totals", &mut self.totals)?;
        self.totals
            .iter()
            .try_for_each(|total| state::check_count(state, "totals", total.count))?;
        state::count(state, "updates", &mut self.updates)
    }

    pub(crate) fn take_means(&mut self) -> impl Iterator<Item = (Cow<'static, str>, f64)> {
        self.totals.drain(..).map(|total| (total.tag, total.sum / total.count as f64))
    }
}
