//! Limiting the size of rewards.

use serde::{Deserialize, Serialize};

use super::{Wrapped, Wrapper, WrapperConfig};
use crate::game::Games;
use crate::{Batch, Context, Env, EnvError, Outcome, Row, SettingError, State, StateError};

/// Keeps the reward that the agent learns from within plus or minus this. Logs keep the raw one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClipReward(pub f64);

impl WrapperConfig for ClipReward {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_positive("", self.0)?;
        Ok(Wrapped::boxed(*self, env))
    }

    fn wrap_games(&self, games: &mut Games) -> Result<(), SettingError> {
        let Self(limit) = *self;
        SettingError::check_positive("", limit)?;
        games.shape_rewards(move |reward| reward.clamp(-limit, limit));
        Ok(())
    }
}

impl ClipReward {
    fn clip(self, outcome: Outcome) -> Outcome {
        Outcome { reward: outcome.reward.clamp(-self.0, self.0), ..outcome }
    }
}

impl Wrapper for ClipReward {
    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        Ok(self.clip(env.step(action, context)?))
    }

    fn compute_reward(
        &mut self,
        env: &mut Box<dyn Env>,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        Ok(env.compute_reward(achieved, desired)?.into_iter().map(|it| self.clip(it)).collect())
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }

    fn passes_actions_on(&self) -> bool {
        true
    }
}
