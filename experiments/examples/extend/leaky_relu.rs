//! A layer. It has no parameters, so its settings can serve as the module itself.

use serde::{Deserialize, Serialize};
use thorndike::agents::network::{Layer, LayerConfig, Site};
use thorndike::agents::onnx::{Graph, Value};
use thorndike::agents::{Error, Matrix};
use thorndike::engine::{self, prelude::*};
use thorndike::envs::SettingError;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct LeakyRelu {
    slope: f64,
}

impl Default for LeakyRelu {
    fn default() -> Self {
        Self { slope: 0.1 }
    }
}

impl LayerConfig for LeakyRelu {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>, Error> {
        SettingError::check_range("slope", self.slope, 0.0..1.0)?;
        site.module(self.clone())
    }

    /// Only `thorndike export` needs this.
    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>, Error> {
        // `Site::module` gives its module flat rows. Between convolutions, the shape comes back.
        let (x, slope) = (graph.flatten(x), graph.scalar(self.slope));
        let leak = graph.op("Mul", &[&x, &slope]);
        Ok(Some(graph.op("Max", &[&x, &leak])))
    }
}

impl ZeroSizedModule for LeakyRelu {}

impl<T: Tape> Module<Matrix<T>> for LeakyRelu {
    type Output = Matrix<T>;
    type Error = engine::Error;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, engine::Error> {
        x.clone().try_maximum(x * self.slope)
    }
}
