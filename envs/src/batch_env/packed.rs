//! A batch of small envs of one type, side by side in memory and stepped by one loop with no
//! dynamic call. The classic-control envs are made this way.

use std::sync::Arc;

use super::{BatchContext, BatchEnv, Copies};
use crate::{Batch, Env, EnvConfig, EnvError, Frame, SettingError, Space, State, StateError};

pub(crate) struct Packed {
    envs: Box<dyn Envs>,
    /// Makes the same envs one by one.
    config: Arc<dyn EnvConfig>,
}

/// A `Vec` of envs, whatever their type.
trait Envs {
    fn first(&self) -> &dyn Env;
    fn at(&mut self, row: usize) -> &mut dyn Env;
    fn step(&mut self, rows: &[usize], actions: &Batch, context: &mut BatchContext<'_>);
}

impl<E: Env> Envs for Vec<E> {
    fn first(&self) -> &dyn Env {
        &self[0]
    }

    fn at(&mut self, row: usize) -> &mut dyn Env {
        &mut self[row]
    }

    fn step(&mut self, rows: &[usize], actions: &Batch, context: &mut BatchContext<'_>) {
        for &row in rows {
            match self[row].step(actions.row(row), &mut context.row(row)) {
                Ok(outcome) => context.set_outcome(row, outcome),
                Err(cause) => context.fail(row, cause),
            }
        }
    }
}

impl Packed {
    /// `make` must give what `config` builds. Its envs always write their whole observation.
    pub fn boxed<E: Env + 'static>(
        config: Arc<dyn EnvConfig>,
        copies: &Copies,
        make: impl Fn() -> E,
    ) -> Box<dyn BatchEnv> {
        let envs: Vec<_> = (0..copies.count()).map(|_| make()).collect();
        Box::new(Self { envs: Box::new(envs), config })
    }

    /// The same envs, each in a box that a wrapper can take.
    pub fn unpacked(&self, copies: &Copies) -> Result<Box<dyn BatchEnv>, SettingError> {
        let config = Arc::clone(&self.config);
        copies.each(move |_| config.build())
    }
}

impl BatchEnv for Packed {
    fn observation_space(&self) -> Space {
        self.envs.first().observation_space()
    }

    fn action_space(&self) -> Space {
        self.envs.first().action_space()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        rows.iter().try_for_each(|&row| self.envs.at(row).reset(&mut context.row(row)))
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        self.envs.step(rows, actions, context);
        Ok(())
    }

    fn time_limit(&self) -> Option<u64> {
        self.envs.first().time_limit()
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        self.envs.at(row).state(state)
    }

    fn render(&mut self, row: usize) -> Result<Option<Frame>, EnvError> {
        self.envs.at(row).render()
    }
}
