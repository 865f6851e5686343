//! What a layer is, and what it is given to be built from.

use dyn_clone::DynClone;
use thorndike_engine::nn::modules::Dense;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use crate::budget::Budget;
use crate::error::Result;
use crate::{Matrix, Named};

/// A module of the engine that maps rows to rows, with or without a tape. An item of any shape
/// is one flat row here; a layer that cares about the shape learns it from its [`Site`].
pub trait Layer:
    Module<Matrix, Output = Matrix, Error = EngineError>
    + Module<Matrix<OwnedTape>, Output = Matrix<OwnedTape>, Error = EngineError>
    + TensorCollection
    + DynClone
    + Send
    + Sync
{
}

dyn_clone::clone_trait_object!(Layer);

/// The settings of a layer.
pub trait LayerConfig: Send + Sync + 'static {
    /// The layer for this place in a network, or the reason why it cannot go there.
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>>;
}

/// The settings of some layer, as a network lists them.
pub type LayerSpec = Named<dyn LayerConfig>;

/// The place in a network where the next layer goes.
#[derive(Debug)]
pub struct Site<'a> {
    device: &'a AnyDevice,
    budget: &'a mut Budget,
    shape: Vec<usize>,
    activations_per_row: usize,
}

impl<'a> Site<'a> {
    pub(super) fn new(device: &'a AnyDevice, budget: &'a mut Budget, shape: Vec<usize>) -> Self {
        Self { device, budget, activations_per_row: shape.iter().product(), shape }
    }

    /// Where parameters are made, and whose random numbers initialise them.
    pub fn device(&self) -> &AnyDevice {
        self.device
    }

    /// The shape of one item of the layer's input.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The length of a row of the layer's input.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// Declares the shape of one item of the layer's output, if it is not that of its input.
    pub fn set_shape(&mut self, shape: &[usize]) {
        self.shape = shape.to_vec();
        self.activations_per_row += self.width();
    }

    /// Checks that there is memory to train a parameter of these dims, before it is made.
    pub fn reserve(&mut self, dims: &[usize]) -> Result<()> {
        // The value, a target's and a policy's copy, two moments and a few pieces' gradients.
        const COPIES: usize = 8;
        let bytes = if self.device.precision() == Precision::F32 { 4 } else { 8 };
        Ok(self.budget.reserve("", &[dims, &[COPIES, bytes]].concat())?)
    }

    /// Builds a fully connected layer here.
    pub fn linear(&mut self, outputs: usize) -> Result<Box<dyn Layer>> {
        SettingError::check_range("", outputs, 1..)?;
        let inputs = self.width();
        self.reserve(&[inputs + 1, outputs])?;
        self.set_shape(&[outputs]);
        Ok(Box::new(Dense::new(self.device, inputs, outputs)?))
    }

    /// Builds a list of layers here, one after another. Each one's errors are named by its position.
    pub fn build_all(&mut self, layers: &[LayerSpec]) -> Result<Vec<Box<dyn Layer>>> {
        let build = |(index, layer): (usize, &LayerSpec)| {
            layer.build(self).map_err(|error| error.within(index))
        };
        layers.iter().enumerate().map(build).collect()
    }

    pub(super) fn activations_per_row(&self) -> usize {
        self.activations_per_row
    }
}
