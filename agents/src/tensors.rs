//! The tensors that agents work with. Their rank is in the type; sizes, dtype and device are not.

use std::fmt;

use thorndike_engine::prelude::*;
use thorndike_envs::Rng;

use crate::error::Result;

/// One number.
pub type ScalarTensor<T = NoneTape> = Tensor<Rank0, AnyFloat, AnyDevice, T>;

/// A number for each row of a batch.
pub type Vector<T = NoneTape> = Tensor<(usize,), AnyFloat, AnyDevice, T>;

/// `[rows, columns]`.
pub type Matrix<T = NoneTape> = Tensor<(usize, usize), AnyFloat, AnyDevice, T>;

/// An index for each row of a batch.
pub type Indices = Tensor<(usize,), u32, AnyDevice>;

/// A staging buffer: host values of type `H` on their way to a tensor of shape `S`.
///
/// The tensor is written in place from one batch to the next, unless the last one is still in use.
/// So nothing is allocated, and a GPU can record an update once and replay it.
#[doc(alias = "staging buffer")]
pub struct Upload<H, S, E = AnyFloat> {
    /// What the next [`Self::send`] moves, row after row.
    pub values: Vec<H>,
    tensor: Option<Tensor<S, E, AnyDevice>>,
}

impl<H: Scalar, S: Shape, E: Holds<H>> Upload<H, S, E> {
    /// Moves the values into the tensor. It fails unless they fill `shape` exactly.
    pub fn send(&mut self, device: &AnyDevice, shape: S) -> Result<Tensor<S, E, AnyDevice>> {
        let tensor = match &mut self.tensor {
            Some(tensor) if tensor.shape() == shape => tensor,
            other => other.insert(device.try_zeros_like(&shape)?),
        };
        let copied = tensor.try_copy_from(&self.values);
        self.values.clear();
        Ok(copied.map(|()| tensor.clone())?)
    }
}

impl Upload<f64, Rank0> {
    /// Sends one number, such as a scheduled coefficient of a loss.
    pub fn send_number(&mut self, device: &AnyDevice, number: f64) -> Result<ScalarTensor> {
        self.values.push(number);
        self.send(device, ())
    }
}

impl Upload<f64, (usize, usize)> {
    /// Sends standard normal noise.
    pub fn send_normal(
        &mut self,
        device: &AnyDevice,
        shape: (usize, usize),
        rng: &mut Rng,
    ) -> Result<Matrix> {
        self.values.resize(shape.0 * shape.1, 0.0);
        rng.fill_normal(&mut self.values);
        self.send(device, shape)
    }
}

impl<H, S, E> Default for Upload<H, S, E> {
    fn default() -> Self {
        Self { values: Vec::new(), tensor: None }
    }
}

impl<H, S, E> fmt::Debug for Upload<H, S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("values", &self.values.len()).finish_non_exhaustive()
    }
}
