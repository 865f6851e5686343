//! A batch that loops over one env for each row.

use std::any::Any;

use super::shared::SharedBatch;
use super::watchdog::catching_panics;
use super::{BatchContext, BatchEnv, Copies, Packed};
use crate::{Batch, Env, EnvError, Frame, Layout, Outcome, SettingError, Space, State, StateError};

/// Makes the env of the one copy that it is given.
type Make = Box<dyn Fn(&Copies) -> Result<Box<dyn Env>, SettingError>>;

pub(crate) struct Rows {
    envs: Vec<Box<dyn Env>>,
    make: Make,
    copies: Copies,
    /// The batch that the envs are rows of, if they are wrappers around one.
    inner: Option<SharedBatch>,
}

impl Rows {
    pub(super) fn new(
        copies: &Copies,
        make: Make,
        inner: Option<SharedBatch>,
    ) -> Result<Self, SettingError> {
        let mut envs = Vec::with_capacity(copies.count());
        let mut first = None;
        for row in 0..copies.count() {
            copies.watchdog.blame(copies.envs.start + row);
            let env = make(&copies.only(row))?;
            let layouts = Layout::of_env(env.observation_space(), env.action_space())?;
            Layout::check_alike(first.get_or_insert_with(|| layouts.clone()), &layouts)?;
            envs.push(env);
        }
        Ok(Self { envs, make, copies: copies.clone(), inner })
    }

    /// Whether each row is an env of its own, so that a batch form of a wrapper would gain nothing.
    pub fn is_plain(batch: &dyn BatchEnv) -> bool {
        let batch: &dyn Any = batch;
        batch.is::<Packed>()
            || batch.downcast_ref::<Self>().is_some_and(|rows| rows.inner.is_none())
    }

    /// Puts a wrapper around each row of any batch.
    pub fn wrap(
        batch: Box<dyn BatchEnv>,
        copies: &Copies,
        wrap: impl Fn(Box<dyn Env>) -> Result<Box<dyn Env>, SettingError> + 'static,
    ) -> Result<Box<dyn BatchEnv>, SettingError> {
        let unpacked = (&*batch as &dyn Any).downcast_ref().map(|it: &Packed| it.unpacked(copies));
        let batch = unpacked.unwrap_or(Ok(batch))?;
        let mut rows = if (&*batch as &dyn Any).is::<Self>() {
            *(batch as Box<dyn Any>).downcast::<Self>().expect("its type was just checked")
        } else {
            let (inner, first) = (SharedBatch::new(batch, copies)?, copies.envs.start);
            let source = inner.clone();
            let make = move |copy: &Copies| Ok(source.row(copy.envs.start - first));
            Self::new(copies, Box::new(make), Some(inner))?
        };
        rows.envs = rows.envs.into_iter().map(&wrap).collect::<Result<_, _>>()?;
        if rows.is_lockstep() && !rows.envs[0].passes_actions_on() {
            return Err(SettingError::new(
                "",
                "the env steps all of its copies at once, so it takes only wrappers whose \
                 `passes_actions_on` is true",
            ));
        }
        let make = rows.make;
        Ok(Box::new(Self { make: Box::new(move |copy| wrap(make(copy)?)), ..rows }))
    }

    /// Calls one env. Its error or panic is a fault of its row, unless the batch beneath is lost.
    #[inline(always)]
    fn call(
        &mut self,
        row: usize,
        context: &mut BatchContext<'_>,
        call: impl FnOnce(&mut dyn Env, &mut BatchContext<'_>) -> Result<(), EnvError>,
    ) -> Result<(), EnvError> {
        self.copies.set_active_row(row);
        let result = catching_panics(|| call(&mut *self.envs[row], context)).flatten();
        if let Some(inner) = &self.inner {
            inner.finish_row(row, context)?;
        }
        result.unwrap_or_else(|cause| context.fail(row, cause));
        Ok(())
    }

    fn reset_row(&mut self, row: usize, context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        self.call(row, context, |env, context| {
            let mut own = context.row(row);
            env.reset(&mut own).and_then(|()| own.check_written())
        })
    }
}

impl BatchEnv for Rows {
    fn observation_space(&self) -> Space {
        self.envs[0].observation_space()
    }

    fn action_space(&self) -> Space {
        self.envs[0].action_space()
    }

    fn reset(&mut self, rows: &[usize], context: &mut BatchContext<'_>) -> Result<(), EnvError> {
        rows.iter().try_for_each(|&row| self.reset_row(row, context))
    }

    fn step(
        &mut self,
        rows: &[usize],
        actions: &Batch,
        context: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        if let Some(inner) = self.inner.as_ref().filter(|_| self.envs[0].passes_actions_on()) {
            inner.step_ahead(rows, actions, context)?;
        }
        for &row in rows {
            // To a wrapper, the step that ends a wait is the reset.
            if context.outcome(row).idle {
                self.reset_row(row, context)?;
                continue;
            }
            self.call(row, context, |env, context| {
                let mut own = context.row(row);
                let outcome = env.step(actions.row(row), &mut own)?;
                if !outcome.terminated {
                    own.check_written()?;
                }
                context.set_outcome(row, outcome);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn is_lockstep(&self) -> bool {
        self.inner.as_ref().is_some_and(SharedBatch::is_lockstep)
    }

    fn time_limit(&self) -> Option<u64> {
        self.envs[0].time_limit()
    }

    fn state(&mut self, row: usize, state: &mut State<'_>) -> Result<(), StateError> {
        self.envs[row].state(state)
    }

    fn set_parameter(&mut self, row: usize, name: &str, value: f64) -> Result<(), EnvError> {
        self.envs[row].set_parameter(name, value)
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.envs[0].compute_reward(achieved, desired)
    }

    fn render(&mut self, row: usize) -> Result<Option<Frame>, EnvError> {
        self.envs[row].render()
    }

    fn remake(&mut self, row: usize, copies: &Copies) -> Result<bool, EnvError> {
        if let Some(inner) = &self.inner
            && !inner.remake(row, copies)?
        {
            return Ok(false);
        }
        // The old copy goes first, since it may hold what only one can.
        drop(self.envs.remove(row));
        self.envs.insert(row, (self.make)(&copies.only(row))?);
        Ok(true)
    }
}
