//! Stored transitions with other goals, for hindsight replay.

use thorndike_envs::{Batch, GoalParts, Outcome};

use super::Collector;
use crate::error::{Error, Result};
use crate::experience::ObservationUpload;
use crate::{Position, Transitions, Upload};

/// What a collector has if it relabels.
pub(super) struct Goals {
    parts: GoalParts,
    /// Of the steps that kept their goals: how many were compared with `compute_reward`, and how
    /// many differed.
    compared: u64,
    differing: u64,
    observations: [ObservationUpload; 2],
    rewards: Upload<f64, (usize,)>,
    discounts: Upload<f64, (usize,)>,
}

impl Goals {
    pub fn new(parts: GoalParts) -> Self {
        let (observations, rewards, discounts) = Default::default();
        Self { parts, compared: 0, differing: 0, observations, rewards, discounts }
    }

    /// The observations, with each one's achieved goal as its desired one.
    pub fn as_achieved(&self, observations: &Batch) -> Batch {
        let (mut changed, rows) = (observations.clone(), 0..observations.rows());
        let goals = self.parts.achieved(rows.clone().map(|row| observations.row(row)));
        rows.for_each(|row| self.parts.set_desired(&mut changed, row, goals.row(row)));
        changed
    }

    /// Gives a warning once steps differ more often than the rounding of goals to f32 explains.
    fn compare(&mut self, reward: f64, terminated: bool, computed: Outcome) -> Option<String> {
        const ENOUGH: u64 = 10;
        self.compared += 1;
        let is_close = (reward - computed.reward).abs() <= 1e-3 * (1.0 + reward.abs());
        if (is_close && (terminated || !computed.terminated)) || self.differing >= ENOUGH {
            return None;
        }
        self.differing += 1;
        if self.differing == ENOUGH && self.compared > ENOUGH * 10_000 {
            (self.compared, self.differing) = (0, 0);
        }
        (self.differing == ENOUGH).then(|| {
            let sign = match is_close {
                true => "a step did not terminate, but the env says that its goals do".into(),
                false => format!("a step paid {reward}, but its goals give {}", computed.reward),
            };
            format!(
                "the env's steps disagree with its `compute_reward`: {sign}; hindsight replay \
                 leaves out whatever does not follow from `achieved_goal` and `desired_goal`"
            )
        })
    }
}

impl Collector {
    /// Whether the observation that a step led to is kept. It is not if the step is idle, or if it
    /// terminated before [`Setup::keep_goals`](crate::Setup::keep_goals) was in force.
    #[inline]
    pub fn has_next_observation(&self, step: Position) -> bool {
        self.buffer.has_next_observation(step)
    }

    /// The single-step [`Self::transitions`] from these positions, with other goals. Where `sources`
    /// has a step, the goal that it achieved becomes the desired goal of every frame, and the reward
    /// is the env's for that goal. The transition terminates if it did, or if the env says that it
    /// would have. It needs [`Setup::keep_goals`](crate::Setup::keep_goals).
    #[doc(alias = "HER", alias = "hindsight")]
    pub fn relabel(
        &mut self,
        steps: &[Position],
        sources: &[Option<Position>],
    ) -> Result<Transitions> {
        self.check_relabelling(steps, sources)?;
        let mut before = self.raw_observations_before(steps)?;
        let mut after = self.raw_observations_after(steps)?;
        let pairs = || steps.iter().copied().zip(sources.iter().copied());
        let sources_or_own: Vec<_> = pairs().map(|(own, source)| source.unwrap_or(own)).collect();
        let reached = self.raw_observations_after(&sources_or_own)?;
        let actions = self.actions(steps)?;

        let Self { goals: Some(goals), envs, buffer, encoder, device, reward_scale, .. } = self
        else {
            return Err(Error::Other("`relabel` needs `Setup::keep_goals`".into()));
        };
        let (rows, depth) = (0..steps.len(), encoder.depth());
        let frames = |row| row * depth..(row + 1) * depth;
        let newest = rows.clone().map(|row| frames(row).end - 1);
        let new_goals = goals.parts.achieved(newest.clone().map(|frame| reached.row(frame)));
        for row in rows.clone().filter(|&row| sources[row].is_some()) {
            for frame in frames(row) {
                goals.parts.set_desired(&mut before, frame, new_goals.row(row));
                goals.parts.set_desired(&mut after, frame, new_goals.row(row));
            }
        }

        let newest = newest.map(|frame| after.row(frame));
        let (achieved, desired) =
            (goals.parts.achieved(newest.clone()), goals.parts.desired(newest));
        for ((step, source), outcome) in pairs().zip(envs.compute_reward(&achieved, &desired)?) {
            let (mut reward, mut terminated) = (buffer.reward(step), buffer.is_terminal(step));
            if source.is_some() {
                (reward, terminated) = (outcome.reward, terminated || outcome.terminated);
            } else if buffer.has_next_observation(step)
                && let Some(warning) = goals.compare(reward, terminated, outcome)
            {
                envs.supervisor().warn(warning);
            }
            goals.rewards.values.push(reward_scale.as_ref().map_or(reward, |it| it.apply(reward)));
            goals.discounts.values.push(if terminated { 0.0 } else { self.gamma });
        }

        let mut send = |which: usize, batch: &Batch| {
            let stacks = rows.clone().map(|row| frames(row).map(|frame| batch.row(frame)));
            goals.observations[which].send(stacks, encoder, device)
        };
        Ok(Transitions {
            observations: send(0, &before)?,
            next_observations: send(1, &after)?,
            actions,
            rewards: goals.rewards.send(device, (steps.len(),))?,
            discounts: goals.discounts.send(device, (steps.len(),))?,
        })
    }

    fn check_relabelling(&self, steps: &[Position], sources: &[Option<Position>]) -> Result<()> {
        let refuse = |problem: String| Err(Error::Other(format!("`relabel` {problem}")));
        if steps.len() != sources.len() {
            return refuse(format!(
                "was given {} sources for {} steps",
                sources.len(),
                steps.len()
            ));
        }
        for pair in steps.iter().zip(sources).filter_map(|(&own, &it)| Some([own, it?])) {
            self.check_stored(&pair)?;
            if let Some(step) = pair.iter().find(|&&step| !self.has_next_observation(step)) {
                return refuse(format!("needs the observation after {step:?}, which is not kept"));
            }
        }
        Ok(())
    }
}
