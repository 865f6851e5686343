//! When an off-policy agent updates its networks and its target networks.

use std::ops::{Bound, RangeInclusive};

use serde::{Deserialize, Serialize};
use thorndike_envs::SettingError;

use crate::error::Result;
use crate::{Collector, Progress, Setup};

/// How a target network follows the online one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(alias = "target network")]
pub enum Target {
    /// A hard update: it is replaced by a copy.
    Copy {
        /// Env steps between copies.
        every: u64,
    },
    /// A soft update: it moves a little after each gradient step.
    Polyak {
        /// The fraction of the way that it moves.
        tau: f64,
    },
}

/// The update schedule of an off-policy agent, in env steps.
#[derive(Clone, Debug)]
#[doc(alias = "train_freq", alias = "update-to-data")]
pub struct Cadence {
    learning_starts: u64,
    train_every: u64,
    gradient_steps: u32,
    target: Option<Target>,
}

/// One item of work that a [`Cadence`] asks for, in the order of its fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Due {
    /// Whether to take a gradient step. It is false while all stored steps are idle.
    pub update: bool,
    /// The fraction of the way to move the target networks, if at all.
    pub tau: Option<f64>,
}

impl Cadence {
    /// After `learning_starts`, takes `gradient_steps` every `train_every` steps. Errors and
    /// warnings name settings like these arguments.
    pub fn new(
        learning_starts: u64,
        train_every: u64,
        gradient_steps: u32,
        target: Option<&Target>,
        setup: &mut Setup,
    ) -> Result<Self> {
        SettingError::check_range("train_every", train_every, 1..)?;
        SettingError::check_range("gradient_steps", gradient_steps, 1..=1_000_000)?;
        match target {
            Some(&Target::Copy { every }) => SettingError::check_range("target.every", every, 1..)?,
            Some(&Target::Polyak { tau }) => {
                let allowed = (Bound::Excluded(0.0), Bound::Included(1.0));
                SettingError::check_range("target.tau", tau, allowed)?;
            }
            None => {}
        }
        let last = setup.total_steps().next_multiple_of(setup.num_envs() as u64);
        let is_never_due = |every| last / every <= learning_starts / every;
        if is_never_due(train_every) {
            let setting = if train_every > last { "train_every" } else { "learning_starts" };
            setup.warn(setting, format!("the run ends at step {last}, before any update is due"));
        } else if matches!(target, Some(&Target::Copy { every }) if is_never_due(every)) {
            setup.warn(
                "target.every",
                format!("the run ends at step {last}, before any update reaches the target"),
            );
        }
        Ok(Self { learning_starts, train_every, gradient_steps, target: target.cloned() })
    }

    /// What has fallen due since `before`, in order. Each env step is looked at, so the work is the
    /// same however many envs share a vector step.
    pub fn due(&self, before: Progress, now: &Collector) -> impl Iterator<Item = Due> + use<> {
        let steps = before.steps.saturating_add(1)..=now.progress().steps;
        let can_update = *steps.end() > self.learning_starts && now.has_transitions();
        self.within(steps, can_update)
    }

    fn within(
        &self,
        steps: RangeInclusive<u64>,
        update: bool,
    ) -> impl Iterator<Item = Due> + use<> {
        let Self { learning_starts, train_every, gradient_steps, .. } = *self;
        let (copy_every, tau) = match self.target {
            Some(Target::Copy { every }) => (Some(every), None),
            Some(Target::Polyak { tau }) => (None, Some(tau)),
            None => (None, None),
        };
        steps.flat_map(move |step| {
            let trains = step > learning_starts && step.is_multiple_of(train_every);
            let updates = 0..if trains { gradient_steps } else { 0 };
            let copies = copy_every.is_some_and(|every| step.is_multiple_of(every));
            let copy = copies.then_some(Due { update: false, tau: Some(1.0) });
            updates.map(move |_| Due { update, tau }).chain(copy)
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
            target: Some(Target::Copy { every: 501 }),
        };
        let run = |envs: u64| -> Vec<_> {
            (0..12_000 / envs)
                .flat_map(|step| cadence.within(step * envs + 1..=(step + 1) * envs, true))
                .collect()
        };
        let count = |update, tau| run(1).iter().filter(|&due| *due == Due { update, tau }).count();
        assert_eq!((count(true, None), count(false, Some(1.0))), (2 * 1100, 12_000 / 501));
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
            target: Some(Target::Polyak { tau: 0.1 }),
        };
        let due: Vec<_> = cadence.within(1..=8, true).collect();
        assert_eq!(due, vec![Due { update: true, tau: Some(0.1) }; 2]);
    }
}
