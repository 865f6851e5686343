//! Each row of a batch as an env of its own, so that any wrapper can go around it.

use std::cell::RefCell;
use std::rc::Rc;

use super::{BatchContext, BatchEnv, Copies};
use crate::{
    Batch, Context, Env, EnvError, Frame, Layout, Outcome, Rng, Row, SettingError, Space, State,
    StateError, Steps,
};

#[derive(Clone)]
pub(super) struct SharedBatch(Rc<RefCell<Inner>>);

struct Inner {
    batch: Box<dyn BatchEnv>,
    first: usize,
    /// What the batch writes into. A row's results are copied out when its env is called.
    steps: Steps,
    actions: Batch,
    /// A row's generator is swapped in for the length of a call.
    rngs: Vec<Rng>,
    /// The rows whose next call has been made already, together with the others'.
    is_ahead: Vec<bool>,
    /// Why the whole batch is lost.
    lost: Option<String>,
}

impl SharedBatch {
    pub fn new(batch: Box<dyn BatchEnv>, copies: &Copies) -> Result<Self, SettingError> {
        let [observations, actions] =
            Layout::of_env(batch.observation_space(), batch.action_space())?;
        let rows = copies.count();
        Ok(Self(Rc::new(RefCell::new(Inner {
            batch,
            first: copies.envs.start,
            steps: Steps::new(&observations, rows),
            actions: Batch::zeros(&actions, rows),
            rngs: vec![Rng::stream(0, "", 0); rows],
            is_ahead: vec![false; rows],
            lost: None,
        }))))
    }

    pub fn row(&self, row: usize) -> Box<dyn Env> {
        Box::new(RowEnv { shared: self.clone(), row })
    }

    pub fn is_lockstep(&self) -> bool {
        self.0.borrow().batch.is_lockstep()
    }

    pub fn remake(&self, row: usize, copies: &Copies) -> Result<bool, EnvError> {
        self.0.borrow_mut().batch.remake(row, copies)
    }

    /// Takes the next step of all these rows in one call. Their wrappers must pass actions on.
    pub fn step_ahead(
        &self,
        rows: &[usize],
        actions: &Batch,
        outer: &mut BatchContext<'_>,
    ) -> Result<(), EnvError> {
        let Inner { batch, first, steps, is_ahead, .. } = &mut *self.0.borrow_mut();
        steps.clear_reports();
        for &row in rows {
            (steps.outcomes[row], is_ahead[row]) = (outer.outcome(row), true);
        }
        let mut context = BatchContext { first: *first, rngs: outer.rngs, steps };
        batch.step(rows, actions, &mut context)?;
        steps.infos.sort_by_key(|info| info.env);
        Ok(())
    }

    /// After a call to a row's outermost wrapper, passes on what a wrapper cannot.
    pub fn finish_row(&self, row: usize, outer: &mut BatchContext<'_>) -> Result<(), EnvError> {
        let inner = &mut *self.0.borrow_mut();
        inner.is_ahead[row] = false;
        if std::mem::take(&mut inner.steps.waiting[row]) {
            outer.wait(row);
        }
        inner.lost.as_deref().map_or(Ok(()), |cause| Err(cause.into()))
    }
}

impl Inner {
    /// Resets a row or, given an action, steps it.
    fn advance(
        &mut self,
        row: usize,
        action: Option<Row<'_>>,
        outer: &mut Context<'_>,
    ) -> Result<Outcome, EnvError> {
        let Self { batch, first, steps, actions, rngs, is_ahead, lost } = self;
        let env = *first + row;
        let take_failure = |steps: &mut Steps| {
            let at = steps.failures.iter().position(|failure| failure.0 == env);
            at.map_or(Ok(()), |at| Err(steps.failures.swap_remove(at).1))
        };
        let reported = if std::mem::take(&mut is_ahead[row]) {
            let [start, end] =
                [env, env + 1].map(|env| steps.infos.partition_point(|info| info.env < env));
            start..end
        } else {
            if action.is_some() && batch.is_lockstep() && rngs.len() > 1 {
                return Err("a wrapper stepped one copy, but the env steps all at once".into());
            }
            let earlier = steps.infos.len();
            steps.outcomes[row] = Outcome::UNWRITTEN;
            std::mem::swap(&mut rngs[row], outer.rng());
            let mut context = BatchContext { first: *first, rngs, steps };
            let result = match action {
                Some(action) => {
                    actions.set_row(row, action);
                    batch.step(&[row], actions, &mut context)
                }
                None => batch.reset(&[row], &mut context),
            };
            std::mem::swap(&mut rngs[row], outer.rng());
            result.inspect_err(|cause| *lost = Some(cause.to_string()))?;
            // These must not stay among the sorted ones of the rows that are ahead.
            steps.infos.drain(earlier..).for_each(|info| outer.info(info.name, info.value));
            0..0
        };
        take_failure(steps)?;
        for info in &mut steps.infos[reported] {
            outer.info(std::mem::take(&mut info.name), info.value);
        }
        outer.observe_row(steps.observations.row(row))?;
        Ok(steps.outcomes[row])
    }
}

struct RowEnv {
    shared: SharedBatch,
    row: usize,
}

impl Env for RowEnv {
    fn observation_space(&self) -> Space {
        self.shared.0.borrow().batch.observation_space()
    }

    fn action_space(&self) -> Space {
        self.shared.0.borrow().batch.action_space()
    }

    fn reset(&mut self, context: &mut Context<'_>) -> Result<(), EnvError> {
        self.shared.0.borrow_mut().advance(self.row, None, context).map(drop)
    }

    fn step(&mut self, action: Row<'_>, context: &mut Context<'_>) -> Result<Outcome, EnvError> {
        self.shared.0.borrow_mut().advance(self.row, Some(action), context)
    }

    fn time_limit(&self) -> Option<u64> {
        self.shared.0.borrow().batch.time_limit()
    }

    fn state(&mut self, state: &mut State<'_>) -> Result<(), StateError> {
        self.shared.0.borrow_mut().batch.state(self.row, state)
    }

    fn set_parameter(&mut self, name: &str, value: f64) -> Result<(), EnvError> {
        self.shared.0.borrow_mut().batch.set_parameter(self.row, name, value)
    }

    fn passes_actions_on(&self) -> bool {
        true
    }

    fn compute_reward(
        &mut self,
        achieved: &Batch,
        desired: &Batch,
    ) -> Result<Vec<Outcome>, EnvError> {
        self.shared.0.borrow_mut().batch.compute_reward(achieved, desired)
    }

    fn render(&mut self) -> Result<Option<Frame>, EnvError> {
        self.shared.0.borrow_mut().batch.render(self.row)
    }
}
