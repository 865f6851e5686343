//! `compute_reward` of a Python env. `goals.py` is the other end.

use super::remote::Remote;
use super::wire::{Call, Reader};
use crate::{Batch, EnvError, Outcome};

impl Remote {
    /// The request is each row's two goals, and the answer each row's outcome.
    pub fn compute_reward(
        &self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        let rows = 0..achieved.rows();
        let answer = self.call_with(Call::ComputeReward, |request| {
            let goals = rows.clone().flat_map(|row| [achieved.row(row), desired.row(row)]);
            goals.for_each(|goal| goal.append_leaf_bytes(request));
        })?;
        let mut answer = Reader(&answer);
        Ok(rows.map(|_| answer.outcome()).collect::<Result<_, _>>()?)
    }
}
