//! Changes to an env's behaviour that work on any env.

mod action_repeat;
mod clip_reward;
mod hide_observation;
mod time_limit;

pub use action_repeat::ActionRepeat;
pub use clip_reward::ClipReward;
pub use hide_observation::HideObservation;
pub use time_limit::TimeLimit;

use std::sync::Arc;

use crate::batch_env::Rows;
use crate::env::lose_state_of;
use crate::game::Games;
use crate::{
    Batch, BatchEnv, Context, Copies, Env, EnvError, Frame, Outcome, Row, SettingError, Space,
    State, StateError,
};

/// The settings of a wrapper.
pub trait WrapperConfig: Send + Sync + 'static {
    /// The wrapped env, or the reason why these settings cannot be used on it.
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError>;

    /// The wrapped batch. By default, [`Self::wrap`] goes around each of its rows.
    fn wrap_batch(
        self: Arc<Self>,
        batch: Box<dyn BatchEnv>,
        copies: &Copies,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        Rows::wrap(batch, copies, move |env| self.wrap(env))
    }

    /// What the wrapper does to a [game](crate::game). By default it is refused, since one around
    /// the learner's seat would not change what the other seats see and do.
    fn wrap_games(&self, _games: &mut Games) -> Result<(), SettingError> {
        let problem = "it does not work on a game with seats; `TimeLimit` and `ClipReward` do";
        Err(SettingError::new("", problem))
    }
}

/// An env around another. Each method passes to the inner env unless it is overridden, and
/// [`Wrapped`] makes the pair an [`Env`].
pub trait Wrapper<E: Env + ?Sized = Box<dyn Env>> {
    /// See [`Env::observation_space`].
    fn observation_space(&self, env: &E) -> Space {
        env.observation_space()
    }

    /// See [`Env::action_space`].
    fn action_space(&self, env: &E) -> Space {
        env.action_space()
    }

    /// See [`Env::reset`].
    fn reset(&mut self, env: &mut E, context: &mut Context<'_>) -> Result<(), EnvError> {
        env.reset(context)
    }

    /// See [`Env::step`].
    fn step(
        &mut self,
        env: &mut E,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        env.step(action, context)
    }

    /// See [`Env::time_limit`].
    fn time_limit(&self, env: &E) -> Option<u64> {
        env.time_limit()
    }

    /// See [`Env::state`]. It names only the wrapper's own fields, and is `Ok(())` if none of them
    /// changes. By default they count as not kept.
    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        lose_state_of::<Self>(state)
    }

    /// See [`Env::render`].
    fn render(&mut self, env: &mut E) -> Result<Option<Frame>, EnvError> {
        env.render()
    }

    /// See [`Env::set_parameter`]. A wrapper takes its own names, and passes on the others.
    fn set_parameter(&mut self, env: &mut E, name: &str, value: f64) -> Result<(), EnvError> {
        env.set_parameter(name, value)
    }

    /// See [`Env::compute_reward`]. By default it is refused, since the wrapper may change goals or
    /// rewards. One that changes neither returns `env.compute_reward(achieved, desired)`.
    fn compute_reward(
        &mut self,
        _env: &mut E,
        _achieved: &Batch,
        _desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        let name = std::any::type_name::<Self>();
        Err(format!("the wrapper `{name}` has no `compute_reward` method").into())
    }

    /// Whether [`Self::step`] always begins by stepping the env with the action that it was
    /// given. The rows of a [`BatchEnv`] then step in one call. False by default, which is safe.
    fn passes_actions_on(&self) -> bool {
        false
    }
}

/// An env with a [`Wrapper`] around it.
#[derive(Debug)]
pub struct Wrapped<W, E> {
    wrapper: W,
    env: E,
}

impl<W: Wrapper<E> + 'static, E: Env + 'static> Wrapped<W, E> {
    /// `wrapper` around `env`.
    pub fn boxed(wrapper: W, env: E) -> Box<dyn Env> {
        Box::new(Self { wrapper, env })
    }
}

impl<W: Wrapper<E>, E: Env> Env for Wrapped<W, E> {
    fn observation_space(&self) -> Space {
        self.wrapper.observation_space(&self.env)
    }

    fn action_space(&self) -> Space {
        self.wrapper.action_space(&self.env)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.wrapper.reset(&mut self.env, context)
    }

    #[inline]
    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.wrapper.step(&mut self.env, action, context)
    }

    fn time_limit(&self) -> Option<u64> {
        self.wrapper.time_limit(&self.env)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.within("wrapper", |state| self.wrapper.state(state))?;
        state.within("env", |state| self.env.state(state))
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        self.wrapper.render(&mut self.env)
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        self.wrapper.set_parameter(&mut self.env, name, value)
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.wrapper.compute_reward(&mut self.env, achieved, desired)
    }

    fn passes_actions_on(&self) -> bool {
        self.wrapper.passes_actions_on() && self.env.passes_actions_on()
    }
}
