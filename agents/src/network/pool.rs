//! Layers that shrink each channel of an image.

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};

use super::window::Window;
use super::{Layer, LayerConfig, Site};
use crate::Matrix;
use crate::error::Result;
use crate::onnx::{Graph, Value};

macro_rules! pool {
    ($(#[$doc:meta])* $name:ident, $operator:literal, $flag:expr, takes_max: $takes_max:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            /// A window's side.
            pub kernel: usize,
            /// By default the windows do not overlap.
            #[serde(default)]
            pub stride: Option<usize>,
            /// Up to half of `kernel`; none by default.
            #[serde(default)]
            pub padding: usize,
        }

        impl $name {
            /// Windows of this side, which do not overlap.
            pub fn new(kernel: usize) -> Self {
                Self { kernel, stride: None, padding: 0 }
            }

            fn window(&self) -> Window {
                let Self { kernel, stride, padding } = *self;
                Window { kernel, stride: stride.unwrap_or(kernel), padding }
            }
        }

        impl LayerConfig for $name {
            fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
                Pooling::build(stringify!($name), self.window(), $takes_max, site)
            }

            fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
                Ok(Some(self.window().export::<2>(graph, $operator, &[x], $flag)))
            }
        }
    };
}

pool! {
    /// The largest pixel of each window.
    MaxPool, "MaxPool", None, takes_max: true
}

pool! {
    /// The mean of each window. Padding counts as zeros.
    AvgPool, "AveragePool", Some("count_include_pad"), takes_max: false
}

#[derive(Clone, Default)]
struct Pooling {
    window: Window,
    takes_max: bool,
    /// The shape of a row of the input.
    image: [usize; 3],
}

impl Pooling {
    fn build(
        name: &str,
        window: Window,
        takes_max: bool,
        site: &mut Site<'_>,
    ) -> Result<Box<dyn Layer>> {
        let (channels, [height, width], [rows, columns]) =
            window.fit(name, site, window.kernel / 2)?;
        site.set_shape(&[channels, rows, columns]);
        Ok(Box::new(Self { window, takes_max, image: [channels, height, width] }))
    }
}

impl ZeroSizedModule for Pooling {}

impl Layer for Pooling {}

impl<T: Tape> Module<Matrix<T>> for Pooling {
    type Output = Matrix<T>;
    type Error = EngineError;

    fn try_forward(&self, x: Matrix<T>) -> Result<Matrix<T>, EngineError> {
        let (Window { kernel, stride, padding }, [channels, height, width]) =
            (self.window, self.image);
        let rows = x.shape().0;
        let images = x.try_reshape_like(&(rows, channels, height, width))?;
        let pooled = if self.takes_max {
            images.try_max_pool2d(kernel, stride, padding)?
        } else {
            images.try_avg_pool2d(kernel, stride, padding)?
        };
        let (_, _, height, width) = pooled.shape();
        pooled.try_reshape_like(&(rows, channels * height * width))
    }
}
