//! Layers for images.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::Convolution;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::layer::Adapted;
use super::window::{AsImage, Window};
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// A two-dimensional convolution with square filters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conv {
    /// The number of filters.
    pub channels: usize,
    /// A filter's side.
    pub kernel: usize,
    /// 1 by default.
    #[serde(default = "one")]
    pub stride: usize,
    /// Zeros around the image; none by default.
    #[serde(default)]
    pub padding: usize,
}

fn one() -> usize {
    1
}

impl Conv {
    /// A convolution with a stride of 1 and no padding.
    pub fn new(channels: usize, kernel: usize) -> Self {
        Self { channels, kernel, stride: one(), padding: 0 }
    }

    fn window(&self) -> Window {
        Window { kernel: self.kernel, stride: self.stride, padding: self.padding }
    }
}

impl LayerConfig for Conv {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let Self { channels, kernel, stride, padding } = *self;
        SettingError::check_range("channels", channels, 1..)?;
        let (from @ [inputs, ..], [rows, columns]) =
            self.window().fit("Conv", site, kernel.saturating_sub(1))?;
        site.reserve(&[channels, inputs, kernel, kernel])?;
        site.count_activations(&[rows, columns, inputs * kernel * kernel + 2 * channels]);
        site.set_shape(&[channels, rows, columns]);
        let how = AsImage { from, to: channels * rows * columns };
        site.allocate(how.to, |site| {
            let mut module =
                Convolution::new(site.device(), (inputs, channels), kernel, stride, padding)?;
            site.initialise(&mut module, &[SQRT_2])?;
            Ok(Box::new(Adapted { module, how }))
        })
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let (weight, bias) = (graph.parameter("weight")?, graph.parameter("bias")?);
        Ok(Some(self.window().export(graph, "Conv", &[x, &weight, &bias], None)))
    }
}

/// Ends the layers that see an image. A fully connected layer does that by itself.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flatten;

impl LayerConfig for Flatten {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        site.module(Self)
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        Ok(Some(graph.flatten(x)))
    }
}

impl ZeroSizedModule for Flatten {}

/// Items are flat rows already.
impl<T: Tape> Module<Matrix<T>> for Flatten {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        Ok(x)
    }
}
