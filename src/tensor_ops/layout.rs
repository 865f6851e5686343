//! Ops that rearrange or repeat elements.

use crate::gradients::Tape;
use crate::shapes::{
    Axes, ConstShape, Dim, Element, HasShape, PermuteShapeTo, ReduceShapeTo, Shape,
};
use crate::tensor::Tensor;

impl<S: Shape, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// The same elements, in the same order, with another shape. Nothing is copied.
        fn reshape / try_reshape [New: ConstShape](self: Self) -> Tensor<New, E, D, T> {
            const {
                if let (Some(old), Some(new)) = (S::ELEMENTS, New::ELEMENTS) {
                    assert!(old == new, "reshape: the two shapes have different numbers of elements");
                }
            }
            self.raw.reshape(New::default().dims())
        }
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
