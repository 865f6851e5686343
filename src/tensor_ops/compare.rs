//! Comparisons, and what can be done with their masks. No gradient flows through a mask.

use core::ops::{BitAnd, BitOr, BitXor, Not};

use crate::backend::Binary;
use crate::gradients::{Merge, Tape};
use crate::shapes::{Dtype, Element, Shape};
use crate::tensor::Tensor;

macro_rules! comparisons {
    ($(
        $symbol:literal $name:ident / $try_name:ident, $scalar:ident / $try_scalar:ident:
        |$this:ident, $other:ident| $left:ident $op:ident $right:ident;
    )*) => {$(
        op! {
            #[doc = concat!("Where `self ", $symbol, " other`. A NaN differs from everything, and is neither less nor greater.")]
            fn $name / $try_name [R: Tape](self: &Self, other: &Tensor<S, E, D, R>) -> Tensor<S, bool, D> {
                let ($this, $other) = (&self.raw, &other.raw);
                $left.compare(stringify!($name), Binary::$op, $right)
            }
        }

        op! {
            #[doc = concat!("Where `self ", $symbol, " number`.")]
            fn $scalar / $try_scalar [](self: &Self, number: E::Host) -> Tensor<S, bool, D> {
                let ($this, $other) = (&self.raw, &self.raw.filled_like(crate::shapes::Scalar::widen(number))?);
                $left.compare(stringify!($scalar), Binary::$op, $right)
            }
        }
    )*};
}

impl<S: Shape, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    comparisons! {
        "==" eq / try_eq, scalar_eq / try_scalar_eq: |a, b| a Equal b;
        "!=" ne / try_ne, scalar_ne / try_scalar_ne: |a, b| a NotEqual b;
        "<" lt / try_lt, scalar_lt / try_scalar_lt: |a, b| a Less b;
        "<=" le / try_le, scalar_le / try_scalar_le: |a, b| a LessOrEqual b;
        ">" gt / try_gt, scalar_gt / try_scalar_gt: |a, b| b Less a;
        ">=" ge / try_ge, scalar_ge / try_scalar_ge: |a, b| b LessOrEqual a;
    }
}

macro_rules! logic {
    ($($operator:ident::$method:ident, $symbol:literal, $name:ident / $try_name:ident => $op:ident;)*) => {$(
        impl<S: Shape, D> Tensor<S, bool, D> {
            op! {
                #[doc = concat!("`self ", $symbol, " other`, which the operator also gives.")]
                fn $name / $try_name [](self: Self, other: Self) -> Self {
                    self.raw.compare(stringify!($name), Binary::$op, &other.raw)
                }
            }
        }

        impl<S: Shape, D> $operator for Tensor<S, bool, D> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: Self) -> Self {
                self.$name(other)
            }
        }
    )*};
}

logic! {
    BitAnd::bitand, "&", and / try_and => Minimum;
    BitOr::bitor, "|", or / try_or => Maximum;
    BitXor::bitxor, "^", xor / try_xor => NotEqual;
}

impl<S: Shape, D> Not for Tensor<S, bool, D> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.scalar_eq(false)
    }
}

impl<S: Shape, D> Tensor<S, bool, D> {
    op! {
        /// `yes` where the mask is set and `no` elsewhere. What is not chosen may be NaN or infinite.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let x = Cpu::default().tensor([-2.0f32, 4.0]);
        /// assert_eq!(x.scalar_gt(0.0).choose(x.clone().sqrt(), x).array(), [-2.0, 2.0]);
        /// ```
        fn choose / try_choose [E: Dtype, T: Merge<R>, R: Tape]
            (self: &Self, yes: Tensor<S, E, D, T>, no: Tensor<S, E, D, R>) -> Tensor<S, E, D, T::Merged>
        {
            self.raw.choose(yes.raw, no.raw)
        }
    }
}
