//! Ops that rearrange or repeat elements.

use crate::error::Result;
use crate::gradients::Tape;
use crate::shapes::{
    Axes, ConstShape, Dim, Element, HasShape, PermuteShapeTo, ReduceShapeTo, Shape,
};
use crate::tensor::Tensor;

const DIFFERENT_SIZES: &str = "reshape: the two shapes have different numbers of elements";

const fn may_reshape<Old: Shape, New: Shape>() -> bool {
    !matches!((Old::ELEMENTS, New::ELEMENTS), (Some(old), Some(new)) if old != new)
}

impl<S: Shape, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    // Each twin has the check itself, so that the compiler's error points to the caller's line.

    /// The same elements, in the same order, with another shape. Nothing is copied.
    #[track_caller]
    pub fn reshape<New: ConstShape>(self) -> Tensor<New, E, D, T> {
        const { assert!(may_reshape::<S, New>(), "{}", DIFFERENT_SIZES) };
        self.reshape_like(&New::default())
    }

    /// Fallible [`Self::reshape`].
    pub fn try_reshape<New: ConstShape>(self) -> Result<Tensor<New, E, D, T>> {
        const { assert!(may_reshape::<S, New>(), "{}", DIFFERENT_SIZES) };
        self.try_reshape_like(&New::default())
    }

    op! {
        /// [`Self::reshape`] to the given shape, or to that of a tensor.
        fn reshape_like / try_reshape_like [New: HasShape](self: Self, like: &New)
            -> Tensor<New::Shape, E, D, T>
        {
            self.raw.reshape(like.shape().dims())
        }
    }

    op! {
        /// Reorders the axes. Name the result's shape, or the order in which it takes them.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let frame: Tensor<Rank3<84, 96, 3>, u8> = Cpu::default().zeros();
        /// let planes: Tensor<Rank3<3, 84, 96>, u8> = frame.permute::<_, Axes3<2, 0, 1>>();
        /// ```
        fn permute / try_permute [New: Shape, Ax: Axes](self: Self) -> Tensor<New, E, D, T>
        where [S: PermuteShapeTo<New, Ax>]
        {
            self.raw.permute(Ax::INDICES)
        }
    }

    op! {
        /// Repeats the tensor along new axes. Name the result's shape, and the axes if that is
        /// ambiguous.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let x = Cpu::default().tensor([1.0f32, 2.0]);
        /// assert_eq!(x.broadcast::<Rank2<2, 2>, Axis<1>>().array(), [[1.0, 1.0], [2.0, 2.0]]);
        /// ```
        fn broadcast / try_broadcast [New: ConstShape + ReduceShapeTo<S, Ax>, Ax: Axes](self: Self)
            -> Tensor<New, E, D, T>
        {
            self.raw.broadcast(New::default().dims(), Ax::INDICES)
        }
    }

    op! {
        /// [`Self::broadcast`] to the given shape, or to that of a tensor.
        fn broadcast_like / try_broadcast_like [New: HasShape, Ax: Axes](self: Self, like: &New)
            -> Tensor<New::Shape, E, D, T> where [New::Shape: ReduceShapeTo<S, Ax>]
        {
            self.raw.broadcast(like.shape().dims(), Ax::INDICES)
        }
    }
}

impl<M: Dim, N: Dim, E: Element, D, T: Tape> Tensor<(M, N), E, D, T> {
    op! {
        /// Swaps a matrix's rows and columns.
        fn transpose / try_transpose [](self: Self) -> Tensor<(N, M), E, D, T> {
            self.raw.transpose()
        }
    }
}
