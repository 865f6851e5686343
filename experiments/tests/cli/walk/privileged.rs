//! What no native env has: an observation of several parts, and an env parameter.

use serde::{Deserialize, Serialize};
use thorndike::envs::{
    Context, Env, EnvConfig, EnvError, Outcome, Row, SettingError, Space, State, StateError,
};

/// Pays for an action on the side of `state`, which `sensor` shows with the noise `level`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Privileged {
    continuous: bool,
    #[serde(default)]
    level: f64,
    #[serde(default)]
    state: f64,
}

impl EnvConfig for Privileged {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Privileged {
    fn observation_space(&self) -> Space {
        let floats = |len| Space::array(&[len], -9.0, 9.0);
        Space::dict([("state", floats(1)), ("sensor", floats(3))])
    }

    fn action_space(&self) -> Space {
        if self.continuous { Space::array(&[1], 0.0, 1.0) } else { Space::Discrete(2) }
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.state = context.rng().uniform(-1.0, 1.0);
        let sensor = [(); 3].map(|()| self.state + self.level * context.rng().uniform(-1.0, 1.0));
        context.observe_part("state", &[self.state as f32])?;
        context.observe_part("sensor", &sensor.map(|it| it as f32))
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        let side = match action.all::<f32>() {
            [amount] => f64::from(*amount),
            _ => action.discrete()? as f64,
        };
        let reward = (side - 0.5) * self.state;
        self.reset(context)?;
        Ok(Outcome::new(reward).terminate_if(context.rng().chance(0.2)))
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        self.level = value;
        if name == "level" { Ok(()) } else { Err(format!("no parameter `{name}`").into()) }
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("privileged", self)
    }
}
