//! The built-in layers, as experiment files name them.

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules;
use thorndike_engine::prelude::{AnyDevice, AnyFloat};

use super::{Layer, LayerConfig, Site};
use crate::error::Result;

/// A fully connected layer with this many outputs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Linear(pub usize);

impl Layer for modules::Dense<usize, usize, AnyFloat, AnyDevice> {}

impl LayerConfig for Linear {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        site.linear(self.0)
    }
}

macro_rules! activation {
    ($(#[$doc:meta])* $name:ident = $module:path) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub struct $name;

        impl Layer for $module {}

        impl LayerConfig for $name {
            fn build(&self, _: &mut Site<'_>) -> Result<Box<dyn Layer>> {
                Ok(Box::new($module))
            }
        }
    };
}

activation! {
    /// `max(x, 0)`.
    Relu = modules::ReLU
}

activation! {
    /// The hyperbolic tangent.
    Tanh = modules::Tanh
}

activation! {
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid = modules::Sigmoid
}
