//! The environment trait.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::game::GameBatch;
use crate::goals::no_compute_reward;
use crate::{Batch, BatchEnv, Context, Copies, Frame, Row, SettingError, Space, State, StateError};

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

    /// Takes an action, and writes the next observation, which it need not if the episode has terminated.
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

    /// Takes the value of an env parameter, such as a curriculum's level. It is called before each
    /// reset, and again when state is loaded. An unknown name must be refused, as all are by default.
    fn set_parameter(&mut self, name: &str, _value: f64) -> Result<(), EnvError> {
        Err(unknown_parameter(name))
    }

    /// For hindsight replay: the outcome that a step would have had if it had reached each row of
    /// `achieved` while that of `desired` was wanted. Only its reward and whether it terminates are
    /// read. It must change no result of the env's.
    ///
    /// The rows are values of the observation's [parts](crate::GoalParts) `achieved_goal` and
    /// `desired_goal`. An env that has this method must write a terminated episode's last observation.
    #[doc(alias = "compute_terminated", alias = "GoalEnv", alias = "HER")]
    fn compute_reward(
        &mut self,
        _achieved: &Batch,
        _desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        Err(no_compute_reward())
    }

    /// Whether [`Wrapper::passes_actions_on`](crate::wrappers::Wrapper::passes_actions_on) holds for
    /// every wrapper in this env. Only [`Wrapped`](crate::wrappers::Wrapped) has reason to say so.
    #[doc(hidden)]
    fn passes_actions_on(&self) -> bool {
        false
    }
}

pub(crate) fn unknown_parameter(name: &str) -> EnvError {
    format!("the env has no parameter `{name}`").into()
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

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        (**self).set_parameter(name, value)
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        (**self).compute_reward(achieved, desired)
    }

    fn passes_actions_on(&self) -> bool {
        (**self).passes_actions_on()
    }
}

/// The settings of an env, from which any number of copies are made.
pub trait EnvConfig: Send + Sync + 'static {
    /// One copy, or the reason why these settings cannot be used.
    fn build(&self) -> Result<Box<dyn Env>, SettingError>;

    /// Several copies, on the thread that will step them. By default it loops over [`Self::build`]'s.
    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        copies.each(move |_| self.build())
    }

    /// Whether it is a [game](crate::game), whose copies [`Self::build_games`] makes.
    fn is_game(&self) -> bool {
        false
    }

    /// Several copies of a game, on the thread that will step them.
    fn build_games(self: Arc<Self>, _copies: &Copies) -> Result<Box<dyn GameBatch>, SettingError> {
        Err(SettingError::new("", "it is not a game"))
    }

    /// Whether the copies may be shared among several batches, as they may by default. If not, one
    /// batch has them all, whatever the number of workers.
    fn is_divisible(&self) -> bool {
        true
    }

    /// Whether a step may never return, as by default. If so, one sleeping thread in the process
    /// warns of it.
    fn may_hang(&self) -> bool {
        true
    }

    /// How many copies an evaluation plays in, unless the user says. It is 16 by default, which is
    /// right only if each copy's episodes are random draws, and not a list that it goes through.
    fn evaluation_copies(&self) -> usize {
        16
    }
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
    /// There was no transition; see [`Self::idle`].
    #[serde(default)]
    pub idle: bool,
}

impl Outcome {
    /// What a row has until its env writes an outcome.
    pub(crate) const UNWRITTEN: Self = Self {
        reward: f64::NAN,
        raw_reward: f64::NAN,
        terminated: false,
        truncated: false,
        idle: false,
    };

    /// A step with no transition in it: the action was ignored, and nothing may be learned from
    /// it. The env was waiting to be reset, or failed and was made anew. It counts as terminated,
    /// since the next observation starts an episode. One that was going on is truncated before it.
    #[inline]
    pub fn idle() -> Self {
        Self { terminated: true, idle: true, ..Self::default() }
    }

    /// A step after which the episode goes on.
    #[inline]
    pub fn new(reward: f64) -> Self {
        Self { reward, raw_reward: reward, ..Self::default() }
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
