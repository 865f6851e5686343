//! Holding an action for several steps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Wrapped, Wrapper, WrapperConfig};
use crate::batch_env::Rows;
use crate::{
    Batch, BatchContext, BatchEnv, Context, Copies, Env, EnvError, Frame, Layout, Mask, Outcome,
    Row, SettingError, Space, State, StateError,
};

/// Takes each action this many times and adds up the rewards. It stops early when the episode
/// ends, or when a mask makes the action illegal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ActionRepeat(pub u32);

impl WrapperConfig for ActionRepeat {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        self.check().map(|()| Wrapped::boxed(*self, env))
    }

    fn wrap_batch(
        self: Arc<Self>,
        batch: Box<dyn BatchEnv>,
        copies: &Copies,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        if Rows::is_plain(&*batch) {
            return Rows::wrap(batch, copies, move |env| self.wrap(env));
        }
        self.check()?;
        if batch.is_lockstep() {
            let problem = "the env steps all of its copies at once, so a repeat could not end \
                           with one copy's episode";
            return Err(SettingError::new("", problem));
        }
        Ok(Box::new(RepeatedBatch { repeat: *self, batch, going_on: Vec::new(), sums: Vec::new() }))
    }
}

impl ActionRepeat {
    fn check(self) -> Result<(), SettingError> {
        SettingError::check_range("", self.0, 1..=10_000)
    }

    /// Under a mask a step may be a single one of the env's, so its own limit is all that is sure.
    fn limit(self, inner: Option<u64>, observations: Space) -> Option<u64> {
        let masked = Layout::of(observations).is_ok_and(|layout| layout.mask.is_some());
        inner.map(|limit| if masked { limit } else { limit.div_ceil(self.0.into()) })
    }

    fn check_one_reward(self) -> Result<(), EnvError> {
        if self.0 == 1 {
            return Ok(());
        }
        Err("`ActionRepeat` adds up the rewards of steps whose goals are never observed".into())
    }

    fn slowed(self, frame: Frame) -> Frame {
        Frame { frames_per_second: frame.frames_per_second / f64::from(self.0), ..frame }
    }
}

fn may_repeat(so_far: Outcome, observation: Row<'_>, action: Row<'_>) -> bool {
    !so_far.ended() && Mask::of(observation).is_none_or(|mask| mask.allows(action))
}

fn followed_by(so_far: Outcome, next: Outcome) -> Outcome {
    Outcome {
        reward: so_far.reward + next.reward,
        raw_reward: so_far.raw_reward + next.raw_reward,
        ..next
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
            if !may_repeat(total, context.observation(), action) {
                break;
            }
            total = followed_by(total, env.step(action, context)?);
        }
        Ok(total)
    }

    fn time_limit(&self, env: &Box<dyn Env>) -> Option<u64> {
        self.limit(env.time_limit(), env.observation_space())
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }

    fn passes_actions_on(&self) -> bool {
        true
    }

    fn compute_reward(
        &mut self,
        env: &mut Box<dyn Env>,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.check_one_reward().and_then(|()| env.compute_reward(achieved, desired))
    }

    fn render(&mut self, env: &mut Box<dyn Env>) -> Result<Option<Frame>, EnvError> {
        Ok(env.render()?.map(|frame| self.slowed(frame)))
    }
}

/// Each repeat is one call, for all the rows that go on.
struct RepeatedBatch {
    repeat: ActionRepeat,
    batch: Box<dyn BatchEnv>,
    going_on: Vec<usize>,
    sums: Vec<Outcome>,
}

impl BatchEnv for RepeatedBatch {
    fn observation_space(&self) -> Space {
        self.batch.observation_space()
    }

    fn action_space(&self) -> Space {
        self.batch.action_space()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        self.batch.reset(rows, context)
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        self.batch.step(rows, actions, context)?;
        rows.clone_into(&mut self.going_on);
        for _ in 1..self.repeat.0 {
            self.going_on.retain(|&row| {
                let observation = context.observations().row(row);
                !context.has_failed(row)
                    && may_repeat(context.outcome(row), observation, actions.row(row))
            });
            if self.going_on.is_empty() {
                break;
            }
            self.sums.clear();
            self.sums.extend(self.going_on.iter().map(|&row| context.outcome(row)));
            self.batch.step(&self.going_on, actions, context)?;
            for (&row, &sum) in self.going_on.iter().zip(&self.sums) {
                context.set_outcome(row, followed_by(sum, context.outcome(row)));
            }
        }
        Ok(())
    }

    fn time_limit(&self) -> Option<u64> {
        self.repeat.limit(self.batch.time_limit(), self.observation_space())
    }

    /// Under the name that [`Wrapped`] gives it.
    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        state.within("env", |state| self.batch.state(row, state))
    }

    fn set_parameter(&mut self, row: usize, name: &str, value: f64) -> Result<(), EnvError> {
        self.batch.set_parameter(row, name, value)
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.repeat.check_one_reward().and_then(|()| self.batch.compute_reward(achieved, desired))
    }

    fn render(&mut self, row: usize) -> Result<Option<Frame>, EnvError> {
        Ok(self.batch.render(row)?.map(|frame| self.repeat.slowed(frame)))
    }

    fn remake(&mut self, row: usize, copies: &Copies) -> Result<bool, EnvError> {
        self.batch.remake(row, copies)
    }
}
