//! The GPU device.

use core::fmt::{self, Debug};

use super::{Cpu, Device};
use crate::backend::cuda::{CudaActivity, Gpu};
use crate::backend::{Kind, Place};
use crate::error::{Result, or_panic};
use crate::sealed::Sealed;
use crate::shapes::Scalar;

/// An NVIDIA GPU. Its results repeat on one GPU, and differ from [`Cpu`]'s by rounding.
///
/// Ops return before they have run, and reading a tensor waits for them. A loop that does the same
/// work on tensors of the same shapes is replayed as a CUDA graph, without being asked.
/// A seed gives the same random tensors as on `Cpu`. The default is GPU 0 with seed 0.
#[derive(Clone)]
pub struct Cuda {
    gpu: &'static Gpu,
    cpu: Cpu,
}

impl Cuda {
    /// The GPU with this index, with the random numbers of `cpu`. If it cannot be used, the error
    /// says what to do.
    pub fn try_new(index: usize, cpu: Cpu) -> Result<Self> {
        Ok(Self { gpu: Gpu::open(index)?, cpu })
    }

    /// GPU 0, whose random tensors follow from `seed`. It panics where [`Self::try_new`] fails.
    #[track_caller]
    pub fn seed_from_u64(seed: u64) -> Self {
        or_panic(Self::try_new(0, Cpu::seed_from_u64(seed)))
    }

    /// What all devices that share this one's queue have asked of the GPU so far.
    pub fn activity(&self) -> CudaActivity {
        self.gpu.activity()
    }
}

impl Default for Cuda {
    #[track_caller]
    fn default() -> Self {
        Self::seed_from_u64(0)
    }
}

impl Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gpu.fmt(f)
    }
}

impl Sealed for Cuda {}

impl<E: Scalar> Device<E> for Cuda {
    fn kind(&self) -> Kind {
        E::KIND
    }

    fn place(&self) -> Place {
        Place::Cuda(self.gpu)
    }

    fn host(&self) -> &Cpu {
        &self.cpu
    }
}
