//! Arithmetic between two tensors of one shape, or a tensor and a number.

use core::ops::{Add, Div, Mul, Neg, Sub};

use crate::backend::{Binary, Unary};
use crate::error::{Result, or_panic};
use crate::gradients::{Merge, Tape};
use crate::shapes::{AnyFloat, Dtype, Scalar, Shape};
use crate::tensor::Tensor;

/// A plain number on the right of an operator. It is rounded to the tensor's dtype.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not match the tensor on the left of the operator",
    label = "expected a tensor of the same shape, dtype and device, or an `f32` or `f64`",
    note = "nothing broadcasts implicitly: use `broadcast` or `reshape`"
)]
pub trait Number: Scalar + Dtype {}

#[diagnostic::do_not_recommend]
impl Number for f32 {}
#[diagnostic::do_not_recommend]
impl Number for f64 {}

macro_rules! operator {
    (
        $operator:ident::$method:ident, $try_trait:ident::$try_method:ident, $symbol:literal,
        |$number:ident| $with_number:expr
    ) => {
        #[doc = concat!("The fallible form of `", $symbol, "`.")]
        pub trait $try_trait<Rhs>: $operator<Rhs> {
            #[doc = concat!("`self ", $symbol, " rhs`.")]
            fn $try_method(self, rhs: Rhs) -> Result<Self::Output>;
        }

        impl<S: Shape, E: Dtype, D, T: Merge<R>, R: Tape> $try_trait<Tensor<S, E, D, R>>
            for Tensor<S, E, D, T>
        {
            fn $try_method(self, rhs: Tensor<S, E, D, R>) -> Result<Self::Output> {
                self.raw
                    .binary(stringify!($method), Binary::$operator, rhs.raw)
                    .map(Tensor::from_raw)
            }
        }

        impl<S: Shape, E: Dtype, D, T: Merge<R>, R: Tape> $operator<Tensor<S, E, D, R>>
            for Tensor<S, E, D, T>
        {
            type Output = Tensor<S, E, D, T::Merged>;

            #[track_caller]
            fn $method(self, rhs: Tensor<S, E, D, R>) -> Self::Output {
                or_panic(self.$try_method(rhs))
            }
        }

        impl<S: Shape, E: Dtype, D, T: Tape, N: Number> $try_trait<N> for Tensor<S, E, D, T> {
            fn $try_method(self, rhs: N) -> Result<Self> {
                let $number = rhs.widen();
                self.raw.unary($with_number).map(Tensor::from_raw)
            }
        }

        impl<S: Shape, E: Dtype, D, T: Tape, N: Number> $operator<N> for Tensor<S, E, D, T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, rhs: N) -> Self {
                or_panic(self.$try_method(rhs))
            }
        }
    };
}

operator!(Add::add, TryAdd::try_add, "+", |number| Unary::Add(number));
operator!(Sub::sub, TrySub::try_sub, "-", |number| Unary::Add(-number));
operator!(Mul::mul, TryMul::try_mul, "*", |number| Unary::Mul(number));
operator!(Div::div, TryDiv::try_div, "/", |number| Unary::Div(number));

/// A number on the left. Each dtype takes one type of number, so that a literal needs no suffix.
macro_rules! number_first {
    ($($number:ty: $dtype:ty),*) => {$(
        number_first!($number, $dtype, Add::add, |n, x| x + n);
        number_first!($number, $dtype, Sub::sub, |n, x| -x + n);
        number_first!($number, $dtype, Mul::mul, |n, x| x * n);
        number_first!($number, $dtype, Div::div, |n, x| {
            Tensor::<S, $dtype, D>::from_raw(or_panic(x.raw.filled_like(n.into()))) / x
        });
    )*};
    ($number:ty, $dtype:ty, $operator:ident::$method:ident, |$n:ident, $x:ident| $body:expr) => {
        impl<S: Shape, D, T: Tape> $operator<Tensor<S, $dtype, D, T>> for $number {
            type Output = Tensor<S, $dtype, D, T>;

            #[track_caller]
            fn $method(self, $x: Self::Output) -> Self::Output {
                let $n = self;
                $body
            }
        }
    };
}

number_first!(f32: f32, f64: f64, f64: AnyFloat);

impl<S: Shape, E: Dtype, D, T: Tape> Neg for Tensor<S, E, D, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.negate()
    }
}

impl<S: Shape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// The smaller of each pair of elements. Where they tie, each gets half of the gradient.
        fn minimum / try_minimum [R: Tape](self: Self, other: Tensor<S, E, D, R>)
            -> Tensor<S, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            self.raw.binary("minimum", Binary::Minimum, other.raw)
        }
    }

    op! {
        /// The larger of each pair of elements. Where they tie, each gets half of the gradient.
        fn maximum / try_maximum [R: Tape](self: Self, other: Tensor<S, E, D, R>)
            -> Tensor<S, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            self.raw.binary("maximum", Binary::Maximum, other.raw)
        }
    }
}
