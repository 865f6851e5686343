//! Networks whose layers and sizes are chosen at run time. They are made of the engine's own layers.

mod layer;
mod layers;

pub use layer::{Layer, LayerConfig, LayerSpec, Site};
pub use layers::{Linear, Relu, Sigmoid, Tanh};

use std::fmt;

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use crate::Matrix;
use crate::budget::Budget;
use crate::error::Result;

const MOST_LAYERS: usize = 1000;

/// Hidden layers, followed by a linear head.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkSpec {
    /// The hidden layers.
    pub layers: Vec<LayerSpec>,
    /// The width of the head.
    pub outputs: usize,
}

impl NetworkSpec {
    /// These hidden layers, and a head of `outputs` numbers.
    pub fn new(layers: &[LayerSpec], outputs: usize) -> Self {
        Self { layers: layers.to_vec(), outputs }
    }
}

/// Hidden layers of these widths, each followed by `activation`.
pub fn mlp(widths: &[usize], activation: LayerSpec) -> Vec<LayerSpec> {
    widths.iter().flat_map(|&width| [LayerSpec::new(Linear(width)), activation.clone()]).collect()
}

/// Maps `[rows, features]` to `[rows, outputs]`. A clone is independent, and so is a target network.
///
/// Its parameters have the names that PyTorch's `Sequential` gives the same layers and head.
#[derive(Clone)]
pub struct Network {
    spec: NetworkSpec,
    layers: Vec<Box<dyn Layer>>,
    activations_per_row: usize,
}

impl Network {
    /// A layer's errors are named by its position.
    pub(crate) fn build(
        spec: NetworkSpec,
        features: usize,
        device: &AnyDevice,
        budget: &mut Budget,
    ) -> Result<Self> {
        if spec.layers.len() > MOST_LAYERS {
            return Err(SettingError::new("", format!("has over {MOST_LAYERS} layers")).into());
        }
        let mut site = Site::new(device, budget, vec![features]);
        let mut layers = site.build_all(&spec.layers)?;
        layers.push(site.linear(spec.outputs)?);
        Ok(Self { activations_per_row: site.activations_per_row(), spec, layers })
    }

    pub(crate) fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    pub(crate) fn activations_per_row(&self) -> usize {
        self.activations_per_row
    }
}

impl<T: Tape> Module<Matrix<T>> for Network
where
    dyn Layer: Module<Matrix<T>, Output = Matrix<T>, Error = EngineError>,
{
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, features: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.layers.try_forward(features)
    }
}

impl TensorCollection for Network {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.layers.visit(visitor);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.layers.visit_mut(visitor);
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.spec).finish()
    }
}
