//! A policy as plain data, and back.

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, Mask, SettingError, Space};

use super::outputs::StateValue;
use super::{Policy, limits};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::experience::actions::continuous_columns;
use crate::experience::{Encoder, Features, Frames, Moments};
use crate::network::{Network, NetworkSpec};
use crate::state::join;
use crate::{Greedy, Normalize};

const OBSERVATIONS: &str = "observations";
const RETURNS: &str = "returns";
/// Begins the name of each array that a greedy player does not read.
pub(super) const KEPT: &str = "training.";

/// All of a [`Policy`] but its numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySpec {
    observation_space: Space,
    action_space: Space,
    frame_stack: usize,
    normalize: Normalize,
    network: NetworkSpec,
    greedy: Greedy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<ValueSpec>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    critic_only: Vec<String>,
}

/// The stored form of a [`StateValue`].
#[derive(Clone, Debug, Serialize, Deserialize)]
enum ValueSpec {
    LastOutput,
    Critic { name: String, network: NetworkSpec },
}

/// Some of a [`Policy`]'s numbers, in PyTorch's layout.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredArray {
    /// Such as `0.weight`, or `observations.mean`.
    pub name: String,
    /// The precision that holds the values exactly.
    pub precision: Precision,
    /// The array's dims.
    pub dims: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

impl StoredArray {
    /// An array as it was read from somewhere, for [`Policy::restore`].
    pub fn new(name: String, precision: Precision, dims: Vec<usize>, values: Vec<f64>) -> Self {
        Self { name, precision, dims, values }
    }
}

impl Policy {
    /// The policy's structure, to be stored beside its [`Self::arrays`].
    pub fn spec(&self) -> PolicySpec {
        PolicySpec {
            observation_space: limits::shortened(self.training_observation_layout().space()),
            action_space: limits::shortened(self.action_layout.space()),
            frame_stack: self.encoder.depth(),
            normalize: self.normalize(),
            network: self.network.spec().clone(),
            greedy: self.greedy,
            value: self.value.as_ref().map(|value| match value {
                StateValue::LastOutput => ValueSpec::LastOutput,
                StateValue::Critic { name, network } => {
                    ValueSpec::Critic { name: name.clone(), network: network.spec().clone() }
                }
            }),
            critic_only: self.encoder.critic_only().to_vec(),
        }
    }

    pub(crate) fn normalize(&self) -> Normalize {
        Normalize {
            observations: self.encoder.moments.is_some(),
            rewards: self.return_moments.is_some(),
        }
    }

    /// The policy's numbers: the network's parameters, any running statistics, and what it keeps.
    pub fn arrays(&self) -> Result<Vec<StoredArray>> {
        let mut arrays = arrays_of("", &self.network, self.device.precision())?;
        arrays.extend_from_slice(&self.kept);
        arrays.extend(self.critic_arrays()?);
        for (owner, moments) in
            [(OBSERVATIONS, &self.encoder.moments), (RETURNS, &self.return_moments)]
        {
            arrays.extend(moments.iter().flat_map(Moments::parts).map(|(part, values)| {
                StoredArray {
                    name: format!("{owner}.{part}"),
                    precision: Precision::F64,
                    dims: vec![values.len()],
                    values: values.to_vec(),
                }
            }));
        }
        Ok(arrays)
    }

    fn critic_arrays(&self) -> Result<Vec<StoredArray>> {
        let Some(StateValue::Critic { name, network }) = &self.value else { return Ok(Vec::new()) };
        arrays_of(&format!("{KEPT}{name}"), &**network, self.device.precision())
    }

    /// The arrays of the part that is kept under `name`.
    pub(super) fn kept_part(&self, name: &str) -> Result<Unclaimed> {
        let mut arrays = self.critic_arrays()?;
        arrays.retain(|array| is_kept_under(name, array));
        arrays.extend(self.kept.iter().filter(|array| is_kept_under(name, array)).cloned());
        Ok(Unclaimed(arrays))
    }

    /// The policy that gave this [`Self::spec`] and these [`Self::arrays`].
    pub fn restore(spec: PolicySpec, arrays: Vec<StoredArray>, device: &AnyDevice) -> Result<Self> {
        let invalid = |cause: thorndike_envs::EnvError| Error::Other(cause.to_string());
        // A damaged spec must not be able to ask for much more memory than the arrays have.
        let values: usize = arrays.iter().map(|array| array.values.len()).sum();
        let layout_of =
            |space| Layout::of(limits::in_full(space, values + (1 << 20))?).map_err(invalid);
        let (layout, action_layout) =
            (layout_of(spec.observation_space)?, layout_of(spec.action_space)?);
        Mask::check_fit(&layout, &action_layout).map_err(invalid)?;
        SettingError::check_range("frame_stack", spec.frame_stack, Frames::DEPTHS)?;
        let (outputs, columns) = (spec.network.outputs(), continuous_columns(&action_layout));
        let fits = match spec.greedy {
            Greedy::Values(count) => count > 0 && count.checked_mul(columns.end) == Some(outputs),
            _ => outputs >= columns.end,
        };
        if !fits {
            let space = action_layout.space();
            return Err(Error::Other(format!(
                "its {outputs} outputs do not fit the actions {space}"
            )));
        }

        let (mut kept, arrays): (Vec<_>, _) =
            arrays.into_iter().partition(|array| array.name.starts_with(KEPT));
        kept.sort_by(|a, b| a.name.cmp(&b.name));
        let mut arrays = Unclaimed(arrays);
        let moments = spec
            .normalize
            .observations
            .then(|| arrays.moments(OBSERVATIONS, layout.width::<f32>()));
        let encoder = Encoder::new(&layout, spec.frame_stack, moments.transpose()?)
            .with_critic_only(&spec.critic_only)
            .map_err(|error| Error::Other(error.to_string()))?;
        let return_moments =
            spec.normalize.rewards.then(|| arrays.moments(RETURNS, 1)).transpose()?;
        let mut network =
            build("network", &spec.network, encoder.policy_features(), device, values)?;
        arrays.fill("", &mut network)?;
        let (device, greedy) = (device.clone(), spec.greedy);
        let policy = Self {
            device,
            encoder,
            return_moments,
            kept,
            network,
            value: None,
            greedy,
            action_layout,
        };
        match spec.value {
            Some(ValueSpec::LastOutput) => policy.with_value_head(),
            // A file may have been stripped of what acting does not need.
            Some(ValueSpec::Critic { name, network })
                if policy.kept.iter().any(|array| is_kept_under(&name, array)) =>
            {
                policy.with_kept_critic(&name, &network)
            }
            _ => Ok(policy),
        }
    }

    /// [`Self::with_critic`] for a policy that has only the critic's arrays, as [`Self::keeping`]
    /// stores them under `name`. `spec` says which network they belong to.
    #[doc(hidden)]
    pub fn with_kept_critic(mut self, name: &str, spec: &NetworkSpec) -> Result<Self> {
        let arrays: Vec<_> = self.kept.extract_if(.., |array| is_kept_under(name, array)).collect();
        let values = arrays.iter().map(|array| array.values.len()).sum();
        let mut network = build("critic", spec, self.encoder.features(), &self.device, values)?;
        Unclaimed(arrays).fill(&format!("{KEPT}{name}"), &mut network)?;
        self.value = Some(StateValue::Critic { name: name.into(), network: Box::new(network) });
        self.check_value().map(|()| self)
    }
}

/// A network in evaluation mode, unless it needs much more memory than `values` numbers do.
fn build(
    what: &str,
    spec: &NetworkSpec,
    features: Features,
    device: &AnyDevice,
    values: usize,
) -> Result<Network> {
    let build = |mut budget| Network::build(spec.clone(), features.clone(), device, &mut budget);
    let limit = 128 * values as u64 + (1 << 24);
    let mut network = Budget::with_dry_run(limit, build).map_err(|error| match error {
        Error::Setting(error) => Error::Other(format!("its {what} cannot be built: {error}")),
        other => other,
    })?;
    network.set_training(false);
    Ok(network)
}

fn is_kept_under(name: &str, array: &StoredArray) -> bool {
    let rest = array.name.strip_prefix(KEPT).and_then(|rest| rest.strip_prefix(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub(super) fn arrays_of(
    name: &str,
    part: &dyn TensorCollection,
    precision: Precision,
) -> Result<Vec<StoredArray>> {
    let parameters = part.named_parameters().into_iter().map(|named| {
        let (dims, values) = (named.parameter.dims(), named.parameter.values()?);
        Ok(StoredArray { name: join(name, &named.name), precision, dims, values })
    });
    parameters.collect()
}

/// Arrays that have not been given a place yet.
pub(super) struct Unclaimed(pub Vec<StoredArray>);

impl Unclaimed {
    fn take(&mut self, name: &str, dims: &[usize]) -> Result<Vec<f64>> {
        match self.0.iter().position(|array| array.name == name && array.dims == dims) {
            Some(found) => Ok(self.0.swap_remove(found).values),
            None => Err(Error::Other(format!("no array `{name}` of shape {dims:?} is stored"))),
        }
    }

    fn moments(&mut self, owner: &str, width: usize) -> Result<Moments> {
        let mut part = |part, len| self.take(&format!("{owner}.{part}"), &[len]);
        let (count, mean, variance) =
            (part("count", 1)?, part("mean", width)?, part("variance", width)?);
        if count.iter().chain(&variance).any(|&value| value < 0.0) {
            return Err(Error::Other(format!("`{owner}` has a negative count or variance")));
        }
        Ok(Moments::from_parts(count.iter().sum(), mean, variance))
    }

    /// Sets every parameter of a part, or else none. They must use up the arrays.
    pub fn fill(mut self, name: &str, part: &mut dyn TensorCollection) -> Result<()> {
        let parameters = part.named_parameters_mut();
        let taken = parameters
            .iter()
            .map(|named| self.take(&join(name, &named.name), &named.parameter.dims()));
        let taken: Vec<_> = taken.collect::<Result<_>>()?;
        if let Some(name) = self.0.iter().map(|array| &array.name).min() {
            return Err(Error::Other(format!("the network has no place for the array `{name}`")));
        }
        Ok(parameters
            .into_iter()
            .zip(taken)
            .try_for_each(|(named, values)| named.parameter.set_values(&values))?)
    }
}
