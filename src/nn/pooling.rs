//! Layers that shrink or flatten images, and have no parameters.

use super::{Module, NonMutableModule, ZeroSizedModule};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::raw::Raw;
use crate::shapes::{Dtype, ImageShape};
use crate::tensor::Tensor;

macro_rules! windowed {
    ($name:ident, $method:ident, $try_method:ident) => {
        #[doc = concat!("Applies [`Tensor::", stringify!($method), "`]. As in PyTorch, the windows do not overlap by default.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name<const KERNEL: usize, const STRIDE: usize = KERNEL, const PADDING: usize = 0>;

        impl<const K: usize, const STRIDE: usize, const P: usize> NonMutableModule for $name<K, STRIDE, P> {}
        impl<const K: usize, const STRIDE: usize, const P: usize> ZeroSizedModule for $name<K, STRIDE, P> {}

        impl<const K: usize, const STRIDE: usize, const P: usize, S: ImageShape, E: Dtype, D, T: Tape>
            Module<Tensor<S, E, D, T>> for $name<K, STRIDE, P>
        {
            type Output = Tensor<S::Resized<S::Channels>, E, D, T>;
            type Error = Error;

            fn try_forward(&self, input: Tensor<S, E, D, T>) -> Result<Self::Output> {
                input.$try_method(K, STRIDE, P)
            }
        }
    };
}

windowed!(MaxPool2D, max_pool2d, try_max_pool2d);
windowed!(AvgPool2D, avg_pool2d, try_avg_pool2d);

/// The body is given the images, and the position of their channels' axis.
macro_rules! to_vectors {
    ($(#[$doc:meta])* $name:ident -> $len:ty, $body:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl NonMutableModule for $name {}
        impl ZeroSizedModule for $name {}

        impl<S: ImageShape, E: Dtype, D, T: Tape> Module<Tensor<S, E, D, T>> for $name {
            type Output = Tensor<S::Vectors<$len>, E, D, T>;
            type Error = Error;

            fn try_forward(&self, input: Tensor<S, E, D, T>) -> Result<Self::Output> {
                let (body, channels): (fn(Raw, usize) -> Result<Raw>, _) = ($body, input.raw.dims().len() - 3);
                body(input.raw, channels).map(Tensor::from_raw)
            }
        }
    };
}

to_vectors! {
    /// The mean of each channel.
    AvgPoolGlobal -> S::Channels, |images, axis| images.mean(&[axis + 1, axis + 2])
}

to_vectors! {
    /// The largest pixel of each channel.
    MaxPoolGlobal -> S::Channels, |images, axis| images.max(&[axis + 1, axis + 2])
}

to_vectors! {
    /// Makes each image one vector, whose length the next layer checks at run time.
    Flatten2D -> usize, |images, axis| {
        let dims = images.dims();
        images.reshape(dims[..axis].iter().copied().chain([dims[axis..].iter().product()]).collect())
    }
}
