//! Ops that pick elements, or join tensors.

use core::ops::Range;

use crate::gradients::{Merge, Tape};
use crate::shapes::{Dtype, Element, HasRows, LastDim};
use crate::tensor::Tensor;

impl<S: LastDim, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// Picks one element along the last axis for each index, as in `Q(s, a)` from `Q(s, ·)`.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let q = dev.tensor([[1.0f32, 2.0], [3.0, 4.0]]);
        /// assert_eq!(q.select(dev.tensor([1u32, 0])).array(), [2.0, 3.0]);
        /// ```
        fn select / try_select [](self: Self, index: Tensor<S::Leading, u32, D>)
            -> Tensor<S::Leading, E, D, T>
        {
            self.raw.select(index.raw)
        }
    }

    op! {
        /// The index of the largest element along the last axis; the first, if several tie.
        fn argmax / try_argmax [](self: &Self) -> Tensor<S::Leading, u32, D> {
            self.raw.arg_max()
        }
    }
}

impl<S: HasRows, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// A range of the first axis.
        fn rows / try_rows [](self: &Self, range: Range<usize>) -> Tensor<S::AnyRows, E, D, T> {
            self.raw.narrow("rows", 0, range)
        }
    }
}

impl<S: LastDim, E: Element, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// A range of the last axis.
        fn columns / try_columns [](self: &Self, range: Range<usize>)
            -> Tensor<S::WithLast<usize>, E, D, T>
        {
            self.raw.narrow("columns", self.raw.dims().len() - 1, range)
        }
    }
}

impl<S: HasRows + LastDim, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// `other` after this tensor, along the first axis.
        fn concat_rows / try_concat_rows [Other: HasRows<AnyRows = S::AnyRows>, R: Tape]
            (self: Self, other: Tensor<Other, E, D, R>)
            -> Tensor<S::AnyRows, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            self.raw.concat(0, other.raw)
        }
    }

    op! {
        /// `other` after this tensor, along the last axis.
        fn concat_columns / try_concat_columns [Other: LastDim<Leading = S::Leading>, R: Tape]
            (self: Self, other: Tensor<Other, E, D, R>)
            -> Tensor<S::WithLast<usize>, E, D, <T as Merge<R>>::Merged> where [T: Merge<R>]
        {
            let last = self.raw.dims().len() - 1;
            self.raw.concat(last, other.raw)
        }
    }
}
