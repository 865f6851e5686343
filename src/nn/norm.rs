//! Layer norm and batch norm, with PyTorch's formulas, defaults and parameter names.

use alloc::vec::Vec;

use super::initial::Initial;
use super::{BuildModule, BuildOnDevice, Module, ModuleMut, NonMutableModule, Parameter};
use crate::backend::{Binary, Unary};
use crate::error::{Error, Result};
use crate::gradients::{NoneTape, Tape};
use crate::raw::{Centred, Raw};
use crate::shapes::{Const, ConstDim, Dim, Dtype, Fits, ImageShape, LastDim};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// Layer norm over `N` features. It builds a [`modules::LayerNorm1D`](crate::nn::modules::LayerNorm1D).
    #[derive(Clone, Copy, Debug)]
    pub struct LayerNorm1D<const N: usize>;

    /// Batch norm over `N` channels. It builds a [`modules::BatchNorm2D`](crate::nn::modules::BatchNorm2D).
    #[derive(Clone, Copy, Debug)]
    pub struct BatchNorm2D<const N: usize>;
}

/// Gives the last axis a mean of 0 and a variance of 1, and then scales and shifts each feature.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerNorm<N, E = f32, D = Cpu> {
    /// The scale, which starts at 1.
    pub weight: Parameter<(N,), E, D>,
    /// The shift, which starts at 0.
    pub bias: Parameter<(N,), E, D>,
    /// Added to the variance; 1e-5 by default.
    pub epsilon: f64,
}

impl<N: Dim, E: Dtype, D: Device<E>> LayerNorm<N, E, D> {
    /// A layer for this many features.
    pub fn new(device: &D, features: N) -> Result<Self> {
        let constant = |value| Parameter::starting(device, (features,), Initial::Constant(value));
        Ok(Self { weight: constant(1.0)?, bias: constant(0.0)?, epsilon: 1e-5 })
    }
}

impl<N: Dim, E: Dtype, D> LayerNorm<N, E, D> {
    pub(super) fn apply<T: Tape>(&self, x: Raw) -> Result<Raw> {
        let (last, weight, bias) =
            (x.dims().len() - 1, self.weight.operand::<T>(), self.bias.operand::<T>());
        x.normalize(&[last], self.epsilon)?.affine("layer_norm", last, weight, bias)
    }
}

impl<S: LastDim<Last: Fits<N>>, N: Dim, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>>
    for LayerNorm<N, E, D>
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Self::Output) -> Result<Self::Output> {
        self.apply::<T>(input.raw).map(Tensor::from_raw)
    }
}

impl<N, E, D> NonMutableModule for LayerNorm<N, E, D> {}

crate::tensor_collection!(@generic [N,] LayerNorm [N,] [] { weight, bias; epsilon });

/// Normalises each channel of images, and then scales and shifts it.
///
/// `forward_mut` uses the batch's own mean and variance, and updates the running ones. `forward`
/// uses the running ones, and changes nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchNorm<N, E = f32, D = Cpu> {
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

impl<N: Dim, E: Dtype, D: Device<E>> BatchNorm<N, E, D> {
    /// A layer for this many channels.
    pub fn new(device: &D, channels: N) -> Result<Self> {
        let LayerNorm { weight, bias, epsilon } = LayerNorm::new(device, channels)?;
        let (running_mean, running_var) =
            (bias.clone().into_statistic(), weight.clone().into_statistic());
        Ok(Self { weight, bias, running_mean, running_var, epsilon, momentum: 0.1 })
    }
}

const BATCH_NORM: &str = "batch_norm";

impl<N: Dim, E: Dtype, D> BatchNorm<N, E, D> {
    fn scale<T: Tape>(&self, variance: Raw) -> Result<Raw> {
        self.weight.operand::<T>().binary(
            BATCH_NORM,
            Binary::Div,
            variance.deviation(self.epsilon)?,
        )
    }
}

impl<S: ImageShape<Channels: Fits<N>>, N: Dim, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>>
    for BatchNorm<N, E, D>
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward(&self, input: Self::Output) -> Result<Self::Output> {
        let scale = self.scale::<T>(self.running_var.operand::<NoneTape>())?;
        let mean = self.running_mean.operand::<NoneTape>().binary(
            BATCH_NORM,
            Binary::Mul,
            scale.clone(),
        )?;
        let shift = self.bias.operand::<T>().binary(BATCH_NORM, Binary::Sub, mean)?;
        let axis = input.raw.dims().len() - 3;
        input.raw.affine(BATCH_NORM, axis, scale, shift).map(Tensor::from_raw)
    }
}

impl<S: ImageShape<Channels: Fits<N>>, N: Dim, E: Dtype, D, T: Tape> ModuleMut<Tensor<S, E, D, T>>
    for BatchNorm<N, E, D>
{
    type Output = Tensor<S, E, D, T>;
    type Error = Error;

    fn try_forward_mut(&mut self, input: Self::Output) -> Result<Self::Output> {
        let (dims, channels) = (input.raw.dims(), self.weight.shape().0.size());
        let axis = dims.len() - 3;
        if dims[axis] != channels {
            return Err(Error::shapes(BATCH_NORM, &dims, &[channels]));
        }
        let count = dims.without(axis).elements() as f64;
        if count < 2.0 {
            return Err(Error::argument(
                BATCH_NORM,
                "training needs at least two values for each channel",
            ));
        }
        let others: Vec<_> = (0..dims.len()).filter(|&other| other != axis).collect();
        let Centred { values, mean, variance } = input.raw.centred(BATCH_NORM, &others)?;
        let output = values.affine(
            BATCH_NORM,
            axis,
            self.scale::<T>(variance.clone())?,
            self.bias.operand::<T>(),
        )?;
        let unbiased = variance.detached()?.unary(Unary::Mul(count / (count - 1.0)))?;
        self.running_mean.any.blend(&mean, self.momentum)?;
        self.running_var.any.blend(&unbiased, self.momentum)?;
        Ok(Tensor::from_raw(output))
    }
}

crate::tensor_collection!(@generic [N,] BatchNorm [N,] [] { weight, bias, running_mean, running_var; epsilon, momentum });

macro_rules! fixed {
    ($fixed:ident, $layer:ident) => {
        #[doc = concat!("A [`", stringify!($layer), "`] of fixed size.")]
        pub type $fixed<const N: usize, E = f32, D = Cpu> = $layer<Const<N>, E, D>;

        impl<N: ConstDim, E: Dtype, D: Device<E>> BuildModule<D, E> for $layer<N, E, D> {
            fn try_build(device: &D) -> Result<Self> {
                Self::new(device, N::default())
            }
        }

        impl<const N: usize, E: Dtype, D: Device<E>> BuildOnDevice<D, E> for builder::$fixed<N> {
            type Built = $fixed<N, E, D>;
        }
    };
}

fixed!(LayerNorm1D, LayerNorm);
fixed!(BatchNorm2D, BatchNorm);
