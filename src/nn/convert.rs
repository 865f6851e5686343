//! Copies of a whole model in another dtype or on another device.

use core::marker::PhantomData;

use super::ZeroSizedModule;
use crate::backend::{Kind, Place};
use crate::error::{Result, or_panic};
use crate::raw::Raw;
use crate::sealed::Sealed;
use crate::shapes::{Dtype, Precision, Scalar};
use crate::tensor::{Cpu, Device};

/// A model whose type has a twin for every dtype and device.
/// [`tensor_collection!`](crate::tensor_collection) implements it for a struct.
pub trait Convert {
    /// The twin.
    type Converted<To: Conversion>;

    /// An independent copy, made by converting each field.
    fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>>;
}

/// A change of dtype or of device.
pub trait Conversion: Sealed {
    /// What becomes of the dtype `E`.
    type Dtype<E>;
    /// What becomes of the device `D`.
    type Device<D>;

    #[doc(hidden)]
    fn target(&self) -> &Target;
}

/// What changes. Whatever is `None` stays as it is.
pub struct Target {
    kind: Option<Kind>,
    any_float: Option<Precision>,
    place: Option<Place>,
    pub(super) source: Option<Cpu>,
}

impl Target {
    /// A copy of a parameter whose dtype is `E`.
    pub(super) fn copy<E: Dtype>(&self, old: &Raw) -> Result<Raw> {
        let kind = self.kind.or(self.any_float.map(E::kind)).unwrap_or(old.kind());
        self.place.map_or_else(|| old.duplicate(), |place| old.moved(place))?.cast(kind)
    }
}

/// The [`Conversion`] to the dtype `E`.
pub struct NewDtype<E>(Target, PhantomData<E>);

/// The [`Conversion`] to the device `D`.
pub struct NewDevice<D>(Target, PhantomData<D>);

impl<New> Sealed for NewDtype<New> {}
impl<New> Sealed for NewDevice<New> {}

impl<New> Conversion for NewDtype<New> {
    type Dtype<E> = New;
    type Device<D> = D;

    fn target(&self) -> &Target {
        &self.0
    }
}

impl<New> Conversion for NewDevice<New> {
    type Dtype<E> = E;
    type Device<D> = New;

    fn target(&self) -> &Target {
        &self.0
    }
}

/// Casts a whole model.
///
/// ```
/// # use thorndike_engine::prelude::*;
/// let dev = Cpu::default();
/// let model = dev.build_module::<(Linear<2, 1>, Tanh), f64>().to_dtype::<f32>();
/// let y: Tensor<Rank1<1>, f32> = model.forward(dev.tensor([1.0f32, 2.0]));
/// ```
pub trait ToDtype: Convert {
    /// Fallible [`Self::to_dtype`].
    fn try_to_dtype<E: Dtype + Scalar>(&self) -> Result<Self::Converted<NewDtype<E>>> {
        let target = Target { kind: Some(E::KIND), any_float: None, place: None, source: None };
        self.convert(&NewDtype(target, PhantomData))
    }

    /// An independent copy, with each element cast to `E`.
    #[track_caller]
    fn to_dtype<E: Dtype + Scalar>(&self) -> Self::Converted<NewDtype<E>> {
        or_panic(self.try_to_dtype())
    }
}

/// Moves a whole model.
pub trait ToDevice: Convert {
    /// Fallible [`Self::to_device`].
    fn try_to_device<D: Device<f32>>(&self, device: &D) -> Result<Self::Converted<NewDevice<D>>> {
        let (place, source) = (Some(device.place()), Some(device.host().clone()));
        let target = Target { kind: None, any_float: device.any_float(), place, source };
        self.convert(&NewDevice(target, PhantomData))
    }

    /// An independent copy on `device`, which also supplies its random numbers from then on.
    #[track_caller]
    fn to_device<D: Device<f32>>(&self, device: &D) -> Self::Converted<NewDevice<D>> {
        or_panic(self.try_to_device(device))
    }
}

impl<M: Convert> ToDtype for M {}
impl<M: Convert> ToDevice for M {}

impl<M: ZeroSizedModule> Convert for M {
    type Converted<To: Conversion> = M;

    fn convert<To: Conversion>(&self, _: &To) -> Result<M> {
        Ok(M::default())
    }
}

impl<M: Convert> Convert for Option<M> {
    type Converted<To: Conversion> = Option<M::Converted<To>>;

    fn convert<To: Conversion>(&self, to: &To) -> Result<Self::Converted<To>> {
        self.as_ref().map(|part| part.convert(to)).transpose()
    }
}
