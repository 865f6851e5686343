//! Tensors, the devices that make them, and the ways in and out of plain Rust values.

mod arrays;
mod create;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod seeds;
mod total;

pub use arrays::{ArrayShape, AsArray, NestedArray, TensorFrom};
pub(crate) use create::Distribution;
pub use create::{OnesTensor, SampleTensor, ZerosTensor};
#[cfg(feature = "cblas")]
pub use device::Blas;
pub use device::{AnyDevice, Cpu, Device, Synchronize};
pub(crate) use seeds::is_within_piece;
pub use total::Total;
#[cfg(feature = "cuda")]
pub use {crate::backend::cuda::CudaActivity, cuda::Cuda};

use alloc::vec::Vec;
use core::{fmt, marker::PhantomData};

use crate::error::{Error, Result, or_panic};
use crate::gradients::NoneTape;
use crate::raw::Raw;
use crate::shapes::{AnyFloat, Element, HasShape, Holds, Rank0, Scalar, Shape};

/// An array of elements `E` with the shape `S`, on the device `D`. Ops on it are recorded for
/// autodiff if its tape `T` is [`OwnedTape`](crate::gradients::OwnedTape).
///
/// Cloning is cheap, and a clone is the same value to autodiff.
pub struct Tensor<S, E = f32, D = Cpu, T = NoneTape> {
    /// Its dims fit `S`, its kind is `E`'s, and it is untracked if `T` is `NoneTape`.
    pub(crate) raw: Raw,
    types: Types<(S, E, D, T)>,
}

/// Names types without holding them.
pub(crate) type Types<T> = PhantomData<fn() -> T>;

impl<S, E, D, T> Tensor<S, E, D, T> {
    pub(crate) fn from_raw(raw: Raw) -> Self {
        Self { raw, types: PhantomData }
    }
}

impl<S: Shape, E: Element, D, T> Tensor<S, E, D, T> {
    /// The shape, with its run-time dims filled in.
    pub fn shape(&self) -> S {
        S::from_dims(&self.raw.dims()).expect("every op gives the shape that its type names")
    }

    /// The elements, in row-major order.
    #[track_caller]
    pub fn as_vec(&self) -> Vec<E::Host> {
        or_panic(self.try_as_vec())
    }

    /// Fallible [`Self::as_vec`].
    pub fn try_as_vec(&self) -> Result<Vec<E::Host>> {
        self.raw.buffer().download()
    }

    /// Like [`Self::as_vec`], into a slice of as many elements, so that nothing is allocated.
    #[track_caller]
    pub fn copy_to(&self, values: &mut [E::Host]) {
        or_panic(self.try_copy_to(values));
    }

    /// Fallible [`Self::copy_to`].
    pub fn try_copy_to(&self, values: &mut [E::Host]) -> Result<()> {
        if values.len() != self.raw.buffer().len() {
            return Err(Error::shapes("copy_to", &self.raw.dims(), &[values.len()]));
        }
        self.raw.buffer().download_into(values)
    }
}

impl<E: Element, D, T> Tensor<Rank0, E, D, T> {
    /// The one element.
    pub fn item(&self) -> E::Host {
        self.as_vec()[0]
    }
}

impl<S: Shape, E: Element, D> Tensor<S, E, D> {
    /// Overwrites the elements in place, in row-major order. Clones keep the old ones.
    #[track_caller]
    pub fn copy_from<H: Scalar>(&mut self, values: &[H])
    where
        E: Holds<H>,
    {
        or_panic(self.try_copy_from(values));
    }

    /// Fallible [`Self::copy_from`].
    pub fn try_copy_from<H: Scalar>(&mut self, values: &[H]) -> Result<()>
    where
        E: Holds<H>,
    {
        if values.len() != self.raw.buffer().len() {
            return Err(Error::shapes("copy_from", &self.raw.dims(), &[values.len()]));
        }
        self.raw.buffer_mut()?.upload(values)
    }

    /// Like [`Self::copy_from`], for just the elements from `first` on that `values` covers.
    #[track_caller]
    pub fn copy_at<H: Scalar>(&mut self, first: usize, values: &[H])
    where
        E: Holds<H>,
    {
        or_panic(self.try_copy_at(first, values));
    }

    /// Fallible [`Self::copy_at`].
    pub fn try_copy_at<H: Scalar>(&mut self, first: usize, values: &[H]) -> Result<()>
    where
        E: Holds<H>,
    {
        let (end, len) = (first.saturating_add(values.len()), self.raw.buffer().len());
        if end > len {
            return Err(Error::IndexOutOfRange { op: "copy_at", index: end - 1, len });
        }
        self.raw.buffer_mut()?.upload_at(first, values)
    }

    crate::tensor_ops::op! {
        /// A copy on `device`. An [`AnyFloat`] takes that device's precision.
        fn to_device / try_to_device [New: Device<E>](self: &Self, device: &New) -> Tensor<S, E, New> {
            self.raw.moved(device.place())?.cast(device.kind())
        }
    }
}

impl<S: Shape, E: Scalar> Tensor<S, E, AnyDevice> {
    crate::tensor_ops::op! {
        /// The elements as floats of `device`'s precision. The tensor stays where it is.
        fn to_any_float / try_to_any_float [](self: Self, device: &AnyDevice) -> Tensor<S, AnyFloat, AnyDevice> {
            self.raw.cast(Device::<AnyFloat>::kind(device))
        }
    }
}

impl<S: Shape, E: Element, D, T> HasShape for Tensor<S, E, D, T> {
    type Shape = S;

    fn shape(&self) -> S {
        Tensor::shape(self)
    }
}

impl<S, E, D, T> Clone for Tensor<S, E, D, T> {
    fn clone(&self) -> Self {
        Self::from_raw(self.raw.clone())
    }
}

impl<S: Shape, E: Element, D, T> fmt::Debug for Tensor<S, E, D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        let values = self.as_vec();
        write!(f, "Tensor{:?} ", self.raw.dims())?;
        let mut list = f.debug_list();
        list.entries(values.iter().take(SHOWN));
        if values.len() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
