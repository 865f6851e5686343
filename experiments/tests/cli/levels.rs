//! An env with a parameter, a success rate and faults.

use serde::{Deserialize, Serialize};
use thorndike::Registry;
use thorndike::envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Row, SettingError, Space, State, StateError,
};

/// Pays `level` in each of two steps, and succeeds from level 3 on. It fails with this chance.
#[derive(Clone, Serialize, Deserialize)]
pub struct Levels(pub f64);

struct LevelsEnv {
    failure_chance: f64,
    level: f64,
    is_second_step: bool,
}

impl EnvConfig for Levels {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(LevelsEnv { failure_chance: self.0, level: 1.0, is_second_step: false }))
    }
}

impl Env for LevelsEnv {
    fn observation_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.is_second_step = false;
        context.observe(&[0u32])
    }

    fn step(&mut self, _: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        if context.rng().chance(self.failure_chance) {
            return Err(std::io::Error::other("it blew up").into());
        }
        let has_ended = std::mem::replace(&mut self.is_second_step, true);
        context.info("is_success", f64::from(has_ended && self.level >= 3.0));
        context.info("ease", -self.level);
        context.observe(&[1u32]).map(|()| Outcome::new(self.level).terminate_if(has_ended))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("is_second_step", &mut self.is_second_step)
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        if name != "level" {
            return Err("there is only `level`".into());
        }
        self.level = value;
        Ok(())
    }
}

pub fn registry() -> Registry {
    Registry::standard().env::<Levels>()
}
