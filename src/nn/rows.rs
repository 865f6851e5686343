//! Modules as functions of flat rows, for networks whose shapes are only known at run time.
//!
//! This is here, and not with those networks, because only the crate that owns [`Convolution`] can
//! tell the compiler that it takes no matrix.

use super::conv::Convolution;
use super::conv1d::Convolution1D;
use super::{Fusion, Module, Role};
use crate::error::{Error, Result};
use crate::gradients::Tape;
use crate::shapes::{AnyFloat, Dim, Fits, Shape};
use crate::tensor::{AnyDevice, Tensor};

type Matrix<T, Width = usize> = Tensor<(usize, Width), AnyFloat, AnyDevice, T>;

/// A module that takes a matrix, or a convolution.
pub trait OnRows<T: Tape> {
    /// Whether it takes each row as an image.
    fn reads_images(&self) -> bool;

    /// If it reads images, each row of `x` is one of the shape `image`, which becomes the output's.
    fn forward_rows(&self, x: Matrix<T>, image: &mut [usize; 3]) -> Result<Matrix<T>>;

    /// [`Self::forward_rows`] in training mode.
    fn forward_rows_training(&self, x: Matrix<T>, image: &mut [usize; 3]) -> Result<Matrix<T>> {
        self.forward_rows(x, image)
    }

    /// As [`Module::role`].
    fn rows_role(&self) -> Role {
        Role::Other
    }

    /// As [`Module::try_forward_fused`].
    fn forward_rows_fused(
        &self,
        x: Matrix<T>,
        image: &mut [usize; 3],
        _: Fusion,
    ) -> Result<Matrix<T>> {
        self.forward_rows(x, image)
    }
}

impl<T: Tape, Width: Dim, M> OnRows<T> for M
where
    M: Module<Matrix<T>, Output = Matrix<T, Width>, Error = Error>,
{
    fn reads_images(&self) -> bool {
        false
    }

    fn forward_rows(&self, x: Matrix<T>, _: &mut [usize; 3]) -> Result<Matrix<T>> {
        self.try_forward(x).map(|y| Tensor::from_raw(y.raw))
    }

    fn forward_rows_training(&self, x: Matrix<T>, _: &mut [usize; 3]) -> Result<Matrix<T>> {
        self.try_forward_training(x).map(|y| Tensor::from_raw(y.raw))
    }
}

impl<T: Tape, In: Dim, Out: Dim, W: Shape, const BIAS: bool> OnRows<T>
    for Convolution<In, Out, AnyFloat, AnyDevice, W, BIAS>
where
    usize: Fits<In>,
{
    fn reads_images(&self) -> bool {
        true
    }

    fn forward_rows(&self, x: Matrix<T>, image: &mut [usize; 3]) -> Result<Matrix<T>> {
        self.forward_rows_fused(x, image, Fusion(None))
    }

    fn rows_role(&self) -> Role {
        Role::Product
    }

    fn forward_rows_fused(
        &self,
        x: Matrix<T>,
        image: &mut [usize; 3],
        fusion: Fusion,
    ) -> Result<Matrix<T>> {
        let (rows, [channels, height, width]) = (x.shape().0, *image);
        let images = x.try_reshape_like(&(rows, channels, height, width))?;
        let images = self.try_forward_fused(images, fusion)?;
        let (_, channels, height, width) = images.shape();
        *image = [channels.size(), height, width];
        images.try_reshape_like(&(rows, image.iter().product::<usize>()))
    }
}

/// It takes each line of an image as a channel, so `[channels, 1, length]` is a sequence.
impl<T: Tape> OnRows<T> for Convolution1D<usize, usize, AnyFloat, AnyDevice> {
    fn reads_images(&self) -> bool {
        true
    }

    fn forward_rows(&self, x: Matrix<T>, image: &mut [usize; 3]) -> Result<Matrix<T>> {
        self.forward_rows_fused(x, image, Fusion(None))
    }

    fn rows_role(&self) -> Role {
        Role::Product
    }

    fn forward_rows_fused(
        &self,
        x: Matrix<T>,
        image: &mut [usize; 3],
        fusion: Fusion,
    ) -> Result<Matrix<T>> {
        let (rows, [channels, height, length]) = (x.shape().0, *image);
        let sequences = x.try_reshape_like(&(rows, channels * height, length))?;
        let sequences = self.try_forward_fused(sequences, fusion)?;
        let (_, channels, length) = sequences.shape();
        *image = [channels, 1, length];
        sequences.try_reshape_like(&(rows, channels * length))
    }
}
