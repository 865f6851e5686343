//! Holding an action for several steps.

use serde::{Deserialize, Serialize};

use super::{Wrapped, Wrapper, WrapperConfig};
use crate::{Context, Env, EnvError, Frame, Mask, Outcome, Row, SettingError, State, StateError};

/// Takes each action this many times and adds up the rewards. It stops early when the episode
/// ends, or when a mask makes the action illegal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ActionRepeat(pub u32);

impl WrapperConfig for ActionRepeat {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_range("", self.0, 1..=10_000)?;
        Ok(Wrapped::boxed(*self, env))
    }
}

impl Wrapper for ActionRepeat {
    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        let mut total = env.step(action, context)?;
        for _ in 1..self.0 {
            if total.ended()
                || Mask::of(context.observation()).is_some_and(|mask| !mask.allows(action))
            {
                break;
            }
            let next = env.step(action, context)?;
            total = Outcome {
                reward: total.reward + next.reward,
                raw_reward: total.raw_reward + next.raw_reward,
                ..next
            };
        }
        Ok(total)
    }

    /// Under a mask a step may be a single one of the env's, so its own limit is all that is sure.
    fn time_limit(&self, env: &Box<dyn Env>) -> Option<u64> {
        let masked =
            crate::Layout::of(env.observation_space()).is_ok_and(|layout| layout.mask.is_some());
        env.time_limit().map(|limit| if masked { limit } else { limit.div_ceil(self.0.into()) })
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }

    fn passes_actions_on(&self) -> bool {
        true
    }

    fn render(&mut self, env: &mut Box<dyn Env>) -> Result<Option<Frame>, EnvError> {
        let slowed = |frame: Frame| Frame {
            frames_per_second: frame.frames_per_second / f64::from(self.0),
            ..frame
        };
        Ok(env.render()?.map(slowed))
    }
}
