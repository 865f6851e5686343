//! A table of learned vectors.

use super::{BuildModule, BuildOnDevice, Module, NonMutableModule, Parameter};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::{Const, ConstDim, Dim, Dtype, GrowShape};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// A vector of `DIM` numbers for each of `VOCAB` indices.
    /// It builds a [`modules::Embedding`](crate::nn::modules::Embedding).
    #[derive(Clone, Copy, Debug)]
    pub struct Embedding<const VOCAB: usize, const DIM: usize>;
}

/// Replaces each `u32` index by its row of a table. Call `taped()` on the indices to train it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EmbeddingTable<Vocab, Width, E = f32, D = Cpu> {
    /// `[vocab, width]`, which starts standard normal.
    pub weight: Parameter<(Vocab, Width), E, D>,
}

/// An [`EmbeddingTable`] of fixed size.
pub type Embedding<const VOCAB: usize, const DIM: usize, E = f32, D = Cpu> =
    EmbeddingTable<Const<VOCAB>, Const<DIM>, E, D>;

impl<Vocab: Dim, Width: Dim, E: Dtype, D: Device<E>> EmbeddingTable<Vocab, Width, E, D> {
    /// A table with `vocab` rows.
    pub fn new(device: &D, vocab: Vocab, width: Width) -> Result<Self> {
        Ok(Self { weight: Parameter::normal(device, (vocab, width), 1.0)? })
    }
}

impl<S: GrowShape, Vocab: Dim, Width: Dim, E: Dtype, D, T: Tape> Module<Tensor<S, u32, D, T>>
    for EmbeddingTable<Vocab, Width, E, D>
{
    type Output = Tensor<S::Appended<Width>, E, D, T>;
    type Error = Error;

    fn try_forward(&self, indices: Tensor<S, u32, D, T>) -> Result<Self::Output> {
        let (dims, width) = (indices.raw.dims(), self.weight.shape().1.size());
        let rows = self
            .weight
            .try_on_tape::<T>()?
            .raw
            .gather("embedding", indices.raw.reshape([dims.elements()].into())?)?;
        rows.reshape(dims.iter().copied().chain([width]).collect()).map(Tensor::from_raw)
    }
}

impl<Vocab, Width, E, D> NonMutableModule for EmbeddingTable<Vocab, Width, E, D> {}

crate::tensor_collection!(@generic [Vocab, Width,] EmbeddingTable [Vocab, Width,] [] { weight });

impl<Vocab: ConstDim, Width: ConstDim, E: Dtype, D: Device<E>> BuildModule<D, E>
    for EmbeddingTable<Vocab, Width, E, D>
{
    fn try_build(device: &D) -> Result<Self> {
        Self::new(device, Vocab::default(), Width::default())
    }
}

impl<const VOCAB: usize, const DIM: usize, E: Dtype, D: Device<E>> BuildOnDevice<D, E>
    for builder::Embedding<VOCAB, DIM>
{
    type Built = Embedding<VOCAB, DIM, E, D>;
}
