//! Ops that pick elements.

use core::ops::Range;

use crate::gradients::Tape;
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
        /// A copy of a range of the first axis.
        fn rows / try_rows [](self: &Self, range: Range<usize>) -> Tensor<S::AnyRows, E, D, T> {
            self.raw.rows(range)
        }
    }
}
