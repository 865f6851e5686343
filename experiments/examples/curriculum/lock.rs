//! A combination lock. One wrong digit ends the episode, and only the last right one pays.

use serde::{Deserialize, Serialize};
use thorndike::envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Row, SettingError, Space, State, StateError,
};

pub const DIGITS: u32 = 16;

#[derive(Serialize, Deserialize)]
pub struct Lock;

impl EnvConfig for Lock {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(Dial { digits: 1, left: 0 }))
    }
}

struct Dial {
    /// How many of the last digits an episode must enter.
    digits: u32,
    left: u32,
}

impl Env for Dial {
    fn observation_space(&self) -> Space {
        Space::Discrete(DIGITS + 1)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(4)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.left = self.digits;
        context.observe(&[self.left])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let is_right = action.discrete()? == self.left.pow(3) as usize % 17 % 4;
        self.left -= u32::from(is_right);
        let success = f64::from(self.left == 0);
        context.info("is_success", success);
        context.observe(&[self.left])?;
        Ok(Outcome::new(success).terminate_if(!is_right || self.left == 0))
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        if name != "digits" || !(1.0..=f64::from(DIGITS)).contains(&value) {
            return Err(format!("the only parameter is `digits`, from 1 to {DIGITS}").into());
        }
        self.digits = value as u32;
        Ok(())
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("left", &mut self.left)
    }
}
