//! Models and optimisers as parts of an agent's state.

use thorndike_engine::prelude::*;
use thorndike_envs::State;

use crate::Learner;
use crate::error::Result;
use crate::state::{changed, count, finite_array, join};

/// What an agent's [`State`] can name beyond plain values.
pub trait AgentState: private::Sealed {
    /// Every parameter of a model. One that is not finite is an error, so that a checkpoint of a
    /// broken model never replaces a good one.
    fn model(&mut self, name: &str, model: &mut dyn TensorCollection) -> Result<()>;

    /// A learner's optimiser state, for the model that it trains. Its settings may differ from
    /// those that were saved, but its kind may not.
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
        check_optimizer_kind(self, name, &learner.field, &gathered)?;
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

/// Refuses the moments of another kind of optimiser, which the setting `field` chose.
fn check_optimizer_kind(
    state: &State<'_>,
    name: &str,
    field: &str,
    own: &OptimizerState,
) -> Result<()> {
    /// Each kind, with a moment that no later one has.
    const KINDS: [(&str, &str); 3] =
        [("Adam", "variance"), ("RmsProp", "square"), ("Sgd", "velocity")];
    let first = own.moments.first().and_then(|(moment, _)| moment.rsplit_once('.'));
    let Some((parameter, _)) = first.filter(|_| state.is_loading()) else { return Ok(()) };
    let kind = |has: &dyn Fn(&str) -> bool| {
        KINDS.iter().find(|(_, moment)| has(&format!("{parameter}.{moment}"))).map(|kind| kind.0)
    };
    let now = kind(&|moment| own.moments.iter().any(|(own, _)| own == moment));
    match now.zip(kind(&|moment| state.has(&join(name, moment)))) {
        Some((now, saved)) if now != saved => Err(changed(field, now, saved).into()),
        _ => Ok(()),
    }
}
