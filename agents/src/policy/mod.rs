//! Everything between a raw observation and a legal action.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::{Batch, Layout, Space};

use crate::Collector;
use crate::budget::Budget;
use crate::collect::{Encoder, Frames, ObservationUpload};
use crate::error::{Error, Result};
use crate::network::{Network, NetworkSpec};

/// A trained, greedy policy. It is a snapshot: further training does not change it.
#[derive(Clone, Debug)]
pub struct Policy {
    device: AnyDevice,
    encoder: Encoder,
    network: Network,
    action_layout: Arc<Layout>,
}

/// All of a [`Policy`] but its numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySpec {
    observation_space: Space,
    action_space: Space,
    network: NetworkSpec,
}

/// Some of a [`Policy`]'s numbers, in PyTorch's layout.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredArray {
    /// Such as `0.weight`.
    pub name: String,
    /// The precision that holds the values exactly.
    pub precision: Precision,
    /// The array's dims.
    pub dims: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

impl Policy {
    /// The policy that takes the action for which `network` gives the highest output.
    /// It fails if a weight is not finite, so a broken policy is never evaluated or saved.
    pub fn new(collector: &Collector, network: &Network) -> Result<Self> {
        let policy = Self {
            device: collector.device.clone(),
            encoder: collector.encoder.clone(),
            network: network.clone(),
            action_layout: collector.action_layout().clone(),
        };
        for StoredArray { name, values, .. } in policy.arrays()? {
            if let Some(&value) = values.iter().find(|value| !value.is_finite()) {
                return Err(Error::Diverged { what: format!("an entry of `{name}`"), value });
            }
        }
        Ok(policy)
    }

    /// One env's observations.
    pub fn observation_layout(&self) -> &Arc<Layout> {
        self.encoder.layout()
    }

    /// One env's actions.
    pub fn action_layout(&self) -> &Arc<Layout> {
        &self.action_layout
    }

    /// Starts playing in `envs` envs at once, each at the start of an episode.
    pub fn player(&self, envs: usize) -> Player<'_> {
        Player {
            policy: self,
            frames: Frames::new(self.observation_layout(), envs, 1, self.encoder.depth()),
            starting: vec![true; envs],
            upload: ObservationUpload::default(),
            actions: Batch::zeros(&self.action_layout, envs),
        }
    }

    /// The policy's structure, to be stored beside its [`Self::arrays`].
    pub fn spec(&self) -> PolicySpec {
        PolicySpec {
            observation_space: self.observation_layout().space().clone(),
            action_space: self.action_layout.space().clone(),
            network: self.network.spec().clone(),
        }
    }

    /// The policy's numbers.
    pub fn arrays(&self) -> Result<Vec<StoredArray>> {
        let precision = self.device.precision();
        let parameters = self.network.named_parameters().into_iter();
        parameters
            .map(|named| {
                let (dims, values) = (named.parameter.dims(), named.parameter.values()?);
                Ok(StoredArray { name: named.name, precision, dims, values })
            })
            .collect()
    }

    /// The policy that gave this [`Self::spec`] and these [`Self::arrays`].
    pub fn restore(spec: PolicySpec, arrays: &[StoredArray], device: &AnyDevice) -> Result<Self> {
        let layout = |space| Layout::of(space).map_err(|error| Error::Other(error.to_string()));
        let encoder = Encoder::new(&layout(spec.observation_space)?);
        let action_layout = layout(spec.action_space)?;
        // A damaged spec must not be able to ask for much more memory than the arrays have.
        let values: usize = arrays.iter().map(|array| array.values.len()).sum();
        let mut budget = Budget::new(1000 * values as u64 + (1 << 24));
        let mut network = Network::build(spec.network, encoder.features(), device, &mut budget)?;

        let parameters = network.named_parameters_mut();
        if parameters.len() != arrays.len() {
            let (expected, found) = (parameters.len(), arrays.len());
            return Err(Error::Other(format!(
                "the policy has {expected} arrays, but {found} are stored"
            )));
        }
        for named in parameters {
            let (name, dims) = (named.name, named.parameter.dims());
            let Some(array) = arrays.iter().find(|array| array.name == name && array.dims == dims)
            else {
                return Err(Error::Other(format!("no array `{name}` of shape {dims:?} is stored")));
            };
            named.parameter.set_values(&array.values)?;
        }
        Ok(Self { device: device.clone(), encoder, network, action_layout })
    }
}

/// A [`Policy`] in play, with what it remembers of each env's episode.
pub struct Player<'a> {
    policy: &'a Policy,
    frames: Frames,
    starting: Vec<bool>,
    upload: ObservationUpload,
    actions: Batch,
}

impl Player<'_> {
    /// The action for each env's raw observation, ready for the env's `step`.
    pub fn act(&mut self, observations: &Batch) -> Result<&Batch> {
        let Policy { device, encoder, network, .. } = self.policy;
        if observations.rows() != self.starting.len() || observations.layout() != encoder.layout() {
            return Err(Error::Other(format!(
                "the policy plays {} envs that observe {}, but was given {} of {}",
                self.starting.len(),
                encoder.layout().space(),
                observations.rows(),
                observations.layout().space()
            )));
        }
        self.frames.push(observations, |env| self.starting[env]);
        self.starting.fill(false);
        let observations = self.upload.send_newest(encoder, &self.frames, device)?;
        let outputs = network.try_forward(observations.features)?;
        crate::action::greedy(&outputs, &mut self.actions)?;
        Ok(&self.actions)
    }

    /// Says that this env's next observation starts a new episode.
    pub fn restart(&mut self, env: usize) {
        self.starting[env] = true;
    }
}

impl fmt::Debug for Player<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Player").field("policy", self.policy).finish_non_exhaustive()
    }
}
