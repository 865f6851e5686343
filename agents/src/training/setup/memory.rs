//! Reserving an agent's memory, so that a run that is too large is refused before it is allocated.

use thorndike_envs::SettingError;

use super::Setup;
use crate::error::Result;
use crate::experience::{Capacity, can_allocate};
use crate::network::Network;

impl Setup {
    /// Whether this is the first of the two calls of [`AgentConfig::build`](crate::AgentConfig::build),
    /// which only adds up memory. Leave anything large unmade then.
    pub fn is_dry_run(&self) -> bool {
        self.budget.is_dry_run
    }

    /// Reserves the product of `factors` in bytes. If the run does not fit, the error names `setting`.
    pub fn reserve(&mut self, setting: &str, factors: &[usize]) -> Result<()> {
        Ok(self.budget.reserve(setting, factors)?)
    }

    /// Counts the product of `factors` as bytes that may be needed besides. If they do not fit, the
    /// user is warned.
    pub fn reserve_worst_case(&mut self, factors: &[usize]) {
        self.budget.allow(factors);
    }

    /// Checks that `rows` at a time, as `setting` asks, can be trained through `network`.
    pub fn reserve_batch(&mut self, setting: &str, rows: usize, network: &Network) -> Result<()> {
        SettingError::check_range(setting, rows, 1..)?;
        if rows == 1 && network.has_batch_statistics() {
            return Err(SettingError::new(setting, "must be at least 2 for `BatchNorm`").into());
        }
        let more_rows = rows.saturating_sub(self.batch_rows);
        self.batch_rows += more_rows;
        self.footprint.batch(setting, more_rows, &mut self.budget)?;
        Ok(self.footprint.training(setting, rows, network, &mut self.budget)?)
    }

    /// Has the collector keep the last `steps` transitions of each env, as `setting` asks.
    /// Otherwise it keeps one.
    pub fn keep_steps(&mut self, setting: &str, steps: usize) -> Result<()> {
        self.capacity.initial = self.capacity.initial.max(steps);
        self.capacity.most = self.capacity.most.max(steps);
        let bytes = self.footprint.buffer(setting, steps, &mut self.budget)?;
        self.buffer_bytes = self.buffer_bytes.max(bytes);
        Ok(())
    }

    /// Like [`Self::keep_steps`], but reserves no more steps than the run is to take, and returns
    /// that number. The buffer grows toward `steps` if the run goes on.
    pub fn keep_steps_up_to(&mut self, setting: &str, steps: usize) -> Result<usize> {
        let needed = self.total_steps.div_ceil(self.num_envs as u64).min(steps as u64) as usize;
        self.keep_steps(setting, needed)?;
        self.capacity.most = self.capacity.most.max(steps.min(usize::MAX / self.num_envs));
        Ok(needed)
    }

    /// The envs' threads take address space that no estimate knows of, and a system may refuse to
    /// overcommit. So the buffer is tried once they are running.
    pub(super) fn checked_capacity(&self) -> Result<Capacity> {
        let bytes = usize::try_from(self.buffer_bytes[0]).unwrap_or(usize::MAX);
        if !can_allocate(bytes) {
            return Err(self.budget.refusal_by_the_system(bytes).into());
        }
        // While the buffer grows, the old one is there too.
        let more = self.budget.spare() / (2 * self.footprint.step_bytes());
        let more = usize::try_from(more).unwrap_or(usize::MAX);
        Ok(Capacity { affordable: self.capacity.initial.saturating_add(more), ..self.capacity })
    }
}
