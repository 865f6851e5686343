//! What an agent was built of.

use thorndike_envs::Space;

use super::Setup;
use crate::network::LayerSummary;

/// What an agent was built of, and the memory that it will come to need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// One env's observations.
    pub observations: Space,
    /// One env's actions.
    pub actions: Space,
    /// Each network that is trained.
    pub networks: Vec<NetworkSummary>,
    /// The bytes of the replay or the rollout, once it is full.
    pub buffer_bytes: u64,
    /// The most bytes that the process may need, leaving out what an env holds beyond a few numbers.
    pub total_bytes: u64,
    /// The part of `total_bytes` that is needed only if every step is truncated, and so has its
    /// final observation kept.
    pub final_observation_bytes: u64,
    /// The part of `total_bytes` that is certain to be needed.
    pub certain_bytes: u64,
}

/// One network of a [`Plan`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkSummary {
    /// The agent's setting that lists its layers.
    pub field: String,
    /// Those layers, and then its head.
    pub layers: Vec<LayerSummary>,
}

impl Setup {
    pub(crate) fn plan(&self) -> Plan {
        Plan {
            observations: self.encoder.layout().space().clone(),
            actions: self.action_layout.space().clone(),
            networks: self.networks.clone(),
            buffer_bytes: self.buffer_bytes[0],
            total_bytes: self.budget.at_most(),
            final_observation_bytes: self.buffer_bytes[1],
            certain_bytes: self.budget.reserved(),
        }
    }
}
