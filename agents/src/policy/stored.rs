//! A policy as plain data, and back.

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::*;
use thorndike_envs::{Layout, Mask, SettingError, Space};

use super::{Policy, limits};
use crate::actions::continuous_columns;
use crate::budget::Budget;
use crate::collect::{Encoder, Frames, Moments};
use crate::error::{Error, Result};
use crate::network::{Network, NetworkSpec};
use crate::state::join;
use crate::{Greedy, Normalize};

const OBSERVATIONS: &str = "observations";
const RETURNS: &str = "returns";
/// Begins the name of each array that only fine-tuning reads.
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
            observation_space: limits::shortened(self.observation_layout().space()),
            action_space: limits::shortened(self.action_layout.space()),
            frame_stack: self.encoder.depth(),
            normalize: self.normalize(),
            network: self.network.spec().clone(),
            greedy: self.greedy,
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

    /// The policy that gave this [`Self::spec`] and these [`Self::arrays`].
    pub fn restore(spec: PolicySpec, arrays: Vec<StoredArray>, device: &AnyDevice) -> Result<Self> {
        let invalid = |cause: thorndike_envs::EnvError| Error::Other(cause.to_string());
        // A damaged spec must not be able to ask for much more memory than the arrays have.
        let values: usize = arrays.iter().map(|array| array.values.len()).sum();
        let limit = 128 * values as u64 + (1 << 24);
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
        let encoder = Encoder::new(&layout, spec.frame_stack, moments.transpose()?);
        let return_moments =
            spec.normalize.rewards.then(|| arrays.moments(RETURNS, 1)).transpose()?;
        let build = |mut budget| {
            Network::build(spec.network.clone(), encoder.features(), device, &mut budget)
        };
        let mut network = Budget::rehearsed(limit, build).map_err(|error| match error {
            Error::Setting(error) => Error::Other(format!("its network cannot be built: {error}")),
            other => other,
        })?;
        arrays.fill("", &mut network)?;
        network.set_training(false);
        Ok(Self {
            device: device.clone(),
            encoder,
            return_moments,
            kept,
            network,
            greedy: spec.greedy,
            action_layout,
        })
    }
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
