//! The choice of device.

use serde::{Deserialize, Serialize};
use thorndike_engine::prelude::{AnyDevice, Cpu, Precision};
use thorndike_envs::SettingError;

/// Where the networks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Device {
    /// The engine's own kernels, which give the same bits on any processor.
    #[default]
    Cpu,
    /// The processor, with products by a BLAS library. It needs the feature `cblas` or `intel-mkl`.
    Blas,
    /// The NVIDIA GPU with this index. It needs the feature `cuda`.
    Cuda(u32),
}

impl Device {
    pub(crate) fn open(self, cpu: Cpu, precision: Precision) -> Result<AnyDevice, SettingError> {
        let opened = match self {
            Self::Cpu => Ok(AnyDevice::cpu(cpu, precision)),
            Self::Blas => AnyDevice::blas(cpu, precision),
            Self::Cuda(index) => AnyDevice::cuda(index as usize, cpu, precision),
        };
        opened.map_err(|error| SettingError::new("device", error))
    }
}
