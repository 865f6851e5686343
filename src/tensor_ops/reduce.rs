//! Reductions over axes, and softmax.

use crate::backend::Unary;
use crate::gradients::Tape;
use crate::shapes::{Axes, Dtype, ReduceShape, ReduceShapeTo, Shape};
use crate::tensor::Tensor;

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident / $try_name:ident;)*) => {$(
        op! {
            $(#[$doc])*
            fn $name / $try_name [Reduced: Shape, Ax: Axes](self: Self) -> Tensor<Reduced, E, D, T>
            where [S: ReduceShapeTo<Reduced, Ax>]
            {
                self.raw.$name(Ax::INDICES)
            }
        }
    )*};
}

impl<S: Shape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    reductions! {
        /// The sum over some axes. Name either the result's shape or the axes.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let x = Cpu::default().tensor([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        /// assert_eq!(x.clone().sum::<Rank1<2>, _>().array(), [6.0, 15.0]);
        /// assert_eq!(x.sum::<_, Axis<0>>().array(), [5.0, 7.0, 9.0]);
        /// ```
        sum / try_sum;
        /// The mean over some axes, which must not be empty.
        mean / try_mean;
        /// The largest element over some axes, which must not be empty. Ties share the gradient.
        max / try_max;
        /// The smallest element over some axes, which must not be empty. Ties share the gradient.
        min / try_min;
        /// The variance over some axes, which must not be empty. It divides by N, not N - 1.
        var / try_var;
        /// `ln(sum(exp(x)))` over some axes, without overflow.
        logsumexp / try_logsumexp;
    }

    op! {
        /// `√(var + epsilon)` over some axes.
        fn stddev / try_stddev [Reduced: Shape, Ax: Axes](self: Self, epsilon: f64) -> Tensor<Reduced, E, D, T>
        where [S: ReduceShapeTo<Reduced, Ax>]
        {
            self.raw.var(Ax::INDICES)?.deviation(epsilon)
        }
    }

    op! {
        /// `(x - mean) / √(var + epsilon)` over some axes.
        fn normalize / try_normalize [Ax: Axes](self: Self, epsilon: f64) -> Self where [S: ReduceShape<Ax>] {
            self.raw.normalize(Ax::INDICES, epsilon)
        }
    }

    op! {
        /// `x - ln(sum(exp(x)))` over some axes, without overflow.
        fn log_softmax / try_log_softmax [Ax: Axes](self: Self) -> Self where [S: ReduceShape<Ax>] {
            self.raw.log_softmax(Ax::INDICES)
        }
    }

    op! {
        /// `exp(x) / sum(exp(x))` over some axes, without overflow.
        fn softmax / try_softmax [Ax: Axes](self: Self) -> Self where [S: ReduceShape<Ax>] {
            self.raw.log_softmax(Ax::INDICES)?.unary(Unary::Exp)
        }
    }
}
