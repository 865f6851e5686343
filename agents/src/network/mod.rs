//! Networks whose layers and sizes are chosen at run time. They are made of the engine's own layers.

mod conv;
mod dueling;
mod layer;
mod layers;
mod noisy;
mod orthogonal;
mod pool;
mod recurrent;
mod residual;
mod site;
mod spec;
mod window;

pub use conv::{Conv, Flatten};
pub use layer::{Layer, LayerConfig, LayerSpec, RowModule, Runs};
pub use layers::{Gelu, LayerNorm, Linear, Relu, Sigmoid, Tanh};
pub use pool::{AvgPool, MaxPool};
pub use recurrent::{Gru, Lstm, Memory, Unrolled};
pub use residual::Residual;
pub use site::Site;
pub use spec::NetworkSpec;

use std::fmt;
use std::sync::Arc;

use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::{Rng, SettingError};

use crate::Matrix;
use crate::budget::Budget;
use crate::collect::Features;
use crate::error::Result;
use crate::onnx::{Graph, Value};

const MOST_LAYERS: usize = 1000;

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
    stages: Vec<Stage>,
    activations_per_row: usize,
    summary: Arc<[LayerSummary]>,
}

/// One layer of a network, as a table would show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerSummary {
    /// The name that it is registered under, or `head`.
    pub name: &'static str,
    /// The shape of one item of its output.
    pub shape: Vec<usize>,
    /// How many numbers it learns.
    pub parameters: usize,
}

/// Consecutive layers that are applied in one way.
#[derive(Clone)]
struct Stage {
    layers: Vec<Box<dyn Layer>>,
    wiring: Wiring,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wiring {
    WholeRow,
    /// The layers see only this many leading columns. The rest are appended to their output.
    Pixels(usize),
    /// One layer, which maps a row and its state to the next state. That begins with its output.
    Recurrent {
        state: usize,
        output: usize,
    },
}

impl Network {
    /// A layer's errors are named by its position.
    pub(crate) fn build(
        spec: NetworkSpec,
        features: Features,
        device: &AnyDevice,
        budget: &mut Budget,
    ) -> Result<Self> {
        if spec.layers.len() > MOST_LAYERS {
            return Err(SettingError::new("", format!("has over {MOST_LAYERS} layers")).into());
        }
        let mut site = Site::new(&spec, features, device, budget);
        let (mut stages, mut summary) = (Vec::<Stage>::new(), Vec::new());
        for index in 0..=spec.layers.len() {
            let layer = match spec.layers.get(index) {
                Some(layer) => layer.build(&mut site).map_err(|error| error.within(index))?,
                None => site.head()?,
            };
            let name = spec.layers.get(index).map_or("head", LayerSpec::name);
            summary.push(site.summarize(name, &*layer));
            let wiring = site.take_wiring();
            match stages.last_mut() {
                Some(stage)
                    if stage.wiring == wiring && !matches!(wiring, Wiring::Recurrent { .. }) =>
                {
                    stage.layers.push(layer)
                }
                _ => stages.push(Stage { layers: vec![layer], wiring }),
            }
        }
        Ok(Self {
            activations_per_row: site.activations_per_row(),
            spec,
            stages,
            summary: summary.into(),
        })
    }

    /// The numbers that it remembers for each env; 0 if it has no recurrent layer.
    pub fn memory_len(&self) -> usize {
        self.stages
            .iter()
            .map(|stage| if let Wiring::Recurrent { state, .. } = stage.wiring { state } else { 0 })
            .sum()
    }

    /// Runs several sequences at once, from what it remembers of each.
    ///
    /// `features` is time-major: a row for each sequence, then their next rows, and so on.
    pub fn forward_sequences<T: Runs>(
        &self,
        features: Matrix<T>,
        memory: &Memory,
    ) -> Result<Unrolled<T>, EngineError> {
        let (mut x, mut remembered, mut column) = (features, memory.start.try_columns(0..0)?, 0);
        for stage in &self.stages {
            x = match stage.wiring {
                Wiring::Recurrent { state, output } => {
                    let (outputs, last) =
                        memory.unroll(&stage.layers, x, column..column + state, output)?;
                    remembered = remembered.try_concat_columns(last)?;
                    column += state;
                    outputs
                }
                _ => stage.forward(x)?,
            };
        }
        Ok(Unrolled { outputs: x, memory: remembered })
    }

    /// Draws new noise for its noisy layers or, with `None`, switches it off.
    pub fn set_noise(&mut self, mut rng: Option<&mut Rng>) -> Result<()> {
        let mut layers = self.stages.iter_mut().flat_map(|stage| &mut stage.layers);
        layers.try_for_each(|layer| layer.set_noise(rng.as_deref_mut()))
    }

    pub(crate) fn export(&self, graph: &mut Graph, features: &Value) -> Result<Value> {
        let hidden = layer::export_all(&self.spec.layers, graph, features)?;
        let hidden = graph.flatten(&hidden);
        graph.within(self.spec.layers.len(), |graph| match self.spec.dueling_actions {
            Some(actions) => dueling::export(graph, &hidden, self.spec.outputs, actions),
            None => graph.affine(&hidden, ["weight", "bias"]),
        })
    }

    pub(crate) fn spec(&self) -> &NetworkSpec {
        &self.spec
    }

    pub(crate) fn summary(&self) -> &[LayerSummary] {
        &self.summary
    }

    pub(crate) fn activations_per_row(&self) -> usize {
        self.activations_per_row
    }
}

impl Stage {
    fn forward<T: Runs>(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        match self.wiring {
            Wiring::Pixels(pixels) => {
                let rest = x.try_columns(pixels..x.shape().1)?;
                T::run(&self.layers, x.try_columns(0..pixels)?)?.try_concat_columns(rest)
            }
            // A recurrent layer refuses a row that comes without its state.
            _ => T::run(&self.layers, x),
        }
    }
}

impl<T: Runs> Module<Matrix<T>> for Network {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, features: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.stages.iter().try_fold(features, |x, stage| stage.forward(x))
    }
}

impl TensorCollection for Network {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        for (index, layer) in self.stages.iter().flat_map(|stage| &stage.layers).enumerate() {
            visitor.field(index, &**layer);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        for (index, layer) in self.stages.iter_mut().flat_map(|stage| &mut stage.layers).enumerate()
        {
            visitor.field(index, &mut **layer);
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.spec).finish()
    }
}
