//! Layers for images.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules::Convolution;
use thorndike_engine::{Error as EngineError, prelude::*};
use thorndike_envs::SettingError;

use super::layer::{Adapted, AsRows};
use super::window::Window;
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// The settings of a convolution, which are the same for any number of axes.
macro_rules! convolution {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            /// The number of filters.
            pub channels: usize,
            /// A filter's size along each axis.
            pub kernel: usize,
            /// The step from one window to the next; 1 by default.
            #[serde(default = "one")]
            pub stride: usize,
            /// Zeros at both ends of each axis; none by default.
            #[serde(default)]
            pub padding: usize,
        }

        impl $name {
            /// A convolution with a stride of 1 and no padding.
            pub fn new(channels: usize, kernel: usize) -> Self {
                Self { channels, kernel, stride: one(), padding: 0 }
            }

            fn window(&self) -> Window {
                Window { kernel: self.kernel, stride: self.stride, padding: self.padding }
            }
        }
    };
}

pub(super) use convolution;

pub(super) fn one() -> usize {
    1
}

convolution! {
    /// A two-dimensional convolution with square filters. It reads an image, or a box of two or
    /// three axes.
    Conv
}

impl LayerConfig for Conv {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let Self { channels, kernel, stride, padding } = *self;
        SettingError::check_range("channels", channels, 1..)?;
        let (inputs, [height, width], [rows, columns]) =
            self.window().fit("Conv", site, kernel.saturating_sub(1))?;
        site.reserve(&[channels, inputs, kernel, kernel])?;
        site.count_activations(&[rows, columns, channels]);
        site.set_shape(&[channels, rows, columns]);
        site.allocate(channels * rows * columns, |site| {
            let mut module =
                Convolution::new(site.device(), (inputs, channels), kernel, stride, padding)?;
            site.initialise(&mut module, &[SQRT_2])?;
            Ok(Box::new(Adapted { module, how: AsRows { image: [inputs, height, width] } }))
        })
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let (weight, bias) = (graph.parameter("weight")?, graph.parameter("bias")?);
        Ok(Some(self.window().export::<2>(graph, "Conv", &[x, &weight, &bias], None)))
    }
}

/// Ends the layers that see an image or a sequence. A fully connected layer does that by itself.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flatten;

impl LayerConfig for Flatten {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let len = site.flatten();
        site.set_shape(&[len]);
        Ok(Box::new(Self))
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        Ok(Some(graph.flatten(x)))
    }
}

impl ZeroSizedModule for Flatten {}

impl Layer for Flatten {}

/// Items are flat rows already.
impl<T: Tape> Module<Matrix<T>> for Flatten {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        Ok(x)
    }
}
