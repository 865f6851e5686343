//! Two-dimensional convolution.

use super::linear::uniform;
use super::module::{Fusion, Module, NonMutableModule, Role};
use super::{AnyParameter, Parameter, TensorCollection, TensorVisitor};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::{Dim, Dtype, Fits};
use crate::tensor::{Cpu, Device, Tensor};

/// Slides square filters over `[batch, channels, height, width]`, as PyTorch's `Conv2d` does.
/// The output's height and width are run-time dims.
#[derive(Clone, Debug)]
pub struct Convolution<In, Out, E = f32, D = Cpu> {
    /// `[out, in, kernel, kernel]`.
    pub weight: Parameter<(Out, In, usize, usize), E, D>,
    /// `[out]`.
    pub bias: Parameter<(Out,), E, D>,
    stride: usize,
    padding: usize,
}

impl<In: Dim, Out: Dim, E: Dtype, D: Device<E>> Convolution<In, Out, E, D> {
    /// A layer with PyTorch's initialisation. `padding` zeros surround each image.
    pub fn new(
        device: &D,
        (inputs, outputs): (In, Out),
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Result<Self> {
        if kernel == 0 || stride == 0 {
            return Err(Error::EmptyAxis { op: "a convolution's kernel or stride" });
        }
        let fan_in = inputs.size().saturating_mul(kernel).saturating_mul(kernel);
        let weight =
            Parameter::weights(uniform(device, (outputs, inputs, kernel, kernel), fan_in)?)?;
        Ok(Self {
            weight,
            bias: Parameter::try_new(&uniform(device, (outputs,), fan_in)?)?,
            stride,
            padding,
        })
    }
}

impl<B, C, H, W, In, Out, E, D, T> Module<Tensor<(B, C, H, W), E, D, T>>
    for Convolution<In, Out, E, D>
where
    B: Dim,
    C: Fits<In>,
    H: Dim,
    W: Dim,
    In: Dim,
    Out: Dim,
    E: Dtype,
    T: Tape,
{
    type Output = Tensor<(B, Out, usize, usize), E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Tensor<(B, C, H, W), E, D, T>) -> Result<Self::Output> {
        self.try_forward_fused(input, Fusion(None))
    }

    fn role(&self) -> Role {
        Role::Product
    }

    fn try_forward_fused(
        &self,
        input: Tensor<(B, C, H, W), E, D, T>,
        fusion: Fusion,
    ) -> Result<Self::Output> {
        let (weight, bias) = (self.weight.as_right_operand::<T>()?, self.bias.operand::<T>());
        let geometry = [self.weight.shape().2, self.stride, self.padding];
        input.raw.conv2d(weight, bias, geometry, fusion.0).map(Tensor::from_raw)
    }
}

impl<In, Out, E, D> NonMutableModule for Convolution<In, Out, E, D> {}

impl<In, Out, E, D> TensorCollection for Convolution<In, Out, E, D> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        visitor.field("weight", &self.weight).field("bias", &self.bias);
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        visitor.field("weight", &mut self.weight).field("bias", &mut self.bias);
    }
}
