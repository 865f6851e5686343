//! Layers that shrink each channel of an image.

use serde::{Deserialize, Serialize};
use thorndike_engine::{Error as EngineError, prelude::*};

use super::layer::Adapted;
use super::window::{AsImage, Images, Window};
use super::{Layer, LayerConfig, Site};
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
                Pooling { window: self.window(), takes_max: $takes_max }.build(stringify!($name), site)
            }

            fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
                Ok(Some(self.window().export(graph, $operator, &[x], $flag)))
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
}

impl Pooling {
    fn build(self, name: &str, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let (from, [rows, columns]) = self.window.fit(name, site, self.window.kernel / 2)?;
        site.set_shape(&[from[0], rows, columns]);
        Ok(Box::new(Adapted { module: self, how: AsImage { from, to: from[0] * rows * columns } }))
    }
}

impl ZeroSizedModule for Pooling {}

impl<T: Tape> Module<Images<T>> for Pooling {
    type Output = Images<T>;
    type Error = EngineError;

    fn try_forward(&self, images: Images<T>) -> Result<Images<T>, EngineError> {
        let Window { kernel, stride, padding } = self.window;
        if self.takes_max {
            images.try_max_pool2d(kernel, stride, padding)
        } else {
            images.try_avg_pool2d(kernel, stride, padding)
        }
    }
}
