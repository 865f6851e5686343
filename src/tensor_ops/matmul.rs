//! The matrix product.

use crate::gradients::{Merge, Tape};
use crate::shapes::{Dtype, MatMulShape, Shape};
use crate::tensor::Tensor;

impl<S: Shape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// `[..., K]` times `[K, N]` gives `[..., N]`, and `[B.., M, K]` times `[B.., K, N]` gives
        /// `[B.., M, N]`. On `Cpu`, a row's result does not depend on the rows around it, to the last bit.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let product = dev.tensor([[1.0f32, 2.0]]).matmul(dev.tensor([[3.0], [4.0]]));
        /// assert_eq!(product.array(), [[11.0]]);
        /// ```
        fn matmul / try_matmul [Right: Shape, R: Tape](self: Self, other: Tensor<Right, E, D, R>)
            -> Tensor<S::Product, E, D, <T as Merge<R>>::Merged>
        where [S: MatMulShape<Right>, T: Merge<R>]
        {
            self.raw.matmul(other.raw)
        }
    }
}
