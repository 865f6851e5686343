//! Neural networks.
//!
//! A model is first a type made of [`builders`], which names no dtype or device.
//! [`DeviceBuildExt::build_module`] turns it into the [`modules`] that hold its parameters.
//! A tuple of layers is a sequence, and so is a `Vec` of them when their number is not fixed.
//! [`tensor_collection!`](crate::tensor_collection) makes a model of your own struct.

mod activations;
mod attention;
mod batch_norm;
mod build;
mod collection;
mod conv;
mod conv1d;
mod convert;
pub(crate) mod copies;
mod dropout;
mod embedding;
mod fields;
mod initial;
mod linear;
mod module;
mod norm;
mod parameter;
mod pooling;
mod recurrent;
mod repeated;
mod residual;
mod rows;
mod sequence;
mod split;
mod transformer;
mod unrolled;

pub use build::{BuildModule, BuildOnDevice, DeviceBuildExt};
pub use collection::{
    NamedParameter, ResetParams, TensorCollection, TensorCollectionExt, TensorVisitor,
};
pub use convert::{Conversion, Convert, NewDevice, NewDtype, ToDevice, ToDtype};
#[doc(hidden)]
pub use module::{Fusion, Role};
pub use module::{Module, ModuleMut, NonMutableModule, ZeroSizedModule};
pub use parameter::{AnyParameter, Parameter};
use repeated::Repeated;
#[doc(hidden)]
pub use rows::OnRows;

/// The layers whose builder and module are one type.
mod either {
    pub use super::activations::{GeLU, ReLU, Sigmoid, Softmax, Tanh};
    pub use super::pooling::{AvgPool2D, AvgPoolGlobal, Flatten2D, MaxPool2D, MaxPoolGlobal};
    pub use super::repeated::Repeated;
    pub use super::residual::{GeneralizedResidual, Residual};
    pub use super::split::SplitInto;
    pub use super::transformer::{
        Transformer, TransformerDecoder, TransformerDecoderBlock, TransformerEncoder,
        TransformerEncoderBlock,
    };
    pub use super::unrolled::{GRU, LSTM};
}

/// Descriptions of layers, without a dtype or a device.
pub mod builders {
    pub use super::attention::builder::MultiHeadAttention;
    pub use super::batch_norm::builder::{BatchNorm1D, BatchNorm2D};
    pub use super::conv::builder::{Conv2D, UnbiasedConv2D};
    pub use super::dropout::builder::Dropout;
    pub use super::either::*;
    pub use super::embedding::builder::Embedding;
    pub use super::linear::builder::Linear;
    pub use super::norm::builder::LayerNorm1D;
}

/// Layers as they are built, with their parameters.
pub mod modules {
    pub use super::attention::{Attention, MultiHeadAttention};
    pub use super::batch_norm::{BatchNorm, BatchNorm1D, BatchNorm2D, FeatureBatchNorm};
    pub use super::conv::{Conv2D, Convolution, UnbiasedConv2D};
    pub use super::conv1d::Convolution1D;
    pub use super::dropout::Dropout;
    pub use super::either::*;
    pub use super::embedding::{Embedding, EmbeddingTable};
    pub use super::linear::{Dense, Linear};
    pub use super::norm::{LayerNorm, LayerNorm1D};
    pub use super::recurrent::{GruCell, LstmCell};
}
