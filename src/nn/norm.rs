//! Layer norm, with PyTorch's formula, defaults and parameter names.

use super::initial::Initial;
use super::{BuildModule, BuildOnDevice, Module, NonMutableModule, Parameter};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Const, ConstDim, Dim, Dtype, Fits, LastDim};
use crate::tensor::{Cpu, Device, Tensor};

pub mod builder {
    /// Layer norm over `N` features. It builds a [`modules::LayerNorm1D`](crate::nn::modules::LayerNorm1D).
    #[derive(Clone, Copy, Debug)]
    pub struct LayerNorm1D<const N: usize>;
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

/// The alias, the builder and `BuildModule` of a norm layer whose size is fixed.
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

pub(super) use fixed;

fixed!(LayerNorm1D, LayerNorm);
