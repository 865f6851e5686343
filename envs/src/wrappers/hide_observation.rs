//! Making a task partially observable.

use serde::{Deserialize, Serialize};

use super::{Wrapped, Wrapper, WrapperConfig};
use crate::{
    Batch, Context, Env, EnvError, GoalParts, Layout, Outcome, Row, SettingError, State, StateError,
};

/// Holds these `f32` entries of the observation at zero, or at their limit nearest to it.
/// `HideObservation([1, 3])` hides CartPole's velocities.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HideObservation(pub Vec<usize>);

impl WrapperConfig for HideObservation {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        let layout =
            Layout::of(env.observation_space()).map_err(|error| SettingError::new("", error))?;
        let limits: Vec<_> = layout.limits().collect();
        let blank = |&entry: &usize| match limits.get(entry) {
            Some(&[low, high]) => Ok((entry, 0f32.clamp(low, high))),
            None => {
                Err(SettingError::new("", format!("{} has no f32 entry {entry}", layout.space())))
            }
        };
        let entries = self.0.iter().map(blank).collect::<Result<_, _>>()?;
        let hides_goal = GoalParts::of(&layout)
            .is_ok_and(|goals| self.0.iter().any(|&entry| goals.has_float(entry)));
        Ok(Wrapped::boxed(Blanks { entries, hides_goal }, env))
    }
}

struct Blanks {
    /// Each hidden entry, and the value that it is held at.
    entries: Vec<(usize, f32)>,
    hides_goal: bool,
}

impl Blanks {
    fn apply(&self, context: &mut Context<'_>) {
        self.entries.iter().for_each(|&(entry, blank)| context.observation_mut()[entry] = blank);
    }
}

impl Wrapper for Blanks {
    fn reset(&mut self, env: &mut Box<dyn Env>, context: &mut Context<'_>) -> Result<(), EnvError> {
        env.reset(context).inspect(|()| self.apply(context))
    }

    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        env.step(action, context).inspect(|_| self.apply(context))
    }

    fn compute_reward(
        &mut self,
        env: &mut Box<dyn Env>,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        if self.hides_goal {
            return Err("`HideObservation` hides an entry of a goal, which rewards need".into());
        }
        env.compute_reward(achieved, desired)
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }

    fn passes_actions_on(&self) -> bool {
        true
    }
}
