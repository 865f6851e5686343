//! Numbers that an agent reports as it learns.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use thorndike_engine::tensor::Total;
use thorndike_envs::State;

use crate::error::{Error, Result};
use crate::state;

/// The scalar logger of an agent. What is logged is each tag's mean since the last log.
#[derive(Debug, Default)]
#[doc(alias = "logger")]
pub struct Metrics {
    totals: Vec<Tally>,
    updates: u64,
    /// What is still on a GPU, until the iteration ends: additions to `totals`, and all the losses.
    unread: Vec<(usize, Total)>,
    losses: Total,
    /// From adding to those, since recording does not fail.
    failure: Option<Error>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Tally {
    tag: Cow<'static, str>,
    sum: f64,
    count: u64,
}

impl Metrics {
    /// Adds a value under a tag such as `losses/td_loss`: an `f64`, or a [`Total`], which spares a
    /// GPU the wait for reading it.
    pub fn record(&mut self, tag: impl Into<Cow<'static, str>>, value: impl Into<Total>) {
        self.add(tag.into(), value.into());
    }

    fn add(&mut self, tag: Cow<'static, str>, value: Total) {
        let at = self.totals.iter().position(|tally| tally.tag == tag).unwrap_or_else(|| {
            self.totals.push(Tally { tag, sum: 0.0, count: 0 });
            self.totals.len() - 1
        });
        self.totals[at].count += 1;
        if let Some(number) = value.known() {
            self.totals[at].sum += number;
        } else if let Some((_, sum)) = self.unread.iter_mut().find(|unread| unread.0 == at) {
            if let Err(error) = sum.try_accumulate(value) {
                self.failure.get_or_insert(error.into());
            }
        } else {
            self.unread.push((at, value));
        }
    }

    /// Fails unless a loss is finite: now if it is on the host, and otherwise in [`Self::flush`].
    pub(crate) fn require_finite(&mut self, loss: &Total) -> Result<()> {
        match loss.known() {
            Some(value) if value.is_finite() => Ok(()),
            Some(value) => Err(Error::Diverged { what: "the loss".into(), value }),
            None => Ok(self.losses.try_accumulate(loss.clone())?),
        }
    }

    /// Reads all that is on a GPU, with one wait.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        if self.unread.is_empty() && self.losses.known().is_some() {
            return Ok(());
        }
        let (unread, losses) = (std::mem::take(&mut self.unread), std::mem::take(&mut self.losses));
        let all: Vec<_> = unread.iter().map(|unread| &unread.1).chain([&losses]).collect();
        let numbers = Total::read_all(&all)?;
        unread.iter().zip(&numbers).for_each(|((at, _), number)| self.totals[*at].sum += number);
        self.require_finite(&numbers[unread.len()].into())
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
