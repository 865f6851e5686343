//! An env: walk to whichever end of a corridor the sign points to. Each step costs 1.

use serde::{Deserialize, Serialize};
use thorndike::envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Row, SettingError, Space, State, StateError,
};

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Corridor {
    length: u16,
}

impl Default for Corridor {
    fn default() -> Self {
        Self { length: 10 }
    }
}

impl EnvConfig for Corridor {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_range("length", self.length, 2..)?;
        Ok(Box::new(Walk { end: f32::from(self.length - 1), position: 0.0, goal: 0.0 }))
    }
}

struct Walk {
    end: f32,
    position: f32,
    goal: f32,
}

impl Env for Walk {
    fn observation_space(&self) -> Space {
        Space::array(&[2], 0.0, 1.0)
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.goal = if context.rng().chance(0.5) { self.end } else { 0.0 };
        self.position = self.end - self.goal;
        context.observe(&[self.position / self.end, self.goal / self.end])
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let wanted = self.position + if action.discrete()? == 1 { 1.0 } else { -1.0 };
        self.position = wanted.clamp(0.0, self.end);
        context.info("bumps", f64::from(wanted != self.position));
        context.observe(&[self.position / self.end, self.goal / self.end])?;
        Ok(Outcome::new(-1.0).terminate_if(self.position == self.goal))
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("position", &mut self.position)?;
        state.value("goal", &mut self.goal)
    }
}
