//! The environment trait.

use crate::{Context, Row, SettingError, Space};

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
}

/// The settings of an env, from which any number of copies are made.
pub trait EnvConfig: Send + Sync + 'static {
    /// One copy, or the reason why these settings cannot be used.
    fn build(&self) -> Result<Box<dyn Env>, SettingError>;
}

/// The result of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
}
