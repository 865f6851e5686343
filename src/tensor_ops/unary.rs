//! Functions of each element.

use crate::backend::{Binary, Unary};
use crate::gradients::Tape;
use crate::shapes::{Dtype, Element, Scalar, Shape};
use crate::tensor::{Device, Tensor};

macro_rules! unary_ops {
    ($($(#[$doc:meta])* $name:ident / $try_name:ident => $op:ident;)*) => {$(
        op! {
            $(#[$doc])*
            fn $name / $try_name [](self: Self) -> Self {
                self.raw.unary(Unary::$op)
            }
        }
    )*};
}

impl<S: Shape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    unary_ops! {
        /// `-x`, which the operator also gives.
        negate / try_negate => Neg;
        /// `|x|`. Its gradient at 0 is 0.
        abs / try_abs => Abs;
        /// `x²`.
        square / try_square => Square;
        /// `√x`.
        sqrt / try_sqrt => Sqrt;
        /// `eˣ`, within 1.5 units in the last place.
        exp / try_exp => Exp;
        /// The natural logarithm, within 2 units in the last place.
        ln / try_ln => Ln;
        /// The hyperbolic tangent, within 3 units in the last place.
        tanh / try_tanh => Tanh;
        /// `1 / (1 + e⁻ˣ)`.
        sigmoid / try_sigmoid => Sigmoid;
        /// `ln(1 + eˣ)`, without overflow.
        softplus / try_softplus => Softplus;
        /// `1 / x`.
        recip / try_recip => Recip;
        /// The sine.
        sin / try_sin => Sin;
        /// The cosine.
        cos / try_cos => Cos;
        /// `x` times the normal distribution function of `x`, without the tanh approximation.
        gelu / try_gelu => Gelu;
        /// `max(x, 0)`. It keeps NaN, and its gradient at 0 is 0.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// assert_eq!(Cpu::default().tensor([-1.0f32, 2.0]).relu().array(), [0.0, 2.0]);
        /// ```
        relu / try_relu => Relu;
    }

    op! {
        /// `x` to the given power.
        fn powf / try_powf [](self: Self, power: f64) -> Self {
            self.raw.unary(Unary::Pow(power))
        }
    }

    op! {
        /// Zeroes each element with probability `p`, and divides the others by `1 - p`. The random
        /// numbers are the device's.
        fn dropout / try_dropout [](self: Self, device: &D, p: f64) -> Self where [D: Device<E>] {
            self.raw.dropout(p, device.host().next_kernel_seed())
        }
    }

    op! {
        /// Limits each element to `[low, high]`. Its gradient at the bounds is 0.
        fn clamp / try_clamp [](self: Self, low: f64, high: f64) -> Self {
            self.raw.unary(Unary::Clamp(low, high))
        }
    }

    op! {
        /// `x² / 2` within `delta` of zero, and `delta * (|x| - delta / 2)` beyond.
        fn huber / try_huber [](self: Self, delta: f64) -> Self {
            self.raw.unary(Unary::Huber(delta))
        }
    }
}

impl<S: Shape, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// Casts each element as Rust's `as` does or, to `bool`, says whether it is not zero.
        /// Between floats, gradients are cast back.
        fn to_dtype / try_to_dtype [New: Scalar](self: Self) -> Tensor<S, New, D, T> {
            if New::IS_MASK {
                self.raw.compare("to_dtype", Binary::NotEqual, &self.raw.filled_like(0.0)?)
            } else {
                self.raw.cast(New::KIND)
            }
        }
    }
}
