//! Everything between a raw observation and a legal action.

mod limits;
mod player;
mod sampling;
mod start;
mod stored;

pub use player::Player;
pub(crate) use start::Start;
pub use stored::{PolicySpec, StoredArray};

use std::sync::Arc;

use thorndike_engine::prelude::*;
use thorndike_envs::Layout;

use crate::collect::{Encoder, Moments};
use crate::error::{Error, Result};
use crate::network::Network;
use crate::{Collector, Greedy};

const STEPS: &str = "training.steps";

/// A trained, greedy policy: frame stacking, normalisation, the network with its memory, masks and
/// the scaling of actions. It is a snapshot, which neither further training nor playing changes.
#[derive(Clone, Debug)]
pub struct Policy {
    device: AnyDevice,
    pub(crate) encoder: Encoder,
    /// Acting has no use for these, but fine-tuning does.
    pub(crate) return_moments: Option<Moments>,
    /// Likewise: other parts that the agent trained, such as its critics.
    kept: Vec<StoredArray>,
    network: Network,
    pub(crate) greedy: Greedy,
    action_layout: Arc<Layout>,
}

impl Policy {
    /// The policy that acts on `network`'s outputs as `greedy` says, with its noise off.
    /// It fails if a weight is not finite, so a broken policy is never evaluated or saved.
    pub fn new(collector: &Collector, network: &Network, greedy: Greedy) -> Result<Self> {
        let mut policy = Self {
            device: collector.device.clone(),
            encoder: collector.encoder.clone(),
            return_moments: collector.reward_scale.as_ref().map(|scale| scale.moments.clone()),
            kept: Vec::new(),
            network: network.clone(),
            greedy,
            action_layout: collector.action_layout().clone(),
        };
        policy.network.set_noise(None)?;
        policy.network.set_training(false);
        check_finite(&policy.arrays()?)?;
        Ok(policy)
    }

    /// Stores another trained part with the policy, for [`Setup::restore`](crate::Setup::restore)
    /// to give back when a run starts from it.
    pub fn keeping(mut self, name: &str, part: &dyn TensorCollection) -> Result<Self> {
        let arrays =
            stored::arrays_of(&format!("{}{name}", stored::KEPT), part, self.device.precision())?;
        check_finite(&arrays)?;
        self.kept.extend(arrays);
        Ok(self)
    }

    /// The env steps that it was trained for. They are kept only if the run has env parameters,
    /// so that it can be scored with the values that it had reached.
    pub fn steps(&self) -> Option<u64> {
        let kept = self.kept.iter().find(|array| array.name == STEPS)?;
        kept.values.first().map(|&steps| steps as u64)
    }

    pub(crate) fn keep_steps(&mut self, steps: u64) {
        self.kept.push(StoredArray::new(STEPS.into(), Precision::F64, vec![1], vec![steps as f64]));
    }

    /// One env's observations.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.encoder.layout()
    }

    /// One env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        &self.action_layout
    }

    /// The network, whose parameters can be walked.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Starts playing in `envs` envs at once, each at the start of an episode.
    pub fn player(&self, envs: usize) -> Player<'_> {
        Player::new(self, envs)
    }
}

fn check_finite(arrays: &[StoredArray]) -> Result<()> {
    for StoredArray { name, values, .. } in arrays {
        if let Some(&value) = values.iter().find(|value| !value.is_finite()) {
            return Err(Error::Diverged { what: format!("an entry of `{name}`"), value });
        }
    }
    Ok(())
}
