//! Networks whose layers and sizes are chosen at run time. They are made of the engine's own layers.

mod batch_norm;
mod branches;
mod conv;
mod conv1d;
mod dropout;
mod dueling;
mod inputs;
mod layer;
mod layers;
mod noisy;
mod orthogonal;
mod pool;
mod recurrent;
mod registered;
mod residual;
mod site;
mod spec;
mod window;

pub use batch_norm::BatchNorm;
pub use conv::{Conv, Flatten};
pub use conv1d::Conv1d;
pub use dropout::Dropout;
pub(crate) use inputs::CHANNELS_SETTING;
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
use crate::error::Result;
use crate::experience::Features;
use crate::onnx::{Graph, Value};
use branches::Branches;
use inputs::Inputs;
use layer::Mode;

const MOST_LAYERS: usize = 1000;

/// Hidden layers of these widths, each followed by `activation`.
pub fn mlp(widths: &[usize], activation: LayerSpec) -> Vec<LayerSpec> {
    widths.iter().flat_map(|&width| [LayerSpec::new(Linear(width)), activation.clone()]).collect()
}

/// Maps `[rows, features]` to `[rows, outputs]`. A clone is independent, and so is a target network.
///
/// Its parameters have the names that PyTorch's `Sequential` gives the same layers and head.
/// A layer with a copy for each size of grid is named as a `ModuleList` of them: `0.1.weight`.
///
/// # Training mode
///
/// An input with a tape runs in training mode: [`Dropout`] acts, and [`BatchNorm`] uses the batch's
/// own statistics, which the optimiser's step then blends into the running ones. An input without
/// a tape runs in evaluation mode. [`Module::forward_training`] and [`Self::set_training`] override that.
#[derive(Clone)]
pub struct Network {
    spec: NetworkSpec,
    /// The layers that see a grid alone. The stages come after them.
    branches: Branches,
    stages: Vec<Stage>,
    activations_per_row: usize,
    summary: Arc<[LayerSummary]>,
    /// For an input with a tape.
    taped_mode: Mode,
    has_dropout: bool,
    has_batch_statistics: bool,
}

/// One layer of a network, as a table would show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerSummary {
    /// The name that it is registered under, or `head`.
    pub name: &'static str,
    /// The shape of one item of its output: of three axes for an image, two for a sequence and one
    /// for a vector.
    pub shape: Vec<usize>,
    /// How many numbers it learns.
    pub parameters: usize,
    /// The names of the parts of a dict that it sees alone, as a grid. A layer that is copied for
    /// each size of grid has a summary for each copy.
    pub parts: Vec<String>,
}

/// Consecutive layers that see the whole row, or one recurrent layer.
#[derive(Clone)]
struct Stage {
    layers: Vec<Box<dyn Layer>>,
    recurrence: Option<Recurrence>,
}

/// A recurrent layer maps a row and its state to the next state, which begins with its output.
#[derive(Clone, Copy, Debug)]
struct Recurrence {
    state: usize,
    output: usize,
}

impl Network {
    /// A layer's errors are named by its position.
    ///
    /// Only a layer's `build` knows what input it needs. So the observation is first read in the
    /// plainest way, and that is revised whenever a layer fails for a reason that it can mend.
    pub(crate) fn build(
        spec: NetworkSpec,
        features: Features,
        device: &AnyDevice,
        budget: &mut Budget,
    ) -> Result<Self> {
        if spec.layers.len() > MOST_LAYERS {
            return Err(SettingError::new("", format!("has over {MOST_LAYERS} layers")).into());
        }
        let (mut inputs, reserved) = (Inputs::new(features, spec.extra_inputs), budget.reserved());
        loop {
            let spare_bytes = budget.reserved() - reserved;
            let mut site = Site::new(&spec, &inputs, device, budget, spare_bytes);
            match Self::build_at(&spec, &inputs, &mut site) {
                Err(error) => {
                    inputs = site.need().and_then(|need| inputs.revised(need)).ok_or(error)?
                }
                built => return built,
            }
        }
    }

    fn build_at(spec: &NetworkSpec, inputs: &Inputs, site: &mut Site<'_>) -> Result<Self> {
        let mut branches = vec![Vec::new(); inputs.grids().len()];
        let (mut stages, mut summaries) = (Vec::<Stage>::new(), Vec::new());
        for index in 0..=spec.layers.len() {
            for branch in 0..branches.len().max(1) {
                let (layer, summary) = site.build(index, branch)?;
                if site.is_in_branch() {
                    branches[branch].push(layer);
                    summaries.push((branch, summary));
                    continue;
                }
                if branch > 0 {
                    let problem = "it flattens some sizes of grid, and must flatten all or none";
                    return Err(SettingError::new(index, problem).into());
                }
                summaries.push((branches.len(), summary));
                match (stages.last_mut(), site.take_recurrence()) {
                    (Some(Stage { layers, recurrence: None }), None) => layers.push(layer),
                    (_, recurrence) => stages.push(Stage { layers: vec![layer], recurrence }),
                }
                break;
            }
        }
        summaries.sort_by_key(|(branch, _)| *branch);
        Ok(Self {
            spec: spec.clone(),
            branches: Branches::new(inputs.clone(), branches, site)?,
            stages,
            activations_per_row: site.activations_per_row(),
            summary: summaries.into_iter().map(|(_, summary)| summary).collect(),
            taped_mode: Mode::Training,
            has_dropout: site.has_dropout,
            has_batch_statistics: site.has_batch_statistics,
        })
    }

    /// With `false`, an input with a tape runs in evaluation mode too, as in a policy's network.
    #[doc(alias = "train", alias = "eval")]
    pub fn set_training(&mut self, training: bool) {
        self.taped_mode = if training { Mode::Training } else { Mode::Evaluation };
    }

    /// Whether a layer draws random numbers in training mode.
    pub fn has_dropout(&self) -> bool {
        self.has_dropout
    }

    /// Whether a layer has running statistics. A row's output then depends on the other rows in
    /// training mode, so a batch must not be cut into pieces, and needs at least two rows.
    pub fn has_batch_statistics(&self) -> bool {
        self.has_batch_statistics
    }

    /// How to cut `rows` for `batch_gradients`: not at all, if the network has batch statistics.
    pub fn cut(&self, rows: usize) -> Cut {
        Cut::from(rows).whole_if(self.has_batch_statistics)
    }

    fn mode<T: Tape>(&self) -> Mode {
        if T::RECORDS { self.taped_mode } else { Mode::Evaluation }
    }

    /// A recurrent layer refuses a row that comes without its hidden state.
    fn run<T: Runs>(&self, features: Matrix<T>, mode: Mode) -> Result<Matrix<T>, EngineError> {
        let x = self.branches.forward(features, mode)?;
        self.stages.iter().try_fold(x, |x, stage| T::run(&stage.layers, x, mode))
    }

    /// The size of its hidden state for one env; 0 if it has no recurrent layer.
    #[doc(alias = "hidden_size", alias = "hidden_state")]
    pub fn memory_len(&self) -> usize {
        self.stages.iter().filter_map(|stage| stage.recurrence).map(|it| it.state).sum()
    }

    /// Runs several sequences at once, each from its own hidden state.
    ///
    /// `features` is time-major: a row for each sequence, then their next rows, and so on.
    pub fn forward_sequences<T: Runs>(
        &self,
        features: Matrix<T>,
        memory: &Memory,
    ) -> Result<Unrolled<T>, EngineError> {
        let mode = self.mode::<T>();
        let mut x = self.branches.forward(features, mode)?;
        let (mut hidden_state, mut column) = (None::<Matrix>, 0);
        for stage in &self.stages {
            x = match stage.recurrence {
                Some(Recurrence { state, output }) => {
                    let (outputs, last) =
                        memory.unroll(&stage.layers, x, column..column + state, output, mode)?;
                    hidden_state = Some(match hidden_state {
                        Some(earlier) => earlier.try_concat_columns(last)?,
                        None => last,
                    });
                    column += state;
                    outputs
                }
                None => T::run(&stage.layers, x, mode)?,
            };
        }
        let memory = hidden_state.map_or_else(|| memory.start.try_columns(0..0), Ok)?;
        Ok(Unrolled { outputs: x, memory })
    }

    /// Draws new noise for its noisy layers or, with `None`, switches it off.
    pub fn set_noise(&mut self, mut rng: Option<&mut Rng>) -> Result<()> {
        let stages = self.stages.iter_mut().flat_map(|stage| &mut stage.layers);
        let mut layers = self.branches.layers_mut().chain(stages);
        layers.try_for_each(|layer| layer.set_noise(rng.as_deref_mut()))
    }

    /// `features` are those that it reads, without any that it leaves out.
    pub(crate) fn export(&self, graph: &mut Graph, features: &Value) -> Result<Value> {
        graph.add_parameters(self)?;
        let layers = &self.spec.layers;
        let x = self.branches.export(layers, graph, features)?;
        let hidden = layer::export_all(layers, self.branches.depth()..layers.len(), graph, &x)?;
        let hidden = graph.flatten(&hidden);
        graph.within(self.spec.layers.len(), |graph| match self.spec.dueling_actions {
            Some(actions) => dueling::export(graph, &hidden, self.spec.outputs, actions),
            None => graph.affine(&hidden, ["weight", "bias"]),
        })
    }

    /// Whether the two read the same features as grids, in the same order.
    pub(crate) fn reads_grids_like(&self, other: &Self) -> bool {
        self.branches.inputs().grids() == other.branches.inputs().grids()
    }

    /// Whether it leaves out the parts of an observation that only critics see.
    pub(crate) fn skips_critic_only(&self) -> bool {
        self.branches.inputs().selection().is_some()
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

impl<T: Runs> Module<Matrix<T>> for Network {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, features: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.run(features, self.mode::<T>())
    }

    fn try_forward_training(&self, features: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        self.run(features, Mode::Training)
    }
}

impl TensorCollection for Network {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.branches.visit(visitor);
        let layers = self.stages.iter().flat_map(|stage| &stage.layers);
        for (index, layer) in (self.branches.depth()..).zip(layers) {
            visitor.field(index, &**layer);
        }
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        let first = self.branches.depth();
        self.branches.visit_mut(visitor);
        let layers = self.stages.iter_mut().flat_map(|stage| &mut stage.layers);
        for (index, layer) in (first..).zip(layers) {
            visitor.field(index, &mut **layer);
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Network").field(&self.spec).finish()
    }
}
