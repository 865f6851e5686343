//! What a batch env is lent for one call: each row's random numbers, and places to write.

use std::borrow::Cow;

use crate::cause::Cause;
use crate::{Batch, Context, EnvError, Info, Outcome, Rng, Steps};

/// A [`BatchEnv`](super::BatchEnv)'s connection to whatever is running it.
#[derive(Debug)]
pub struct BatchContext<'a> {
    /// The index of the env in row 0.
    pub(crate) first: usize,
    pub(crate) rngs: &'a mut [Rng],
    pub(crate) steps: &'a mut Steps,
}

impl BatchContext<'_> {
    /// A row's own random numbers. An env that uses no others gives the same results however its
    /// copies are shared among batches.
    #[inline]
    pub fn rng(&mut self, row: usize) -> &mut Rng {
        &mut self.rngs[row]
    }

    /// The observations as they stand.
    #[inline]
    pub fn observations(&self) -> &Batch {
        &self.steps.observations
    }

    /// The observations, for writing.
    #[inline]
    pub fn observations_mut(&mut self) -> &mut Batch {
        &mut self.steps.observations
    }

    /// The context of one row, as an [`Env`](crate::Env) is given it.
    #[inline]
    pub fn row(&mut self, row: usize) -> Context<'_> {
        let Steps { infos, observations, .. } = self.steps;
        Context::new(&mut self.rngs[row], infos, self.first + row, observations, row)
    }

    /// A row's outcome as it stands. As a step begins, it is [`Outcome::idle`] for a row that
    /// waits, and has a reward of NaN for any other.
    #[inline]
    pub fn outcome(&self, row: usize) -> Outcome {
        self.steps.outcomes[row]
    }

    /// Gives the result of a row's step.
    #[inline]
    pub fn set_outcome(&mut self, row: usize, outcome: Outcome) {
        self.steps.outcomes[row] = outcome;
    }

    /// See [`Context::info`].
    pub fn info(&mut self, row: usize, name: impl Into<Cow<'static, str>>, value: f64) {
        self.steps.infos.push(Info { name: name.into(), value, env: self.first + row });
    }

    /// Says that a row cannot begin its episode yet, as when a simulator resets it during the next
    /// step. That step is [idle](Outcome::idle) for the row, and writes the episode's first
    /// observation or waits again. Until then, any valid observation will do.
    pub fn wait(&mut self, row: usize) {
        self.steps.waiting[row] = true;
    }

    /// Reports a fault of one row. That row need write nothing more.
    #[cold]
    pub fn fail(&mut self, row: usize, cause: impl Into<EnvError>) {
        if !self.has_failed(row) {
            self.steps.failures.push((self.first + row, Cause::of(cause)));
        }
    }

    /// Whether [`Self::fail`] was called for a row in this step.
    #[inline]
    pub fn has_failed(&self, row: usize) -> bool {
        self.steps.failures.iter().any(|failure| failure.0 == self.first + row)
    }
}
