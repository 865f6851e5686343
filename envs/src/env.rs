//! The environment trait.

use serde::{Deserialize, Serialize};

use crate::{Context, Frame, Row, SettingError, Space, State, StateError};

/// Any error that an env wants to report. `Err("text".into())` and `?` both make one.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// A task to learn, as in Gymnasium. An env is made on the thread that steps it, so it need not
/// be `Send`.
pub trait Env {
    /// What [`Context::observe`] will be given. It must never change.
    fn observation_space(&self) -> Space;

    /// What [`Self::step`] accepts. It must never change.
    fn action_space(&self) -> Space;

    /// Starts an episode, and writes its first observation.
    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError>;

    /// Takes an action, and writes the next observation, even if the episode has ended.
    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError>;

    /// The number of steps after which this env truncates every episode, if there is one.
    fn time_limit(&self) -> Option<u64> {
        None
    }

    /// Names everything that [`Self::reset`] and [`Self::step`] change, so that a run can resume
    /// exactly. [`Context::rng`] is saved already. Refuse loaded values that are out of range.
    ///
    /// By default nothing is kept: a resumed run starts new episodes, and the user is told.
    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        lose_state_of::<Self>(state)
    }

    /// A picture of the env as it stands, if it can draw itself. It must change no result.
    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        Ok(None)
    }

    /// Gives the action of the next step early, so that envs in another process can all be sent
    /// theirs in one message. It returns whether that is of any use.
    #[doc(hidden)]
    fn announce(&mut self, _action: Row<'_>) -> bool {
        false
    }
}

pub(crate) fn lose_state_of<T: ?Sized>(state: &mut State<'_>) -> Result<(), StateError> {
    let name = std::any::type_name::<T>();
    state.lose(format!("`{name}` has no `state` method, so a resumed run starts new episodes"));
    Ok(())
}

impl<E: Env + ?Sized> Env for Box<E> {
    fn observation_space(&self) -> Space {
        (**self).observation_space()
    }

    fn action_space(&self) -> Space {
        (**self).action_space()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        (**self).reset(context)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        (**self).step(action, context)
    }

    fn time_limit(&self) -> Option<u64> {
        (**self).time_limit()
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        (**self).state(state)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        (**self).render()
    }

    fn announce(&mut self, action: Row<'_>) -> bool {
        (**self).announce(action)
    }
}

/// The settings of an env, from which any number of copies are made.
pub trait EnvConfig: Send + Sync + 'static {
    /// One copy, or the reason why these settings cannot be used.
    fn build(&self) -> Result<Box<dyn Env>, SettingError>;
}

/// The result of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// What the agent learns from.
    pub reward: f64,
    /// What logs and evaluation count: the reward before any wrapper shaped it.
    pub raw_reward: f64,
    /// The task itself has ended, so nothing more can be earned.
    pub terminated: bool,
    /// The episode was cut short, as by a time limit, so its last state still has a value.
    /// If both flags are set, the episode counts as terminated.
    pub truncated: bool,
}

impl Outcome {
    /// A step after which the episode goes on.
    #[inline]
    pub fn new(reward: f64) -> Self {
        Self { reward, raw_reward: reward, terminated: false, truncated: false }
    }

    /// Ends the task, if `condition` holds.
    #[inline]
    #[must_use]
    pub fn terminate_if(self, condition: bool) -> Self {
        Self { terminated: self.terminated || condition, ..self }
    }

    /// Cuts the episode short, if `condition` holds.
    #[inline]
    #[must_use]
    pub fn truncate_if(self, condition: bool) -> Self {
        Self { truncated: self.truncated || condition, ..self }
    }

    /// Whether the episode is over, for either reason.
    #[inline]
    pub fn ended(&self) -> bool {
        self.terminated || self.truncated
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), EnvError> {
        match [self.raw_reward, self.reward].iter().find(|reward| !reward.is_finite()) {
            Some(reward) => Err(format!("the reward is {reward}").into()),
            None => Ok(()),
        }
    }
}
