//! What relabelling goals needs of an env.

use thorndike_envs::{GoalParts, SettingError, VecEnv};

use super::Setup;
use crate::error::Result;

impl Setup {
    /// Allows [`Collector::relabel`](crate::Collector::relabel), as `setting` asks. The collector
    /// then keeps the last observations of terminated episodes too. An env without goals, or whose
    /// `compute_reward` does not answer for a batch, is refused before training.
    #[doc(alias = "HER", alias = "hindsight")]
    pub fn keep_goals(&mut self, setting: &str) -> Result<()> {
        let refuse = |problem: &dyn std::fmt::Display| {
            SettingError::new(setting, format!("hindsight needs an env with goals: {problem}"))
        };
        let parts = GoalParts::of(self.encoder.layout()).map_err(|error| refuse(&error))?;
        let is_desired = |name: &String| name.split('.').next() == Some(GoalParts::DESIRED);
        if self.encoder.critic_only().iter().any(is_desired) {
            return Err(refuse(&"`critic_only` hides `desired_goal` from the policy").into());
        }
        self.goals = Some((self.scoped(setting), parts));
        Ok(())
    }

    /// Tries the `compute_reward` of a spare env, if the agent will call it.
    pub(crate) fn check_compute_reward(&self, spare: &mut VecEnv) -> Result<(), SettingError> {
        let Some((setting, _)) = &self.goals else { return Ok(()) };
        spare.check_compute_reward().map_err(|error| error.within(setting).within("agent"))
    }
}
