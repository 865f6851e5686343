//! The built-in layers, as experiment files name them.

use std::f64::consts::FRAC_1_SQRT_2;

use serde::{Deserialize, Serialize};
use thorndike_engine::nn::modules;
use thorndike_engine::prelude::{AnyDevice, AnyFloat};

use super::{Layer, LayerConfig, Site};
use crate::error::Result;
use crate::onnx::{Graph, Value};

/// A fully connected layer with this many outputs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Linear(pub usize);

impl Layer for modules::Dense<usize, usize, AnyFloat, AnyDevice> {}

impl LayerConfig for Linear {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        site.linear(self.0)
    }

    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let x = graph.flatten(x);
        graph.affine(&x, ["weight", "bias"]).map(Some)
    }
}

macro_rules! activation {
    ($(#[$doc:meta])* $name:ident = $module:path, $export:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub struct $name;

        impl Layer for $module {}

        impl LayerConfig for $name {
            fn build(&self, _: &mut Site<'_>) -> Result<Box<dyn Layer>> {
                Ok(Box::new($module))
            }

            fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
                let export: fn(&mut Graph, &Value) -> Value = $export;
                Ok(Some(export(graph, x)))
            }
        }
    };
}

activation! {
    /// `max(x, 0)`.
    Relu = modules::ReLU, |graph, x| graph.op("Relu", &[x])
}

activation! {
    /// The hyperbolic tangent.
    Tanh = modules::Tanh, |graph, x| graph.op("Tanh", &[x])
}

activation! {
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid = modules::Sigmoid, |graph, x| graph.op("Sigmoid", &[x])
}

activation! {
    /// `x` times the normal distribution function of `x`.
    Gelu = modules::GeLU, |graph, x| {
        let [root_half, half, one] = [FRAC_1_SQRT_2, 0.5, 1.0].map(|number| graph.scalar(number));
        let scaled = graph.op("Mul", &[x, &root_half]);
        let error_function = graph.op("Erf", &[&scaled]);
        let steps = [("Add", &one), ("Mul", &half), ("Mul", x)];
        steps.iter().fold(error_function, |y, (operator, z)| graph.op(operator, &[&y, z]))
    }
}

/// Gives each item, be it a vector or a whole image, mean 0 and variance 1. Then it scales and
/// shifts each number by learned amounts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LayerNorm;

impl Layer for modules::LayerNorm<usize, AnyFloat, AnyDevice> {}

impl LayerConfig for LayerNorm {
    fn build(&self, site: &mut Site<'_>) -> Result<Box<dyn Layer>> {
        let len = site.shape().iter().product();
        site.reserve(&[2, len])?;
        site.count_activations(&[2, len]);
        site.allocate(len, |site| Ok(Box::new(modules::LayerNorm::new(site.device(), len)?)))
    }

    /// ONNX's default epsilon is the engine's.
    fn export(&self, graph: &mut Graph, x: &Value) -> Result<Option<Value>> {
        let (weight, bias) = (graph.parameter("weight")?, graph.parameter("bias")?);
        let rows = graph.op("Flatten", &[x]);
        let normalized = graph.op("LayerNormalization", &[&rows, &weight, &bias]);
        Ok(Some(graph.reshape_like(&normalized, x)))
    }
}
