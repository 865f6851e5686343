//! Batch norm (Ioffe and Szegedy, 2015), with PyTorch's formulas, defaults and parameter names.

use alloc::vec::Vec;

use super::norm::{LayerNorm, fixed};
use super::{BuildModule, BuildOnDevice, Module, ModuleMut, Parameter};
use crate::backend::{Binary, Unary};
use crate::error::{Error, Result};
use crate::gradients::{NoneTape, Tape};
use crate::raw::{Centred, Raw};
use crate::shapes::{Const, ConstDim, Dim, Dtype, Fits, ImageShape};
use crate::tensor::{Cpu, Device, Tensor, is_within_piece};

pub mod builder {
    /// Batch norm over `N` features. It builds a [`modules::BatchNorm1D`](crate::nn::modules::BatchNorm1D).
    #[derive(Clone, Copy, Debug)]
    pub struct BatchNorm1D<const N: usize>;

    /// Batch norm over `N` channels. It builds a [`modules::BatchNorm2D`](crate::nn::modules::BatchNorm2D).
    #[derive(Clone, Copy, Debug)]
    pub struct BatchNorm2D<const N: usize>;
}

const OP: &str = "batch_norm";

macro_rules! batch_norm {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// `forward` uses the running mean and variance, and changes nothing. `forward_mut` uses
        /// the batch's own, and updates the running ones at once. `forward_training` uses the
        /// batch's too, and leaves that update to the optimiser's step, so it needs no `&mut`;
        /// a frozen layer runs there as in `forward`.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name<N, E = f32, D = Cpu> {
            /// The scale, which starts at 1.
            pub weight: Parameter<(N,), E, D>,
            /// The shift, which starts at 0.
            pub bias: Parameter<(N,), E, D>,
            /// A [statistic](Parameter::into_statistic), which starts at 0.
            pub running_mean: Parameter<(N,), E, D>,
            /// A statistic of the unbiased variance, which starts at 1.
            pub running_var: Parameter<(N,), E, D>,
            /// Added to the variance; 1e-5 by default.
            pub epsilon: f64,
            /// The weight of each batch in the statistics; 0.1 by default.
            pub momentum: f64,
        }

        impl<N: Dim, E: Dtype, D: Device<E>> $name<N, E, D> {
            /// A layer for this many channels.
            pub fn new(device: &D, channels: N) -> Result<Self> {
                let LayerNorm { weight, bias, epsilon } = LayerNorm::new(device, channels)?;
                let (running_mean, running_var) =
                    (bias.clone().into_statistic(), weight.clone().into_statistic());
                Ok(Self { weight, bias, running_mean, running_var, epsilon, momentum: 0.1 })
            }
        }

        impl<N: Dim, E: Dtype, D> $name<N, E, D> {
            fn scale<T: Tape>(&self, variance: Raw) -> Result<Raw> {
                self.weight.operand::<T>().binary(OP, Binary::Div, variance.deviation(self.epsilon)?)
            }

            /// `axis` holds the channels.
            fn evaluate<T: Tape>(&self, x: Raw, axis: usize) -> Result<Raw> {
                let scale = self.scale::<T>(self.running_var.operand::<NoneTape>())?;
                let mean = self.running_mean.operand::<NoneTape>();
                let scaled_mean = mean.binary(OP, Binary::Mul, scale.clone())?;
                let shift = self.bias.operand::<T>().binary(OP, Binary::Sub, scaled_mean)?;
                x.affine(OP, axis, scale, shift)
            }

            fn train_mut<T: Tape>(&mut self, x: Raw, axis: usize) -> Result<Raw> {
                let (centred, unbiased_variance) = centre(x, axis, self.weight.shape().0.size())?;
                let (scale, shift) = (self.scale::<T>(centred.variance)?, self.bias.operand::<T>());
                let output = centred.values.affine(OP, axis, scale, shift)?;
                self.running_mean.any.blend_buffer(centred.mean.buffer(), self.momentum)?;
                self.running_var.any.blend_buffer(unbiased_variance.buffer(), self.momentum)?;
                Ok(output)
            }

            fn train<T: Tape>(&self, x: Raw, axis: usize) -> Result<Raw> {
                if self.weight.any.frozen {
                    return self.evaluate::<T>(x, axis);
                }
                if is_within_piece() {
                    let problem = "training needs the whole batch, which was cut into pieces; \
                                   cut it with `Cut::whole_if(true)`";
                    return Err(Error::argument(OP, problem));
                }
                let (centred, unbiased_variance) = centre(x, axis, self.weight.shape().0.size())?;
                let shift = (self.bias.operand::<T>())
                    .with_statistic(self.running_mean.any.stored(), &centred.mean, self.momentum)?
                    .with_statistic(self.running_var.any.stored(), &unbiased_variance, self.momentum)?;
                centred.values.affine(OP, axis, self.scale::<T>(centred.variance)?, shift)
            }
        }

        crate::tensor_collection!(@generic [N,] $name [N,] [] { weight, bias, running_mean, running_var; epsilon, momentum });
    };
}

batch_norm! {
    /// 2-D batch norm: normalises each channel of images, and then scales and shifts it.
    #[doc(alias = "BatchNorm2d")]
    BatchNorm
}

batch_norm! {
    /// 1-D batch norm: normalises each feature of `[batch, features]`, or each channel of
    /// `[batch, channels, length]`, and then scales and shifts it.
    #[doc(alias = "BatchNorm1d")]
    FeatureBatchNorm
}

/// `x` less the mean of each channel, and the unbiased variance of each as a constant.
fn centre(x: Raw, axis: usize, channels: usize) -> Result<(Centred, Raw)> {
    let dims = x.dims();
    if dims[axis] != channels {
        return Err(Error::shapes(OP, &dims, &[channels]));
    }
    let count = dims.without(axis).elements() as f64;
    if count < 2.0 {
        return Err(Error::argument(OP, "training needs at least two values for each channel"));
    }
    let others: Vec<_> = (0..dims.len()).filter(|&other| other != axis).collect();
    let centred = x.centred(OP, &others)?;
    let unbiased = centred.variance.detached()?.unary(Unary::Mul(count / (count - 1.0)))?;
    Ok((centred, unbiased))
}

/// The forward passes for one shape, whose channels are `$from_end` axes from its end.
macro_rules! forward {
    ($name:ident, [$($generics:tt)*], $shape:ty, $from_end:literal) => {
        impl<$($generics)*, N: Dim, E: Dtype, D, T: Tape> Module<Tensor<$shape, E, D, T>> for $name<N, E, D> {
            type Output = Tensor<$shape, E, D, T>;
            type Error = Error;

            fn try_forward(&self, x: Self::Output) -> Result<Self::Output> {
                let axis = x.raw.dims().len() - $from_end;
                self.evaluate::<T>(x.raw, axis).map(Tensor::from_raw)
            }

            fn try_forward_training(&self, x: Self::Output) -> Result<Self::Output> {
                let axis = x.raw.dims().len() - $from_end;
                self.train::<T>(x.raw, axis).map(Tensor::from_raw)
            }
        }

        impl<$($generics)*, N: Dim, E: Dtype, D, T: Tape> ModuleMut<Tensor<$shape, E, D, T>> for $name<N, E, D> {
            type Output = Tensor<$shape, E, D, T>;
            type Error = Error;

            fn try_forward_mut(&mut self, x: Self::Output) -> Result<Self::Output> {
                let axis = x.raw.dims().len() - $from_end;
                self.train_mut::<T>(x.raw, axis).map(Tensor::from_raw)
            }
        }
    };
}

forward!(BatchNorm, [S: ImageShape<Channels: Fits<N>>], S, 3);
forward!(FeatureBatchNorm, [B: Dim, C: Fits<N>], (B, C), 1);
forward!(FeatureBatchNorm, [B: Dim, C: Fits<N>, L: Dim], (B, C, L), 2);

fixed!(BatchNorm1D, FeatureBatchNorm);
fixed!(BatchNorm2D, BatchNorm);
