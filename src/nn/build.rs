//! From a model's type to a model with freshly initialised parameters.

use super::ZeroSizedModule;
use crate::error::{Result, or_panic};
use crate::shapes::Dtype;
use crate::tensor::Device;

/// A module whose type says all that is needed to make one.
pub trait BuildModule<D: Device<E>, E: Dtype>: Sized {
    /// Fallible [`Self::build`].
    fn try_build(device: &D) -> Result<Self>;

    /// The module, with parameters drawn from the device's random numbers.
    #[track_caller]
    fn build(device: &D) -> Self {
        or_panic(Self::try_build(device))
    }
}

/// A description of a model, which can be built for any dtype and device.
pub trait BuildOnDevice<D: Device<E>, E: Dtype> {
    /// The module that it describes.
    type Built: BuildModule<D, E>;

    /// Fallible [`Self::build_on_device`].
    fn try_build_on_device(device: &D) -> Result<Self::Built> {
        Self::Built::try_build(device)
    }

    /// The module, with parameters drawn from the device's random numbers.
    #[track_caller]
    fn build_on_device(device: &D) -> Self::Built {
        or_panic(Self::try_build_on_device(device))
    }
}

/// Builds models as `dev.build_module::<Model, f32>()`.
pub trait DeviceBuildExt: Sized {
    /// Fallible [`Self::build_module`].
    fn try_build_module<M: BuildOnDevice<Self, E>, E: Dtype>(&self) -> Result<M::Built>
    where
        Self: Device<E>,
    {
        M::try_build_on_device(self)
    }

    /// The model that `M` describes, with parameters of dtype `E` on this device.
    #[track_caller]
    fn build_module<M: BuildOnDevice<Self, E>, E: Dtype>(&self) -> M::Built
    where
        Self: Device<E>,
    {
        or_panic(self.try_build_module::<M, E>())
    }
}

impl<D: Device<f32>> DeviceBuildExt for D {}

impl<M: ZeroSizedModule, D: Device<E>, E: Dtype> BuildModule<D, E> for M {
    fn try_build(_: &D) -> Result<Self> {
        Ok(Self::default())
    }
}

impl<M: ZeroSizedModule, D: Device<E>, E: Dtype> BuildOnDevice<D, E> for M {
    type Built = M;
}
