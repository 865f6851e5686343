//! One-dimensional convolution.

use super::initial::Initial;
use super::module::{Fusion, Role};
use super::{Module, NonMutableModule, Parameter};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::check_window;
use crate::shapes::{Dim, Dtype, Fits};
use crate::tensor::{Cpu, Device, Tensor};

/// Slides filters along a batch of sequences, `[batch, in, length]`, as PyTorch's `Conv1d` does.
/// The output's length is a run-time dim.
#[doc(alias = "Conv1d")]
#[derive(Clone, Debug)]
pub struct Convolution1D<In, Out, E = f32, D = Cpu> {
    /// `[out, in, kernel]`.
    pub weight: Parameter<(Out, In, usize), E, D>,
    /// `[out]`.
    pub bias: Parameter<(Out,), E, D>,
    /// `[kernel, stride, padding]`.
    window: [usize; 3],
}

impl<In: Dim, Out: Dim, E: Dtype, D: Device<E>> Convolution1D<In, Out, E, D> {
    /// A layer with PyTorch's initialisation. Each sequence has `padding` zeros at both ends.
    pub fn new(
        device: &D,
        (inputs, outputs): (In, Out),
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Result<Self> {
        let window = [kernel, stride, padding];
        check_window("conv1d", window)?;
        let initial = Initial::by_fan_in(inputs.size().saturating_mul(kernel), device.host());
        let weight = Parameter::weights(device, (outputs, inputs, kernel), initial.clone())?;
        Ok(Self { weight, bias: Parameter::starting(device, (outputs,), initial)?, window })
    }
}

impl<B, C, L, In, Out, E, D, T> Module<Tensor<(B, C, L), E, D, T>> for Convolution1D<In, Out, E, D>
where
    B: Dim,
    C: Dim + Fits<In>,
    L: Dim,
    In: Dim,
    Out: Dim,
    E: Dtype,
    T: Tape,
{
    type Output = Tensor<(B, Out, usize), E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Tensor<(B, C, L), E, D, T>) -> Result<Self::Output> {
        self.try_forward_fused(input, Fusion(None))
    }

    fn role(&self) -> Role {
        Role::Product
    }

    fn try_forward_fused(
        &self,
        input: Tensor<(B, C, L), E, D, T>,
        fusion: Fusion,
    ) -> Result<Self::Output> {
        let parameters = (self.weight.as_right_operand::<T>()?, Some(self.bias.operand::<T>()));
        input.raw.conv(1, parameters, self.window, fusion.0).map(Tensor::from_raw)
    }
}

impl<In, Out, E, D> NonMutableModule for Convolution1D<In, Out, E, D> {}

crate::tensor_collection!(@generic [In, Out,] Convolution1D [In, Out,] [] { weight, bias; window });
