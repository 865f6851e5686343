//! Batch norm (Ioffe and Szegedy, 2015).

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::FeatureBatchNorm;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::layer::Adapted;
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// Normalises each feature of a vector, or each channel of a grid, and then scales and shifts it.
///
/// In training mode it uses the batch's mean and variance. Otherwise, or while it is frozen, it
/// uses running ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BatchNorm {
    /// The weight of each batch in the running statistics, as in PyTorch; 0.1 by default.
    pub momentum: f64,
}

impl BatchNorm {
    /// A layer with this [`Self::momentum`].
    pub fn with_momentum(momentum: f64) -> Self {
        Self { momentum }
    }
}

impl Default for BatchNorm {
    fn default() -> Self {
        Self::with_momentum(0.1)
    }
}

impl LayerConfig for BatchNorm {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let shares = (Bound::Excluded(0.0), Bound::Included(1.0));
        SettingError::check_range("momentum", self.momentum, shares)?;
        let shape = site.shape().to_vec();
        let (channels, len) = (shape.first().map_or(1, |&it| it), shape.iter().product());
        site.reserve(&[2, channels])?;
        // The running statistics, in f64 at most, in the network and in a policy's copy.
        site.reserve_bytes(&[2, channels, 16])?;
        // The spread mean, the centred values, their squares and the output.
        site.count_activations(&[4, len]);
        site.has_batch_statistics = true;
        site.allocate(len, |site| {
            let mut module = FeatureBatchNorm::new(site.device(), channels)?;
            module.momentum = self.momentum;
            Ok(Box::new(Adapted { module, how: AsChannels { channels } }))
        })
    }

    /// ONNX's default epsilon is the engine's.
    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let [weight, bias, mean, variance] =
            ["weight", "bias", "running_mean", "running_var"].map(|name| graph.parameter(name));
        Ok(Some(graph.op("BatchNormalization", &[x, &weight?, &bias?, &mean?, &variance?])))
    }
}

/// Reads each row as `[channels, cells]`.
#[derive(Clone)]
struct AsChannels {
    channels: usize,
}

type Grids<T> = Tensor<(usize, usize, usize), AnyFloat, AnyDevice, T>;

impl AsChannels {
    fn apply<T: Tape>(
        &self,
        x: Matrix<T>,
        norm: impl FnOnce(Grids<T>) -> Result<Grids<T>, EngineError>,
    ) -> Result<Matrix<T>, EngineError> {
        let (rows, len) = x.shape();
        let grids = x.try_reshape_like(&(rows, self.channels, len / self.channels.max(1)))?;
        norm(grids)?.try_reshape_like(&(rows, len))
    }
}

impl<T: Tape> Module<Matrix<T>>
    for Adapted<FeatureBatchNorm<usize, AnyFloat, AnyDevice>, AsChannels>
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.how.apply(x, |grids| self.module.try_forward(grids))
    }

    fn try_forward_training(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.how.apply(x, |grids| self.module.try_forward_training(grids))
    }
}
