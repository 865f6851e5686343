//! Neural networks.
//!
//! A model is first a type made of [`builders`], which names no dtype or device.
//! [`DeviceBuildExt::build_module`] turns it into the [`modules`] that hold its parameters.
//! A tuple of layers is a sequence, and so is a `Vec` of them when their number is not fixed.

mod activations;
mod build;
mod collection;
mod conv;
mod linear;
mod module;
mod parameter;
mod recurrent;
mod sequence;

pub use build::{BuildModule, BuildOnDevice, DeviceBuildExt};
pub use collection::{NamedParameter, TensorCollection, TensorCollectionExt, TensorVisitor};
pub use module::{Module, ModuleMut, NonMutableModule, ZeroSizedModule};
pub use parameter::{AnyParameter, Parameter};

/// Descriptions of layers, without a dtype or a device.
pub mod builders {
    pub use super::activations::{ReLU, Sigmoid, Softmax, Tanh};
    pub use super::linear::builder::Linear;
}

/// Layers as they are built, with their parameters.
pub mod modules {
    pub use super::activations::{ReLU, Sigmoid, Softmax, Tanh};
    pub use super::conv::Convolution;
    pub use super::linear::{Dense, Linear};
    pub use super::recurrent::{GruCell, LstmCell};
}
