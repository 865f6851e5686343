//! The place in a network where the next layer goes.

use std::f64::consts::SQRT_2;

use thorndike_engine::nn::modules::Dense;
use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use super::dueling::Dueling;
use super::layer::{Adapted, AsRows, Layer, RowModule, StandIn};
use super::noisy::NoisyLinear;
use super::{LayerSummary, NetworkSpec, Wiring, orthogonal};
use crate::budget::Budget;
use crate::collect::Features;
use crate::error::Result;

/// The place in a network where the next layer goes.
///
/// If the observation has an image, the first layers see that alone. Its other features join in
/// at the first layer that asks for [`Self::flatten`].
#[derive(Debug)]
pub struct Site<'a> {
    spec: &'a NetworkSpec,
    device: &'a AnyDevice,
    budget: &'a mut Budget,
    shape: Vec<usize>,
    /// Features that have not joined yet.
    waiting: usize,
    wiring: Wiring,
    activations_per_row: usize,
    /// By the layer that is being built.
    reserved_parameters: usize,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        spec: &'a NetworkSpec,
        features: Features,
        device: &'a AnyDevice,
        budget: &'a mut Budget,
    ) -> Self {
        let len = features.len.saturating_add(spec.extra_inputs);
        let shape = features.image.map_or(vec![len], Vec::from);
        let seen = shape.iter().product();
        let wiring = if seen < len { Wiring::Pixels(seen) } else { Wiring::WholeRow };
        Self {
            spec,
            device,
            budget,
            shape,
            waiting: len - seen,
            wiring,
            activations_per_row: len,
            reserved_parameters: 0,
        }
    }

    /// Where parameters are made, and whose random numbers initialise them.
    pub fn device(&self) -> &'a AnyDevice {
        self.device
    }

    /// The shape of one item of the layer's input: `[channels, height, width]` or `[features]`.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Makes the layer's input one flat row of all features, and returns its length.
    pub fn flatten(&mut self) -> usize {
        self.shape = vec![self.shape.iter().product::<usize>() + std::mem::take(&mut self.waiting)];
        self.wiring = Wiring::WholeRow;
        self.shape[0]
    }

    /// Declares the shape of one item of the layer's output, if it is not that of its input.
    pub fn set_shape(&mut self, shape: &[usize]) {
        self.shape = shape.to_vec();
        self.count_activations(shape);
    }

    /// Checks that there is memory to train a parameter of these dims, before it is made.
    pub fn reserve(&mut self, dims: &[usize]) -> Result<()> {
        // The value, a target's and a policy's copy, two moments and a few pieces' gradients.
        const COPIES: usize = 8;
        let bytes = if self.device.precision() == Precision::F32 { 4 } else { 8 };
        // Saving holds the values and the moments as f64 for a while.
        self.budget.reserve("", &[dims, &[COPIES * bytes + 32]].concat())?;
        self.reserved_parameters += dims.iter().product::<usize>();
        Ok(())
    }

    /// Builds a layer whose parameters are reserved, and whose output has `width` numbers. While
    /// memory is only being added up, it gives a stand-in of that width.
    pub(super) fn allocate(
        &self,
        width: usize,
        build: impl FnOnce(&Self) -> Result<Box<dyn Layer>>,
    ) -> Result<Box<dyn Layer>> {
        if self.budget.is_rehearsal {
            let how = StandIn { width, device: self.device.clone() };
            return Ok(Box::new(Adapted { module: ReLU, how }));
        }
        build(self)
    }

    pub(super) fn summarize(&mut self, name: &'static str, layer: &dyn Layer) -> LayerSummary {
        let reserved = std::mem::take(&mut self.reserved_parameters);
        let parameters = if self.budget.is_rehearsal { reserved } else { layer.num_parameters() };
        LayerSummary { name, shape: self.shape.clone(), parameters }
    }

    /// Makes a layer of any module that takes a flat row, such as a tuple model of the engine.
    /// The module is tried on a row here, to check its input and to find the width of its output.
    pub fn module<M>(&mut self, module: M) -> Result<Box<dyn Layer>>
    where
        M: RowModule<NoneTape>
            + RowModule<OwnedTape>
            + TensorCollection
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let row: crate::Matrix = self.device.try_zeros_like(&(1, self.flatten()))?;
        let output = module.forward_rows(row).map_err(|error| SettingError::new("", error))?;
        self.set_shape(&[output.shape().1]);
        Ok(Box::new(Adapted { module, how: AsRows }))
    }

    /// Builds a fully connected layer here: noisy or orthogonal, if the agent wants that.
    pub fn linear(&mut self, outputs: usize) -> Result<Box<dyn Layer>> {
        SettingError::check_range("", outputs, 1..)?;
        let inputs = self.flatten();
        self.set_shape(&[outputs]);
        self.dense(inputs, outputs, &[SQRT_2])
    }

    pub(super) fn head(&mut self) -> Result<Box<dyn Layer>> {
        let (spec, inputs) = (self.spec, self.flatten());
        self.set_shape(&[spec.outputs]);
        let outputs =
            self.dense(inputs, spec.outputs, spec.orthogonal.as_deref().unwrap_or_default())?;
        match spec.dueling_actions {
            None => Ok(outputs),
            Some(actions) => {
                let value = self.dense(inputs, spec.outputs / actions.max(1), &[])?;
                Ok(Box::new(Dueling::new(value, outputs)))
            }
        }
    }

    fn dense(&mut self, inputs: usize, outputs: usize, gains: &[f64]) -> Result<Box<dyn Layer>> {
        self.reserve(&[inputs.saturating_add(1), outputs, 1 + usize::from(self.spec.noisy)])?;
        self.allocate(outputs, |site| {
            let mut dense = Dense::new(site.device, inputs, outputs)?;
            site.initialise(&mut dense, gains)?;
            Ok(if site.spec.noisy {
                Box::new(NoisyLinear::new(site.device, dense)?)
            } else {
                Box::new(dense)
            })
        })
    }

    /// Gives a layer orthogonal weights, if the agent wants that. `gains` repeat over its outputs.
    pub(super) fn initialise(&self, layer: &mut dyn TensorCollection, gains: &[f64]) -> Result<()> {
        if self.spec.orthogonal.is_some() {
            orthogonal::initialise(layer, gains, self.device)
        } else {
            Ok(())
        }
    }

    /// Declares the layer recurrent. Its input is then a flat row followed by `state` numbers, and
    /// its output is the next state, of which the first `output` go on to the next layer.
    pub fn remember(&mut self, state: usize, output: usize) -> Result<()> {
        if !self.spec.may_remember {
            return Err(SettingError::new(
                "",
                "this agent does not support recurrent layers; `Ppo` does",
            )
            .into());
        }
        self.flatten();
        self.wiring = Wiring::Recurrent { state, output };
        self.set_shape(&[output]);
        // The gates, and what is computed from them.
        self.count_activations(&[8, state]);
        Ok(())
    }

    pub(super) fn count_activations(&mut self, dims: &[usize]) {
        let count = dims.iter().fold(1, |count: usize, &dim| count.saturating_mul(dim));
        self.activations_per_row = self.activations_per_row.saturating_add(count);
    }

    pub(super) fn activations_per_row(&self) -> usize {
        self.activations_per_row
    }

    /// How the layer that was just built is applied.
    pub(super) fn take_wiring(&mut self) -> Wiring {
        match self.wiring {
            Wiring::Recurrent { .. } => std::mem::replace(&mut self.wiring, Wiring::WholeRow),
            lasting => lasting,
        }
    }
}
