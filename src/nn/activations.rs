//! Layers that apply a function and have no parameters.

use super::module::{Fusion, Module, NonMutableModule, Role, ZeroSizedModule};
use crate::backend::Unary;
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::{Dtype, LastDim, Shape};
use crate::tensor::Tensor;

/// For the functions whose gradient needs only their output, which a product can therefore absorb.
macro_rules! activation {
    ($name:ident, $op:ident, $method:ident) => {
        #[doc = concat!("Applies [`Tensor::", stringify!($method), "`].")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl NonMutableModule for $name {}
        impl ZeroSizedModule for $name {}

        impl<S: Shape, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>> for $name {
            type Output = Tensor<S, E, D, T>;
            type Error = Error;

            fn try_forward(&self, input: Self::Output) -> Result<Self::Output> {
                input.raw.unary(Unary::$op).map(Tensor::from_raw)
            }

            fn role(&self) -> Role {
                Role::Activation(Fusion(Some(Unary::$op)))
            }

            fn try_forward_fused(
                &self,
                input: Self::Output,
                fusion: Fusion,
            ) -> Result<Self::Output> {
                if fusion.0.is_some() { Ok(input) } else { self.try_forward(input) }
            }
        }
    };
}

activation!(ReLU, Relu, relu);
activation!(Tanh, Tanh, tanh);
activation!(Sigmoid, Sigmoid, sigmoid);

macro_rules! function {
    ($(#[$doc:meta])* $name:ident<S: $bound:ident>, |$x:ident| $body:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl NonMutableModule for $name {}
        impl ZeroSizedModule for $name {}

        impl<S: $bound, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>> for $name {
            type Output = Tensor<S, E, D, T>;
            type Error = Error;

            fn try_forward(&self, $x: Self::Output) -> Result<Self::Output> {
                $body
            }
        }
    };
}

function! {
    /// Applies [`Tensor::gelu`].
    GeLU<S: Shape>, |x| x.try_gelu()
}

function! {
    /// Applies [`Tensor::softmax`] along the last axis.
    Softmax<S: LastDim>, |x| {
        let last = x.raw.dims().len() - 1;
        x.raw.log_softmax(&[last])?.unary(Unary::Exp).map(Tensor::from_raw)
    }
}
