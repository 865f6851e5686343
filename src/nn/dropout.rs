//! Dropout.

use super::{
    AnyParameter, BuildModule, BuildOnDevice, Conversion, Convert, Module, ModuleMut,
    TensorCollection, TensorVisitor,
};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::check_probability;
use crate::shapes::{Dtype, Shape};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// Dropout of `PERCENT` in a hundred. It builds a [`modules::Dropout`](crate::nn::modules::Dropout).
    #[derive(Clone, Copy, Debug)]
    pub struct Dropout<const PERCENT: usize = 50>;
}

/// Applies [`Tensor::dropout`] in `forward_mut` and `forward_training`, and nothing in `forward`.
/// Its random numbers are those of the device that it was built on.
#[derive(Clone, Debug)]
pub struct Dropout<const PERCENT: usize = 50> {
    /// The probability that an element is zeroed. Building sets it to `PERCENT / 100`.
    pub p: f64,
    source: Cpu,
}

impl Dropout {
    /// A layer with any probability.
    pub fn new(device: &impl Device<f32>, p: f64) -> Result<Self> {
        check_probability(p).map(|()| Self { p, source: device.host().clone() })
    }
}

impl<const PERCENT: usize, S: Shape, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>>
    for Dropout<PERCENT>
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Self::Output) -> Result<Self::Output> {
        Ok(input)
    }

    fn try_forward_training(&self, input: Self::Output) -> Result<Self::Output> {
        input.raw.dropout(self.p, self.source.next_kernel_seed()).map(Tensor::from_raw)
    }
}

impl<const PERCENT: usize, S: Shape, E: Dtype, D, T: Tape> ModuleMut<Tensor<S, E, D, T>>
    for Dropout<PERCENT>
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward_mut(&mut self, input: Self::Output) -> Result<Self::Output> {
        self.try_forward_training(input)
    }
}

impl<const PERCENT: usize> TensorCollection for Dropout<PERCENT> {
    fn visit<'a>(&'a self, _: &mut TensorVisitor<&'a AnyParameter>) {}

    fn visit_mut<'a>(&'a mut self, _: &mut TensorVisitor<&'a mut AnyParameter>) {}
}

impl<const PERCENT: usize> Convert for Dropout<PERCENT> {
    type Converted<To: Conversion> = Self;

    fn convert<To: Conversion>(&self, to: &To) -> Result<Self> {
        Ok(Self { p: self.p, source: to.target().source.as_ref().unwrap_or(&self.source).clone() })
    }
}

impl<const PERCENT: usize, E: Dtype, D: Device<E>> BuildModule<D, E> for Dropout<PERCENT> {
    fn try_build(device: &D) -> Result<Self> {
        const { assert!(PERCENT <= 100, "Dropout: PERCENT is more than 100") };
        Ok(Self { p: PERCENT as f64 / 100.0, source: device.host().clone() })
    }
}

impl<const PERCENT: usize, E: Dtype, D: Device<E>> BuildOnDevice<D, E>
    for builder::Dropout<PERCENT>
{
    type Built = Dropout<PERCENT>;
}
