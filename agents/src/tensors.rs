//! The tensors that agents work with. Their rank is in the type; sizes, dtype and device are not.

use thorndike_engine::prelude::*;

use crate::error::Result;

pub(crate) type Single = Tensor<Rank0, AnyFloat, AnyDevice>;

/// A number for each row of a batch.
pub type Vector<T = NoneTape> = Tensor<(usize,), AnyFloat, AnyDevice, T>;

/// `[rows, columns]`.
pub type Matrix<T = NoneTape> = Tensor<(usize, usize), AnyFloat, AnyDevice, T>;

/// An index for each row of a batch.
pub type Indices = Tensor<(usize,), u32, AnyDevice>;

/// Host values on their way to a tensor. The tensor is written in place from one batch to the
/// next, so that a backend may record an update once and replay it.
pub(crate) struct Upload<H, S, E = AnyFloat> {
    pub values: Vec<H>,
    tensor: Option<Tensor<S, E, AnyDevice>>,
}

impl<H: Scalar, S: Shape, E: Holds<H>> Upload<H, S, E> {
    /// Moves the values that were gathered into the tensor.
    pub fn send(&mut self, device: &AnyDevice, shape: S) -> Result<Tensor<S, E, AnyDevice>> {
        let tensor = match self.tensor.take().filter(|tensor| tensor.shape() == shape) {
            Some(tensor) => self.tensor.insert(tensor),
            None => self.tensor.insert(device.try_zeros_like(&shape)?),
        };
        tensor.try_copy_from(&self.values)?;
        self.values.clear();
        Ok(tensor.clone())
    }
}

impl<H, S, E> Default for Upload<H, S, E> {
    fn default() -> Self {
        Self { values: Vec::new(), tensor: None }
    }
}
