//! Convolution, as a matrix product over patches. Its gradient is that of its three steps.

use super::{Op, Raw};
use crate::backend::{Buffer, Kernel, Patches, Unary};
use crate::error::{Error, Result};

impl Raw {
    /// `self` is `[batch, channels, height, width]`, and `weight` is `[channels * kernel², filters]`.
    /// `kernel` and `stride` are not zero.
    pub fn conv2d(
        self,
        weight: Self,
        bias: Self,
        [kernel, stride, padding]: [usize; 3],
        activation: Option<Unary>,
    ) -> Result<Self> {
        let images @ [batch, channels, height, width] =
            core::array::from_fn(|axis| self.dims[axis]);
        let (patch, filters) = weight.dims.rows_and_columns();
        if channels * kernel * kernel != patch || height.min(width) + 2 * padding < kernel {
            return Err(Error::shapes(
                "conv2d",
                &images,
                &[filters, patch / kernel / kernel, kernel, kernel],
            ));
        }
        let patches = Patches { images, kernel, stride, padding };
        let [rows, columns] = patches.positions();
        let dims = super::Dims::from([batch, rows * columns, patch]);
        let unfolded = Buffer::computed(
            self.kind(),
            dims.elements(),
            Kernel::Unfold { x: self.buffer(), patches },
        )?;
        Self::derived(unfolded, dims, Op::Unfold(patches), [self])
            .dense("conv2d", weight, Some(bias), activation)?
            .transpose()?
            .reshape([batch, filters, rows, columns].into())
    }
}
