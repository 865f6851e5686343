//! A wrapper: adds normal noise of this standard deviation to what an env observes.

use serde::{Deserialize, Serialize};
use thorndike::envs::wrappers::{Wrapped, Wrapper, WrapperConfig};
use thorndike::envs::{Context, Env, EnvError, Outcome, Row, SettingError, State, StateError};

#[derive(Clone, Serialize, Deserialize)]
pub struct SensorNoise(f64);

impl WrapperConfig for SensorNoise {
    fn wrap(&self, env: Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> {
        SettingError::check_positive("", self.0)?;
        Ok(Wrapped::boxed(self.clone(), env))
    }
}

impl SensorNoise {
    fn disturb(&self, context: &mut Context<'_>) {
        for entry in 0..context.observation().all::<f32>().len() {
            let noise = (self.0 * context.rng().normal()) as f32;
            context.observation_mut::<f32>()[entry] += noise;
        }
    }
}

impl Wrapper for SensorNoise {
    fn reset(&mut self, env: &mut Box<dyn Env>, context: &mut Context<'_>) -> Result<(), EnvError> {
        env.reset(context).inspect(|()| self.disturb(context))
    }

    fn step(
        &mut self,
        env: &mut Box<dyn Env>,
        action: Row<'_>,
        context: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        env.step(action, context).inspect(|_| self.disturb(context))
    }

    fn state(&mut self, _: &mut State<'_>) -> Result<(), StateError> {
        Ok(())
    }
}
