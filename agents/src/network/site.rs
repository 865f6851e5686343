//! The place in a network where the next layer goes.

use std::f64::consts::SQRT_2;

use thorndike_engine::nn::OnRows;
use thorndike_engine::nn::modules::Dense;
use thorndike_engine::prelude::*;
use thorndike_envs::SettingError;

use super::dueling::Dueling;
use super::inputs::{Inputs, Need};
use super::layer::{Adapted, AsRows, Layer, RowModule, StandIn};
use super::noisy::NoisyLinear;
use super::{LayerSummary, NetworkSpec, Recurrence, orthogonal};
use crate::Matrix;
use crate::budget::Budget;
use crate::error::Result;

/// The place in a network where the next layer goes.
///
/// The first layers may see a grid alone: an image, or a box that a convolution reads. Such a layer
/// is built once for each size of grid. The other features join in at the first layer that asks
/// for [`Self::flatten`].
///
/// A layer may be built several times while its network finds out how to read the observation.
#[derive(Debug)]
pub struct Site<'a> {
    spec: &'a NetworkSpec,
    inputs: &'a Inputs,
    device: &'a AnyDevice,
    budget: &'a mut Budget,
    /// Bytes that an abandoned build of this network reserved, which this one uses first.
    spare_bytes: u64,
    /// The shape of an item in each branch or, once they have joined, of the one row.
    shapes: Vec<Vec<usize>>,
    /// The position of the layer that is being built, and the branch that it is for.
    place: (usize, usize),
    /// The features beside the grids, until they join in.
    waiting: Option<usize>,
    recurrence: Option<Recurrence>,
    need: Option<Need>,
    activations_per_row: usize,
    /// By the layer that is being built.
    reserved_parameters: usize,
    /// Whether any layer so far draws random numbers in training mode.
    pub(super) has_dropout: bool,
    /// Whether any layer so far has running statistics. A stand-in cannot show that.
    pub(super) has_batch_statistics: bool,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        spec: &'a NetworkSpec,
        inputs: &'a Inputs,
        device: &'a AnyDevice,
        budget: &'a mut Budget,
        spare_bytes: u64,
    ) -> Self {
        let shapes: Vec<_> = inputs.grids().iter().map(|grid| grid.shape.clone()).collect();
        let (shapes, waiting) = match shapes[..] {
            [] => (vec![vec![inputs.len()]], None),
            _ => (shapes, Some(inputs.beside_grids().len())),
        };
        Self {
            spec,
            inputs,
            device,
            budget,
            spare_bytes,
            shapes,
            place: (0, 0),
            waiting,
            recurrence: None,
            need: None,
            activations_per_row: inputs.len(),
            reserved_parameters: 0,
            has_dropout: false,
            has_batch_statistics: false,
        }
    }

    /// Builds the layer at `index` for one branch. After the spec's layers comes the head.
    pub(super) fn build(
        &mut self,
        index: usize,
        branch: usize,
    ) -> Result<(Box<dyn Layer>, LayerSummary)> {
        (self.place, self.need) = ((index, branch), None);
        let (name, layer) = match self.spec.layers.get(index) {
            Some(spec) => (spec.name(), spec.build(self).map_err(|error| error.within(index))?),
            None => ("head", self.head()?),
        };
        self.has_batch_statistics |=
            layer.named_parameters().iter().any(|named| named.parameter.is_statistic());
        let reserved = std::mem::take(&mut self.reserved_parameters);
        let parameters = if self.budget.is_dry_run { reserved } else { layer.num_parameters() };
        let parts = if self.is_in_branch() { &self.inputs.grids()[branch].names[..] } else { &[] };
        let (shape, parts) = (self.shape().to_vec(), parts.to_vec());
        Ok((layer, LayerSummary { name, shape, parameters, parts }))
    }

    /// Where parameters are made, and whose random numbers initialise them.
    pub fn device(&self) -> &'a AnyDevice {
        self.device
    }

    /// The shape of one item of the layer's input: `[channels, height, width]`,
    /// `[channels, length]` or `[features]`.
    pub fn shape(&self) -> &[usize] {
        &self.shapes[self.place.1]
    }

    /// Makes the layer's input one flat row of all features, and returns its length.
    pub fn flatten(&mut self) -> usize {
        let lens = self.shapes.iter().map(|shape| elements(shape));
        let len = lens.chain(self.waiting.take()).fold(0, usize::saturating_add);
        if self.shapes.len() > 1 {
            // The branches are joined one at a time.
            self.count_activations(&[self.shapes.len(), len]);
        }
        (self.shapes, self.place.1) = (vec![vec![len]], 0);
        len
    }

    /// Declares the shape of one item of the layer's output, if it is not that of its input.
    pub fn set_shape(&mut self, shape: &[usize]) {
        self.shapes[self.place.1] = shape.to_vec();
        self.count_activations(shape);
    }

    /// Whether the layer sees one grid alone.
    pub(super) fn is_in_branch(&self) -> bool {
        self.waiting.is_some()
    }

    /// The channels and the sides of the input, which `layer` needs to be an image or a sequence.
    pub(super) fn grid<const AXES: usize>(
        &mut self,
        layer: &str,
    ) -> Result<(usize, [usize; AXES]), SettingError> {
        if let [channels, sides @ ..] = self.shape()
            && let Ok(sides) = sides.try_into()
        {
            return Ok((*channels, sides));
        }
        self.ask_for_grids(AXES);
        Err(SettingError::new("", self.inputs.explain_lack(layer, AXES, self.shape())))
    }

    /// Notes that the layer fails for want of grids with this many sides.
    pub(super) fn ask_for_grids(&mut self, axes: usize) {
        self.need = Some(Need::Grids { axes, layers: self.place.0 + 1 });
    }

    /// The error of a layer that does not fit its grid.
    pub(super) fn refuse_grid(&mut self, setting: &str, problem: &str) -> SettingError {
        if !self.is_in_branch() {
            return SettingError::new(setting, problem);
        }
        self.need = Some(Need::Without { grid: self.place.1 });
        SettingError::new(setting, problem.to_owned() + &self.inputs.explain_grid(self.place.1))
    }

    /// What would help the layer that has just failed.
    pub(super) fn need(&self) -> Option<Need> {
        self.need
    }

    /// Checks that there is memory to train a parameter of these dims, before it is made.
    pub fn reserve(&mut self, dims: &[usize]) -> Result<()> {
        // What every agent needs: the value, its gradient, a policy's copy and two of its file.
        // `Footprint::network` counts the rest.
        const COPIES: usize = 5;
        let bytes = if self.device.precision() == Precision::F32 { 4 } else { 8 };
        // Saving holds the values as f64 for a while.
        self.reserve_bytes(&[dims, &[COPIES * bytes + 16]].concat())?;
        self.reserved_parameters += dims.iter().product::<usize>();
        Ok(())
    }

    pub(super) fn reserve_bytes(&mut self, factors: &[usize]) -> Result<()> {
        match self.spare_bytes.checked_sub(elements(factors) as u64) {
            Some(left) => self.spare_bytes = left,
            None => self.budget.reserve("", factors)?,
        }
        Ok(())
    }

    /// Whether memory is only being added up.
    pub(super) fn is_dry_run(&self) -> bool {
        self.budget.is_dry_run
    }

    /// Builds a layer whose parameters are reserved, and whose output has `width` numbers. While
    /// memory is only being added up, it gives a stand-in of that width.
    pub(super) fn allocate(
        &self,
        width: usize,
        build: impl FnOnce(&Self) -> Result<Box<dyn Layer>>,
    ) -> Result<Box<dyn Layer>> {
        if self.budget.is_dry_run {
            let how = StandIn { width, device: self.device.clone() };
            return Ok(Box::new(Adapted { module: ReLU, how }));
        }
        build(self)
    }

    /// Makes a layer of any module that takes a flat row, such as a tuple model of the engine, or
    /// of the engine's `Conv2D`. The module is tried on a row here, to check its input and to find
    /// the shape of its output.
    ///
    /// A module that keeps the width of its row, such as an activation, may come between two
    /// convolutions. It then sees the grid alone, which keeps its shape.
    ///
    /// Updates run it by [`Module::try_forward_training`], so the engine's dropout and batch norm act.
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
        let (mut how, mut len) = (AsRows::default(), elements(self.shape()));
        let reads_images = OnRows::<NoneTape>::reads_images(&module);
        if reads_images {
            let (channels, [height, width]) = self.grid("a convolution")?;
            how.image = [channels, height, width];
            let (row, mut output) = (self.row(elements(&how.image))?, how.image);
            module
                .forward_rows(row, &mut output)
                .map_err(|error| self.refuse_grid("", &error.to_string()))?;
            self.set_shape(&output);
            // Its patches, and its output before the channels come first.
            self.count_activations(&[
                module.num_parameters() / output[0].max(1),
                output[1],
                output[2],
            ]);
            self.count_activations(&output);
        } else if self.keeps_grid(&module)? {
            self.count_activations(&[len]);
        } else {
            len = self.flatten();
            let output = module.forward_rows(self.row(len)?, &mut how.image);
            self.set_shape(&[output.map_err(|error| SettingError::new("", error))?.shape().1]);
        }
        if !reads_images {
            self.has_dropout |= self.draws_in_training(&module, len)?;
        }
        Ok(Box::new(Adapted { module, how }))
    }

    /// Whether `module` takes random numbers from the device in training mode. They are put back.
    fn draws_in_training(&self, module: &impl RowModule<NoneTape>, len: usize) -> Result<bool> {
        let (before, rows) = (self.device.random_state(), self.device.try_zeros_like(&(2, len))?);
        let ran = module.forward_rows_training(rows, &mut [0; 3]);
        let has_drawn = self.device.random_state() != before;
        self.device.set_random_state(before);
        ran.map_err(|error| SettingError::new("", error))?;
        Ok(has_drawn)
    }

    /// Whether a later layer needs the grid, and `module` maps it to a row of the same width.
    fn keeps_grid(&self, module: &impl RowModule<NoneTape>) -> Result<bool> {
        if !self.is_in_branch() || !self.inputs.needs_grids_at(self.place.0) {
            return Ok(false);
        }
        let len = elements(self.shape());
        Ok(module.forward_rows(self.row(len)?, &mut [0; 3]).is_ok_and(|y| y.shape().1 == len))
    }

    fn row(&self, len: usize) -> Result<Matrix> {
        Ok(self.device.try_zeros_like(&(1, len))?)
    }

    /// Builds a fully connected layer here: noisy or orthogonal, if the agent wants that.
    pub fn linear(&mut self, outputs: usize) -> Result<Box<dyn Layer>> {
        SettingError::check_range("", outputs, 1..)?;
        let inputs = self.flatten();
        self.set_shape(&[outputs]);
        self.dense(inputs, outputs, &[SQRT_2])
    }

    fn head(&mut self) -> Result<Box<dyn Layer>> {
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

    /// Declares the layer recurrent. Its input is then a flat row followed by a hidden state of
    /// `state` numbers, and its output is the next hidden state, of which the first `output` go on
    /// to the next layer.
    #[doc(alias = "recurrent", alias = "hidden_state")]
    pub fn remember(&mut self, state: usize, output: usize) -> Result<()> {
        if !self.spec.may_remember {
            return Err(SettingError::new(
                "",
                "this agent does not support recurrent layers; `Ppo` does",
            )
            .into());
        }
        self.flatten();
        self.recurrence = Some(Recurrence { state, output });
        self.set_shape(&[output]);
        // The gates, and what is computed from them.
        self.count_activations(&[8, state]);
        Ok(())
    }

    pub(super) fn count_activations(&mut self, dims: &[usize]) {
        self.activations_per_row = self.activations_per_row.saturating_add(elements(dims));
    }

    pub(super) fn activations_per_row(&self) -> usize {
        self.activations_per_row
    }

    /// The state of the layer that was just built, if it is recurrent.
    pub(super) fn take_recurrence(&mut self) -> Option<Recurrence> {
        self.recurrence.take()
    }
}

/// Saturates, so that an absurd shape is refused for its memory.
fn elements(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}
