//! Convolution and pooling, with PyTorch's conventions.

use crate::backend::Pooling;
use crate::error::Error;
use crate::gradients::{Merge, Tape};
use crate::shapes::{Dim, Dtype, Fits, ImageShape};
use crate::tensor::Tensor;

impl<S: ImageShape, E: Dtype, D, T: Tape> Tensor<S, E, D, T> {
    op! {
        /// Slides `[out, in, kernel, kernel]` filters over the images, which `padding` zeros surround.
        ///
        /// ```
        /// # use thorndike_engine::prelude::*;
        /// let dev = Cpu::default();
        /// let image = dev.tensor([[[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]]);
        /// let diagonal = dev.tensor([[[[1.0, 0.0], [0.0, 1.0]]]]);
        /// assert_eq!(image.conv2d(diagonal, 1, 0).as_vec(), [6.0, 8.0]);
        /// ```
        fn conv2d / try_conv2d [Out: Dim, In: Dim, K: Dim, R: Tape]
            (self: Self, filters: Tensor<(Out, In, K, K), E, D, R>, stride: usize, padding: usize)
            -> Tensor<S::Resized<Out>, E, D, <T as Merge<R>>::Merged>
        where [S::Channels: Fits<In>, T: Merge<R>]
        {
            let dims = filters.raw.dims();
            if dims[2] != dims[3] {
                return Err(Error::argument("conv2d", alloc::format!("the filters {dims:?} are not square")));
            }
            self.raw.conv(2, (filters.raw.first_axis_last()?, None), [dims[2], stride, padding], None)
        }
    }

    op! {
        /// The largest pixel of each window; the first of a tie gets the gradient. The padding, at
        /// most half of the kernel, never wins.
        fn max_pool2d / try_max_pool2d [](self: Self, kernel: usize, stride: usize, padding: usize)
            -> Tensor<S::Resized<S::Channels>, E, D, T>
        {
            self.raw.pool2d(Pooling::Max, [kernel, stride, padding])
        }
    }

    op! {
        /// The mean of each window. The padding, at most half of the kernel, counts as zeros.
        fn avg_pool2d / try_avg_pool2d [](self: Self, kernel: usize, stride: usize, padding: usize)
            -> Tensor<S::Resized<S::Channels>, E, D, T>
        {
            self.raw.pool2d(Pooling::Mean, [kernel, stride, padding])
        }
    }
}
