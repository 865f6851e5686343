//! Truncating episodes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Wrapped, Wrapper, WrapperConfig};
use crate::batch_env::Packed;
use crate::game::Games;
use crate::{
    Batch, BatchEnv, Context, Copies, Env, EnvConfig, EnvError, Outcome, Row, SettingError, State,
    StateError,
};

/// Truncates each episode after this many steps.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TimeLimit(pub u64);

impl TimeLimit {
    /// A native env under its `max_episode_steps` setting.
    pub(crate) fn apply(
        limit: Option<u64>,
        env: impl Env + 'static,
    ) -> Result<Box<dyn Env>, SettingError> {
        match limit {
            Some(limit) => {
                Self(limit).around(env).map_err(|error| error.within("max_episode_steps"))
            }
            None => Ok(Box::new(env)),
        }
    }

    /// [`Self::apply`] for several copies in one batch. `config` builds the same env.
    pub(crate) fn apply_to_batch<E: Env + 'static>(
        limit: Option<u64>,
        make: impl Fn() -> E,
        config: Arc<dyn EnvConfig>,
        copies: &Copies,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        // Building one checks the settings.
        config.build()?;
        let limited = |limit| Wrapped { wrapper: Countdown { limit, elapsed: 0 }, env: make() };
        Ok(match limit {
            Some(limit) => Packed::boxed(config, copies, || limited(limit)),
            None => Packed::boxed(config, copies, &make),
        })
    }

    fn around(self, env: impl Env + 'static) -> Result<Box<dyn Env>, SettingError> {
        self.check(env.time_limit())?;
        Ok(Wrapped::boxed(Countdown { limit: self.0, elapsed: 0 }, env))
    }

    fn check(self, inner_limit: Option<u64>) -> Result<(), SettingError> {
        SettingError::check_range("", self.0, 1..)?;
        match inner_limit {
            Some(inner) if inner < self.0 => Err(SettingError::new(
                "",
                format!(
                    "a limit of {} would have no effect, because the env already truncates \
                     episodes at {inner} steps; raise its `max_episode_steps` instead",
                    self.0
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl WrapperConfig for TimeLimit {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        self.around(env)
    }

    fn wrap_games(&self, games: &mut Games) -> Result<(), SettingError> {
        self.check(games.time_limit()).map(|()| games.limit_moves(self.0))
    }
}

struct Countdown {
    limit: u64,
    elapsed: u64,
}

impl<E: Env> Wrapper<E> for Countdown {
    fn reset(&mut self, env: &mut E, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.elapsed = 0;
        env.reset(context)
    }

    #[inline]
    fn step(
        &mut self,
        env: &mut E,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        self.elapsed = self.elapsed.saturating_add(1);
        Ok(env.step(action, context)?.truncate_if(self.elapsed >= self.limit))
    }

    fn time_limit(&self, _: &E) -> Option<u64> {
        Some(self.limit)
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("elapsed", &mut self.elapsed)
    }

    fn compute_reward(
        &mut self,
        env: &mut E,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        env.compute_reward(achieved, desired)
    }

    fn passes_actions_on(&self) -> bool {
        true
    }
}
