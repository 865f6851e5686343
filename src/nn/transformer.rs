//! The Transformer (Vaswani et al., 2017), laid out and initialised as `torch.nn.Transformer` is:
//! ReLU, and a layer norm after each sum. It has no dropout, and takes the batch first.
//!
//! These types are their own builders: with the default dtype and device, they build for any.

use super::attention::MultiHeadAttention;
use super::initial::Initial;
use super::linear::Linear;
use super::norm::LayerNorm1D;
use super::{BuildModule, BuildOnDevice, Module, NonMutableModule, Repeated, TensorCollectionExt};
use crate::backend::{Binary, Unary};
use crate::error::{Error, Result};
use crate::gradients::{Merge, Tape};
use crate::raw::Raw;
use crate::shapes::{Const, Dtype, Fits, SequenceShape};
use crate::tensor::{Cpu, Device, Tensor};
use crate::tensor_collection;

/// Self-attention and then a feed-forward network with `FF` hidden features. It is its own builder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransformerEncoderBlock<
    const DIM: usize,
    const HEADS: usize,
    const FF: usize,
    E = f32,
    D = Cpu,
> {
    /// Set its `causal` for a model that predicts the next step.
    pub self_attn: MultiHeadAttention<DIM, HEADS, E, D>,
    /// The feed-forward network's hidden layer.
    pub linear1: Linear<DIM, FF, E, D>,
    /// Its output layer.
    pub linear2: Linear<FF, DIM, E, D>,
    /// Follows the attention.
    pub norm1: LayerNorm1D<DIM, E, D>,
    /// Follows the feed-forward network.
    pub norm2: LayerNorm1D<DIM, E, D>,
}

/// Maps `(target, memory)` through self-attention, attention to the memory and a feed-forward
/// network with `FF` hidden features. It is its own builder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransformerDecoderBlock<
    const DIM: usize,
    const HEADS: usize,
    const FF: usize,
    E = f32,
    D = Cpu,
> {
    /// Set its `causal` for a model that predicts the next step.
    pub self_attn: MultiHeadAttention<DIM, HEADS, E, D>,
    /// The attention to the memory.
    pub multihead_attn: MultiHeadAttention<DIM, HEADS, E, D>,
    /// The feed-forward network's hidden layer.
    pub linear1: Linear<DIM, FF, E, D>,
    /// Its output layer.
    pub linear2: Linear<FF, DIM, E, D>,
    /// Follows the self-attention.
    pub norm1: LayerNorm1D<DIM, E, D>,
    /// Follows the attention to the memory.
    pub norm2: LayerNorm1D<DIM, E, D>,
    /// Follows the feed-forward network.
    pub norm3: LayerNorm1D<DIM, E, D>,
}

/// `LAYERS` encoder blocks and a layer norm. It is its own builder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransformerEncoder<
    const DIM: usize,
    const HEADS: usize,
    const FF: usize,
    const LAYERS: usize,
    E = f32,
    D = Cpu,
> {
    /// The blocks.
    pub layers: Repeated<TransformerEncoderBlock<DIM, HEADS, FF, E, D>, LAYERS>,
    /// Follows the last block.
    pub norm: LayerNorm1D<DIM, E, D>,
}

/// Maps `(target, memory)` through `LAYERS` decoder blocks and a layer norm. It is its own builder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransformerDecoder<
    const DIM: usize,
    const HEADS: usize,
    const FF: usize,
    const LAYERS: usize,
    E = f32,
    D = Cpu,
> {
    /// The blocks.
    pub layers: Repeated<TransformerDecoderBlock<DIM, HEADS, FF, E, D>, LAYERS>,
    /// Follows the last block.
    pub norm: LayerNorm1D<DIM, E, D>,
}

/// Maps `(source, target)` to a tensor of the target's shape, as `torch.nn.Transformer` does with
/// `batch_first=True` and `dropout=0`. The parameter names are the same. It is its own builder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transformer<
    const MODEL_DIM: usize,
    const HEADS: usize,
    const ENCODERS: usize,
    const DECODERS: usize,
    const FF_DIM: usize,
    E = f32,
    D = Cpu,
> {
    /// Reads the source.
    pub encoder: TransformerEncoder<MODEL_DIM, HEADS, FF_DIM, ENCODERS, E, D>,
    /// Reads the target, and the encoder's output.
    pub decoder: TransformerDecoder<MODEL_DIM, HEADS, FF_DIM, DECODERS, E, D>,
}

tensor_collection!(TransformerEncoderBlock<const DIM, const HEADS, const FF> { self_attn, linear1, linear2, norm1, norm2 } + BuildModule);
tensor_collection!(TransformerDecoderBlock<const DIM, const HEADS, const FF> {
    self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3
} + BuildModule);
tensor_collection!(TransformerEncoder<const DIM, const HEADS, const FF, const LAYERS> { layers, norm } + BuildModule);
tensor_collection!(TransformerDecoder<const DIM, const HEADS, const FF, const LAYERS> { layers, norm } + BuildModule);
tensor_collection!(Transformer<const DIM, const HEADS, const ENCODERS, const DECODERS, const FF> { encoder, decoder });

impl<
    const DIM: usize,
    const HEADS: usize,
    const ENC: usize,
    const DEC: usize,
    const FF: usize,
    E: Dtype,
    D: Device<E>,
> BuildModule<D, E> for Transformer<DIM, HEADS, ENC, DEC, FF, E, D>
{
    fn try_build(device: &D) -> Result<Self> {
        let mut model = Self {
            encoder: BuildModule::try_build(device)?,
            decoder: BuildModule::try_build(device)?,
        };
        for named in model.named_parameters_mut() {
            if let [outputs, inputs] = named.parameter.dims()[..] {
                named.parameter.initial = Initial::xavier(outputs, inputs, device.host());
                named.parameter.reset()?;
            }
        }
        Ok(model)
    }
}

impl<
    const DIM: usize,
    const HEADS: usize,
    const ENC: usize,
    const DEC: usize,
    const FF: usize,
    E: Dtype,
    D: Device<E>,
    OldE,
    OldD,
> BuildOnDevice<D, E> for Transformer<DIM, HEADS, ENC, DEC, FF, OldE, OldD>
{
    type Built = Transformer<DIM, HEADS, ENC, DEC, FF, E, D>;
}

/// `norm(x + attention(x, seen, seen))`.
fn attend<const DIM: usize, const HEADS: usize, E: Dtype, D, T: Tape>(
    (attention, norm): (&MultiHeadAttention<DIM, HEADS, E, D>, &LayerNorm1D<DIM, E, D>),
    x: Raw,
    seen: Raw,
) -> Result<Raw> {
    let found = attention.apply::<T>([x.clone(), seen.clone(), seen], None)?;
    norm.apply::<T>(x.binary("transformer", Binary::Add, found)?)
}

/// `norm(x + output(relu(hidden(x))))`.
fn feed_forward<const DIM: usize, const FF: usize, E: Dtype, D, T: Tape>(
    (hidden, output): (&Linear<DIM, FF, E, D>, &Linear<FF, DIM, E, D>),
    norm: &LayerNorm1D<DIM, E, D>,
    x: Raw,
) -> Result<Raw> {
    let change = output.apply::<T>(hidden.apply::<T>(x.clone(), Some(Unary::Relu))?, None)?;
    norm.apply::<T>(x.binary("transformer", Binary::Add, change)?)
}

/// The forward pass of a module with one input, or with two of which `$kept` gives the output's shape.
macro_rules! forward {
    ($name:ident<$($size:ident),*>, |$self:ident, $x:ident| $body:expr) => {
        forward!(@apply $name<$($size),*>, |$self, $x| $body);

        impl<$(const $size: usize,)* S, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>> for $name<$($size,)* E, D>
        where
            S: SequenceShape<Last: Fits<Const<DIM>>>,
        {
            type Output = Tensor<S, E, D, T>;
            type Error = Error;

            fn try_forward(&self, x: Self::Output) -> Result<Self::Output> {
                self.apply::<T>(x.raw).map(Tensor::from_raw)
            }
        }
    };
    ($name:ident<$($size:ident),*> -> $kept:ident, |$self:ident, $first:ident, $second:ident| $body:expr) => {
        forward!(@apply $name<$($size),*>, |$self, $first, $second| $body);

        impl<$(const $size: usize,)* First, Second, E: Dtype, D, T: Merge<R>, R: Tape>
            Module<(Tensor<First, E, D, T>, Tensor<Second, E, D, R>)> for $name<$($size,)* E, D>
        where
            First: SequenceShape<Last: Fits<Const<DIM>>>,
            Second: SequenceShape<Last: Fits<Const<DIM>>>,
        {
            type Output = Tensor<$kept, E, D, T::Merged>;
            type Error = Error;

            fn try_forward(&self, ($first, $second): (Tensor<First, E, D, T>, Tensor<Second, E, D, R>)) -> Result<Self::Output> {
                self.apply::<T::Merged>($first.raw, $second.raw).map(Tensor::from_raw)
            }
        }
    };
    (@apply $name:ident<$($size:ident),*>, |$self:ident, $($input:ident),*| $body:expr) => {
        impl<$(const $size: usize,)* E: Dtype, D> $name<$($size,)* E, D> {
            fn apply<T: Tape>(&$self, $($input: Raw),*) -> Result<Raw> {
                $body
            }
        }

        impl<$(const $size: usize,)* E, D> NonMutableModule for $name<$($size,)* E, D> {}
    };
}

forward!(TransformerEncoderBlock<DIM, HEADS, FF>, |self, x| {
    let x = attend::<_, _, _, _, T>((&self.self_attn, &self.norm1), x.clone(), x)?;
    feed_forward::<_, _, _, _, T>((&self.linear1, &self.linear2), &self.norm2, x)
});

forward!(TransformerDecoderBlock<DIM, HEADS, FF> -> First, |self, x, memory| {
    let x = attend::<_, _, _, _, T>((&self.self_attn, &self.norm1), x.clone(), x)?;
    let x = attend::<_, _, _, _, T>((&self.multihead_attn, &self.norm2), x, memory)?;
    feed_forward::<_, _, _, _, T>((&self.linear1, &self.linear2), &self.norm3, x)
});

forward!(TransformerEncoder<DIM, HEADS, FF, LAYERS>, |self, x| {
    let mut blocks = self.layers.modules.iter();
    self.norm.apply::<T>(blocks.try_fold(x, |x, block| block.apply::<T>(x))?)
});

forward!(TransformerDecoder<DIM, HEADS, FF, LAYERS> -> First, |self, x, memory| {
    let mut blocks = self.layers.modules.iter();
    self.norm.apply::<T>(blocks.try_fold(x, |x, block| block.apply::<T>(x, memory.clone()))?)
});

forward!(Transformer<DIM, HEADS, ENCODERS, DECODERS, FF> -> Second, |self, source, target| {
    self.decoder.apply::<T>(target, self.encoder.apply::<T>(source)?)
});
