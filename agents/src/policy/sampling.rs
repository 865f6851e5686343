//! Drawing a policy's actions, in place of taking the greedy ones.

use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Rng};

use super::Policy;
use super::stored::{KEPT, Unclaimed};
use crate::actions::continuous_columns;
use crate::error::{Error, Result};
use crate::sac::squashed::Squashed;
use crate::{Distribution, Greedy, Matrix, Observations};

pub(super) struct Sampler {
    /// Without one, the outputs are those of a squashed Gaussian.
    distribution: Option<Distribution>,
    rng: Rng,
}

impl Sampler {
    pub fn new(policy: &Policy, rng: Rng) -> Result<Self> {
        let layout = policy.action_layout();
        let refuse = |reason| Error::Other(format!("the policy has no distribution: {reason}"));
        let distribution =
            match policy.greedy {
                Greedy::Values(_) => return Err(refuse("its outputs are action values")),
                Greedy::Squashed => {
                    let (columns, outputs) =
                        (continuous_columns(layout), policy.network.spec().outputs());
                    if columns.start > 0 || outputs < 2 * columns.end {
                        return Err(refuse("its outputs have no standard deviations"));
                    }
                    None
                }
                Greedy::Mode => {
                    let mut distribution = Distribution::new(layout, 1.0, &policy.device)?;
                    let name = format!("{KEPT}distribution");
                    let kept = policy.kept.iter().filter(|array| array.name.starts_with(&name));
                    Unclaimed(kept.cloned().collect()).fill(&name, &mut distribution).map_err(|_| {
                    refuse("its agent did not keep standard deviations with it, as `distribution`")
                })?;
                    Some(distribution)
                }
            };
        Ok(Self { distribution, rng })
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
        let drawn = Squashed::draw(outputs, device.try_tensor_from_slice(&noise, shape)?).actions;
        for (action, value) in actions.values_mut::<f32>().iter_mut().zip(drawn.as_vec()) {
            *action = value as f32;
        }
        Ok(())
    }
}
