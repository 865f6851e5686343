//! Convolution along a sequence.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::Convolution1D;
use thorndike_envs::SettingError;

use super::conv::{convolution, one};
use super::layer::{Adapted, AsRows};
use super::window::Window;
use super::{Layer, LayerConfig, Site};
use crate::error::Result;
use crate::onnx::{Graph, Value};

convolution! {
    /// A one-dimensional convolution, as PyTorch's `Conv1d`. It reads a box of one or two axes.
    Conv1d
}

impl LayerConfig for Conv1d {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let Self { channels, kernel, stride, padding } = *self;
        SettingError::check_range("channels", channels, 1..)?;
        let (inputs, [length], [positions]) =
            self.window().fit("Conv1d", site, kernel.saturating_sub(1))?;
        site.reserve(&[channels, inputs, kernel])?;
        site.count_activations(&[positions, channels]);
        site.set_shape(&[channels, positions]);
        site.allocate(channels * positions, |site| {
            let mut module =
                Convolution1D::new(site.device(), (inputs, channels), kernel, stride, padding)?;
            site.initialise(&mut module, &[SQRT_2])?;
            Ok(Box::new(Adapted { module, how: AsRows { image: [inputs, 1, length] } }))
        })
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let (weight, bias) = (graph.parameter("weight")?, graph.parameter("bias")?);
        Ok(Some(self.window().export::<1>(graph, "Conv", &[x, &weight, &bias], None)))
    }
}
