//! Convolution along a sequence.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::conv::{convolution, one};
use super::window::Window;
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

convolution! {
    /// A one-dimensional convolution, as PyTorch's `Conv1d`. It reads a box of one or two axes.
    Conv1d
}

impl Conv1d {
    /// `[kernel, positions]`: the place in the sequence that each tap reads. Padding is `length`.
    fn taps(&self, length: usize, positions: usize) -> Vec<u32> {
        let place = |tap: usize, position: usize| {
            let place = (position * self.stride + tap).checked_sub(self.padding);
            place.map_or(length, |place| place.min(length)) as u32
        };
        (0..self.kernel).flat_map(|tap| (0..positions).map(move |at| place(tap, at))).collect()
    }
}

impl LayerConfig for Conv1d {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let Self { channels, kernel, padding, .. } = *self;
        SettingError::check_range("channels", channels, 1..)?;
        let (inputs, [length], [positions]) =
            self.window().fit("Conv1d", site, kernel.saturating_sub(1))?;
        site.reserve(&[channels, inputs, kernel])?;
        site.reserve_bytes(&[inputs, kernel, positions, 2 * size_of::<u32>()])?;
        site.count_activations(&[2, inputs, length + 1]);
        site.count_activations(&[positions, inputs * kernel + 3 * channels]);
        site.set_shape(&[channels, positions]);
        site.allocate(channels * positions, |site| {
            let (device, bound) = (site.device(), 1.0 / ((inputs * kernel) as f64).sqrt());
            let taps = self.taps(length, positions).repeat(inputs);
            let mut layer = Convolution1d {
                weight: Parameter::uniform(device, (channels, inputs, kernel), bound)?,
                bias: Parameter::uniform(device, (channels,), bound)?,
                taps: device.try_tensor_from_slice(&taps, (inputs, kernel * positions))?,
                length,
                padded_on: (padding > 0).then(|| device.clone()),
            };
            site.initialise(&mut layer, &[SQRT_2])?;
            Ok(Box::new(layer))
        })
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let (weight, bias) = (graph.parameter("weight")?, graph.parameter("bias")?);
        Ok(Some(self.window().export::<1>(graph, "Conv", &[x, &weight, &bias], None)))
    }
}

/// One matrix product over the gathered patches. The batch is the last axis throughout, so that
/// the gather copies runs and one table of taps serves all rows.
#[derive(Clone)]
struct Convolution1d {
    /// `[out, in, kernel]`.
    weight: Parameter<(usize, usize, usize), AnyFloat, AnyDevice>,
    bias: Parameter<(usize,), AnyFloat, AnyDevice>,
    /// [`Conv1d::taps`] for each input channel.
    taps: Tensor<(usize, usize), u32, AnyDevice>,
    length: usize,
    /// Where to make the zero that follows each channel, if there is padding.
    padded_on: Option<AnyDevice>,
}

impl Layer for Convolution1d {}

impl<T: Tape> Module<Matrix<T>> for Convolution1d {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let ((outputs, inputs, kernel), rows) = (self.weight.shape(), x.shape().0);
        let positions = self.taps.shape().1 / kernel;
        let mut x = x.try_transpose()?.try_reshape_like(&(inputs, self.length, rows))?;
        if let Some(device) = &self.padded_on {
            let zeros: Tensor<_, AnyFloat, _> = device.try_zeros_like(&(inputs, 1usize, rows))?;
            x = x.try_concat(zeros, Axis::<1>)?;
        }
        let patches = x.try_gather(self.taps.clone())?;
        let patches = patches.try_reshape_like(&(inputs * kernel, positions * rows))?;
        let weight =
            self.weight.try_on_tape::<T>()?.try_reshape_like(&(outputs, inputs * kernel))?;
        let y = weight.try_matmul(patches)?;
        let bias = self.bias.try_on_tape::<T>()?.try_broadcast_like::<_, Axis<1>>(&y)?;
        y.try_add(bias)?.try_reshape_like(&(outputs * positions, rows))?.try_transpose()
    }
}

impl TensorCollection for Convolution1d {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("weight", &self.weight).field("bias", &self.bias);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("weight", &mut self.weight).field("bias", &mut self.bias);
    }
}
