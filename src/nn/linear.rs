//! The fully connected layer.

use super::initial::Initial;
use super::module::{Fusion, Module, NonMutableModule, Role};
use super::{BuildModule, BuildOnDevice, Parameter};
use crate::backend::Unary;
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Const, ConstDim, Dim, Dtype, Fits, LastDim};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// A fully connected layer from `IN` features to `OUT`.
    /// It builds a [`modules::Linear`](crate::nn::modules::Linear).
    #[derive(Clone, Copy, Debug)]
    pub struct Linear<const IN: usize, const OUT: usize>;
}

/// `x · weightᵀ + bias` along the last axis, for one item or any batch.
///
/// `In` and `Out` are `usize` where the sizes are chosen at run time. [`Linear`] names fixed ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dense<In, Out, E = f32, D = Cpu> {
    /// `[out, in]`, as in PyTorch.
    pub weight: Parameter<(Out, In), E, D>,
    /// `[out]`.
    pub bias: Parameter<(Out,), E, D>,
}

/// A [`Dense`] layer of fixed size.
pub type Linear<const IN: usize, const OUT: usize, E = f32, D = Cpu> =
    Dense<Const<IN>, Const<OUT>, E, D>;

impl<In: Dim, Out: Dim, E: Dtype, D: Device<E>> Dense<In, Out, E, D> {
    /// A layer with PyTorch's initialisation: all parameters uniform within `±1 / √inputs`.
    pub fn new(device: &D, inputs: In, outputs: Out) -> Result<Self> {
        Self::with_fan_in(device, inputs, outputs, inputs.size())
    }

    pub(super) fn with_fan_in(device: &D, inputs: In, outputs: Out, fan_in: usize) -> Result<Self> {
        let initial = Initial::by_fan_in(fan_in, device.host());
        let weight = Parameter::weights(device, (outputs, inputs), initial.clone())?;
        Ok(Self { weight, bias: Parameter::starting(device, (outputs,), initial)? })
    }
}

impl<In: Dim, Out: Dim, E: Dtype, D> Dense<In, Out, E, D> {
    pub(super) fn apply<T: Tape>(&self, x: Raw, activation: Option<Unary>) -> Result<Raw> {
        let bias = Some(self.bias.lent::<T>());
        if self.weight.any.transposed {
            x.dense("linear", self.weight.lent::<T>(), bias, activation)
        } else {
            x.dense("linear", self.weight.as_right_operand::<T>()?.lent(), bias, activation)
        }
    }
}

impl<S, In, Out, E, D, T> Module<Tensor<S, E, D, T>> for Dense<In, Out, E, D>
where
    S: LastDim<Last: Fits<In>>,
    In: Dim,
    Out: Dim,
    E: Dtype,
    T: Tape,
{
    type Output = Tensor<S::WithLast<Out>, E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Tensor<S, E, D, T>) -> Result<Self::Output> {
        self.try_forward_fused(input, Fusion(None))
    }

    fn role(&self) -> Role {
        Role::Product
    }

    fn try_forward_fused(&self, input: Tensor<S, E, D, T>, fusion: Fusion) -> Result<Self::Output> {
        self.apply::<T>(input.raw, fusion.0).map(Tensor::from_raw)
    }
}

impl<In, Out, E, D> NonMutableModule for Dense<In, Out, E, D> {}

crate::tensor_collection!(@generic [In, Out,] Dense [In, Out,] [] { weight, bias });

impl<In: ConstDim, Out: ConstDim, E: Dtype, D: Device<E>> BuildModule<D, E>
    for Dense<In, Out, E, D>
{
    fn try_build(device: &D) -> Result<Self> {
        Self::new(device, In::default(), Out::default())
    }
}

impl<const IN: usize, const OUT: usize, E: Dtype, D: Device<E>> BuildOnDevice<D, E>
    for builder::Linear<IN, OUT>
{
    type Built = Linear<IN, OUT, E, D>;
}
