//! Constant and random tensors.

use alloc::vec::Vec;
use core::f64::consts::TAU;

use rand::{Rng, rngs::Xoshiro256PlusPlus};

use super::{Cpu, Device, Tensor};
use crate::backend::{Kind, Place};
use crate::error::{Error, Result, or_panic};
use crate::raw::{Dims, Raw};
use crate::shapes::{ConstShape, Dtype, Element, HasShape, Shape};

/// Defines a constructor for fixed shapes, one for any shape, and the `try_` twin of each.
macro_rules! constructors {
    (
        $(#[$doc:meta])* $fixed:ident, $try_fixed:ident, $like:ident, $try_like:ident,
        |$device:ident, $shape:ident| $raw:expr
    ) => {
        $(#[$doc])*
        #[track_caller]
        fn $fixed<S: ConstShape>(&self) -> Tensor<S, E, Self> {
            or_panic(self.$try_fixed())
        }

        #[doc = concat!("Fallible [`Self::", stringify!($fixed), "`].")]
        fn $try_fixed<S: ConstShape>(&self) -> Result<Tensor<S, E, Self>> {
            self.$try_like(&S::default())
        }

        #[doc = concat!("[`Self::", stringify!($fixed), "`] with the given shape, or that of a tensor.")]
        #[track_caller]
        fn $like<S: HasShape>(&self, like: &S) -> Tensor<S::Shape, E, Self> {
            or_panic(self.$try_like(like))
        }

        #[doc = concat!("Fallible [`Self::", stringify!($like), "`].")]
        fn $try_like<S: HasShape>(&self, like: &S) -> Result<Tensor<S::Shape, E, Self>> {
            let ($device, $shape) = (self, like.shape());
            $raw.map(Tensor::from_raw)
        }
    };
}

/// Makes tensors of zeros.
pub trait ZerosTensor<E: Element>: Device<E> {
    constructors!(
        /// All zeros.
        zeros, try_zeros, zeros_like, try_zeros_like,
        |device, shape| Raw::filled(device.place(), device.kind(), shape.dims(), 0.0)
    );
}

/// Makes tensors of ones.
pub trait OnesTensor<E: Element>: Device<E> {
    constructors!(
        /// All ones.
        ones, try_ones, ones_like, try_ones_like,
        |device, shape| Raw::filled(device.place(), device.kind(), shape.dims(), 1.0)
    );
}

/// Makes random tensors. A seed gives the same numbers in every dtype, rounded to it.
pub trait SampleTensor<E: Dtype>: Device<E> {
    constructors!(
        /// Uniform on `[0, 1)`.
        sample_uniform, try_sample_uniform, sample_uniform_like, try_sample_uniform_like,
        |device, shape| Distribution::Uniform.sample(device.host(), device.place(), device.kind(), shape.dims())
    );

    constructors!(
        /// Normal, with mean 0 and standard deviation 1.
        sample_normal, try_sample_normal, sample_normal_like, try_sample_normal_like,
        |device, shape| Distribution::Normal.sample(device.host(), device.place(), device.kind(), shape.dims())
    );
}

impl<E: Element, D: Device<E>> ZerosTensor<E> for D {}
impl<E: Element, D: Device<E>> OnesTensor<E> for D {}
impl<E: Dtype, D: Device<E>> SampleTensor<E> for D {}

#[derive(Clone, Copy)]
pub(crate) enum Distribution {
    Uniform,
    Normal,
}

impl Distribution {
    pub fn sample(self, source: &Cpu, place: Place, kind: Kind, dims: Dims) -> Result<Raw> {
        let draw = match self {
            Self::Uniform => uniform_below_one,
            Self::Normal => normal,
        };
        let (len, mut values) = (dims.elements(), Vec::new());
        let bytes = len.saturating_mul(size_of::<f64>());
        values.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes })?;
        let mut generator = source.next_generator();
        values.resize_with(len, || draw(&mut generator));
        Raw::uploaded(place, kind, dims, &values)
    }
}

// These are spelled out because `rand` may change its own formulas between versions.
fn uniform(generator: &mut Xoshiro256PlusPlus) -> f64 {
    (generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// Stays below 1 even when it is rounded to f32.
fn uniform_below_one(generator: &mut Xoshiro256PlusPlus) -> f64 {
    uniform(generator).min(1f32.next_down().into())
}

/// The Box-Muller transform.
fn normal(generator: &mut Xoshiro256PlusPlus) -> f64 {
    let radius = libm::sqrt(-2.0 * libm::log(1.0 - uniform(generator)));
    radius * libm::cos(TAU * uniform(generator))
}
