//! An env that keeps its copies in an array, with state and an env parameter.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike::envs::{
    Batch, BatchContext, BatchEnv, Copies, Env, EnvConfig, EnvError, Outcome, SettingError, Space,
    State, StateError, VecEnv, check_env,
};

/// An episode lasts as many steps as the parameter `length` says, and each pays its action.
#[derive(Serialize, Deserialize)]
pub struct Countdown;

struct Clocks {
    lengths: Vec<u32>,
    steps_left: Vec<u32>,
}

impl EnvConfig for Countdown {
    fn build(&self) -> Result<Box<dyn Env>, SettingError> {
        Copies::single(|copies| Arc::new(Self).build_batch(copies))
    }

    fn build_batch(self: Arc<Self>, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        let rows = copies.count();
        Ok(Box::new(Clocks { lengths: vec![3; rows], steps_left: vec![0; rows] }))
    }
}

impl BatchEnv for Clocks {
    fn observation_space(&self) -> Space {
        Space::vector(&[0.0], &[f32::INFINITY])
    }

    fn action_space(&self) -> Space {
        Space::Discrete(2)
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        for &row in rows {
            self.steps_left[row] = self.lengths[row];
            context.row(row).observe(&[self.steps_left[row] as f32])?;
        }
        Ok(())
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        for &row in rows {
            self.steps_left[row] -= 1;
            context.observations_mut().row_mut(row)[0] = self.steps_left[row] as f32;
            let outcome = Outcome::new(actions.row(row).discrete()? as f64);
            context.set_outcome(row, outcome.terminate_if(self.steps_left[row] == 0));
        }
        Ok(())
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        state.value("steps_left", &mut self.steps_left[row])
    }

    fn set_parameter(&mut self, row: usize, name: &str, value: f64) -> Result<(), EnvError> {
        if name != "length" {
            return Err(format!("there is no parameter `{name}`").into());
        }
        self.lengths[row] = value as u32;
        Ok(())
    }
}

#[test]
fn a_batch_env_is_checked_and_takes_a_parameter_at_each_reset() -> super::Checked {
    assert_eq!(check_env(Countdown), [""; 0]);
    let builder = VecEnv::of(Arc::new(Countdown)).num_envs(3).workers(Some(2));
    let mut envs = builder.parameter("length", 2.0).start()?;
    envs.set_parameter("length", 5.0);
    let actions = Batch::zeros(envs.action_layout(), 3);
    assert_eq!(envs.step(&actions)?.observations.values::<f32>(), [1.0; 3]);
    assert_eq!(envs.step(&actions)?.observations.values::<f32>(), [5.0; 3]);
    assert_eq!(envs.last().episodes.len(), 3);
    Ok(())
}
