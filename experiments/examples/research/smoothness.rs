//! An extra loss: the temporal smoothness term of CAPS (Mysore et al., 2021). It keeps the actor's
//! outputs for one observation near those for the next.

use serde::{Deserialize, Serialize};
use thorndike::agents::*;
use thorndike::engine::prelude::*;
use thorndike::envs::{SettingError, State};

#[derive(Serialize, Deserialize)]
pub struct Smoothness {
    pub coef: f64,
}

struct Penalty {
    coef: f64,
    batch: Option<Transitions>,
}

impl ExtraLossConfig for Smoothness {
    fn build(&self, _: &mut Setup) -> Result<Box<dyn ExtraLoss>, Error> {
        SettingError::check_range("coef", self.coef, 0.0..=1e6)?;
        Ok(Box::new(Penalty { coef: self.coef, batch: None }))
    }
}

impl ExtraLoss for Penalty {
    fn prepare(&mut self, context: &mut ExtraContext<'_>) -> Result<(), Error> {
        self.batch = Some(context.collector.transitions(context.positions, 1)?);
        Ok(())
    }

    fn losses(&self, pass: &ActorPass<'_>) -> Result<Vector<OwnedTape>, Error> {
        let steps = self.batch.as_ref().expect("`prepare` comes first").rows(pass.rows.clone())?;
        let next = pass.actor.try_forward(steps.next_observations.features.taped())?;
        let change = (next - pass.outputs.clone()).square().sum::<_, Axis<1>>();
        // The discount is 0 where the episode terminated, and there is no next observation.
        Ok(change * steps.discounts * self.coef)
    }

    /// Nothing outlasts an update.
    fn state(&mut self, _: &mut State<'_>) -> Result<(), Error> {
        Ok(())
    }
}
