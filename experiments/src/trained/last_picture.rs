//! The picture of an episode's last state, which a vector env resets before it can be drawn.

use thorndike_envs::game::Games;
use thorndike_envs::wrappers::{Wrapped, Wrapper, WrapperConfig};
use thorndike_envs::{Context, Env, EnvError, Frame, SettingError};

/// After an episode, the next `render` shows how it ended.
pub(super) struct KeepLastPicture;

impl WrapperConfig for KeepLastPicture {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        Ok(Wrapped::boxed(Keeper::default(), env))
    }

    /// A game keeps the picture after each of its moves.
    fn wrap_games(&self, _: &mut Games) -> Result<(), SettingError> {
        Ok(())
    }
}

#[derive(Default)]
struct Keeper {
    has_begun: bool,
    last: Option<Result<Option<Frame>, EnvError>>,
}

impl Wrapper for Keeper {
    fn reset(&mut self, env: &mut Box<dyn Env>, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.last = std::mem::replace(&mut self.has_begun, true).then(|| env.render());
        env.reset(context)
    }

    fn passes_actions_on(&self) -> bool {
        true
    }

    fn render(&mut self, env: &mut Box<dyn Env>) -> Result<Option<Frame>, EnvError> {
        self.last.take().unwrap_or_else(|| env.render())
    }
}
