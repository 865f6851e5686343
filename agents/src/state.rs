//! Models and optimisers as parts of an agent's state.

use thorndike_engine::prelude::*;
use thorndike_envs::State;

use crate::Learner;
use crate::error::{Error, Result};

/// Far more than any run counts, and small enough that counting on cannot overflow.
const LARGEST_COUNT: u64 = 1 << 60;

/// What an agent's [`State`] can name beyond plain values.
pub trait AgentState: private::Sealed {
    /// Every parameter of a model. One that is not finite is an error, so that a checkpoint of a
    /// broken model never replaces a good one.
    fn model(&mut self, name: &str, model: &mut dyn TensorCollection) -> Result<()>;

    /// What a learner has gathered about the model that it trains.
    fn learner(
        &mut self,
        name: &str,
        learner: &mut Learner,
        model: &dyn TensorCollection,
    ) -> Result<()>;
}

mod private {
    pub trait Sealed {}

    impl Sealed for thorndike_envs::State<'_> {}
}

impl AgentState for State<'_> {
    fn model(&mut self, name: &str, model: &mut dyn TensorCollection) -> Result<()> {
        for named in model.named_parameters_mut() {
            let mut values = named.parameter.values()?;
            finite_array(self, &join(name, &named.name), &mut values)?;
            if self.is_loading() {
                named.parameter.set_values(&values)?;
            }
        }
        Ok(())
    }

    fn learner(
        &mut self,
        name: &str,
        learner: &mut Learner,
        model: &dyn TensorCollection,
    ) -> Result<()> {
        let mut gathered = learner.optimizer.state(model)?;
        count(self, &join(name, "updates"), &mut gathered.updates)?;
        for (moment, values) in &mut gathered.moments {
            // A mean square may overflow to infinity while the weights stay sound.
            self.array(&join(name, moment), values)?;
        }
        if self.is_loading() {
            learner.optimizer.set_state(model, &gathered)?;
        }
        Ok(())
    }
}

/// A parameter's name, within a part whose own name may be empty.
pub(crate) fn join(part: &str, parameter: &str) -> String {
    let dot = if part.is_empty() || parameter.is_empty() { "" } else { "." };
    format!("{part}{dot}{parameter}")
}

pub(crate) fn count(state: &mut State<'_>, name: &str, count: &mut u64) -> Result<()> {
    state.array(name, std::slice::from_mut(count))?;
    check_count(state, name, *count)
}

pub(crate) fn check_count(state: &State<'_>, name: &str, count: u64) -> Result<()> {
    match count {
        ..=LARGEST_COUNT => Ok(()),
        _ => Err(state.refuse(name, format!("{count} is too large a count")).into()),
    }
}

pub(crate) fn finite_array(state: &mut State<'_>, name: &str, values: &mut [f64]) -> Result<()> {
    state.array(name, values)?;
    match values.iter().find(|value| !value.is_finite()) {
        None => Ok(()),
        Some(value) if state.is_loading() => {
            Err(state.refuse(name, format!("it holds {value}")).into())
        }
        Some(&value) => Err(Error::Diverged { what: format!("an entry of `{name}`"), value }),
    }
}
