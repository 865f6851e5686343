//! Drawing a policy's actions, in place of taking the greedy ones.

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng};

use super::Policy;
use super::stored::KEPT;
use crate::error::{Error, Result};
use crate::experience::actions::continuous_columns;
use crate::{Distribution, Greedy, Matrix, Observations, SquashedGaussian};

pub(super) struct Sampler {
    /// Without one, the outputs are those of a squashed Gaussian.
    distribution: Option<Distribution>,
    rng: Rng,
}

/// Where the standard deviations of continuous actions come from.
#[derive(Clone)]
pub(super) enum Spread {
    /// Their logarithms, which are the same for every observation.
    Fixed(Vec<f64>),
    /// Their logarithms follow the means among the outputs.
    Squashed,
}

impl Policy {
    /// `None` for a squashed Gaussian.
    fn distribution(&self) -> Result<Option<Distribution>> {
        let refuse = |reason| Error::Other(format!("the policy has no distribution: {reason}"));
        match self.greedy {
            Greedy::Values(_) => Err(refuse("its outputs are action values")),
            Greedy::Squashed => {
                let columns = continuous_columns(&self.action_layout);
                if columns.start > 0 || self.network.spec().outputs() < 2 * columns.end {
                    return Err(refuse("its outputs have no standard deviations"));
                }
                Ok(None)
            }
            Greedy::Mode => {
                let mut distribution = Distribution::new(&self.action_layout, 1.0, &self.device)?;
                let lack = "its agent did not keep standard deviations with it, as `distribution`";
                let kept = self.kept_part("distribution")?;
                kept.fill(&format!("{KEPT}distribution"), &mut distribution)
                    .map_err(|_| refuse(lack))?;
                Ok(Some(distribution))
            }
        }
    }

    pub(super) fn spread(&self) -> Result<Spread> {
        let Some(distribution) = self.distribution()? else { return Ok(Spread::Squashed) };
        let log_std = distribution.named_parameters().pop().map(|named| named.parameter.values());
        Ok(Spread::Fixed(log_std.transpose()?.unwrap_or_default()))
    }
}

impl Sampler {
    pub fn new(policy: &Policy, rng: Rng) -> Result<Self> {
        Ok(Self { distribution: policy.distribution()?, rng })
    }

    /// Writes an action for each row of `outputs`, on the agent's scale.
    pub fn draw(
        &mut self,
        outputs: &Matrix,
        observations: &Observations,
        actions: &mut Batch,
        device: &AnyDevice,
    ) -> Result<()> {
        if let Some(distribution) = &self.distribution {
            return distribution.sample(outputs, observations, &mut self.rng, actions).map(drop);
        }
        let shape = (actions.rows(), actions.layout().width::<f32>());
        let mut noise = vec![0.0; shape.0 * shape.1];
        self.rng.fill_normal(&mut noise);
        let drawn =
            SquashedGaussian::new(outputs, device.try_tensor_from_slice(&noise, shape)?)?.actions;
        for (action, value) in actions.values_mut::<f32>().iter_mut().zip(drawn.as_vec()) {
            *action = value as f32;
        }
        Ok(())
    }
}
