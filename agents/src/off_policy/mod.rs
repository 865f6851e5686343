//! What agents that learn from replay have in common: the replay, and what is due when.

mod priorities;
mod replay;

pub use replay::Replay;
pub(crate) use replay::{Sample, Sampler};

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::Setup;
use crate::error::Result;

/// How a target network follows the one that is trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Target {
    /// It is replaced by a copy.
    Copy {
        /// Env steps between copies.
        every: u64,
    },
    /// It moves a little after each update.
    Polyak {
        /// The fraction of the way that it moves.
        tau: f64,
    },
}

/// When an off-policy agent trains and syncs its target, in env steps.
pub(crate) struct Cadence {
    pub learning_starts: u64,
    pub train_every: u64,
    pub gradient_steps: u32,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    Update,
    /// Move the target this fraction of the way.
    Sync(f64),
}

impl Cadence {
    pub fn check(&self, setup: &mut Setup) -> Result<()> {
        SettingError::check_range("train_every", self.train_every, 1..)?;
        SettingError::check_range("gradient_steps", self.gradient_steps, 1..=1_000_000)?;
        match self.target {
            Target::Copy { every } => SettingError::check_range("target.every", every, 1..)?,
            Target::Polyak { tau } => {
                SettingError::check_range(
                    "target.tau",
                    tau,
                    (Bound::Excluded(0.0), Bound::Included(1.0)),
                )?;
            }
        }
        let last = setup.total_steps().next_multiple_of(setup.num_envs() as u64);
        if last / self.train_every <= self.learning_starts / self.train_every {
            let setting = if self.train_every > last { "train_every" } else { "learning_starts" };
            setup.warn(setting, format!("the run ends at step {last}, before any update is due"));
        } else if matches!(self.target, Target::Copy { every } if last / every <= self.learning_starts / every)
        {
            setup.warn(
                "target.every",
                format!("the run ends at step {last}, before any update reaches the target"),
            );
        }
        Ok(())
    }

    /// What falls due as the step count goes from `before` to `after`, in order. Each env step is
    /// looked at, so the work is the same however many envs share a vector step.
    pub fn due(&self, before: u64, after: u64) -> impl Iterator<Item = Due> + use<> {
        let Self { learning_starts, train_every, gradient_steps, .. } = *self;
        let (copy_every, blend) = match self.target {
            Target::Copy { every } => (Some(every), None),
            Target::Polyak { tau } => (None, Some(Due::Sync(tau))),
        };
        (before + 1..=after).flat_map(move |step| {
            let trains = step > learning_starts && step.is_multiple_of(train_every);
            let updates = (0..if trains { gradient_steps } else { 0 })
                .flat_map(move |_| [Some(Due::Update), blend]);
            let copies = copy_every.is_some_and(|every| step.is_multiple_of(every));
            updates.flatten().chain(copies.then_some(Due::Sync(1.0)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_work_falls_due_in_the_same_order_for_any_number_of_envs() {
        let cadence = Cadence {
            learning_starts: 1000,
            train_every: 10,
            gradient_steps: 2,
            target: Target::Copy { every: 501 },
        };
        let run = |envs: u64| -> Vec<_> {
            (0..12_000 / envs)
                .flat_map(|step| cadence.due(step * envs, (step + 1) * envs))
                .collect()
        };
        let count = |due| run(1).into_iter().filter(|&other| other == due).count();
        assert_eq!((count(Due::Update), count(Due::Sync(1.0))), (2 * 1100, 12_000 / 501));
        for envs in [3, 4, 500, 4000] {
            assert!(run(envs) == run(1), "{envs} envs");
        }
    }

    #[test]
    fn a_polyak_target_moves_after_each_update() {
        let cadence = Cadence {
            learning_starts: 4,
            train_every: 4,
            gradient_steps: 2,
            target: Target::Polyak { tau: 0.1 },
        };
        assert_eq!(cadence.due(0, 8).collect::<Vec<_>>(), [Due::Update, Due::Sync(0.1)].repeat(2));
    }
}
