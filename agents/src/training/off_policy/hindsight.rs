//! Hindsight experience replay (Andrychowicz et al., 2017), with the `future` strategy.

use std::collections::VecDeque;

use thorndike_envs::{Rng, SettingError};

use crate::error::Result;
use crate::{Collector, Position, Setup, Transitions};

/// Chooses the steps whose achieved goals replace those of a batch. All that it holds follows from
/// the collector's transitions, so none of it is saved.
pub(super) struct FutureGoals {
    /// The chance that a transition is relabelled.
    share: f64,
    /// For each env, the numbers of the stored vector steps that ended an episode or were idle.
    ends: Vec<VecDeque<u64>>,
    /// The number of vector steps that have been looked at.
    seen: u64,
}

impl FutureGoals {
    /// Reserves memory for `slots` transitions.
    pub fn new(goals: u32, n_step: usize, slots: usize, setup: &mut Setup) -> Result<Self> {
        SettingError::check_range("replay.goals", goals, 1..)?;
        if n_step > 1 {
            let problem = format!(
                "is {n_step}, but `Hindsight` needs 1: the later actions of a window were chosen \
                 for another goal, so their rewards would bias the target"
            );
            return Err(SettingError::new("n_step", problem).into());
        }
        setup.keep_goals("replay")?;
        setup.reserve_worst_case(&[slots, 2, size_of::<u64>()]);
        let share = f64::from(goals) / (f64::from(goals) + 1.0);
        Ok(Self { share, ends: Vec::new(), seen: 0 })
    }

    /// The transitions from these steps. A new goal is that of a uniform draw from the step itself
    /// and the later ones of its episode. Those are newer, so none has been overwritten.
    pub fn relabel(
        &mut self,
        steps: &[Position],
        collector: &mut Collector,
        rng: &mut Rng,
    ) -> Result<Transitions> {
        let envs = collector.num_envs();
        let now = collector.pushed() / envs as u64;
        let oldest = now - (collector.stored() / envs) as u64;
        let at = |step: u64, env| collector.position((step - oldest) as usize * envs + env);

        self.ends.resize_with(envs, VecDeque::new);
        for (env, ends) in self.ends.iter_mut().enumerate() {
            ends.drain(..ends.partition_point(|&end| end < oldest));
            let unseen = self.seen.max(oldest)..now;
            ends.extend(unseen.filter(|&step| collector.window(at(step, env), 1).ends_episode));
        }
        self.seen = now;

        let source = |&position: &Position| {
            let index = collector.index_of(position)?;
            let (step, env) = (oldest + (index / envs) as u64, index % envs);
            let ends = &self.ends[env];
            let limit = match ends.get(ends.partition_point(|&end| end < step)) {
                Some(&end) => end + u64::from(collector.has_next_observation(at(end, env))),
                None => now,
            };
            let is_relabelled = limit > step && rng.chance(self.share);
            is_relabelled.then(|| at(step + rng.below((limit - step) as usize) as u64, env))
        };
        let sources: Vec<_> = steps.iter().map(source).collect();
        collector.relabel(steps, &sources)
    }
}
