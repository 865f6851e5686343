//! Element types.

use core::fmt::Debug;

use num_traits::{Float, FromPrimitive};

use crate::backend::Kind;
use crate::sealed::Sealed;

/// What a tensor can hold: a [`Dtype`], `u32` indices, `u8` pixels or `bool` masks.
pub trait Element: Sealed + Copy + Debug + Send + Sync + 'static {
    /// The type of the values in the host's memory: the element itself, or `f64` for [`AnyFloat`].
    type Host: Scalar;

    /// How it is stored on a device whose run-time precision is `precision`.
    #[doc(hidden)]
    fn kind(precision: Precision) -> Kind;
}

/// An element that arithmetic and autodiff work on: `f32`, `f64` or [`AnyFloat`].
pub trait Dtype: Element<Host: Float + FromPrimitive> {}

/// An element that is an ordinary Rust value, which is all of them but [`AnyFloat`].
pub trait Scalar: Element<Host = Self> + Default + PartialEq {
    #[doc(hidden)]
    const KIND: Kind;

    /// Whether it holds only 0 and 1.
    #[doc(hidden)]
    const IS_MASK: bool;

    /// Exact for every scalar.
    #[doc(hidden)]
    fn widen(self) -> f64;

    #[doc(hidden)]
    fn narrow(value: f64) -> Self;
}

/// An element that can be written from host values of type `H`: its own type or, for
/// [`AnyFloat`], either float.
pub trait Holds<H: Scalar>: Element {}

impl<H: Scalar> Holds<H> for H {}
impl Holds<f32> for AnyFloat {}
impl Holds<f64> for AnyFloat {}

/// `f32` or `f64`, as an [`AnyDevice`](crate::tensor::AnyDevice) chooses at run time.
/// Code that uses it is compiled once and serves both.
#[derive(Clone, Copy, Debug)]
pub enum AnyFloat {}

/// The run-time choice behind [`AnyFloat`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// 32-bit floats.
    F32,
    /// 64-bit floats.
    F64,
}

impl Sealed for AnyFloat {}

impl Element for AnyFloat {
    type Host = f64;

    fn kind(precision: Precision) -> Kind {
        match precision {
            Precision::F32 => Kind::F32,
            Precision::F64 => Kind::F64,
        }
    }
}

impl Dtype for AnyFloat {}
impl Dtype for f32 {}
impl Dtype for f64 {}

macro_rules! scalar {
    ($type:ty, $kind:ident, $mask:literal, |$value:ident| $narrowed:expr) => {
        impl Sealed for $type {}

        impl Element for $type {
            type Host = Self;

            fn kind(_: Precision) -> Kind {
                Self::KIND
            }
        }

        impl Scalar for $type {
            const KIND: Kind = Kind::$kind;
            const IS_MASK: bool = $mask;

            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline]
            fn narrow($value: f64) -> Self {
                $narrowed
            }
        }
    };
}

scalar!(f32, F32, false, |value| value as f32);
scalar!(f64, F64, false, |value| value);
scalar!(u8, U8, false, |value| value as u8);
scalar!(u32, U32, false, |value| value as u32);
scalar!(bool, U8, true, |value| value != 0.0);
