//! The matrix product.

use crate::gradients::{Merge, Tape};
use crate::shapes::{Dim, Dtype, Fits, LastDim};
use crate::tensor::Tensor;

impl<S: LastDim, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// `[..., K]` times `[K, N]` gives `[..., N]`. A row's result does not depend on the rows
        /// around it, to the last bit.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let product = dev.tensor([[1.0f32, 2.0]]).matmul(dev.tensor([[3.0], [4.0]]));
        /// assert_eq!(product.array(), [[11.0]]);
        /// ```
        fn matmul / try_matmul [K: Dim, N: Dim, R: Tape](self: Self, other: Tensor<(K, N), E, D, R>)
            -> Tensor<S::WithLast<N>, E, D, <T as Merge<R>>::Merged>
        where [S::Last: Fits<K>, T: Merge<R>]
        {
            self.raw.dense("matmul", other.raw, None, None)
        }
    }
}
